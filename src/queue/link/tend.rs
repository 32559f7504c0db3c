//! Keeping the link's rules: who issues, who polls, and who is woken.

use super::{FRESH, Held, WAITING};
use crate::{
    device::Gate,
    observe::{Slice, traced},
    plan::{Grave, Need},
    queue::{Shared, shared::driving},
};
use hairspring_core::window::{Activity, Host, Nanos};
use std::{
    hint::spin_loop,
    mem,
    sync::{Arc, Weak, atomic::Ordering},
    task::Wake,
};

/// Waking from a device's wait takes far longer than from a thread's, so a waiter spins this many
/// times as long.
const SPIN_FACTOR: Nanos = 16;

pub(super) struct Stir {
    pub(super) queue: Weak<Shared>,
    pub(super) gate: Arc<Gate>,
}

impl Wake for Stir {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.gate.pass(|| self.queue.upgrade().iter().for_each(|queue| queue.stir()));
    }
}

/// A task for the pool. A trace calls it after this function.
fn device_watch(queue: Weak<Shared>) -> impl FnOnce() {
    move || queue.upgrade().iter().for_each(|queue| driving(|| queue.look_after_devices()))
}

impl Shared {
    /// Wraps a driver's `stay`, so that it keeps rules 1 and 2.
    #[inline]
    pub(in crate::queue) fn tending(
        &self,
        mut stay: impl FnMut(Activity) -> bool,
    ) -> impl FnMut(Activity) -> bool {
        let mut has_worked = false;
        move |activity| {
            let had_worked = mem::replace(&mut has_worked, activity == Activity::Working);
            if activity == Activity::Idle && self.link.is_active() {
                self.tend(had_worked);
            }
            stay(activity)
        }
    }

    /// Only the driver that has planned something issues it: another would cut its bulks short.
    fn tend(&self, has_worked: bool) -> bool {
        let engine = if has_worked && self.link.has(FRESH) {
            Some(self.engine())
        } else if self.link.has(WAITING) || self.link.is_stirred() {
            self.try_engine()
        } else {
            None
        };
        engine.is_some_and(|mut engine| {
            let has_moved = engine.advance();
            engine.pause();
            has_moved
        })
    }

    /// Rules 1 and 3, for a thread that stops driving.
    #[inline]
    pub(in crate::queue) fn leave_devices(&self) {
        if self.link.is_active() && self.link.is_unsettled() {
            self.engine().leave();
        }
    }

    /// A backend may call this from inside `poll`, so it does not touch the engine.
    pub(super) fn stir(&self) {
        // Release: publishes the inbox. Pairs with `is_stirred` and `advance`.
        self.link.is_stirred.store(true, Ordering::Release);
        // AcqRel: if a worker has been asked, its own swap comes later, and sees the store above.
        if !self.link.has_asked_worker.swap(true, Ordering::AcqRel) {
            self.spawner.defer(device_watch(self.me.clone()));
        }
        self.vigil.ring();
    }

    /// A worker's spell at the devices. One bulk that has finished is often followed by another.
    fn look_after_devices(&self) {
        // AcqRel: pairs with `stir`.
        self.link.has_asked_worker.swap(false, Ordering::AcqRel);
        let mut end = self.now().saturating_add(self.spin_time());
        let may_spin = self.spawner.current_worker().is_some();
        while self.link.is_unsettled()
            && may_spin
            && self.now() < end
            && !self.spawner.has_waiting_work()
        {
            if self.tend(true) {
                end = self.now().saturating_add(self.spin_time());
            }
            self.yield_now();
        }
        self.leave_devices();
    }

    /// Has a value dropped once no device can be using it. It never waits.
    pub(in crate::queue) fn destroy(&self, grave: Grave) {
        match self.try_engine() {
            Some(mut engine) => {
                engine.destroy(grave);
                engine.leave();
            }
            None => {
                let mut inbox = self.link.inbox();
                if self.link.is_active() {
                    inbox.push(grave);
                    drop(inbox);
                    self.stir();
                } else {
                    // Its queue has finished, and a new one has the window.
                    drop(inbox);
                    self.vigil.dispose(self, grave);
                }
            }
        }
    }

    /// Polls the devices, and then sleeps, until `ask` has an answer in place of a need. With
    /// [`Need::MET`] it asks only for the engine to be put down.
    pub(in crate::queue) fn wait_for_devices<R>(
        &self,
        ask: impl FnMut(&mut Held<'_>) -> Result<R, Need>,
    ) -> R {
        let trace = self.trace.filter(|_| !self.link.fleet.devices().is_empty());
        traced(trace, || Slice::new("wait", "wait for devices"), || self.poll_devices(ask))
    }

    fn poll_devices<R>(&self, mut ask: impl FnMut(&mut Held<'_>) -> Result<R, Need>) -> R {
        let (mut engine, patience) = (self.engine(), self.spin_time().saturating_mul(SPIN_FACTOR));
        // When it first had to wait, and when the devices last moved. Most calls read no clock.
        let mut times = None;
        loop {
            let need = match ask(&mut engine) {
                Err(need) => need,
                Ok(answer) => {
                    engine.leave();
                    return answer;
                }
            };
            if need == Need::MET {
                engine.pause();
                engine = self.engine();
            }
            loop {
                let has_moved = engine.advance();
                if engine.planner.has_reached(need) {
                    break;
                }
                let now = self.now();
                let (began, moved_at) = times.get_or_insert((now, now));
                *moved_at = if has_moved { now } else { *moved_at };
                if now - *moved_at < patience {
                    engine.pause();
                    if now - *began > self.spin_time() { self.yield_now() } else { spin_loop() }
                } else {
                    engine.inside.has_sleeper = true;
                    engine.leave();
                    self.sleep_unless(&|| !self.link.inside().has_sleeper);
                }
                engine = self.engine();
            }
        }
    }

    /// Waits for all that has been planned.
    #[inline]
    pub(in crate::queue) fn drain_devices(&self) {
        if self.link.is_active() {
            self.wait_for_devices(|engine| {
                engine.advance();
                let need = engine.horizon(true);
                engine.hold_up_for(need)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Runtime;
    use std::{
        sync::{
            Arc, Barrier,
            atomic::{AtomicBool, Ordering::Relaxed},
        },
        thread,
        time::Duration,
    };

    #[test]
    fn no_waker_holds_a_queue_once_its_runtime_has_been_dropped() {
        for _ in 0..50 {
            let q = Runtime::builder().workers(0).build().unwrap().queue();
            let shared = q.station.shared();
            let (waker, window) = (shared.link.waker.clone(), Arc::downgrade(shared));
            let (start, is_over) = (Barrier::new(2), AtomicBool::new(false));
            let holders = thread::scope(|threads| {
                threads.spawn(|| {
                    start.wait();
                    while !is_over.load(Relaxed) {
                        waker.wake_by_ref();
                    }
                });
                start.wait();
                thread::sleep(Duration::from_micros(200));
                drop(q);
                let holders = window.strong_count();
                is_over.store(true, Relaxed);
                holders
            });
            assert_eq!(holders, 0);
        }
    }
}
