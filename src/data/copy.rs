//! Copies between a box and elements that lie side by side.

use super::{View, ViewMut};
use std::ptr::NonNull;

impl<T: Copy, const D: usize> View<'_, T, D> {
    /// Copies its elements, row by row, into a slice.
    ///
    /// # Panics
    ///
    /// If the slice has another length.
    #[inline]
    #[track_caller]
    pub fn copy_to_slice(&self, elements: &mut [T]) {
        assert_eq!(elements.len(), self.rect().len(), "{MISMATCH}");
        // SAFETY: the slice is as long as the box, and exclusive.
        unsafe { self.copy_to(NonNull::from(elements).cast()) };
    }

    /// # Safety
    ///
    /// `to` has room for the box, and is no part of it.
    #[inline]
    pub(crate) unsafe fn copy_to(&self, to: NonNull<T>) {
        // SAFETY: the caller's promise, and we may read each run.
        self.pair(|run, at, len| unsafe { run.copy_to_nonoverlapping(to.add(at), len) });
    }

    /// Calls `copy` with each run, the number of elements before it, and its length.
    #[inline]
    fn pair(&self, copy: impl Fn(NonNull<T>, usize, usize)) {
        if let Some(all) = self.as_one_run() {
            return copy(all.cast(), 0, all.len());
        }
        // With a known length, a short row is a move or two in place of a call.
        match self.rect().shape()[D - 1] {
            1 => self.pair_rows(1, copy),
            2 => self.pair_rows(2, copy),
            3 => self.pair_rows(3, copy),
            4 => self.pair_rows(4, copy),
            width => self.pair_rows(width, copy),
        }
    }

    #[inline(always)]
    fn pair_rows(&self, width: usize, copy: impl Fn(NonNull<T>, usize, usize)) {
        let mut at = 0;
        for row in self.each_row() {
            copy(row.cast(), at, width);
            at += width;
        }
    }
}

impl<T: Copy, const D: usize> ViewMut<'_, T, D> {
    /// Replaces its elements, row by row, with those of a slice.
    ///
    /// # Panics
    ///
    /// If the slice has another length.
    #[inline]
    #[track_caller]
    pub fn copy_from_slice(&mut self, elements: &[T]) {
        assert_eq!(elements.len(), self.rect().len(), "{MISMATCH}");
        let from = NonNull::from(elements).cast::<T>();
        // SAFETY: the slice is as long as the box, which is ours alone.
        self.pair(|run, at, len| unsafe { run.copy_from_nonoverlapping(from.add(at), len) });
    }
}

const MISMATCH: &str = "the slice and the box have different lengths";
