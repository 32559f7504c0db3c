//! The worker is one of Embassy's tasks, and another awaits fences on work that includes DMA.

#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use cortex_m::Peripherals;
use cortex_m_rt::exception;
use defmt::{assert_eq, info, unwrap};
use embassy_executor::Spawner;
use firmware_cortex_m::{Wfe, dma::Dma, pass, tick_every};
use hairspring::bare::{Buffer, Pool, Result, Window};
use portable_atomic::{AtomicU32, Ordering::Relaxed};

static POOL: Pool<Wfe, 1, 4> = Pool::new(Wfe);
static WINDOW: Window<4, 256> = Window::new();
static DMA: Dma = Dma::new();

static COUNTS: Buffer<u32, 8> = Buffer::new();
static COPY: Buffer<u32, 8> = Buffer::new();
static SPAWNED: AtomicU32 = AtomicU32::new(0);
static RAN: AtomicU32 = AtomicU32::new(0);

#[exception]
fn SysTick() {
    DMA.tick();
    unwrap!(POOL.spawn(|| RAN.add(1, Relaxed)));
    SPAWNED.add(1, Relaxed);
}

#[embassy_executor::task]
async fn work() {
    unwrap!(POOL.worker(0)).run_async().await;
}

async fn count() -> Result {
    let mut q = unwrap!(WINDOW.queue(&POOL, 0));
    for round in 1..=50 {
        // More tasks than the window holds.
        for index in 0..8 {
            let cell = COUNTS.at(index..index + 1);
            q.task_when_ready(cell.write(), |cell| cell[0] += 1).await?;
        }
        q.finished().await?;
        q.copy(&DMA, &COUNTS, &COPY)?;
        let total: u32 = q.fence(COPY.read(), |copy| copy.iter().sum()).await?;
        assert_eq!(total, 8 * round);
    }
    Ok(())
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let mut timer = unwrap!(Peripherals::take()).SYST;
    tick_every(&mut timer, 5_000);
    spawner.spawn(unwrap!(work().ok()));
    unwrap!(count().await);
    let spawned = SPAWNED.load(Relaxed);
    info!("50 fences were awaited, and interrupts spawned {} tasks", spawned);
    assert_eq!(RAN.load(Relaxed), spawned);
    pass()
}
