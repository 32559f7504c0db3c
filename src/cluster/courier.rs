//! The thread that finishes the entries whose messages are late, so that no driver waits for them.
//!
//! MPI moves data only while it is polled, and has no way to wake a thread. So the courier polls
//! while anything is parked or on its way out, ever more rarely while nothing moves, and otherwise
//! sleeps. Whoever parks an entry rings its bell, and so does whoever sends while it sleeps.

use super::post::{Office, Post};
use crate::queue::Shared;
use std::{
    mem,
    sync::{MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

/// How long it polls without a pause, for a parked entry.
const SPIN: Duration = Duration::from_micros(200);
/// The longest time between polls.
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// A rank that has waited this long may be waiting for one that has strayed.
const STALL: Duration = Duration::from_millis(20);

/// Runs until it is dismissed.
pub(super) fn run(post: &Post, queue: &Shared) {
    let (mut office, mut moved_at) = (post.office(), Instant::now());
    while office.transport.is_some() && !office.is_dismissed {
        let has_moved = office.poll();
        if mem::take(&mut office.has_news)
            && let Some(ready) = office.parked.iter().position(|parked| parked.is_ready(&office))
        {
            let parked = office.parked.remove(ready);
            office.has_news = true;
            drop(office);
            parked.finish(post, queue);
            (office, moved_at) = (post.office(), Instant::now());
        } else if office.parked.is_empty() {
            // Staying up for a while spares the next send the cost of waking us.
            let is_needed = mem::take(&mut office.has_sent) || office.backlog > 0;
            (office, moved_at) =
                (nap(post, office, is_needed.then_some(LONGEST_NAP)), Instant::now());
        } else if has_moved {
            moved_at = Instant::now();
        } else if moved_at.elapsed() < SPIN {
            drop(office);
            thread::yield_now();
            office = post.office();
        } else {
            let quiet = moved_at.elapsed();
            if quiet > STALL {
                office.tell_steps();
            }
            office = nap(post, office, Some(nap_time(quiet)));
        }
    }
}

/// What any other thread does between polls, when nothing has moved for a time.
pub(super) fn pause(quiet: Duration) {
    if quiet < SPIN { thread::yield_now() } else { thread::sleep(nap_time(quiet)) }
}

fn nap_time(quiet: Duration) -> Duration {
    LONGEST_NAP.min(quiet / 16)
}

fn nap<'a>(
    post: &Post,
    mut office: MutexGuard<'a, Office>,
    time: Option<Duration>,
) -> MutexGuard<'a, Office> {
    office.is_asleep = time.is_none();
    match time {
        Some(time) => {
            post.bell.wait_timeout(office, time).unwrap_or_else(PoisonError::into_inner).0
        }
        None => post.bell.wait(office).unwrap_or_else(PoisonError::into_inner),
    }
}
