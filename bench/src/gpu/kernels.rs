//! 1,000 dependent kernels of the user's own, launched one by one or recorded.

use super::{
    chain::{self, Arrays, Chain, GAIN, OPS, Op, Ours, Throughput, Timer},
    kernel, runtime, workload,
};
use crate::{
    machine::Machine,
    trial::Trial,
    workload::{Case, Figure, Target::Versus, Workload},
};
use anyhow::Result;
use hairspring::{Queue, device::Api};

pub const WORKLOAD: Workload = workload("gpu_kernels", &chain::subjects::<Throughput>(ours), cases);

const N: usize = 4096;

fn cases(machine: &Machine) -> Vec<Case> {
    let (launcher, replayer) = match machine.api {
        Some(Api::Cuda) => ("cudarc", "graph"),
        _ => ("wgpu", "command-buffer"),
    };
    let case = |name: &str, is_recorded: bool| {
        let parameters =
            [("n", N as u64), ("ops", OPS), ("mixed", 0), ("recorded", is_recorded.into())];
        Case::new(&parameters).named(name.into())
    };
    let each = || Figure::us_per("us/kernel", OPS);
    let submitting = Figure::new("us/kernel to submit", |run| run["submitting"] * 1e6 / OPS as f64);
    vec![
        case("launched", false)
            .figure(each().must(Versus(launcher, 1.0)).aim(Versus(launcher, 2.0)))
            .figure(submitting.must(Versus(launcher, 10.0))),
        case("recorded", true).figure(each().must(Versus(replayer, 1.0))),
    ]
}

fn ours(trial: &Trial) -> Result<()> {
    let rt = runtime(trial)?;
    let scale = kernel(
        "var<storage, read_write> x: array<f32>;
        var<uniform> gain: f32;
        fn kernel(i: u32) { x_set(i, x_get(i) * gain); }",
        "__device__ void kernel(Index<1> i, View<float, 1> x, float gain) { x[i] *= gain; }",
    );
    let add = kernel(
        "var<storage, read_write> x: array<f32>;
        var<storage, read> y: array<f32>;
        fn kernel(i: u32) { x_set(i, x_get(i) + y_get(i)); }",
        "__device__ void kernel(Index<1> i, View<float, 1> x, View<const float, 1> y) { x[i] += y[i]; }",
    );
    trial.serve(|trial| {
        let chain = Chain::new(trial);
        let launch = |q: &mut Queue, Arrays { x, y, .. }: &Arrays| {
            chain.ops.iter().try_for_each(|op| match op {
                Op::Scale => q.kernel(N, x.write()).launch(&scale, GAIN),
                _ => q.kernel(N, (x.write(), y.read())).launch(&add, ()),
            })
        };
        let record = |q: &mut Queue, Arrays { x, y, .. }: &Arrays| {
            let recording = q.record(|r| {
                chain.ops.iter().try_for_each(|op| match op {
                    Op::Scale => r.kernel(N, x.write()).launch(&scale, |()| GAIN),
                    _ => r.kernel(N, (x.write(), y.read())).launch(&add, |()| ()),
                })
            })?;
            Ok(move |q: &mut Queue, _: &Arrays| q.replay(&recording, ()))
        };
        match trial.get("recorded") {
            0 => Throughput::time(trial, &chain, &mut Ours::new(&rt, &chain, |_, _| Ok(launch))?),
            _ => Throughput::time(trial, &chain, &mut Ours::new(&rt, &chain, record)?),
        }
    })
}
