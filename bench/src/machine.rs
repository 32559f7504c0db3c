//! What the figures depend on: the thread count, the speed of a core, the distance between cores.

use crate::{median, work::work};
use anyhow::Result;
use crossbeam_utils::CachePadded;
use hairspring::device::Api;
use std::{
    hint::black_box,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Instant,
};

#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The number of threads that each subject gets, counting the submitter.
    pub threads: u64,
    /// The way to the GPU, for a workload that runs on one.
    pub api: Option<Api>,
    ns_per_round: f64,
}

impl Machine {
    pub fn measure() -> Result<Self> {
        const ROUNDS: u64 = 500_000;
        let ns_per_round = median((0..21).map(|seed| {
            let start = Instant::now();
            black_box(work(black_box(seed), black_box(ROUNDS)));
            start.elapsed().as_secs_f64() * 1e9 / ROUNDS as f64
        }));
        Ok(Self { threads: thread::available_parallelism()?.get() as u64, api: None, ns_per_round })
    }

    pub fn with(self, api: Option<Api>) -> Self {
        Self { api, ..self }
    }

    /// The rounds of [`work`] that take `ns` nanoseconds.
    pub fn rounds(&self, ns: f64) -> u64 {
        (ns / self.ns_per_round).round() as u64
    }

    /// How long each of `tasks` tasks held a thread, in nanoseconds, if all took `seconds`.
    pub fn granularity_ns(&self, seconds: f64, tasks: u64) -> f64 {
        seconds * 1e9 * self.threads as f64 / tasks as f64
    }
}

/// The time that a cache line takes to go to another core and back, if there are two cores.
pub fn round_trip_ns() -> Option<f64> {
    const BATCHES: u64 = 9;
    const TRIPS: u64 = 200;
    let &[first, .., last] = core_affinity::get_core_ids()?.as_slice() else {
        return None;
    };
    // Relaxed throughout: the ball publishes nothing but itself.
    let ball = CachePadded::new(AtomicU64::new(0));
    let play = |core, side| {
        core_affinity::set_for_current(core);
        median((0..BATCHES).map(|batch| {
            let start = Instant::now();
            for trip in batch * TRIPS..(batch + 1) * TRIPS {
                let turn = 2 * trip + side;
                while ball.load(Relaxed) != turn {}
                ball.store(turn + 1, Relaxed);
            }
            start.elapsed().as_secs_f64() * 1e9 / TRIPS as f64
        }))
    };
    // Both sides get new threads, as trials would inherit this thread's affinity.
    thread::scope(|scope| {
        scope.spawn(|| play(first, 1));
        scope.spawn(|| play(last, 0)).join().ok()
    })
}
