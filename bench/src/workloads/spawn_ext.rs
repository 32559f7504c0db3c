//! A thread outside the pool spawns empty tasks, and waits for them.

use crate::{
    machine::Machine,
    peers::{EIGEN, LIBOMP, TBB},
    subject::Subject,
    workload::{Case, Figure, Target::Best, Workload},
};

pub const WORKLOAD: Workload = Workload::new("spawn_ext", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[TBB, EIGEN, LIBOMP];
const TASKS: u64 = 200_000;

/// Each task calls [`count_task`](crate::work::count_task).
fn cases(_: &Machine) -> Vec<Case> {
    let figure = Figure::ns_per("ns/task", TASKS);
    let case = Case::new(&[("tasks", TASKS), ("expect", TASKS)]);
    vec![case.figure(figure.must(Best(2.0)).aim(Best(5.0)))]
}
