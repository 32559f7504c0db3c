//! The inner loops of reductions. `order` describes the order that they keep.

use crate::ops::{
    float::Float,
    grid::pieces,
    lanes::{Lanes, MOST_LANES},
    tile::Tile,
};
use fearless_simd::prelude::*;
use hairspring_core::ops::{Real, Reduction};

/// The vectors that are summed side by side, to hide the latency of each.
pub(super) const CHAINS: usize = 4;

/// A reduction on one instruction set. Each method is safe if its pointers reach all the elements
/// that it describes.
#[derive(Clone, Copy)]
pub(super) struct Fold<S, T> {
    simd: S,
    reduction: Reduction,
    /// What a strand starts from.
    start: T,
}

impl<S: Simd, T: Float> Fold<S, T> {
    const LANES: usize = Lanes::<S, T>::LEN;

    #[inline(always)]
    pub fn new(simd: S, reduction: Reduction, has_terms: bool) -> Self {
        // Only the negative zero leaves every term as it is.
        let is_negative = matches!(reduction, Reduction::Sum) && has_terms;
        Self {
            simd,
            reduction,
            start: T::nearest(if is_negative { -0.0 } else { reduction.identity() }),
        }
    }

    #[inline(always)]
    fn identity(self) -> Lanes<S, T> {
        Lanes::splat(self.simd, self.start)
    }

