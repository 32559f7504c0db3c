//! The empty stencil, built or recorded once, outside the timing, and run again.

use super::{
    graph::{self, update},
    stencil,
};
use crate::{
    machine::Machine,
    peers::{TASKFLOW, TBB_FLOW_GRAPH},
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use hairspring::Runtime;

pub const WORKLOAD: Workload = Workload::new("replay", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[Subject::ours(ours), TBB_FLOW_GRAPH, TASKFLOW];

fn cases(machine: &Machine) -> Vec<Case> {
    let figure = Figure::ns_per("ns/task", stencil::tasks(machine));
    let case = Case::new(&stencil::parameters(machine, 0));
    vec![case.figure(figure.must(Best(2.0)).aim(Best(5.0)))]
}

fn ours(trial: &Trial) -> Result<()> {
    let width = trial.size("width");
    let mut q = Runtime::new()?.queue();
    let cells = graph::cells(&q, 2 * width)?;
    let recording = q.record(|r| {
        stencil::program(width).try_for_each(|(id, inputs, output)| {
            let accesses = (inputs.map(|cell| cells[cell].read()), cells[output].overwrite());
            r.task(accesses, move |([a, b, c], output), ()| {
                output[0] = update([a[0], b[0], c[0]], id, 0)
            })
        })
    })?;
    graph::run(trial, q, &cells, |q| q.replay(&recording, ()))
}
