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

/// How many numbers are tried for a new window. So no more than about one in this many lies unused.
const TRIES: usize = 4;

#[derive(Default)]
pub(crate) struct Stations {
    #[expect(clippy::vec_box, reason = "a queue takes one with its box")]
    spare: Vec<Box<Station>>,
    /// The spare ones that come after those, and since when. The newest is last.
    surplus: VecDeque<(Box<Station>, Instant)>,
    /// By their numbers as readers: every window, spare or in use, and some that have gone.
    windows: Vec<Weak<Shared>>,
    /// The last number that was tried for a new window.
    tried: usize,
}

impl Stations {
    /// Gives a window a number, if it can that of one that has gone.
    pub(crate) fn add(&mut self, window: &Arc<Shared>) -> Readers {
        let (count, window) = (self.windows.len(), Arc::downgrade(window));
        for _ in 0..count.min(TRIES) {
            self.tried = (self.tried + 1) % count;
            if self.windows[self.tried].strong_count() == 0 {
                self.windows[self.tried] = window;
                return Readers::only(self.tried);
            }
        }
        self.windows.push(window);
        Readers::only(count)
    }

    pub(crate) fn windows(&self, readers: Readers) -> Vec<Arc<Shared>> {
        let laps = self.windows.chunks(Readers::DISTINCT);
        let listed = laps.flat_map(|lap| readers.numbers().map_while(|number| lap.get(number)));
        listed.filter_map(Weak::upgrade).collect()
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Runtime;

    #[test]
    fn each_window_is_found_alone_and_takes_the_number_of_one_that_has_gone() {
        let mut stations = Stations::default();
        for _burst in 0..3 {
            let runtime = Runtime::builder().workers(0).window(2).build().unwrap();
            let queues = Vec::from_iter((0..100).map(|_| runtime.queue()));
            let windows = queues.iter().map(|queue| queue.station.shared());
            let readers = Vec::from_iter(windows.clone().map(|window| stations.add(window)));
            for (window, reader) in windows.zip(readers) {
                assert!(matches!(&*stations.windows(reader), [only] if Arc::ptr_eq(only, window)));
            }
            assert_eq!(stations.windows.len(), 100);
        }
    }
}
