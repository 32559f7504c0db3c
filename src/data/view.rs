//! A task's way into a box of a buffer.

use super::Resource;
use hairspring_core::Rect;
use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, Index, IndexMut},
    ptr::NonNull,
};

/// A box of a buffer, to read. It is indexed as the buffer is, not from the box's corner, and
/// panics on an index outside the box.
///
/// Indexing checks every element. For speed, loop over the slices from [`rows`](Self::rows) or
/// [`span`](Self::span).
pub struct View<'a, T, const D: usize = 1> {
    /// The buffer's first element.
    base: NonNull<T>,
    shape: [usize; D],
    rect: Rect<D>,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: a view stands for references to the elements of its box.
unsafe impl<T: Send + Sync, const D: usize> Send for View<'_, T, D> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send + Sync, const D: usize> Sync for View<'_, T, D> {}

impl<T, const D: usize> View<'_, T, D> {
    /// # Safety
    ///
    /// The resource holds `T`s in `D` dimensions, `rect` lies within it, and nothing writes those
    /// elements while the view lasts.
    #[inline]
    pub(crate) unsafe fn new(resource: &Resource, rect: Rect<D>) -> Self {
        Self {
            base: resource.elements::<T>().cast(),
            shape: resource.shape(),
            rect,
            borrow: PhantomData,
        }
    }

    /// The box.
    #[inline]
    pub fn rect(&self) -> Rect<D> {
        self.rect
    }

    /// The `len` elements along the last axis that begin at `start`.
    #[inline]
    #[track_caller]
    pub fn span(&self, start: [usize; D], len: usize) -> &[T] {
        // SAFETY: `locate` keeps it within the box, which we may read.
        unsafe { self.locate(start, len).as_ref() }
    }

    /// The box's runs along the last axis, in order.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = &[T]> {
        // SAFETY: each row lies within the box, which we may read.
        self.each_row().map(|row| unsafe { row.as_ref() })
    }

    /// All its elements as one slice, if they are next to each other in the buffer.
    #[inline]
    pub fn contiguous(&self) -> Option<&[T]> {
        // SAFETY: the run is exactly the box, which we may read.
        self.as_one_run().map(|run| unsafe { run.as_ref() })
    }

    /// The box's first element, and the shape of the buffer round it.
    #[cfg(feature = "ndarray")]
    #[inline]
    pub(super) fn corner(&self) -> (NonNull<T>, [usize; D]) {
        (self.run(self.rect.start, self.rect.len().min(1)).cast(), self.shape)
    }

    /// For a run that lies within the box.
    #[inline]
    fn run(&self, start: [usize; D], len: usize) -> NonNull<[T]> {
        // An empty box may start past the buffer's end.
        let offset = if len == 0 {
            0
        } else {
            (0..D).fold(0, |offset, axis| offset * self.shape[axis] + start[axis])
        };
        // SAFETY: the box lies within the buffer.
        NonNull::slice_from_raw_parts(unsafe { self.base.add(offset) }, len)
    }

    #[inline(always)]
    #[track_caller]
    fn locate(&self, start: [usize; D], len: usize) -> NonNull<[T]> {
        for axis in 0..D {
            // An index below the box wraps to above it, so one comparison tests both sides.
            let place = start[axis].wrapping_sub(self.rect.start[axis]);
            let extent = self.rect.end[axis] - self.rect.start[axis];
            let is_inside = if axis < D - 1 || len == 1 {
                place < extent
            } else {
                place <= extent && len <= extent - place
            };
            if !is_inside {
                outside(start, len, self.rect);
            }
        }
        self.run(start, len)
    }

    #[inline]
    fn each_row(&self) -> impl Iterator<Item = NonNull<[T]>> {
        let (mut firsts, len) = (self.rect, self.rect.shape()[D - 1]);
        firsts.end[D - 1] = firsts.start[D - 1] + len.min(1);
        firsts.indices().map(move |first| self.run(first, len))
    }

    #[inline]
    fn as_one_run(&self) -> Option<NonNull<[T]>> {
        let lengths = self.rect.shape();
        let outermost = lengths.iter().position(|&len| len > 1).unwrap_or(D);
        let is_one_run = self.rect.is_empty()
            || (outermost + 1..D).all(|axis| lengths[axis] == self.shape[axis]);
        is_one_run.then(|| self.run(self.rect.start, self.rect.len()))
    }
}

