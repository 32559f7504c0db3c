//! Correcting the model by the clock.
//!
//! No model tells which of two times is less when they are close, so the whole program is timed in
//! laps: first on the CPU, and then, if the model leaves any hope, on the device. All that comes of
//! it is a factor for the device's bills. The clock also sees the program's own work and pauses, so
//! it is believed only of a program that is busy, and that does the same on both sides.
//!
//! A queue on the device learns nothing more of the CPU. So unless the clock shows it to be far
//! ahead of the CPU's bills, it is sent back now and then for another trial. A program that
//! waits for the device is busy, however little its bills account for.

use super::chooser::Bill;
use std::{mem, time::Duration};

/// The factor until the CPU has been timed: only a large gain is taken at once.
const DOUBT: f32 = 4.0;
/// The factor until the device has been: it is tried even if it seems this much slower.
pub(super) const HOPE: f32 = 1.0 / 3.0;

/// A lap is meant to take at least this many nanoseconds, and holds at least this many tasks.
const LAP: (f32, u32) = (2e6, 4);
/// The median of this many laps is taken. One more, before them, warms up.
const LAPS: usize = 5;
/// A program is busy if its bills, or its waits for the device, account for this much of its time.
const BUSY: f32 = 0.25;
/// Times that differ by less than this say nothing: something else may be setting the pace.
const TIE: f32 = 0.03;
/// Laps are of the same work if the CPU's bills for an operation are within this factor.
const ALIKE: f32 = 2.0;
/// A trial's result holds for this many laps, doubled for each move up to this many times.
const TRUST: (u32, u32) = (128, 6);
/// What a lap's weight among the recent ones is multiplied by with each that follows.
const FADING: f32 = 63.0 / 64.0;

#[derive(Clone, Copy, Debug, Default)]
struct Lap {
    tasks: u32,
    operations: f32,
    bill: Bill,
    /// The nanoseconds for which the queue waited for the device.
    waited: f32,
}

/// The nanoseconds of the recent laps on the device. Planning runs ahead in bursts, so one lap says
/// little.
#[derive(Clone, Copy, Debug, Default)]
struct Recent {
    timed: f32,
    waited: f32,
    /// Their bills for the CPU.
    on_cpu: f32,
}

/// A lap's nanoseconds for each operation.
#[derive(Clone, Copy, Debug, Default)]
struct Pace {
    timed: f32,
    bill: Bill,
}

#[derive(Debug)]
pub(super) struct Stopwatch {
    /// What the device's bills are multiplied by.
    pub(super) factor: f32,
    /// The device's pace over the CPU's, in the last trial.
    pub(super) ratio: Option<f32>,
    lap: Lap,
    lap_began: Duration,
    /// Those of the last laps, in a ring.
    paces: [Pace; LAPS],
    /// The laps since the last move.
    laps: usize,
    /// How many times as long as its bills the last lap took, within reason.
    stretch: f32,
    /// The last pace on the CPU, if the program was busy.
    baseline: Option<Pace>,
    /// Whether it has moved to the device, and that has yet to be compared with the baseline.
    pub(super) is_on_trial: bool,
    recent: Recent,
    wait_began: Option<Duration>,
    /// Whether waiting kept the program busy when it was last on the device.
    was_held_up: bool,
    /// The laps on the device before the CPU may have another trial.
    until_retrial: u32,
    /// The laps for which the last trial's result still holds.
    trust: u32,
}

impl Default for Stopwatch {
    fn default() -> Self {
        Self {
            factor: DOUBT,
            ratio: None,
            lap: Lap::default(),
            lap_began: Duration::ZERO,
            paces: [Pace::default(); LAPS],
            laps: 0,
            stretch: 1.0,
            baseline: None,
            is_on_trial: false,
            recent: Recent::default(),
            wait_began: None,
            was_held_up: false,
            until_retrial: 0,
            trust: 0,
        }
    }
}

impl Stopwatch {
    /// Adds a task to the lap. One that has no choice has no operations.
    pub(super) fn count(&mut self, operations: f32, bill: Bill) {
        self.lap.tasks += u32::from(operations > 0.0);
        self.lap.operations += operations;
        self.lap.bill.cpu += bill.cpu;
        self.lap.bill.device += bill.device;
    }

