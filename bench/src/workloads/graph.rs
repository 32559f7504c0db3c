//! What the workloads with dependencies share. `peers/graphs.hpp` has the same graphs in C++.
//!
//! Every task reads some cells and writes one. A run starts from zeros, and its checksum is
//! compared with that of a plain loop, so a subject that breaks an edge or does less work fails.

use crate::{
    peers::{LIBGOMP, LIBOMP, STARPU, TASKFLOW, TASKFLOW_ASYNC, TBB, TBB_FLOW_GRAPH},
    subject::{Run, Subject},
    trial::Trial,
    work::work,
};
use anyhow::Result;
use hairspring::{Buffer, Queue};
use std::{mem, time::Instant};

/// Us, and every peer that takes tasks with dependencies.
pub const fn subjects(ours: Run) -> [Subject; 8] {
    [Subject::ours(ours), TBB, TBB_FLOW_GRAPH, TASKFLOW, TASKFLOW_ASYNC, LIBOMP, LIBGOMP, STARPU]
}

/// What task number `id` writes. With no `rounds`, the task counts as empty.
#[inline]
pub fn update<const N: usize>(inputs: [u64; N], id: usize, rounds: u64) -> u64 {
    work(checksum(inputs).wrapping_mul(3).wrapping_add(id as u64), rounds)
}

#[inline]
pub fn checksum(cells: impl IntoIterator<Item = u64>) -> u64 {
    cells.into_iter().fold(0, u64::wrapping_add)
}

/// `count` cells, each a buffer of its own.
pub fn cells(q: &Queue, count: usize) -> hairspring::Result<Vec<Buffer<u64>>> {
    (0..count).map(|_| q.buffer(1)).collect()
}

/// Runs a trial of `submit` and the wait for its tasks, which use the cells in `buffers`.
pub fn run<const D: usize>(
    trial: &Trial,
    mut q: Queue,
    buffers: &[Buffer<u64, D>],
    submit: impl Fn(&mut Queue) -> hairspring::Result,
) -> Result<()> {
    trial.repeat(|| {
        let start = Instant::now();
        submit(&mut q)?;
        q.finish()?;
        let time = start.elapsed();

        let drain = |cells: &mut [u64]| checksum(cells.iter_mut().map(mem::take));
        let sums = buffers.iter().map(|buffer| q.call(buffer.write(), drain));
        trial.check(checksum(sums.collect::<Result<Vec<_>, _>>()?))?;
        Ok(time)
    })
}
