//! Automatic placement.
//!
//! Whether a task is better off on a device depends on what comes after it, so no task is judged
//! alone. Each is billed to two whole programs: this one as it would run on the CPU, and as it would
//! on the device, each with the copies and waits that it would have there. [`gauge`] knows the CPU's
//! times, [`Costs`] the device's, and [`shadow`] the copies. The [`chooser`] compares the bills, and
//! the [`stopwatch`] corrects them. A queue that has settled on the CPU is given a [`rest`].

mod chooser;
mod gauge;
mod rest;
mod shadow;
mod stopwatch;
#[cfg(test)]
mod tests;

pub(super) use chooser::{Bill, Chooser, Course};
pub(crate) use {gauge::Gauge, rest::Rest, shadow::Shadow};

use super::{Engine, Why};
use crate::{
    device::{Costs, Knowledge},
    failure::Each,
    plan::{Effort, Need, Portable},
};
use chooser::{Choice, Offer};
use shadow::Program;
use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

/// A task of fewer operations takes less time on the CPU than a trip to any device does.
pub(crate) const LEAST_OPERATIONS: f32 = 2e5;

impl Effort {
    fn is_small(&self) -> bool {
        self.operations < LEAST_OPERATIONS
    }
}

impl Costs {
    fn of(&self, Effort { operations, bytes, launches, .. }: Effort) -> f32 {
        launches * self.launch + (operations / self.arithmetic).max(bytes / self.bandwidth)
    }

    /// The time that the host waits for a copy of this many bytes.
    fn fetching(&self, bytes: f32) -> f32 {
        if bytes > 0.0 { self.round_trip + self.sending(bytes) } else { 0.0 }
    }

    /// Notes a task on the device in one program, and returns the time of its copies.
    fn supplying(&self, program: Program, uses: Each<'_>) -> f32 {
        self.sending(program.use_on_device(uses)) + self.fetching(program.replicate(uses))
    }

    pub(super) fn sending(&self, bytes: f32) -> f32 {
        bytes / self.copying
    }
}

impl Engine {
    /// The first device's costs, and how they are known.
    #[inline]
    fn costs(&self) -> (Costs, Knowledge) {
        self.fleet.devices().first().map_or(Costs::HOPED, |device| device.known_costs())
    }

    /// The times of a task, without its copies.
    pub(super) fn estimate(&self, gauge: &Gauge, effort: Effort) -> Bill {
        let (costs, knowledge) = self.costs();
        Bill { cpu: gauge.bill(effort, knowledge).0, device: costs.of(effort) }
    }

    /// Why a task that could run on either side is to stay on the CPU, wherever the others are.
    pub(super) fn aloofness(&self, gauge: &Gauge, effort: Effort, uses: Each<'_>) -> Option<Why> {
        // A strict runtime has to meet the refusal itself, to fail with it.
        let loss = self.fleet.devices().first().and_then(|device| device.loss().cloned());
        if let Some(refusal) = loss.or_else(|| gauge.refusal(self.fleet.devices(), effort))
            && !self.fleet.is_strict
        {
            return Some(Why::Refused(refusal));
        }
        if shadow::is_near_device(uses) {
            return None;
        }
        if effort.is_small() {
            return Some(Why::TooSmall);
        }
        let is_hopeless = chooser::is_hopeless(self.estimate(gauge, effort), self.costs().1);
        is_hopeless.then_some(Why::FarFasterOnCpu)
    }

    /// Bills such a task to both programs, and says where it is to run.
    pub(super) fn choose(&mut self, gauge: &Gauge, effort: Effort, uses: Each<'_>) -> Why {
        let (costs, knowledge) = self.costs();
        let (on_cpu, is_guess) = gauge.bill(effort, knowledge);
        let fetched = Program::OnCpu.use_on_host(uses);
        let is_follower = effort.is_small() && fetched == 0.0;
        let bill = Bill {
            cpu: on_cpu + costs.fetching(fetched),
            device: costs.of(effort) + costs.supplying(Program::OnDevice, uses),
        };
        // Its data goes over now, and some day back.
        let (operations, fare) = (effort.operations, costs.sending(2.0 * effort.bytes));
        let offer =
            Offer { operations, bill, is_guess, is_follower, fare, compiling: effort.compiling };
        let choice = self.chooser.choose(offer, knowledge);
        if self.chooser.has_only_followers() {
            shadow::forget(uses);
        }
        match choice {
            Choice::Device => Why::DeviceIsFaster,
            Choice::Cpu => Why::CpuIsFaster,
            Choice::Unready => {
                self.fleet.prepare();
                Why::DeviceIsUnready
            }
        }
    }

    /// Counts a task that has been left on the CPU towards a rest.
    pub(super) fn leave_on_cpu(&mut self, gauge: &Gauge, effort: Effort) {
        let knowledge = self.costs().1;
        // With stated costs no choice may depend on when the submitter hears of a rest.
        if knowledge != Knowledge::Stated
            && let Some(time) = gauge.expected(effort.operations)
        {
            self.chooser.leave_on_cpu(time);
        }
    }

    /// The nanoseconds of a rest that has been earned.
    pub(crate) fn take_rest(&mut self) -> Option<f32> {
        self.chooser.rest.take()
    }

    /// Bills a task that runs on the host in both programs.
    pub(crate) fn bill_on_host(&mut self, uses: Each<'_>) {
        if self.chooser.is_in_use() {
            let costs = self.costs().0;
            self.chooser.charge(Bill::of(|program| costs.fetching(program.use_on_host(uses))));
        }
    }

    /// Bills one that runs on a device in both.
    #[inline]
    pub(super) fn bill_on_device(&mut self, task: &dyn Portable, uses: Each<'_>) {
        if self.chooser.is_in_use() {
            let costs = self.costs().0;
            let own = costs.of(task.effort());
            self.chooser.charge(Bill::of(|it| own + costs.supplying(it, uses)));
        }
    }

    /// Ends the stopwatch's lap if that is due, or says what has to finish first.
    #[inline]
    pub(super) fn mind_stopwatch(&mut self) -> Option<Need> {
        if !self.chooser.is_lap_due() {
            return None;
        }
        // Planning runs far ahead of the device, so its time shows only once it has caught up.
        let unfinished = self.horizon(true).filter(|_| self.chooser.is_trying_device());
        if unfinished.is_none() {
            self.chooser.end_lap(now());
        }
        unfinished
    }

    /// Tells the stopwatch whether the queue is held up by a device.
    #[inline]
    pub(crate) fn note_waiting(&mut self, is_waiting: bool) {
        self.chooser.note_waiting(is_waiting, now);
    }
}

fn now() -> Duration {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed()
}

impl Bill {
    fn of(mut time: impl FnMut(Program) -> f32) -> Self {
        Self { cpu: time(Program::OnCpu), device: time(Program::OnDevice) }
    }
}
