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

mod held;
mod tend;

pub(super) use held::Held;

use super::{Apart, Shared};
use crate::{
    device::Fleet,
    engine::{Engine, Rest, wait_until},
    plan::Grave,
};
use hairspring_core::window::Nanos;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::{
    cell::Cell,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering},
    },
    task::Waker,
};
use tend::Stir;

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

thread_local! {
    static HAS_COLLIDED: Cell<bool> = const { Cell::new(false) };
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
    /// It is taken for each task, and one that can wake a sleeper costs twice as much.
    inside: Apart<SpinMutex<Inside>>,
    /// Values for the engine to destroy, left while another thread held it.
    inbox: Mutex<Vec<Grave>>,
    waker: Waker,
}

#[derive(Default)]
struct Inside {
    engine: Option<Box<Engine>>,
    /// Whether a thread sleeps until the engine has moved on.
    has_sleeper: bool,
}

impl Link {
    pub(super) fn new(fleet: Arc<Fleet>, queue: Weak<Shared>) -> Self {
        let stir = Stir { queue, gate: Arc::clone(&fleet.gate) };
        Self {
            fleet,
            is_active: AtomicBool::new(false),
            state: AtomicU8::new(0),
            is_stirred: AtomicBool::new(false),
            has_asked_worker: AtomicBool::new(false),
            rest: AtomicU32::new(0),
            inside: Apart::default(),
            inbox: Mutex::default(),
            waker: Arc::new(stir).into(),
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

    /// Whether this thread has had to wait for an engine since it last asked.
    #[inline]
    pub(super) fn has_collided(&self) -> bool {
        self.is_active() && HAS_COLLIDED.take()
    }

    #[inline]
    pub(super) fn is_feeding(&self) -> bool {
        self.has(FEEDS)
    }

    #[inline]
    pub(super) fn hesitation(&self) -> Nanos {
        if self.is_feeding() { HESITATION } else { 0 }
    }

    fn inside(&self) -> SpinMutexGuard<'_, Inside> {
        wait_until(|| self.inside.0.try_lock())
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
