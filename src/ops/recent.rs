//! The plans that a queue finds with no lock, and lends to its entries.
//!
//! An atomic count for each entry would go between two cores. So an entry only borrows a plan that
//! is kept here, and the plan stays until its entries have finished. If the plan that a new one would
//! replace is in use, the new one is not kept, and its entry holds a count.

use super::{plan::Plan, words::Word};
use hairspring_core::window::Seq;
use rustc_hash::FxBuildHasher;
use std::{hash::BuildHasher, mem::ManuallyDrop, ops::Deref, ptr::NonNull, sync::Arc};

/// Enough for a model that is written op by op.
const RECENT: usize = 64;

/// It must last until the queue's entries have finished.
#[derive(Debug)]
pub(crate) struct RecentPlans {
    places: Vec<Place>,
    /// The one that was lent last.
    latest: usize,
    /// The last that was due to be replaced.
    hand: usize,
}

#[derive(Debug)]
struct Place {
    plan: Arc<Plan>,
    /// The hash of its words.
    key: u32,
    /// The place that was lent after this one. In a loop it will be again.
    next: u32,
    /// After all the entries of its plan, unless that is the latest.
    end: Seq,
}

impl Default for RecentPlans {
    fn default() -> Self {
        Self { places: Vec::with_capacity(RECENT), latest: 0, hand: 0 }
    }
}

impl RecentPlans {
    /// Lends the plan for some words.
    ///
    /// # Safety
    ///
    /// `tail` is the queue's. Before the next call, the result is dropped or is in an entry of the queue.
    #[inline]
    pub(super) unsafe fn find(&mut self, words: &[Word], tail: Seq) -> Option<HeldPlan> {
        let latest = self.places.get_mut(self.latest)?;
        latest.end = tail;
        let next = latest.next as usize;
        self.latest = if self.places[next].plan.is_for(words) { next } else { self.search(words)? };
        Some(HeldPlan::borrowed(&self.places[self.latest].plan))
    }

    #[inline(never)]
    fn search(&mut self, words: &[Word]) -> Option<usize> {
        let key = key(words);
        let found = self.places.iter().position(|it| it.key == key && it.plan.is_for(words))?;
        self.places[self.latest].next = found as u32;
        Some(found)
    }

    /// Follows a `find` that failed. It keeps the plan if it can.
    ///
    /// # Safety
    ///
    /// As for [`find`](Self::find). The entries before `oldest` have finished.
    #[inline(never)]
    pub(super) unsafe fn offer(&mut self, plan: Arc<Plan>, oldest: Seq, tail: Seq) -> HeldPlan {
        let place = |plan: Arc<Plan>, next| Place { key: key(&plan.words), plan, next, end: tail };
        if self.places.len() < RECENT {
            self.latest = self.places.len();
            self.places.push(place(plan, self.latest as u32));
        } else {
            self.hand = (self.hand + 1) % RECENT;
            if tail.since(self.places[self.hand].end) < tail.since(oldest) {
                return HeldPlan::counted(plan);
            }
            self.latest = self.hand;
            self.places[self.latest] = place(plan, self.latest as u32);
        }
        HeldPlan::borrowed(&self.places[self.latest].plan)
    }
}

fn key(words: &[Word]) -> u32 {
    FxBuildHasher.hash_one(words) as u32
}

/// A plan that lasts as long as the entry that it is for.
#[derive(Debug)]
pub(crate) struct HeldPlan {
    /// The address of an `Arc`'s contents.
    plan: NonNull<Plan>,
    /// Whether it has a count of that `Arc`. If not, [`RecentPlans`] has.
    is_counted: bool,
}

// SAFETY: it stands for an `Arc<Plan>`, or a reference to one.
unsafe impl Send for HeldPlan {}
// SAFETY: as for `Send`.
unsafe impl Sync for HeldPlan {}

impl HeldPlan {
    #[inline]
    fn borrowed(plan: &Arc<Plan>) -> Self {
        // SAFETY: an `Arc` is never null.
        let plan = unsafe { NonNull::new_unchecked(Arc::as_ptr(plan).cast_mut()) };
        Self { plan, is_counted: false }
    }

    fn counted(plan: Arc<Plan>) -> Self {
        let mut held = Self::borrowed(&ManuallyDrop::new(plan));
        held.is_counted = true;
        held
    }

    pub(crate) fn to_arc(&self) -> Arc<Plan> {
        // SAFETY: the address is an `Arc`'s, which is alive.
        unsafe {
            Arc::increment_strong_count(self.plan.as_ptr());
            Arc::from_raw(self.plan.as_ptr())
        }
    }
}

impl Deref for HeldPlan {
    type Target = Plan;

    #[inline]
    fn deref(&self) -> &Plan {
        // SAFETY: either we or the queue hold a count, until our entry has finished.
        unsafe { self.plan.as_ref() }
    }
}

impl Drop for HeldPlan {
    #[inline]
    fn drop(&mut self) {
        if self.is_counted {
            // SAFETY: that count is ours.
            unsafe { Arc::decrement_strong_count(self.plan.as_ptr()) };
        }
    }
}
