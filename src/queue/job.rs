//! Blocks of ops as tasks: their uses are a list made at run time, and their work is a plan.

use super::{Fate, Shared, Station, layout_of_both, stage_both};
use crate::{
    Result,
    data::{ForWindow, Permit, Use, Uses},
    failure::Cause,
    name::Name,
    observe::Traced,
    ops::Plan,
    plan::{Origin, Portable},
};
use hairspring_core::window::{Progress, Turn, Work};
use std::{ptr::NonNull, sync::Arc};

/// A plan, and what to run it on. Its uses may overlap each other: the plan has allowed for that.
pub(crate) struct Job<'a> {
    pub(crate) name: Name,
    pub(crate) plan: Arc<Plan>,
    pub(crate) uses: &'a [Use],
    pub(crate) args: &'a [u8],
}

impl Job<'_> {
    #[inline]
    pub(crate) fn check(&self, permit: &Permit) -> Result {
        self.uses.iter().try_for_each(|&used| permit.check_one(self.name, used))
    }
}

/// A job's uses and arguments, in its entry's trailer.
#[derive(Clone, Copy)]
struct Listed {
    uses: NonNull<[Use]>,
    args: NonNull<[u8]>,
    /// Kept alive by the entry's task, and so followed only at its turn.
    plan: NonNull<Plan>,
}

// SAFETY: all that it points to is `Sync`, and is only read.
unsafe impl Send for Listed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Listed {}

impl Listed {
    #[inline]
    fn parts(&self) -> (&[Use], &[u8]) {
        // SAFETY: the trailer lasts as long as anyone may ask.
        unsafe { (self.uses.as_ref(), self.args.as_ref()) }
    }
}

impl Uses for Listed {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.parts().0.iter().copied().for_each(visit);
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
    plan: Arc<Plan>,
    fate: Fate,
}

impl Work<Shared> for Planned {
    type Accesses = ForWindow<Listed>;

    #[inline]
    fn may_start(&mut self, ForWindow(listed): &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        let (origin, (uses, args)) = (Origin { name: self.name, seq: turn.seq }, listed.parts());
        turn.host.is_plain(self.fate)
            || turn.host.admit(origin, &mut self.fate, (&self.plan.on(uses), args), listed)
    }

    fn run(self, ForWindow(listed): Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        let (Self { name, plan, fate }, (uses, args)) = (self, listed.parts());
        if fate != Fate::Gone {
            // SAFETY: `submit_job` vouches for what the trailer holds, and it is our turn.
            let run = || unsafe { plan.run(uses, args, &Traced(&turn)) }.map_err(Cause::Fault);
            turn.host.perform(name, turn.seq, &listed, || {
                fate.run(run, |time| plan.on(uses).note_time(time))
            });
        }
        Progress::Done
    }
}

impl Station {
    /// Checks a job and submits it.
    ///
    /// # Safety
    ///
    /// The job's uses and arguments are of the kind that its plan was made for, and the caller
    /// holds a handle to each resource.
    #[inline]
    pub(crate) unsafe fn submit_job(&mut self, job: Job<'_>) -> Result {
        job.check(&self.permit)?;
        let Job { name, plan, uses, args } = job;
        if !self.enrol(name, Self::division_of_ops, uses)? {
            return Ok(());
        }
        let (operations, layout) = (plan.operations(), layout_of_both(uses, args));
        let fate = self.fate(plan.effort().operations, Some(plan.gauge()));
        let make = |trailer| {
            // SAFETY: the trailer has the layout of the two.
            let (uses, args) = unsafe { stage_both(uses, args, trailer) };
            (Listed { uses, args, plan: NonNull::from(&*plan) }, Planned { name, plan, fate })
        };
        // SAFETY: the uses are checked, and the entry borrows only its trailer.
        unsafe { self.append(name, layout, make) }?;
        self.note_cost(operations);
        self.publish()
    }
}
