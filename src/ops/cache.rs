//! The plans of a runtime, found by their words.

use super::{plan::Plan, trace::Trace, words::Word};
use crate::{Result, name::Name, queue::MAX_ENTRY_BYTES};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::{
    borrow::Borrow,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// The total [size](Plan::size) of the plans that a runtime keeps.
const BUDGET: usize = 1 << 16;
/// A plan counts as at least this large.
const LEAST_WEIGHT: usize = 64;

/// The plans that a runtime's queues share.
#[derive(Debug, Default)]
pub(crate) struct Plans(Mutex<Kept>);

#[derive(Debug, Default)]
struct Kept {
    plans: FxHashSet<ByWords>,
    /// The same plans, to draw from.
    list: Vec<Arc<Plan>>,
    weight: usize,
    dropped: usize,
}

impl Plans {
    /// The plan for a trace. It is made outside the lock, so no queue waits for another's planning.
    pub(super) fn find_or_make(&self, trace: &mut Trace, name: Name) -> Result<Arc<Plan>> {
        if let Some(ByWords(plan)) = self.lock().plans.get(&*trace.words) {
            return Ok(Arc::clone(plan));
        }
        let plan = Arc::new(Plan::new(trace, name)?);
        // A queue will refuse any other, and a recording keeps its own.
        if plan.pattern.bytes() + size_of_val(&*trace.scalars) <= MAX_ENTRY_BYTES {
            self.lock().keep(&plan);
        }
        Ok(plan)
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    /// Makes room by dropping plans at random. Dropping the oldest would make a loop that is just
    /// too long miss every time.
    fn keep(&mut self, new: &Arc<Plan>) {
        let weight = |plan: &Plan| plan.size.max(LEAST_WEIGHT);
        while self.weight + weight(new) > BUDGET && !self.list.is_empty() {
            self.dropped = self.dropped.wrapping_add(1);
            let drawn = FxBuildHasher.hash_one(self.dropped) as usize % self.list.len();
            let victim = self.list.swap_remove(drawn);
            self.plans.remove(&*victim.words);
            self.weight -= weight(&victim);
        }
        if self.plans.insert(ByWords(Arc::clone(new))) {
            self.list.push(Arc::clone(new));
            self.weight += weight(new);
        }
    }
}

#[derive(Debug)]
struct ByWords(Arc<Plan>);

impl Borrow<[Word]> for ByWords {
    fn borrow(&self) -> &[Word] {
        &self.0.words
    }
}

impl Hash for ByWords {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.words.hash(state);
    }
}

impl PartialEq for ByWords {
    fn eq(&self, other: &Self) -> bool {
        self.0.words == other.0.words
    }
}

impl Eq for ByWords {}
