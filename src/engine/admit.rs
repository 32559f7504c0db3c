//! Deciding where a task runs, and getting its data there.

use super::{Engine, Gauge, MAX_UNFINISHED, Why};
use crate::{
    data::ResourceRef,
    device::{Fit, Kind, Place, Refusal},
    failure::Each,
    observe::{Slice, Span},
    plan::{Cut, Need, Origin, Planner, Portable, Seating, Snag},
};
use hairspring_core::{Rect, backend::Fault};
use std::{ops::Range, sync::PoisonError};

/// What has become of a task that devices can run.
pub(crate) enum Verdict {
    /// It has been planned for devices.
    Planned,
    /// It had to run on one, and cannot.
    Failed(Refusal),
    /// It is for the CPU, where its data will be once this need has been met.
    Host(Option<Need>),
    /// It must ask again when this need has been met.
    Later(Need),
}

impl Engine {
    /// Gets a task's data to the host, and returns what it must wait for before it asks again.
    pub(crate) fn admit_host(
        &mut self,
        origin: Origin,
        why: &Why,
        task: Option<&dyn Portable>,
        uses: Each<'_>,
    ) -> Option<Need> {
        let asked_before = self.waiting.iter().position(|&entry| entry == origin.seq);
        let is_new = asked_before.map(|place| self.waiting.swap_remove(place)).is_none();
        let kind = match *why {
            Why::Read => Kind::Fence,
            Why::Transfer(kind) => kind,
            _ => Kind::HostTask,
        };
        // A second asking may not say why.
        if is_new {
            self.planner.end_exports(origin, &|visit| {
                uses(&mut |used| match kind {
                    Kind::HostTask => visit(used),
                    Kind::Fence if used.mode.writes() => visit(used),
                    _ => {}
                });
            });
        }
        let need = self.planner.bring_home(origin, is_new.then_some(kind), uses);
        self.waiting.extend(need.map(|_| origin.seq));
        if is_new {
            if !why.is_choice() {
                self.bill_on_host(uses);
            }
            if let Why::Refused(refusal) = why {
                self.fleet.observer.note_fallback(&self.counts, origin.name, &refusal.reason);
            }
            self.note(origin.name, 0..0, why, task);
        }
        need
    }

    /// What to wait for before more can be planned.
    #[inline]
    pub(crate) fn congestion(&mut self) -> Option<Need> {
        if self.planner.unfinished < MAX_UNFINISHED {
            self.mind_stopwatch()
        } else {
            self.horizon(false)
        }
    }

    /// Whether automatic placement has the queue's large tasks on the device.
    #[inline]
    pub(crate) fn prefers_device(&self) -> bool {
        self.chooser.is_on_device()
    }

    /// Places a task whose uses have been refreshed, and plans it if that is on devices.
    #[inline]
    pub(crate) fn admit(
        &mut self,
        origin: Origin,
        place: Place,
        (task, args): (&dyn Portable, &[u8]),
        uses: Each<'_>,
    ) -> Verdict {
        if let Some(need) = self.congestion() {
            return Verdict::Later(need);
        }
        let device = match (place, self.planner.devices.len()) {
            (Place::Device(index), count) if usize::from(index) < count => usize::from(index),
            (Place::Devices, 1) => 0,
            _ => return self.place_and_plan(origin, place, (task, args), uses),
        };
        self.plan(origin, (place, device..device + 1, &Why::Pinned), (task, args), uses)
    }

    #[inline(never)]
    fn place_and_plan(
        &mut self,
        origin: Origin,
        place: Place,
        (task, args): (&dyn Portable, &[u8]),
        uses: Each<'_>,
    ) -> Verdict {
        match self.place(place, task, uses) {
            Ok((devices, why)) if devices.is_empty() => {
                self.is_feeding = false;
                Verdict::Host(self.admit_host(origin, &why, Some(task), uses))
            }
            Ok((devices, why)) => self.plan(origin, (place, devices, &why), (task, args), uses),
            Err(refusal) => self.fail(origin, task, refusal),
        }
    }

