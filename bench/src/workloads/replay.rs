//! The empty stencil, built or recorded once, outside the timing, and run again.

use super::stencil;
use crate::{
    machine::Machine,
    peers::{TASKFLOW, TBB_FLOW_GRAPH},
    subject::Subject,
    workload::{Case, Figure, Target::Best, Workload},
};

pub const WORKLOAD: Workload = Workload::new("replay", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[TBB_FLOW_GRAPH, TASKFLOW];

fn cases(machine: &Machine) -> Vec<Case> {
    let figure = Figure::ns_per("ns/task", stencil::tasks(machine));
    let case = Case::new(&stencil::parameters(machine, 0));
    vec![case.figure(figure.must(Best(2.0)).aim(Best(5.0)))]
}
