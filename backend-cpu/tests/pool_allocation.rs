//! What the pool allocates, on any thread. It is one test, so that no other disturbs the count.

#![cfg(all(feature = "std", not(miri)))]

use hairspring_cpu::pool::Pool;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use std::{
    alloc::System,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

static RAN: AtomicUsize = AtomicUsize::new(0);

/// A task that captures `WORDS` words.
fn task<const WORDS: usize>() -> impl FnOnce() + Send {
    let words = [1; WORDS];
    move || _ = RAN.fetch_add({ words }[0], SeqCst)
}

/// The allocations from the start of `give` until `tasks` have run.
fn allocations(tasks: usize, give: impl FnOnce()) -> usize {
    let (region, goal) = (Region::new(ALLOCATOR), RAN.load(SeqCst) + tasks);
    give();
    while RAN.load(SeqCst) < goal {
        thread::yield_now();
    }
    region.change().allocations + region.change().reallocations
}

#[test]
fn ten_million_tasks_and_every_kind_of_wait_allocate_nothing() {
    let pool = Pool::builder().workers(1).build().unwrap();
    allocations(1, || pool.spawn(task::<1>()));

    let flood = || (0..10_000_000).for_each(|_| pool.spawn(task::<5>()));
    assert_eq!(allocations(10_000_000, flood), 0, "spawn");
    let line = || (0..200).for_each(|_| pool.defer(task::<5>()));
    assert_eq!(allocations(200, line), 0, "defer");
    let scoped = || pool.scope(|scope| (0..100_000).for_each(|_| scope.spawn(task::<4>())));
    assert_eq!(allocations(100_000, scoped), 0, "scope");
    let joins = || pool.parallel_for(0..10_000, |_| _ = pool.join(task::<99>(), task::<99>()));
    assert_eq!(allocations(20_000, joins), 0, "join");

    assert_eq!(allocations(1, || pool.spawn(task::<7>())), 1, "a large closure");
}
