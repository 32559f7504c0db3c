//! A task's way into a box of a buffer.

use super::Resource;
use hairspring_core::Rect;
use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, Index, IndexMut},
    ptr::NonNull,
    slice,
};

/// A box of a buffer, to read. It is indexed as the buffer is, not from the box's corner, and
/// panics on an index outside the box.
///
/// Indexing checks every element, which costs little in a loop along the last axis: the compiler
/// can still vectorise that. With two or three axes, write a loop for each, or call `for_each` on the
/// box's [`indices`](Rect::indices). A `for` loop over a whole box takes one element at a time.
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
        // Each axis has a test of its own. With a loop over them, or one test of all, the compiler
        // cannot count the turns of the caller's loop, and does not vectorise it.
        let (Rect { start: low, end: high }, at) =
            (self.rect.to_3d(), Rect::of_shape(start).to_3d().end);
        // An index below the box wraps to above it, so one comparison tests both sides.
        let place = |axis: usize| (at[axis].wrapping_sub(low[axis]), high[axis] - low[axis]);
        let ((z, depth), (y, height), (x, width)) = (place(0), place(1), place(2));
        if D > 2 && z >= depth {
            self.refuse(start, len);
        }
        if D > 1 && y >= height {
            self.refuse(start, len);
        }
        let has_run = if len == 1 { x < width } else { x <= width && len <= width - x };
        if !has_run {
            self.refuse(start, len);
        }
        self.run(start, len)
    }

    /// Passes only numbers. An array would go by way of memory, and the stores for that would stay in
    /// the caller's loop, and keep it from being vectorised.
    #[inline(always)]
    #[track_caller]
    fn refuse(&self, start: [usize; D], len: usize) -> ! {
        let Rect { start: [z0, y0, x0], end: [z1, y1, x1] } = self.rect.to_3d();
        let [z, y, x] = Rect::of_shape(start).to_3d().end;
        outside::<D>((z, y), (x, len), (z0, z1), (y0, y1), (x0, x1))
    }

    #[inline]
    pub(super) fn each_row(&self) -> impl Iterator<Item = NonNull<[T]>> {
        self.runs_from(D - 1)
    }

    /// The rows, or all of them as one.
    #[inline]
    fn each_run(&self) -> impl Iterator<Item = NonNull<[T]>> {
        self.runs_from(if self.as_one_run().is_some() { 0 } else { D - 1 })
    }

    /// For a box whose elements are side by side along the axes from `first` on.
    #[inline(always)]
    fn runs_from(&self, first: usize) -> impl Iterator<Item = NonNull<[T]>> {
        let (mut counts, mut len) = (self.rect.shape(), 1);
        for count in &mut counts[first..] {
            (len, *count) = (len * *count, 1);
        }
        // The innermost loop is over the rows of a plane, so a thin box has long loops too.
        let [planes, rows, _] = Rect::of_shape(counts).to_3d().end;
        let [_, height, width] = Rect::of_shape(self.shape).to_3d().end;
        let corner = self.run(self.rect.start, self.rect.len().min(1)).cast::<T>();
        Rect::of_shape([planes * len.min(1), rows]).indices().map(move |[z, y]| {
            // SAFETY: that is an element of the box.
            NonNull::slice_from_raw_parts(unsafe { corner.add((z * height + y) * width) }, len)
        })
    }

    #[inline]
    pub(super) fn as_one_run(&self) -> Option<NonNull<[T]>> {
        let lengths = self.rect.shape();
        let outermost = lengths.iter().position(|&len| len > 1).unwrap_or(D);
        let is_one_run = self.rect.is_empty()
            || (outermost + 1..D).all(|axis| lengths[axis] == self.shape[axis]);
        is_one_run.then(|| self.run(self.rect.start, self.rect.len()))
    }
}

/// For a kernel that has left its box.
pub(crate) const REACH_FURTHER: &str =
    "within its buffer, a chunk reaches further with `.neighborhood(..)`, `.slice(..)` or `.all()`";

#[cold]
#[inline(never)]
#[track_caller]
fn outside<const D: usize>(
    (z, y): (usize, usize),
    (x, len): (usize, usize),
    (z0, z1): (usize, usize),
    (y0, y1): (usize, usize),
    (x0, x1): (usize, usize),
) -> ! {
    let (start, rect) = (&[z, y, x][3 - D..], Rect::<D>::from_3d(&[z0..z1, y0..y1, x0..x1].into()));
    match len {
        1 => panic!("index {start:?} is outside the declared box {rect:?}; {REACH_FURTHER}"),
        _ => {
            panic!("{len} elements from {start:?} leave the declared box {rect:?}; {REACH_FURTHER}")
        }
    }
}

impl<T> View<'_, T, 1> {
    /// Its elements. The first is at index zero, wherever the box starts.
    #[inline]
    pub fn as_slice(&self) -> &[T] {
        self.span(self.rect.start, self.rect.len())
    }

    /// Its elements, in order.
    #[inline]
    pub fn iter(&self) -> slice::Iter<'_, T> {
        self.as_slice().iter()
    }
}

impl<T> View<'_, T, 2> {
    /// The part of the buffer's row `y` that lies in the box.
    #[inline]
    #[track_caller]
    pub fn row(&self, y: usize) -> &[T] {
        // SAFETY: it is within the box, which we may read.
        unsafe { self.locate_row(y).as_ref() }
    }

    #[inline(always)]
    #[track_caller]
    fn locate_row(&self, y: usize) -> NonNull<[T]> {
        let Rect { start: [top, left], end: [bottom, right] } = self.rect;
        if y.wrapping_sub(top) >= bottom - top {
            self.refuse([y, left], right - left);
        }
        // SAFETY: the buffer has that row, and `left` is at most its length.
        NonNull::slice_from_raw_parts(
            unsafe { self.base.add(y * self.shape[1] + left) },
            right - left,
        )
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

    /// Its elements, in order.
    #[inline]
    pub fn iter_mut(&mut self) -> slice::IterMut<'_, T> {
        self.as_mut_slice().iter_mut()
    }
}

impl<T> ViewMut<'_, T, 2> {
    /// The part of the buffer's row `y` that lies in the box.
    #[inline]
    #[track_caller]
    pub fn row_mut(&mut self, y: usize) -> &mut [T] {
        // SAFETY: it is within the box, which is ours alone.
        unsafe { self.locate_row(y).as_mut() }
    }
}

/// With one axis these are a slice's own iterators, which are still fast when zipped.
macro_rules! iterators {
    ($($axes:literal)*) => {$(
        impl<T> View<'_, T, $axes> {
            /// Its elements, row by row. To zip two views, zip their [`rows`](Self::rows) first.
            #[inline]
            pub fn iter(&self) -> impl Iterator<Item = &T> {
                // SAFETY: each run lies within the box, which we may read.
                self.each_run().flat_map(|run| unsafe { run.as_ref() })
            }
        }

        impl<T> ViewMut<'_, T, $axes> {
            /// Its elements, row by row.
            #[inline]
            pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
                // SAFETY: the runs are disjoint and lie within the box, which is ours alone.
                self.0.each_run().flat_map(|mut run| unsafe { run.as_mut() })
            }
        }
    )*};
}
iterators!(2 3);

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
