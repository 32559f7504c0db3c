//! Sparing a queue that has settled on the CPU most of the cost of its bills.
//!
//! After a spell in which the device has shown no promise, the next tasks go straight to the CPU,
//! unbilled and untimed. The engine grants such a rest, and the submitter spends it.

/// A spell is at least this many tasks, and this many nanoseconds of them.
const SPELL: (u32, f32) = (256, 16e6);
/// A rest is this many times as long as the spell before it.
const RATIO: f32 = 7.0;
/// Billing a task that takes more nanoseconds than this adds nothing that matters.
const BRIEF: f32 = 1e5;

/// The tasks that have run on the CPU, though they had a choice.
#[derive(Debug, Default)]
pub(super) struct Spell {
    tasks: u32,
    time: f32,
}

impl Spell {
    /// Adds a task. If that ends the spell, it returns the nanoseconds of the rest that may follow.
    pub(super) fn add(&mut self, time: f32) -> Option<f32> {
        *self = Self { tasks: self.tasks + 1, time: self.time + time.min(BRIEF) };
        (self.tasks >= SPELL.0 && self.time >= SPELL.1).then(|| RATIO * std::mem::take(self).time)
    }
}

/// The nanoseconds of CPU time that are left of a rest.
#[derive(Debug, Default)]
pub(crate) struct Rest(pub(crate) f32);

impl Rest {
    /// Whether it covers a task that is `expected` to take so long. One that is new or long ends it.
    #[inline]
    pub(crate) fn covers(&mut self, expected: impl FnOnce() -> Option<f32>) -> bool {
        if self.0 > 0.0 {
            self.0 = expected().filter(|&time| time < BRIEF).map_or(0.0, |time| self.0 - time);
        }
        self.0 > 0.0
    }
}
