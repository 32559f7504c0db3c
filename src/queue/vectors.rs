//! Buffers that take a `Vec` over, and give it back.

use super::{Queue, transfer::to_vec};
use crate::{
    Buffer, Element, Frozen, Refused, Result, Runtime, Shape,
    data::{Home, Memory, check_length},
};

impl<B> Queue<B> {
    /// A buffer whose elements are the vector's, row by row, with no copy.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let grid = q.buffer_from_vec([2, 2], vec![1, 2, 3, 4])?;
    /// q.task(grid.write(), |grid| grid.reverse())?;
    /// assert_eq!(q.take_vec(grid)?, [4, 3, 2, 1]);
    ///
    /// // A vector that does not fit comes back with the error.
    /// assert_eq!(q.buffer_from_vec([2, 2], vec![1, 2]).unwrap_err().value, [1, 2]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    pub fn buffer_from_vec<T: Element, const D: usize>(
        &self,
        shape: impl Shape<D>,
        elements: Vec<T>,
    ) -> Result<Buffer<T, D>, Refused<Vec<T>>> {
        let shape = shape.lengths();
        Ok(self.take_over(shape, (fitting(&shape, elements)?, 0)))
    }

    pub(super) fn take_over<T: Element, const D: usize>(
        &self,
        shape: [usize; D],
        elements: (Vec<T>, usize),
    ) -> Buffer<T, D> {
        self.station.shared().trade_scrap(size_of_val(&*elements.0));
        Buffer::take_over(shape, elements, self.station.permit.queue, self.home())
    }

    /// Waits for a buffer's tasks, and returns its elements, wherever they are.
    ///
    /// The last handle to a buffer that [took a vector over](Self::buffer_from_vec) gives back that
    /// vector, with its capacity, unless it is frozen. Any other is copied, as by
    /// [`read`](Self::read). If a writer failed, the buffer comes back with the error.
    #[track_caller]
    pub fn take_vec<T: Element, const D: usize>(
        &mut self,
        buffer: Buffer<T, D>,
    ) -> Result<Vec<T>, Refused<Buffer<T, D>>> {
        // SAFETY: the handle is used again only after an error.
        unsafe { self.take_or_read(&buffer) }.map_err(|error| Refused { error, value: buffer })
    }

    /// # Safety
    ///
    /// If it succeeds, the handle is only dropped.
    #[track_caller]
    unsafe fn take_or_read<T: Element, const D: usize>(
        &mut self,
        buffer: &Buffer<T, D>,
    ) -> Result<Vec<T>> {
        let resource = buffer.resource();
        if resource.is_frozen() || !matches!(resource.memory, Memory::Vector(_)) {
            return self.read(buffer);
        }
        // Writing waits for the readers too, but would spread a failure over the whole buffer.
        self.call(buffer.read(), |_| ())?;
        // Ranks may count different handles, so they submit the same either way.
        let copy = self.call(buffer.write().all(), |view| {
            (!buffer.is_last_handle()).then(|| to_vec(buffer.into(), &view))
        })?;
        // SAFETY: all that used the elements has finished, on devices too; and the caller's promise.
        copy.unwrap_or_else(|| Ok(unsafe { buffer.take_vector() }))
    }
}

impl Runtime {
    /// As [`frozen`](Self::frozen), with the vector's own elements and no copy.
    pub fn frozen_from_vec<T: Element, const D: usize>(
        &self,
        shape: impl Shape<D>,
        elements: Vec<T>,
    ) -> Result<Frozen<T, D>, Refused<Vec<T>>> {
        let shape = shape.lengths();
        Ok(self.take_over(shape, (fitting(&shape, elements)?, 0)))
    }

    pub(super) fn take_over<T: Element, const D: usize>(
        &self,
        shape: [usize; D],
        elements: (Vec<T>, usize),
    ) -> Frozen<T, D> {
        Frozen(Buffer::take_over(shape, elements, self.owner(), Home::Runtime(self.clone())))
    }
}

fn fitting<T>(shape: &[usize], value: Vec<T>) -> Result<Vec<T>, Refused<Vec<T>>> {
    match check_length::<T>(shape, value.len()) {
        Ok(()) => Ok(value),
        Err(error) => Err(Refused { error, value }),
    }
}
