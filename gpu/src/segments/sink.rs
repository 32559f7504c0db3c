//! What a batcher asks of its backend.

use super::Entry;
use hairspring_core::{
    backend::{Block, Fault},
    ops::Precision,
};

/// Launches or records what a [`Batcher`](super::Batcher) emits.
///
/// Each dispatch or product must wait for everything before it on its lane, and see what that
/// wrote. Work that may overlap has already been put in one dispatch.
pub trait Sink {
    /// The address at which kernels find the start of a block.
    fn address(&self, block: Block) -> u64;

    /// Supplies `bytes` of device memory, aligned to 64, in place of the batcher's last scratch.
    ///
    /// The old scratch must last until what has been emitted so far has finished, or as long as
    /// the recording that holds it. The batcher keeps the new one for all its later bulks, and
    /// only ever grows it, in large steps, so a warm loop never asks.
    fn scratch(&mut self, bytes: usize) -> Result<u64, Fault>;

    /// Runs a kernel.
    fn dispatch(&mut self, dispatch: Dispatch<'_>) -> Result<(), Fault>;

    /// Whether a library should compute this large product. It must always answer alike.
    fn takes(&self, _product: &Product) -> bool {
        false
    }

    /// Computes a product that it [`takes`](Self::takes).
    fn multiply(&mut self, _product: &Product) -> Result<(), Fault> {
        Err(Fault::Unsupported)
    }
}

/// One run of a kernel. [`Entry`] says how the kernel is given its list.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch<'a> {
    /// The kernel.
    pub entry: Entry,
    /// The number of groups along x, from 1 to 65,535.
    pub groups: u32,
    /// What the kernel interprets: a multiple of 16 bytes, up to
    /// [`LIST_BYTES`](super::LIST_BYTES). On CUDA it is exactly as long as the entry's parameter.
    pub list: &'a [u8],
}

/// `to[b, i, j]` becomes the sum over `k` of `left[b, i, k] * right[b, k, j]`.
///
/// Every length is from one to `i32::MAX`, and `to` overlaps neither factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// The type of the elements.
    pub precision: Precision,
    /// The number of values that `b` takes.
    pub batch: usize,
    /// The number of values that `i` takes.
    pub rows: usize,
    /// The number of values that `k` takes.
    pub depth: usize,
    /// The number of values that `j` takes.
    pub columns: usize,
    /// The left factor.
    pub left: Matrix,
    /// The right factor.
    pub right: Matrix,
    /// Where the product goes.
    pub to: Matrix,
}

/// A batch of matrices in device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// The address of the first element.
    pub address: u64,
    /// The distances in elements between matrices, rows and columns. Any may be zero or negative,
    /// and rows may overlap, so a library cannot take every one.
    pub strides: [isize; 3],
}
