//! Buffers that were dropped while tasks were in flight.
//!
//! A loop that makes a buffer for each step runs far ahead of its tasks. Left alone, it would take
//! fresh pages for every one, which costs many times what a pass over them does. So two things happen:
//!
//! - Once such a loop shows, its buffers are kept here, and making one first frees another whose tasks
//!   have finished. The allocator then hands the same memory back on the same thread, and no worker
//!   has to be told of anything.
//! - When those that cannot be freed take more than an [`allowance`], the submitter helps with the
//!   oldest tasks.
//!
//! The lock here is taken after the engine's, and before the vigil's.

mod allowance;
mod heap;

use super::Shared;
use crate::data::{Owner, Resource};
use allowance::Allowance;
use hairspring_core::window::{self, Goal, Host, Nanos, Pace};
use heap::{Crowd, Heap, weight};
use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

/// The most bytes that are kept. The rest are buried, as objects are.
const MOST_KEPT: u64 = 64 << 20;

/// Larger frozen data is never kept: any one queue that fell idle would hold on to it.
const SMALL_FROZEN: usize = 32 << 10;

/// A look at the window costs cache misses, so this many bytes are listed between two.
const BYTES_PER_LOOK: u64 = 32 << 10;

/// A loop is over when the queue has finished or reclaimed room this often, and made no buffer.
const PATIENCE: u8 = 2;

/// The flags are relaxed: they are only hints, and whoever acts on one takes the lock.
#[repr(align(64))]
pub(super) struct Scrap {
    is_crowded: AtomicBool,
    /// Whether there is neither a piece nor a loop.
    is_unused: AtomicBool,
    yard: Mutex<Yard>,
}

struct Yard {
    heap: Heap,
    allowance: Allowance,
    /// Zero unless a loop is under way.
    patience: u8,
}

impl Scrap {
    pub(super) fn new(threads: usize) -> Self {
        let yard =
            Yard { heap: Heap::new(threads), allowance: Allowance::new(threads), patience: 0 };
        Self { is_crowded: false.into(), is_unused: true.into(), yard: Mutex::new(yard) }
    }

    fn yard(&self) -> MutexGuard<'_, Yard> {
        self.yard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the next submission should [`thin_scrap`](Shared::thin_scrap).
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.is_crowded.load(Relaxed)
    }

    /// Frees spent buffers, and stops once they add up to `bytes`.
    fn free<'a>(&'a self, mut yard: MutexGuard<'a, Yard>, mut bytes: u64) {
        while let Some(resource) = yard.heap.take() {
            // Its marks may hold a user's error, whose destructor may drop another buffer.
            drop(yard);
            bytes = bytes.saturating_sub(weight(&resource));
            drop(resource);
            if bytes == 0 {
                return;
            }
            yard = self.yard();
        }
        self.is_unused.store(yard.heap.is_empty() && yard.patience == 0, Relaxed);
    }
}

