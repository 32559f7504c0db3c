//! Buffers that were dropped while tasks were in flight.
//!
//! A loop that makes a buffer for each step runs far ahead of its tasks. Left alone, it would take
//! fresh pages for every one, which costs many times what a pass over them does. So two things happen:
//!
//! - Once such a loop shows, its buffers are kept here, and making one first frees another whose tasks
//!   have finished. The allocator then hands the same memory back on the same thread, and no worker
//!   has to be told of anything.
//! - When those that cannot be freed take more than an *allowance*, the submitter helps with the oldest
//!   tasks. If that leaves it idle, there may be more to run further on. So idle time raises the
//!   allowance, by less fresh memory than that time would have paid for. If even the newest entry has
//!   finished, an old one is holding up all the buffers, and the allowance doubles at once.

use super::Shared;
use crate::data::{Owner, Resource};
use hairspring_core::{
    prefetch,
    window::{self, Goal, Host, Nanos, Pace, Seq},
};
use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

/// The most bytes that are kept. The rest are buried, as objects are.
const MOST_KEPT: u64 = 64 << 20;

/// A look at the window costs cache misses, so this many bytes are listed between two.
const BYTES_PER_LOOK: u64 = 32 << 10;

/// A loop is over when the queue has finished or reclaimed room this often, and made no buffer.
const PATIENCE: u8 = 2;

/// The least allowance, for each thread: a part of its cache.
const LEAST_ALLOWANCE: u64 = 256 << 10;
const MOST_ALLOWANCE: u64 = 1 << 30;

/// This many buffers for each thread are always allowed, whatever their size.
const ALWAYS_ALLOWED: usize = 2;

/// What a byte of allowance costs in idle time. Fresh pages cost about a tenth of that.
const NANOS_PER_BYTE: Nanos = 8;

/// A submitter that helps for more than this many times as long as it idles loses allowance again.
const BUSY_PER_IDLE: Nanos = 16;

/// The flags are relaxed: they are hints, written under the lock, and whoever acts on one takes that.
#[repr(align(64))]
pub(super) struct Scrap {
    is_crowded: AtomicBool,
    /// Whether there is neither a piece nor a loop.
    is_unused: AtomicBool,
    heap: Mutex<Heap>,
}

#[derive(Default)]
struct Heap {
    /// Oldest first.
    pieces: VecDeque<Piece>,
    /// How many of the first were out of use at the last look.
    spent: usize,
    /// The bytes of all that have ever been listed, now and at that look.
    total: u64,
    looked_at: u64,
    /// The bytes of those whose resources are here.
    kept: u64,
    /// Zero unless a loop is under way.
    patience: u8,
    /// What the allowance is above the least.
    earned: u64,
    threads: usize,
}

struct Piece {
    /// The entries from this one on do not use it.
    end: Seq,
    /// The heap's total, before this was added to it.
    before: u64,
    /// `None` if it has been buried, and only counts towards the allowance.
    resource: Option<Arc<Resource>>,
}

/// Too many bytes that cannot be freed yet, and what would free the oldest quarter of the buffers.
#[derive(Clone, Copy)]
struct Crowd {
    bytes: u64,
    relief: Goal,
}

fn weight(resource: &Resource) -> u64 {
    (size_of::<Resource>() + resource.size()) as u64
}

/// Asks for the first page of an allocation, with the allocator's own words round it.
fn fetch(start: *const u8, len: usize) {
    let lines = (0..len.min(4096) + 2 * prefetch::LINE).step_by(prefetch::LINE);
    lines.for_each(|at| prefetch::to_write(start.wrapping_sub(prefetch::LINE).wrapping_add(at)));
}

impl Heap {
    fn allowance(&self) -> u64 {
        MOST_ALLOWANCE.min(LEAST_ALLOWANCE * self.threads as u64 + self.earned)
    }

    fn add(&mut self, end: Seq, bytes: u64, resource: Option<Arc<Resource>>) {
        // Another thread may have read a later tail, and the list has to stay in order.
        let end = self.pieces.back().map_or(end, |last| last.end.or_later(end));
        self.kept += if resource.is_some() { bytes } else { 0 };
        self.pieces.push_back(Piece { end, before: self.total, resource });
        self.total += bytes;
    }

    fn look(&mut self, queue: &Shared) -> &mut Self {
        let oldest = window::retire(queue);
        self.spent = self.pieces.partition_point(|piece| !oldest.is_before(piece.end));
        self.looked_at = self.total;
        self
    }

