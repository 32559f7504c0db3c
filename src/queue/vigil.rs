//! All that waits for a window to move on: sleeping threads, futures, and dropped values.
//!
//! The window's alert is up while anything is listed here. Whoever adds to a list raises it under
//! the lock and then looks at the window once more; whoever finishes a task under the alert calls
//! `review`. The alert's fences see to it that one of the two notices.

use super::{Shared, shared::driving};
use crate::{
    failure::survive,
    observe::{Slice, traced},
    plan::Grave,
};
use hairspring_core::window::{self, Goal, Host};
use std::{
    collections::VecDeque,
    mem,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    task::Waker,
    time::Duration,
};

pub(super) struct Vigil {
    lists: Mutex<Lists>,
    bell: Condvar,
}

#[derive(Default)]
struct Lists {
    /// Counts the times that the bell has rung.
    rings: usize,
    /// Whether a thread has meant to sleep since the bell last rang.
    has_sleepers: bool,
    wakers: Vec<(Goal, Waker)>,
    /// Values to drop once all before their place is done, oldest first.
    graves: VecDeque<Grave>,
    /// Values taken from `graves` that wait for the devices, or whose destructors are running.
    dropping: usize,
    /// The future that waits for all of those to be gone.
    mourner: Option<Waker>,
}

impl Lists {
    fn is_drained(&self) -> bool {
        self.graves.is_empty() && self.dropping == 0
    }
}

impl Vigil {
    pub(super) fn new() -> Self {
        // Whether a fence must wait is up to chance, so its first wait may come in a warm loop.
        let lists = Lists { wakers: Vec::with_capacity(4), ..Lists::default() };
        Self { lists: Mutex::new(lists), bell: Condvar::new() }
    }

    fn lists(&self) -> MutexGuard<'_, Lists> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sleeps until the bell rings, or for `limit` if there is one.
    pub(super) fn sleep_unless(
        &self,
        queue: &Shared,
        limit: Option<Duration>,
        awake: &dyn Fn() -> bool,
    ) {
        let mut lists = self.lists();
        let rings = lists.rings;
        lists.has_sleepers = true;
        queue.window().raise_alert();
        drop(lists);
        if !awake() {
            let sleep = || {
                let lists = self.lists();
                queue.counts.sleeps.add(u64::from(lists.rings == rings));
                let is_silent = |lists: &mut Lists| lists.rings == rings;
                match limit {
                    None => drop(self.bell.wait_while(lists, is_silent)),
                    Some(limit) => drop(self.bell.wait_timeout_while(lists, limit, is_silent)),
                }
            };
            traced(queue.trace, || Slice::new("idle", "sleep"), sleep);
        }
    }

    pub(super) fn has_wakers(&self) -> bool {
        !self.lists().wakers.is_empty()
    }

    /// Says whether `goal` is reached. If it is not, `waker` is woken when it is.
    pub(super) fn has_reached_or_wake(&self, queue: &Shared, goal: Goal, waker: &Waker) -> bool {
        let window = queue.window();
        if window.has_reached(goal) {
            return true;
        }
        let waker = waker.clone();
        let mut lists = self.lists();
        // An entry has one future. Those with the other kind of goal borrow the queue, so take turns.
        let is_outdated = |listed: &&mut (Goal, Waker)| match (listed.0, goal) {
            (Goal::Before(_), Goal::Before(_)) => true,
            _ => listed.0 == goal,
        };
        let replaced = match lists.wakers.iter_mut().find(is_outdated) {
            Some(listed) => Some(mem::replace(listed, (goal, waker))),
            None => {
                lists.wakers.push((goal, waker));
                window.raise_alert();
                None
            }
        };
        drop(lists);
        drop(replaced);
        let has_reached = window.has_reached(goal);
        if has_reached {
            self.review(queue);
        }
        has_reached
    }

