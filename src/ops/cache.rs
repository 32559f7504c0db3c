//! Plans, found by their tapes: a queue's last few, and behind them the runtime's.

use super::{plan::Plan, tape::Tape, trace::Trace};
use crate::{Result, name::Name};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::{
    borrow::Borrow,
    hash::{BuildHasher, Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// The plans that a queue finds with no lock and no hashing.
const RECENT: usize = 8;
/// The counts on a plan that a queue takes at a time.
const PREPAID: usize = 32;
/// The ops in all the plans that a runtime keeps.
const BUDGET: usize = 1 << 16;
/// A plan counts as at least this many ops.
const LEAST_WEIGHT: usize = 64;

/// The plans that a queue used last, the latest first.
#[derive(Debug, Default)]
pub(crate) struct RecentPlans([Option<Recent>; RECENT]);

impl RecentPlans {
    #[inline]
    pub(super) fn find(
        &mut self,
        tape: &Tape,
        otherwise: impl FnOnce() -> Result<Arc<Plan>>,
    ) -> Result<Arc<Plan>> {
        let found = self.0.iter_mut().enumerate().find_map(|(age, recent)| {
            let recent = recent.as_mut().filter(|recent| recent.plan.tape == *tape)?;
            Some((age, recent.share()))
        });
        let (age, plan) = match found {
            Some(found) => found,
            None => {
                let plan = otherwise()?;
                self.0[RECENT - 1] = Some(Recent { plan: Arc::clone(&plan), prepaid: 0 });
                (RECENT - 1, plan)
            }
        };
        (0..age).rev().for_each(|newer| self.0.swap(newer, newer + 1));
        Ok(plan)
    }
}

/// A plan, and counts on it that were taken in advance. Each job drops its count on the thread that
/// ran it; taking them one by one would pull the counter between two cores for every job.
#[derive(Debug)]
struct Recent {
    plan: Arc<Plan>,
    prepaid: usize,
}

impl Recent {
    #[inline]
    fn share(&mut self) -> Arc<Plan> {
        if self.prepaid == 0 {
            (0..PREPAID).for_each(|_| _ = Arc::into_raw(Arc::clone(&self.plan)));
            self.prepaid = PREPAID;
        }
        self.prepaid -= 1;
        // SAFETY: `into_raw` gave this pointer for each prepaid count, and this is one of them.
        unsafe { Arc::from_raw(Arc::as_ptr(&self.plan)) }
    }
}

impl Drop for Recent {
    fn drop(&mut self) {
        while self.prepaid > 0 {
            drop(self.share());
        }
    }
}

/// The plans that a runtime's queues share.
#[derive(Debug, Default)]
pub(crate) struct Plans(Mutex<Kept>);

#[derive(Debug, Default)]
struct Kept {
    plans: FxHashSet<ByTape>,
    /// The same plans, to draw from.
    list: Vec<Arc<Plan>>,
    weight: usize,
    dropped: usize,
}

impl Plans {
    /// The plan for a trace. It is made outside the lock, so no queue waits for another's planning.
    pub(super) fn find_or_make(&self, trace: &Trace, name: Name) -> Result<Arc<Plan>> {
        if let Some(ByTape(plan)) = self.lock().plans.get(&trace.tape) {
            return Ok(Arc::clone(plan));
        }
        let plan = Arc::new(Plan::new(trace, name)?);
        self.lock().keep(&plan);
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
        let weight = |plan: &Plan| plan.tape.nodes.len().max(LEAST_WEIGHT);
        while self.weight + weight(new) > BUDGET && !self.list.is_empty() {
            self.dropped = self.dropped.wrapping_add(1);
            let drawn = FxBuildHasher.hash_one(self.dropped) as usize % self.list.len();
            let victim = self.list.swap_remove(drawn);
            self.plans.remove(&victim.tape);
            self.weight -= weight(&victim);
        }
        if self.plans.insert(ByTape(Arc::clone(new))) {
            self.list.push(Arc::clone(new));
            self.weight += weight(new);
        }
    }
}

#[derive(Debug)]
struct ByTape(Arc<Plan>);

impl Borrow<Tape> for ByTape {
    fn borrow(&self) -> &Tape {
        &self.0.tape
    }
}

impl Hash for ByTape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.tape.hash(state);
    }
}

impl PartialEq for ByTape {
    fn eq(&self, other: &Self) -> bool {
        self.0.tape == other.0.tape
    }
}

impl Eq for ByTape {}
