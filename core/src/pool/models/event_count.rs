use super::check;
use crate::{
    pool::{EventCount, Waiter},
    sync::{
        AtomicBool,
        Ordering::{Relaxed, SeqCst},
        fence,
    },
};
use loom::{sync::Notify, thread};
use std::sync::Arc;

#[derive(Default)]
struct World {
    event: EventCount,
    waiters: [Waiter; 2],
    parkers: [Notify; 2],
    condition: AtomicBool,
}

impl World {
    fn wait(&self, index: usize) {
        let wait = self.event.prepare(&self.waiters[index]);
        if self.condition.load(Relaxed) {
            return wait.cancel();
        }
        wait.commit(|| self.parkers[index].wait());
        assert!(self.condition.load(Relaxed), "woken before the condition");
    }

    fn make_true(&self) -> impl Iterator<Item = (&Notify, &Waiter)> {
        self.condition.store(true, Relaxed);
        fence(SeqCst);
        self.parkers.iter().zip(&self.waiters)
    }
}

/// Runs `notify` against some waiters, who must all return.
fn waiters_return(count: usize, notify: fn(&World)) {
    check(3, move || {
        let world = Arc::new(World::default());
        let start = |index| {
            let world = Arc::clone(&world);
            thread::spawn(move || world.wait(index))
        };
        let threads: std::vec::Vec<_> = (0..count).map(start).collect();
        notify(&world);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert!(!world.event.has_waiters());
    });
}

#[test]
fn a_waiter_sees_the_condition_or_is_woken() {
    waiters_return(1, |world| world.event.notify_one(world.make_true(), Notify::notify));
}

#[test]
fn two_notifications_reach_two_waiters() {
    waiters_return(2, |world| {
        (0..2).for_each(|_| world.event.notify_one(world.make_true(), Notify::notify));
    });
}

#[test]
fn notifying_all_reaches_both_waiters() {
    waiters_return(2, |world| world.event.notify_all(world.make_true(), Notify::notify));
}
