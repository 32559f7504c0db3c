//! A pool's owners, its workers' lives, and how they end.
//!
//! When the last owner goes, the pool is *closing*. Every worker stays until all work is done, for
//! tasks may still spawn tasks and wait for them. The last to run out of work finds the pool quiet
//! and makes it *closed*. Each worker empties the queues once more as it leaves, and whoever pushes
//! a task from then on also runs it: either the pusher sees that the pool is closed, or the closer,
//! who empties the queues once more, sees the task.

use super::{
    Builder, Spawner,
    builder::Threads,
    context::Context,
    job,
    shared::{Shared, Worker},
};
use crossbeam_utils::CachePadded;
use hairspring_core::pool::Label;
use std::{
    cell::Cell,
    fmt, io, mem,
    ops::Deref,
    ptr,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{
            AtomicU8, AtomicUsize,
            Ordering::{AcqRel, Acquire, Relaxed, SeqCst},
            fence,
        },
    },
    thread::{self, JoinHandle},
};

/// An owner of a pool of threads. It dereferences to a [`Spawner`], which has the ways to use it.
///
/// Clones share the threads. Dropping the last finishes all spawned work and joins them. If that
/// happens on one of the pool's threads, or in its `join`, `scope` or loop, the drop returns at once
/// and a new thread does it.
#[derive(Clone)]
pub struct Pool {
    /// A copy of the owner's, to save a load in each call.
    spawner: Spawner,
    _owner: Arc<Owner>,
}

impl Pool {
    /// A pool with the default settings of [`Builder`].
    ///
    /// # Errors
    ///
    /// If a thread cannot be started, or `HAIRSPRING_TRACE` names a file that cannot be written.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// Settings for a new pool.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A handle that can be kept in tasks, since it does not keep the threads alive.
    pub fn spawner(&self) -> Spawner {
        self.spawner.clone()
    }

    /// Starts the threads, each by giving its index and its body to `start`.
    pub(super) fn start(
        shared: Shared,
        start: impl Fn(usize, Box<dyn FnOnce() + Send>) -> io::Result<JoinHandle<()>>,
    ) -> io::Result<Self> {
        let shared = Arc::new(shared);
        let mut owner = Owner { shared: Arc::clone(&shared), threads: Vec::new() };
        for seat in 0..shared.threads {
            let theirs = Arc::clone(&shared);
            owner.threads.push(start(seat, Box::new(move || theirs.serve(seat)))?);
            shared.life.begin();
        }
        Ok(Self { spawner: Spawner { shared }, _owner: Arc::new(owner) })
    }
}

impl Deref for Pool {
    type Target = Spawner;

    #[inline(always)]
    fn deref(&self) -> &Spawner {
        &self.spawner
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.spawner).finish()
    }
}

struct Owner {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        let (shared, threads) = (Arc::clone(&self.shared), mem::take(&mut self.threads));
        if shared.process.is_forked() {
            // The threads are not here to be joined, and may have left the queues half changed.
            return mem::forget((shared, threads));
        }
        let is_inside =
            Context::find_seat(&shared, |_| true).is_some() || shared.blocking.is_current();
        let stage = if threads.is_empty() { CLOSED } else { CLOSING };
        shared.life.stage.store(stage, Relaxed);
        shared.scheduler.notify_all();
        shared.rest();
        let finish = move || {
            threads.into_iter().for_each(Threads::join);
            let finish_queued = || {
                // Pairs with a pusher's fence: see the top of the file.
                fence(SeqCst);
                shared.finish_if_closed();
            };
            // A lent thread may be waiting for one of them, and leaves its own behind when it goes.
            finish_queued();
            drop(shared.life.lenders.write());
            finish_queued();
            shared.blocking.close();
            shared.host().trace.inspect(|trace| trace.write());
        };
        if !is_inside {
            finish();
        } else if let Err(error) = thread::Builder::new().spawn(finish) {
            log::warn!("a pool's threads will end without being joined: {error}");
        }
    }
}

const OPEN: u8 = 0;
const CLOSING: u8 = 1;
const CLOSED: u8 = 2;

#[derive(Debug)]
pub(super) struct Life {
    /// Each change is followed by `notify_all`, whose fence orders it.
    stage: AtomicU8,
    /// What may yet spawn a task: the owners, as one; each blocking task; each of the pool's threads,
    /// but for one that has run out of work while the pool is closing.
    active: CachePadded<AtomicUsize>,
    /// Each lent thread holds a read lock.
    lenders: CachePadded<RwLock<()>>,
}

