//! The shipped code under loom, which tries its interleavings and the stale loads in each.
//!
//! A lost wake-up shows as a deadlock, and a slot touched out of turn as a data race.

mod event_count;
mod run_queue;
mod worker;

use super::{Barrier, Task};
use crate::sync::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, atomic};

/// Checks `model` in every schedule with up to this many preemptions.
fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 10_000;
    builder.check(model);
}

/// Each passage of a barrier is ordered against every other, and against no ordinary fence.
fn barrier() -> Option<Barrier> {
    loom::lazy_static! {
        static ref MEETING_POINT: AtomicUsize = AtomicUsize::new(0);
    }
    // Made now, since making it would order the threads that came later.
    let _ = &*MEETING_POINT;
    // SAFETY: under loom both sides call this.
    Some(unsafe { Barrier::new(|| _ = MEETING_POINT.fetch_add(0, AcqRel)) })
}

/// Which tasks have run. Loom does not see it, so it orders nothing.
#[derive(Clone, Default)]
struct Tally(Arc<atomic::AtomicUsize>);

impl Tally {
    fn task(&self, number: usize) -> Task {
        // A task that is taken twice must fail the assertion, not free the tally twice.
        let ran = core::mem::ManuallyDrop::new(self.clone());
        Task::new(move || {
            let before = ran.0.fetch_or(1 << number, AcqRel);
            assert_eq!(before & 1 << number, 0, "task {number} ran twice");
        })
    }

    fn count(&self) -> u32 {
        self.0.load(atomic::Ordering::Acquire).count_ones()
    }
}
