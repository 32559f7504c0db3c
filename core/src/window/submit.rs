//! The submitter's end of a window.

use super::{Footprint, Host, Seq, Work, record::Record};
use crate::prefetch;
use core::ptr::NonNull;

/// An empty window starts again at its first byte. While it is nearly empty it checks whether it
/// can after every so many, so that a queue that often waits touches little memory.
const STRETCH: usize = 8 << 10;

/// How far ahead of the newest record its successors' cache lines are asked for. Another core
/// read them a lap ago, and the fence in `publish` would wait for each.
const PREFETCH_BYTES: usize = 2 << 10;

/// The state of the one thread that appends to a window. Every call must name the same host.
#[derive(Debug, Default)]
pub struct Submitter {
    /// The next entry's place.
    tail: Seq,
    /// Entries before this place have a free slot.
    slots_end: Seq,
    /// The entries before this one are done, and their room is free.
    reclaimed: Seq,
    /// The free bytes that follow the newest record.
    free_start: usize,
    free_end: usize,
}

impl Submitter {
    /// The submitter of a window that has had no entries.
    pub const fn new() -> Self {
        Self { tail: Seq(0), slots_end: Seq(0), reclaimed: Seq(0), free_start: 0, free_end: 0 }
    }

    #[cfg(all(test, not(loom)))]
    pub(super) fn starting_at(tail: Seq) -> Self {
        Self { tail, slots_end: tail, reclaimed: tail, free_start: 0, free_end: 0 }
    }

    /// The place that the next entry will take.
    #[inline]
    pub fn tail(&self) -> Seq {
        self.tail
    }

    /// What to wait for when there is no room: the end of the oldest eighth of the entries.
    ///
    /// Waiting for less would pay for a search after every few entries. Waiting for much more lets
    /// the window run out of long tasks while the submitter is busy with one of them.
    #[inline]
    pub fn relief(&self) -> Seq {
        self.reclaimed + self.tail.since(self.reclaimed).div_ceil(8)
    }

    /// Whether an entry of this many [`bytes`](Footprint::bytes) can be appended now. An empty
    /// window has room for up to [`Window::bytes`](super::Window::bytes).
    #[inline]
    pub fn has_room<H: Host>(&mut self, host: &H, bytes: usize) -> bool {
        self.fits(bytes) || self.reclaim(host, bytes)
    }

    /// As [`has_room`](Self::has_room), but it frees no room, and so never waits.
    #[inline]
    pub fn fits(&self, bytes: usize) -> bool {
        self.tail != self.slots_end && bytes <= self.free_end - self.free_start
    }

    /// Frees the room of finished entries, and says whether `bytes` then fit.
    #[inline(never)]
    fn reclaim<H: Host>(&mut self, host: &H, bytes: usize) -> bool {
        let window = host.window();
        let oldest = window.oldest_from(self.reclaimed);
        window.release(host, oldest);
        self.reclaimed = oldest;
        self.slots_end = oldest + window.entries();
        if oldest == self.tail {
            (self.free_start, self.free_end) = (0, window.bytes().min(STRETCH.max(bytes)));
            return self.fits(bytes);
        }
        // The records in use run from the oldest's offset to `free_start`, perhaps round the end.
        let used_start = window.offset(oldest);
        if self.free_start <= used_start {
            self.free_end = used_start;
        } else if bytes <= window.bytes() - self.free_start {
            let stretch =
                if used_start < self.free_start / 2 { usize::MAX } else { STRETCH.max(bytes) };
            self.free_end = window.bytes().min(self.free_start.saturating_add(stretch));
        } else {
            (self.free_start, self.free_end) = (0, used_start);
        }
        let ahead = self.free_start..self.free_end.min(self.free_start + PREFETCH_BYTES);
        for offset in ahead.step_by(prefetch::LINE) {
            prefetch::to_write(window.records().as_ptr().wrapping_add(offset));
        }
        self.fits(bytes)
    }

    /// Appends the entry that `make` returns, given the address of its trailer. Nobody sees the
    /// entry until [`publish`](Self::publish).
    ///
    /// # Safety
    ///
    /// - This is the only submitter that the host's window has ever had.
    /// - `has_room` has just said yes to this footprint's bytes.
    /// - Whatever the work borrows lasts until the entry has finished. Whatever its accesses
    ///   borrow, other than the trailer, lasts until [`retire`](super::retire) has passed it.
    #[inline]
    pub unsafe fn append<H: Host, W: Work<H>>(
        &mut self,
        host: &H,
        footprint: Footprint<W>,
        make: impl FnOnce(NonNull<u8>) -> (W::Accesses, W),
    ) -> Seq {
        debug_assert!(self.fits(footprint.bytes()));
        let (window, seq, layout) = (host.window(), self.tail, footprint.layout);
        let base = window.records();
        let padding = (base.addr().get() + self.free_start).wrapping_neg() & (layout.align() - 1);
        let offset = self.free_start + padding;
        // SAFETY: `has_room` found these bytes, with the padding, free and inside the window.
        let record = unsafe {
            let record = base.add(offset);
            let (accesses, work) = make(record.add(footprint.trailer_offset));
            record.cast().write(Record::<H, W>::new(accesses, work));
            record
        };
        // SAFETY: `has_room` found the slot free, and we are the only submitter.
        unsafe { window.set_offset(seq, offset) };
        (self.tail, self.free_start) = (seq + 1, offset + layout.size());

        if PREFETCH_BYTES < self.free_end - self.free_start {
            for line in (0..layout.size().min(4 * prefetch::LINE)).step_by(prefetch::LINE) {
                prefetch::to_write(record.as_ptr().wrapping_add(PREFETCH_BYTES + line));
            }
            prefetch::to_write((seq + 64).slot(window.offsets.as_ref()));
        }
        seq
    }

    /// Lets the appended entries start, and recruits a worker if none would see them.
    #[inline]
    pub fn publish<H: Host>(&self, host: &H) {
        let window = host.window();
        window.tail.set(self.tail);
        if window.crew.roll_after_stores().is_short_of(1) {
            super::recruit(host, 1);
        }
    }
}
