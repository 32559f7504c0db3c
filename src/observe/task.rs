//! Showing a task, and its parts, on the threads that run them.

use super::{Slice, Trace, now, traced};
use crate::{name::Name, queue::Shared};
use hairspring_core::{backend::Team, window::Turn};
use hairspring_cpu::trace::Label;
use std::cell::Cell;

thread_local! {
    /// The last traced task that this thread has begun.
    static RUNNING: Cell<Label> = const { Cell::new(Label::Text("")) };
}

/// Notes that this thread is about to run a traced task, and gives the time.
#[cold]
#[inline(never)]
pub(crate) fn begin_task(name: Name) -> u64 {
    RUNNING.set(name.into());
    now()
}

#[cold]
#[inline(never)]
pub(crate) fn end_task(trace: &'static Trace, name: Name, start: u64) {
    trace.add(Slice::new("task", name), start);
}

/// The team at a task's turn.
pub(crate) struct Traced<'a>(pub(crate) &'a Turn<'a, Shared>);

impl Traced<'_> {
    #[cold]
    fn trace_each(&self, trace: &'static Trace, parts: usize, body: &(dyn Fn(usize) + Sync)) {
        let task = RUNNING.get();
        self.0.for_each(parts, &|part| {
            let slice = || Slice::new("chunk", task).with("chunk", part).with("of", parts);
            traced(Some(trace), slice, || body(part));
        });
    }
}

impl Team for Traced<'_> {
    #[inline]
    fn threads(&self) -> usize {
        self.0.threads()
    }

    #[inline]
    fn for_each(&self, parts: usize, body: &(dyn Fn(usize) + Sync)) {
        match self.0.host.trace {
            Some(trace) if parts > 1 => self.trace_each(trace, parts, body),
            _ => self.0.for_each(parts, body),
        }
    }
}
