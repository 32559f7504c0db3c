//! Giving a pool tasks that nobody waits for, and giving it threads.

use super::{blocking::Blocking, context::Context, job, shared::Shared};
use crate::trace::{Slice, Trace, traced};
use hairspring_core::pool::{Barrier, Label, Platform};
use std::{
    cell::Cell,
    fmt, hint, io, iter,
    sync::{
        Arc,
        atomic::Ordering::{Relaxed, Release},
    },
    time::{Duration, Instant},
};

/// A handle to a [`Pool`](super::Pool) that does not keep its threads alive.
///
/// Once they are gone, and in the child of a `fork`, each task runs on the thread that gives it.
#[derive(Clone)]
pub struct Spawner {
    pub(super) shared: Arc<Shared>,
}

impl Spawner {
    /// Queues a task, from any thread. If the queues that it tries are full, it runs the task at
    /// once. A closure of up to 48 bytes needs no allocation. A panic is logged.
    ///
    /// A worker runs its own newest task first; to let others go ahead, use [`defer`](Self::defer).
    ///
    /// The task may outlive the caller, so it cannot borrow; see [`scope`](Self::scope).
    ///
    /// ```compile_fail,E0373
    /// # let pool = hairspring_cpu::pool::Pool::new().unwrap();
    /// let local = 1;
    /// pool.spawn(|| assert_eq!(local, 1));
    /// ```
    #[inline]
    pub fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        let shared = &*self.shared;
        let task = job::detached(task);
        Context::with(shared, |context| match context {
            Some(Context { worker, frame, .. })
                if worker.seat() < shared.workers
                    && frame.get().is_none()
                    && let Some(room) = worker.queue().room()
                    && !shared.process.is_forked()
                    && !shared.life.is_closed() =>
            {
                // SAFETY: there is room.
                unsafe { worker.queue().push_at(room, Label::DETACHED, task) };
                shared.scheduler.notify(worker.seat());
                shared.finish_if_closed();
            }
            _ => shared.inject(0..shared.workers, task),
        });
    }

    /// Like [`spawn`](Self::spawn), with a hint that a worker of one
    /// [partition](super::Builder::partitions) should take the task. Others may, if they are idle.
    ///
    /// # Panics
    ///
    /// If there is no such partition.
    pub fn spawn_in(&self, partition: usize, task: impl FnOnce() + Send + 'static) {
        let shared = &self.shared;
        let count = shared.partitions;
        assert!(partition < count, "there is no partition {partition} in a pool of {count}");
        shared.inject(shared.partition(partition), job::detached(task));
    }

    /// Queues a task behind those that are waiting. While the pool lives it never runs on the spot:
    /// past 256 deferred tasks they are kept on the heap, without limit.
    #[inline]
    pub fn defer(&self, task: impl FnOnce() + Send + 'static) {
        self.shared.defer(job::detached(task));
    }

    /// Runs a task that mostly sleeps, such as one that writes a file, on a thread that is not a
    /// worker. Up to 512 such threads are started as needed, and each exits after an idle second.
    ///
    /// # Errors
    ///
    /// If a thread cannot be started, the pool is gone, or the process has forked. The task is dropped.
    pub fn spawn_blocking(&self, task: impl FnOnce() + Send + 'static) -> io::Result<()> {
        Blocking::spawn(&self.shared, job::detached(task))
    }

    /// Runs up to `budget` waiting tasks on the calling thread, and returns how many it ran. It
    /// never waits for one. This is how a pool with no workers is driven.
    ///
    /// ```
    /// let pool = hairspring_cpu::pool::Pool::builder().workers(0).build()?;
    /// (0..3).for_each(|i| pool.spawn(move || println!("task {i}")));
    /// assert_eq!(pool.poll(2), 2);
    /// assert_eq!(pool.poll(2), 1);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn poll(&self, budget: usize) -> usize {
        if self.is_forked() {
            return 0;
        }
        let tasks = iter::from_fn(|| self.shared.take_detached()).take(budget);
        tasks.fold(0, |count, task| {
            traced(self.trace(), || Slice::new("pool", "polled task"), || task.run());
            count + 1
        })
    }

    /// Makes the calling thread a worker, until `recalled` says so or the pool is gone.
    ///
    /// `recalled` is asked between tasks. After making it true, call
    /// [`wake_workers`](Self::wake_workers), as the thread may be asleep.
    ///
    /// # Errors
    ///
    /// If no [seat for a lent thread](super::Builder::lent_workers) is free, the caller works for
    /// this pool already, or the process has forked.
    pub fn lend(&self, recalled: impl Fn() -> bool) -> io::Result<()> {
        self.shared.lend(recalled)
    }

    /// Wakes every sleeping worker, so that a lent one notices that it has been recalled.
    pub fn wake_workers(&self) {
        if !self.is_forked() {
            let lent = &self.shared.host().desks[self.shared.threads..self.shared.workers];
            lent.iter().for_each(|desk| _ = desk.is_summoned.swap(true, Release));
            self.shared.scheduler.notify_all();
        }
    }

    /// The calling thread's index, below [`workers`](Self::workers), if it is a worker of this pool.
    #[inline]
    pub fn current_worker(&self) -> Option<usize> {
        Context::find_seat(&self.shared, |seat| seat < self.shared.workers)
    }

    /// Whether a task is waiting that the calling worker could run, so that a long task should
    /// [`defer`](Self::defer) the rest of its work. It also should if its thread may have been
    /// [recalled](Self::lend).
    ///
    /// It takes a few loads: it looks at the deferred tasks, the caller's own queue, and one other
    /// thread's, a different one each time.
    #[inline]
    pub fn has_waiting_work(&self) -> bool {
        self.has_work_besides(0)
    }

    /// As [`has_waiting_work`](Self::has_waiting_work), but this many deferred tasks do not count.
    #[doc(hidden)]
    #[inline]
    pub fn has_work_besides(&self, deferred: usize) -> bool {
        thread_local! {
            static TURN: Cell<usize> = const { Cell::new(0) };
        }
        let scheduler = &self.shared.scheduler;
        let desks = &self.shared.host().desks;
        let other = Some(TURN.get() + 1).filter(|&next| next < desks.len()).unwrap_or(0);
        TURN.set(other);
        let host = self.shared.host();
        (host.has_backlog() && (deferred == 0 || host.line.len() + host.strays.len() > deferred))
            || scheduler.has_work_at(other)
            || self.current_worker().is_some_and(|seat| {
                scheduler.has_work_at(seat) || desks[seat].is_summoned.load(Relaxed)
            })
    }

    /// The number of workers: the pool's own threads, and the seats for lent ones.
    #[inline]
    pub fn workers(&self) -> usize {
        self.shared.workers
    }

    /// About how many [deferred](Self::defer) tasks are waiting.
    #[doc(hidden)]
    pub fn deferred(&self) -> usize {
        self.shared.host().line.len()
    }

    /// The way to fence every thread of the process, if the system has one.
    #[doc(hidden)]
    pub fn barrier(&self) -> Option<Barrier> {
        self.shared.barrier
    }

    /// How long a thread with nothing to do looks for work before it sleeps.
    #[inline]
    #[doc(hidden)]
    pub fn spin_time(&self) -> Duration {
        self.shared.host().spin_time
    }

    /// Spins until `is_done`, for at most `time`, unless tasks are waiting for a worker or none could
    /// run meanwhile. It never yields: a worker that got its core would keep that for as long.
    #[doc(hidden)]
    pub fn linger(&self, time: Duration, is_done: impl Fn() -> bool) {
        let has_others = self.workers() > usize::from(self.current_worker().is_some());
        if has_others && !self.shared.host().has_one_core && !self.has_waiting_work() {
            let end = Instant::now() + time.min(self.spin_time());
            while !is_done() && Instant::now() < end {
                hint::spin_loop();
            }
        }
    }

    /// Whether this process is the child of a `fork` since the pool was built, and so has no workers.
    #[inline]
    #[doc(hidden)]
    pub fn is_forked(&self) -> bool {
        self.shared.process.is_forked()
    }

    pub(crate) fn trace(&self) -> Option<&'static Trace> {
        self.shared.host().trace
    }
}

impl fmt::Debug for Spawner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Spawner").field("workers", &self.workers())).finish_non_exhaustive()
    }
}
