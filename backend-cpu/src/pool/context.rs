//! What a thread knows while it has a seat.

use super::{
    frame::{Frame, Waiting},
    shared::{Shared, Worker},
};
use crate::trace::Trace;
use std::{cell::Cell, iter, ptr};

thread_local! {
    /// This thread's innermost context, which lives in a call of `enter` further up its stack.
    static CURRENT: Cell<*const Context<'static>> = const { Cell::new(ptr::null()) };
}

/// A thread in a seat. Tasks of joins and scopes always run in their own pool's innermost context.
#[derive(Debug)]
pub(super) struct Context<'a> {
    pub(super) shared: &'a Shared,
    pub(super) worker: Worker<'a>,
    /// The wait that the running code works for.
    pub(super) frame: Cell<Option<&'a Frame>>,
    /// Counts that this thread holds in the scope of `frame`, without tasks to go with them.
    pub(super) credits: Cell<usize>,
    /// The pool's, where a task finds it with one load.
    pub(super) trace: Option<&'static Trace>,
    /// The first frame of this seat that is not in use.
    spare: Cell<&'a Frame>,
    outer: *const Context<'static>,
}

impl<'a> Context<'a> {
    /// Runs `body` with the calling thread in `worker`'s seat.
    #[inline]
    pub(super) fn enter<R>(
        shared: &'a Shared,
        worker: Worker<'a>,
        body: impl FnOnce(&Self) -> R,
    ) -> R {
        struct Leave(*const Context<'static>);
        impl Drop for Leave {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }

        let context = Self {
            shared,
            frame: Cell::new(None),
            credits: Cell::new(0),
            trace: shared.host().trace,
            spare: Cell::new(&shared.host().desks[worker.seat()].frames),
            worker,
            outer: CURRENT.get(),
        };
        let _leave = Leave(CURRENT.replace(ptr::from_ref(&context).cast()));
        body(&context)
    }

    /// The calling thread's innermost context.
    ///
    /// # Safety
    ///
    /// The reference is not kept past the caller's return, and is given only frames of its own pool.
    #[inline(always)]
    pub(super) unsafe fn innermost() -> Option<&'a Self> {
        // SAFETY: the context lives further up this thread's stack.
        unsafe { CURRENT.get().cast::<Self>().as_ref() }
    }

    /// Calls `body` with the calling thread's innermost context, if that is in `shared`.
    #[inline(always)]
    pub(super) fn with<R>(shared: &'a Shared, body: impl FnOnce(Option<&Self>) -> R) -> R {
        // SAFETY: `body` cannot keep the reference, and knows which pool it belongs to.
        body(unsafe { Self::innermost() }.filter(|context| ptr::eq(context.shared, shared)))
    }

    /// A `wanted` seat of `shared` that the calling thread holds. It holds several if it
    /// has come back through another pool.
    #[inline]
    pub(super) fn find_seat(shared: &Shared, wanted: impl Fn(usize) -> bool) -> Option<usize> {
        // SAFETY: each of these contexts lives further up this thread's stack.
        let (innermost, outer) =
            unsafe { (Context::innermost(), |c: &&Context<'_>| c.outer.as_ref()) };
        iter::successors(innermost, outer)
            .filter(|context| ptr::eq(context.shared, shared))
            .map(|context| context.worker.seat())
            .find(|&seat| wanted(seat))
    }

    /// Makes a frame for `waiting` below `parent`, to be used until it is popped.
    #[inline]
    pub(super) fn push_frame(&self, waiting: Waiting, parent: Option<&Frame>) -> &'a Frame {
        let frame = self.spare.get();
        frame.assign(waiting, parent);
        self.spare.set(frame.next());
        frame
    }

    /// Frees the last frame that was pushed.
    #[inline]
    pub(super) fn pop_frame(&self, frame: &'a Frame) {
        self.spare.set(frame);
    }

    /// Runs `body`, which must not unwind, as work for `frame`.
    #[inline]
    pub(super) fn working_for<R>(&self, frame: &'a Frame, body: impl FnOnce() -> R) -> R {
        let outer = self.frame.replace(Some(frame));
        let result = body();
        self.frame.set(outer);
        result
    }

    /// Whether the running code works directly for `frame`.
    #[inline(always)]
    pub(super) fn works_for(&self, frame: &Frame) -> bool {
        (self.frame.get()).is_some_and(|current| ptr::eq(current, frame))
    }
}
