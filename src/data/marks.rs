//! The marks on one resource, shared by the threads that run its tasks.

use crate::failure::Failure;
use hairspring_core::marks::{Mark, Marks};
use std::{
    cell::UnsafeCell,
    ops::{Deref, DerefMut},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

/// The marks that a resource can take without allocating, once room has been reserved.
const RESERVED_MARKS: usize = 8;

#[derive(Default)]
#[repr(C)]
pub(crate) struct MarkCell {
    /// Whether the list holds any. Relaxed: a task cares only for the marks of its predecessors,
    /// which the window has ordered before it, and the flag stays up while any mark remains.
    any: AtomicBool,
    list: UnsafeCell<Mutex<MarkList>>,
}

// SAFETY: `edit` reaches the list under its lock, or with proof that nobody else can.
unsafe impl Sync for MarkCell {}

impl MarkCell {
    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.any.load(Ordering::Relaxed)
    }

    pub(crate) fn edit<R>(&self, locking: Locking, edit: impl FnOnce(&mut MarkList) -> R) -> R {
        let edit = |marks: &mut MarkList| {
            marks.may_grow = locking == Locking::Shared;
            let result = edit(marks);
            self.any.store(!marks.is_empty(), Ordering::Relaxed);
            result
        };
        match locking {
            Locking::Shared => {
                // SAFETY: the mutex is borrowed mutably only under `Locking::Alone`.
                let list = unsafe { &*self.list.get() };
                edit(&mut list.lock().unwrap_or_else(PoisonError::into_inner))
            }
            Locking::Alone(_) => {
                // SAFETY: only its own queue's tasks edit a resource's marks, and no other is running.
                let list = unsafe { &mut *self.list.get() };
                edit(list.get_mut().unwrap_or_else(PoisonError::into_inner))
            }
        }
    }
}

/// How a task gets at marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Locking {
    /// Under their lock.
    Shared,
    /// With no lock and no allocation.
    Alone(Undisturbed),
}

/// Proof that none of a queue's tasks is in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Undisturbed(());

impl Locking {
    /// # Safety
    ///
    /// The result is used on one thread at a time, only on the resources of a queue that has
    /// nothing in flight meanwhile.
    pub(crate) unsafe fn alone() -> Self {
        Self::Alone(Undisturbed(()))
    }
}

#[derive(Default)]
pub(crate) struct MarkList {
    marks: Vec<Mark<Failure>>,
    may_grow: bool,
}

impl MarkList {
    /// Makes room for marks to be added under [`Locking::Alone`].
    pub(crate) fn reserve(&mut self) {
        self.marks.reserve(RESERVED_MARKS);
    }
}

impl Deref for MarkList {
    type Target = [Mark<Failure>];

    fn deref(&self) -> &Self::Target {
        &self.marks
    }
}

impl DerefMut for MarkList {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.marks
    }
}

impl Marks<Failure> for MarkList {
    fn try_push(&mut self, mark: Mark<Failure>) -> Result<(), Mark<Failure>> {
        if !self.may_grow && !self.marks.is_empty() && self.marks.len() == self.marks.capacity() {
            return Err(mark);
        }
        self.marks.push(mark);
        Ok(())
    }

    fn swap_remove(&mut self, index: usize) -> Mark<Failure> {
        self.marks.swap_remove(index)
    }
}
