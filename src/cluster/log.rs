//! The steps of the program: its tasks, reads and finishes, which all ranks count alike.
//!
//! Each rank tells the next of its steps, and checks its own against those of the one before. So a
//! rank that strays is found out, at a cost that does not grow with the number of ranks.

use super::{
    Role,
    wire::{put, put_text, take, take_text},
};
use crate::name::Name;
use hairspring_core::window::Seq;
use std::collections::VecDeque;

/// Failures that are further back than this many steps are no longer put in order between ranks.
const HISTORY: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Step {
    Task(Name, Role),
    Finish,
    End,
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Task(name, Role::Task) => name.fmt(f),
            Self::Task(name, Role::Program) => write!(f, "a read, upload or call ({name})"),
            Self::Finish => f.write_str("a call of `finish`"),
            Self::End => f.write_str("the end of its queue"),
        }
    }
}

/// The first step that two ranks disagree on.
pub(super) struct Difference {
    pub(super) step: u64,
    pub(super) ours: String,
    pub(super) theirs: String,
}

pub(super) struct Log {
    /// The number of steps, and of those that have been checked. The first is step one.
    steps: u64,
    pub(super) checked: u64,
    /// Where the latest steps are in this rank's window. They rise.
    places: VecDeque<Seq>,
    unchecked: VecDeque<(u64, Step)>,
    /// The digests and words of the steps that the next rank has yet to be told of.
    pub(super) untold: Vec<u8>,
    /// The same from the rank before, of which the first `read` bytes have been checked.
    theirs: Vec<u8>,
    read: usize,
}

impl Log {
    pub(super) fn new() -> Self {
        Self {
            steps: 0,
            checked: 0,
            places: VecDeque::with_capacity(HISTORY),
            unchecked: VecDeque::new(),
            untold: Vec::new(),
            theirs: Vec::new(),
            read: 0,
        }
    }

    pub(super) fn push(&mut self, step: Step, digest: u64, place: Seq) {
        self.steps += 1;
        if self.places.len() == HISTORY {
            self.places.pop_front();
        }
        self.places.push_back(place);
        self.unchecked.push_back((digest, step));
        put(&mut self.untold, digest);
        put_text(&mut self.untold, step);
    }

    /// Says that the latest step has a later place, behind its transfers.
    pub(super) fn postpone(&mut self, place: Seq) {
        self.places.back_mut().into_iter().for_each(|latest| *latest = place);
    }

    /// The step that an entry is part of.
    pub(super) fn step_at(&self, place: Seq) -> u64 {
        let later = self.places.len() - self.places.partition_point(|&it| !place.is_before(it));
        self.steps - later as u64
    }

    pub(super) fn place_of(&self, step: u64) -> Seq {
        let later = self.steps.saturating_sub(step) as usize;
        let index = self.places.len().checked_sub(later.saturating_add(1));
        index.map_or_else(|| self.places[0] - 1, |index| self.places[index])
    }

    pub(super) fn hear(&mut self, steps: &[u8]) {
        self.theirs.drain(..std::mem::take(&mut self.read));
        self.theirs.extend_from_slice(steps);
    }

    /// Compares the steps that both have taken, and says whether there were any.
    pub(super) fn check(&mut self) -> Result<bool, Difference> {
        let (before, mut rest) = (self.checked, &self.theirs[self.read..]);
        while !rest.is_empty()
            && let Some((digest, ours)) = self.unchecked.pop_front()
        {
            let (their_digest, theirs) = (take::<u64>(&mut rest), take_text(&mut rest));
            if their_digest != digest {
                let (ours, theirs) = (ours.to_string(), theirs.into());
                return Err(Difference { step: self.checked + 1, ours, theirs });
            }
            self.checked += 1;
        }
        self.read = self.theirs.len() - rest.len();
        Ok(self.checked > before)
    }
}