impl Shared {
    /// `None` too in the child of a fork, where a thread that no longer exists may hold the lock.
    #[inline]
    fn yard_in_use(&self) -> Option<MutexGuard<'_, Yard>> {
        let is_unused = self.scrap.is_unused.load(Relaxed) || self.spawner.is_forked();
        (!is_unused).then(|| self.scrap.yard())
    }

    /// Frees a buffer of `queue` once the tasks submitted so far have finished.
    pub(crate) fn scrap(&self, queue: Owner, resource: Arc<Resource>) {
        self.add_scrap(resource, || self.tenant() == queue, |yard| yard.patience > 0);
    }

    /// The same for frozen data. No queue sees that being made, so dropping it trades.
    pub(crate) fn scrap_frozen(&self, resource: Arc<Resource>) {
        let is_small = resource.size() < SMALL_FROZEN;
        if is_small && let Some(yard) = self.yard_in_use() {
            self.free_about(yard, resource.size());
        }
        self.add_scrap(resource, || true, |yard| is_small && !yard.heap.is_empty());
    }

    fn add_scrap(
        &self,
        resource: Arc<Resource>,
        may_be_used: impl Fn() -> bool,
        is_wanted: impl FnOnce(&Yard) -> bool,
    ) {
        let (end, bytes, mut left) = (self.window().tail(), weight(&resource), Some(resource));
        let is_busy = || self.window().oldest().is_before(end) && !self.spawner.is_forked();
        // Devices have memory of their own, and do best with long bulks.
        if !(self.link.is_active() && self.link.is_feeding())
            && let Some(mut yard) = self.yard_in_use().or_else(|| is_busy().then(|| self.scrap.yard()))
            // Asked under the lock, as is the link's state, so that what follows a change of
            // either sees the piece.
            && may_be_used()
        {
            let may_keep = is_wanted(&yard) && !self.link.is_active();
            let Yard { heap, allowance, .. } = &mut *yard;
            let kept = left.take_if(|_| may_keep && heap.kept() + bytes <= MOST_KEPT);
            if kept.is_some() || is_busy() {
                heap.add(end, bytes, kept);
                self.scrap.is_crowded.store(heap.crowd(allowance.bytes()).is_some(), Relaxed);
                self.scrap.is_unused.store(false, Relaxed);
            }
        }
        left.into_iter().for_each(|resource| self.bury_if(&may_be_used, resource));
    }

    /// For a buffer that is about to be made: frees about as many bytes, if it can.
    #[inline]
    pub(super) fn trade_scrap(&self, bytes: usize) {
        if let Some(mut yard) = self.yard_in_use() {
            yard.patience = PATIENCE;
            self.free_about(yard, bytes);
        }
    }

    fn free_about<'a>(&'a self, mut yard: MutexGuard<'a, Yard>, bytes: usize) {
        if yard.heap.unseen().is_some_and(|it| it.max(bytes as u64) >= BYTES_PER_LOOK) {
            yard.heap.look(self);
        }
        self.scrap.free(yard, bytes as u64);
    }

    /// Frees all that is spent, unless a loop is under way. Marks do not wait for that to end.
    #[inline]
    pub(super) fn tidy_scrap(&self) {
        if let Some(mut yard) = self.yard_in_use() {
            yard.patience = yard.patience.saturating_sub(1);
            if yard.patience == 0 || self.has_failures() {
                yard.heap.look(self);
                self.scrap.free(yard, u64::MAX);
            }
        }
    }

    /// For a queue that has finished. What it has not kept would be fresh again.
    #[inline]
    pub(super) fn finish_scrap(&self) {
        if let Some(mut yard) = self.yard_in_use() {
            yard.allowance.cut_to(MOST_KEPT / 2);
        }
        self.tidy_scrap();
    }

    /// For a link that has just become active. A device may go on using a buffer after its entries.
    pub(super) fn bury_scrap(&self) {
        let mut yard = self.scrap.yard();
        self.vigil.take_in(self, yard.heap.graves());
    }

    /// For a window that its queue has left.
    #[inline]
    pub(super) fn clear_scrap(&self) {
        // A piece that another thread is listing just now is missed, but the only ones kept are
        // a loop's and small frozen data.
        if let Some(mut yard) = self.yard_in_use() {
            yard.patience = 0;
            yard.allowance.cut_to(0);
            yard.heap.look(self);
            self.scrap.free(yard, u64::MAX);
        }
    }

    /// What a submitter that cannot help has to wait for.
    #[inline]
    pub(super) fn scrap_goal(&self) -> Option<Goal> {
        let mut yard = self.scrap.is_crowded().then(|| self.yard_in_use())??;
        Some(yard.heap.look(self).crowd(allowance::MOST)?.relief)
    }

    /// Helps with published entries, if the buffers that wait for them are over the allowance.
    #[cold]
    pub(super) fn thin_scrap(&self, pace: &mut Pace) {
        self.scrap.is_crowded.store(false, Relaxed);
        while let Some(mut yard) = self.yard_in_use() {
            let allowance = yard.allowance;
            let Some(crowd) = yard.heap.look(self).crowd(allowance.bytes()) else { return };
            drop(yard);
            // One of the queue's own tasks cannot wait, and is let through.
            let Ok(seat) = self.seat_to_wait(crowd.relief) else { return };
            let began = self.now();
            let idle = self.help_or_sleep(crowd, (seat, pace), allowance.price(crowd.bytes));
            let allowance = &mut self.scrap.yard().allowance;
            match idle {
                Some(idle) => allowance.earn(idle, (self.now() - began).saturating_sub(idle)),
                None => allowance.lend(crowd.bytes),
            }
            if crowd.bytes <= allowance::MOST {
                return;
            }
        }
    }

    /// Waits for a crowd's relief, but sleeps for no more than `limit` in all. Returns how long it
    /// slept, or `None` if it gave up because the newest entry has finished.
    fn help_or_sleep(
        &self,
        crowd: Crowd,
        (seat, pace): (usize, &mut Pace),
        limit: Nanos,
    ) -> Option<Nanos> {
        let (mut slept, goal, newest) = (0, crowd.relief, Goal::Entry(self.window().tail() - 1));
        let is_futile = || crowd.bytes <= allowance::MOST && self.window().has_reached(newest);
        let awake = || is_futile() || window::is_worth_helping(self, seat, goal);
        while slept < limit && !self.help(seat, pace, goal) {
            if is_futile() {
                return None;
            }
            let began = self.now();
            self.sleep(Some(Duration::from_nanos(limit - slept)), &awake);
            slept += self.now() - began;
        }
        Some(slept.min(limit))
    }
}
