//! Counts instructions, and prints a line of `WORKLOAD SUBJECT INSTRUCTIONS` for each figure.
//!
//! Under QEMU's `-icount` every instruction takes the same time, so the SysTick timer counts them,
//! at a rate that a loop of known length shows. A figure is for one task: all of submitting it,
//! running its body of four instructions or so, and the loop around them.

#![no_std]
#![no_main]

#[path = "../../../verdict.rs"]
mod verdict;

use core::{arch::asm, ptr, sync::atomic::Ordering::Relaxed};
use cortex_m::{
    Peripherals,
    peripheral::{SYST, syst::SystClkSource},
};
use defmt::{assert_eq, println, unwrap};
use embassy_executor::raw::Executor;
use firmware_bench::{WORK_DONE, Wfe, work};
use hairspring::bare::{Buffer, Object, Pool, Recording, Window};
use static_cell::StaticCell;

const TASKS: u32 = 960;
const BATCH: u32 = 16;
const TIMER_MASK: u32 = 0xff_ffff;

static POOL: Pool<Wfe, 1, 16> = Pool::new(Wfe);
static WINDOW: Window<16, 512> = Window::new();
static TRIGGERED: Window<16, 512> = Window::new();
static EXECUTOR: StaticCell<Executor> = StaticCell::new();

fn ticks(code: impl FnOnce()) -> u32 {
    let start = SYST::get_current();
    code();
    start.wrapping_sub(SYST::get_current()) & TIMER_MASK
}

/// Measures `round`, which runs `tasks` tasks.
#[inline(never)]
fn report(workload: &str, subject: &str, tasks: u32, mut round: impl FnMut()) {
    const TURNS: u32 = 100_000;
    // SAFETY: it only counts a register down.
    let two_per_turn =
        ticks(|| unsafe { asm!("2: subs {0}, #1", "bne 2b", inout(reg) TURNS => _) });
    round();
    WORK_DONE.store(0, Relaxed);
    let elapsed = ticks(|| (0..TASKS / tasks).for_each(|_| round()));
    assert_eq!(WORK_DONE.load(Relaxed), TASKS);
    let instructions = elapsed as f32 / two_per_turn as f32 * (2 * TURNS) as f32 / TASKS as f32;
    println!("{=str} {=str} {=f32}", workload, subject, instructions);
}

#[embassy_executor::task]
async fn lone_task() {
    work();
}

#[embassy_executor::task(pool_size = 16)]
async fn batch_task() {
    work();
}

fn embassy() {
    // The context that makes its wake-up a `sev`, as in its thread-mode executor.
    let executor = &*EXECUTOR.init(Executor::new(ptr::without_provenance_mut(usize::MAX)));
    let spawner = executor.spawner();
    // SAFETY: no task polls the executor.
    let poll = || unsafe { executor.poll() };
    report("spawn", "embassy", 1, || {
        spawner.spawn(unwrap!(lone_task().ok()));
        poll();
    });
    report("spawn_16", "embassy", BATCH, || {
        (0..BATCH).for_each(|_| spawner.spawn(unwrap!(batch_task().ok())));
        poll();
    });
}

fn hairspring() {
    let worker = unwrap!(POOL.worker(0));
    report("spawn", "hairspring", 1, || {
        unwrap!(POOL.spawn(work).ok());
        worker.run_one();
    });
    report("spawn_16", "hairspring", BATCH, || {
        (0..BATCH).for_each(|_| unwrap!(POOL.spawn(work).ok()));
        (0..BATCH).for_each(|_| _ = worker.run_one());
    });

    static INPUT: Buffer<u32, 16> = Buffer::new();
    static OUTPUT: Object<u32> = Object::new(0);
    let mut q = unwrap!(WINDOW.queue(&POOL, 0));
    for (workload, tasks) in [("task", 1), ("task_16", BATCH)] {
        report(workload, "hairspring", tasks, || {
            for _ in 0..tasks {
                unwrap!(q.task((INPUT.read(), OUTPUT.write()), |_| work()).ok());
            }
            unwrap!(q.finish().ok());
        });
    }

    // The attendant that the first of those asked for has never run.
    worker.run_one();
    report("task_on_worker", "hairspring", 1, || {
        unwrap!(q.task((INPUT.read(), OUTPUT.write()), |_| work()).ok());
        worker.run_one();
    });

    static STEPS: Recording<u32, 128> = Recording::new();
    static STATE: Object<u32> = Object::new(0);
    let mut q = unwrap!(TRIGGERED.queue(&POOL, 0));
    let four_steps =
        q.record(&STEPS, |r| (0..4).try_for_each(|_| r.task(STATE.write(), |_, _| work())));
    unwrap!(four_steps.ok());
    report("trigger_4", "hairspring", 4, || {
        unwrap!(STEPS.trigger(0).ok());
        while worker.run_one() {}
    });
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut timer = unwrap!(Peripherals::take()).SYST;
    timer.set_clock_source(SystClkSource::Core);
    timer.set_reload(TIMER_MASK);
    timer.clear_current();
    timer.enable_counter();
    hairspring();
    embassy();
    verdict::pass()
}