    #[inline(always)]
    fn plan(
        &mut self,
        origin: Origin,
        (place, devices, why): (Place, Range<usize>, &Why),
        (task, args): (&dyn Portable, &[u8]),
        uses: Each<'_>,
    ) -> Verdict {
        self.is_feeding = true;
        let (span, device) = (Span::begin(self.trace), devices.start);
        let is_seated = devices.len() == 1
            && self.planner.loss(device).is_none()
            && task.launch_seated(Seating { planner: &mut self.planner, origin, device, args });
        let planned = match is_seated {
            true => Ok(()),
            false => self.plan_unseated(origin, (place, devices.clone()), (task, args), uses),
        };
        span.end(move || Slice::new("plan", "plan").of(origin.name));
        match planned {
            Ok(()) => {
                if !why.is_choice() {
                    self.bill_on_device(task, uses);
                }
                self.note(origin.name, devices, why, Some(task));
                Verdict::Planned
            }
            Err(refusal) if self.may_pass(&refusal) => Verdict::Later(Need::MET),
            Err(refusal) => self.fall_back(origin, place, task, refusal, uses),
        }
    }

    /// Whether there are values whose dropping may make room. That is done once the engine is put down.
    pub(crate) fn may_pass(&self, refusal: &Refusal) -> bool {
        refusal.fault == Fault::OutOfMemory && !self.graves.is_empty()
    }

    /// An export takes its buffer's seat, so the task that ends it comes this way.
    #[inline]
    fn plan_unseated(
        &mut self,
        origin: Origin,
        (place, devices): (Place, Range<usize>),
        (task, args): (&dyn Portable, &[u8]),
        uses: Each<'_>,
    ) -> Result<(), Refusal> {
        let precedes_export = self.planner.end_exports(origin, uses);
        let may_evict = self.way_out(place, task, Fault::OutOfMemory).is_none();
        let planned =
            self.persist(origin, may_evict, devices.clone(), uses, |planner, cut, fit| {
                planner.launch(origin, (task, args), devices.clone(), cut, fit)
            });
        if precedes_export {
            self.planner.unseat(uses);
        }
        planned
    }

    /// The devices for a task, or none for the CPU.
    #[inline]
    fn place(
        &mut self,
        place: Place,
        task: &dyn Portable,
        uses: Each<'_>,
    ) -> Result<(Range<usize>, Why), Refusal> {
        let (place, why) = match (place, task.gauge()) {
            (Place::Auto, None) => (Place::Device(0), Why::NoCpuBody),
            (Place::Auto, Some(_)) if !self.fleet.has_prospects() => (Place::Cpu, Why::NoDevice),
            (Place::Auto, Some(gauge)) => {
                self.chooser.put_in_use();
                let effort = task.effort();
                let aloof = self.aloofness(gauge, effort, uses);
                let why = aloof.unwrap_or_else(|| self.choose(gauge, effort, uses));
                match why {
                    Why::FarFasterOnCpu | Why::CpuIsFaster => self.leave_on_cpu(gauge, effort),
                    Why::Refused(Refusal { fault: Fault::Lost, .. }) => self.chooser.retreat(),
                    _ => {}
                }
                (if why == Why::DeviceIsFaster { Place::Device(0) } else { Place::Cpu }, why)
            }
            (place, _) => (place, Why::Pinned),
        };
        let devices = self.devices(place)?;
        if devices.len() > 1 && !task.can_split() {
            let nearest = self.planner.nearest(devices, uses);
            return Ok((nearest..nearest + 1, why));
        }
        Ok((devices, why))
    }

    #[inline]
    pub(super) fn devices(&mut self, place: Place) -> Result<Range<usize>, Refusal> {
        let devices =
            self.fleet.require(place).map_err(|error| Refusal::new(Fault::Unsupported, error))?;
        self.meet_devices();
        Ok(devices)
    }

