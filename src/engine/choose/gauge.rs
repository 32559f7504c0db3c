//! What is known of one kernel or block of ops, wherever it is submitted.

use crate::{
    device::{Device, Knowledge, Refusal, WeakDevice},
    plan::Effort,
};
use std::{
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU8, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

/// The operations in a nanosecond, and the bytes, that the CPU is taken to manage if it is not timed.
const CPU_RATES: (f32, f32) = (30.0, 50.0);

/// The first runs fault pages in and wake workers, so it takes this many to know a pace.
const COLD_RUNS: u8 = 3;

/// The nanoseconds that a task is taken to need on the CPU if it is not timed.
fn nominal(Effort { operations, bytes, .. }: Effort) -> f32 {
    (operations / CPU_RATES.0).max(bytes / CPU_RATES.1)
}

#[derive(Debug, Default)]
pub(crate) struct Gauge {
    /// The bits of the CPU's nanoseconds for each operation, or zero. Relaxed: any recent value will do.
    pace: AtomicU32,
    /// How often it has been timed, up to [`COLD_RUNS`]. Relaxed, likewise.
    runs: AtomicU8,
    refused: OnceLock<Box<Mutex<Vec<Refused>>>>,
}

/// A device has turned down a launch on this many bytes, and so would any on more.
#[derive(Debug)]
struct Refused {
    device: WeakDevice,
    bytes: f32,
    refusal: Refusal,
}

impl Gauge {
    /// A first run is slow, and so is one that was interrupted, so a rise is believed only slowly.
    pub(crate) fn note(&self, effort: Effort, time: Duration) {
        // The time of a small launch is mostly overhead, and says nothing of a large one.
        if effort.is_small() {
            return;
        }
        let old = f32::from_bits(self.pace.load(Relaxed));
        let new = 1e9 * time.as_secs_f32() / effort.operations;
        let runs = self.runs.load(Relaxed);
        if runs < COLD_RUNS {
            self.runs.store(runs + 1, Relaxed);
        }
        let is_news = old == 0.0 || new < if runs < COLD_RUNS { old } else { old / 2.0 };
        let pace = if is_news { new } else { old + (new.min(2.0 * old) - old) / 8.0 };
        self.pace.store(pace.to_bits(), Relaxed);
    }

    /// Its nanoseconds on the CPU, if it has been timed there.
    #[inline]
    pub(crate) fn expected(&self, operations: f32) -> Option<f32> {
        let pace = f32::from_bits(self.pace.load(Relaxed));
        (pace > 0.0).then_some(pace * operations)
    }

    /// What it is billed for on the CPU, and whether that is only a guess.
    pub(super) fn bill(&self, effort: Effort, knowledge: Knowledge) -> (f32, bool) {
        if knowledge == Knowledge::Stated {
            return (nominal(effort), false);
        }
        let time = self.expected(effort.operations).unwrap_or_else(|| nominal(effort));
        // A small launch is never timed, so its bill is as good as it will get.
        (time, !effort.is_small() && self.runs.load(Relaxed) < COLD_RUNS)
    }

    /// Remembers a refusal, and says whether it is that device's first.
    #[cold]
    pub(crate) fn note_refusal(&self, device: &Device, effort: Effort, refusal: Refusal) -> bool {
        let mut all = lock(self.refused.get_or_init(Box::default));
        all.retain(|refused| !refused.device.is_gone());
        let is_first = all.extract_if(.., |refused| refused.device.is(device)).count() == 0;
        all.push(Refused { device: WeakDevice::of(device), bytes: effort.bytes, refusal });
        is_first
    }

    /// Why the first of `devices` would turn it down, if that is known.
    #[inline]
    pub(super) fn refusal(&self, devices: &[Device], effort: Effort) -> Option<Refusal> {
        let applies = |it: &&Refused| {
            devices.first().is_some_and(|first| it.device.is(first)) && effort.bytes >= it.bytes
        };
        lock(self.refused.get()?).iter().find(applies).map(|refused| refused.refusal.clone())
    }
}

fn lock(refused: &Mutex<Vec<Refused>>) -> MutexGuard<'_, Vec<Refused>> {
    refused.lock().unwrap_or_else(PoisonError::into_inner)
}
