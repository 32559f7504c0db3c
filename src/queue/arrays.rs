//! Buffers to and from `ndarray`'s arrays. Those that are stored row by row need no copy.

use super::{Queue, Scope};
use crate::{
    Buffer, Element, Error, ErrorKind, Frozen, Part, Refused, Result, Runtime, ViewMut,
    data::{
        Keeper,
        array::{Axes, axes, shape_of},
        count,
    },
};
use hairspring_core::Mode;
use ndarray::{
    Array, ArrayRef, ArrayView, ArrayViewMut, AsArray, CowArray, Dimension, RawArrayViewMut,
};
use std::{mem::MaybeUninit, ptr::NonNull};

impl<B> Queue<B> {
    /// A buffer with an array's shape and elements. An owned array that is stored row by row is
    /// taken over with no copy. Any other, or a view, is copied.
    ///
    /// ```
    /// use ndarray::array;
    ///
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let weights = array![[1.0_f32, 2.0], [3.0, 4.0]];
    /// let (x, w) = (q.buffer_from_array(array![[1.0, -1.0]])?, q.buffer_from_array(weights.t())?);
    /// q.ops(|g| g.set(&x, g.get(&x).matmul(&w)))?;
    /// assert_eq!(q.take_array(x)?, array![[-1.0, -1.0]]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    ///
    /// It has one to three axes, as any buffer has:
    ///
    /// ```compile_fail,E0080
    /// # let q = hairspring::Runtime::new().unwrap().queue();
    /// q.buffer_from_array(ndarray::Array4::<f32>::zeros([1, 3, 2, 2]));
    /// ```
    pub fn buffer_from_array<'a, T: Element, const D: usize>(
        &self,
        array: impl Into<CowArray<'a, T, Axes<D>>>,
    ) -> Result<Buffer<T, D>>
    where
        Axes<D>: Dimension,
    {
        let array = array.into();
        Ok(self.take_over(shape_of(&array), into_rows(array)?))
    }

    /// As [`take_vec`](Self::take_vec), with the buffer's shape.
    #[track_caller]
    pub fn take_array<T: Element, const D: usize>(
        &mut self,
        buffer: Buffer<T, D>,
    ) -> Result<Array<T, Axes<D>>, Refused<Buffer<T, D>>>
    where
        Axes<D>: Dimension,
    {
        Ok(shaped(buffer.shape(), self.take_vec(buffer)?))
    }

    /// As [`read`](Self::read), with the shape of the buffer or box.
    #[track_caller]
    pub fn read_array<'a, T: Element, const D: usize>(
        &mut self,
        from: impl Into<Part<'a, T, D>>,
    ) -> Result<Array<T, Axes<D>>>
    where
        Axes<D>: Dimension,
    {
        let from = from.into();
        Ok(shaped(from.rect.shape(), self.read(from)?))
    }

    /// As [`read_into`](Self::read_into), for an array or view of the same shape, with any strides.
    #[track_caller]
    pub fn read_into_array<'a, T: Element, const D: usize>(
        &mut self,
        from: impl Into<Part<'a, T, D>>,
        array: &mut ArrayRef<T, Axes<D>>,
    ) -> Result
    where
        Axes<D>: Dimension,
    {
        let from = from.into();
        self.check_shape(from, Mode::Read, shape_of(array))?;
        self.call(from.read(), |view| copy(&view.as_array(), array))
    }

    /// As [`upload`](Self::upload), for an array or view of the same shape, with any strides.
    #[track_caller]
    pub fn upload_array<'a, T: Element, const D: usize>(
        &mut self,
        to: impl Into<Part<'a, T, D>>,
        array: &ArrayRef<T, Axes<D>>,
    ) -> Result
    where
        Axes<D>: Dimension,
    {
        let to = to.into();
        self.check_shape(to, Mode::Overwrite, shape_of(array))?;
        let now = |mut view: ViewMut<'_, T, D>| copy(array, &mut view.as_array_mut());
        let aside = |trailer: NonNull<u8>| {
            let rows = trailer.cast::<MaybeUninit<T>>().as_ptr();
            // SAFETY: the trailer has room for the box, which has the array's shape.
            initialize(array, unsafe { ArrayViewMut::from_shape_ptr(array.raw_dim(), rows) });
        };
        // SAFETY: `aside` writes each element of that shape.
        unsafe { self.upload_by(to, now, aside) }
    }

    #[inline]
    #[track_caller]
    fn check_shape<T, const D: usize>(
        &mut self,
        part: Part<'_, T, D>,
        mode: Mode,
        shape: [usize; D],
    ) -> Result {
        if shape == part.rect.shape() {
            return Ok(());
        }
        self.refuse_transfer(part, mode, format_args!("an array of shape {shape:?}: the box is"))
    }
}

impl Runtime {
    /// As [`Queue::buffer_from_array`], for a buffer that every queue can read.
    pub fn frozen_from_array<'a, T: Element, const D: usize>(
        &self,
        array: impl Into<CowArray<'a, T, Axes<D>>>,
    ) -> Result<Frozen<T, D>>
    where
        Axes<D>: Dimension,
    {
        let array = array.into();
        Ok(self.take_over(shape_of(&array), into_rows(array)?))
    }
}