    #[inline]
    pub(super) fn is_lap_due(&self, is_on_device: bool) -> bool {
        let Lap { tasks, bill, .. } = self.lap;
        tasks >= LAP.1 && LAP.0 <= self.stretch * bill.on(is_on_device)
    }

    /// Reads the clock only as a wait for the device begins or ends.
    #[inline]
    pub(super) fn note_waiting(&mut self, is_waiting: bool, now: impl FnOnce() -> Duration) {
        if is_waiting {
            self.wait_began.get_or_insert_with(now);
        } else if let Some(began) = self.wait_began.take() {
            self.lap.waited += 1e9 * now().saturating_sub(began).as_secs_f32();
        }
    }

    /// For when the queue has changed sides.
    pub(super) fn restart(&mut self, is_on_device: bool) {
        (self.lap, self.laps, self.stretch) = (Lap::default(), 0, 1.0);
        (self.recent, self.wait_began) = (Recent::default(), None);
        self.is_on_trial = is_on_device && self.baseline.is_some();
    }

    /// For when this many nanoseconds of tasks are to go unbilled.
    pub(super) fn skip(&mut self, time: f32) {
        // Only the end of a lap lets the last of the trust go.
        self.trust = self.trust.saturating_sub((time / LAP.0) as u32).max(self.trust.min(1));
    }

    pub(super) fn end_lap(&mut self, now: Duration, is_on_device: bool, moves: u32) {
        let time = 1e9 * now.saturating_sub(mem::replace(&mut self.lap_began, now)).as_secs_f32();
        self.note_waiting(false, || now);
        let Lap { operations, bill, waited, .. } = mem::take(&mut self.lap);
        let [timed, cpu, device] = [time, bill.cpu, bill.device].map(|it| it / operations);
        self.paces[self.laps % LAPS] = Pace { timed, bill: Bill { cpu, device } };
        if self.laps > 0 {
            self.stretch = (time / bill.on(is_on_device)).clamp(1.0, 1.0 / BUSY);
            self.recent = Recent {
                timed: FADING * self.recent.timed + time,
                waited: FADING * self.recent.waited + waited,
                on_cpu: FADING * self.recent.on_cpu + bill.cpu,
            };
        }
        self.laps = self.laps.wrapping_add(1);
        if self.trust == 1 {
            self.factor = 1.0;
        }
        self.trust = self.trust.saturating_sub(1);
        if self.laps <= LAPS {
            return;
        }

        let mut paces = self.paces;
        let median = *paces.select_nth_unstable_by(LAPS / 2, |a, b| a.timed.total_cmp(&b.timed)).1;
        let term = TRUST.0 << moves.min(TRUST.1);
        if is_on_device {
            self.was_held_up = self.recent.waited >= BUSY * self.recent.timed;
        }
        let is_busy = |on_cpu: f32, timed: f32| self.was_held_up || on_cpu >= BUSY * timed;
        let Recent { timed, on_cpu, .. } = self.recent;
        if !is_on_device {
            self.baseline = is_busy(median.bill.cpu, median.timed).then_some(median);
            if self.trust == 0 {
                self.factor = if self.baseline.is_some() { HOPE } else { 1.0 };
            }
        } else if let Some(baseline) = self.baseline.filter(|_| mem::take(&mut self.is_on_trial)) {
            self.judge(baseline, median);
            (self.trust, self.until_retrial) = (term, term);
        } else if self.until_retrial > 0 {
            self.until_retrial -= 1;
        } else if is_busy(on_cpu, timed) && HOPE * on_cpu < timed {
            // The device's bills are put above the CPU's until that has been timed.
            self.factor = DOUBT * median.bill.cpu / median.bill.device;
            (self.trust, self.until_retrial) = (0, term);
        }
    }

    /// Sets the factor so that the bills differ by what the clock has shown.
    fn judge(&mut self, on_cpu: Pace, on_device: Pace) {
        let is_alike = (1.0 / ALIKE..ALIKE).contains(&(on_device.bill.cpu / on_cpu.bill.cpu));
        self.ratio = is_alike.then_some(on_device.timed / on_cpu.timed);
        self.factor = if self.ratio.is_some_and(|ratio| (ratio - 1.0).abs() > TIE) {
            let Bill { cpu, device } = on_device.bill;
            ((cpu + on_device.timed - on_cpu.timed) / device).max(HOPE / 2.0)
        } else {
            1.0
        };
    }
}
