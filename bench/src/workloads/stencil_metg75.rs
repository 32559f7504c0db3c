//! The stencil with work in each task: the smallest task that keeps 75% efficiency.
//!
//! This is Task Bench's minimum effective task granularity. A task's granularity is the wall time
//! times the threads, over the tasks; efficiency is the share of that which is the task's own work.

use super::stencil;
use crate::{
    machine::Machine,
    peers::{LIBOMP, STARPU, TASKFLOW, TASKFLOW_ASYNC, TBB, TBB_FLOW_GRAPH},
    subject::Subject,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::{Result, ensure};

pub const WORKLOAD: Workload = Workload::new("stencil_metg75", SUBJECTS, cases);

const SUBJECTS: &[Subject] =
    &[Subject::ours(stencil::ours), TBB, TBB_FLOW_GRAPH, TASKFLOW, TASKFLOW_ASYNC, LIBOMP, STARPU];
const EFFICIENCY: f64 = 0.75;

fn cases(&machine: &Machine) -> Vec<Case> {
    let case = Case::sampled_by(move |program| {
        let metg = metg_ns(|work_ns| {
            let run = program.trial(&stencil::parameters(&machine, machine.rounds(work_ns)))?;
            Ok(work_ns / machine.granularity_ns(run["seconds"], stencil::tasks(&machine)))
        })?;
        Ok([("metg".to_owned(), metg)].into())
    });
    let figure = Figure::new("us", |readings| readings["metg"] / 1e3);
    vec![case.figure(figure.must(Best(1.5)).aim(Best(2.5)))]
}

/// Halves or doubles the work until the efficiency crosses the line, then interpolates.
fn metg_ns(efficiency_at: impl Fn(f64) -> Result<f64>) -> Result<f64> {
    let mut work_ns = 1000.0;
    let mut efficiency = efficiency_at(work_ns)?;
    let above = efficiency >= EFFICIENCY;
    let factor: f64 = if above { 0.5 } else { 2.0 };
    loop {
        let next = efficiency_at(work_ns * factor)?;
        if (next >= EFFICIENCY) != above {
            // With a fixed cost a task, the logarithm of the odds is linear in that of the work.
            let odds = |efficiency: f64| (efficiency / (1.0 - efficiency).max(1e-3)).ln();
            let part = (odds(EFFICIENCY) - odds(efficiency)) / (odds(next) - odds(efficiency));
            return Ok(work_ns * factor.powf(part) / EFFICIENCY);
        }
        (work_ns, efficiency) = (work_ns * factor, next);
        ensure!(
            (10.0..200e3).contains(&work_ns),
            "the efficiency never crosses 75%; is something else using the cores?"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_a_fixed_cost_the_granularity_is_four_times_that_cost() {
        for cost in [20.0, 333.0, 5000.0] {
            let metg = metg_ns(|work| Ok(work / (work + cost))).unwrap();
            assert!((metg / cost - 4.0).abs() < 1e-9, "{metg} for {cost}");
        }
    }

    #[test]
    fn a_subject_that_is_never_efficient_is_an_error() {
        assert!(metg_ns(|_| Ok(0.5)).is_err());
    }
}
