//! Automatic placement.
//!
//! Whether a task is better off on a device depends on what comes after it, so no task is judged
//! alone. The chooser keeps the accounts of two whole programs: this one on the CPU, and this one
//! on the device, with the copies and waits that its closures and reads would cause there. It stays
//! where it is until the other would have saved more than moving costs, and each move makes it
//! twice as slow to move again.

use crate::{data::Use, device::Costs, failure::Each, plan::Effort};
use std::{
    sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

/// A task of fewer operations takes less time on the CPU than any launch does.
pub(crate) const LEAST_OPERATIONS: f32 = 2e5;
/// The nanoseconds that must have been lost before a first move, apart from its copies.
const PATIENCE: f32 = 2e5;
/// The most times that patience doubles.
const MAX_DOUBLINGS: u8 = 10;
/// The nanoseconds that must have been lost before a device is opened or timed.
const WORTH_OPENING: f32 = 3e7;
/// The operations in a nanosecond, and the bytes, that the CPU is taken to manage until it is timed.
const CPU_RATES: (f32, f32) = (30.0, 20.0);

/// How long one kernel or block of ops takes on the CPU. Relaxed: any recent value will do.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    /// The bits of the nanoseconds for each operation, or zero.
    pace: AtomicU32,
    /// Whether a device has turned it down.
    pub(super) is_refused: AtomicBool,
}

impl Gauge {
    /// A first run is slow, and so is one that was interrupted, so a rise is believed only slowly.
    pub(crate) fn note(&self, effort: Effort, time: Duration) {
        let (old, new) = (f32::from_bits(self.pace.load(Relaxed)), 1e9 * time.as_secs_f32());
        let new = new / effort.operations;
        let pace = if old == 0.0 || new < old / 2.0 {
            new
        } else {
            old + (new.min(2.0 * old) - old) / 8.0
        };
        self.pace.store(pace.to_bits(), Relaxed);
    }

    pub(super) fn expected(&self, Effort { operations, bytes, .. }: Effort) -> f32 {
        match f32::from_bits(self.pace.load(Relaxed)) {
            0.0 => (operations / CPU_RATES.0).max(bytes / CPU_RATES.1),
            pace => pace * operations,
        }
    }
}

/// Where a buffer's bytes would be if the program ran on the device. Relaxed: they are written under
/// the engine's lock, and read without it only to see whether to take it.
#[derive(Debug, Default)]
pub(crate) struct Shadow {
    on_device: AtomicUsize,
    /// Those of them that the host lacks.
    only_there: AtomicUsize,
}

impl Shadow {
    /// Whether an access on the host would change the accounts.
    #[inline]
    pub(crate) fn concerns(&self, writes: bool) -> bool {
        if writes { &self.on_device } else { &self.only_there }.load(Relaxed) > 0
    }

    /// Notes an access on the host, and returns the bytes that it would have had copied.
    fn on_host(used: Use) -> usize {
        let (Self { on_device, only_there }, bytes) =
            (&used.resource.abroad.shadow, used.resource.bytes_in(&used.rect));
        let lacking = bytes.min(only_there.load(Relaxed));
        only_there.store(only_there.load(Relaxed) - lacking, Relaxed);
        if used.mode.writes() {
            on_device.store(on_device.load(Relaxed).saturating_sub(bytes), Relaxed);
        }
        if used.mode.reads() { lacking } else { 0 }
    }

    /// The same for one on the device.
    fn on_device(used: Use) -> usize {
        let (Self { on_device, only_there }, bytes) =
            (&used.resource.abroad.shadow, used.resource.bytes_in(&used.rect));
        let size = used.resource.size();
        let lacking = bytes.min(size - on_device.load(Relaxed));
        on_device.store(on_device.load(Relaxed) + lacking, Relaxed);
        if used.mode.writes() {
            only_there.store(size.min(only_there.load(Relaxed) + bytes), Relaxed);
        }
        if used.mode.reads() { lacking } else { 0 }
    }
}

/// The sum of `of` over the uses of data that can change.
fn sum(uses: Each<'_>, of: impl Fn(Use) -> usize) -> f32 {
    let mut total = 0;
    uses(&mut |used| total += if used.resource.is_frozen() { 0 } else { of(used) });
    total as f32
}

impl Costs {
    fn of(&self, Effort { operations, bytes, launches }: Effort) -> f32 {
        launches * self.launch + (operations / self.arithmetic).max(bytes / self.bandwidth)
    }
}

/// What the chooser makes of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Device,
    /// It is small, and has nothing to do with the device's data.
    TooSmall,
    /// So far the device would not have paid.
    Cpu,
    /// It would pay, and should be made ready.
    Unready,
}

#[derive(Debug, Default)]
pub(super) struct Chooser {
    pub(super) is_on_device: bool,
    /// The nanoseconds that the other side would have saved, since it last began to gain.
    regret: f32,
    moves: u8,
    /// Whether the regret comes from true costs.
    is_informed: bool,
}

impl Chooser {
    fn credit_device(&mut self, saving: f32) {
        self.regret = (self.regret + if self.is_on_device { -saving } else { saving }).max(0.0);
    }

    /// Accounts for a task that runs on the CPU either way.
    pub(super) fn note_host(&mut self, costs: Option<&Costs>, uses: Each<'_>) {
        let (costs, copied) = (costs.unwrap_or(&Costs::HOPED), sum(uses, Shadow::on_host));
        if copied > 0.0 {
            self.credit_device(-(costs.round_trip + copied / costs.copying));
        }
    }

    /// Places a task that would take `on_cpu` nanoseconds there. `known` are the costs of a device
    /// that is ready.
    pub(super) fn choose(
        &mut self,
        known: Option<&Costs>,
        effort: Effort,
        on_cpu: f32,
        uses: Each<'_>,
    ) -> Choice {
        if known.is_some() && !std::mem::replace(&mut self.is_informed, true) {
            self.regret = 0.0;
        }
        let costs = known.unwrap_or(&Costs::HOPED);
        let saving = on_cpu - costs.of(effort);
        let is_near_device =
            |used: Use| used.resource.abroad.shadow.concerns(used.mode.writes()).into();
        if saving <= 0.0 && sum(uses, is_near_device) == 0.0 {
            return Choice::TooSmall;
        }
        self.credit_device(saving - sum(uses, Shadow::on_device) / costs.copying);
        if known.is_none() {
            return if self.regret > WORTH_OPENING { Choice::Unready } else { Choice::Cpu };
        }
        let patience = PATIENCE * f32::from(1_u16 << self.moves);
        if self.regret > patience + 2.0 * effort.bytes / costs.copying {
            self.is_on_device = !self.is_on_device;
            (self.regret, self.moves) = (0.0, MAX_DOUBLINGS.min(self.moves + 1));
        }
        if self.is_on_device { Choice::Device } else { Choice::Cpu }
    }
}
