//! The order of summing.
//!
//! A long axis is cut into *chunks*, whose totals are reduced in a further round; that gives
//! threads something to share, and keeps rounding errors small. A chunk's elements are dealt in turn
//! to some *strands*, and what is left after the last full turn goes to the last strands. Each
//! strand is summed from first to last. Then the second half of the strands is added to the first,
//! until one is left.

use super::fold::CHAINS;
use crate::{
    Cpu,
    ops::{grid::even_step, lanes::lanes},
};
use fearless_simd::Level;
use hairspring_core::ops::Shape;

/// The elements of a row-major array that a chunk should span, and a unit take.
pub(super) const UNIT: usize = 16 << 10;
/// The least and the most terms of a strand in a full chunk.
const TERMS: [usize; 2] = [16, 128];

#[derive(Clone, Copy)]
pub(in crate::ops) struct Order {
    /// How many totals one round leaves along the axis.
    pub chunks: usize,
    /// The length of each but the last, a multiple of the strands.
    pub chunk: usize,
    /// One, or the lanes of one vector or of [`CHAINS`] vectors.
    pub strands: usize,
}

impl Order {
    pub fn of<T>(level: Level, shape: Shape, axis: usize) -> Self {
        let (len, lanes) = (shape[axis], lanes::<T>(level));
        let inner: usize = shape[axis + 1..].iter().product();
        let strands = match len / lanes {
            0 => 1,
            _ if len <= Cpu::SUMMED_IN_ORDER => 1,
            // A few rows are summed from top to bottom, where the rows fill vectors.
            1 | 2 if inner >= lanes => 1,
            64.. if inner < lanes => CHAINS * lanes,
            _ => lanes,
        };
        let terms = (UNIT / strands / inner).clamp(TERMS[0], TERMS[1]);
        let chunk =
            if strands == 1 { len.max(1) } else { even_step(len, terms * strands, strands) };
        Self { chunks: len.div_ceil(chunk).max(1), chunk, strands }
    }
}
