//! The inner loops of reductions.

use super::{float::Float, grid::pieces, lanes::Lanes, steps::Operand};
use fearless_simd::prelude::*;
use hairspring_core::ops::{Real, Reduction};

/// A reduction on one instruction set. Each method is safe if its pointers reach `len` elements.
#[derive(Clone, Copy)]
pub(super) struct Fold<S> {
    pub simd: S,
    pub reduction: Reduction,
}

impl<S: Simd> Fold<S> {
    #[inline(always)]
    pub unsafe fn clear<T: Float>(self, totals: *mut T, len: usize) {
        for index in 0..len {
            // SAFETY: the index is below `len`.
            unsafe { totals.add(index).write(T::nearest(self.reduction.identity())) };
        }
    }

    #[inline(always)]
    fn pair<T: Float>(self, x: T, y: T) -> T {
        self.reduction.combine(Lanes::splat(self.simd, x), Lanes::splat(self.simd, y)).0[0]
    }

    /// Combines each total with the element of `tile` at the same index.
    #[inline(always)]
    pub unsafe fn merge<T: Float>(self, totals: *mut T, tile: Operand<T>, len: usize) {
        let lanes = Lanes::<S, T>::LEN;
        let body = len - len % lanes;
        // SAFETY: the vectors end by `body`, and the single elements by `len`.
        unsafe {
            for (at, _) in pieces(body, lanes) {
                let (total, next) =
                    (Lanes::load(self.simd, totals.add(at)), Lanes::load(self.simd, tile.at(at)));
                self.reduction.combine(total, next).store(totals.add(at));
            }
            for at in body..len {
                *totals.add(at) = self.pair(*totals.add(at), *tile.at(at));
            }
        }
    }

    /// Combines `total` with the `len` elements of `tile` from `start` on.
    #[inline(always)]
    pub unsafe fn row<T: Float>(self, total: T, tile: Operand<T>, start: usize, len: usize) -> T {
        let Self { simd, reduction } = self;
        let (lanes, end) = (Lanes::<S, T>::LEN, start + len);
        let identity = Lanes::splat(simd, T::nearest(reduction.identity()));
        let (mut at, mut total) = (start, Lanes::splat(simd, total));
        // SAFETY: each loop stops before it passes `end`.
        unsafe {
            if len >= lanes {
                // Four chains hide the latency of one.
                let mut chains = [identity; 4];
                while at + chains.len() * lanes <= end {
                    for chain in &mut chains {
                        *chain = reduction.combine(*chain, Lanes::load(simd, tile.at(at)));
                        at += lanes;
                    }
                }
                let [a, b, c, d] = chains;
                let mut all = reduction.combine(reduction.combine(a, b), reduction.combine(c, d));
                while at + lanes <= end {
                    all = reduction.combine(all, Lanes::load(simd, tile.at(at)));
                    at += lanes;
                }
                if at < end {
                    // The last vector is moved back, and the lanes already counted are left out.
                    let is_new = SimdMask::from_bitmask(simd, u64::MAX << (lanes - (end - at)));
                    let last =
                        Real::select(is_new, Lanes::load(simd, tile.at(end - lanes)), identity);
                    (all, at) = (reduction.combine(all, last), end);
                }
                let across = match reduction {
                    Reduction::Sum => all.0.reduce_sum(),
                    _ if all.0.is_nan().any_true() => T::nearest(f64::NAN),
                    Reduction::Min => all.0.reduce_min(),
                    Reduction::Max => all.0.reduce_max(),
                };
                total = reduction.combine(total, Lanes::splat(simd, across));
            }
            for at in at..end {
                total = reduction.combine(total, Lanes::splat(simd, *tile.at(at)));
            }
        }
        total.0[0]
    }
}
