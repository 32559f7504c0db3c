//! Steps of two empty tasks for each thread. Each task reads three cells of the step before.
//!
//! The cells form a ring, and each is a buffer of its own. Two such rings take turns.

use super::graph::{checksum, update};
use crate::{
    machine::Machine,
    peers::{LIBGOMP, LIBOMP, STARPU, TASKFLOW, TASKFLOW_ASYNC, TBB, TBB_FLOW_GRAPH},
    subject::Subject,
    workload::{Case, Figure, Target::Best, Workload},
};

pub const WORKLOAD: Workload = Workload::new("stencil", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[
    TBB,
    TBB_FLOW_GRAPH,
    TASKFLOW,
    TASKFLOW_ASYNC,
    LIBOMP,
    LIBGOMP,
    STARPU,
];
const STEPS: usize = 2000;

fn cases(machine: &Machine) -> Vec<Case> {
    let figure = Figure::ns_per("ns/task", tasks(machine));
    let case = Case::new(&parameters(machine, 0));
    vec![case.figure(figure.must(Best(3.0)).aim(Best(8.0)))]
}

fn width(machine: &Machine) -> usize {
    2 * machine.threads as usize
}

pub fn tasks(machine: &Machine) -> u64 {
    (STEPS * width(machine)) as u64
}

/// The parameters of a stencil with `rounds` of work in each task.
pub fn parameters(machine: &Machine, rounds: u64) -> [(&'static str, u64); 4] {
    let width = width(machine);
    let mut cells = vec![0; width];
    for step in 0..STEPS {
        let inputs = |x| neighbours(x, width).map(|x| cells[x]);
        cells = (0..width)
            .map(|x| update(inputs(x), step * width + x, rounds))
            .collect();
    }
    [
        ("steps", STEPS as u64),
        ("width", width as u64),
        ("rounds", rounds),
        ("expect", checksum(cells)),
    ]
}

#[inline]
fn neighbours(x: usize, width: usize) -> [usize; 3] {
    let left = if x == 0 { width - 1 } else { x - 1 };
    let right = if x + 1 == width { 0 } else { x + 1 };
    [left, x, right]
}
