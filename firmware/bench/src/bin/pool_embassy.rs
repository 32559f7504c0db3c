//! Spawns a task, and runs Embassy's executor.

#![no_std]
#![no_main]

use embassy_executor::Executor;
use firmware_bench::OrHalt;
use static_cell::StaticCell;

static EXECUTOR: StaticCell<Executor> = StaticCell::new();

#[embassy_executor::task(pool_size = 16)]
async fn work() {
    firmware_bench::work();
}

#[cortex_m_rt::entry]
fn main() -> ! {
    (EXECUTOR.try_init(Executor::new()).or_halt()).run(|spawner| spawner.spawn(work().or_halt()))
}

firmware_bench::halt_on_panic!();
