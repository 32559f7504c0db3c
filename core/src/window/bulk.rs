//! Runs of entries for an in-order lane.
//!
//! A lane runs what it is given in order, so an entry need not wait for predecessors that are
//! already on the lane: it is queued behind them at once, with a barrier if one is close.

use super::{Host, Seq, Work, record::Record, state::Stage};
use core::{cell::Cell, ops::Range};

/// Consecutive entries, claimed together and left in place.
#[derive(Debug)]
#[must_use = "its entries never finish unless it does"]
pub struct Bulk<'a, H> {
    host: &'a H,
    entries: Range<Seq>,
    /// Whether the entries' predecessors are known. If not, each is taken to follow the last.
    analysed: bool,
}

impl<'a, H: Host> Bulk<'a, H> {
    /// Claims all that can follow `queued`, the entries that the lane holds or has run. The bulk
    /// starts where they end, and stops at an entry that waits for anything else. It may be empty.
    ///
    /// # Panics
    ///
    /// If the window has a [barrier](super::Window::with_barrier).
    pub fn take(host: &'a H, queued: Range<Seq>) -> Self {
        let (window, states) = (host.window(), host.window().states());
        assert!(window.crew.barrier.is_none(), "a window that streams gives no bulks");
        let tail = window.tail();
        let frontier = window.analyse_all(tail);
        let analysed = queued.end.is_before(frontier);
        let all_earlier_are_queued = !window.oldest().is_before(queued.start);
        let can_follow = |seq: Seq| {
            let is_safe =
                |earlier: Seq| !earlier.is_before(queued.start) || states.is_done(earlier);
            all_earlier_are_queued || (analysed && window.predecessors(seq).all(seq, is_safe))
        };
        let claim = |&seq: &Seq| {
            states.stage(seq) == Stage::Waiting && can_follow(seq) && states.claim(seq)
        };
        let count =
            queued.end.up_to(if analysed { frontier } else { tail }).take_while(claim).count();
        Self { host, entries: queued.end..queued.end + count, analysed }
    }

    /// Its place in program order.
    pub fn entries(&self) -> Range<Seq> {
        self.entries.clone()
    }

    /// Each entry's work, and whether it needs a barrier after the earlier ones of this bulk.
    ///
    /// # Safety
    ///
    /// Every entry's work is a `W`.
    pub unsafe fn iter<'b, W: Work<H> + Copy + 'b>(
        &'b self,
    ) -> impl Iterator<Item = (&'b W, bool)> {
        let window = self.host.window();
        let unfenced = Cell::new(self.entries.start);
        self.entries.start.up_to(self.entries.end).map(move |seq| {
            let is_fenced = |earlier: Seq| earlier.is_before(unfenced.get());
            let is_free = if self.analysed {
                window.predecessors(seq).all(seq, is_fenced)
            } else {
                is_fenced(seq - 1)
            };
            if !is_free {
                unfenced.set(seq);
            }
            let record = window.record(seq).0.cast::<Record<H, W>>();
            // SAFETY: the caller vouches for the type, and the claim keeps the record in place.
            (unsafe { &(*record.as_ptr()).work }, !is_free)
        })
    }

    /// Marks the entries done.
    ///
    /// # Safety
    ///
    /// Their work is over, and so is that of the entries that they were queued behind.
    pub unsafe fn finish(self) {
        let states = self.host.window().states();
        self.entries.start.up_to(self.entries.end).for_each(|seq| states.finish(seq));
        super::announce(self.host);
    }
}
