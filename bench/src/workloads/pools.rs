//! What the workloads of the pool share.

use crate::{
    peers::{EIGEN, LIBOMP, TBB},
    subject::{Code, Run, Subject},
    trial::Trial,
    work::tasks_counted,
};
use anyhow::Result;
use hairspring::pool::Pool;
use std::time::Instant;

/// Us, and every peer that is a pool.
pub const fn subjects(ours: Run, rayon: Run) -> [Subject; 5] {
    [Subject::ours(ours), Subject::peer("rayon", Code::Rust(rayon)), TBB, EIGEN, LIBOMP]
}

/// Our pool, which with its caller has the trial's number of threads.
pub fn ours(trial: &Trial) -> Result<Pool> {
    let workers = (trial.threads() - 1).max(1);
    Ok(Pool::builder().workers(workers).build()?)
}

pub fn rayon(threads: usize) -> Result<rayon::ThreadPool> {
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build()?)
}

/// Repeats `run`, and checks its result.
pub fn time(trial: &Trial, mut run: impl FnMut() -> u64) -> Result<()> {
    trial.repeat(|| {
        let start = Instant::now();
        let result = run();
        let time = start.elapsed();
        trial.check(result).map(|()| time)
    })
}

/// Repeats `run`, and checks how many tasks it counted.
pub fn time_spawns(trial: &Trial, run: impl Fn()) -> Result<()> {
    time(trial, || {
        let before = tasks_counted();
        run();
        tasks_counted() - before
    })
}
