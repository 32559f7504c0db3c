//! How the threads at a queue share its [`Engine`].
//!
//! The engine is behind a lock, and has no thread. A device task is planned by whichever driver
//! claims its entry, and the entry then counts as done. An entry whose data has yet to reach the
//! host is turned away, and resumed when it has. Nothing is left lying, by these rules:
//!
//! 1. A driver that has planned something issues it before it idles, leaves, or runs a closure. So
//!    a bulk holds all that was published meanwhile.
//! 2. While the engine is waiting for a device, idle drivers poll it.
//! 3. Whoever stops polling leaves a waker with the devices. That *stirs* the link: it rings the
//!    sleepers, and has a worker look.
//!
//! Resuming an entry or dropping a value can run users' code, so both happen outside the lock.

use super::{Shared, shared::driving};
use crate::{
    device::Fleet,
    engine::{Due, Engine, Rest},
    name::Name,
    observe::{Slice, traced},
    plan::{Grave, Need, Origin},
};
use hairspring_core::window::{self, Activity, Host, Nanos};
use std::{
    cell::Cell,
    hint::spin_loop,
    mem,
    ops::{Deref, DerefMut},
    ptr,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, TryLockError, Weak,
        atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering},
    },
    task::{Wake, Waker},
};

/// Something has been planned and not issued.
const FRESH: u8 = 1;
/// The engine is waiting for a device.
const WAITING: u8 = 2;
/// Automatic placement has chosen the device.
const PREFERS_DEVICE: u8 = 4;

/// The last task that devices could run went to them.
const FEEDS: u8 = 8;

/// How long a worker leaves a few tasks for devices to their submitter. Moving the engine to another
/// core and back costs about as much, and so does a second launch.
const HESITATION: Nanos = 5_000;

/// Waking from a device's wait takes far longer than from a thread's, so a waiter spins this many
/// times as long.
const SPIN_FACTOR: Nanos = 16;

thread_local! {
    /// The queue whose value this thread is dropping. What that drops in turn waits for the same
    /// loop, or the stack would grow with each.
    static DISPOSING: Cell<*const Shared> = const { Cell::new(ptr::null()) };
}

pub(super) struct Link {
    pub(super) fleet: Arc<Fleet>,
    /// Whether this queue's tasks have to go by the engine. Relaxed: it is set by a task or by the
    /// submitter, and the window orders that before the tasks that it matters to.
    is_active: AtomicBool,
    /// Relaxed: it is written under the lock, and whoever wrote it last has to act on it.
    state: AtomicU8,
    is_stirred: AtomicBool,
    /// Whether a worker has been asked to look, and has yet to.
    has_asked_worker: AtomicBool,
    /// The bits of a rest that the submitter has yet to take, or zero. Relaxed: it is only advice.
    rest: AtomicU32,
    inside: Apart<Mutex<Inside>>,
    /// Values for the engine to destroy, left while another thread held it.
    inbox: Mutex<Vec<Grave>>,
    waker: Waker,
}

/// Keeps the lock off the lines that idle drivers read.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct Inside {
    engine: Option<Box<Engine>>,
    /// Whether a thread sleeps until the engine has moved on.
    has_sleeper: bool,
}

impl Link {
    pub(super) fn new(fleet: Arc<Fleet>, queue: Weak<Shared>) -> Self {
        Self {
            fleet,
            is_active: AtomicBool::new(false),
            state: AtomicU8::new(0),
            is_stirred: AtomicBool::new(false),
            has_asked_worker: AtomicBool::new(false),
            rest: AtomicU32::new(0),
            inside: Apart::default(),
            inbox: Mutex::default(),
            waker: Arc::new(Stir(queue)).into(),
        }
    }

