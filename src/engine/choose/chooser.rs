//! Deciding which side a queue is on.
//!
//! It stays where it is until the other side would have saved more than moving costs. Each move
//! makes it twice as slow to move again, so it cannot flap.

use super::{
    rest::Spell,
    stopwatch::{HOPE, Stopwatch},
};
use crate::device::Knowledge;
use std::time::Duration;

/// The nanoseconds that must have been lost before a first move, apart from what it costs.
const PATIENCE: f32 = 2e5;
/// The most times that patience doubles.
const MAX_DOUBLINGS: u32 = 10;
/// The nanoseconds that must have been lost before a device is opened or timed, or a queue moves
/// to it on a guess.
const WORTH_OPENING: f32 = 3e7;
/// The most followers in a row that are billed on the CPU.
const MAX_FOLLOWERS: u32 = 1024;

/// The nanoseconds that something adds to the program on the CPU, and to that on the device.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Bill {
    pub(crate) cpu: f32,
    pub(crate) device: f32,
}

impl Bill {
    #[inline]
    pub(super) fn on(self, is_device: bool) -> f32 {
        if is_device { self.device } else { self.cpu }
    }
}

/// A task that could run on either side.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub(super) operations: f32,
    pub(super) bill: Bill,
    /// Whether the CPU has run it too seldom for its bill to be believed.
    pub(super) is_guess: bool,
    /// Whether it is small, and would wait for nothing on the CPU. It then takes no queue to the device.
    pub(super) is_follower: bool,
    /// The nanoseconds of the copies that a move would cause.
    pub(super) fare: f32,
    /// Those that the device would need before it could first run it.
    pub(super) compiling: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Choice {
    Device,
    Cpu,
    /// The device would pay, and should be made ready.
    Unready,
}

/// What a chooser has done so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Course {
    pub(crate) is_on_device: bool,
    pub(crate) moves: u32,
    /// How many times as long the program took on the device as on the CPU, if both were timed.
    pub(crate) timed_ratio: Option<f32>,
}

#[derive(Debug, Default)]
pub(crate) struct Chooser {
    is_on_device: bool,
    /// The nanoseconds that the other side would have saved, since it last began to gain.
    regret: f32,
    /// Those that the device would have saved if guesses were right. They are not in `regret`.
    guessed: f32,
    /// The most that a move would have cost any task, since the other side last began to gain.
    price: f32,
    /// The followers in a row that have been left on the CPU.
    followers: u32,
    moves: u32,
    /// What the bills rest on. `None` until a task has had a choice.
    knowledge: Option<Knowledge>,
    stopwatch: Stopwatch,
    spell: Spell,
    /// The nanoseconds of a rest that the submitter has yet to be told of.
    pub(super) rest: Option<f32>,
}

/// Whether a task with this bill could not gain from the device, however wrong the model is.
pub(super) fn is_hopeless(Bill { cpu, device }: Bill, knowledge: Knowledge) -> bool {
    cpu <= device * if knowledge == Knowledge::Stated { 1.0 } else { HOPE }
}

impl Chooser {
    #[inline]
    pub(crate) fn is_on_device(&self) -> bool {
        self.is_on_device
    }

    pub(crate) fn course(&self) -> Course {
        let Self { is_on_device, moves, .. } = *self;
        Course { is_on_device, moves, timed_ratio: self.stopwatch.ratio }
    }

    /// Whether any task has been left to it. Until then it needs no bills.
    #[inline]
    pub(crate) fn is_in_use(&self) -> bool {
        self.knowledge.is_some()
    }

    /// Has it take bills from now on.
    #[inline]
    pub(crate) fn put_in_use(&mut self) {
        self.knowledge.get_or_insert(Knowledge::Hoped);
    }

    /// Takes the bill for a task that has no choice.
    pub(super) fn charge(&mut self, bill: Bill) {
        self.enter(0.0, bill, false);
    }

    pub(super) fn choose(&mut self, offer: Offer, knowledge: Knowledge) -> Choice {
        if self.knowledge.replace(knowledge) != Some(knowledge) {
            (self.regret, self.guessed, self.spell) = (0.0, 0.0, Spell::default());
        }
        let price = offer.fare + if self.is_on_device { 0.0 } else { offer.compiling };
        self.price = if self.loss() > 0.0 { self.price.max(price) } else { price };
        self.enter(offer.operations, offer.bill, offer.is_guess && knowledge != Knowledge::Hoped);
        if offer.is_follower && !self.is_on_device {
            self.followers = self.followers.saturating_add(1);
            return Choice::Cpu;
        }
        self.followers = 0;
        if knowledge == Knowledge::Hoped {
            return if self.regret > WORTH_OPENING { Choice::Unready } else { Choice::Cpu };
        }
        if self.loss() > self.price + PATIENCE * (1 << self.moves.min(MAX_DOUBLINGS)) as f32 {
            self.change_sides();
        }
        if self.is_on_device { Choice::Device } else { Choice::Cpu }
    }

    /// Whether the last large task is too long ago for small ones to be following it.
    pub(super) fn has_only_followers(&self) -> bool {
        self.followers >= MAX_FOLLOWERS
    }

    /// Counts the nanoseconds of a task that had a choice, and runs on the CPU.
    pub(super) fn leave_on_cpu(&mut self, time: f32) {
        if let Some(rest) = self.spell.add(time)
            && !self.is_on_device
            && self.regret < PATIENCE
        {
            self.stopwatch.skip(rest);
            self.rest = Some(rest);
        }
    }

    /// Goes back to the CPU, from a device that has no room or has been lost.
    pub(crate) fn retreat(&mut self) {
        if self.is_on_device {
            self.change_sides();
        }
    }

    /// The nanoseconds that count towards a move.
    fn loss(&self) -> f32 {
        self.regret + (self.guessed - WORTH_OPENING).max(0.0)
    }

    fn enter(&mut self, operations: f32, bill: Bill, is_guess: bool) {
        let mut saving = bill.cpu - bill.device;
        if self.knowledge == Some(Knowledge::Measured) {
            self.stopwatch.count(operations, bill);
            saving = bill.cpu - self.stopwatch.factor * bill.device;
        }
        let account =
            if is_guess && !self.is_on_device { &mut self.guessed } else { &mut self.regret };
        *account = (*account + if self.is_on_device { -saving } else { saving }).max(0.0);
    }

    fn change_sides(&mut self) {
        self.is_on_device = !self.is_on_device;
        let side = if self.is_on_device { "device" } else { "CPU" };
        log::info!("automatic placement moves a queue to the {side}");
        (self.regret, self.guessed, self.moves) = (0.0, 0.0, self.moves.saturating_add(1));
        (self.spell, self.rest) = (Spell::default(), None);
        self.stopwatch.restart(self.is_on_device);
    }

    #[inline]
    pub(super) fn is_lap_due(&self) -> bool {
        self.stopwatch.is_lap_due(self.is_on_device)
    }

    /// Whether a lap may end only when the device is idle.
    pub(super) fn is_trying_device(&self) -> bool {
        self.stopwatch.is_on_trial
    }

    #[inline]
    pub(super) fn note_waiting(&mut self, is_waiting: bool, now: impl FnOnce() -> Duration) {
        if self.is_on_device && self.knowledge == Some(Knowledge::Measured) {
            self.stopwatch.note_waiting(is_waiting, now);
        }
    }

    pub(super) fn end_lap(&mut self, now: Duration) {
        self.stopwatch.end_lap(now, self.is_on_device, self.moves);
    }
}
