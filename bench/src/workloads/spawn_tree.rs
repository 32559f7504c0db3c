//! Tasks spawn a binary tree: each spawns its two children and returns.

use super::pools;
use crate::{
    machine::Machine,
    trial::Trial,
    work::count_task,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use hairspring::pool::Scope;

pub const WORKLOAD: Workload =
    Workload::new("spawn_tree", &pools::subjects(ours, with_rayon), cases);

const DEPTH: u64 = 18;

/// Each leaf calls [`count_task`].
fn cases(_: &Machine) -> Vec<Case> {
    let leaves = 1 << DEPTH;
    let figure = Figure::ns_per("ns/task", 2 * leaves - 1);
    let case = Case::new(&[("depth", DEPTH), ("expect", leaves)]);
    vec![case.figure(figure.must(Best(2.0)).aim(Best(4.0)))]
}

fn ours(trial: &Trial) -> Result<()> {
    fn grow<'scope>(scope: &'scope Scope<'scope, '_>, depth: u64) {
        if depth == 0 {
            return count_task();
        }
        scope.spawn(move || grow(scope, depth - 1));
        scope.spawn(move || grow(scope, depth - 1));
    }
    let (pool, depth) = (pools::ours(trial)?, trial.get("depth"));
    pools::time_spawns(trial, || pool.scope(|scope| grow(scope, depth)))
}

fn with_rayon(trial: &Trial) -> Result<()> {
    fn grow(scope: &rayon::Scope<'_>, depth: u64) {
        if depth == 0 {
            return count_task();
        }
        scope.spawn(move |scope| grow(scope, depth - 1));
        scope.spawn(move |scope| grow(scope, depth - 1));
    }
    let depth = trial.get("depth");
    pools::rayon(trial.threads())?
        .install(|| pools::time_spawns(trial, || rayon::scope(|scope| grow(scope, depth))))
}
