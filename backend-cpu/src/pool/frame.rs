//! Who waits for a task, directly or not.
//!
//! A *frame* stands for one wait: a scope, or the stolen half of a join. Its parent is the frame
//! that the waiter itself works for, so frames form a tree, and a task's label names its frame. A
//! waiter may run a task only if it finds its own wait on the way from there to the root.
//!
//! It has to look before it claims the task, when the task may be gone and its frames reused. So
//! frames belong to seats and are never freed while the pool lives, their fields are atomic, and the
//! walk has a limit. A wrong answer can come only for a task that is gone, whose claim then fails.
//! A frame is written before the tasks that name it are pushed, and the push publishes it.

use hairspring_core::pool::Label;
use std::{
    iter,
    num::NonZeroUsize,
    ptr::{self, NonNull},
    sync::{
        OnceLock,
        atomic::{
            AtomicPtr, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

/// How far up a walk goes. Work that is nested more deeply is left to others.
const REACH: usize = 64;

/// A join or scope that has not returned.
#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    /// The address of something that lives as long as the wait, and so names it.
    pub(super) id: usize,
    /// The seat of the thread that waits.
    pub(super) seat: usize,
}

#[derive(Debug, Default)]
pub(super) struct Frame {
    id: AtomicUsize,
    seat: AtomicUsize,
    parent: AtomicPtr<Frame>,
    /// The frame that its seat uses while this one is in use.
    next: OnceLock<Box<Frame>>,
}

impl Frame {
    /// The first of a seat's frames, with enough behind it that few programs ever allocate more.
    pub(super) fn chain() -> Self {
        let first = Self::default();
        (0..32).fold(&first, |frame, _| frame.next());
        first
    }

    #[inline]
    pub(super) fn assign(&self, waiting: Waiting, parent: Option<&Frame>) {
        self.id.store(waiting.id, Relaxed);
        self.seat.store(waiting.seat, Relaxed);
        let parent = parent.map_or(ptr::null(), ptr::from_ref);
        // Release: pairs with the Acquire in `waits`, whose caller may never have seen the parent.
        self.parent.store(parent.cast_mut(), Release);
    }

    #[inline]
    pub(super) fn next(&self) -> &Frame {
        self.next.get_or_init(Box::default)
    }

    /// The label of the tasks of this frame's scope.
    #[inline(always)]
    pub(super) fn member_label(&self) -> Label {
        Label::member(self.address())
    }

    /// The label of the second half of a join that works for `frame`.
    #[inline(always)]
    pub(super) fn half_label(frame: Option<&Frame>) -> Label {
        Label::single(frame.map_or(0, |frame| frame.address().get()))
    }

    #[inline(always)]
    fn address(&self) -> NonZeroUsize {
        NonNull::from(self).expose_provenance()
    }

    /// The frame that a label names.
    ///
    /// # Safety
    ///
    /// The label comes from a pool that lives for `'a`.
    #[inline]
    pub(super) unsafe fn of<'a>(label: Label) -> Option<&'a Frame> {
        // SAFETY: the pool's labels name its frames or nothing, and frames live as long as it does.
        unsafe { ptr::with_exposed_provenance::<Frame>(label.group()).as_ref() }
    }

    /// This frame's wait, and those that cannot end before it does.
    #[inline]
    pub(super) fn waits(&self) -> impl Iterator<Item = Waiting> {
        // SAFETY: a parent is a frame of the same pool, so it lives as long as this one.
        let parent = |frame: &&Frame| unsafe { frame.parent.load(Acquire).as_ref() };
        (iter::successors(Some(self), parent).take(REACH))
            .map(|frame| Waiting { id: frame.id.load(Relaxed), seat: frame.seat.load(Relaxed) })
    }
}
