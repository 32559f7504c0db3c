//! What happens at an entry's turn, before it runs: its data is fetched, or it goes to a device.

use super::{Shared, link::Held};
use crate::{
    Result,
    data::{Locking, Use, Uses},
    device::{Kind, Place},
    engine::{Recorded, Replay, Verdict, Why},
    failure::{Each, erase},
    plan::{Need, Origin, Portable},
};
use hairspring_core::window::{Host, Seq};
use std::time::{Duration, Instant};

/// Where a kernel or a block of ops runs, as far as that has been decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Cpu,
    /// On the CPU, unless it is part of something larger.
    Small,
    /// On the CPU, having no device body. That is a fallback if placement prefers the device.
    Unportable,
    Open(Place),
    /// On the CPU, and placement wants to know how long it takes.
    Timed,
    /// It has been planned for devices, skipped or failed, and there is nothing left to run.
    Gone,
}

impl Fate {
    /// Runs a task on the CPU, and times it if that is wanted.
    #[inline]
    pub(crate) fn run<R>(self, run: impl FnOnce() -> R, note: impl FnOnce(Duration)) -> R {
        let start = (self == Self::Timed).then(Instant::now);
        let result = run();
        if let Some(start) = start {
            note(start.elapsed());
        }
        result
    }
}

/// Whether the engine has to know of these uses on the host.
fn concern_engine(uses: Each<'_>) -> bool {
    let mut any = false;
    uses(&mut |Use { resource, mode, .. }| {
        // Frozen first: a model has many weights, and the rest is on other cache lines.
        any |= !resource.is_frozen()
            && (resource.may_be_abroad() || resource.abroad.shadow.concerns(mode.writes()));
    });
    any
}

impl Shared {
    /// Whether a task can start on the host now. If not, its entry is resumed when it can.
    #[inline]
    pub(crate) fn may_start(&self, origin: Origin, why: &Why, uses: &impl Uses) -> bool {
        !self.link.is_active() || self.admit_to_host(origin, why, &erase(*uses))
    }

    #[inline(never)]
    fn admit_to_host(&self, origin: Origin, why: &Why, uses: Each<'_>) -> bool {
        if !(self.link.fleet.watches_all() || concern_engine(uses)) {
            self.leave_devices();
            return true;
        }
        let mut engine = self.engine();
        let need = engine.admit_host(origin, why, None, uses);
        engine.wait_at_gate(origin, need, uses)
    }

    /// As [`may_start`](Self::may_start), for an entry that talks to another rank.
    pub(crate) fn may_transfer(
        &self,
        origin: Origin,
        kind: Option<Kind>,
        uses: &impl Uses,
    ) -> bool {
        let Some(why) = kind.map(Why::Transfer) else {
            self.leave_devices();
            return true;
        };
        self.may_start(origin, &why, uses)
    }

    /// As [`may_start`](Self::may_start), for a kernel that no device can run.
    pub(crate) fn may_fall_back(
        &self,
        origin: Origin,
        fate: Fate,
        obstacle: &'static str,
        uses: &impl Uses,
    ) -> bool {
        if fate == Fate::Cpu || (fate == Fate::Unportable && !self.link.prefers_device()) {
            return self.may_start(origin, &Why::CpuOnly(obstacle), uses);
        }
        let may_start = self.may_start(origin, &Why::Unportable(obstacle), uses);
        if may_start {
            self.link.fleet.observer.note_fallback(&self.counts, origin.name, &obstacle);
        }
        may_start
    }

    /// Whether a task with this fate can start with no further ado.
    #[inline]
    pub(crate) fn is_plain(&self, fate: Fate) -> bool {
        matches!(fate, Fate::Cpu | Fate::Small | Fate::Unportable) && !self.link.is_active()
    }

    /// Settles the fate of a task that devices can run, and says whether its entry can go on.
    #[inline]
    pub(crate) fn admit(
        &self,
        origin: Origin,
        fate: &mut Fate,
        (task, args): (&dyn Portable, &[u8]),
        uses: &impl Uses,
    ) -> bool {
        let each = &erase(*uses);
        let place = match *fate {
            Fate::Open(place) => place,
            Fate::Small if concern_engine(each) => Place::Auto,
            _ => return self.may_start(origin, &Why::Closure, uses),
        };
        let mut engine = self.engine();
        let outcome = if self.any_is_spoiled(&mut engine, each) && !uses.runs_despite_marks() {
            Ok(())
        } else {
            match engine.admit(origin, place, (task, args), each) {
                Verdict::Planned => {
                    if let Some(device) = engine.planner.piecemeal.take()
                        && self.window().runs_alone(origin.seq)
                    {
                        // SAFETY: none is running, and one that starts has to ask the engine for
                        // buffers that have been on a device.
                        unsafe { engine.planner.fill_blocks(origin, device, each) };
                    }
                    Ok(())
                }
                Verdict::Failed(refusal) => Err(refusal.into()),
                Verdict::Host(need) => {
                    *fate = if *fate == Fate::Open(Place::Auto) { Fate::Timed } else { Fate::Cpu };
                    engine.take_rest().into_iter().for_each(|rest| self.link.grant_rest(rest));
                    return engine.wait_at_gate(origin, need, each);
                }
                Verdict::Later(need) => return engine.turn_away(origin, need),
            }
        };
        // Under the lock, so that the marks of a fault that shows meanwhile come after these.
        engine.report();
        self.settle(origin.name, origin.seq, uses, || outcome);
        *fate = Fate::Gone;
        engine.go_on();
        true
    }