    /// `may_be_used` is asked under the lock, so a `drain` that follows its turning false misses nothing.
    pub(super) fn bury(
        &self,
        queue: &Shared,
        may_be_used: impl Fn() -> bool,
        remains: impl Send + 'static,
    ) {
        let tail = queue.window().tail();
        if !window::retire(queue).is_before(tail) && !queue.link.is_active() {
            return drop(remains);
        }
        let mut lists = self.lists();
        if !may_be_used() {
            drop(lists);
            // Its queue's last entries may have finished since we looked.
            window::retire(queue);
            return drop(remains);
        }
        lists.graves.push_back((tail, Box::new(remains)));
        queue.window().raise_alert();
        drop(lists);
        if queue.window().has_reached(Goal::Before(tail)) {
            self.review(queue);
        }
    }

    /// Lists values that were dropped earlier, for the next `review`. It drops none itself.
    pub(super) fn take_in(&self, queue: &Shared, graves: Vec<Grave>) {
        let mut lists = self.lists();
        for grave in graves {
            let place = lists.graves.partition_point(|listed| !grave.0.is_before(listed.0));
            lists.graves.insert(place, grave);
        }
        if !lists.graves.is_empty() {
            queue.window().raise_alert();
        }
    }

    /// Wakes the threads that sleep.
    pub(super) fn ring(&self) {
        self.ring_for(&mut self.lists());
    }

    fn ring_for(&self, lists: &mut Lists) {
        if mem::take(&mut lists.has_sleepers) {
            lists.rings = lists.rings.wrapping_add(1);
            self.bell.notify_all();
        }
    }

    /// Drops a value that `review` has taken from the graves.
    pub(super) fn dispose(&self, queue: &Shared, (end, value): Grave) {
        // A destructor counts as part of the last task before it, so it cannot wait for itself.
        driving(|| {
            queue.enter(end - 1);
            survive("the destructor of an object", || drop(value));
        });
        let mut lists = self.lists();
        lists.dropping -= 1;
        self.ring_for(&mut lists);
        if lists.is_drained()
            && let Some(waker) = lists.mourner.take()
        {
            drop(lists);
            wake(queue, waker);
        }
    }

    /// Wakes and drops all that is due. Wakers and destructors are users' code, so each runs
    /// outside the lock.
    pub(super) fn review(&self, queue: &Shared) {
        let window = queue.window();
        let mut lists = self.lists();
        loop {
            self.ring_for(&mut lists);
            if let Some(due) = lists.wakers.iter().position(|&(goal, _)| window.has_reached(goal)) {
                let (_, waker) = lists.wakers.swap_remove(due);
                drop(lists);
                wake(queue, waker);
                lists = self.lists();
            } else if let Some(grave) =
                lists.graves.pop_front_if(|&mut (end, _)| window.has_reached(Goal::Before(end)))
            {
                lists.dropping += 1;
                drop(lists);
                window::retire(queue);
                if queue.link.is_active() {
                    queue.destroy(grave)
                } else {
                    self.dispose(queue, grave)
                }
                lists = self.lists();
            } else {
                break;
            }
        }
        if lists.wakers.is_empty() && lists.graves.is_empty() {
            window.lower_alert();
        }
    }

    /// For a window that is idle: says whether every value buried in it has been dropped. If not,
    /// `waker` is woken when they have.
    pub(super) fn is_drained_or_wake(&self, waker: &Waker) -> bool {
        let (waker, mut lists) = (waker.clone(), self.lists());
        let is_drained = lists.is_drained();
        let _replaced = if is_drained { None } else { lists.mourner.replace(waker) };
        drop(lists);
        is_drained
    }

    /// For a window whose devices are idle too: returns once every value buried in it has been dropped.
    pub(super) fn drain(&self, queue: &Shared) {
        let is_drained = || self.lists().is_drained();
        while !is_drained() {
            self.review(queue);
            queue.drain_devices();
            queue.sleep_unless(&is_drained);
        }
    }
}

fn wake(queue: &Shared, waker: Waker) {
    driving(|| {
        queue.enter_waker();
        survive("a waker", || waker.wake());
    });
}