    #[inline]
    pub(super) fn is_active(&self) -> bool {
        self.is_active.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn is_stirred(&self) -> bool {
        // Acquire: pairs with `stir`, which may follow a push to the inbox.
        self.is_active() && self.is_stirred.load(Ordering::Acquire)
    }

    #[inline]
    fn has(&self, flags: u8) -> bool {
        self.state.load(Ordering::Relaxed) & flags != 0
    }

    /// Whether a driver that is about to be busy elsewhere has to [tend](Held::leave) the engine.
    #[inline]
    pub(super) fn is_unsettled(&self) -> bool {
        self.has(FRESH | WAITING) || self.is_stirred()
    }

    #[inline]
    pub(super) fn prefers_device(&self) -> bool {
        self.has(PREFERS_DEVICE)
    }

    #[inline]
    pub(super) fn is_planning(&self) -> bool {
        self.has(FRESH)
    }

    #[inline]
    pub(super) fn hesitation(&self) -> Nanos {
        if self.has(FEEDS) { HESITATION } else { 0 }
    }

    fn inside(&self) -> MutexGuard<'_, Inside> {
        self.inside.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn grant_rest(&self, nanoseconds: f32) {
        self.rest.store(nanoseconds.to_bits(), Ordering::Relaxed);
    }

    #[inline]
    pub(super) fn take_rest(&self) -> Option<Rest> {
        let is_granted = self.rest.load(Ordering::Relaxed) != 0;
        is_granted.then(|| Rest(f32::from_bits(self.rest.swap(0, Ordering::Relaxed))))
    }

    fn inbox(&self) -> MutexGuard<'_, Vec<Grave>> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Stir(Weak<Shared>);

impl Wake for Stir {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some(queue) = self.0.upgrade() {
            queue.stir();
        }
    }
}

/// A task for the pool. A trace calls it after this function.
fn device_watch(queue: Arc<Shared>) -> impl FnOnce() {
    move || driving(|| queue.look_after_devices())
}

/// The engine, locked. It is given back by one of the methods that take it by value.
#[must_use]
pub(super) struct Held<'a> {
    queue: &'a Shared,
    inside: MutexGuard<'a, Inside>,
}

impl Deref for Held<'_> {
    type Target = Engine;

    #[inline]
    fn deref(&self) -> &Engine {
        self.inside.engine.as_ref().expect("`Held::new` has made one")
    }
}

impl DerefMut for Held<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Engine {
        self.inside.engine.as_mut().expect("`Held::new` has made one")
    }
}

impl<'a> Held<'a> {
    #[inline]
    fn new(queue: &'a Shared, mut inside: MutexGuard<'a, Inside>) -> Self {
        let link = &queue.link;
        if !link.is_active() {
            let new = || {
                let (fleet, counts) = (Arc::clone(&link.fleet), Arc::clone(&queue.counts));
                // SAFETY: a queue's checks keep other queues' resources out, and it has one engine.
                Box::new(unsafe { Engine::new(fleet, counts) })
            };
            inside.engine.get_or_insert_with(new).open();
            link.is_active.store(true, Ordering::Relaxed);
        }
        Self { queue, inside }
    }

    /// Tells the queue of the devices' faults.
    #[inline]
    pub(super) fn report(&mut self) {
        if !self.failures.is_empty() {
            let queue = self.queue;
            self.failures.drain(..).for_each(|failure| queue.add_failure(failure));
        }
    }

    /// Says whether anything has finished.
    pub(super) fn advance(&mut self) -> bool {
        let link = &self.queue.link;
        // Acquire: pairs with `stir`.
        let was_stirred = link.is_stirred() && link.is_stirred.swap(false, Ordering::Acquire);
        if was_stirred {
            self.forget_wakers();
            let graves = mem::take(&mut *link.inbox());
            graves.into_iter().for_each(|grave| self.destroy(grave));
        }
        let has_moved = (**self).advance(None);
        // The stir may have been the sleeper's, and it has no other waker.
        self.wake_sleeper_if(has_moved || was_stirred);
        has_moved
    }

    fn wake_sleeper_if(&mut self, has_news: bool) {
        if has_news && mem::take(&mut self.inside.has_sleeper) {
            self.queue.vigil.ring();
        }
    }

    fn destroy(&mut self, grave: Grave) {
        let origin = Origin { name: Name::or_caller(Some("drop")), seq: grave.0 };
        self.planner.destroy(origin, grave);
    }

    /// Gives it back, for a thread that goes on driving or polling.
    #[inline]
    pub(super) fn pause(mut self) {
        let queue = self.queue;
        loop {
            self.report();
            let due = self.take_due(!ptr::eq(DISPOSING.get(), queue));
            let flags = [
                (FRESH, self.has_fresh()),
                (WAITING, self.is_waiting()),
                (FEEDS, self.is_feeding),
                (PREFERS_DEVICE, self.prefers_device()),
            ];
            let state = flags.into_iter().map(|(flag, is_set)| flag * u8::from(is_set)).sum();
            if queue.link.state.load(Ordering::Relaxed) != state {
                queue.link.state.store(state, Ordering::Relaxed);
            }
            drop(self);
            match due {
                None => return,
                // SAFETY: the entry was turned away, and its gate opens once.
                Some(Due::Resume(entry)) => driving(|| unsafe { window::resume(queue, entry) }),
                Some(Due::Drop(grave)) => {
                    let outer = DISPOSING.replace(queue);
                    queue.vigil.dispose(queue, grave);
                    DISPOSING.set(outer);
                }
            }
            self = queue.engine();
        }
    }

