//! The cell that both halves of a run queue are made of.

use super::Task;
use crate::sync::{AtomicUsize, UnsafeCell, const_fn};
use core::mem::MaybeUninit;

/// The outcome of trying to take a task that others may want too.
#[derive(Debug)]
pub enum Steal {
    /// The caller has the task.
    Taken(Task),
    /// There was nothing for the caller.
    Empty,
    /// Another thread got in the way, and tasks may remain.
    Lost,
}

impl Steal {
    /// The task, if one was taken.
    #[inline(always)]
    pub fn taken(self) -> Option<Task> {
        match self {
            Self::Taken(task) => Some(task),
            Self::Empty | Self::Lost => None,
        }
    }
}

/// Room for a task, and a word by which its queue tells who may touch it. One cache line on a host.
#[derive(Debug)]
#[cfg_attr(target_pointer_width = "64", repr(align(64)))]
pub(super) struct Slot {
    pub(super) state: AtomicUsize,
    task: UnsafeCell<MaybeUninit<Task>>,
}

// SAFETY: tasks are `Send`, and each method that touches one demands sole access to the slot.
unsafe impl Sync for Slot {}

impl Slot {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                state: AtomicUsize::new(0),
                task: UnsafeCell::new(MaybeUninit::uninit()),
            }
        }
    }

    /// # Safety
    ///
    /// The caller has sole access to the slot.
    #[inline(always)]
    pub(super) unsafe fn write(&self, task: Task) {
        // SAFETY: nobody else touches the cell.
        self.task.with_mut(|cell| unsafe { cell.cast::<Task>().write(task) });
    }

    /// Where the task is. Reading it there needs sole access to a slot that holds one.
    #[inline(always)]
    pub(super) fn task(&self) -> *const Task {
        self.task.with(|cell| cell.cast())
    }
}

/// The slot at a position of a ring. Positions count up for ever, and wrap.
#[inline(always)]
pub(super) fn at<const N: usize>(ring: &[Slot; N], position: usize) -> &Slot {
    &ring[position % N]
}

/// Panics unless a ring can have this many slots.
pub(super) const fn check_capacity(slots: usize) {
    assert!(
        slots >= 2 && slots.is_power_of_two(),
        "a queue's capacity is a power of two, at least 2"
    );
}

/// How far position `to` is ahead of position `from`; negative if it is behind.
#[inline(always)]
pub(super) fn distance(from: usize, to: usize) -> isize {
    to.wrapping_sub(from).cast_signed()
}
