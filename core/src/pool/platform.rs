//! What the scheduler asks of its surroundings.

use super::Task;

/// How workers sleep and wake. Only `park` and `unpark` have to be written.
pub trait Platform {
    /// Puts the worker at `seat` to sleep: `wfe`, say, or a futex.
    ///
    /// It may return for no reason. It must return if [`unpark`](Self::unpark) has been called for
    /// this seat since it last returned.
    fn park(&self, seat: usize);

    /// Wakes the worker at `seat`. Called wherever tasks are pushed, so also in interrupts.
    fn unpark(&self, seat: usize);

    /// Calls `look` until it finds something, for a bounded time. By default it is called once.
    #[inline]
    fn spin<T>(&self, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        look()
    }

    /// Hears that the worker at `seat` has just taken tasks from another seat.
    #[inline(always)]
    fn note_steal(&self, _seat: usize) {}

    /// Whether [`take_backlog`](Self::take_backlog) has anything to give.
    #[inline]
    fn has_backlog(&self) -> bool {
        false
    }

    /// Takes a task that the platform keeps outside the run queues. Such tasks run after those that
    /// were queued before them. Whoever adds one fences, then calls
    /// [`Scheduler::notify`](super::Scheduler::notify).
    #[inline]
    fn take_backlog(&self) -> Option<Task> {
        None
    }
}
