//! The word that says how far an entry has come.

use super::Seq;
use crate::sync::{AtomicUsize, Ordering, const_fn};

/// How far an entry has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// Nobody has claimed it. An entry that has yet to be submitted reads the same.
    Waiting,
    Running,
    Done,
}

/// The state of one slot of the ring, for all its laps.
///
/// With `lap` the first sequence number of an entry's lap, the word holds `lap` while the entry
/// waits, `lap + 1` while it runs, and the next lap's first number when it is done. So finishing an
/// entry readies its slot for the next, and nothing is ever cleared.
pub(super) struct State(AtomicUsize);

#[cfg(not(loom))]
// SAFETY: an atomic integer is valid as zeros.
unsafe impl bytemuck::Zeroable for State {}

impl State {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(AtomicUsize::new(0))
        }
    }
}

/// The ring of states.
#[derive(Clone, Copy)]
pub(super) struct States<'a>(pub(super) &'a [State]);

impl States<'_> {
    #[inline]
    fn lap(self, seq: Seq) -> usize {
        seq.0 & self.0.len().wrapping_neg()
    }

    #[inline]
    pub(super) fn stage(self, seq: Seq) -> Stage {
        // Acquire: pairs with `finish`, so whoever sees an entry done sees what it wrote.
        // Model: `a_successor_sees_what_its_predecessors_wrote`.
        let word = seq.slot(self.0).0.load(Ordering::Acquire);
        match word.wrapping_sub(self.lap(seq)).cast_signed() {
            ..=0 => Stage::Waiting,
            1 => Stage::Running,
            _ => Stage::Done,
        }
    }

    #[inline]
    pub(super) fn is_done(self, seq: Seq) -> bool {
        self.stage(seq) == Stage::Done
    }

    /// Takes a waiting entry for the caller alone.
    #[inline]
    pub(super) fn claim(self, seq: Seq) -> bool {
        let lap = self.lap(seq);
        // SeqCst: for `fence_after_rmw`, which orders the caller's last `finish` before its look at
        // the crew. It carries data only after `unclaim`.
        let word = &seq.slot(self.0).0;
        word.compare_exchange(lap, lap + 1, Ordering::SeqCst, Ordering::Relaxed).is_ok()
    }

    /// Takes a waiting entry that nobody else can claim until the caller next finishes one.
    #[inline]
    pub(super) fn inherit(self, seq: Seq) {
        // Relaxed: that `finish` publishes it.
        seq.slot(self.0).0.store(self.lap(seq) + 1, Ordering::Relaxed);
    }

    /// Gives up the claim on an entry that has not run.
    #[inline]
    pub(super) fn unclaim(self, seq: Seq) {
        // Release: publishes what `may_start` changed in the record. Pairs with `claim`.
        // Model: `an_entry_that_was_turned_away_runs_once_it_is_resumed`.
        seq.slot(self.0).0.store(self.lap(seq), Ordering::Release);
    }

    /// Marks a claimed entry done. Its record may be overwritten at once.
    #[inline]
    pub(super) fn finish(self, seq: Seq) {
        let next_lap = self.lap(seq).wrapping_add(self.0.len());
        // Release: publishes what the entry wrote. Pairs with `stage`.
        seq.slot(self.0).0.store(next_lap, Ordering::Release);
    }

    /// The first unfinished entry, given that all before `from` are done.
    #[inline]
    pub(super) fn first_unfinished(self, mut from: Seq) -> Seq {
        while self.is_done(from) {
            from = from + 1;
        }
        from
    }
}
