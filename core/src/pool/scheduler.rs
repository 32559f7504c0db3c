//! What workers share: their seats, and the rule for waking them.
//!
//! A worker is *busy*, *searching* or *asleep*. The invariant: while a task waits and a worker
//! sleeps, some worker is searching or has been woken.
//!
//! - Whoever pushes a task fences, and wakes a sleeper unless somebody is searching.
//! - Whoever stops searching says so, fences, and looks at every queue once more. If a task is
//!   there, a worker that meant to sleep stays up, and one that has other things to do acts as if
//!   it had pushed that task.
//!
//! Of a pusher and a searcher that stops, one sees the other, by the order of their fences. Waking
//! a sleeper for every task would be simpler, but a trickle of tasks would then cost a system call
//! each, while a spinning worker stood by.

use super::{Barrier, EventCount, Label, Platform, RunQueue, Steal, Task, Waiter, Worker};
use crate::sync::{
    AtomicUsize,
    Ordering::{Relaxed, SeqCst},
    Padded, const_fn, fence, fence_after_rmw,
};

/// The place of one worker, with room for `OWN` tasks of its own and `N` from others.
///
/// The sizes are as for a [`RunQueue`].
#[derive(Debug)]
#[repr(C)]
pub struct Seat<const N: usize, const OWN: usize = N> {
    pub(super) queue: RunQueue<N, OWN>,
    pub(super) waiter: Waiter,
}

impl<const N: usize, const OWN: usize> Seat<N, OWN> {
    const_fn! {
        /// An empty seat.
        pub fn new() -> Self {
            Self::with_barrier(None)
        }
    }

    const_fn! {
        /// An empty seat, whose worker a [`Barrier`] spares most fences.
        pub fn with_barrier(barrier: Option<Barrier>) -> Self {
            Self {
                queue: RunQueue::new(barrier),
                waiter: Waiter::new(),
            }
        }
    }
}

impl<const N: usize, const OWN: usize> Default for Seat<N, OWN> {
    fn default() -> Self {
        Self::new()
    }
}

/// A work-stealing scheduler on platform `P`. `S` holds its [`Seat`]s: an array, or a boxed slice.
#[derive(Debug)]
// Fields in order, here and within: small cores reach only short offsets in one instruction.
#[repr(C)]
pub struct Scheduler<P, S, const N: usize, const OWN: usize = N> {
    pub(super) sleepers: Padded<EventCount>,
    /// The number of workers that are searching. Each changes it; pushers read it, if anyone sleeps.
    pub(super) searching: Padded<AtomicUsize>,
    platform: P,
    seats: S,
}

impl<P: Platform, S: AsRef<[Seat<N, OWN>]>, const N: usize, const OWN: usize>
    Scheduler<P, S, N, OWN>
{
    const_fn! {
        /// A scheduler with no tasks, and nobody in its seats.
        pub fn new(platform: P, seats: S) -> Self {
            Self {
                sleepers: Padded::new(EventCount::new()),
                searching: Padded::new(AtomicUsize::new(0)),
                platform,
                seats,
            }
        }
    }

    /// The platform that it was made with.
    #[inline(always)]
    pub fn platform(&self) -> &P {
        &self.platform
    }

    #[inline(always)]
    pub(super) fn seats(&self) -> &[Seat<N, OWN>] {
        self.seats.as_ref()
    }

    /// Takes a seat until the worker is dropped. `None` if it is taken, or there is no such seat.
    #[inline]
    pub fn worker(&self, seat: usize) -> Option<Worker<'_, P, S, N, OWN>> {
        Worker::new(self, seat)
    }

    /// Queues a task at a seat and wakes a worker, from any thread or interrupt. It never waits and
    /// never runs a task. The task comes back if the seat is full, or there is no such seat.
    #[inline(always)]
    pub fn push(&self, seat: usize, task: Task) -> Result<(), Task> {
        let Some(Seat { queue, .. }) = self.seats().get(seat) else {
            return Err(task);
        };
        // The fence pairs with that in `EventCount::prepare`: a worker on its way to sleep sees the
        // task, or we see that worker.
        if let Some(barrier) = queue.barrier() {
            // On x86 the claim's compare-and-swap is that fence, but the task is written after it.
            // A worker that sees the claim alone goes through the heavy barrier, in `has_work`.
            queue.inbox.push_with(task, fence_after_rmw)?;
            barrier.light();
        } else {
            queue.push(task)?;
            fence(SeqCst);
        }
        self.notify(seat);
        Ok(())
    }

    /// Sees to it that a worker looks for a new task; the one at `seat`, or soon after, if one has
    /// to be woken. A `SeqCst` fence or an [`Owner`](super::Owner)'s push must come before.
    #[inline(always)]
    pub fn notify(&self, seat: usize) {
        if self.sleepers.has_waiters() {
            self.wake_one(seat);
        }
    }

    #[cold]
    fn wake_one(&self, first: usize) {
        if self.searching.load(Relaxed) == 0 {
            let seats = self.seats();
            let in_turn = (0..seats.len()).filter_map(|step| {
                let index = first.min(seats.len()) + step;
                let seat = index.checked_sub(seats.len()).unwrap_or(index);
                Some((seat, &seats.get(seat)?.waiter))
            });
            (self.sleepers).notify_one(in_turn, |seat| self.platform.unpark(seat));
        }
    }

    /// Wakes every worker, so that each checks whether it should stop.
    pub fn notify_all(&self) {
        fence(SeqCst);
        (self.sleepers).notify_all(self.waiters(), |seat| self.platform.unpark(seat));
    }

    fn waiters(&self) -> impl Iterator<Item = (usize, &Waiter)> {
        self.seats().iter().map(|seat| &seat.waiter).enumerate()
    }

    /// Whether a task is waiting. One that is still being pushed may be missed, but its pusher then
    /// sees all that the caller did before its last `SeqCst` fence.
    pub fn has_work(&self) -> bool {
        let ready = |Seat { queue, .. }: &Seat<N, OWN>| {
            if queue.deque.len() > 0 || queue.inbox.is_ready() {
                return true;
            }
            // Spinning on a half-written slot could keep its writer from ever running again.
            let Some(barrier) = queue.barrier().filter(|_| !queue.inbox.is_empty()) else {
                return false;
            };
            !barrier.heavy_unless(|| queue.inbox.is_ready()) || queue.inbox.is_ready()
        };
        self.seats().iter().any(ready) || self.platform.has_backlog()
    }

    /// Whether a seat has tasks queued.
    #[inline]
    pub fn has_work_at(&self, seat: usize) -> bool {
        (self.seats().get(seat)).is_some_and(|seat| !seat.queue.is_empty())
    }

    /// Whether the oldest task that some worker pushed for itself seems to be `wanted`.
    pub fn offers(&self, wanted: impl Fn(Label) -> bool) -> bool {
        (self.seats().iter()).any(|seat| seat.queue.deque.offers(&wanted))
    }

    /// Takes one `wanted` task from any seat, with no need for a seat of one's own.
    ///
    /// `wanted` may be shown the labels of tasks that are gone.
    pub fn steal(&self, wanted: impl Fn(Label) -> bool) -> Steal {
        let mut outcome = Steal::Empty;
        for seat in self.seats() {
            match seat.queue.steal(&wanted) {
                Steal::Taken(task) => return Steal::Taken(task),
                Steal::Lost => outcome = Steal::Lost,
                Steal::Empty => {}
            }
        }
        outcome
    }
}
