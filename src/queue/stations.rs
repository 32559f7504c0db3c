//! A runtime's windows, and those of them that wait for a new queue.

use super::{Shared, Station};
use std::{
    array,
    collections::VecDeque,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

/// This many spare stations are kept for ever.
const ALWAYS_KEPT: usize = 64;

/// The others are kept for this long, as a burst of queues is often followed by another.
const SPARE_LIFE: Duration = Duration::from_secs(1);

pub(crate) struct Stations {
    #[expect(clippy::vec_box, reason = "a queue takes one with its box")]
    spare: Vec<Box<Station>>,
    /// The spare ones that come after those, and since when. The newest is last.
    surplus: VecDeque<(Box<Station>, Instant)>,
    /// By the place of their bit: every window, spare or in use, and some that have gone.
    windows: [Vec<Weak<Shared>>; u64::BITS as usize],
}

impl Stations {
    pub(crate) fn new() -> Self {
        Self {
            spare: Vec::new(),
            surplus: VecDeque::new(),
            windows: array::from_fn(|_| Vec::new()),
        }
    }

    pub(crate) fn add(&mut self, window: &Arc<Shared>) {
        let alike = &mut self.windows[window.bit.trailing_zeros() as usize];
        if alike.len() == alike.capacity() {
            alike.retain(|window| window.strong_count() > 0);
        }
        alike.push(Arc::downgrade(window));
    }

    /// The windows whose bits are in a set.
    pub(crate) fn windows(&self, mut bits: u64) -> Vec<Arc<Shared>> {
        let mut windows = Vec::new();
        while let Some(alike) = self.windows.get(bits.trailing_zeros() as usize) {
            windows.extend(alike.iter().filter_map(Weak::upgrade));
            bits &= bits - 1;
        }
        windows
    }

    pub(crate) fn take_spare(&mut self) -> Option<Box<Station>> {
        self.spare.pop().or_else(|| Some(self.surplus.pop_back()?.0))
    }

    /// Keeps an idle station. It may return one that has been spare too long, to drop outside the lock.
    pub(crate) fn keep(&mut self, station: Box<Station>) -> Option<Box<Station>> {
        if self.spare.len() < ALWAYS_KEPT {
            self.spare.push(station);
        } else {
            self.surplus.push_back((station, Instant::now()));
        }
        Some(self.surplus.pop_front_if(|(_, since)| since.elapsed() > SPARE_LIFE)?.0)
    }
}
