//! What a pool's threads have done besides running tasks.

use super::Spawner;

/// What a pool has done since it was built, from [`Spawner::counters`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The times that a thread has taken tasks from another's queue.
    pub steals: u64,
    /// The times that a thread has run out of work, and gone to sleep.
    pub sleeps: u64,
}

impl Spawner {
    /// Adds up what each thread has counted.
    pub fn counters(&self) -> Counters {
        let desks = || self.shared.host().desks.iter();
        Counters {
            steals: desks().map(|desk| desk.steals.get()).sum(),
            sleeps: desks().map(|desk| desk.sleeps.get()).sum(),
        }
    }
}
