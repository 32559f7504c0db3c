//! Reductions.
//!
//! If the reduced axis is the last that is longer than one, and not short, it runs along the rows
//! of a tile, and each row is folded. Otherwise it runs down the columns, and whole tiles are
//! merged. A long axis is cut into chunks whose totals are reduced in a further round, which gives
//! threads something to share and keeps rounding errors small. All these choices follow from the
//! shape. Strides decide only how the tiles are fetched.

use super::{
    float::Float,
    fold::Fold,
    grid::{Grid, Walk, pieces},
    lanes::register_bytes,
    pass::{Frame, Pass},
    steps::{Operand, Registers, Steps, TILE_BYTES, views},
    tile::{Room, Tile},
};
use fearless_simd::{Level, dispatch, prelude::*};
use hairspring_core::ops::{AXES, Reduction, Shape, Step, View};
use std::{marker::PhantomData, ops::Range};

/// The tiles in a chunk.
const CHUNK_TILES: usize = 64;
/// An axis shorter than this fills no vector.
const SHORT: usize = 16;
/// The tiles of a transposed array that are fetched together, so as to use whole cache lines.
const BAND_TILES: usize = 16;

type Band = Room<{ BAND_TILES * TILE_BYTES }>;
/// Room for fetching tiles, and for the totals.
type Rooms = ((Registers, Band), Room<TILE_BYTES>);

/// One round of a reduction. A unit reduces one chunk for a tile's worth of totals.
pub(super) struct Reduce<T> {
    level: Level,
    grid: Grid,
    steps: Steps,
    reduction: Reduction,
    along_rows: bool,
    /// How far a tile reaches along the reduced axis.
    reach: usize,
    /// How many tiles are fetched together.
    band: usize,
    to: View,
    element: PhantomData<T>,
}

impl<T: Float> Reduce<T> {
    const TILE: usize = TILE_BYTES / size_of::<T>();

    fn reach(shape: Shape, axis: usize) -> usize {
        let inner: usize = shape[axis + 1..].iter().product();
        if shape[axis] < SHORT { 1 } else { (Self::TILE / inner).max(1) }
    }

    /// How many totals one round leaves along `axis`.
    pub fn chunks(shape: Shape, axis: usize) -> usize {
        shape[axis].div_ceil(Self::reach(shape, axis) * CHUNK_TILES).max(1)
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
        let mut walk = Walk { shape, views: views(&mut steps).chain([&mut to]).collect() };
        walk.move_axis(axis, 3);
        walk.merge(AXES - 1);
        let (transposed, block);
        if along_rows {
            transposed = walk.transposed_axis().inspect(|&axis| walk.move_axis(axis, 2)).is_some();
            let rows = (Self::TILE / shape[axis]).max(if transposed { BAND_TILES } else { 1 });
            block = [rows, reach * CHUNK_TILES];
        } else {
            if walk.shape[2] < SHORT && walk.shape[1] > walk.shape[2] {
                walk.move_axis(1, 2);
            }
            walk.move_axis(3, 2);
            transposed = shape[axis] >= SHORT && walk.transposed_axis() == Some(2);
            block = [reach * CHUNK_TILES, Self::TILE / reach];
        }
        Self {
            level,
            grid: Grid::new(walk.shape, block),
            steps: Steps::new(&steps),
            reduction,
            along_rows,
            reach,
            band: if transposed { BAND_TILES } else { 1 },
            to,
            element: PhantomData,
        }
    }

    /// The results of the steps for `size` elements from `index` on.
    ///
    /// # Safety
    ///
    /// As for [`Steps::run`], except that `size` may be as large as this pass's band.
    #[inline(always)]
    unsafe fn fetch<S: Simd>(
        &self,
        simd: S,
        frame: &Frame<'_>,
        (registers, band): &mut (Registers, Band),
        index: [usize; AXES],
        size @ [rows, columns]: [usize; 2],
    ) -> Operand<T> {
        if self.band == 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.steps.run(self.level, frame, registers, index, size) };
        }
        let ([a, b, top, left], to) = (index, Tile::packed(band.start(), columns));
        if let Some(view) = self.steps.only_load() {
            // SAFETY: the caller's promise, and the band has room.
            unsafe { frame.tile(view, index).copy_to(simd, to, size) };
            return Operand::packed(to.start);
        }
        let width = columns.min(Self::TILE / rows.min(BAND_TILES));
        for (column, width) in pieces(columns, width) {
            for (row, height) in pieces(rows, Self::TILE / width) {
                // SAFETY: the piece is a tile within `size`, for all of which the band has room.
                unsafe {
                    let piece = self.steps.run::<T>(
                        self.level,
                        frame,
                        registers,
                        [a, b, top + row, left + column],
                        [height, width],
                    );
                    piece.tile(width).copy_to(simd, to.from(row, column), [height, width]);
                }
            }
        }
        Operand::packed(to.start)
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
        (rooms, totals): &mut Rooms,
        units: Range<usize>,
    ) {
        let totals = totals.start::<T>();
        let fold = Fold { simd, reduction };
        for ([a, b, row, column], [rows, columns]) in self.grid.visit(units) {
            // SAFETY: what is fetched lies in the unit's block and fits in a band, and the totals
            // fit in a tile. The unit's own part of `to` is written last.
            unsafe {
                if self.along_rows {
                    fold.clear(totals, rows);
                    for (start, len) in pieces(columns, self.reach) {
                        let tile = self.fetch(
                            simd,
                            frame,
                            rooms,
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
                    let tiles_at_once = self.band.max(Self::TILE / (self.reach * columns));
                    for (start, len) in pieces(rows, self.reach * tiles_at_once) {
                        let tiles = self.fetch(
                            simd,
                            frame,
                            rooms,
                            [a, b, row + start, column],
                            [len, columns],
                        );
                        for (start, len) in pieces(len, self.reach) {
                            fold.merge(totals, tiles.from(start * columns), len * columns);
                        }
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
        frame.with_room(|rooms| {
            // SAFETY: the caller's promise. Each arm is compiled for its own reduction.
            dispatch!(self.level, simd => unsafe {
                match self.reduction {
                    Reduction::Sum => self.run_as(simd, Reduction::Sum, frame, rooms, units),
                    Reduction::Min => self.run_as(simd, Reduction::Min, frame, rooms, units),
                    Reduction::Max => self.run_as(simd, Reduction::Max, frame, rooms, units),
                }
            });
        });
    }
}