    /// The pieces that are not known to be spent, if they take over `limit`.
    fn crowd(&self, limit: u64) -> Option<Crowd> {
        let count = self.pieces.len() - self.spent;
        let bytes = self.total - self.pieces.get(self.spent)?.before;
        let relief = || Goal::Before(self.pieces[self.spent + count / 4].end);
        (count > ALWAYS_ALLOWED * self.threads && bytes > limit)
            .then(|| Crowd { bytes, relief: relief() })
    }

    /// Workers have used the next to be freed, and their memory is about to be written here. The
    /// elements of one are found through lines that were asked for two turns earlier.
    fn prefetch(&self) {
        let spent = |index| self.pieces.range(..self.spent).nth(index)?.resource.as_ref();
        spent(3).inspect(|later| fetch(Arc::as_ptr(later).cast(), size_of::<Resource>()));
        spent(1).inspect(|next| fetch(next.elements::<u8>().as_ptr().cast(), next.size()));
    }

    /// Takes out the oldest resource, if it is spent.
    fn take(&mut self) -> Option<Arc<Resource>> {
        loop {
            self.spent = self.spent.checked_sub(1)?;
            if let Some(resource) = self.pieces.pop_front()?.resource {
                self.kept -= weight(&resource);
                self.prefetch();
                return Some(resource);
            }
        }
    }
}

impl Scrap {
    pub(super) fn new(threads: usize) -> Self {
        let heap = Mutex::new(Heap { threads, ..Heap::default() });
        Self { is_crowded: false.into(), is_unused: true.into(), heap }
    }

    fn heap(&self) -> MutexGuard<'_, Heap> {
        self.heap.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the next submission should [`thin_scrap`](Shared::thin_scrap).
    #[inline]
    pub(super) fn is_crowded(&self) -> bool {
        self.is_crowded.load(Ordering::Relaxed)
    }

    /// Frees spent buffers, and stops once they add up to `bytes`.
    fn free<'a>(&'a self, mut heap: MutexGuard<'a, Heap>, mut bytes: u64) {
        while let Some(resource) = heap.take() {
            // Its marks may hold a user's error, whose destructor may drop another buffer.
            drop(heap);
            bytes = bytes.saturating_sub(weight(&resource));
            drop(resource);
            if bytes == 0 {
                return;
            }
            heap = self.heap();
        }
        self.is_unused.store(heap.pieces.is_empty() && heap.patience == 0, Ordering::Relaxed);
    }
}

