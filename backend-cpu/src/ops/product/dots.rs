//! Products with a few columns, as dot products. Each lane sums every so many terms of a stretch,
//! then the lanes are summed, then the stretches of a run. The runs are added to a total that keeps
//! what each addition rounds away, so the error hardly grows with the depth.

use super::Factors;
use crate::ops::{
    float::Float,
    grid::{Grid, pieces},
    lanes::{Lanes, WIDEST, register_bytes},
    pass::{Frame, Pass},
    tile::Tile,
};
use fearless_simd::{Level, dispatch, prelude::*};
use hairspring_core::ops::Shape;
use std::{marker::PhantomData, ops::Range};

/// The most columns of a unit.
const COLUMNS: usize = 8;
/// The rows of a unit.
const ROWS: usize = 16;
/// The size of a stretch of one row.
const STRETCH_BYTES: usize = 2048;
/// The size of a run of one row.
const RUN_BYTES: usize = 8 * STRETCH_BYTES;

/// One for each column and row of a unit.
type Sums<T> = [[T; ROWS]; COLUMNS];

/// A pass whose units are a few rows and columns of the product.
pub(super) struct Dots<T> {
    level: Level,
    grid: Grid,
    factors: Factors,
    /// The bytes for a stretch of each factor, where that is not contiguous.
    rooms: [usize; 2],
    element: PhantomData<T>,
}

impl<T: Float> Dots<T> {
    pub fn new(level: Level, shape: Shape, factors: Factors) -> Self {
        let grid = Grid::new(shape, [1, 1, ROWS, COLUMNS]);
        let stretch = STRETCH_BYTES.min(factors.depth * size_of::<T>()).next_multiple_of(WIDEST);
        let [.., rows, columns] = grid.largest;
        let rooms = [(factors.left.strides[3], rows), (factors.right.strides[2], columns)]
            .map(|(step, count)| if step == 1 { 0 } else { count * stretch });
        Self { level, grid, factors, rooms, element: PhantomData }
    }

    /// # Safety
    ///
    /// As for [`Pass::run`].
    #[inline(always)]
    unsafe fn run_on<S: Simd>(
        &self,
        simd: S,
        frame: &Frame<'_>,
        room: *mut T,
        units: Range<usize>,
    ) {
        self.grid.each(
            units,
            #[inline(always)]
            |&index, &[.., rows, columns]| {
                let [left, right, to] = self.factors.tiles::<T>(frame, index);
                let mut sums = Sums::<T>::default();
                let mut totals = None;
                // SAFETY: each stretch lies in the factors and fits in the rooms. The block of `to` is
                // this unit's alone.
                unsafe {
                    for (first, terms) in pieces(self.factors.depth, STRETCH_BYTES / size_of::<T>())
                    {
                        if first > 0 && first.is_multiple_of(RUN_BYTES / size_of::<T>()) {
                            let totals = totals.get_or_insert_with(Sums::default);
                            end_run(totals, &mut sums[..columns]);
                        }
                        let left = contiguous(simd, left.from(0, first), [rows, terms], room);
                        let right = contiguous(
                            simd,
                            right.from(first, 0).transposed(),
                            [columns, terms],
                            room.byte_add(self.rooms[0]),
                        );
                        for (column, sums) in sums[..columns].iter_mut().enumerate() {
                            let (fours, rest) = sums[..rows].as_chunks_mut::<4>();
                            for (four, sums) in fours.iter_mut().enumerate() {
                                add_dots(
                                    simd,
                                    left.from(4 * four, 0),
                                    right.at(column, 0),
                                    terms,
                                    sums,
                                );
                            }
                            for (row, sum) in (4 * fours.len()..).zip(rest) {
                                add_dots(
                                    simd,
                                    left.from(row, 0),
                                    right.at(column, 0),
                                    terms,
                                    std::array::from_mut(sum),
                                );
                            }
                        }
                    }
                    if let Some(totals) = &mut totals {
                        end_run(totals, &mut sums[..columns]);
                    }
                    Tile::packed(totals.as_mut().unwrap_or(&mut sums).as_mut_ptr().cast(), ROWS)
                        .copy_to(self.level, to.transposed(), [columns, rows]);
                }
            },
        );
    }
}

impl<T: Float> Pass for Dots<T> {
    fn units(&self) -> usize {
        self.grid.blocks()
    }

    fn cycles(&self) -> f64 {
        self.grid.elements()
            * (self.factors.depth * size_of::<T>() / register_bytes(self.level) + 4) as f64
    }

    fn least_part(&self) -> f64 {
        self.factors.least_part()
    }

    fn room(&self) -> usize {
        self.rooms.iter().sum()
    }

    unsafe fn run(&self, frame: &Frame<'_>, room: *mut u8, units: Range<usize>) {
        // SAFETY: the caller's promise.
        dispatch!(self.level, simd => unsafe { self.run_on(simd, frame, room.cast(), units) });
    }
}

/// Adds the sums of a run to their totals, and starts the next run's with what that rounds away.
#[inline(always)]
fn end_run<T: Float>(totals: &mut Sums<T>, sums: &mut [[T; ROWS]]) {
    for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened_mut()) {
        let after = *total + *sum;
        let lost = *sum - (after - *total);
        // A total that is not finite has lost nothing that makes sense.
        (*total, *sum) = (after, if lost.into().is_finite() { lost } else { T::default() });
    }
}

/// `tile` if its rows are contiguous, and otherwise a copy in `room`.
///
/// # Safety
///
/// `tile` can be read and `room` written, at that size.
#[inline(always)]
unsafe fn contiguous<S: Simd, T: Float>(
    simd: S,
    tile: Tile<T>,
    size: [usize; 2],
    room: *mut T,
) -> Tile<T> {
    if tile.strides[1] == 1 {
        return tile;
    }
    let copy = Tile::packed(room, size[1]);
    // SAFETY: the caller's promise.
    unsafe { tile.copy_to(simd.level(), copy, size) };
    copy
}

/// Adds to each sum the dot product of a row of `left` with `right`.
///
/// # Safety
///
/// `right` and `N` rows of `left` have `terms` contiguous elements.
#[inline(always)]
unsafe fn add_dots<S: Simd, T: Float, const N: usize>(
    simd: S,
    left: Tile<T>,
    right: *const T,
    terms: usize,
    sums: &mut [T; N],
) {
    let lanes = Lanes::<S, T>::LEN;
    let zero = Lanes::splat(simd, T::default());
    let (mut even, mut odd) = ([zero; N], [zero; N]);
    let mut at = 0;
    // SAFETY: each loop stops before it passes `terms`.
    unsafe {
        macro_rules! add_vector {
            ($chains:ident) => {
                let right = Lanes::load(simd, right.add(at));
                for (row, chain) in $chains.iter_mut().enumerate() {
                    *chain = Lanes::load(simd, left.at(row, 0).add(at)).mul_add(right, *chain);
                }
                at += lanes;
            };
        }
        while at + 2 * lanes <= terms {
            add_vector!(even);
            add_vector!(odd);
        }
        if at + lanes <= terms {
            add_vector!(even);
        }
        for (row, sum) in sums.iter_mut().enumerate() {
            let mut dot = (even[row] + odd[row]).0.reduce_sum();
            for term in at..terms {
                dot += *left.at(row, 0).add(term) * *right.add(term);
            }
            *sum += dot;
        }
    }
}
