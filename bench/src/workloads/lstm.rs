//! 100 steps of an LSTM at batch 1, with as many inputs as hidden units, written as 16 ops a step:
//! two products, add, four slices, three sigmoids, two tanh, three multiplies, add.
//!
//! Each subject makes its own random weights, and checks its last state against plain `f64` code.

#[cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only a GPU replays it"))]
#[path = "../../../examples/lstm/model.rs"]
pub mod model;

use crate::{
    peers::{ONNX_RUNTIME, ONNX_RUNTIME_THREADS},
    subject::{Code, Subject},
    trial::Trial,
    workload::{
        Case, Figure,
        Target::{self, Best, Value, Versus},
        Workload,
    },
};
use anyhow::{Result, ensure};
use hairspring::Runtime;
use model::{Lstm, Problem};
use std::time::Instant;

pub const SMALL: Workload =
    Workload::new("lstm_128", SUBJECTS, |_| cases(128, Best(2.0), Versus("builtin", 1.0)));

/// Bound by memory: the aim is the time that two cores take to read the weights.
pub const LARGE: Workload =
    Workload::new("lstm_512", SUBJECTS, |_| cases(512, Best(1.2), Value(33.0)));

const SUBJECTS: &[Subject] = &[
    Subject::ours(ours),
    ONNX_RUNTIME,
    ONNX_RUNTIME_THREADS,
    // ONNX Runtime's own LSTM op, which multiplies the inputs of all steps at once.
    Subject::reference("builtin", Code::OnnxRuntime),
    Subject::reference("builtin-threads", Code::OnnxRuntime),
];
pub const STEPS: u64 = 100;

fn cases(hidden: u64, must: Target, aim: Target) -> Vec<Case> {
    let figure = Figure::us_per("us/step", STEPS).must(must).aim(aim);
    vec![Case::new(&[("hidden", hidden), ("steps", STEPS)]).figure(figure)]
}

fn ours(trial: &Trial) -> Result<()> {
    let problem = Problem::new(trial.size("hidden"), trial.size("steps"));
    let rt = Runtime::builder().workers(trial.threads() - 1).build()?;
    let mut q = rt.queue();
    let lstm = Lstm::new(&rt, &mut q, &problem)?;
    time(trial, &problem.expected(), |state| lstm.run(&mut q, state))
}

/// Times `run`, which goes through all the steps and gives the last hidden state.
pub fn time(
    trial: &Trial,
    expected: &[f64],
    mut run: impl FnMut(&mut [f32]) -> hairspring::Result,
) -> Result<()> {
    let mut state = vec![0.0; expected.len()];
    trial.repeat(|| {
        let start = Instant::now();
        run(&mut state)?;
        let elapsed = start.elapsed();
        check(&state, expected).map(|()| elapsed)
    })
}

/// Fails unless `state` starts with what is `expected`, but for rounding.
pub fn check(state: &[f32], expected: &[f64]) -> Result<()> {
    let error = model::error(state, expected);
    ensure!(error <= 1e-4, "the last state is off by {error}");
    Ok(())
}
