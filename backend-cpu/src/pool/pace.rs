//! Whether a loop is worth sharing.
//!
//! Nothing is known of what an index costs, so a loop is shared. But sharing takes several trips
//! between cores, which is longer than some whole loops. So a thread that runs the same loop again
//! and again times it now and then, and if it is brief, tries it alone. It goes on alone while that
//! is quicker and [short](SHORT), timing every run.

use super::ticks::{Moment, Ticks};
use std::cell::{Cell, OnceCell};

/// A shared loop that takes longer than this has more work than trips.
const BRIEF: Ticks = Ticks::of_nanos(6000);

/// A loop that takes longer than this alone is shared, whatever its last shared run took. After a
/// spell alone, that run has found the workers asleep and the data in one cache.
const SHORT: Ticks = Ticks::of_nanos(2000);

/// A loop that takes less than this alone cannot gain from sharing.
const TINY: Ticks = Ticks::of_nanos(600);

/// A run alone that takes longer than this has had more to do than fetch its data.
const STUMBLE: Ticks = Ticks::of_nanos(12_000);

/// The runs before a loop's first trial, and the most between two. Each that fails doubles them.
const GAPS: (u16, u16) = (16, 4096);

/// The slow runs in a row that end a spell alone. The first may have had to fetch all its data.
const STRIKES: u8 = 3;

/// What a thread knows of one loop.
#[derive(Clone, Copy)]
struct Pace {
    key: u32,
    /// It must take less than this to stay alone.
    limit: Ticks,
    /// The runs left until it is next timed while shared.
    left: u16,
    gap: u16,
    /// It runs alone while there are any.
    strikes: u8,
}

const PLACES: usize = 128;

thread_local! {
    /// Loops that meet in one place make each other start afresh, and so are always shared.
    static PACES: [Cell<Pace>; PLACES] = const { [const { Cell::new(Pace::new(0)) }; PLACES] };
}

impl Pace {
    const fn new(key: u32) -> Self {
        Self { key, limit: TINY, left: GAPS.0, gap: GAPS.0, strikes: 0 }
    }

    #[inline]
    fn recall(key: u32) -> Self {
        let known = PACES.with(|paces| paces[key as usize % PLACES].get());
        if known.key == key { known } else { Self::new(key) }
    }

    #[inline]
    fn keep(self) {
        PACES.with(|paces| paces[self.key as usize % PLACES].set(self));
    }

    fn after_sharing(self, time: Ticks) -> Self {
        if time >= BRIEF {
            return self.given_up();
        }
        Self { limit: time.clamp(TINY, SHORT), left: GAPS.1, strikes: STRIKES, ..self }
    }

    #[inline]
    fn after_running_alone(self, time: Ticks) -> Self {
        if time < self.limit {
            let (left, gap) = (self.left - u16::from(time >= TINY), GAPS.0.max(self.gap - 1));
            Self { left, gap, strikes: STRIKES, ..self }
        } else if self.strikes > 1 && time < STUMBLE {
            Self { strikes: self.strikes - 1, ..self }
        } else {
            self.given_up()
        }
    }

    fn given_up(self) -> Self {
        let gap = GAPS.1.min(2 * self.gap);
        Self { left: gap, gap, strikes: 0, ..self }
    }
}

/// A run of a loop that begins alone.
#[derive(Debug)]
pub struct Trial {
    began: Moment,
    limit: Ticks,
    is_quick: OnceCell<bool>,
}

impl Trial {
    /// After the first piece: whether to go on alone. So a loop that has become slow throughout loses only that.
    #[inline]
    pub fn is_quick(&self) -> bool {
        *self.is_quick.get_or_init(|| self.began.elapsed() < self.limit)
    }
}

/// Calls `run` for a loop of `len` indices, with a trial if it is to begin alone. `code` tells it
/// from most others.
#[inline]
pub fn paced<R>(code: usize, len: usize, run: impl FnOnce(Option<&Trial>) -> R) -> R {
    let hash = (code as u64 ^ (len as u64).rotate_left(24)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let pace = Pace::recall((hash >> 32) as u32);
    let is_timed = pace.left == 0 || pace.strikes > 0;
    let began = is_timed.then(Moment::now);
    let trial = began.filter(|_| pace.left > 0);
    let trial = trial.map(|began| Trial { began, limit: pace.limit, is_quick: OnceCell::new() });
    let result = run(trial.as_ref());
    match (began, trial) {
        (None, _) => Pace { left: pace.left - 1, ..pace },
        (Some(began), None) => pace.after_sharing(began.elapsed()),
        (Some(began), Some(_)) => pace.after_running_alone(began.elapsed()),
    }
    .keep();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_stays_alone_only_while_that_is_quicker() {
        let micros = |micros: u32| Ticks::of_nanos(1000 * micros);
        assert_eq!(Pace::new(1).after_sharing(BRIEF).strikes, 0);
        assert_eq!(Pace::new(1).after_sharing(micros(5)).limit, SHORT);
        let alone = Pace::new(1).after_sharing(micros(2));
        let after = |times: &[u32]| {
            times.iter().fold(alone, |pace, &time| pace.after_running_alone(micros(time))).strikes
        };
        assert_eq!([after(&[3, 3, 1]), after(&[3, 3, 3]), after(&[1, 50])], [STRIKES, 0, 0]);
    }

    #[test]
    fn a_loop_that_turns_slow_is_shared_again_after_its_first_piece() {
        Pace::new(0).after_sharing(TINY).keep();
        let slow = |trial: Option<&Trial>| {
            std::thread::sleep(std::time::Duration::from_millis(1));
            trial.map(Trial::is_quick)
        };
        assert_eq!([paced(0, 0, slow), paced(0, 0, slow)], [Some(false), None]);
    }
}
