//! What the workloads with dependencies share. `peers/graphs.hpp` has the same graphs in C++.
//!
//! Every task reads some cells and writes one. A run starts from zeros, and its checksum is
//! compared with that of a plain loop, so a subject that breaks an edge or does less work fails.

use crate::work::work;

/// What task number `id` writes. With no `rounds`, the task counts as empty.
#[inline]
pub fn update<const N: usize>(inputs: [u64; N], id: usize, rounds: u64) -> u64 {
    work(
        checksum(inputs).wrapping_mul(3).wrapping_add(id as u64),
        rounds,
    )
}

#[inline]
pub fn checksum(cells: impl IntoIterator<Item = u64>) -> u64 {
    cells.into_iter().fold(0, u64::wrapping_add)
}
