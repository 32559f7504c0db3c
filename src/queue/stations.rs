//! A runtime's windows, and those of them that wait for a new queue.

use super::{Shared, Station};
use crate::data::Readers;
use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

/// This many spare stations are kept for ever.
const ALWAYS_KEPT: usize = 64;

/// The others are kept for this long, as a burst of queues is often followed by another.
const SPARE_LIFE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Stations {
    #[expect(clippy::vec_box, reason = "a queue takes one with its box")]
    spare: Vec<Box<Station>>,
    /// The spare ones that come after those, and since when. The newest is last.
    surplus: VecDeque<(Box<Station>, Instant)>,
    /// By their numbers as readers: every window, spare or in use, and some that have gone.
    windows: Vec<Vec<Weak<Shared>>>,
}

impl Stations {
    pub(crate) fn add(&mut self, station: &Station) {
        for number in station.permit.reader.numbers() {
            self.windows.resize_with(self.windows.len().max(number + 1), Vec::new);
            self.windows[number].retain(|window| window.strong_count() > 0);
            self.windows[number].push(Arc::downgrade(station.shared()));
        }
    }

    pub(crate) fn windows(&self, readers: Readers) -> Vec<Arc<Shared>> {
        let listed = readers.numbers().map_while(|number| self.windows.get(number));
        listed.flatten().filter_map(Weak::upgrade).collect()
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