impl<'env> Scope<'env> {
    /// As [`borrow`](Self::borrow), for a view. One that is not stored row by row is copied.
    pub fn borrow_array<T: Element, const D: usize>(
        &mut self,
        array: impl AsArray<'env, T, Axes<D>>,
    ) -> Result<Frozen<T, D>>
    where
        Axes<D>: Dimension,
    {
        let array = array.into();
        let shape = shape_of(&array);
        if let Some(rows) = array.to_slice() {
            return self.borrow(shape, rows);
        }
        let rows = copy_rows(&array)?;
        let (elements, owner) = (NonNull::from(&*rows), self.station.permit.queue.reading());
        // SAFETY: the keeper owns the elements, and this owner only reads.
        unsafe { self.lend(shape, (elements, Keeper::of(rows)), owner) }.map(Frozen)
    }

    /// As [`borrow_mut`](Self::borrow_mut), for a view. One that is not stored row by row is copied,
    /// and written back as the scope ends, however it ends.
    ///
    /// ```
    /// use ndarray::{array, s};
    ///
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let mut grid = array![[0, 0], [0, 0]];
    /// q.scope(|scope| {
    ///     let upward = scope.borrow_array_mut(grid.slice_mut(s![..;-1, 1]))?;
    ///     scope.upload(&upward, &[1, 2])
    /// })?;
    /// assert_eq!(grid, array![[0, 2], [0, 1]]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    pub fn borrow_array_mut<T: Element, const D: usize>(
        &mut self,
        array: impl Into<ArrayViewMut<'env, T, Axes<D>>>,
    ) -> Result<Buffer<T, D>>
    where
        Axes<D>: Dimension,
    {
        let mut array = array.into();
        let shape = shape_of(&array);
        if array.is_standard_layout() {
            return self.borrow_mut(shape, array.into_slice().expect("it is stored row by row"));
        }
        let mut kept = WriteBack { rows: copy_rows(&array)?, to: array.raw_view_mut() };
        let (elements, owner) = (NonNull::from(&mut *kept.rows), self.station.permit.queue);
        // SAFETY: the keeper owns the elements. The scope drops it before `'env` ends.
        unsafe { self.lend(shape, (elements, Keeper::of(kept)), owner) }
    }
}

/// A copy of a borrowed view, which goes back into the view when it is dropped.
struct WriteBack<T: Element, A: Dimension> {
    rows: Vec<T>,
    to: RawArrayViewMut<T, A>,
}

// SAFETY: `to` stands for an exclusive borrow of elements that are `Send`.
unsafe impl<T: Element, A: Dimension> Send for WriteBack<T, A> {}

impl<T: Element, A: Dimension> Drop for WriteBack<T, A> {
    fn drop(&mut self) {
        let rows = ArrayView::from_shape(self.to.raw_dim(), &self.rows).expect(FITS);
        // SAFETY: it is dropped while the borrow lasts, and once no task uses the rows.
        copy(&rows, &mut unsafe { self.to.clone().deref_into_view_mut() });
    }
}

/// `ndarray`'s own copies call `clone`, which is the user's code, and could panic.
fn copy<T: Copy, A: Dimension>(from: &ArrayRef<T, A>, to: &mut ArrayRef<T, A>) {
    to.zip_mut_with(from, |to, &from| *to = from);
}

fn initialize<T: Copy, A: Dimension>(
    from: &ArrayRef<T, A>,
    mut to: ArrayViewMut<'_, MaybeUninit<T>, A>,
) {
    to.zip_mut_with(from, |to, &from| _ = to.write(from));
}

const FITS: &str = "there is an element for each index";

fn shaped<T, const D: usize>(shape: [usize; D], rows: Vec<T>) -> Array<T, Axes<D>>
where
    Axes<D>: Dimension,
{
    Array::from_shape_vec(axes(shape), rows).expect(FITS)
}

/// A vector that has an array's elements row by row, and the index of the first.
fn into_rows<T: Element, A: Dimension>(array: CowArray<'_, T, A>) -> Result<(Vec<T>, usize)> {
    if !(array.is_owned() && array.is_standard_layout()) {
        return Ok((copy_rows(&array)?, 0));
    }
    count::<T>(array.shape())?;
    let (rows, first) = array.into_owned().into_raw_vec_and_offset();
    Ok((rows, first.unwrap_or(0)))
}

fn copy_rows<T: Element, A: Dimension>(array: &ArrayRef<T, A>) -> Result<Vec<T>> {
    let (len, mut rows) = (count::<T>(array.shape())?, Vec::new());
    rows.try_reserve_exact(len).map_err(|_| {
        let message =
            format_args!("cannot allocate a copy of an array of shape {:?}", array.shape());
        Error::new(ErrorKind::OutOfMemory, message)
    })?;
    let room = &mut rows.spare_capacity_mut()[..len];
    initialize(array, ArrayViewMut::from_shape(array.raw_dim(), room).expect(FITS));
    // SAFETY: each element has just been written.
    unsafe { rows.set_len(len) };
    Ok(rows)
}
