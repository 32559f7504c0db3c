//! Taking the engine, and doing what is due as it is given back.

use super::{FEEDS, FRESH, HAS_COLLIDED, Inside, PREFERS_DEVICE, WAITING};
use crate::{
    engine::{Due, Engine},
    name::Name,
    plan::{Grave, Origin},
    queue::{Shared, shared::driving},
};
use hairspring_core::window::{self, Host};
use spin::mutex::SpinMutexGuard;
use std::{
    cell::Cell,
    hint::spin_loop,
    mem,
    ops::{Deref, DerefMut},
    ptr,
    sync::{Arc, atomic::Ordering},
};

thread_local! {
    /// The queue whose value this thread is dropping. What that drops in turn waits for the same
    /// loop, or the stack would grow with each.
    static DISPOSING: Cell<*const Shared> = const { Cell::new(ptr::null()) };
}

/// The engine, locked. It is given back by one of the methods that take it by value.
#[must_use]
pub(in crate::queue) struct Held<'a> {
    queue: &'a Shared,
    pub(super) inside: SpinMutexGuard<'a, Inside>,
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
    #[inline(always)]
    fn new(queue: &'a Shared, inside: SpinMutexGuard<'a, Inside>) -> Self {
        let mut held = Self { queue, inside };
        if !queue.link.is_active() {
            held.activate();
        }
        held
    }

    #[cold]
    fn activate(&mut self) {
        let Shared { link, counts, .. } = self.queue;
        // SAFETY: a queue's checks keep other queues' resources out, and it has one engine.
        let new = || Box::new(unsafe { Engine::new(Arc::clone(&link.fleet), Arc::clone(counts)) });
        self.inside.engine.get_or_insert_with(new).open();
        link.is_active.store(true, Ordering::Relaxed);
        self.queue.bury_scrap();
    }

    /// Tells the queue of the devices' faults.
    #[inline]
    pub(in crate::queue) fn report(&mut self) {
        if !self.failures.is_empty() {
            let queue = self.queue;
            self.failures.drain(..).for_each(|failure| queue.add_failure(failure));
        }
    }

    /// Says whether anything has finished.
    pub(in crate::queue) fn advance(&mut self) -> bool {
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

    pub(super) fn destroy(&mut self, grave: Grave) {
        let origin = Origin { name: Name::or_caller(Some("drop")), seq: grave.0 };
        self.planner.destroy(origin, grave);
    }

    /// Whether giving it back drops the values that are due.
    pub(in crate::queue) fn may_drop(&self) -> bool {
        !ptr::eq(DISPOSING.get(), self.queue)
    }

    /// Gives it back, for a thread that goes on driving or polling.
    #[inline(always)]
    pub(in crate::queue) fn pause(self) {
        if self.may_have_due() { self.pause_and_do_what_is_due() } else { self.unlock() }
    }

    #[inline(always)]
    fn unlock(self) {
        let (engine, shown) = (&*self, &self.queue.link.state);
        let flags = [
            (FRESH, engine.has_fresh()),
            (WAITING, engine.is_waiting()),
            (FEEDS, engine.is_feeding),
            (PREFERS_DEVICE, engine.prefers_device()),
        ];
        let state = flags.into_iter().map(|(flag, is_set)| flag * u8::from(is_set)).sum();
        if shown.load(Ordering::Relaxed) != state {
            shown.store(state, Ordering::Relaxed);
        }
    }

    #[inline(never)]
    fn pause_and_do_what_is_due(mut self) {
        let queue = self.queue;
        loop {
            self.report();
            let may_drop = self.may_drop();
            let due = self.take_due(may_drop);
            self.unlock();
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
    pub(in crate::queue) fn leave(mut self) {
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
    #[inline(always)]
    pub(super) fn try_engine(&self) -> Option<Held<'_>> {
        self.link.inside.0.try_lock().map(|inside| Held::new(self, inside))
    }

    #[inline(always)]
    pub(in crate::queue) fn engine(&self) -> Held<'_> {
        self.try_engine().unwrap_or_else(|| self.contend())
    }

    /// The holder is most likely inside a launch, which is over sooner than a sleep.
    #[cold]
    fn contend(&self) -> Held<'_> {
        HAS_COLLIDED.set(true);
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
    pub(in crate::queue) fn reset_link(&self) {
        if self.link.is_active() {
            self.deactivate();
        } else if self.link.has(FEEDS) {
            // Queues that follow one another tend to be alike.
            self.link.state.fetch_and(!FEEDS, Ordering::Relaxed);
        }
    }

    /// Frozen data that the last queue read may still be on its way out. Whatever is in the inbox
    /// keeps the link active, and under its lock [`destroy`](Self::destroy) adds nothing otherwise.
    fn deactivate(&self) {
        let mut inside = self.link.inside();
        // A new queue finds out for itself that a device is lost, and so is told.
        let mut lost = inside.engine.take_if(|engine| !engine.planner.losses.is_empty());
        if lost.is_some() {
            self.link.state.store(0, Ordering::Relaxed);
        }
        let mut inbox = self.link.inbox();
        while let Some(Due::Drop(grave)) = lost.as_mut().and_then(|lost| lost.take_due(true)) {
            inbox.push(grave);
        }
        self.link.is_active.store(false, Ordering::Relaxed);
        let has_mail = !inbox.is_empty();
        drop((inbox, inside));
        if has_mail {
            self.stir();
            self.engine().leave();
        }
    }
}
