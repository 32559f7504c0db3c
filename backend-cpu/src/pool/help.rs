//! Waiting for a join or a scope, and working for it meanwhile.
//!
//! A waiter runs only tasks that its wait cannot end without, as `frame` tells. So it is never given
//! work that wants a lock it holds, and never buried under work that outlasts its wait. Each task
//! that it runs is nested in the program more deeply than the one before, so its stack grows no
//! deeper than the program's own nesting. This is leapfrogging (Wagner and Calder, 1993), made
//! transitive.
//!
//! A waiter can steal only the oldest task of a run queue, so its tasks must never be left there
//! behind others. Hence a thread keeps only tasks of the frame that it works for, or detached ones if
//! it works for none, and it runs a frame's tasks before it turns to anything else. What it spawns
//! for others goes to an inbox or to the strays.
//!
//! With nothing to do it spins, then sleeps on the pool's `helpers` eventcount. It is woken by
//! whoever ends its wait, or pushes a task that it may run.

use super::{context::Context, frame::Frame, shared::Shared};
use hairspring_core::pool::{Label, Platform, Task};

impl Context<'_> {
    /// Works for the wait `id` until `done`.
    pub(super) fn help(&self, id: usize, done: impl Fn() -> bool) {
        let (scheduler, host) = (&self.shared.scheduler, self.shared.host());
        let is_ours = |label| {
            // SAFETY: we are shown only this pool's labels.
            unsafe { Frame::of(label) }.is_some_and(|frame| frame.waits().any(|wait| wait.id == id))
        };
        loop {
            let found = host.keep_looking(|| {
                if done() {
                    return Some(None);
                }
                let stolen = scheduler
                    .steal(is_ours)
                    .taken()
                    .inspect(|_| host.note_steal(self.worker.seat()));
                stolen.or_else(|| host.strays.take(is_ours)).map(Some)
            });
            match found {
                Some(Some(task)) => task.run(),
                Some(None) => return,
                None => self
                    .sleep(|| done() || scheduler.offers(is_ours) || host.strays.offers(is_ours)),
            }
        }
    }

    fn sleep(&self, has_reason_to_wake: impl Fn() -> bool) {
        let (host, seat) = (self.shared.host(), self.worker.seat());
        let wait = self.shared.helpers.prepare(&host.desks[seat].helper);
        if has_reason_to_wake() {
            return wait.cancel();
        }
        if self.shared.process.is_forked() {
            // Unwinding would free what the missing threads' tasks have half changed.
            log::error!("a forked child waits for tasks that are running in its parent");
            std::process::abort();
        }
        wait.commit(|| host.park(seat));
    }

    /// Moves a task out of the way of those that this thread must run. With no room for it elsewhere,
    /// it runs at once if it `may_run`.
    #[cold]
    pub(super) fn evict(&self, label: Label, task: Task, may_run: bool) {
        match label {
            Label::DETACHED if may_run => self.shared.inject(0..self.shared.workers, task),
            Label::DETACHED => self.shared.defer(task),
            _ => self.shared.stray(label, task),
        }
    }

    /// Tells whoever may want it of a task that this thread has just pushed for itself.
    #[inline(always)]
    pub(super) fn announce(&self, label: Label) {
        self.shared.scheduler.notify(self.worker.seat());
        self.shared.wake_helpers(label);
    }
}

impl Shared {
    /// Wakes the sleeping waiters that may run a task with this label. A fence or push comes first.
    #[inline(always)]
    pub(super) fn wake_helpers(&self, label: Label) {
        #[cold]
        fn wake_all(shared: &Shared, label: Label) {
            // SAFETY: the label is this pool's.
            if let Some(frame) = unsafe { Frame::of(label) } {
                frame.waits().for_each(|wait| shared.wake_helper(wait.seat));
            }
        }
        if self.helpers.has_waiters() {
            wake_all(self, label);
        }
    }

    /// Wakes the waiter at `seat`, if it sleeps. A `SeqCst` fence comes first.
    #[inline]
    pub(super) fn wake_helper(&self, seat: usize) {
        if self.helpers.has_waiters() && self.helpers.notify(&self.host().desks[seat].helper) {
            self.host().unpark(seat);
        }
    }
}
