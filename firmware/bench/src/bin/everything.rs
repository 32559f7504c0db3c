//! Adds to `dependencies` a triggered recording, and running out of order.

#![no_std]
#![no_main]

use firmware_bench::{Wfe, work};
use hairspring::bare::{Buffer, Object, Pool, Recording, Window};

static POOL: Pool<Wfe, 1, 16> = Pool::new(Wfe);
static WINDOW: Window<16, 512, 16> = Window::new();
static STEP: Recording<u32, 64> = Recording::new();
static INPUT: Buffer<u32, 16> = Buffer::new();
static OUTPUT: Object<u32> = Object::new(0);

#[cortex_m_rt::entry]
fn main() -> ! {
    POOL.spawn(work).unwrap();
    let mut q = WINDOW.queue(&POOL, 0).unwrap();
    q.record(&STEP, |r| {
        r.task(INPUT.write(), |input, step| input[0] += step)
    })
    .unwrap();
    STEP.trigger(1).unwrap();
    q.task((INPUT.read(), OUTPUT.overwrite()), |(input, output)| {
        *output = input[0].checked_sub(1).ok_or("no input")?;
        Ok(())
    })
    .unwrap();
    assert!(q.call(OUTPUT.read(), |&output| output == 0).unwrap());
    POOL.worker(0).unwrap().run()
}

firmware_bench::halt_on_panic!();
