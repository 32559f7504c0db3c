//! A thread outside the pool spawns empty tasks, and waits for them.

use super::pools;
use crate::{
    machine::Machine,
    trial::Trial,
    work::{count_task, tasks_counted},
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use std::thread;

pub const WORKLOAD: Workload =
    Workload::new("spawn_ext", &pools::subjects(ours, with_rayon), cases);

const TASKS: u64 = 200_000;

/// Each task calls [`count_task`].
fn cases(_: &Machine) -> Vec<Case> {
    let figure = Figure::ns_per("ns/task", TASKS);
    let case = Case::new(&[("tasks", TASKS), ("expect", TASKS)]);
    vec![case.figure(figure.must(Best(2.0)).aim(Best(5.0)))]
}

fn ours(trial: &Trial) -> Result<()> {
    let pool = pools::ours(trial)?;
    run(trial, || pool.spawn(count_task))
}

fn with_rayon(trial: &Trial) -> Result<()> {
    let pool = pools::rayon((trial.threads() - 1).max(1))?;
    run(trial, || pool.spawn(count_task))
}

/// Nobody can wait for a detached task, so the submitter watches their count.
fn run(trial: &Trial, spawn: impl Fn()) -> Result<()> {
    let tasks = trial.get("tasks");
    pools::time_spawns(trial, || {
        let goal = tasks_counted() + tasks;
        (0..tasks).for_each(|_| spawn());
        while tasks_counted() < goal {
            thread::yield_now();
        }
    })
}
