//! Turning closures into tasks, and what becomes of their panics.

use super::context::Context;
use crate::trace::{Label, Slice, Trace, traced};
use hairspring_core::pool::Task;
use std::{
    any::{Any, type_name},
    mem,
    panic::{self, AssertUnwindSafe},
    thread,
};

/// What a panic carries.
pub(super) type Payload = Box<dyn Any + Send>;

/// A task for a closure of any size. One that does not fit is boxed.
///
/// # Safety
///
/// The task is not run or dropped after the closure's borrows end.
#[inline(always)]
pub(super) unsafe fn borrowing<F: FnOnce() + Send>(closure: F) -> Task {
    // SAFETY: the closure fits, or else its box does. The caller answers for the borrows.
    unsafe {
        if Task::fits::<F>() {
            Task::new_unchecked(closure)
        } else {
            Task::new_unchecked(Box::new(closure))
        }
    }
}

/// A task that nobody waits for, whose panic is logged.
#[inline(always)]
pub(super) fn detached<F: FnOnce() + Send + 'static>(closure: F) -> Task {
    let run = move || {
        // SAFETY: we keep the context only for this line, and give it no frame.
        let outcome = match unsafe { Context::innermost() }.and_then(|context| context.trace) {
            None => catch(closure),
            Some(trace) => traced_as::<F, _>(trace, || catch(closure)),
        };
        outcome.unwrap_or_else(log_unseen);
    };
    // SAFETY: the closure borrows nothing.
    unsafe { borrowing(run) }
}

/// Runs a task that was spawned as an `F`. It is a path apart, so that the usual one calls nothing.
#[cold]
#[inline(never)]
pub(super) fn traced_as<F, R>(trace: &'static Trace, run: impl FnOnce() -> R) -> R {
    traced(Some(trace), || Slice::new("pool", Label::Closure(type_name::<F>())), run)
}

/// Catches a panic, for the caller to pass on or log. Nobody carries on with the closure's state
/// unaware, so it need not be `UnwindSafe`.
#[inline(always)]
pub(super) fn catch<R>(closure: impl FnOnce() -> R) -> thread::Result<R> {
    panic::catch_unwind(AssertUnwindSafe(closure))
}

/// Logs a panic that will reach no waiter.
#[cold]
pub(super) fn log_unseen(payload: Payload) {
    // The logger and the payload's destructor are the user's code, and may panic in turn.
    let logged = catch(move || {
        let message = (payload.downcast_ref::<&str>().copied())
            .or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        let message = message.unwrap_or("no message");
        log::error!("a task panicked, and no waiter will see it: {message}");
    });
    logged.unwrap_or_else(|again| mem::forget(catch(move || drop(again))));
}
