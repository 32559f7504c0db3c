//! Plans, found by their tapes: a queue's last few, and behind them the runtime's.

use super::{plan::Plan, tape::Tape, trace::Trace};
use crate::{Result, failure::Name};
use std::{
    borrow::Borrow,
    collections::HashSet,
    hash::{Hash, Hasher},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// The plans that a queue finds with no lock and no hashing.
const RECENT: usize = 8;
/// The ops in all the plans that a runtime keeps.
const BUDGET: usize = 1 << 16;
/// A plan counts as at least this many ops.
const LEAST_WEIGHT: usize = 64;

/// The plans that a queue used last, the latest first.
#[derive(Debug, Default)]
pub(crate) struct RecentPlans([Option<Arc<Plan>>; RECENT]);

impl RecentPlans {
    #[inline]
    pub(super) fn find(
        &mut self,
        tape: &Tape,
        otherwise: impl FnOnce() -> Result<Arc<Plan>>,
    ) -> Result<Arc<Plan>> {
        let found = self.0.iter().enumerate().find_map(|(age, plan)| {
            plan.as_ref()
                .filter(|plan| plan.tape == *tape)
                .map(|plan| (age, Arc::clone(plan)))
        });
        let (age, plan) = match found {
            Some(found) => found,
            None => (
                RECENT - 1,
                Arc::clone(self.0[RECENT - 1].insert(otherwise()?)),
            ),
        };
        self.0[..=age].rotate_right(1);
        Ok(plan)
    }
}

/// The plans that a runtime's queues share.
#[derive(Debug, Default)]
pub(crate) struct Plans(Mutex<Kept>);

#[derive(Debug, Default)]
struct Kept {
    plans: HashSet<ByTape>,
    weight: usize,
}

impl Plans {
    /// The plan for a trace. It is made outside the lock, so no queue waits for another's planning.
    pub(super) fn find_or_make(&self, trace: &Trace, name: Name) -> Result<Arc<Plan>> {
        if let Some(ByTape(plan)) = self.lock().plans.get(&trace.tape) {
            return Ok(Arc::clone(plan));
        }
        let plan = Arc::new(Plan::new(trace, name)?);
        self.lock().keep(ByTape(Arc::clone(&plan)));
        Ok(plan)
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    /// Makes room by dropping arbitrary plans. Dropping the oldest would make a loop that is just
    /// too long miss every time.
    fn keep(&mut self, new: ByTape) {
        let weight = new.weight();
        let mut victims = self.plans.extract_if(|_| true);
        while self.weight + weight > BUDGET
            && let Some(victim) = victims.next()
        {
            self.weight -= victim.weight();
        }
        drop(victims);
        if self.plans.insert(new) {
            self.weight += weight;
        }
    }
}

#[derive(Debug)]
struct ByTape(Arc<Plan>);

impl ByTape {
    fn weight(&self) -> usize {
        self.0.tape.nodes.len().max(LEAST_WEIGHT)
    }
}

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
