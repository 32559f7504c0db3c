//! Empty tasks that read and write one buffer.

use super::graph::{self, update};
use crate::{
    machine::Machine,
    trial::Trial,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use hairspring::Runtime;

pub const WORKLOAD: Workload = Workload::new("chain", &graph::subjects(ours), cases);

const TASKS: usize = 100_000;

fn cases(_: &Machine) -> Vec<Case> {
    let expect = (0..TASKS).fold(0, |cell, id| update([cell], id, 0));
    let figure = Figure::ns_per("ns/task", TASKS as u64);
    let case = Case::new(&[("tasks", TASKS as u64), ("expect", expect)]);
    vec![case.figure(figure.must(Best(3.0)).aim(Best(8.0)))]
}

fn ours(trial: &Trial) -> Result<()> {
    let q = Runtime::new()?.queue();
    let cells = graph::cells(&q, 1)?;
    let cell = &cells[0];
    graph::run(trial, q, &cells, |q| {
        (0..TASKS)
            .try_for_each(|id| q.task(cell.write(), move |cell| cell[0] = update([cell[0]], id, 0)))
    })
}
