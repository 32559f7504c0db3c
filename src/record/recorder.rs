//! Making a recording.

use super::{
    Arena, Arguments, Block, Escort, Extras, Footing, ForDevices, Recording, Run, Step, Tape,
    arena::Call, replay::most_args,
};
use crate::{
    Error, ErrorKind, Outcome, Queue, Result,
    access::{self, sealed::Stored},
    cluster::Division,
    data::{Handle, Use, Uses, element_of},
    engine::Why,
    failure::Cause,
    kernel::{self, Bodies, Draft, Kernel, Launch, NO_CPU_BODY, Space},
    name::Name,
    ops::Job,
    queue::{NO_TRAILER, Runner},
};
use bytemuck::NoUninit;
use hairspring_core::Rect;
use rustc_hash::FxHashMap;
use std::{collections::hash_map::Entry, fmt, sync::Arc};

/// Takes down the steps of a [`Recording`]. Its methods are those of a [`Queue`], except that
/// closures can run many times, and are also given the replay's arguments.
pub struct Recorder<'q, A> {
    pub(crate) queue: &'q mut Queue,
    tape: Tape<A>,
    /// Each resource's index in the tape's list.
    indices: FxHashMap<u64, usize>,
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
        let tape = Tape {
            runs: Vec::new(),
            steps: Vec::new(),
            arena: Arena::default(),
            most_operations: 0.0,
            most_args: NO_TRAILER,
            needs_device: None,
            needs_cpu: None,
            resources: Vec::new(),
        };
        let mut recorder = Recorder { queue: self, tape, indices: FxHashMap::default() };
        body(&mut recorder)?;
        let Recorder { queue, mut tape, .. } = recorder;
        // In a cluster, transfers come between the steps.
        if queue.station.member.is_none() {
            tape.runs = Run::find_all(&tape.steps);
            tape.allow_for_args(most_args(&tape.steps, &tape.runs));
        }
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
        let escort = self.escort(name, self.queue.station.division_of_task(), &uses);
        let extras = escort.map(|escort| {
            Box::new(Extras {
                scratch_bytes: 0,
                device: None,
                why: Why::Closure,
                escort: Some(escort),
            })
        });
        self.push((name, &uses), (None, extras), move |arguments, _: &Runner<'_>| {
            // SAFETY: the uses are checked, and a body is called only at its step's turn.
            task(unsafe { uses.data() }, arguments).into_result()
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
    pub(crate) fn record_job(&mut self, job: &Job<'_>) -> Result {
        job.check(&self.queue.station.permit)?;
        let (name, plan, uses) = (job.name, job.plan.to_arc(), Box::from_iter(job.all()));
        let block = Block { plan: plan.clone(), scalars: job.args().into() };
        let device = (plan.effort().operations > 0.0).then(|| {
            let (plan, uses) = (plan.clone(), uses.clone());
            let lend: super::Lender = Box::new(move |visit| visit(&plan.on(&*uses)));
            ForDevices { lend, write_args: Box::new(|_, _| ()), args: 0 }
        });
        let args = block.scalars.clone();
        let body = move |_, runner: &Runner<'_>| {
            // SAFETY: these are the job's, and a body is called only at its step's turn.
            unsafe { plan.run(&*uses, &args, runner.team) }.map_err(Cause::Fault)
        };
        let escort = self.escort(name, self.queue.station.division_of_ops(), &job);
        let extras = Extras { scratch_bytes: 0, device, why: Why::TooSmall, escort };
        self.push((name, &job), (Some(Box::new(block)), Some(Box::new(extras))), body)
    }

    /// That of a step that is not split over ranks.
    #[inline]
    fn escort(&self, name: Name, division: Division, uses: &impl Uses) -> Option<Escort> {
        let uses = self.queue.station.member.as_ref().map(|_| list(uses))?;
        Some(Box::new(move |station, append| {
            if station.enrol(name, |_| division, &*uses)? { append(station) } else { Ok(()) }
        }))
    }

    /// Keeps the resources of checked uses, while the caller holds their handles.
    fn hold(&mut self, step: Name, uses: &[Use]) -> Result {
        if let Some(used) = uses.iter().find(|used| used.resource.is_borrowed()) {
            let message =
                format_args!("{step} cannot be recorded, since {} is borrowed", *used.resource);
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let resources = &mut self.tape.resources;
        for &used in uses {
            match self.indices.entry(used.resource.id()) {
                Entry::Vacant(entry) => {
                    entry.insert(resources.len());
                    // SAFETY: a step's accesses borrow their handles until it has been recorded.
                    resources.push((unsafe { Handle::of(used.resource) }, used, step));
                }
                Entry::Occupied(entry) if used.mode.writes() => {
                    let (_, listed, name) = &mut resources[*entry.get()];
                    (*listed, *name) = (used, step);
                }
                Entry::Occupied(_) => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn push(
        &mut self,
        (name, uses): (Name, &impl Uses),
        (block, extras): (Option<Box<Block>>, Option<Box<Extras<A>>>),
        body: impl Call<A>,
    ) -> Result {
        let footing = Footing { uses: self.tape.arena.list(uses), block };
        self.hold(name, footing.uses())?;
        // SAFETY: the step is dropped here, or with the tape.
        let step = Step { body: unsafe { self.tape.arena.body(body) }, name, footing, extras };
        step.as_portable(&mut |task| {
            self.tape.most_operations = self.tape.most_operations.max(task.effort().operations);
        });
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
        self.record(None, |_| (), body)
    }

    /// Records a kernel that runs as a closure on the CPU or else on devices, where it is given what
    /// `args` makes of each replay's arguments.
    pub fn run_anywhere<T: NoUninit, R: Outcome>(
        self,
        kernel: &Kernel,
        args: impl Fn(A) -> T + Send + Sync + 'static,
        body: impl Fn(Rect<N>, kernel::Data<'_, X, N>, A) -> R + Send + Sync + 'static,
    ) -> Result {
        self.record(
            Some(Bodies { kernel, args: element_of::<T>(), has_cpu_body: true }),
            args,
            body,
        )
    }

    /// As [`run_anywhere`](Self::run_anywhere), for a kernel that runs only on devices.
    pub fn launch<T: NoUninit>(
        self,
        kernel: &Kernel,
        args: impl Fn(A) -> T + Send + Sync + 'static,
    ) -> Result {
        let bodies = Bodies { kernel, args: element_of::<T>(), has_cpu_body: false };
        self.record(Some(bodies), args, |_, _, _| Err(NO_CPU_BODY))
    }

    fn record<T: NoUninit, R: Outcome>(
        self,
        bodies: Option<Bodies<'_>>,
        args: impl Fn(A) -> T + Send + Sync + 'static,
        body: impl Fn(Rect<N>, kernel::Data<'_, X, N>, A) -> R + Send + Sync + 'static,
    ) -> Result {
        let (Self { target: recorder, options }, mut table) = (self, Vec::new());
        let (draft, mut device) = options.prepare(&mut table, bodies);
        draft.check(&mut recorder.queue.station, &mut device)?;
        let spread = draft.spread(&mut recorder.queue.station);
        let Draft { name, mut kernel, .. } = draft;
        let (has_work, obstacle) = (!kernel.range().is_empty(), device.as_ref().err().copied());
        let mut escort = None::<Escort>;
        if let Some(spread) = spread {
            recorder.hold(name, &list(&kernel))?;
            kernel = spread.share();
            escort = Some(Box::new(move |station, append| {
                spread.lead_in(station, name)?;
                append(station)?;
                spread.follow_up(station, name)
            }));
        }
        let body = move |arguments, &runner: &Runner<'_>| {
            let _kept_for_the_kernel = &table;
            // SAFETY: a body is called only at its step's turn, with the scratch that it asks for.
            unsafe {
                kernel.run(
                    runner,
                    #[inline(always)]
                    |chunk, data| body(chunk, data, arguments),
                )
            }
        };
        let scratch_bytes = kernel.scratch_bytes;
        let is_empty = kernel.range().is_empty();
        let why = obstacle.filter(|_| !is_empty).map_or(Why::TooSmall, Why::CpuOnly);
        let device = device.ok().filter(|_| !is_empty).map(|body| ForDevices {
            lend: Box::new(move |visit| kernel.as_portable(&body, visit)),
            write_args: Box::new(move |arguments, all| {
                all.extend(bytemuck::bytes_of(&args(arguments)))
            }),
            args: size_of::<T>(),
        });
        let extras = Some(Box::new(Extras { scratch_bytes, device, why, escort }));
        recorder.push((name, &kernel), (None, extras), body)?;
        // Even if this rank's share is empty, so that all ranks refuse the same replays.
        if has_work {
            let needs_device = bodies.is_some_and(|bodies| !bodies.has_cpu_body);
            let tape = &mut recorder.tape;
            tape.needs_device = tape.needs_device.or(needs_device.then_some(name));
            tape.needs_cpu = tape.needs_cpu.or(obstacle.map(|obstacle| (name, obstacle)));
            if obstacle.is_none() {
                tape.allow_for_args(size_of::<T>());
            }
        }
        Ok(())
    }
}

fn list(uses: &impl Uses) -> Vec<Use> {
    let mut list = Vec::new();
    uses.for_each(|used| list.push(used));
    list
}

impl<A> fmt::Debug for Recorder<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("steps", &self.tape.steps.len()).finish_non_exhaustive()
    }
}
