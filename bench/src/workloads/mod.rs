//! The workloads, a file each.

mod burst;
mod chain;
mod cluster;
mod feed;
mod fib;
mod graph;
pub mod lstm;
mod mixed;
mod plan;
mod pools;
mod queue;
mod replay;
mod serve;
mod spawn_ext;
mod spawn_tree;
mod stencil;
mod stencil_metg75;
mod tiles;
mod vad;
mod wave;

use crate::workload::Workload;
use anyhow::{Context, Result};

const ON_CPU: &[Workload] = &[
    chain::WORKLOAD,
    stencil::WORKLOAD,
    stencil_metg75::WORKLOAD,
    mixed::WORKLOAD,
    replay::WORKLOAD,
    tiles::WORKLOAD,
    queue::WORKLOAD,
    spawn_ext::WORKLOAD,
    spawn_tree::WORKLOAD,
    fib::WORKLOAD,
    burst::WORKLOAD,
    lstm::SMALL,
    lstm::LARGE,
    vad::WORKLOAD,
    serve::WORKLOAD,
    wave::WORKLOAD,
    plan::WORKLOAD,
    feed::WORKLOAD,
    cluster::WORKLOAD,
];

#[cfg(feature = "gpu")]
use crate::gpu::WORKLOADS as ON_GPU;
#[cfg(not(feature = "gpu"))]
const ON_GPU: &[Workload] = &[];

/// Every workload, in the order of the report.
pub fn all() -> impl Iterator<Item = &'static Workload> {
    ON_CPU.iter().chain(ON_GPU)
}

pub fn named(name: &str) -> Result<&'static Workload> {
    all().find(|each| each.name == name).with_context(|| {
        let names: Vec<_> = all().map(|each| each.name).collect();
        format!("no workload is called `{name}`; there are {}", names.join(", "))
    })
}