    /// A task's gauge, if it goes to the CPU when a device turns it down with this fault.
    #[inline]
    fn way_out<'a>(&self, place: Place, task: &'a dyn Portable, fault: Fault) -> Option<&'a Gauge> {
        let is_excused = place == Place::Auto || fault == Fault::Unsupported;
        if is_excused && !self.fleet.is_strict { task.gauge() } else { None }
    }

    #[cold]
    fn fall_back(
        &mut self,
        origin: Origin,
        place: Place,
        task: &dyn Portable,
        refusal: Refusal,
        uses: Each<'_>,
    ) -> Verdict {
        let Some(gauge) = self.way_out(place, task, refusal.fault) else {
            return self.fail(origin, task, refusal);
        };
        if place == Place::Auto && refusal.fault == Fault::OutOfMemory {
            self.chooser.retreat();
        } else if place == Place::Auto
            && gauge.note_refusal(&self.planner.devices[0], task.effort(), refusal.clone())
        {
            log::info!("{} stays on the CPU: {}", origin.name, refusal.reason);
        }
        Verdict::Host(self.admit_host(origin, &Why::Refused(refusal), Some(task), uses))
    }

    #[cold]
    fn fail(&mut self, origin: Origin, task: &dyn Portable, refusal: Refusal) -> Verdict {
        self.note(origin.name, 0..0, &Why::Failed(refusal.clone()), Some(task));
        Verdict::Failed(refusal)
    }

    /// Plans something for devices, again and again while there is a way round what stops it. Other
    /// buffers make room if it `may_evict`, which is for what has nowhere else to go.
    #[inline(never)]
    pub(super) fn persist<R>(
        &mut self,
        origin: Origin,
        may_evict: bool,
        devices: Range<usize>,
        uses: Each<'_>,
        mut plan: impl FnMut(&mut Planner, &mut Cut, Fit) -> Result<R, Snag>,
    ) -> Result<R, Refusal> {
        let (mut shortages, mut has_outgrown) = (0, false);
        loop {
            if let Some(loss) = devices.clone().find_map(|device| self.planner.loss(device)) {
                return Err(loss.refusal());
            }
            let fit = if shortages == 0 { Fit::Roomy } else { Fit::Tight };
            let snag = match plan(&mut self.planner, &mut self.cut, fit) {
                Ok(planned) => return Ok(planned),
                Err(snag) => snag,
            };
            let (device, fault, part) = match snag {
                Snag::Refused(refusal) => return Err(refusal),
                Snag::Overgrown(refusal) if has_outgrown => return Err(refusal),
                // Its neighbours may be those of earlier tasks.
                Snag::Overgrown(_) => {
                    has_outgrown = true;
                    uses(&mut |used| self.planner.evict(origin, used.resource));
                    self.run_dry();
                    uses(&mut |used| self.planner.refresh(used.resource));
                    continue;
                }
                Snag::Fault { device, fault, part } => (device, fault, part),
                Snag::Unreplicated { device, resource, rect } => {
                    match self.replicate(origin, device, resource, rect, fit) {
                        Ok(()) => {
                            uses(&mut |used| self.planner.refresh(used.resource));
                            continue;
                        }
                        Err(fault) => (device, fault, Some((resource, rect))),
                    }
                }
            };
            let refusal = Refusal::of(&self.planner.devices[device], fault).over(part);
            if fault != Fault::OutOfMemory {
                return Err(refusal);
            }
            if shortages == 0 {
                log::info!("making room for {}, to try again: {}", origin.name, refusal.reason);
            }
            // Blocks that wait to be freed may be all that is lacking.
            self.run_dry();
            shortages += 1;
            match shortages {
                _ if !self.graves.is_empty() => return Err(refusal),
                1 => {}
                // A buffer that grows needs its old and its new block at once, unless it goes by way
                // of the host.
                2 => uses(&mut |used| self.planner.evict(origin, used.resource)),
                3 if may_evict => self.planner.evict_all(origin, true),
                _ => return Err(refusal),
            }
            self.run_dry();
            uses(&mut |used| self.planner.refresh(used.resource));
        }
    }

    /// Gives a device its copy of a frozen box. Other queues may use that at once, so this waits.
    #[cold]
    fn replicate(
        &mut self,
        origin: Origin,
        device: usize,
        frozen: ResourceRef,
        rect: Rect,
        fit: Fit,
    ) -> Result<(), Fault> {
        let _alone = frozen.abroad.replicating.lock().unwrap_or_else(PoisonError::into_inner);
        let before = self.planner.last_id;
        if let Some((copied, share)) = self.planner.replicate(origin, device, frozen, rect, fit)? {
            self.run_until(|planner| planner.has_reached(copied));
            match (self.planner.loss(device), self.last_failed) {
                (Some(_), _) => return Err(Fault::Lost),
                (None, Some((failed, fault))) if failed > before => return Err(fault),
                _ => share(),
            }
        }
        Ok(())
    }
}
