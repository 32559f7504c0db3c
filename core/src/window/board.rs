//! Shares the parts of one entry among the threads that are idle at a window.
//!
//! The thread that runs the entry *posts* a loop, dealing a run of parts to each *seat*. A thread
//! takes parts from the front of its own seat, which is a cache line that nobody else touches
//! until they have run out and take from the back. The same seat gets the same parts each time, so
//! their data stays in that core's cache.
//!
//! A thread reads the loop only after it has taken a part, and the poster does not return until
//! every part has been reported, so the loop outlives all its uses. One loop is posted at a time.

use super::{MAX_ENTRIES, Seq};
use crate::prefetch;
use crate::sync::{
    AtomicBool, AtomicUsize, Ordering, Padded, UnsafeCell, const_fn, fence_after_rmw,
};
use core::{mem::MaybeUninit, ops::Range, ptr::NonNull};

/// The most parts that can be posted at once: 65,535, or 255 with words of 32 bits.
pub(super) const MAX_PARTS: usize = (1 << PART_BITS) - 1;
const PART_BITS: u32 = usize::BITS / 4;

/// A thread that may take parts of other threads' loops.
#[derive(Clone, Copy)]
pub(super) struct Helper {
    pub(super) seat: usize,
    /// It takes none of an entry after this one.
    pub(super) last: Option<Seq>,
}

/// The parts that are left at a seat, and whose they are, in one word so that both are taken at once.
/// From the low bits up: the first part, one past the last, and the low half of the entry's place.
#[derive(Clone, Copy)]
struct Parts(usize);

const _: () = assert!(MAX_ENTRIES <= 1 << (2 * PART_BITS - 1), "half a word orders the entries");

impl Parts {
    fn new(entry: Seq, parts: Range<usize>) -> Self {
        Self((entry.0 << PART_BITS | parts.end) << PART_BITS | parts.start)
    }

    #[inline]
    fn range(self) -> Range<usize> {
        self.0 & MAX_PARTS..self.0 >> PART_BITS & MAX_PARTS
    }

    /// Whether there are any, and their entry is not after `last`.
    #[inline]
    fn are_for(self, last: Option<Seq>) -> bool {
        let is_after = |last| Seq(self.0).since(Seq(Self::new(last, MAX_PARTS..MAX_PARTS).0)) > 0;
        !self.range().is_empty() && !last.is_some_and(is_after)
    }
}

type Body<'a> = dyn Fn(usize) + Sync + 'a;

#[derive(Clone, Copy)]
struct Posted {
    body: NonNull<Body<'static>>,
    /// The number to add to each part.
    first: usize,
    /// The count of reported parts at which the loop is over.
    all_reported: usize,
}

/// All that a thread needs to see a loop and start on it, in one cache line.
pub(super) struct Seat(Padded<Hand>);

struct Hand {
    /// Its [`Parts`].
    parts: AtomicUsize,
    /// Counts the loops that dealt it nothing. Only a hint to look at the others, so it is relaxed.
    passes: AtomicUsize,
    posted: UnsafeCell<MaybeUninit<Posted>>,
}

#[cfg(not(loom))]
// SAFETY: atomic integers, `MaybeUninit` and padding are valid as zeros.
unsafe impl bytemuck::Zeroable for Seat {}

impl Seat {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(Padded::new(Hand {
                parts: AtomicUsize::new(0),
                passes: AtomicUsize::new(0),
                posted: UnsafeCell::new(MaybeUninit::uninit()),
            }))
        }
    }

    /// # Safety
    ///
    /// The caller has taken the board.
    unsafe fn deal(&self, posted: Posted, parts: Parts) {
        // SAFETY: the last loop is over, so nobody holds a part that would let it read.
        self.0.posted.with_mut(|slot| unsafe { slot.write(MaybeUninit::new(posted)) });
        // Release: publishes the loop. Pairs with `take`. Model: `every_part_runs_once`.
        self.0.parts.store(parts.0, Ordering::Release);
    }

    fn pass(&self) {
        let passes = &self.0.passes;
        passes.store(passes.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
    }

    #[inline]
    fn has_parts(&self, last: Option<Seq>) -> bool {
        Parts(self.0.parts.load(Ordering::Relaxed)).are_for(last)
    }

    #[inline]
    fn take(&self, from_front: bool, last: Option<Seq>) -> Option<usize> {
        let shorter = |word| {
            Parts(word)
                .are_for(last)
                .then(|| if from_front { word + 1 } else { word - (1 << PART_BITS) })
        };
        // Acquire: pairs with `deal`.
        let word = self.0.parts.fetch_update(Ordering::Acquire, Ordering::Relaxed, shorter).ok()?;
        let parts = Parts(word).range();
        Some(if from_front { parts.start } else { parts.end - 1 })
    }
}

pub(super) struct Board<S> {
    taken: Padded<AtomicBool>,
    /// Counts the parts ever reported.
    reported: Padded<AtomicUsize>,
    seats: S,
}

impl<S: AsRef<[Seat]>> Board<S> {
    const_fn! {
        pub(super) fn new(seats: S) -> Self {
            Self {
                taken: Padded::new(AtomicBool::new(false)),
                reported: Padded::new(AtomicUsize::new(0)),
                seats,
            }
        }
    }

    pub(super) fn seats(&self) -> usize {
        self.seats.as_ref().len()
    }

