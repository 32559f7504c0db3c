//! Reductions.
//!
//! If the reduced axis is the last that is longer than one, it runs along the rows of a tile, and
//! each row is folded. Otherwise it runs down the columns, and whole tiles are merged. A long axis
//! is cut into chunks whose totals are reduced in a further round, which gives threads something
//! to share and keeps rounding errors small. All these choices follow from the shape.

use super::{
    float::Float,
    grid::{Grid, Walk, pieces},
    lanes::{Lanes, register_bytes},
    pass::{Frame, Pass},
    steps::{Operand, Registers, Steps, TILE_BYTES, views},
    tile::{Room, Tile},
};
use fearless_simd::{Level, dispatch, prelude::*};
use hairspring_core::ops::{AXES, Reduction, Shape, Step, View};
use std::{marker::PhantomData, ops::Range};

/// The tiles in a chunk.
const CHUNK_TILES: usize = 64;

/// One round of a reduction. A unit reduces one chunk for a tile's worth of totals.
pub(super) struct Reduce<T> {
    level: Level,
    grid: Grid,
    steps: Steps,
    reduction: Reduction,
    along_rows: bool,
    /// How far a tile reaches along the reduced axis.
    reach: usize,
    to: View,
    element: PhantomData<T>,
}

impl<T: Float> Reduce<T> {
    const TILE: usize = TILE_BYTES / size_of::<T>();

    fn reach(shape: Shape, axis: usize) -> usize {
        (Self::TILE / shape[axis + 1..].iter().product::<usize>()).max(1)
    }

    /// How many totals one round leaves along `axis`.
    pub fn chunks(shape: Shape, axis: usize) -> usize {
        shape[axis]
            .div_ceil(Self::reach(shape, axis) * CHUNK_TILES)
            .max(1)
    }

    /// `to` has one index along `axis` for each of the [`chunks`](Self::chunks).
    pub fn new(
        level: Level,
        shape: Shape,
        mut steps: Vec<Step>,
        reduction: Reduction,
        axis: usize,
        mut to: View,
    ) -> Self {
        let reach = Self::reach(shape, axis);
        let along_rows = reach == Self::TILE;
        let mut walk = Walk {
            shape,
            views: views(&mut steps).chain([&mut to]).collect(),
        };
        walk.move_axis(axis, 3);
        walk.merge(AXES - 1);
        let block = if along_rows {
            [
                (Self::TILE / shape[axis].max(1)).max(1),
                reach * CHUNK_TILES,
            ]
        } else {
            walk.move_axis(3, 2);
            [reach * CHUNK_TILES, Self::TILE / reach]
        };
        Self {
            level,
            grid: Grid::new(walk.shape, block),
            steps: Steps::new(&steps),
            reduction,
            along_rows,
            reach,
            to,
            element: PhantomData,
        }
    }

    /// # Safety
    ///
    /// As for [`Pass::run`], with `reduction` this pass's own.
    #[inline(always)]
    unsafe fn run_as<S: Simd>(
        &self,
        simd: S,
        reduction: Reduction,
        frame: &Frame<'_>,
        units: Range<usize>,
    ) {
        let (mut registers, mut room) = (Registers::new(), Room::<TILE_BYTES>::new());
        let totals = room.start::<T>();
        let fold = Fold { simd, reduction };
        for ([a, b, row, column], [rows, columns]) in self.grid.visit(units) {
            // SAFETY: each tile lies in the unit's block and has at most `TILE` elements, as has
            // `totals`. The unit's own part of `to` is written last.
            unsafe {
                if self.along_rows {
                    fold.clear(totals, rows);
                    for (start, len) in pieces(columns, self.reach) {
                        let tile = self.steps.run::<T>(
                            self.level,
                            frame,
                            &mut registers,
                            [a, b, row, column + start],
                            [rows, len],
                        );
                        for row in 0..rows {
                            *totals.add(row) = fold.row(*totals.add(row), tile, row * len, len);
                        }
                    }
                    let to = frame.tile(&self.to, [a, b, row, column / self.grid.block[1]]);
                    Tile::packed(totals, 1).copy_to(simd, to, [rows, 1]);
                } else {
                    let mut live = rows.clamp(1, self.reach);
                    fold.clear(totals, live * columns);
                    for (start, len) in pieces(rows, self.reach) {
                        let tile = self.steps.run::<T>(
                            self.level,
                            frame,
                            &mut registers,
                            [a, b, row + start, column],
                            [len, columns],
                        );
                        fold.merge(totals, tile, len * columns);
                    }
                    while live > 1 {
                        let kept = live.div_ceil(2);
                        fold.merge(
                            totals,
                            Operand::packed(totals.add(kept * columns)),
                            (live - kept) * columns,
                        );
                        live = kept;
                    }
                    let to = frame.tile(&self.to, [a, b, row / self.grid.block[0], column]);
                    Tile::packed(totals, columns).copy_to(simd, to, [1, columns]);
                }
            }
        }
    }
}

impl<T: Float> Pass for Reduce<T> {
    fn units(&self) -> usize {
        self.grid.blocks()
    }

    fn cycles(&self) -> f64 {
        (self.steps.cycles() + 1.0) * self.grid.elements()
            / (register_bytes(self.level) / size_of::<T>()) as f64
    }

    unsafe fn run(&self, frame: &Frame<'_>, units: Range<usize>) {
        // SAFETY: the caller's promise. Each arm is compiled for its own reduction.
        dispatch!(self.level, simd => unsafe {
            match self.reduction {
                Reduction::Sum => self.run_as(simd, Reduction::Sum, frame, units),
                Reduction::Min => self.run_as(simd, Reduction::Min, frame, units),
                Reduction::Max => self.run_as(simd, Reduction::Max, frame, units),
            }
        });
    }
}

/// The inner loops of a reduction. Each is safe if its pointers reach `len` elements.
#[derive(Clone, Copy)]
struct Fold<S> {
    simd: S,
    reduction: Reduction,
}

impl<S: Simd> Fold<S> {
    #[inline(always)]
    unsafe fn clear<T: Float>(self, totals: *mut T, len: usize) {
        for index in 0..len {
            // SAFETY: the index is below `len`.
            unsafe {
                totals
                    .add(index)
                    .write(T::nearest(self.reduction.identity()))
            };
        }
    }

    #[inline(always)]
    fn pair<T: Float>(self, x: T, y: T) -> T {
        self.reduction
            .combine(Lanes::splat(self.simd, x), Lanes::splat(self.simd, y))
            .0[0]
    }

    /// Combines each total with the element of `tile` at the same index.
    #[inline(always)]
    unsafe fn merge<T: Float>(self, totals: *mut T, tile: Operand<T>, len: usize) {
        let lanes = Lanes::<S, T>::LEN;
        let body = len - len % lanes;
        // SAFETY: the vectors end by `body`, and the single elements by `len`.
        unsafe {
            for (at, _) in pieces(body, lanes) {
                let (total, next) = (
                    Lanes::load(self.simd, totals.add(at)),
                    Lanes::load(self.simd, tile.at(at)),
                );
                self.reduction.combine(total, next).store(totals.add(at));
            }
            for at in body..len {
                *totals.add(at) = self.pair(*totals.add(at), *tile.at(at));
            }
        }
    }

    /// Combines `total` with the `len` elements of `tile` from `start` on.
    #[inline(always)]
    unsafe fn row<T: Float>(self, total: T, tile: Operand<T>, start: usize, len: usize) -> T {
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