    /// Gives it back, for a thread that will not look again.
    pub(super) fn leave(mut self) {
        self.advance();
        if self.is_waiting() || self.inside.has_sleeper {
            let waker = &self.queue.link.waker;
            let has_moved = (*self).advance(Some(waker));
            self.wake_sleeper_if(has_moved);
        }
        self.pause();
    }
}

impl Shared {
    fn try_engine(&self) -> Option<Held<'_>> {
        match self.link.inside.0.try_lock() {
            Ok(inside) => Some(Held::new(self, inside)),
            Err(TryLockError::Poisoned(poisoned)) => Some(Held::new(self, poisoned.into_inner())),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[inline]
    pub(super) fn engine(&self) -> Held<'_> {
        self.try_engine().unwrap_or_else(|| self.contend())
    }

    /// The holder is most likely inside a launch, which is over sooner than a sleep.
    #[cold]
    fn contend(&self) -> Held<'_> {
        let end = self.now().saturating_add(self.spin_time());
        while self.now() < end {
            (0..8).for_each(|_| spin_loop());
            if let Some(engine) = self.try_engine() {
                return engine;
            }
        }
        Held::new(self, self.link.inside())
    }

    /// For a window that is idle, and about to serve a new queue.
    #[inline]
    pub(super) fn reset_link(&self) {
        if self.link.is_active() {
            let mut inside = self.link.inside();
            // A new queue finds out for itself that a device is lost, and so is told.
            inside.engine.take_if(|engine| !engine.planner.losses.is_empty());
            self.link.is_active.store(false, Ordering::Relaxed);
        } else if self.link.has(FEEDS) {
            // Queues that follow one another tend to be alike.
            self.link.state.fetch_and(!FEEDS, Ordering::Relaxed);
        }
    }

    /// Wraps a driver's `stay`, so that it keeps rules 1 and 2.
    #[inline]
    pub(super) fn tending(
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
    pub(super) fn leave_devices(&self) {
        if self.link.is_active() && self.link.is_unsettled() {
            self.engine().leave();
        }
    }

    /// A backend may call this from inside `poll`, so it does not touch the engine.
    fn stir(&self) {
        // Release: publishes the inbox. Pairs with `is_stirred` and `advance`.
        self.link.is_stirred.store(true, Ordering::Release);
        // AcqRel: if a worker has been asked, its own swap comes later, and sees the store above.
        if !self.link.has_asked_worker.swap(true, Ordering::AcqRel) {
            self.spawner.defer(device_watch(self.share()));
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
    pub(super) fn destroy(&self, grave: Grave) {
        match self.try_engine() {
            Some(mut engine) => {
                engine.destroy(grave);
                engine.leave();
            }
            None => {
                self.link.inbox().push(grave);
                self.stir();
            }
        }
    }

    /// Polls the devices, and then sleeps, until `ask` has an answer in place of a need.
    pub(super) fn wait_for_devices<R>(
        &self,
        ask: impl FnMut(&mut Held<'_>) -> Result<R, Need>,
    ) -> R {
        let trace = self.trace.filter(|_| !self.link.fleet.devices().is_empty());
        traced(trace, || Slice::new("wait", "wait for devices"), || self.poll_devices(ask))
    }

    fn poll_devices<R>(&self, mut ask: impl FnMut(&mut Held<'_>) -> Result<R, Need>) -> R {
        let (began, patience) = (self.now(), self.spin_time().saturating_mul(SPIN_FACTOR));
        let mut engine = self.engine();
        let mut moved_at = began;
        loop {
            let need = match ask(&mut engine) {
                Err(need) => need,
                Ok(answer) => {
                    engine.leave();
                    return answer;
                }
            };
            loop {
                let has_moved = engine.advance();
                if engine.planner.has_reached(need) {
                    break;
                }
                let now = self.now();
                moved_at = if has_moved { now } else { moved_at };
                if now - moved_at < patience {
                    engine.pause();
                    if now - began > self.spin_time() { self.yield_now() } else { spin_loop() }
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
    pub(super) fn drain_devices(&self) {
        if self.link.is_active() {
            self.wait_for_devices(|engine| {
                engine.advance();
                engine.horizon(true).map_or(Ok(()), Err)
            });
        }
    }
}
