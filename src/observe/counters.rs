//! Counts of what a runtime has done.
//!
//! Each window and each of the pool's seats has its own, and a reader adds them up. Tasks are not
//! counted at all: a window's tail says how many it has been given.

use hairspring_core::window::Seq;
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
    /// The closures, kernels, blocks of ops, sends and receives that its queues have been given,
    /// and the uploads and fences that had to wait. So are the steps of a replay, but for those that
    /// a device replays as one.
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
    /// The entries before some recent tail. A tail wraps, so it can only tell how many came since.
    entries: Counter,
    /// The entries that are not the program's tasks.
    pub(crate) own_entries: Counter,
    // The holder of the engine adds to these.
    pub(crate) bulks: Counter,
    pub(crate) launches: Counter,
    pub(crate) bytes_copied: Counter,
    /// Any of the window's drivers may add to it.
    pub(super) fallbacks: Counter,
    /// Added to under the vigil's lock.
    pub(crate) sleeps: Counter,
    /// Added to under the post office's lock.
    pub(crate) bytes_sent: Counter,
}

impl Counts {
    /// For the submitter to call long before its tail could wrap.
    pub(crate) fn note_tail(&self, tail: Seq) {
        self.entries.add(self.entries_before(tail) - self.entries.get());
    }

    fn entries_before(&self, tail: Seq) -> u64 {
        let noted = self.entries.get();
        noted + tail.since(Seq::FIRST + noted as usize) as u64
    }

    pub(crate) fn read(&self, tail: Seq) -> Counters {
        Counters {
            tasks: self.entries_before(tail).saturating_sub(self.own_entries.get()),
            bulks: self.bulks.get(),
            launches: self.launches.get(),
            steals: 0,
            sleeps: self.sleeps.get(),
            bytes_copied: self.bytes_copied.get(),
            bytes_sent: self.bytes_sent.get(),
            fallbacks: self.fallbacks.get(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_are_counted_past_the_range_in_which_places_compare() {
        let (counts, quarter) = (Counts::default(), 1 << (usize::BITS - 2));
        (1..=3).for_each(|quarters| counts.note_tail(Seq::FIRST + quarters * quarter));
        assert_eq!(counts.read(Seq::FIRST + 3 * quarter + 5).tasks, 3 * quarter as u64 + 5);
    }
}
