//! Copies on a DMA engine, in order with the tasks around them, while the core does other work.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use core::{array, mem};
use cortex_m::Peripherals;
use cortex_m_rt::{entry, exception};
use defmt::{assert, assert_eq, info, unwrap};
use firmware_cortex_m::{SLEEPS, Wfi, dma::Dma, pass, tick_every};
use hairspring::bare::{
    Buffer, Cpu, ErrorKind, Object, Pool, Queue, Recording, Result, Window, backend::Fault,
};
use portable_atomic::Ordering::Relaxed;
use static_cell::StaticCell;

static POOL: Pool<Wfi, 1, 2> = Pool::new(Wfi);
static WINDOW: Window<8, 1024, 16> = Window::new();
static DMA: Dma = Dma::new();
static CPU: Cpu = Cpu::new();

static BLOCK: StaticCell<[u32; 64]> = StaticCell::new();
static INPUT: Buffer<u32, 64> = Buffer::new();
static OUTPUT: Buffer<u32, 64> = Buffer::new();
static OVERLAPPED: Object<bool> = Object::new(false);
static TOTAL: Object<u32> = Object::new(0);
static STREAM: Recording<u32, 192> = Recording::new();

#[exception]
fn SysTick() {
    DMA.tick();
}

/// The buffer adopts a block, two backends swap its halves into another, and that gives its own back.
fn copy_an_adopted_block(q: &mut Queue<8, 1024, 16>) -> Result {
    let filled = BLOCK.init(array::from_fn(|index| index as u32));
    let spare = q.call(INPUT.exchange(), |block| mem::replace(block, filled))?;
    q.copy(&DMA, INPUT.at(0..32), OUTPUT.at(32..64))?;
    q.copy(&CPU, INPUT.at(32..64), OUTPUT.at(0..32))?;
    q.task(OVERLAPPED.write(), |overlapped| *overlapped = DMA.is_busy())?;
    q.task(OUTPUT.write(), |output| output.iter_mut().for_each(|x| *x *= 2))?;
    let output = q.call(OUTPUT.exchange(), |block| mem::replace(block, spare))?;
    assert_eq!(*output, array::from_fn(|index| 2 * ((index as u32 + 32) % 64)));
    assert!(q.call(OVERLAPPED.read(), |&overlapped| overlapped)?);
    info!("a task ran during the copy, and the core slept {} times", SLEEPS.load(Relaxed));
    assert!(SLEEPS.load(Relaxed) > 0);
    Ok(())
}

fn replay_copies(q: &mut Queue<8, 1024, 16>) -> Result {
    q.record(&STREAM, |r| {
        r.task(INPUT.overwrite(), |input, round| input.fill(round))?;
        r.copy(&DMA, &INPUT, &OUTPUT)?;
        r.task((OUTPUT.read(), TOTAL.write()), |(output, total), _| {
            *total += output.iter().sum::<u32>();
        })
    })?;
    (1..=20).try_for_each(|round| q.replay(&STREAM, round))?;
    assert_eq!(q.call(TOTAL.read(), |&total| total)?, 64 * 210);
    Ok(())
}

fn lose_the_engine(q: &mut Queue<8, 1024, 16>) -> Result {
    q.copy(&DMA, &INPUT, &OUTPUT)?;
    q.task((), |()| DMA.break_down())?;
    let error = unwrap!(q.call(OUTPUT.read(), |_| ()).err());
    info!("as expected, {}", error);
    assert_eq!(error.kind(), ErrorKind::Backend(Fault::Lost));
    q.copy(&CPU, &INPUT, &OUTPUT)?;
    assert_eq!(q.call(OUTPUT.read(), |output| output[63])?, 20);
    q.finish()
}

#[entry]
fn main() -> ! {
    tick_every(&mut unwrap!(Peripherals::take()).SYST, 5_000);
    let mut q = unwrap!(WINDOW.queue(&POOL, 0));
    unwrap!(copy_an_adopted_block(&mut q));
    unwrap!(replay_copies(&mut q));
    unwrap!(lose_the_engine(&mut q));
    pass()
}
