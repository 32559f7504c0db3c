//! A chain of empty tasks, with an independent task of 1 ms after every 199, all of one type.
//!
//! The figure is the share of the cores' time that goes to the long tasks.

use super::graph::{self, checksum, update};
use crate::{
    machine::Machine,
    peers::{LIBOMP, TASKFLOW, TBB},
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Value, Workload},
};
use anyhow::Result;
use hairspring::Runtime;

pub const WORKLOAD: Workload = Workload::new("mixed", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[Subject::ours(ours), TBB, TASKFLOW, LIBOMP];
const PERIOD: usize = 200;
const LONG_NS: f64 = 1e6;

fn cases(&machine: &Machine) -> Vec<Case> {
    let (long_tasks, rounds) = (32 * machine.threads, machine.rounds(LONG_NS));
    let mut cells = vec![0; 1 + long_tasks as usize];
    for id in 0..long_tasks as usize * PERIOD {
        let (cell, rounds) = task(id, rounds);
        cells[cell] = update([cells[cell]], id, rounds);
    }
    let case = Case::new(&[
        ("long_tasks", long_tasks),
        ("period", PERIOD as u64),
        ("rounds", rounds),
        ("expect", checksum(cells)),
    ]);
    let figure = Figure::new("% of the cores", move |run| {
        100.0 * LONG_NS / machine.granularity_ns(run["seconds"], long_tasks)
    });
    vec![case.figure(figure.higher_is_better().must(Value(90.0)).aim(Value(98.0)))]
}

/// The cell that task `id` updates, and its rounds of work.
#[inline]
fn task(id: usize, long_rounds: u64) -> (usize, u64) {
    if (id + 1).is_multiple_of(PERIOD) { ((id + 1) / PERIOD, long_rounds) } else { (0, 0) }
}

fn ours(trial: &Trial) -> Result<()> {
    let (long_tasks, long_rounds) = (trial.size("long_tasks"), trial.get("rounds"));
    let q = Runtime::new()?.queue();
    let cells = graph::cells(&q, 1 + long_tasks)?;
    graph::run(trial, q, &cells, |q| {
        (0..long_tasks * PERIOD).try_for_each(|id| {
            let (cell, rounds) = task(id, long_rounds);
            q.task(cells[cell].write(), move |cell| cell[0] = update([cell[0]], id, rounds))
        })
    })
}
