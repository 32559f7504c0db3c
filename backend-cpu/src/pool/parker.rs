//! Putting a thread to sleep, and having it up again just before it is needed.
//!
//! Waking a thread costs its waker a system call, and the thread starts tens of microseconds late.
//! But audio and control loops come back at a steady rate. So a thread whose last two sleeps were
//! equally long sets a timer for a little less than that, and spins across the moment when it
//! expects to be woken. If nobody comes, it sleeps for good: being wrong costs one more spin.

use super::lock;
use crossbeam_utils::sync::{self, Unparker};
use std::{
    hint,
    ops::Range,
    sync::{
        Mutex,
        atomic::{
            AtomicBool,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    time::{Duration, Instant},
};

/// Where the thread in one seat sleeps.
#[derive(Debug)]
pub(super) struct Parker {
    /// Set by `unpark` and taken by `park`. The sleep itself may end with or without it.
    token: AtomicBool,
    unparker: Unparker,
    /// Locked only by the thread in the seat.
    sleeper: Mutex<(sync::Parker, Rhythm)>,
}

impl Parker {
    pub(super) fn new() -> Self {
        let parker = sync::Parker::new();
        Self {
            token: AtomicBool::new(false),
            unparker: parker.unparker().clone(),
            sleeper: Mutex::new((parker, Rhythm::default())),
        }
    }

    /// Waits for the token. It may spin from `lead` before the expected time until `lead` after.
    pub(super) fn park(&self, lead: Duration) {
        let (parker, rhythm) = &mut *lock(&self.sleeper);
        let (start, watch) = (Instant::now(), rhythm.watch(lead));
        // Acquire: pairs with `unpark`.
        while !(self.token.load(Relaxed) && self.token.swap(false, Acquire)) {
            match start.elapsed() {
                now if now < watch.start => parker.park_timeout(watch.start - now),
                now if now < watch.end => hint::spin_loop(),
                _ => parker.park(),
            }
        }
        rhythm.record(start.elapsed());
    }

    /// Gives the token. It makes no system call if the thread is spinning.
    pub(super) fn unpark(&self) {
        self.token.store(true, Release);
        self.unparker.unpark();
    }
}

/// The lengths of a thread's last two sleeps.
#[derive(Debug, Default)]
struct Rhythm([Duration; 2]);

impl Rhythm {
    fn record(&mut self, sleep: Duration) {
        self.0 = [self.0[1], sleep];
    }

    /// When to spin, counted from the start of the next sleep. Empty if there is no rhythm.
    fn watch(&self, lead: Duration) -> Range<Duration> {
        let [before, last] = self.0;
        if before.is_zero() || before.abs_diff(last) >= lead {
            return Range::default();
        }
        let expected = before.min(last);
        expected.saturating_sub(lead)..expected.saturating_add(lead)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watch(sleeps: &[u64], lead: u64) -> Range<u128> {
        let mut rhythm = Rhythm::default();
        (sleeps.iter()).for_each(|&sleep| rhythm.record(Duration::from_micros(sleep)));
        let watch = rhythm.watch(Duration::from_micros(lead));
        watch.start.as_micros()..watch.end.as_micros()
    }

    #[test]
    fn a_thread_watches_around_the_end_of_a_sleep_that_repeats() {
        assert_eq!(watch(&[7, 2_030, 2_000], 100), 1_900..2_100);
        assert_eq!(watch(&[40, 40], 100), 0..140);
    }

    #[test]
    fn a_thread_does_not_watch_without_a_rhythm_or_a_spin_time() {
        for (sleeps, lead) in [(&[50][..], 100), (&[2_000, 2_000, 900], 100), (&[9, 9], 0)] {
            assert!(watch(sleeps, lead).is_empty());
        }
    }
}
