//! Boxes and shapes, as `ndarray` has them.

use super::{View, ViewMut};
use ndarray::{
    ArrayRef, ArrayView, ArrayViewMut, Dim, Dimension, RawArrayViewMut, ShapeBuilder, StrideShape,
};

/// The dimension of an array with `D` axes.
pub(crate) type Axes<const D: usize> = Dim<[usize; D]>;

#[inline]
pub(crate) fn axes<const D: usize>(lengths: [usize; D]) -> Axes<D>
where
    Axes<D>: Dimension,
{
    let mut axes = Axes::<D>::zeros(D);
    (0..D).for_each(|axis| axes[axis] = lengths[axis]);
    axes
}

#[inline]
pub(crate) fn shape_of<T, const D: usize>(array: &ArrayRef<T, Axes<D>>) -> [usize; D]
where
    Axes<D>: Dimension,
{
    std::array::from_fn(|axis| array.shape()[axis])
}

impl<T, const D: usize> View<'_, T, D>
where
    Axes<D>: Dimension,
{
    /// The box as an array, with no copy. Unlike the view, that is indexed from the box's corner.
    #[inline]
    pub fn as_array(&self) -> ArrayView<'_, T, Axes<D>> {
        // SAFETY: it is exactly the box, which we may read.
        unsafe { self.as_raw_array().deref_into_view() }
    }

    #[inline]
    fn as_raw_array(&self) -> RawArrayViewMut<T, Axes<D>> {
        let ((corner, whole), lengths) = (self.corner(), axes(self.rect().shape()));
        let strides = std::array::from_fn(|axis| whole[axis + 1..].iter().product());
        // Even in an empty array, a step along any axis has to stay inside the allocation.
        let shape: StrideShape<_> =
            if self.rect().is_empty() { lengths.into() } else { lengths.strides(axes(strides)) };
        // SAFETY: the box lies within its buffer, whose size fits an `isize`.
        unsafe { RawArrayViewMut::from_shape_ptr(shape, corner.as_ptr()) }
    }
}

impl<T, const D: usize> ViewMut<'_, T, D>
where
    Axes<D>: Dimension,
{
    /// The box as an array, with no copy. Unlike the view, that is indexed from the box's corner.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let grid = q.buffer::<i32, 2>([2, 3])?;
    /// q.task(grid.at([0..2, 1..3]).write(), |mut part| part.as_array_mut().diag_mut().fill(1))?;
    /// assert_eq!(q.take_array(grid)?, ndarray::array![[0, 1, 0], [0, 0, 1]]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    #[inline]
    pub fn as_array_mut(&mut self) -> ArrayViewMut<'_, T, Axes<D>> {
        // SAFETY: it is exactly the box, which is ours alone.
        unsafe { self.as_raw_array().deref_into_view_mut() }
    }
}
