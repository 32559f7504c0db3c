//! The [LSTM](crate::workloads::lstm) on a GPU, beside PyTorch in a CUDA graph: op by op, with its
//! cell compiled, and as cuDNN's own LSTM, which multiplies the inputs of all steps at once.

use super::{runtime, workload};
use crate::{
    machine::Machine,
    subject::{Code, Subject},
    trial::Trial,
    workload::{Case, Figure, Target::Versus, Workload},
    workloads::lstm::{
        self, STEPS,
        model::{Lstm, Problem},
    },
};
use anyhow::Result;
use hairspring::device::Api;
use std::collections::BTreeMap;

pub const WORKLOAD: Workload = workload("gpu_lstm", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[
    Subject::ours(ours),
    Subject { api: Some(Api::Cuda), ..Subject::peer("pytorch", Code::PyTorch) },
    Subject { api: Some(Api::Cuda), ..Subject::peer("compiled", Code::PyTorch) },
    Subject { api: Some(Api::Cuda), ..Subject::reference("cudnn", Code::PyTorch) },
];

fn cases(machine: &Machine) -> Vec<Case> {
    let case = |hidden: u64, is_recorded: bool, must| {
        let mut figure = Figure::us_per("us/step", STEPS);
        if machine.api == Some(Api::Cuda) {
            figure = figure.must(must).aim(Versus("cudnn", 1.0));
        }
        let parameters = [("hidden", hidden), ("steps", STEPS), ("recorded", is_recorded.into())];
        let name = format!("{hidden}/{}", if is_recorded { "recorded" } else { "submitted" });
        Case::new(&parameters).named(name).figure(figure)
    };
    vec![
        case(128, false, Versus("pytorch", 2.0)),
        case(128, true, Versus("compiled", 1.5)),
        case(512, false, Versus("pytorch", 2.0)),
        case(512, true, Versus("compiled", 1.0)),
    ]
}

fn ours(trial: &Trial) -> Result<()> {
    let (rt, mut problems) = (runtime(trial)?, BTreeMap::new());
    trial.serve(|trial| {
        let (hidden, steps) = (trial.size("hidden"), trial.size("steps"));
        let (expected, problem) = problems.entry((hidden, steps)).or_insert_with(|| {
            let problem = Problem::new(hidden, steps);
            (problem.expected(), problem)
        });
        let mut q = rt.queue();
        let lstm = Lstm::new(&rt, &mut q, problem)?;
        if trial.get("recorded") == 0 {
            return lstm::time(trial, expected, |state| lstm.run(&mut q, state));
        }
        let replay = lstm.record(&mut q)?;
        lstm::time(trial, expected, |state| replay(&mut q, state))
    })
}
