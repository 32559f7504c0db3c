//! Copies between a buffer and the caller's memory.

use super::{Queue, Task, stage};
use crate::{
    Element, Error, ErrorKind, Part, Result, View, ViewMut, access::sealed::Stored, data::Use,
};
use hairspring_core::Mode;
use std::{alloc::Layout, fmt, ptr::NonNull};

/// The most bytes that an upload keeps in the window.
const MAX_STAGED_BYTES: usize = 16 << 10;

/// The elements of an upload, in its entry's trailer.
struct Staged<T>(NonNull<[T]>);

// SAFETY: only the entry's task reads them.
unsafe impl<T: Send> Send for Staged<T> {}

impl<B> Queue<B> {
    /// Overwrites a buffer, or a box of one, with `elements`, taken row by row.
    ///
    /// Up to 16 KiB are put aside in the queue's window, so the call waits only for room there. With
    /// more, it first waits for the earlier tasks that use that box.
    #[track_caller]
    pub fn upload<'a, T: Element, const D: usize>(
        &mut self,
        to: impl Into<Part<'a, T, D>>,
        elements: &[T],
    ) -> Result {
        let to = to.into();
        self.check_transfer(to, Mode::Overwrite, elements.len())?;
        // SAFETY: `stage` fills the trailer, whose layout is that of the box's elements.
        unsafe {
            self.upload_by(
                to,
                |mut view| view.copy_from_slice(elements),
                |trailer| _ = stage(elements, trailer),
            )
        }
    }

    /// Has a box overwritten by `now`, or else by what `aside` puts in a trailer.
    ///
    /// # Safety
    ///
    /// The caller has as many elements as the box, and `aside` writes them all, row by row.
    #[inline]
    #[track_caller]
    pub(super) unsafe fn upload_by<T: Element, const D: usize>(
        &mut self,
        to: Part<'_, T, D>,
        now: impl FnOnce(ViewMut<'_, T, D>),
        aside: impl FnOnce(NonNull<u8>),
    ) -> Result {
        let len = to.rect.len();
        let layout = Layout::array::<T>(len).ok().filter(|all| all.size() <= MAX_STAGED_BYTES);
        // An idle window's devices may still be copying it.
        let could_wait = |_: &Layout| !self.station.is_idle() || to.resource.may_be_abroad();
        let Some(layout) = layout.filter(could_wait) else {
            return self.call(to.overwrite(), now);
        };
        let (name, uses) = self.declare(to.overwrite())?;
        self.station.enrol_each(name, uses)?;
        let make = |trailer: NonNull<u8>| {
            aside(trailer);
            let staged = Staged(NonNull::slice_from_raw_parts(trailer.cast::<T>(), len));
            (
                uses,
                Task::new(name, move |uses, _| {
                    let staged = staged;
                    // SAFETY: the trailer lasts as long as the task, and it is the task's turn.
                    unsafe {
                        ViewMut::<T, D>::copy_from_slice(&mut Stored::data(uses), staged.0.as_ref())
                    };
                    Ok(())
                }),
            )
        };
        // SAFETY: `declare` checked the uses, and the task borrows only its trailer.
        unsafe { self.station.append(name, layout, make) }?;
        self.station.note_cost(layout.size());
        self.station.publish()
    }

    /// Waits for the writers of a buffer, or a box of one, and copies it into `elements`.
    /// If one of them failed, this returns its error and leaves `elements` alone.
    #[track_caller]
    pub fn read_into<'a, T: Element, const D: usize>(
        &mut self,
        from: impl Into<Part<'a, T, D>>,
        elements: &mut [T],
    ) -> Result {
        let from = from.into();
        self.check_transfer(from, Mode::Read, elements.len())?;
        self.call(from.read(), |view| view.copy_to_slice(elements))
    }

    /// As [`read_into`](Self::read_into), into a new vector.
    #[track_caller]
    pub fn read<'a, T: Element, const D: usize>(
        &mut self,
        from: impl Into<Part<'a, T, D>>,
    ) -> Result<Vec<T>> {
        let from = from.into();
        self.call(from.read(), |view| to_vec(from, &view))?
    }

    /// Refuses a slice whose length is not the box's.
    #[inline]
    #[track_caller]
    fn check_transfer<T, const D: usize>(
        &mut self,
        part: Part<'_, T, D>,
        mode: Mode,
        len: usize,
    ) -> Result {
        if len == part.rect.len() {
            return Ok(());
        }
        let count = part.rect.len();
        self.refuse_transfer(
            part,
            mode,
            format_args!("a slice of {len} elements: there are {count} in"),
        )
    }

    /// Says that what the caller has does not fit a box, unless the box itself is a mistake.
    #[cold]
    #[track_caller]
    pub(super) fn refuse_transfer<T, const D: usize>(
        &mut self,
        part: Part<'_, T, D>,
        mode: Mode,
        given: fmt::Arguments<'_>,
    ) -> Result {
        let (name, rect) = (self.station.take_name(), part.rect.to_3d());
        self.station.permit.check_one(name, Use { resource: part.resource, rect, mode })?;
        let part = part.resource.describe(rect);
        let verb = if mode.writes() { "upload" } else { "read into" };
        let message = format_args!("cannot {verb} {given} {part} ({name})");
        Err(Error::new(ErrorKind::ShapeMismatch, message))
    }
}

#[cold]
pub(super) fn no_room_for_copy<T, const D: usize>(part: Part<'_, T, D>) -> Error {
    Error::new(
        ErrorKind::OutOfMemory,
        format_args!("cannot allocate a copy of {}", part.resource.describe(part.rect.to_3d())),
    )
}

/// Copies a box into a new vector.
#[inline]
pub(super) fn to_vec<T: Copy, const D: usize>(
    part: Part<'_, T, D>,
    view: &View<'_, T, D>,
) -> Result<Vec<T>> {
    let (mut elements, len) = (Vec::new(), view.rect().len());
    elements.try_reserve_exact(len).map_err(|_| no_room_for_copy(part))?;
    // SAFETY: there is room for the box, which then fills it.
    unsafe {
        view.copy_to(NonNull::from(elements.spare_capacity_mut()).cast());
        elements.set_len(len);
    }
    Ok(elements)
}
