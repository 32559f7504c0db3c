//! The worker loop: own queue, steal, spin, park.
//!
//! The rule for sleeping and waking is in `scheduler`.

use super::{
    Owner, Platform, Scheduler, Seat, Steal, Task, Wait, run_queue::BATCH, victims::Victims,
};
use crate::sync::{
    Ordering::{Relaxed, SeqCst},
    fence, fence_after_rmw,
};
use core::{
    cell::Cell,
    convert::Infallible,
    future::poll_fn,
    ops::Range,
    task::{Poll, Waker},
};

/// The fewest tasks in a round. Between rounds, tasks that newer ones keep overtaking get a turn.
const ROUND: usize = 32;

/// The holder of a seat. It stays with one thread.
#[derive(Debug)]
pub struct Worker<'a, P, S, const N: usize, const OWN: usize = N> {
    scheduler: &'a Scheduler<P, S, N, OWN>,
    seat: &'a Seat<N, OWN>,
    index: usize,
    owner: Owner<'a, OWN>,
    partition: Range<usize>,
    victims: Victims,
    /// The tasks left in this round.
    round: Cell<usize>,
    /// Whether the inbox and the backlog had tasks when this round began.
    overdue: Cell<[bool; 2]>,
}

impl<'a, P: Platform, S: AsRef<[Seat<N, OWN>]>, const N: usize, const OWN: usize>
    Worker<'a, P, S, N, OWN>
{
    #[inline]
    pub(super) fn new(scheduler: &'a Scheduler<P, S, N, OWN>, index: usize) -> Option<Self> {
        let seat = scheduler.seats().get(index)?;
        Some(Self {
            scheduler,
            seat,
            index,
            owner: seat.queue.owner()?,
            partition: 0..0,
            victims: Victims::new(index),
            round: Cell::new(ROUND),
            overdue: Cell::new([false; 2]),
        })
    }

    /// Makes this worker steal from `seats` before it tries the others.
    #[must_use]
    pub fn in_partition(mut self, seats: Range<usize>) -> Self {
        self.partition = seats;
        self
    }

    /// The index of its seat.
    #[inline(always)]
    pub fn seat(&self) -> usize {
        self.index
    }

    /// Its end of its run queue. After a push, call [`Scheduler::notify`].
    #[inline(always)]
    pub fn queue(&self) -> &Owner<'a, OWN> {
        &self.owner
    }

    /// Runs tasks, and sleeps when there are none, until `stop` says so.
    ///
    /// `stop` is asked between tasks and before sleeping. Whoever makes it true calls
    /// [`Scheduler::notify_all`].
    pub fn run(&self, stop: impl Fn() -> bool) {
        while !stop() {
            if !self.run_one()
                && let Some(task) = self.wait_for(&stop, || self.find())
            {
                task.run();
            }
        }
    }

    /// Works as a future inside another executor, to which it yields after each round of tasks.
    ///
    /// It never parks. It gives its waker to `register` instead, and [`Platform::unpark`] must wake
    /// the last waker so given. Dropping it leaves the waiting tasks to the other workers.
    pub async fn run_async(&self, mut register: impl FnMut(&Waker)) -> Infallible {
        // Dropped after `asleep`, when no more notifications can come to us.
        let _pass_on = OnDrop(|| {
            // Pairs with a pusher's fence: it sees that we no longer wait, or we see its task.
            fence(SeqCst);
            self.wake_for_the_rest();
        });
        let mut asleep: Option<Wait<'_>> = None;
        poll_fn(|context| {
            register(context.waker());
            if asleep.as_ref().is_some_and(|wait| !wait.is_notified()) {
                return Poll::Pending;
            }
            if asleep.take().is_some() {
                // We may be the one worker that was woken for many tasks.
                let task = self.find();
                fence(SeqCst);
                self.wake_for_the_rest();
                task.into_iter().for_each(Task::run);
            }
            if !(0..ROUND).all(|_| self.run_one()) {
                asleep = Some(self.scheduler.sleepers.prepare(&self.seat.waiter));
            }
            if asleep.is_none() || self.scheduler.has_work() {
                // Notifying ourselves brings us back by the path of a worker that was woken.
                let _ = self.scheduler.sleepers.notify(&self.seat.waiter);
                context.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await
    }

    /// Runs one task, if one can be had at once.
    #[inline(always)]
    pub fn run_one(&self) -> bool {
        let left = self.round.get();
        self.round.set(left.wrapping_sub(1));
        if left == 0 && self.end_round() {
            return true;
        }
        if let Some(task) = self.owner.pop() {
            task.run();
            return true;
        }
        BATCH == 1 && self.seat.queue.inbox.run_oldest() || self.run_found()
    }

    #[inline(never)]
    fn run_found(&self) -> bool {
        self.find().map(Task::run).is_some()
    }

    /// Gives a turn to what has waited for a whole round, which is long enough for every task that
    /// was queued here when it began. Returns whether anything ran.
    #[cold]
    fn end_round(&self) -> bool {
        let (queue, platform) = (&self.seat.queue, self.scheduler.platform());
        let [inbox, backlog] = self.overdue.get();
        let mut ran = inbox && queue.inbox.run_oldest();
        if backlog && let Some(task) = platform.take_backlog() {
            task.run();
            ran = true;
        }
        self.overdue.set([queue.inbox.is_ready(), platform.has_backlog()]);
        self.round.set(queue.len().max(ROUND));
        ran
    }

    /// Takes a task from our inbox, our partition, any other seat or the backlog, in that order.
    #[inline(never)]
    fn find(&self) -> Option<Task> {
        if let Some(task) = self.take(|| self.seat.queue.take_half_of_inbox(&self.owner)) {
            return Some(task);
        }
        let seats = self.scheduler.seats();
        let first_circle = usize::from(self.partition.is_empty());
        let circles = [self.partition.clone(), 0..seats.len()];
        for circle in circles[first_circle..].iter().filter(|_| seats.len() > 1) {
            for victim in self.victims.tour(seats.len()) {
                if victim != self.index
                    && circle.contains(&victim)
                    && let Some(Seat { queue, .. }) = seats.get(victim)
                    && let Some(task) = self.take(|| queue.steal_half(&self.owner))
                {
                    self.scheduler.platform().note_steal(self.index);
                    return Some(task);
                }
            }
        }
        let task = self.scheduler.platform().take_backlog()?;
        self.overdue.set([false; 2]);
        Some(task)
    }

    /// Gets a task from `source`, which may push others on our queue.
    #[inline(always)]
    fn take(&self, source: impl FnOnce() -> Steal) -> Option<Task> {
        let mark = self.owner.mark();
        let task = source().taken()?;
        if OWN > 0 && self.owner.pushed_since(mark) > 0 {
            // Those tasks were in no queue for a moment, and a worker may have gone to sleep.
            self.scheduler.notify(self.index);
        }
        Some(task)
    }

    /// Spins and then sleeps, until a task is waiting or `stop` says so. Runs nothing.
    pub fn wait(&self, stop: impl Fn() -> bool) {
        self.wait_for(stop, || self.scheduler.has_work().then_some(()));
    }

    fn wait_for<T>(&self, stop: impl Fn() -> bool, look: impl Fn() -> Option<T>) -> Option<T> {
        let scheduler = self.scheduler;
        loop {
            scheduler.searching.fetch_add(1, Relaxed);
            // It ends the search also if `stop` unwinds.
            let search = OnDrop(|| {
                scheduler.searching.fetch_sub(1, SeqCst);
                // Pairs with a pusher's fence: it sees that we have stopped, or we see its task.
                fence_after_rmw();
                self.wake_for_the_rest();
            });
            if let Some(found) = scheduler.platform().spin(|| match look() {
                None if !stop() => None,
                found => Some(found),
            }) {
                return found;
            }
            core::mem::forget(search);
            scheduler.searching.fetch_sub(1, SeqCst);
            let wait = scheduler.sleepers.prepare(&self.seat.waiter);
            if stop() || scheduler.has_work() {
                wait.cancel();
            } else {
                wait.commit(|| scheduler.platform().park(self.index));
            }
        }
    }

    /// Acts as if we had pushed the tasks that still wait. A `SeqCst` fence comes first.
    #[inline]
    fn wake_for_the_rest(&self) {
        let scheduler = self.scheduler;
        if scheduler.sleepers.has_waiters() && scheduler.has_work() {
            scheduler.notify(self.index);
        }
    }
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
