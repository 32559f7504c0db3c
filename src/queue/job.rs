//! Blocks of ops as tasks: their uses are a list made at run time, and their work is a plan.

use super::{Fate, Shared, Station};
use crate::{
    Result,
    data::{ForWindow, Use, Uses},
    failure::Cause,
    name::Name,
    observe::Traced,
    ops::{HeldPlan, Job, Plan, Staged},
    plan::{Origin, Portable},
};
use hairspring_core::window::{Host, Progress, Seq, Turn, Work};
use std::ptr::NonNull;

/// A job's uses and arguments, and the plan that knows what depends on what.
#[derive(Clone, Copy)]
struct Listed {
    staged: Staged,
    /// Held by the entry's task, and so followed only at its turn.
    plan: NonNull<Plan>,
}

// SAFETY: a plan is `Sync`.
unsafe impl Send for Listed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Listed {}

impl Uses for Listed {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.staged.each(visit);
    }

    fn runs_despite_marks(&self) -> bool {
        true
    }

    fn depends(&self, output: usize, input: usize) -> bool {
        // SAFETY: only the running task asks, and it holds the plan.
        unsafe { self.plan.as_ref() }.depends(output, input)
    }
}

struct Planned {
    name: Name,
    plan: HeldPlan,
    fate: Fate,
}

impl Work<Shared> for Planned {
    type Accesses = ForWindow<Listed>;

    #[inline]
    fn may_start(&mut self, ForWindow(listed): &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        let (origin, uses) = (Origin { name: self.name, seq: turn.seq }, listed.staged);
        turn.host.is_plain(self.fate)
            || turn.host.admit(origin, &mut self.fate, (&self.plan.on(uses), uses.args()), listed)
    }

    #[inline]
    fn run(self, ForWindow(listed): Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        let (Self { name, plan, fate }, uses) = (self, listed.staged);
        if fate != Fate::Gone {
            // SAFETY: the trailer holds what a checked job with this plan uses, and it is our turn.
            let run =
                || unsafe { plan.run(uses, uses.args(), &Traced(&turn)) }.map_err(Cause::Fault);
            turn.host.perform(name, turn.seq, &listed, || {
                fate.run(run, |time| plan.on(uses).note_time(time))
            });
        }
        Progress::Done
    }
}

impl Station {
    /// Its oldest unfinished entry. The caller sees all that the earlier ones did.
    pub(crate) fn oldest(&self) -> Seq {
        self.shared().window().oldest()
    }

    /// Checks a job and submits it.
    #[inline(always)]
    pub(crate) fn submit_job(&mut self, job: Job<'_>) -> Result {
        job.check(&self.permit)?;
        let name = job.name;
        self.vet::<Planned>(name, || job.layout())?;
        if !self.enrol(name, Self::division_of_ops, &job)? {
            return Ok(());
        }
        let (operations, layout) = (job.plan.operations(), job.layout());
        let fate = self.fate(job.plan.effort().operations, Some(job.plan.gauge()));
        let make = |trailer| {
            // SAFETY: it is the entry's trailer, and has the job's layout.
            let (staged, plan) = (unsafe { job.stage(trailer) }, job.plan);
            (Listed { staged, plan: NonNull::from(&*plan) }, Planned { name, plan, fate })
        };
        // SAFETY: the uses are checked, a job's handles are held, and the entry borrows only its trailer.
        unsafe { self.append(name, layout, make) }?;
        self.note_cost(operations);
        self.publish()
    }
}
