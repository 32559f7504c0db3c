//! Spawns a task, and runs the worker.

#![no_std]
#![no_main]

use firmware_bench::{OrHalt, Wfe, work};
use hairspring::bare::Pool;

static POOL: Pool<Wfe, 1, 16> = Pool::new(Wfe);

#[cortex_m_rt::entry]
fn main() -> ! {
    POOL.spawn(work).or_halt();
    POOL.worker(0).or_halt().run()
}

firmware_bench::halt_on_panic!();