    /// Whether a task reads anything that a failure has spoiled, counting that of a lost device.
    #[inline]
    fn any_is_spoiled(&self, engine: &mut Held<'_>, uses: Each<'_>) -> bool {
        let mut any = false;
        if self.has_failures() {
            uses(&mut |used| {
                engine.planner.refresh(used.resource);
                any |= used.mode.reads()
                    && used.resource.marks.first_cause(Locking::Shared, &used.rect).is_some();
            });
        }
        any
    }

    /// Plans a run of recorded steps as a whole, and says whether it has. `None` turns the entry away.
    pub(crate) fn admit_run(
        &self,
        origin: Origin,
        place: Place,
        replay: &Replay<'_>,
        recorded: &mut Option<Recorded>,
    ) -> Option<bool> {
        let mut engine = self.engine();
        if let Some(need) = engine.congestion() {
            return engine.turn_away(origin, need).then_some(false);
        }
        // Marks are passed on and cleared step by step.
        let is_marked = |engine: &mut Held<'_>| {
            self.has_failures()
                && replay.uses.iter().any(|used| {
                    engine.planner.refresh(used.resource);
                    used.resource.marks.any()
                })
        };
        engine.report();
        let is_planned = !is_marked(&mut engine) && engine.replay(origin, place, replay, recorded);
        engine.go_on();
        Some(is_planned)
    }

    /// Starts the copies that [`bring_home`](Self::bring_home) will wait for, so that they can go
    /// in the same bulk as the work before them.
    #[inline]
    pub(super) fn send_for(&self, origin: Origin, uses: &impl Uses) {
        if self.link.is_active() && concern_engine(&erase(*uses)) {
            let mut engine = self.engine();
            engine.planner.bring_home(origin, None, &erase(*uses));
            engine.pause();
        }
    }

    /// Waits until the host has the data of uses whose turn it is.
    #[inline]
    pub(super) fn bring_home(&self, origin: Origin, uses: &impl Uses) -> Result {
        if self.link.is_active() && (self.link.fleet.watches_all() || concern_engine(&erase(*uses)))
        {
            self.check_process()?;
            self.wait_for_devices(|engine| {
                let need = engine.admit_host(origin, &Why::Read, None, &erase(*uses));
                engine.hold_up_for(need)
            });
        }
        Ok(())
    }

    pub(super) fn gate(&self, entry: Seq) {
        let mut engine = self.engine();
        engine.gate(entry);
        engine.advance();
        engine.pause();
    }

    /// Whether the devices have finished all that has been planned. If not, the entry is resumed.
    pub(super) fn may_pass_devices(&self, origin: Origin) -> bool {
        if !self.link.is_active() {
            return true;
        }
        let mut engine = self.engine();
        engine.advance();
        match engine.horizon(true) {
            Some(need) => engine.turn_away(origin, need),
            None => {
                engine.note_waiting(false);
                engine.pause();
                true
            }
        }
    }
}

impl Held<'_> {
    /// Gives the engine back after planning a task.
    #[inline]
    fn go_on(mut self) {
        self.note_waiting(false);
        if self.has_bulk() {
            self.advance();
        }
        self.pause();
    }

    /// Answers `wait_for_devices`, for a wait that counts as the device's time.
    #[inline]
    pub(super) fn hold_up_for(&mut self, need: Option<Need>) -> Result<(), Need> {
        self.note_waiting(need.is_some());
        need.map_or(Ok(()), Err)
    }

    /// Has an entry resumed once a need is met. It returns no, for the entry to answer with.
    fn turn_away(mut self, origin: Origin, need: Need) -> bool {
        self.note_waiting(true);
        (*self).turn_away(need, origin.seq);
        self.pause();
        false
    }

    /// Lets a task start on the host if issuing what it waits for is enough, or turns it away.
    fn wait_at_gate(mut self, origin: Origin, mut need: Option<Need>, uses: Each<'_>) -> bool {
        while let Some(unmet) = need {
            self.advance();
            if !self.planner.has_reached(unmet) {
                return self.turn_away(origin, unmet);
            }
            need = self.admit_host(origin, &Why::Closure, None, uses);
        }
        self.note_waiting(false);
        self.leave();
        true
    }
}
