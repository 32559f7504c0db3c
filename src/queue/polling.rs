//! Waiting for a window as a future does.

use super::Shared;
use crate::Result;
use hairspring_core::window::{Goal, Host};
use std::{
    task::{Context, Poll},
    time::Duration,
};

/// How long a future waits for a worker before it gives up its thread. That is about what it costs
/// to put the thread to sleep and wake it.
const LINGER: Duration = Duration::from_micros(10);

impl Shared {
    pub(super) fn poll(&self, goal: Goal, cx: &mut Context<'_>) -> Poll<Result> {
        if !self.is_inside_waker() {
            self.seat_to_wait(goal)?;
            let is_done = || self.window().has_reached(goal);
            // Only one of a queue's futures spins, however many are polled in a row.
            if !is_done() && !self.vigil.has_wakers() {
                self.spawner.linger(LINGER, is_done);
            }
        }
        if self.vigil.has_reached_or_wake(self, goal, cx.waker()) {
            Poll::Ready(Ok(()))
        } else {
            Poll::Pending
        }
    }

    /// Waits for the destructors of an idle window.
    pub(super) fn poll_drained(&self, cx: &mut Context<'_>) -> Poll<()> {
        if self.vigil.is_drained_or_wake(cx.waker()) { Poll::Ready(()) } else { Poll::Pending }
    }
}
