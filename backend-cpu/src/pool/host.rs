//! The scheduler's platform on an operating system: how threads spin, park and wake.

use super::{
    backlog::{Line, List},
    frame::Frame,
    parker::Parker,
    thrift,
};
use crate::trace::{Counter, Slice, Trace, traced};
use crossbeam_utils::CachePadded;
use hairspring_core::pool::{Platform, Task, Waiter};
use std::{
    hint,
    sync::atomic::AtomicBool,
    thread,
    time::{Duration, Instant},
};

/// How many times a spinner looks between readings of the clock.
const LOOKS: usize = 16;

/// How often a spinner offers its core, which the kernel may have given to the submitter too.
const YIELD_EVERY: Duration = Duration::from_micros(10);

#[derive(Debug)]
pub(super) struct Host {
    pub(super) desks: Box<[CachePadded<Desk>]>,
    /// Deferred tasks.
    pub(super) line: Line,
    /// Tasks of scopes that are in no run queue, kept where their waiter can search for them.
    pub(super) strays: List,
    pub(super) spin_time: Duration,
    /// Whether the pool has more threads than cores, so that spinners should yield at every look.
    pub(super) crowded: bool,
    /// Whether a thread that spins keeps all the others from running.
    pub(super) has_one_core: bool,
    pub(super) trace: Option<&'static Trace>,
}

/// What a seat has on a host, besides its run queue.
#[derive(Debug)]
pub(super) struct Desk {
    parker: Parker,
    /// Its place among the threads that sleep in `join` or `scope`.
    pub(super) helper: Waiter,
    /// The first of its frames.
    pub(super) frames: Frame,
    /// Whether a lent thread has to ask if it is recalled. Each swap in `wake_workers` is a Release
    /// that pairs with the one in `lend`, which then sees the answer.
    /// To `has_waiting_work` it is only a hint.
    pub(super) is_summoned: AtomicBool,
    pub(super) steals: Counter,
    pub(super) sleeps: Counter,
}

impl Desk {
    pub(super) fn new() -> Self {
        Self {
            parker: Parker::new(),
            helper: Waiter::new(),
            frames: Frame::chain(),
            is_summoned: AtomicBool::new(false),
            steals: Counter::default(),
            sleeps: Counter::default(),
        }
    }
}

impl Host {
    /// Calls `look` until it finds something, or spinning has gone on long enough.
    #[inline]
    pub(super) fn keep_looking<T>(&self, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        let looks = if self.crowded { 1 } else { LOOKS };
        let mut start = None;
        let mut next_yield = YIELD_EVERY;
        loop {
            for _ in 0..looks {
                if let Some(found) = look() {
                    return Some(found);
                }
                hint::spin_loop();
            }
            let spent = start.get_or_insert_with(Instant::now).elapsed();
            if spent >= self.spin_time {
                return None;
            }
            if self.crowded || spent >= next_yield {
                thread::yield_now();
                next_yield = spent + YIELD_EVERY;
            }
        }
    }
}

impl Platform for Host {
    fn park(&self, seat: usize) {
        let lead = if self.crowded { Duration::ZERO } else { self.spin_time };
        let desk = &self.desks[seat];
        desk.sleeps.add(1);
        traced(self.trace, || Slice::new("idle", "sleep"), || desk.parker.park(lead));
    }

    fn unpark(&self, seat: usize) {
        self.desks[seat].parker.unpark();
    }

    #[inline]
    fn spin<T>(&self, look: impl FnMut() -> Option<T>) -> Option<T> {
        thrift::stand_back(if self.crowded { Duration::ZERO } else { self.spin_time });
        self.keep_looking(look)
    }

    #[inline]
    fn note_steal(&self, seat: usize) {
        self.desks[seat].steals.add(1);
    }

    #[inline]
    fn has_backlog(&self) -> bool {
        self.line.is_ready() || self.strays.len() > 0
    }

    #[inline]
    fn take_backlog(&self) -> Option<Task> {
        self.strays.take(|_| true).or_else(|| self.line.take())
    }
}
