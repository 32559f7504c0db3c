//! Tasks whose uses are a list made at run time, and whose work is a plan for a backend.

use super::{Shared, Station, stage};
use crate::{
    Result,
    data::{ForWindow, Permit, Use, Uses},
    failure::Cause,
    name::Name,
};
use hairspring_core::{
    backend::{Fault, Team},
    window::{Progress, Turn, Work},
};
use std::{alloc::Layout, ptr::NonNull, sync::Arc};

/// Work that was prepared once, and runs many times on different data.
pub(crate) trait Plan: Send + Sync + 'static {
    /// # Safety
    ///
    /// The uses and arguments are of the kind that the plan was made for, the uses have been
    /// checked, and it is the caller's turn at them.
    unsafe fn run(&self, uses: &[Use], args: &[u8], team: &dyn Team) -> Result<(), Fault>;

    /// A rough count of the operations in one run.
    fn operations(&self) -> usize;

    /// Whether what it writes to `uses[output]` depends on what `uses[input]` held.
    fn depends(&self, output: usize, input: usize) -> bool;

    /// The bytes that [`run_in`](Self::run_in) needs, or why the plan cannot run in real time.
    fn workspace(&self) -> Result<usize, &'static str>;

    /// Runs it on the calling thread, with little stack and no allocation, lock or system call.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run). `workspace` is aligned to 64, is as large as
    /// [`workspace`](Self::workspace) asks for, and is not otherwise used meanwhile.
    unsafe fn run_in(&self, workspace: NonNull<u8>, uses: &[Use], args: &[u8])
    -> Result<(), Fault>;
}

/// A plan, and what to run it on. Its uses may overlap each other: the plan has allowed for that.
pub(crate) struct Job<'a, P> {
    pub(crate) name: Name,
    pub(crate) plan: Arc<P>,
    pub(crate) uses: &'a [Use],
    pub(crate) args: &'a [u8],
}

impl<P> Job<'_, P> {
    pub(crate) fn check(&self, permit: &Permit) -> Result {
        self.uses.iter().try_for_each(|&used| permit.check_one(self.name, used))
    }
}

/// A job's uses and arguments, in its entry's trailer.
struct Listed<P> {
    uses: NonNull<[Use]>,
    args: NonNull<[u8]>,
    /// Kept alive by the entry's task, and so followed only at its turn.
    plan: NonNull<P>,
}

impl<P> Clone for Listed<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Listed<P> {}

// SAFETY: all that it points to is `Sync`, and is only read.
unsafe impl<P: Plan> Send for Listed<P> {}
// SAFETY: as for `Send`.
unsafe impl<P: Plan> Sync for Listed<P> {}

impl<P: Plan> Uses for Listed<P> {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        // SAFETY: the trailer lasts as long as anyone may ask.
        unsafe { self.uses.as_ref() }.iter().copied().for_each(visit);
    }

    fn runs_despite_marks(&self) -> bool {
        true
    }

    fn depends(&self, output: usize, input: usize) -> bool {
        // SAFETY: only the running task asks, and it holds the plan.
        unsafe { self.plan.as_ref() }.depends(output, input)
    }
}

struct Planned<P> {
    name: Name,
    plan: Arc<P>,
}

impl<P: Plan> Work<Shared> for Planned<P> {
    type Accesses = ForWindow<Listed<P>>;

    fn run(self, ForWindow(listed): Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        // SAFETY: the trailer lasts as long as the entry, `submit_job` vouches for what it holds,
        // and it is our turn.
        let run = || unsafe { self.plan.run(listed.uses.as_ref(), listed.args.as_ref(), &turn) };
        turn.host.perform(self.name, turn.seq, &listed, || run().map_err(Cause::Fault));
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
    pub(crate) unsafe fn submit_job<P: Plan>(&mut self, job: Job<'_, P>) -> Result {
        job.check(&self.permit)?;
        let Job { name, plan, uses, args } = job;
        let operations = plan.operations();
        let layout = Layout::for_value(uses).extend(Layout::for_value(args));
        let (layout, args_offset) = layout.expect("both slices are in memory already");
        let make = |trailer: NonNull<u8>| {
            // SAFETY: the trailer has room for the two slices, at these offsets.
            let (uses, args) =
                unsafe { (stage(uses, trailer), stage(args, trailer.add(args_offset))) };
            (Listed { uses, args, plan: NonNull::from(&*plan) }, Planned { name, plan })
        };
        // SAFETY: the uses are checked, and the entry borrows only its trailer.
        unsafe { self.append(name, layout, make) }?;
        self.note_cost(operations);
        self.publish()
    }
}