    /// The `N` vectors at `totals`, or the identity if they hold nothing yet.
    #[inline(always)]
    unsafe fn resume<const N: usize>(self, totals: *mut T, is_first: bool) -> [Lanes<S, T>; N] {
        let mut vectors = [self.identity(); N];
        if !is_first {
            for (index, vector) in vectors.iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *vector = unsafe { Lanes::load(self.simd, totals.add(index * Self::LANES)) };
            }
        }
        vectors
    }

    /// Stores vectors one after another.
    #[inline(always)]
    unsafe fn keep<const N: usize>(vectors: [Lanes<S, T>; N], totals: *mut T) {
        for (index, vector) in vectors.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { vector.store(totals.add(index * Self::LANES)) };
        }
    }

    /// Combines each of `len` totals with its column of `rows` contiguous rows, from the top down.
    #[inline(always)]
    pub unsafe fn columns(
        self,
        totals: *mut T,
        is_first: bool,
        tile: Tile<T>,
        [rows, len]: [usize; 2],
    ) {
        let (simd, lanes) = (self.simd, Self::LANES);
        // SAFETY: no strip passes `len`.
        unsafe {
            macro_rules! strip {
                ($vectors:expr, $at:expr) => {{
                    let mut chains = self.resume::<$vectors>(totals.add($at), is_first);
                    for row in 0..rows {
                        for (index, chain) in chains.iter_mut().enumerate() {
                            let next = Lanes::load(simd, tile.at(row, 0).add($at + index * lanes));
                            *chain = self.reduction.combine(*chain, next);
                        }
                    }
                    chains
                }};
            }
            if len < lanes {
                for at in 0..len {
                    let mut total = self.identity();
                    if !is_first {
                        total = Lanes::splat(simd, *totals.add(at));
                    }
                    for row in 0..rows {
                        let next = Lanes::splat(simd, *tile.at(row, 0).add(at));
                        total = self.reduction.combine(total, next);
                    }
                    *totals.add(at) = total.0[0];
                }
                return;
            }
            // The last vector is moved back, so it must be read before the others are written.
            let (last, mut at) = (strip!(1, len - lanes), 0);
            while at + CHAINS * lanes < len {
                Self::keep(strip!(CHAINS, at), totals.add(at));
                at += CHAINS * lanes;
            }
            while at + lanes < len {
                Self::keep(strip!(1, at), totals.add(at));
                at += lanes;
            }
            Self::keep(last, totals.add(len - lanes));
        }
    }

    /// Combines the `len` elements of each of `rows` rows with that row's `N` vectors of strands.
    /// The rows go forward or backward through memory. If `len` is less than the strands, the
    /// elements before the row are read to make up that many.
    #[inline(always)]
    pub unsafe fn rows<const N: usize, const IS_BACKWARD: bool>(
        self,
        totals: *mut T,
        is_first: bool,
        tile: Tile<T>,
        [rows, len]: [usize; 2],
    ) {
        let (simd, lanes, strands) = (self.simd, Self::LANES, N * Self::LANES);
        let rest = len % strands;
        let is_new = ((1_u128 << rest) - 1) << (strands - rest);
        for row in 0..rows {
            // SAFETY: the caller's promise, and no vector passes the end of the row.
            unsafe {
                let (start, totals) = (tile.at(row, 0), totals.add(row * strands));
                macro_rules! load {
                    ($at:expr) => {
                        if IS_BACKWARD {
                            let lowest = start.offset(1 - $at - lanes.cast_signed());
                            Lanes(Lanes::<S, T>::load(simd, lowest).0.reverse())
                        } else {
                            Lanes::load(simd, start.offset($at))
                        }
                    };
                }
                let mut chains = self.resume::<N>(totals, is_first);
                for (at, _) in pieces(len - rest, strands) {
                    for (index, chain) in chains.iter_mut().enumerate() {
                        let next = load!((at + index * lanes).cast_signed());
                        *chain = self.reduction.combine(*chain, next);
                    }
                }
                if rest > 0 {
                    for (index, chain) in chains.iter_mut().enumerate() {
                        let next = load!((len + index * lanes) as isize - strands as isize);
                        let is_new =
                            SimdMask::from_bitmask(simd, (is_new >> (index * lanes)) as u64);
                        *chain = Real::select(is_new, self.reduction.combine(*chain, next), *chain);
                    }
                }
                Self::keep(chains, totals);
            }
        }
    }

    /// Halves `N` vectors of strands until one vector is left.
    #[inline(always)]
    unsafe fn in_one_vector<const N: usize>(self, strands: *mut T) -> Lanes<S, T> {
        // SAFETY: the caller's promise.
        let mut chains = unsafe { self.resume::<N>(strands, false) };
        for half in (0..N.ilog2()).rev().map(|level| 1 << level) {
            for index in 0..half {
                chains[index] = self.reduction.combine(chains[index], chains[index + half]);
            }
        }
        chains[0]
    }

    /// Halves the strands in two vectors, and weaves what is left into one.
    #[inline(always)]
    fn halved(self, first: Lanes<S, T>, second: Lanes<S, T>) -> Lanes<S, T> {
        let (low, high) = first.0.interleave(second.0);
        self.reduction.combine(Lanes(low), Lanes(high))
    }

    /// Replaces the `N` vectors of strands that each of `rows` rows has with one total for each.
    /// There is room for the rows to be filled up to a multiple of a vector's length.
    #[inline(always)]
    pub unsafe fn finish_rows<const N: usize>(self, totals: *mut T, rows: usize) {
        let lanes = Self::LANES;
        if rows == 1 {
            // SAFETY: there is that row.
            unsafe {
                let mut vector = self.in_one_vector::<N>(totals);
                for _ in 0..lanes.ilog2() {
                    vector = self.halved(vector, vector);
                }
                return vector.store(totals);
            }
        }
        for (first, count) in pieces(rows, lanes) {
            let mut vectors = [self.identity(); MOST_LANES];
            for (row, vector) in vectors[..lanes].iter_mut().enumerate() {
                // SAFETY: the row is one of `rows`. The last stands in for any that are missing.
                *vector = unsafe {
                    self.in_one_vector::<N>(totals.add((first + row.min(count - 1)) * N * lanes))
                };
            }
            for half in (0..lanes.ilog2()).rev().map(|level| 1 << level) {
                for row in 0..half {
                    vectors[row] = self.halved(vectors[row], vectors[row + half]);
                }
            }
            // SAFETY: this overwrites only strands that have been read.
            unsafe { vectors[0].store(totals.add(first)) };
        }
    }
}