    /// Runs `body` on up to [`MAX_PARTS`] parts with whoever helps, unless the board is taken.
    /// Calls `invite` once they are posted, and `wait` with a test that passes once all are done.
    pub(super) fn try_share(
        &self,
        (entry, seat): (Seq, usize),
        parts: Range<usize>,
        body: &Body<'_>,
        invite: impl FnOnce(),
        wait: impl FnOnce(&dyn Fn() -> bool),
    ) -> bool {
        // Acquire: pairs with the Release below, so the last loop's readers are done with the seats.
        if self.taken.swap(true, Ordering::Acquire) {
            return false;
        }
        let unwinding = AbortOnDrop;
        // SAFETY: only the lifetime changes, and we outlast every use: see the module's docs.
        let body = unsafe {
            core::mem::transmute::<NonNull<Body<'_>>, NonNull<Body<'static>>>(body.into())
        };
        let all_reported = self.reported.load(Ordering::Relaxed).wrapping_add(parts.len());
        let posted = Posted { body, first: parts.start, all_reported };
        let boundary = |seat: usize| (seat * parts.len()).div_ceil(self.seats());
        let hands =
            || self.seats.as_ref().iter().zip((0..).map(|at| boundary(at)..boundary(at + 1)));
        for (seat, hand) in hands().filter(|(_, hand)| !hand.is_empty()) {
            // SAFETY: we hold `taken`.
            unsafe { seat.deal(posted, Parts::new(entry, hand)) };
        }
        // Last, so that those who are told to look elsewhere are likely to find something.
        if parts.len() < self.seats() {
            hands().filter(|(_, hand)| hand.is_empty()).for_each(|(seat, _)| seat.pass());
        }
        invite();

        self.take_parts(Helper { seat, last: None }, || ());
        // Acquire: pairs with `take_parts`, and brings what the other threads' parts wrote.
        wait(&|| self.reported.load(Ordering::Acquire) == all_reported);
        core::mem::forget(unwinding);
        // Release: pairs with the next poster's swap.
        self.taken.store(false, Ordering::Release);
        true
    }

    /// Whether there may be parts to take. `seen` is the caller's memory of its passes.
    #[inline]
    pub(super) fn has_news(&self, helper: Helper, seen: &mut usize) -> bool {
        let Some(seat) = self.seats.as_ref().get(helper.seat) else {
            return false;
        };
        // Taking a part would otherwise fetch the line a second time.
        prefetch::to_write(seat);
        let passes = seat.0.passes.load(Ordering::Relaxed);
        // A helper that has just come has no memory, and the loop that passed it may be long over.
        let was_passed = core::mem::replace(seen, passes) != passes;
        seat.has_parts(helper.last) || (was_passed && self.has_parts_for(helper))
    }

    /// Whether any seat has parts left that the helper may take.
    pub(super) fn has_parts_for(&self, Helper { seat, last }: Helper) -> bool {
        seat < self.seats() && self.seats.as_ref().iter().any(|seat| seat.has_parts(last))
    }

    /// Runs parts until none is left. Calls `reported`, after a fence, whenever the poster may have
    /// what it waits for.
    pub(super) fn help(&self, helper: Helper, reported: impl FnMut()) {
        let unwinding = AbortOnDrop;
        self.take_parts(helper, reported);
        core::mem::forget(unwinding);
    }

    /// Empties each seat in turn, starting with our own, and reports the parts that each gave.
    fn take_parts(&self, Helper { seat: own, last }: Helper, mut reported: impl FnMut()) {
        let (before, from_own) = self.seats.as_ref().split_at(own.min(self.seats()));
        for (index, seat) in from_own.iter().chain(before).enumerate() {
            let (mut count, mut all_reported) = (0, 0);
            while let Some(part) = seat.take(index == 0, last) {
                // SAFETY: we hold a part that is not yet reported, so the loop is still posted.
                let posted = seat.0.posted.with(|slot| unsafe { (*slot).assume_init() });
                // SAFETY: as above.
                (unsafe { posted.body.as_ref() })(posted.first + part);
                (count, all_reported) = (count + 1, posted.all_reported);
            }
            if count > 0 {
                // SeqCst: for the fence, and a Release that pairs with the poster's wait.
                let earlier = self.reported.fetch_add(count, Ordering::SeqCst);
                fence_after_rmw();
                reported();
                // The last to finish is spared a cache miss for each seat, and so is the next deal.
                if earlier.wrapping_add(count) == all_reported {
                    return;
                }
            }
        }
    }
}

/// Unwinding would free a loop that others still run, or leave its poster waiting for ever.
struct AbortOnDrop;

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        panic!("a part of a shared loop panicked");
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn parts_are_for_those_who_wait_for_their_entry_or_a_later_one() {
        for entry in [0, 1 << (2 * PART_BITS - 1), 1 << (2 * PART_BITS), usize::MAX].map(Seq) {
            for range in [0..1, 0..MAX_PARTS, MAX_PARTS - 1..MAX_PARTS] {
                let parts = Parts::new(entry, range.clone());
                let lasts =
                    [entry - (MAX_ENTRIES - 1), entry - 1, entry, entry + (MAX_ENTRIES - 1)];
                assert_eq!(lasts.map(|last| parts.are_for(Some(last))), [false, false, true, true]);
                assert_eq!(parts.range(), range);
            }
            assert!(!Parts::new(entry, 3..3).are_for(None));
        }
    }
}
