//! 100 steps of an LSTM at batch 1, with as many inputs as hidden units, written as 16 ops a step:
//! two products, add, four slices, three sigmoids, two tanh, three multiplies, add.
//!
//! Each subject makes its own random weights, and checks its last state against plain `f64` code.

use crate::{
    peers::{ONNX_RUNTIME, ONNX_RUNTIME_THREADS},
    subject::{Code, Subject},
    workload::{
        Case, Figure,
        Target::{self, Best, Value, Versus},
        Workload,
    },
};

pub const SMALL: Workload = Workload::new("lstm_128", SUBJECTS, |_| {
    cases(128, Best(2.0), Versus("builtin", 1.0))
});

/// Bound by memory: the aim is the time that two cores take to read the weights.
pub const LARGE: Workload =
    Workload::new("lstm_512", SUBJECTS, |_| cases(512, Best(1.2), Value(33.0)));

const SUBJECTS: &[Subject] = &[
    ONNX_RUNTIME,
    ONNX_RUNTIME_THREADS,
    // ONNX Runtime's own LSTM op, which multiplies the inputs of all steps at once.
    Subject::reference("builtin", Code::OnnxRuntime),
    Subject::reference("builtin-threads", Code::OnnxRuntime),
];
const STEPS: u64 = 100;

fn cases(hidden: u64, must: Target, aim: Target) -> Vec<Case> {
    let figure = Figure::us_per("us/step", STEPS).must(must).aim(aim);
    vec![Case::new(&[("hidden", hidden), ("steps", STEPS)]).figure(figure)]
}
