//! Making a recording.

use super::{Arguments, Body, Footing, Recording, Step, Tape};
use crate::{
    Error, ErrorKind, Outcome, Queue, Result,
    access::{self, sealed::Stored},
    data::{Handle, Use, Uses},
    failure::Cause,
    kernel::{self, Launch, Space},
    queue::job::{Job, Plan},
};
use hairspring_core::Rect;
use std::{
    collections::{HashMap, hash_map::Entry},
    fmt,
    sync::Arc,
};

/// Takes down the steps of a [`Recording`]. Its methods are those of a [`Queue`], except that
/// closures can run many times, and are also given the replay's arguments.
pub struct Recorder<'q, A> {
    pub(crate) queue: &'q mut Queue,
    tape: Tape<A>,
    /// Each resource's index in the tape's list.
    indices: HashMap<u64, usize>,
}

impl Queue {
    /// Checks and stores the steps that `body` describes, and runs none of them.
    ///
    /// ```
    /// let mut q = hairspring::Runtime::new()?.queue();
    /// let (input, total) = (q.buffer::<f32, 1>(2)?, q.buffer::<f32, 1>(1)?);
    /// let step = q.record(|r| {
    ///     r.task((input.read(), total.write()), |(input, total), gain: f32| {
    ///         total[0] += gain * input.iter().sum::<f32>();
    ///     })
    /// })?;
    /// for (samples, gain) in [([1.0, 2.0], 10.0), ([3.0, 4.0], 1.0)] {
    ///     q.upload(&input, &samples)?;
    ///     q.replay(&step, gain)?;
    /// }
    /// assert_eq!(q.read(&total)?, [37.0]);
    /// # Ok::<(), hairspring::Error>(())
    /// ```
    ///
    /// A recording outlives any scope, so it cannot borrow:
    ///
    /// ```compile_fail,E0373
    /// # let mut q = hairspring::Runtime::new().unwrap().queue();
    /// let local = 1;
    /// q.record(|r| r.task((), |(), ()| assert_eq!(local, 1)));
    /// ```
    pub fn record<A: Arguments>(
        &mut self,
        body: impl FnOnce(&mut Recorder<'_, A>) -> Result,
    ) -> Result<Recording<A>> {
        let tape = Tape { steps: Vec::new(), resources: Vec::new() };
        let mut recorder = Recorder { queue: self, tape, indices: HashMap::new() };
        body(&mut recorder)?;
        let Recorder { queue, tape, .. } = recorder;
        Ok(Recording {
            tape: Arc::new(tape),
            queue: queue.station.permit.queue,
            home: queue.station.shared().clone(),
        })
    }
}

impl<A: Arguments> Recorder<'_, A> {
    /// As [`Queue::named`].
    pub fn named(&mut self, name: &'static str) -> &mut Self {
        self.queue.named(name);
        self
    }

    /// As [`Queue::task`].
    #[track_caller]
    pub fn task<X: access::Accesses, R: Outcome>(
        &mut self,
        accesses: X,
        task: impl Fn(access::Data<'_, X>, A) -> R + Send + Sync + 'static,
    ) -> Result {
        let (name, uses) = self.queue.declare(accesses)?;
        // SAFETY: the uses are checked, and a body is called only at its step's turn.
        let body: Body<A> =
            Box::new(move |arguments, _| task(unsafe { uses.data() }, arguments).into_result());
        self.push(Step {
            body,
            name,
            scratch_bytes: 0,
            footing: Footing { uses: list(&uses), plan: None, args: Arc::default() },
        })
    }

    /// As [`Queue::kernel`].
    #[track_caller]
    pub fn kernel<const N: usize, X: kernel::Accesses<N>>(
        &mut self,
        range: impl Space<N>,
        accesses: X,
    ) -> Launch<'_, Self, X, N> {
        let name = self.queue.station.take_name();
        Launch::new(self, name, range.rect(), accesses)
    }

    /// Checks a job and records it.
    ///
    /// # Safety
    ///
    /// As for [`Station::submit_job`](crate::queue::Station::submit_job).
    pub(crate) unsafe fn record_job<P: Plan>(&mut self, job: Job<'_, P>) -> Result {
        job.check(&self.queue.station.permit)?;
        let footing =
            Footing { uses: job.uses.into(), plan: Some(job.plan.clone()), args: job.args.into() };
        let (plan, uses, args) = (job.plan, job.uses.to_vec(), footing.args.clone());
        let body: Body<A> = Box::new(move |_, runner| {
            // SAFETY: the caller's promise, and a body is called only at its step's turn.
            unsafe { plan.run(&uses, &args, runner.team) }.map_err(Cause::Fault)
        });
        self.push(Step { body, name: job.name, scratch_bytes: 0, footing })
    }

    /// For a step that has been checked, while the caller holds its handles.
    fn push(&mut self, step: Step<A>) -> Result {
        if let Some(used) = step.footing.uses.iter().find(|used| used.resource.is_borrowed()) {
            let message = format_args!(
                "{} cannot be recorded, since {} is borrowed",
                step.name, *used.resource
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let resources = &mut self.tape.resources;
        for &used in &step.footing.uses {
            match self.indices.entry(used.resource.id()) {
                Entry::Vacant(entry) => {
                    entry.insert(resources.len());
                    resources.push((Handle::of(used.resource), used, step.name));
                }
                Entry::Occupied(entry) if used.mode.writes() => {
                    let (_, listed, name) = &mut resources[*entry.get()];
                    (*listed, *name) = (used, step.name);
                }
                Entry::Occupied(_) => {}
            }
        }
        self.tape.steps.push(step);
        Ok(())
    }
}

impl<A: Arguments, X: kernel::Accesses<N>, const N: usize> Launch<'_, Recorder<'_, A>, X, N> {
    /// Records the kernel. The closure is called once for each chunk of each replay.
    pub fn run<R: Outcome>(
        self,
        body: impl Fn(Rect<N>, kernel::Data<'_, X, N>, A) -> R + Send + Sync + 'static,
    ) -> Result {
        let mut table = Vec::new();
        let (name, kernel) = self.options.prepare(&mut self.target.queue.station, &mut table)?;
        let (footing, scratch_bytes) = (
            Footing { uses: list(&kernel), plan: None, args: Arc::default() },
            kernel.scratch_bytes,
        );
        let body: Body<A> = Box::new(move |arguments, runner| {
            let _kept_for_the_kernel = &table;
            // SAFETY: a body is called only at its step's turn, with the scratch that it asks for.
            unsafe { kernel.run(runner, &|chunk, data| body(chunk, data, arguments)) }
        });
        self.target.push(Step { body, name, scratch_bytes, footing })
    }
}

fn list(uses: &impl Uses) -> Box<[Use]> {
    let mut list = Vec::new();
    uses.for_each(|used| list.push(used));
    list.into()
}

impl<A> fmt::Debug for Recorder<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("steps", &self.tape.steps.len()).finish_non_exhaustive()
    }
}
