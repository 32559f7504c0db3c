//! How far a rank's sends may run ahead of another's receives.
//!
//! Both count the bytes that go from the one to the other. Each time that its receives have used up
//! another [`UNIT`], the receiver says so. A send waits until the messages of *earlier steps* are
//! within two units of that. Those of its own step do not count, since their receives come after the
//! other rank's sends. So the earliest unfinished step of the cluster never waits for good.

/// Large enough that a loop of small messages hardly ever has to speak of it.
const UNIT: u64 = 4 << 20;

/// The submitter's count for one other rank.
#[derive(Clone, Copy, Default)]
pub(super) struct Spending {
    /// The latest step that has sent anything, and the bytes before it.
    step: u64,
    before: u64,
    bytes: u64,
}

impl Spending {
    /// Counts a message, and returns the units that have to be granted before it goes.
    pub(super) fn add(&mut self, step: u64, bytes: usize) -> u64 {
        if self.step != step {
            (self.step, self.before) = (step, self.bytes);
        }
        self.bytes += bytes as u64;
        (self.before / UNIT).saturating_sub(1)
    }

    /// The units that will have been granted in the end.
    pub(super) fn units(&self) -> u64 {
        self.bytes / UNIT
    }
}

/// The post's count for one other rank.
#[derive(Clone, Copy, Default)]
pub(super) struct Credit {
    /// The units that it has used of this rank's.
    pub(super) granted: u64,
    /// The bytes that this rank has used of its.
    used: u64,
}

impl Credit {
    /// Counts a message that has been used, and returns the units so far if they are now more.
    pub(super) fn add(&mut self, bytes: usize) -> Option<u64> {
        let before = self.used / UNIT;
        self.used += bytes as u64;
        Some(self.used / UNIT).filter(|&units| units > before)
    }
}
