//! Having a device record a run of a recording's steps, and replay it as one instruction.

use super::{Engine, Why};
use crate::{
    data::Use,
    device::{Fit, Loaded, Place, Refusal},
    failure::erase,
    name::Name,
    plan::{Cut, Origin, Planner, Portable, Portion, Snag},
};
use hairspring_core::backend::{Fault, Instruction, Lane, Op};
use std::sync::Arc;

/// With this many accesses since the last barrier, another costs less than looking for conflicts.
const MAX_UNFENCED: usize = 256;

/// One step of a run.
pub(crate) struct Step<'a> {
    pub(crate) name: Name,
    pub(crate) task: &'a dyn Portable,
    pub(crate) uses: &'a [Use],
    pub(crate) args: &'a [u8],
}

/// Visits the steps of a run in order.
pub(crate) type Steps<'a> = &'a dyn Fn(&mut dyn FnMut(Step<'_>));

/// What a device has made of a run.
pub(crate) struct Recorded {
    device: usize,
    /// That of the blocks that it names.
    generation: u64,
    /// `None` if the device has not recorded these steps.
    recording: Option<Arc<Loaded>>,
    /// Set if that was for want of memory.
    backoff: Option<Backoff>,
    /// One share, with all that the run uses.
    cut: Cut,
}

/// The replays that go step by step before a run is recorded again.
#[derive(Clone, Copy)]
struct Backoff {
    all: usize,
    left: usize,
}

impl Backoff {
    fn after(last: Option<Self>) -> Self {
        let all = last.map_or(1, |last| last.all.saturating_mul(2));
        Self { all, left: all }
    }

    /// Counts a replay.
    fn is_over(&mut self) -> bool {
        self.left = self.left.saturating_sub(1);
        self.left == 0
    }
}

/// A run, as it is to be replayed.
pub(crate) struct Replay<'a> {
    pub(crate) steps: Steps<'a>,
    /// What it reads before it writes it, and what it writes.
    pub(crate) uses: &'a [Use],
    /// Those of its kernels.
    pub(crate) args: &'a [u8],
}

impl Engine {
    /// Plans a whole run for one device, or says no, and then its steps have to ask one by one.
    pub(crate) fn replay(
        &mut self,
        origin: Origin,
        place: Place,
        replay: &Replay<'_>,
        recorded: &mut Option<Recorded>,
    ) -> bool {
        let Some(device) = self.place_run(place, replay.steps) else {
            return false;
        };
        self.planner.end_exports(origin, &erase(replay.uses));
        let generation = self.planner.generation(replay.uses);
        let is_outdated = |it: &mut Recorded| {
            (it.device, it.generation) != (device, generation)
                || it.backoff.as_mut().is_some_and(Backoff::is_over)
        };
        if recorded.as_mut().is_none_or(is_outdated) {
            let lane = self.lane(device);
            let each = erase(replay.uses);
            let record = |planner: &mut Planner, _: &mut Cut, fit| {
                record(planner, origin, (device, lane), replay, fit)
            };
            let outcome = self.persist(origin, false, device..device + 1, &each, record);
            let last = recorded.as_ref().and_then(|it| it.backoff);
            *recorded = Some(outcome.unwrap_or_else(|refusal| Recorded {
                device,
                generation: self.planner.generation(replay.uses),
                recording: None,
                backoff: (refusal.fault == Fault::OutOfMemory).then(|| Backoff::after(last)),
                cut: Cut::default(),
            }));
        }
        // A fault that has shown meanwhile may have marked some of its data.
        let Some(Recorded { recording: Some(recording), cut, .. }) =
            recorded.as_ref().filter(|_| self.failures.is_empty())
        else {
            return false;
        };
        self.is_feeding = true;
        self.planner.replay(origin, recording, cut, replay.args);
        if self.explanation.is_some() || self.chooser.is_in_use() {
            (replay.steps)(&mut |step| self.account_for(step, place, device));
        }
        true
    }

    /// The one device that all the steps go to.
    fn place_run(&mut self, place: Place, steps: Steps<'_>) -> Option<usize> {
        let place = if place == Place::Auto {
            self.suits_device(steps).then_some(Place::Device(0))?
        } else {
            place
        };
        let devices = self.devices(place).ok()?;
        (devices.len() == 1 && self.planner.loss(devices.start).is_none()).then_some(devices.start)
    }

    /// Whether automatic placement wants a run on the device. Small steps go along with the others.
    fn suits_device(&self, steps: Steps<'_>) -> bool {
        let (mut is_wanted, mut has_choice) = (false, false);
        steps(&mut |Step { task, uses, .. }| {
            let uses = &erase(uses);
            has_choice |= task.gauge().is_some();
            is_wanted = is_wanted
                || task.gauge().is_none_or(|it| self.aloofness(it, task.effort(), uses).is_none());
        });
        is_wanted && (self.prefers_device() || !has_choice)
    }

    /// Tells placement and the explanation of a step that has been replayed on a device.
    fn account_for(
        &mut self,
        Step { name, task, uses, .. }: Step<'_>,
        place: Place,
        device: usize,
    ) {
        let uses = &erase(uses);
        let why = match (place, task.gauge()) {
            (Place::Auto, Some(gauge)) => {
                // If it changes sides, that is for the next run.
                self.choose(gauge, task.effort(), uses);
                Why::DeviceIsFaster
            }
            (Place::Auto, None) => Why::NoCpuBody,
            _ => Why::Pinned,
        };
        if !why.is_choice() {
            self.bill_on_device(task, uses);
        }
        self.note(name, device..device + 1, &why, Some(task));
    }
}

#[cold]
fn record(
    planner: &mut Planner,
    origin: Origin,
    (device, lane): (usize, Lane),
    replay: &Replay<'_>,
    fit: Fit,
) -> Result<Recorded, Snag> {
    let holder = planner.devices[device].clone();
    let (mut cut, mut loaded) = (Cut::default(), Vec::new());
    (replay.steps)(&mut |Step { task, args, .. }| {
        task.cut(device..device + 1, &mut cut);
        loaded.push((task.load(&holder, false).cloned(), args.to_vec()));
    });
    // A step of several launches would need its arguments several times, or its results combined.
    if cut.shares.len() != loaded.len() {
        return Err(Refusal::new(Fault::Unsupported, "a step has several launches").into());
    }
    let programs =
        loaded.iter().map(|(program, _)| program.clone()).collect::<Result<Vec<_>, _>>()?;
    planner.reserve_shares(origin, &cut, fit)?;
    let mut bindings = Vec::new();
    planner.bind_all(device, &cut.operands, &mut bindings);

    let mut unfenced = Vec::<Use>::new();
    let launches = cut.shares.iter().zip(&programs).zip(&loaded);
    let mut bulk = launches.map(|((share, program), (_, args))| {
        let uses = &cut.uses[share.uses.clone()];
        let barrier = unfenced.len() > MAX_UNFENCED
            || uses.iter().any(|used| unfenced.iter().any(|earlier| earlier.conflicts_with(used)));
        if barrier {
            unfenced.clear();
        }
        unfenced.extend(uses);
        let bindings = &bindings[share.operands.clone()];
        Instruction {
            op: Op::Launch { program: program.program, chunk: share.chunk, bindings, args },
            barrier,
        }
    });
    // SAFETY: a replay is ordered by all of the run's uses, and is planned only while the generation
    // of their blocks stays the same. The steps keep their programs. The recording is new.
    let recording =
        unsafe { holder.driver().record(lane, &mut bulk).map(|it| Loaded::new(&holder, it)) };
    let recording = recording.map_err(|fault| Snag::Fault { device, fault, part: None })?;

    let mut whole = Cut { has_kernels: cut.has_kernels, ..Cut::default() };
    let uses = replay.uses.iter().copied();
    whole.add_share(device, Portion { chunk: cut.shares[0].chunk, operands: [], uses });
    let generation = planner.generation(replay.uses);
    Ok(Recorded { device, generation, recording: Some(recording), backoff: None, cut: whole })
}
