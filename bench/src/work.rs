//! What tasks do. `peers/trial.hpp` has the same in C++.

use crossbeam_utils::CachePadded;
use std::sync::{
    Mutex,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// A chain of dependent steps that no compiler can shorten, and that takes as long in any language.
#[inline]
pub fn work(mut value: u64, rounds: u64) -> u64 {
    for _ in 0..rounds {
        value = (value ^ (value >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    }
    value
}

type Counter = CachePadded<AtomicU64>;

static COUNTERS: Mutex<Vec<&Counter>> = Mutex::new(Vec::new());

/// The body of an empty task: it counts itself, and touches nothing that another thread writes.
#[inline]
pub fn count_task() {
    thread_local!(static OWN: &'static Counter = {
        let counter = &*Box::leak(Box::default());
        COUNTERS.lock().unwrap().push(counter);
        counter
    });
    // Relaxed: only this thread writes it, and the subject's final wait publishes it.
    OWN.with(|own| own.store(own.load(Relaxed) + 1, Relaxed));
}

/// The number of calls of [`count_task`] so far, on all threads.
pub fn tasks_counted() -> u64 {
    let counters = COUNTERS.lock().unwrap();
    counters.iter().map(|counter| counter.load(Relaxed)).sum()
}
