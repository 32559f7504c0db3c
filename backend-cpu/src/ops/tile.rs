//! Small two-dimensional pieces of arrays, and the one routine that moves them about.

use super::{float::Float, grid::pieces, lanes::Lanes};
use fearless_simd::{dispatch, prelude::*};
use std::mem::MaybeUninit;

/// Uninitialised room, aligned to a cache line.
#[repr(align(64))]
pub(super) struct Room<const BYTES: usize>(MaybeUninit<[u8; BYTES]>);

impl<const BYTES: usize> Room<BYTES> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[inline(always)]
    pub fn start<T>(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

/// A type made only of [`Room`]s.
///
/// # Safety
///
/// Uninitialised memory is a value of it.
pub(super) unsafe trait Blank {}

// SAFETY: it is a `MaybeUninit`.
unsafe impl<const BYTES: usize> Blank for Room<BYTES> {}
// SAFETY: each part is blank.
unsafe impl<A: Blank, B: Blank> Blank for (A, B) {}
// SAFETY: as for a pair.
unsafe impl<A: Blank, const N: usize> Blank for [A; N] {}

/// Where the elements of a matrix are. Its size is passed beside it.
#[derive(Clone, Copy)]
pub(super) struct Tile<T> {
    pub start: *mut T,
    /// The distance in elements between rows, and between columns.
    pub strides: [isize; 2],
}

impl<T: Float> Tile<T> {
    /// Rows of `columns` elements, one directly after another.
    #[inline(always)]
    pub fn packed(start: *mut T, columns: usize) -> Self {
        Self { start, strides: [columns.cast_signed(), 1] }
    }

    #[inline(always)]
    pub fn is_packed(self, [rows, columns]: [usize; 2]) -> bool {
        (columns == 1 || self.strides[1] == 1)
            && (rows == 1 || self.strides[0] == columns.cast_signed())
    }

    /// Whether all its elements are the same one.
    #[inline(always)]
    pub fn is_uniform(self, [rows, columns]: [usize; 2]) -> bool {
        (columns == 1 || self.strides[1] == 0) && (rows == 1 || self.strides[0] == 0)
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        let [down, right] = self.strides;
        self.start.wrapping_offset(row.cast_signed() * down + column.cast_signed() * right)
    }

    /// The part from this row and column on.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { start: self.at(row, column), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// Copies `size` elements to `to`.
    ///
    /// # Safety
    ///
    /// This tile can be read and `to` written, at that size, and they do not overlap.
    #[inline(always)]
    pub unsafe fn copy_to<S: Simd>(self, simd: S, to: Self, size: [usize; 2]) {
        /// One copy of the code serves every caller.
        #[inline(never)]
        unsafe fn shared<T: Float>(
            level: fearless_simd::Level,
            from: Tile<T>,
            to: Tile<T>,
            size: [usize; 2],
        ) {
            // SAFETY: the caller's promise.
            dispatch!(level, simd => unsafe { copy(simd, from, to, size) });
        }
        // SAFETY: the caller's promise.
        unsafe { shared(simd.level(), self, to, size) }
    }
}

/// # Safety
///
/// As for [`Tile::copy_to`]. Every access below is to a row and column within `size`.
#[inline(always)]
unsafe fn copy<S: Simd, T: Float>(
    simd: S,
    mut from: Tile<T>,
    mut to: Tile<T>,
    [mut rows, mut columns]: [usize; 2],
) {
    let lanes = Lanes::<S, T>::LEN;
    // Walk along the rows of `to` if they hold a vector, and otherwise along the longer axis.
    if (to.strides[1] != 1 || columns < lanes) && rows > columns {
        (from, to, rows, columns) = (from.transposed(), to.transposed(), columns, rows);
    }
    // SAFETY: see above. The last vector of a row is moved back so as to end with the row.
    unsafe {
        macro_rules! by_vector {
            (|$row:ident, $column:ident| $vector:expr) => {
                for $row in 0..rows {
                    for (start, _) in pieces(columns, lanes) {
                        let $column = start.min(columns - lanes);
                        Lanes::<S, T>::store($vector, to.at($row, 0).add($column));
                    }
                }
            };
        }
        let vectors = to.strides[1] == 1 && columns >= lanes;
        match from.strides {
            [_, 1] if vectors => {
                by_vector!(|row, column| Lanes::load(simd, from.at(row, 0).add(column)))
            }
            [_, 0] if vectors => by_vector!(|row, _column| Lanes::splat(simd, *from.at(row, 0))),
            [_, -1] if vectors => by_vector!(|row, column| {
                Lanes(Lanes::load(simd, from.at(row, 0).sub(column + lanes - 1)).0.reverse())
            }),
            [1, _] if vectors && rows >= lanes => {
                for (column, _) in pieces(columns, lanes) {
                    for (row, _) in pieces(rows, lanes) {
                        let (row, column) = (row.min(rows - lanes), column.min(columns - lanes));
                        transpose_square(simd, from.from(row, column), to.from(row, column));
                    }
                }
            }
            _ => {
                for row in 0..rows {
                    for column in 0..columns {
                        *to.at(row, column) = *from.at(row, column);
                    }
                }
            }
        }
    }
}

/// Copies a square, a vector on each side, from contiguous columns to contiguous rows.
///
/// # Safety
///
/// As for [`Tile::copy_to`].
#[inline(always)]
unsafe fn transpose_square<S: Simd, T: Float>(simd: S, from: Tile<T>, to: Tile<T>) {
    let lanes = Lanes::<S, T>::LEN;
    let mut vectors = [Lanes::<S, T>::splat(simd, T::default()); 16];
    for (column, vector) in vectors[..lanes].iter_mut().enumerate() {
        // SAFETY: the column is in the square.
        *vector = unsafe { Lanes::load(simd, from.at(0, column)) };
    }
    // A perfect shuffle moves one bit of an element's column number into its lane number.
    for _ in 0..lanes.ilog2() {
        let before = vectors;
        for i in 0..lanes / 2 {
            let (low, high) = before[i].0.interleave(before[i + lanes / 2].0);
            (vectors[2 * i], vectors[2 * i + 1]) = (Lanes(low), Lanes(high));
        }
    }
    for (row, vector) in vectors[..lanes].iter().enumerate() {
        // SAFETY: the row is in the square.
        unsafe { vector.store(to.at(row, 0)) };
    }
}
