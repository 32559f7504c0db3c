//! A host for tests and models: each recruit is a new thread, and nobody spins.

use super::*;
use crate::{Access, Mode, Rect};
#[cfg(loom)]
use loom::{
    sync::{Condvar, Mutex},
    thread,
};
use std::{boxed::Box, ops::Range, vec::Vec};
#[cfg(not(loom))]
use std::{
    sync::{Condvar, Mutex},
    thread,
};

pub(super) struct Rig<S: Storage + Sync + 'static> {
    pub(super) window: Window<Self>,
    /// Loom does not see this lock, so it orders nothing.
    recruits: std::sync::Mutex<Vec<thread::JoinHandle<()>>>,
    rings: Mutex<usize>,
    bell: Condvar,
}

impl<const N: usize, const B: usize, const A: usize, const S: usize> Rig<Fixed<N, B, A, S>> {
    pub(super) fn new(workers: usize) -> Box<Self> {
        Box::new(Self {
            window: Window::new(workers),
            recruits: Default::default(),
            rings: Mutex::new(0),
            bell: Condvar::new(),
        })
    }
}

impl<S: Storage + Sync> Rig<S> {
    /// Appends and publishes a closure, helping first if the window is full.
    pub(super) fn submit<A: Accesses + 'static, F>(
        &self,
        submitter: &mut Submitter,
        accesses: A,
        work: F,
    ) -> Seq
    where
        F: FnOnce(Turn<'_, Self>) -> Progress + Send + 'static,
    {
        self.submit_work(submitter, accesses, Closure(work, PhantomData))
    }

    pub(super) fn submit_work<W: Work<Self> + 'static>(
        &self,
        submitter: &mut Submitter,
        accesses: W::Accesses,
        work: W,
    ) -> Seq {
        let footprint = Footprint::new();
        while !submitter.has_room(self, footprint.bytes()) {
            self.wait(Goal::Before(submitter.relief()));
        }
        // SAFETY: each test has one submitter, there is room, and the work borrows nothing.
        let seq = unsafe { submitter.append(self, footprint, |_| (accesses, work)) };
        submitter.publish(self);
        seq
    }

    pub(super) fn wait(&self, goal: Goal) {
        while !help(self, 0, &mut Pace::default(), goal, |_| true) {
            doze(self, 0, goal);
        }
    }

    /// Waits until every attendant has left. A rig must not be dropped before.
    pub(super) fn join(&self) {
        let next = || self.recruits.lock().unwrap().pop();
        while let Some(recruit) = next() {
            recruit.join().unwrap();
        }
    }
}

// SAFETY: the window is a field of ours.
unsafe impl<S: Storage + Sync> Host for Rig<S> {
    type Storage = S;

    fn window(&self) -> &Window<Self> {
        &self.window
    }

    fn recruit(&self) {
        // SAFETY: `join` is called before the rig is dropped.
        let rig: &'static Self = unsafe { &*core::ptr::from_ref(self) };
        let recruit = thread::spawn(|| attend(rig, 1, &mut Pace::default(), |_| true));
        self.recruits.lock().unwrap().push(recruit);
    }

    /// It is resumed at once, so that any driver may take it next.
    fn turned_away(&self, entry: Seq) {
        // SAFETY: this is the call, and its only answer.
        unsafe { resume(self, entry) };
    }

    fn alerted(&self) {
        let mut rings = self.rings.lock().unwrap();
        *rings += 1;
        self.window.lower_alert();
        self.bell.notify_all();
    }

    fn sleep_unless(&self, awake: &dyn Fn() -> bool) {
        let rings = self.rings.lock().unwrap();
        let before = *rings;
        self.window.raise_alert();
        drop(rings);
        if !awake() {
            let mut rings = self.rings.lock().unwrap();
            while *rings == before {
                rings = self.bell.wait(rings).unwrap();
            }
        }
    }

    fn spin_time(&self) -> Nanos {
        0
    }

    fn now(&self) -> Nanos {
        0
    }

    fn yield_now(&self) {
        thread::yield_now();
    }
}

struct Closure<F, A>(F, PhantomData<A>);

impl<H: Host, A: Accesses, F: FnOnce(Turn<'_, H>) -> Progress + Send> Work<H> for Closure<F, A> {
    type Accesses = A;

    fn run(self, _: A, turn: Turn<'_, H>) -> Progress {
        self.0(turn)
    }
}

/// An access to some cells of a one-dimensional resource.
pub(super) fn cells(mode: Mode, cells: Range<usize>) -> Access {
    Access { resource: 0, rect: Rect::from(cells).to_3d(), mode }
}
