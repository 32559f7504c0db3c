//! Tasks spawn a binary tree: each spawns its two children and returns.

use crate::{
    machine::Machine,
    peers::{EIGEN, LIBOMP, TBB},
    subject::Subject,
    workload::{Case, Figure, Target::Best, Workload},
};

pub const WORKLOAD: Workload = Workload::new("spawn_tree", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[TBB, EIGEN, LIBOMP];
const DEPTH: u64 = 18;

/// Each leaf calls [`count_task`](crate::work::count_task).
fn cases(_: &Machine) -> Vec<Case> {
    let leaves = 1 << DEPTH;
    let figure = Figure::ns_per("ns/task", 2 * leaves - 1);
    let case = Case::new(&[("depth", DEPTH), ("expect", leaves)]);
    vec![case.figure(figure.must(Best(2.0)).aim(Best(4.0)))]
}
