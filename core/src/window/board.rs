//! Shares the parts of one entry among the threads that are idle at a window.
//!
//! The thread that runs the entry *posts* a loop, dealing a run of parts to each *seat*. A thread
//! takes parts from the front of its own seat, which is a cache line that nobody else touches
//! until they have run out and take from the back. The same seat gets the same parts each time, so
//! their data stays in that core's cache.
//!
//! A thread reads the loop only after it has taken a part, and the poster does not return until
//! every part has been reported, so the loop outlives all its uses. One loop is posted at a time.

use crate::sync::{
    AtomicBool, AtomicU32, AtomicUsize, Ordering, Padded, UnsafeCell, const_fn, fence_after_rmw,
};
use core::{ops::Range, ptr::NonNull};

/// The most parts that can be posted at once.
pub(super) const MAX_PARTS: usize = u16::MAX as usize;

type Body<'a> = dyn Fn(usize) + Sync + 'a;

/// The parts that a seat has left: the first in the low half, and one past the last in the high.
pub(super) struct Seat(Padded<AtomicU32>);

#[cfg(not(loom))]
// SAFETY: an atomic integer and its padding are valid as zeros.
unsafe impl bytemuck::Zeroable for Seat {}

impl Seat {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(Padded::new(AtomicU32::new(0)))
        }
    }

    fn deal(&self, parts: Range<usize>) {
        // Release: publishes the loop. Pairs with `take`. Model: `every_part_runs_once`.
        self.0.store((parts.end << 16 | parts.start) as u32, Ordering::Release);
    }

    #[inline]
    fn has_parts(&self) -> bool {
        let word = self.0.load(Ordering::Relaxed);
        word & 0xffff != word >> 16
    }

    #[inline]
    fn take(&self, from_front: bool) -> Option<usize> {
        let shorter = |word: u32| {
            (word & 0xffff != word >> 16)
                .then(|| if from_front { word + 1 } else { word - (1 << 16) })
        };
        // Acquire: pairs with `deal`.
        let word =
            self.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, shorter).ok()? as usize;
        Some(if from_front { word & 0xffff } else { (word >> 16) - 1 })
    }
}

/// Written by the poster, and only read by the others.
struct Notice {
    /// Counts the loops posted. Only a hint to look at the seats, so it is relaxed.
    serial: AtomicUsize,
    /// The body, and the number to add to each part.
    body: UnsafeCell<Option<(NonNull<Body<'static>>, usize)>>,
}

pub(super) struct Board<S> {
    taken: Padded<AtomicBool>,
    notice: Padded<Notice>,
    /// Counts the parts ever reported by threads other than their poster.
    reported: Padded<AtomicUsize>,
    seats: S,
}

impl<S: AsRef<[Seat]>> Board<S> {
    const_fn! {
        pub(super) fn new(seats: S) -> Self {
            Self {
                taken: Padded::new(AtomicBool::new(false)),
                notice: Padded::new(Notice { serial: AtomicUsize::new(0), body: UnsafeCell::new(None) }),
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
        seat: usize,
        parts: Range<usize>,
        body: &Body<'_>,
        invite: impl FnOnce(),
        wait: impl FnOnce(&dyn Fn() -> bool),
    ) -> bool {
        // Acquire: pairs with the Release below, so the last loop's readers are done with `body`.
        if self.taken.swap(true, Ordering::Acquire) {
            return false;
        }
        let unwinding = AbortOnDrop;
        // SAFETY: only the lifetime changes, and we outlast every use: see the module's docs.
        let body = unsafe {
            core::mem::transmute::<NonNull<Body<'_>>, NonNull<Body<'static>>>(body.into())
        };
        // SAFETY: we hold `taken`, and no seat has a part that would let anyone read.
        self.notice.body.with_mut(|slot| unsafe { *slot = Some((body, parts.start)) });
        let reported = self.reported.load(Ordering::Relaxed);
        let boundary = |seat: usize| (seat * parts.len()).div_ceil(self.seats());
        for (index, seat) in self.seats.as_ref().iter().enumerate() {
            seat.deal(boundary(index)..boundary(index + 1));
        }
        let serial = &self.notice.serial;
        serial.store(serial.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
        invite();

        let mut all_reported = reported.wrapping_add(parts.len());
        self.take_parts(seat, |count| all_reported = all_reported.wrapping_sub(count));
        // Acquire: pairs with `help`, and brings what the other threads' parts wrote.
        wait(&|| self.reported.load(Ordering::Acquire) == all_reported);
        core::mem::forget(unwinding);
        // Release: pairs with the next poster's swap.
        self.taken.store(false, Ordering::Release);
        true
    }

    /// Whether there may be parts to take. `seen` is the caller's memory of the last loop.
    #[inline]
    pub(super) fn has_news(&self, seat: usize, seen: &mut usize) -> bool {
        let Some(seat) = self.seats.as_ref().get(seat) else {
            return false;
        };
        let serial = self.notice.serial.load(Ordering::Relaxed);
        seat.has_parts() | (core::mem::replace(seen, serial) != serial)
    }

    pub(super) fn has_parts(&self) -> bool {
        self.seats.as_ref().iter().any(Seat::has_parts)
    }

    /// Runs parts until none is left. Calls `reported`, after a
    /// fence, whenever the poster may have what it waits for.
    pub(super) fn help(&self, seat: usize, mut reported: impl FnMut()) {
        let unwinding = AbortOnDrop;
        self.take_parts(seat, |count| {
            // SeqCst: for the fence, and a Release that pairs with the poster's wait.
            self.reported.fetch_add(count, Ordering::SeqCst);
            fence_after_rmw();
            reported();
        });
        core::mem::forget(unwinding);
    }

    /// Empties each seat in turn, starting with our own, and tells `ran` how many parts each gave.
    fn take_parts(&self, own: usize, mut ran: impl FnMut(usize)) {
        let (before, from_own) = self.seats.as_ref().split_at(own.min(self.seats()));
        for (index, seat) in from_own.iter().chain(before).enumerate() {
            let mut count = 0;
            while let Some(part) = seat.take(index == 0) {
                // SAFETY: we hold a part that is not yet reported, so the loop is still posted.
                if let Some((body, first)) = self.notice.body.with(|slot| unsafe { *slot }) {
                    // SAFETY: as above.
                    (unsafe { body.as_ref() })(first + part);
                }
                count += 1;
            }
            if count > 0 {
                ran(count);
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