/// It takes copies, so that a loop can keep the view in registers.
#[cold]
#[inline(never)]
#[track_caller]
fn outside<const D: usize>(start: [usize; D], len: usize, rect: Rect<D>) -> ! {
    match len {
        1 => panic!("index {start:?} is outside the declared box {rect:?}"),
        _ => panic!("{len} elements from index {start:?} reach outside the declared box {rect:?}"),
    }
}

impl<T> View<'_, T, 1> {
    /// Its elements. The first is at index zero, wherever the box starts.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        self.span(self.rect.start, self.rect.len())
    }
}

impl<T> View<'_, T, 2> {
    /// The part of the buffer's row `y` that lies in the box.
    #[inline]
    #[track_caller]
    pub fn row(&self, y: usize) -> &[T] {
        self.span([y, self.rect.start[1]], self.rect.shape()[1])
    }
}

/// A box of a buffer, to read and write. It has all the methods of a [`View`] too.
pub struct ViewMut<'a, T, const D: usize = 1>(View<'a, T, D>, PhantomData<&'a mut [T]>);

impl<T, const D: usize> ViewMut<'_, T, D> {
    /// # Safety
    ///
    /// As for [`View::new`], and nothing else reads the elements either.
    #[inline]
    pub(crate) unsafe fn new(resource: &Resource, rect: Rect<D>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { View::new(resource, rect) }, PhantomData)
    }

    /// The `len` elements along the last axis that begin at `start`.
    #[inline]
    #[track_caller]
    pub fn span_mut(&mut self, start: [usize; D], len: usize) -> &mut [T] {
        // SAFETY: `locate` keeps it within the box, which is ours alone.
        unsafe { self.locate(start, len).as_mut() }
    }

    /// The box's runs along the last axis, in order.
    #[inline]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        // SAFETY: the rows are disjoint and lie within the box, which is ours alone.
        self.0.each_row().map(|mut row| unsafe { row.as_mut() })
    }

    /// All its elements as one slice, if they are next to each other in the buffer.
    #[inline]
    pub fn contiguous_mut(&mut self) -> Option<&mut [T]> {
        // SAFETY: the run is exactly the box, which is ours alone.
        self.as_one_run().map(|mut run| unsafe { run.as_mut() })
    }
}

impl<T> ViewMut<'_, T, 1> {
    /// Its elements. The first is at index zero, wherever the box starts.
    #[inline]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        self.span_mut(self.rect.start, self.rect.len())
    }
}

impl<T> ViewMut<'_, T, 2> {
    /// The part of the buffer's row `y` that lies in the box.
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, y: usize) -> &mut [T] {
        self.span_mut([y, self.rect.start[1]], self.rect.shape()[1])
    }
}

// Sound because a `View` is not `Clone`, and lends only for as long as it is borrowed.
impl<'a, T, const D: usize> Deref for ViewMut<'a, T, D> {
    type Target = View<'a, T, D>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// An index is written as a shape is: a number for one dimension, or an array.
impl<T, I: super::Shape<D>, const D: usize> Index<I> for View<'_, T, D> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &T {
        &self.span(index.lengths(), 1)[0]
    }
}

impl<T, I: super::Shape<D>, const D: usize> Index<I> for ViewMut<'_, T, D> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, index: I) -> &T {
        &self.0[index]
    }
}

impl<T, I: super::Shape<D>, const D: usize> IndexMut<I> for ViewMut<'_, T, D> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, index: I) -> &mut T {
        &mut self.span_mut(index.lengths(), 1)[0]
    }
}

impl<T: fmt::Debug, const D: usize> fmt::Debug for View<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.rows()).finish()
    }
}

impl<T: fmt::Debug, const D: usize> fmt::Debug for ViewMut<'_, T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
