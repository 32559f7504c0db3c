//! The workloads, a file each.

mod burst;
mod chain;
mod fib;
mod graph;
mod lstm;
mod mixed;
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

/// Every workload, in the order of the report.
pub const ALL: &[Workload] = &[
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
];

pub fn named(name: &str) -> Result<&'static Workload> {
    ALL.iter().find(|each| each.name == name).with_context(|| {
        let names: Vec<_> = ALL.iter().map(|each| each.name).collect();
        format!("no workload is called `{name}`; there are {}", names.join(", "))
    })
}
