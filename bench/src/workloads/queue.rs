//! Make a queue, run one task on it, and drop it.

use super::pools;
use crate::{
    machine::Machine,
    subject::Subject,
    trial::Trial,
    work::count_task,
    workload::{Case, Figure, Target::Value, Workload},
};
use anyhow::Result;
use hairspring::Runtime;

pub const WORKLOAD: Workload = Workload::new("queue", &[Subject::ours(ours)], cases);

const QUEUES: u64 = 5000;

fn cases(_: &Machine) -> Vec<Case> {
    let figure = Figure::us_per("us/queue", QUEUES);
    vec![Case::new(&[("expect", QUEUES)]).figure(figure.must(Value(2.0)).aim(Value(0.5)))]
}

fn ours(trial: &Trial) -> Result<()> {
    let runtime = Runtime::new()?;
    pools::time_spawns(trial, || {
        for _ in 0..QUEUES {
            let submitted = runtime.queue().task((), |()| count_task());
            submitted.expect("a task with no accesses is always valid");
        }
    })
}