impl Life {
    pub(super) fn new() -> Self {
        Self {
            stage: AtomicU8::new(OPEN),
            active: AtomicUsize::new(1).into(),
            lenders: CachePadded::default(),
        }
    }

    /// Keeps the workers from leaving, until a call of [`Shared::rest`].
    pub(super) fn begin(&self) {
        self.active.fetch_add(1, Relaxed);
    }

    #[inline(always)]
    pub(super) fn is_closed(&self) -> bool {
        self.has_reached(CLOSED)
    }

    #[inline(always)]
    fn has_reached(&self, stage: u8) -> bool {
        self.stage.load(Relaxed) >= stage
    }
}

impl Shared {
    /// The life of one of the pool's own threads.
    fn serve(&self, seat: usize) {
        let life = &self.life;
        let worker = self.scheduler.worker(seat).expect("a thread's seat is its own");
        Context::enter(self, self.localise(worker), |Context { worker, .. }| {
            worker.run(|| life.has_reached(CLOSING));
            loop {
                while worker.run_one() {}
                self.rest();
                worker.wait(|| life.is_closed() || life.active.load(Relaxed) == 0);
                if life.is_closed() {
                    // A lent thread may be waiting for a task that lies behind the half of a join.
                    while worker.run_one() {}
                    return;
                }
                life.begin();
            }
        });
    }

    /// The life of a lent thread.
    pub(super) fn lend(&self, recalled: impl Fn() -> bool) -> io::Result<()> {
        self.process.check()?;
        if Context::find_seat(self, |_| true).is_some() {
            return Err(io::Error::other("this thread works for the pool already"));
        }
        let _loan = self.life.lenders.read().unwrap_or_else(PoisonError::into_inner);
        let worker = self.take_seat(self.threads..self.workers).ok_or_else(|| {
            io::Error::other("no seat is free for a lent thread: raise `Builder::lent_workers`")
        })?;
        Context::enter(self, self.localise(worker), |context| {
            let is_summoned = &self.host().desks[context.worker.seat()].is_summoned;
            // The worker asks again after a yes, and may then be told no.
            let is_recalled = Cell::new(false);
            let recalled = || {
                if is_summoned.load(Relaxed) {
                    is_summoned.swap(false, Acquire);
                }
                let ask = || job::catch(&recalled).map_err(job::log_unseen).unwrap_or(true);
                is_recalled.set(is_recalled.get() || ask());
                is_recalled.get()
            };
            (context.worker).run(|| self.life.is_closed() || recalled());
            // Another lent thread may be waiting for a task that lies behind the half of a join.
            while !is_recalled.get() && context.worker.run_one() {}
            while let Some(task) = context.worker.queue().pop() {
                debug_assert_eq!(task.label(), Label::DETACHED, "no wait's task is left");
                self.defer(task.into_task());
            }
        });
        Ok(())
    }

    fn localise<'a>(&self, worker: Worker<'a>) -> Worker<'a> {
        let mut partitions = (0..self.partitions).map(|index| self.partition(index));
        match partitions.find(|seats| seats.contains(&worker.seat())) {
            Some(seats) if self.partitions > 1 => worker.in_partition(seats),
            _ => worker,
        }
    }

    /// Gives up one count of `active`, and closes the pool if that leaves it quiet. If it was the
    /// last but tasks remain, the workers come back, and one of them will be the last again.
    pub(super) fn rest(&self) {
        // AcqRel: pairs with itself, so that the last to rest sees what all the others pushed.
        if self.life.active.fetch_sub(1, AcqRel) == 1 {
            if !self.scheduler.has_work() {
                self.life.stage.store(CLOSED, Relaxed);
            }
            self.scheduler.notify_all();
        }
    }

    /// Runs what is queued, if no worker ever will. The caller has fenced since its push.
    #[inline(always)]
    pub(super) fn finish_if_closed(&self) {
        if self.life.is_closed() {
            self.finish();
        }
    }

    #[cold]
    fn finish(&self) {
        thread_local! {
            /// The pool that this thread is emptying, further up its stack.
            static FINISHING: Cell<*const Shared> = const { Cell::new(ptr::null()) };
        }
        let outer = FINISHING.replace(self);
        if !ptr::eq(outer, self) {
            while let Some(task) = self.take_detached() {
                task.run();
            }
        }
        FINISHING.set(outer);
    }
}