impl Shared {
    /// `None` too in the child of a fork, where a thread that no longer exists may hold the lock.
    #[inline]
    fn scrap_in_use(&self) -> Option<MutexGuard<'_, Heap>> {
        let is_unused = self.scrap.is_unused.load(Ordering::Relaxed) || self.spawner.is_forked();
        (!is_unused).then(|| self.scrap.heap())
    }

    /// Frees a buffer once the tasks submitted so far have finished. Only those of `queue` can use it,
    /// or with none, those of any.
    pub(crate) fn scrap(&self, queue: Option<Owner>, resource: Arc<Resource>) {
        let may_be_used = || queue.is_none_or(|queue| self.tenant() == queue);
        let (end, bytes, mut left) = (self.window().tail(), weight(&resource), Some(resource));
        let is_busy = || self.window().oldest().is_before(end) && !self.spawner.is_forked();
        let heap = || self.scrap_in_use().or_else(|| is_busy().then(|| self.scrap.heap()));
        // Devices have memory of their own, and do best with long bulks.
        if !(self.link.is_active() && self.link.is_feeding())
            && let Some(mut heap) = heap()
            // Asked under the lock, so the `clear_scrap` or `bury_scrap` after a change misses nothing.
            && may_be_used()
        {
            let may_keep = queue.is_some() && !self.link.is_active();
            let kept =
                left.take_if(|_| may_keep && heap.patience > 0 && heap.kept + bytes <= MOST_KEPT);
            if kept.is_some() || is_busy() {
                heap.add(end, bytes, kept);
                self.scrap.is_unused.store(false, Ordering::Relaxed);
                self.scrap
                    .is_crowded
                    .store(heap.crowd(heap.allowance()).is_some(), Ordering::Relaxed);
            }
        }
        left.into_iter().for_each(|resource| self.bury_if(may_be_used, resource));
    }

    /// For a buffer that is about to be made: frees about as many bytes, if it can.
    #[inline]
    pub(super) fn trade_scrap(&self, bytes: usize) {
        if let Some(mut heap) = self.scrap_in_use() {
            heap.patience = PATIENCE;
            if heap.spent == 0 && (heap.total - heap.looked_at).max(bytes as u64) >= BYTES_PER_LOOK
            {
                heap.look(self);
            }
            self.scrap.free(heap, bytes as u64);
        }
    }

    /// Frees all that is spent, unless a loop is under way. Marks do not wait for that to end.
    #[inline]
    pub(super) fn tidy_scrap(&self) {
        if let Some(mut heap) = self.scrap_in_use() {
            heap.patience = heap.patience.saturating_sub(1);
            if heap.patience == 0 || self.has_failures() {
                heap.look(self);
                self.scrap.free(heap, u64::MAX);
            }
        }
    }

    /// For a queue that has finished. What it has not kept would be fresh again.
    #[inline]
    pub(super) fn finish_scrap(&self) {
        self.scrap_in_use()
            .iter_mut()
            .for_each(|heap| heap.earned = heap.earned.min(MOST_KEPT / 2));
        self.tidy_scrap();
    }

    /// For a link that has just become active. A device may go on using a buffer after its entries.
    pub(super) fn bury_scrap(&self) {
        let mut heap = self.scrap.heap();
        heap.kept = 0;
        let grave = |piece: &mut Piece| Some((piece.end, Box::new(piece.resource.take()?) as _));
        self.vigil.take_in(self, heap.pieces.iter_mut().filter_map(grave));
    }

    /// For a window that its queue has left.
    pub(super) fn clear_scrap(&self) {
        let mut heap = self.scrap.heap();
        (heap.patience, heap.earned) = (0, 0);
        if !heap.pieces.is_empty() {
            heap.look(self);
        }
        self.scrap.free(heap, u64::MAX);
    }

    /// What a submitter that cannot help has to wait for.
    #[inline]
    pub(super) fn scrap_goal(&self) -> Option<Goal> {
        let mut heap = self.scrap.is_crowded().then(|| self.scrap_in_use())??;
        Some(heap.look(self).crowd(MOST_ALLOWANCE)?.relief)
    }

    /// Helps with published entries, until the buffers that wait for them are within the allowance.
    #[cold]
    pub(super) fn thin_scrap(&self, pace: &mut Pace) {
        self.scrap.is_crowded.store(false, Ordering::Relaxed);
        while let Some(mut heap) = self.scrap_in_use() {
            let allowance = heap.allowance();
            let Some(crowd) = heap.look(self).crowd(allowance) else { return };
            drop(heap);
            // One of the queue's own tasks cannot wait, and is let through.
            let Ok(seat) = self.seat_to_wait(crowd.relief) else { return };
            let (began, enough) = (self.now(), (2 * crowd.bytes - allowance) * NANOS_PER_BYTE);
            let idle = self.help_or_sleep(crowd, (seat, pace), enough);
            let excused = (self.now() - began).saturating_sub(idle) / BUSY_PER_IDLE;
            let mut heap = self.scrap.heap();
            let earned = (heap.earned * NANOS_PER_BYTE + idle).saturating_sub(excused);
            heap.earned = MOST_ALLOWANCE.min(earned / NANOS_PER_BYTE);
            if crowd.bytes <= MOST_ALLOWANCE {
                return;
            }
        }
    }

    /// Waits for a crowd's relief, but sleeps for no more than `limit` in all. Returns how long it slept, or the
    /// limit if sleeping is of no use.
    fn help_or_sleep(&self, crowd: Crowd, (seat, pace): (usize, &mut Pace), limit: Nanos) -> Nanos {
        let (mut slept, goal, may_give_up) = (0, crowd.relief, crowd.bytes <= MOST_ALLOWANCE);
        while slept < limit && !self.help(seat, pace, goal) {
            if may_give_up && self.window().has_reached(Goal::Entry(self.window().tail() - 1)) {
                return limit;
            }
            let (began, awake) = (self.now(), || window::is_worth_helping(self, seat, goal));
            self.sleep(Some(Duration::from_nanos(limit - slept)), &awake);
            slept += self.now() - began;
        }
        slept.min(limit)
    }
}
