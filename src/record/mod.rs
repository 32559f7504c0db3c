//! Recordings: a loop body that is checked once and run many times.

mod real_time;
mod recorder;

pub use real_time::RealTime;
pub use recorder::Recorder;

use crate::{
    Error, ErrorKind, Queue, Result,
    data::{ForWindow, Handle, Owner, Permit, Use, Uses},
    failure::Cause,
    name::Name,
    queue::{NO_TRAILER, Runner, Shared, job::Plan},
};
use hairspring_core::window::{Progress, Turn, Work};
use std::{fmt, ptr::NonNull, sync::Arc};

/// What a recording can be given each time that it runs.
pub trait Arguments: Copy + Send + Sync + 'static {}

impl<A: Copy + Send + Sync + 'static> Arguments for A {}

/// Tasks, kernels and blocks of ops that [`Queue::record`] has stored, to be
/// [replayed](Queue::replay) with arguments of type `A`. It keeps its buffers and objects alive.
pub struct Recording<A: Arguments = ()> {
    tape: Arc<Tape<A>>,
    queue: Owner,
    home: Arc<Shared>,
}

struct Tape<A> {
    steps: Vec<Step<A>>,
    /// Each resource once, with its most demanding use and that use's step.
    resources: Vec<(Arc<Handle>, Use, Name)>,
}

/// Runs a step. It may be called only at the step's turn, with the scratch that the step asks for.
type Body<A> = Box<dyn Fn(A, Runner<'_>) -> Result<(), Cause> + Send + Sync>;

struct Step<A> {
    body: Body<A>,
    name: Name,
    scratch_bytes: usize,
    footing: Footing,
}

/// What a step uses.
struct Footing {
    uses: Box<[Use]>,
    /// For a block of ops, which knows what depends on what.
    plan: Option<Arc<dyn Plan>>,
    /// The plan's scalars.
    args: Arc<[u8]>,
}

/// A part of a tape, named by an entry. A dropped recording's tape is buried, so it outlasts them.
struct OnTape<T>(NonNull<T>);

impl<T> OnTape<T> {
    #[inline]
    fn get(&self) -> &T {
        // SAFETY: see the type.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for OnTape<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for OnTape<T> {}

// SAFETY: it is a shared reference.
unsafe impl<T: Sync> Send for OnTape<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for OnTape<T> {}

impl Uses for OnTape<Footing> {
    #[inline]
    fn each(&self, visit: &mut impl FnMut(Use)) {
        self.get().uses.iter().copied().for_each(visit);
    }

    fn runs_despite_marks(&self) -> bool {
        self.get().plan.is_some()
    }

    fn depends(&self, output: usize, input: usize) -> bool {
        self.get().plan.as_ref().is_none_or(|plan| plan.depends(output, input))
    }
}

/// One step of one replay, with its arguments.
struct Replayed<A>(OnTape<Step<A>>, A);

impl<A: Arguments> Work<Shared> for Replayed<A> {
    type Accesses = ForWindow<OnTape<Footing>>;

    #[inline]
    fn run(self, ForWindow(uses): Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        let (step, arguments) = (self.0.get(), self.1);
        let run = || Runner::at(&turn, step.scratch_bytes, |runner| (step.body)(arguments, runner));
        turn.host.perform(step.name, turn.seq, &uses, run);
        Progress::Done
    }
}

impl<A: Arguments> Recording<A> {
    /// Refuses another queue's recording, or one that writes a buffer that has since been frozen.
    #[inline]
    fn check(&self, permit: &Permit) -> Result {
        if self.queue != permit.queue {
            return Err(Error::new(
                ErrorKind::WrongQueue,
                "the recording belongs to another queue",
            ));
        }
        self.tape.resources.iter().try_for_each(|&(_, used, name)| permit.check_one(name, used))
    }
}

impl<B> Queue<B> {
    /// Submits a recording's steps, as if they had been written out here. New inputs are whatever
    /// earlier tasks and uploads have put in its buffers.
    pub fn replay<A: Arguments>(&mut self, recording: &Recording<A>, arguments: A) -> Result {
        let station = &mut **self.station;
        recording.check(&station.permit)?;
        for step in &recording.tape.steps {
            let uses = OnTape(NonNull::from(&step.footing));
            let task = Replayed(OnTape(NonNull::from(step)), arguments);
            // SAFETY: the uses were checked when recorded and again above, and the tape is buried.
            unsafe { station.append(step.name, NO_TRAILER, |_| (uses, task)) }?;
        }
        station.publish()
    }
}

impl<A: Arguments> Drop for Recording<A> {
    fn drop(&mut self) {
        self.home.bury_for(self.queue, Arc::clone(&self.tape));
    }
}

impl<A: Arguments> fmt::Debug for Recording<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tape.steps.iter().map(|step| step.name)).finish()
    }
}
