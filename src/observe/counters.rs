//! Counts of what a runtime has done.
//!
//! Each window and each of the pool's seats has its own, and a reader adds them up. Tasks are not
//! counted at all: a window's tail says how many it has been given.

use hairspring_cpu::trace::Counter;
use std::{
    fmt,
    ops::{Add, Sub},
};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a runtime has done since it was built, from [`Runtime::counters`](crate::Runtime::counters).
        /// Subtract an earlier reading to see what has happened since.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Add for Counters {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self { $($name: self.$name + other.$name),* }
            }
        }

        /// A count that would be negative is zero.
        impl Sub for Counters {
            type Output = Self;

            fn sub(self, earlier: Self) -> Self {
                Self { $($name: self.$name.saturating_sub(earlier.$name)),* }
            }
        }

        impl fmt::Display for Counters {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let counts = [$(format!("{} {}", stringify!($name).replace('_', " "), self.$name)),*];
                f.write_str(&counts.join(", "))
            }
        }
    };
}

counters! {
    /// The closures, kernels, blocks of ops, fences, sends and receives that its queues have been
    /// given. So are the steps of a replay, but for those that a device replays as one.
    /// On a 32-bit target it is right only up to 2^31.
    tasks,
    /// The batches of instructions that have been handed to devices.
    bulks,
    /// The kernels, blocks of ops and replays that devices have finished. A backend may merge several into one launch.
    launches,
    /// The times that a thread has taken tasks from another's run queue in the pool.
    steals,
    /// The times that a worker, or a thread that waits, has gone to sleep.
    sleeps,
    /// The bytes that have been copied to, from or among devices.
    bytes_copied,
    /// The bytes of elements that have been sent to other ranks.
    bytes_sent,
    /// The tasks that were meant for a device, but that it could not run.
    fallbacks,
}

/// Those of one window, off the lines that its drivers read.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Counts {
    // The submitter adds to these.
    /// The entries that are not the program's tasks.
    pub(crate) own_entries: Counter,
    pub(crate) unportable: Counter,
    // The holder of the engine adds to these.
    pub(crate) bulks: Counter,
    pub(crate) launches: Counter,
    pub(crate) bytes_copied: Counter,
    pub(crate) refused: Counter,
    /// Added to under the vigil's lock.
    pub(crate) sleeps: Counter,
    /// Added to under the post office's lock.
    pub(crate) bytes_sent: Counter,
}

impl Counts {
    /// For a window that has been given this many entries.
    pub(crate) fn read(&self, entries: usize) -> Counters {
        Counters {
            tasks: (entries as u64).saturating_sub(self.own_entries.get()),
            bulks: self.bulks.get(),
            launches: self.launches.get(),
            steals: 0,
            sleeps: self.sleeps.get(),
            bytes_copied: self.bytes_copied.get(),
            bytes_sent: self.bytes_sent.get(),
            fallbacks: self.unportable.get() + self.refused.get(),
        }
    }
}
