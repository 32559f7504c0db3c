//! Spawns a task, and runs the worker.

#![no_std]
#![no_main]

use firmware_bench::{Wfe, work};
use hairspring::bare::Pool;

static POOL: Pool<Wfe, 1, 16> = Pool::new(Wfe);

#[cortex_m_rt::entry]
fn main() -> ! {
    POOL.spawn(work).unwrap();
    POOL.worker(0).unwrap().run()
}

firmware_bench::halt_on_panic!();
