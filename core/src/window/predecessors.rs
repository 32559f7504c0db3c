//! The entries that an entry must wait for.
//!
//! They are kept as distances back in program order: a bit for each small one, and runs of the rest.
//! Stencils and fan-ins need few runs however many predecessors they have. Past [`RUNS`], the two
//! closest runs are joined: the entry then waits for more than it needs, never for less.

use super::Seq;
use crate::sync::{AtomicU32, Ordering, array_of, const_fn};
use core::{mem, ops::Range};

const RUNS: usize = if cfg!(any(loom, target_os = "none")) { 1 } else { 7 };

/// The entries from `near` to `far` places back, both included.
#[derive(Clone, Copy)]
struct Run {
    near: u16,
    far: u16,
}

/// Predecessors as they are being found.
#[derive(Default)]
pub(super) struct Found {
    /// A bit for each small distance. Most are, and many come more than once.
    close: u32,
    /// The rest: sorted runs, with a gap between each and the next.
    runs: heapless::Vec<Run, { RUNS + 1 }>,
}

impl Found {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.close = 0;
        self.runs.clear();
    }

    /// A distance of zero is ignored.
    #[inline(always)]
    pub(super) fn add(&mut self, distance: u16) {
        match 1_u32.checked_shl(distance.into()) {
            Some(bit) => self.add_close(bit),
            None => self.insert(distance),
        }
    }

    /// Adds the distance of each bit.
    #[inline(always)]
    pub(super) fn add_close(&mut self, bits: u32) {
        self.close |= bits;
    }

    #[inline(never)]
    fn insert(&mut self, distance: u16) {
        let runs = &mut self.runs;
        let at = runs.iter().take_while(|run| run.far + 1 < distance).count();
        let mut carried = Run { near: distance, far: distance };
        match runs.get_mut(at) {
            Some(run) if run.near <= distance + 1 => {
                *run = Run { near: run.near.min(distance), far: run.far.max(distance) };
                if runs.get(at + 1).is_some_and(|next| next.near == distance + 1) {
                    self.join(at);
                }
            }
            _ => {
                // By hand, since `insert` calls `memmove` to shift these few bytes.
                runs[at..].iter_mut().for_each(|run| mem::swap(run, &mut carried));
                if runs.push(carried).is_ok() && runs.is_full() {
                    let closest = (0..RUNS).min_by_key(|&at| runs[at + 1].near - runs[at].far);
                    self.join(closest.unwrap_or(0));
                }
            }
        }
    }

    /// Makes one run of the one at `at`, the next, and all between.
    fn join(&mut self, at: usize) {
        let runs = &mut self.runs;
        runs[at].far = runs[at + 1].far;
        (at + 2..runs.len()).for_each(|later| runs[later - 1] = runs[later]);
        runs.pop();
    }
}

/// Predecessors as analysis publishes them.
///
/// The words are relaxed, because the `analysed` frontier publishes them. A slow reader may see
/// those of a later entry that has taken the slot, but then its claim on the earlier one fails.
pub(super) struct Predecessors {
    close: AtomicU32,
    /// A run to a word, ended by a zero if there is room.
    runs: [AtomicU32; RUNS],
}

#[cfg(not(loom))]
// SAFETY: atomic integers are valid as zeros.
unsafe impl bytemuck::Zeroable for Predecessors {}

impl Predecessors {
    const_fn! {
        pub(super) fn new() -> Self {
            Self { close: AtomicU32::new(0), runs: array_of![AtomicU32::new(0); RUNS] }
        }
    }

    #[inline]
    pub(super) fn set(&self, found: &Found) {
        self.close.store(found.close & !1, Ordering::Relaxed);
        for (at, slot) in self.runs.iter().enumerate() {
            let Some(run) = found.runs.get(at) else {
                return slot.store(0, Ordering::Relaxed);
            };
            slot.store(u32::from(run.far) << 16 | u32::from(run.near), Ordering::Relaxed);
        }
    }

    #[inline]
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let words = self.runs.iter().map(|word| word.load(Ordering::Relaxed) as usize);
        words.take_while(|&word| word != 0).map(|word| word & 0xffff..(word >> 16) + 1)
    }

    /// Whether `test` holds for every predecessor of `seq`. The nearest are asked first, being the
    /// least likely to have finished.
    #[inline]
    pub(super) fn all(&self, seq: Seq, test: impl Fn(Seq) -> bool) -> bool {
        let mut close = self.close.load(Ordering::Relaxed);
        while close != 0 && test(seq - close.trailing_zeros() as usize) {
            close &= close - 1;
        }
        close == 0 && self.runs().all(|mut run| run.all(|distance| test(seq - distance)))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::{cell::RefCell, collections::BTreeSet};

    #[test]
    fn no_predecessor_is_lost_and_none_is_added_while_the_runs_suffice() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..if cfg!(miri) { 20 } else { 2000 } {
            let (mut found, mut added) = (Found::default(), BTreeSet::new());
            let mut most_runs = 0;
            for _ in 0..rng.usize(..30) {
                let distance = rng.u16(1..90);
                found.add(distance);
                added.insert(usize::from(distance));
                let runs = added.range(32..).filter(|&distance| !added.contains(&(distance + 1)));
                most_runs = most_runs.max(runs.count());
            }
            let (published, seen) = (Predecessors::new(), RefCell::new(BTreeSet::new()));
            published.set(&found);
            assert!(published.all(Seq(100), |seq| seen.borrow_mut().insert(100 - seq.0)));
            let seen = seen.into_inner();
            assert!(seen.is_superset(&added));
            assert!(most_runs > RUNS || seen == added);
        }
    }
}
