//! Submitting a recording's steps.

use super::{Arguments, Footing, OnTape, Recording, Step, Tape};
use crate::{
    Queue, Result,
    data::{ForWindow, Use},
    device::Place,
    engine::{self, Recorded, Replay, Why},
    plan::Origin,
    queue::{Fate, NO_TRAILER, Runner, Shared, Station, footprint, stage},
};
use hairspring_core::window::{Progress, Turn, Work};
use std::{
    alloc::Layout,
    collections::HashMap,
    ops::Range,
    ptr::NonNull,
    sync::{Mutex, PoisonError},
};

/// The most bytes of arguments in one run, which have to fit in its entry.
const MAX_RUN_ARGS: usize = 16 << 10;

/// Several steps in a row that devices can run, and so record.
pub(super) struct Run {
    steps: Range<usize>,
    footing: Footing,
    /// What the footing lists: all that the run reads before it writes it, and all that it writes.
    _uses: Vec<Use>,
    recorded: Mutex<Option<Recorded>>,
}

/// The bytes of these steps' arguments for devices.
fn args_of<A>(steps: &[Step<A>]) -> usize {
    steps.iter().filter_map(Step::device).map(|device| device.args).sum()
}

/// The most arguments for devices that one run has, in bytes.
pub(super) fn most_args<A>(steps: &[Step<A>], runs: &[Run]) -> usize {
    runs.iter().map(|run| args_of(&steps[run.steps.clone()])).max().unwrap_or(0)
}

impl Run {
    pub(super) fn find_all<A>(steps: &[Step<A>]) -> Vec<Self> {
        let (mut runs, mut start) = (Vec::new(), 0);
        while start < steps.len() {
            let mut args = 0;
            let fits = |step: &&Step<A>| {
                args += step.device().map_or(usize::MAX / 2, |device| device.args);
                args <= MAX_RUN_ARGS
            };
            let end = start + steps[start..].iter().take_while(fits).count();
            if end - start > 1 {
                let uses = summarise(&steps[start..end]);
                let footing = Footing { uses: OnTape::of(&uses), block: None };
                runs.push(Self {
                    steps: start..end,
                    footing,
                    _uses: uses,
                    recorded: Mutex::default(),
                });
            }
            start = end.max(start + 1);
        }
        runs
    }
}

/// The uses of some steps, without those that an earlier one stands for.
fn summarise<A>(steps: &[Step<A>]) -> Vec<Use> {
    /// Looking further back would take quadratic time, to save a little.
    const LOOK_BACK: usize = 16;
    let (mut kept, mut by_resource) = (Vec::new(), HashMap::<u64, Vec<Use>>::new());
    for &used in steps.iter().flat_map(|step| step.footing.uses()) {
        let earlier = by_resource.entry(used.resource.id()).or_default();
        let stands_for =
            |it: &Use| it.rect.covers(&used.rect) && (it.mode.writes() || !used.mode.writes());
        if !earlier.iter().rev().take(LOOK_BACK).any(stands_for) {
            earlier.push(used);
            kept.push(used);
        }
    }
    kept
}

/// One step of one replay that runs on the CPU, with its arguments.
struct Replayed<A>(OnTape<Step<A>>, A);

