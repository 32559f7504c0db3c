//! Reductions.
//!
//! The order of summing follows from the shape (`order`). Strides decide only how it is computed
//! (`cuts`). If the axis is contiguous, the strands are the lanes of vectors that run *along* it.
//! Otherwise the vectors lie *across* it, and hold one strand each of neighbouring totals. Neither
//! way transposes the elements.

mod cuts;
mod fold;
mod order;

pub(super) use order::Order;

use super::{
    float::Float,
    grid::{Grid, pieces},
    lanes::{Lanes, WIDEST, lanes},
    pass::{Frame, Pass},
    scratch::STACK_BYTES,
    steps::{REGISTER_BYTES, Steps},
    tile::{Brick, Tile},
};
use cuts::{Cuts, STRAND_BYTES};
use fearless_simd::{Level, dispatch, prelude::*};
use fold::{CHAINS, Fold};
use hairspring_core::ops::{AXES, Reduction, Shape, Step, View};
use std::ops::Range;

const _: () = assert!(STRAND_BYTES + REGISTER_BYTES <= STACK_BYTES);

/// Where the elements come from.
enum Source<T> {
    InPlace(View),
    Steps(Steps<T>),
}

/// One round of a reduction. A unit reduces one chunk for a block of totals.
pub(super) struct Reduce<T> {
    level: Level,
    grid: Grid,
    source: Source<T>,
    reduction: Reduction,
    strands: usize,
    /// The room for the strands of a unit.
    strand_bytes: usize,
    /// As in [`Cuts`].
    axis: usize,
    piece: Shape,
    to: View,
}

impl<T: Float> Reduce<T> {
    /// `to` has one index along `axis` for each of the [`Order`]'s chunks.
    pub fn new(
        level: Level,
        shape: Shape,
        mut steps: Vec<Step>,
        reduction: Reduction,
        axis: usize,
        mut to: View,
    ) -> Self {
        let Order { strands, .. } = Order::of::<T>(level, shape, axis);
        let Cuts { grid, axis, piece, is_in_place } =
            Cuts::new::<T>(level, shape, &mut steps, axis, &mut to);
        let source = match steps[..] {
            [Step::Load { from, .. }] if is_in_place => Source::InPlace(from),
            _ => {
                // A piece may have one term, but along the axis it is made up to the strands.
                let mut least = if axis == 3 { [1; AXES] } else { grid.smallest() };
                least[axis] = if axis == 3 { strands } else { 1 };
                let pieces = Grid::new(grid.shape, piece);
                Source::Steps(Steps::new(level, &steps, &pieces, least, axis == 0))
            }
        };
        let totals = grid.block.iter().product::<usize>() / grid.block[axis];
        let strand_bytes = (totals * strands * size_of::<T>()).next_multiple_of(WIDEST);
        Self { level, grid, source, reduction, strands, strand_bytes, axis, piece, to }
    }

    /// The results of the steps for a piece, as rows along the reduced axis or across it.
    ///
    /// # Safety
    ///
    /// As for [`Steps::compute`].
    #[inline(always)]
    unsafe fn fetch(
        &self,
        frame: &Frame<'_>,
        registers: *mut T,
        index: [usize; AXES],
        size: Shape,
    ) -> Tile<T> {
        let tile = match &self.source {
            Source::InPlace(view) => return frame.tile(view, index),
            // SAFETY: the caller's promise.
            Source::Steps(steps) => unsafe { steps.compute(frame, registers, &index, &size) },
        };
        if self.axis == 0 { Tile::packed(tile.start, self.width(size)) } else { tile }
    }

    /// The totals in a block whose vectors lie across the reduced axis.
    #[inline(always)]
    fn width(&self, size: Shape) -> usize {
        if self.axis == 0 { size[1] * size[2] * size[3] } else { size[3] }
    }

