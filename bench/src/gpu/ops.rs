//! 1,000 dependent array ops, not recorded. The peers run a kernel for each, recorded if they can be.

use super::{
    chain::{self, Arrays, Chain, GAIN, OPS, Op, Ours, Throughput, Timer},
    runtime, workload,
};
use crate::{
    machine::Machine,
    trial::Trial,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::Result;
use hairspring::Queue;

/// Elementwise ops, 16 to a block.
pub const IN_BLOCKS: Workload =
    workload("gpu_ops", &chain::subjects::<Throughput>(in_blocks), in_blocks_cases);

/// One op to a block, and every 16 a sum that is broadcast back.
pub const MIXED: Workload = workload(
    "gpu_ops_mixed",
    &chain::subjects::<Throughput>(one_by_one::<Throughput>),
    mixed_cases,
);

const SIZES: [u64; 4] = [256, 4096, 65_536, 1 << 20];

fn case(n: u64, is_mixed: bool, must: f64, aim: f64) -> Case {
    let case = Case::new(&[("n", n), ("ops", OPS), ("mixed", is_mixed.into())]);
    case.named(n.to_string()).figure(Figure::us_per("us/op", OPS).must(Best(must)).aim(Best(aim)))
}

fn in_blocks_cases(_: &Machine) -> Vec<Case> {
    SIZES.map(|n| case(n, false, 2.0, 8.0)).into()
}

fn mixed_cases(_: &Machine) -> Vec<Case> {
    SIZES.map(|n| case(n, true, if n <= 4096 { 2.0 } else { 1.0 }, 4.0)).into()
}

fn in_blocks(trial: &Trial) -> Result<()> {
    serve::<Throughput>(trial, |q, Arrays { x, y, .. }, ops| {
        ops.chunks(16).try_for_each(|block| {
            q.ops(|g| {
                let values = block
                    .iter()
                    .fold(g.get(x), |x, &op| if op == Op::Scale { x * GAIN } else { x + y });
                g.set(x, values);
            })
        })
    })
}

pub fn one_by_one<T: Timer>(trial: &Trial) -> Result<()> {
    serve::<T>(trial, |q, Arrays { x, y, total }, ops| {
        ops.iter().try_for_each(|op| match op {
            Op::Scale => q.ops(|g| g.set(x, g.get(x) * GAIN)),
            Op::Add => q.ops(|g| g.set(x, g.get(x) + y)),
            Op::Sum => q.ops(|g| g.set(total, g.get(x).sum(0))),
            Op::Divide => q.ops(|g| g.set(x, g.get(x) / total)),
        })
    })
}

fn serve<T: Timer>(
    trial: &Trial,
    submit: impl Fn(&mut Queue, &Arrays, &[Op]) -> hairspring::Result,
) -> Result<()> {
    let rt = runtime(trial)?;
    trial.serve(|trial| {
        let chain = Chain::new(trial);
        let submit = |q: &mut Queue, arrays: &Arrays| submit(q, arrays, &chain.ops);
        T::time(trial, &chain, &mut Ours::new(&rt, &chain, |_, _| Ok(submit))?)
    })
}