/// The same for a kernel that no device can run, with its fate and the reason.
struct Unportable<A>(Replayed<A>, Fate, &'static str);

impl<A: Arguments> Step<A> {
    #[inline]
    fn perform(&self, arguments: A, fate: Fate, turn: &Turn<'_, Shared>) {
        let run =
            || Runner::at(turn, self.scratch_bytes(), |runner| self.body.call(arguments, &runner));
        let note = |time| self.as_portable(&mut |task| task.note_time(time));
        turn.host.perform(self.name, turn.seq, &OnTape::of(&self.footing), || fate.run(run, note));
    }
}

impl<A: Arguments> Work<Shared> for Replayed<A> {
    type Accesses = ForWindow<OnTape<Footing>>;

    #[inline]
    fn may_start(&mut self, ForWindow(uses): &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        let step = self.0.get();
        turn.host.may_start(Origin { name: step.name, seq: turn.seq }, step.why(), uses)
    }

    #[inline]
    fn run(self, _: Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        self.0.get().perform(self.1, Fate::Cpu, &turn);
        Progress::Done
    }
}

impl<A: Arguments> Work<Shared> for Unportable<A> {
    type Accesses = ForWindow<OnTape<Footing>>;

    fn may_start(&mut self, ForWindow(uses): &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        let Self(Replayed(step, _), fate, obstacle) = *self;
        let origin = Origin { name: step.get().name, seq: turn.seq };
        turn.host.is_plain(fate) || turn.host.may_fall_back(origin, fate, obstacle, uses)
    }

    fn run(self, uses: Self::Accesses, turn: Turn<'_, Shared>) -> Progress {
        self.0.run(uses, turn)
    }
}

/// Steps of one replay that may go to devices: one step, or a run.
struct Offered<A> {
    tape: OnTape<Tape<A>>,
    /// Those that are left.
    steps: Range<usize>,
    /// Set until the run has been offered as a whole.
    run: Option<OnTape<Run>>,
    /// That of the next step, and of each before it has been offered.
    fate: Fate,
    first_fate: Fate,
    arguments: A,
    /// Those of the kernels that are left, in the entry's trailer.
    args: OnTape<[u8]>,
}

impl<A: Arguments> Offered<A> {
    /// `None` turns the entry away.
    fn offer_run(&self, run: &Run, place: Place, turn: &Turn<'_, Shared>) -> Option<bool> {
        let steps = &self.tape.get().steps[self.steps.clone()];
        let each = |visit: &mut dyn FnMut(engine::Step<'_>)| {
            let mut args = self.args.get();
            for step in steps {
                let (name, uses, args) =
                    (step.name, step.footing.uses(), step.take_args(&mut args));
                step.as_portable(&mut |task| visit(engine::Step { name, task, uses, args }));
            }
        };
        let replay = Replay { steps: &each, uses: run.footing.uses(), args: self.args.get() };
        let recorded = &mut run.recorded.lock().unwrap_or_else(PoisonError::into_inner);
        turn.host.admit_run(Origin { name: steps[0].name, seq: turn.seq }, place, &replay, recorded)
    }
}

impl<A: Arguments> Work<Shared> for Offered<A> {
    type Accesses = ForWindow<OnTape<Footing>>;

    /// It does all the work here, since any step may have to wait for its data.
    fn may_start(&mut self, _: &Self::Accesses, turn: &Turn<'_, Shared>) -> bool {
        if let (Some(run), Fate::Open(place)) = (self.run, self.fate) {
            match self.offer_run(run.get(), place, turn) {
                Some(false) => self.run = None,
                answer => return answer.is_some(),
            }
        }
        let tape = self.tape;
        for step in &tape.get().steps[self.steps.clone()] {
            let (origin, uses) =
                (Origin { name: step.name, seq: turn.seq }, OnTape::of(&step.footing));
            let (mut rest, mut may_go_on) = (self.args.get(), true);
            let args = step.take_args(&mut rest);
            step.as_portable(&mut |task| {
                may_go_on = turn.host.admit(origin, &mut self.fate, (task, args), &uses)
            });
            if !may_go_on {
                return false;
            }
            if self.fate != Fate::Gone {
                step.perform(self.arguments, self.fate, turn);
            }
            (self.steps.start, self.fate, self.args) =
                (self.steps.start + 1, self.first_fate, OnTape::of(rest));
        }
        true
    }

    fn run(self, _: Self::Accesses, _: Turn<'_, Shared>) -> Progress {
        Progress::Done
    }
}

impl<B> Queue<B> {
    /// Submits a recording's steps, as if they had been written out here. New inputs are whatever
    /// earlier tasks and uploads have put in its buffers.
    ///
    /// Kernels and blocks of ops that follow one another on one device are recorded there too.
    pub fn replay<A: Arguments>(&mut self, recording: &Recording<A>, arguments: A) -> Result {
        let (station, tape) = (&mut **self.station, &*recording.tape);
        // Its steps have their own names.
        station.take_name();
        recording.check(&station.permit)?;
        if let Some(first) = tape.steps.first() {
            // No entry is larger, so none is refused after others have been appended.
            footprint::<Offered<A>>(first.name, tape.most_args)?;
        }
        let (cpu_fate, fate) = (tape.cpu_fate(station)?, tape.fate(station)?);
        let is_offered = matches!(fate, Fate::Open(_));
        let appended = if is_offered || (fate == Fate::Small && station.prefers_devices()) {
            let fate = if is_offered { fate } else { Fate::Open(Place::Auto) };
            tape.offer(station, (fate, cpu_fate), arguments)
        } else {
            tape.steps.iter().try_for_each(|step| step.append(station, cpu_fate, arguments))
        };
        station.publish().and(appended)
    }
}

impl<A: Arguments> Step<A> {
    /// `fate` is its tape's [`cpu_fate`](Tape::cpu_fate).
    #[inline]
    fn append(&self, station: &mut Station, fate: Fate, arguments: A) -> Result {
        let work = || Replayed(OnTape::of(self), arguments);
        if fate != Fate::Cpu
            && let Why::CpuOnly(obstacle) = self.why()
        {
            return self.append_as(station, || Unportable(work(), fate, obstacle));
        }
        self.append_as(station, work)
    }

    #[inline]
    fn append_as<W>(&self, station: &mut Station, work: impl Fn() -> W) -> Result
    where
        W: Work<Shared, Accesses = ForWindow<OnTape<Footing>>>,
    {
        self.escorted(station, |station| {
            let entry = (OnTape::of(&self.footing), work());
            // SAFETY: the uses were checked when recorded and again by `replay`, and the tape is buried.
            unsafe { station.append(self.name, NO_TRAILER, |_| entry) }.map(drop)
        })
    }
}

impl<A: Arguments> Tape<A> {
    fn offer(&self, station: &mut Station, (fate, cpu_fate): (Fate, Fate), arguments: A) -> Result {
        // All of them first: a closure that panics must not leave half a replay behind.
        let mut all_args = std::mem::take(&mut station.args);
        all_args.clear();
        let devices = self.steps.iter().filter_map(Step::device);
        devices.for_each(|device| (device.write_args)(arguments, &mut all_args));

        let is_for_devices = station.prefers_devices() || self.needs_device.is_some();
        let mut runs =
            self.runs[..if is_for_devices { self.runs.len() } else { 0 }].iter().peekable();
        let (mut start, mut args) = (0, &*all_args);
        while let Some(first) = self.steps.get(start) {
            let run = runs.next_if(|run| run.steps.start == start);
            let steps = run.map_or(start..start + 1, |run| run.steps.clone());
            start = steps.end;
            if first.device().is_none() {
                first.append(station, cpu_fate, arguments)?;
                continue;
            }
            let own = args
                .split_off(..args_of(&self.steps[steps.clone()]))
                .expect("they were all written");
            let make = |trailer: NonNull<u8>| {
                // SAFETY: the trailer has the layout of the arguments.
                let args = OnTape(unsafe { stage(own, trailer) });
                let (tape, uses) =
                    (OnTape::of(self), run.map_or(&first.footing, |run| &run.footing));
                let run = run.map(OnTape::of);
                let steps = steps.clone();
                (
                    OnTape::of(uses),
                    Offered { tape, steps, run, fate, first_fate: fate, arguments, args },
                )
            };
            first.escorted(station, |station| {
                // SAFETY: as in `Step::append_as`.
                unsafe { station.append(first.name, Layout::for_value(own), make) }.map(drop)
            })?;
        }
        station.args = all_args;
        Ok(())
    }
}