    /// Leaves the totals of a unit at the start of `totals`, with `N` vectors of strands each.
    ///
    /// # Safety
    ///
    /// As for [`Pass::run`], and `totals` has room for the unit's strands.
    #[inline(always)]
    unsafe fn along<S: Simd, const N: usize>(
        &self,
        fold: Fold<S, T>,
        (frame, registers, totals): (&Frame<'_>, *mut T, *mut T),
        [a, b, top, left]: [usize; AXES],
        [_, planes, rows, len]: Shape,
    ) {
        let strands = N * Lanes::<S, T>::LEN;
        // SAFETY: each piece lies in the shape, whose rows are no shorter than the strands.
        unsafe {
            for plane in 0..planes {
                for (row, height) in pieces(rows, self.piece[2]) {
                    for (start, len) in pieces(len, self.piece[3]) {
                        let before = strands.saturating_sub(len);
                        let index = [a, b + plane, top + row, left + start - before];
                        let tile =
                            self.fetch(frame, registers, index, [1, 1, height, before + len]);
                        let (totals, tile) =
                            (totals.add((plane * rows + row) * strands), tile.from(0, before));
                        if tile.strides[1] == 1 {
                            fold.rows::<N, false>(totals, start == 0, tile, [height, len]);
                        } else {
                            fold.rows::<N, true>(totals, start == 0, tile, [height, len]);
                        }
                    }
                }
            }
            fold.finish_rows::<N>(totals, planes * rows);
        }
    }

    /// Leaves the totals of a unit at the start of `totals`, where each strand is a row.
    ///
    /// # Safety
    ///
    /// As for [`along`](Self::along).
    #[inline(always)]
    unsafe fn across<S: Simd>(
        &self,
        fold: Fold<S, T>,
        (frame, registers, totals): (&Frame<'_>, *mut T, *mut T),
        mut index: [usize; AXES],
        mut size: Shape,
    ) {
        let Self { axis, strands, .. } = *self;
        let (first, len, width) = (index[axis], size[axis], self.width(size));
        let (turns, all) = (len & !(strands - 1), Tile::packed(totals, width));
        // SAFETY: each piece lies in the unit. It is whole turns, or lies within one.
        unsafe {
            if turns == 0 {
                fold.columns(totals, true, all, [0, strands * width]);
            }
            let mut start = 0;
            while start < len {
                let (end, shift) = if start < turns { (turns, 0) } else { (len, len - turns) };
                let rows = self.piece[axis].min(end - start);
                (index[axis], size[axis]) = (first + start, rows);
                let tile = self.fetch(frame, registers, index, size);
                let totals = all.from((start + strands - shift) & (strands - 1), 0);
                let (count, layers) =
                    (rows.min(strands), (rows >> strands.trailing_zeros()).max(1));
                let is_first = start < strands.min(turns);
                // Packed rows are as good as one long one.
                let (count, width) = if tile.strides[0] == all.strides[0] {
                    (1, count * width)
                } else {
                    (count, width)
                };
                for strand in 0..count {
                    let down = tile.strides[0] * strands.cast_signed();
                    let tile = Tile { start: tile.at(strand, 0), strides: [down, 1] };
                    fold.columns(totals.at(strand, 0), is_first, tile, [layers, width]);
                }
                start += rows;
            }
            for half in (0..strands.trailing_zeros()).rev().map(|level| 1 << level) {
                fold.columns(totals, false, all.from(half, 0), [1, half * width]);
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Pass::run`], with `reduction` this pass's own. `totals` starts the room for the
    /// strands, which the registers follow.
    #[inline(always)]
    unsafe fn run_as<S: Simd>(
        &self,
        simd: S,
        reduction: Reduction,
        frame: &Frame<'_>,
        totals: *mut T,
        units: Range<usize>,
    ) {
        let (fold, axis) = (Fold::new(simd, reduction, self.grid.shape[self.axis] > 0), self.axis);
        let memory = (frame, totals.wrapping_byte_add(self.strand_bytes), totals);
        self.grid.each(
            units,
            #[inline(always)]
            |&(mut index), &(mut size)| {
                // SAFETY: the caller's promise. The units were cut to fit the room, and the unit's
                // part of `to` is its alone.
                unsafe {
                    if axis < 3 {
                        self.across(fold, memory, index, size);
                    } else if self.strands == Lanes::<S, T>::LEN {
                        self.along::<S, 1>(fold, memory, index, size);
                    } else {
                        self.along::<S, CHAINS>(fold, memory, index, size);
                    }
                    if index[axis] > 0 {
                        index[axis] /= self.grid.block[axis];
                    }
                    let to = frame.brick(&self.to, &index);
                    if axis == 3 {
                        let to = Tile { start: to.start, strides: [to.strides[1], to.strides[2]] };
                        Tile::packed(totals, size[2]).copy_to(self.level, to, [size[1], size[2]]);
                    } else {
                        size[axis] = 1;
                        Brick::packed(totals, size).copy_to(self.level, to, &size);
                    }
                }
            },
        );
    }
}

impl<T: Float> Pass for Reduce<T> {
    fn units(&self) -> usize {
        self.grid.blocks()
    }

    fn cycles(&self) -> f64 {
        let folding = 1.0 + 2.0 * self.strands as f64 / self.grid.block[self.axis] as f64;
        let fetching = if let Source::Steps(steps) = &self.source { steps.cycles() } else { 0.0 };
        (fetching + (0.5 + folding) / lanes::<T>(self.level) as f64) * self.grid.elements()
    }

    fn room(&self) -> usize {
        self.strand_bytes + if let Source::Steps(steps) = &self.source { steps.bytes() } else { 0 }
    }

    unsafe fn run(&self, frame: &Frame<'_>, room: *mut u8, units: Range<usize>) {
        macro_rules! run_as {
            ($reduction:ident) => {
                // SAFETY: the caller's promise.
                dispatch!(self.level, simd => unsafe {
                    self.run_as(simd, Reduction::$reduction, frame, room.cast(), units)
                })
            };
        }
        // Each arm is compiled for its own reduction.
        match self.reduction {
            Reduction::Sum => run_as!(Sum),
            Reduction::Min => run_as!(Min),
            Reduction::Max => run_as!(Max),
        }
    }
}
