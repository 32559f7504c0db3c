//! The state that a pool's handles and threads share, and the ways that a task gets into it.
//!
//! The seats are, in order: the pool's own threads, lent threads, and *guests*, which are outside
//! threads for the length of one `join`, `scope` or `parallel_for`.

use super::{blocking::Blocking, context::Context, host::Host, lifecycle::Life, os::Process};
use crate::trace::{Slice, Span};
use crossbeam_utils::CachePadded;
use hairspring_core::pool::{self, Barrier, EventCount, Label, Seat, Steal, Task};
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    mem::ManuallyDrop,
    ops::Range,
    ptr,
    sync::atomic::{Ordering::SeqCst, fence},
};

/// The capacity of each half of a run queue.
pub(super) const SLOTS: usize = 256;

/// How deeply tasks that find the queues full may nest, before they are put on the heap instead.
const MAX_NESTING: usize = 16;

type Seats = Box<[Seat<SLOTS>]>;
pub(super) type Scheduler = pool::Scheduler<Host, Seats, SLOTS>;
pub(super) type Worker<'a> = pool::Worker<'a, Host, Seats, SLOTS>;

thread_local! {
    /// How many tasks on this thread's stack were run at once for want of room.
    static NESTING: Cell<usize> = const { Cell::new(0) };
}

#[derive(Debug)]
pub(super) struct Shared {
    pub(super) scheduler: Scheduler,
    /// Where threads sleep in `join` and `scope`.
    pub(super) helpers: CachePadded<EventCount>,
    /// The number of the pool's own threads.
    pub(super) threads: usize,
    /// That, and the number of seats for lent threads.
    pub(super) workers: usize,
    pub(super) partitions: usize,
    pub(super) barrier: Option<Barrier>,
    pub(super) process: Process,
    pub(super) life: Life,
    pub(super) blocking: Blocking,
}

impl Shared {
    #[inline(always)]
    pub(super) fn host(&self) -> &Host {
        self.scheduler.platform()
    }

    /// The seats of a partition.
    pub(super) fn partition(&self, index: usize) -> Range<usize> {
        let start = |index| index * self.workers / self.partitions;
        start(index)..start(index + 1)
    }

    /// Takes the first of `seats` that is free.
    #[inline]
    pub(super) fn take_seat(&self, mut seats: Range<usize>) -> Option<Worker<'_>> {
        seats.find_map(|seat| self.scheduler.worker(seat))
    }

    /// Runs `body` in a guest's seat; or with none, if all are taken or the process has forked.
    #[inline(never)]
    pub(super) fn as_guest<'a, R>(&'a self, body: impl FnOnce(Option<&Context<'a>>) -> R) -> R {
        let guests = self.workers..self.host().desks.len();
        let span = Span::begin(self.host().trace);
        let result = match self.take_seat(guests).filter(|_| !self.process.is_forked()) {
            Some(worker) => Context::enter(self, worker, |context| body(Some(context))),
            None => body(None),
        };
        span.end(|| Slice::new("pool", "join, scope or loop"));
        result
    }

    /// Queues a detached task at one of `seats`, or else runs it at once.
    #[inline(always)]
    pub(super) fn inject(&self, seats: Range<usize>, task: Task) {
        if self.process.is_forked() {
            return run_in_child(task);
        }
        let home = seats.start + home_among(seats.len());
        let pushed = if seats.is_empty() {
            (self.host().line.try_push(task)).map(|()| fence(SeqCst))
        } else {
            self.scheduler.push(home, task)
        };
        match pushed {
            Ok(()) => self.finish_if_closed(),
            Err(task) => self.inject_elsewhere(home, task),
        }
    }

    #[inline(never)]
    fn inject_elsewhere(&self, full: usize, mut task: Task) {
        if self.workers > 1 {
            let next = if full + 1 < self.workers { full + 1 } else { 0 };
            match self.scheduler.push(next, task) {
                Ok(()) => return self.finish_if_closed(),
                Err(refused) => task = refused,
            }
        }
        if let Err(task) = run_nested(task, Task::run) {
            self.defer(task);
        }
    }

    /// Puts a detached task at the back of the line.
    #[inline]
    pub(super) fn defer(&self, task: Task) {
        if self.process.is_forked() {
            return run_in_child(task);
        }
        self.host().line.push(task);
        self.announce_backlog();
        self.finish_if_closed();
    }

    /// Queues a task of a scope from a thread that cannot keep it.
    pub(super) fn stray(&self, label: Label, task: Task) {
        self.host().strays.push(label, task);
        self.announce_backlog();
        self.wake_helpers(label);
    }

    #[inline]
    fn announce_backlog(&self) {
        // Pairs with the fence of a thread that prepares to sleep, or that closes the pool.
        fence(SeqCst);
        self.scheduler.notify(0);
    }

    /// Takes a detached task, which needs no seat to run in.
    pub(super) fn take_detached(&self) -> Option<Task> {
        loop {
            match self.scheduler.steal(|label| label == Label::DETACHED) {
                Steal::Taken(task) => return Some(task),
                Steal::Empty => return self.host().line.take(),
                Steal::Lost => std::thread::yield_now(),
            }
        }
    }
}

/// Runs a detached task in the child of a `fork`, where the pool's queues may be half changed. One
/// that is nested too deeply waits until the task that gave it has returned.
#[cold]
fn run_in_child(task: Task) {
    thread_local! {
        static DEPTH: Cell<usize> = const { Cell::new(0) };
        /// It has no destructor, so that the destructors of other thread-locals may spawn.
        static LATE: RefCell<ManuallyDrop<VecDeque<Task>>> =
            const { RefCell::new(ManuallyDrop::new(VecDeque::new())) };
    }
    let depth = DEPTH.get();
    if depth == MAX_NESTING {
        return LATE.with_borrow_mut(|late| late.push_back(task));
    }
    DEPTH.set(depth + 1);
    task.run();
    while let Some(task) = LATE.with_borrow_mut(|late| late.pop_front()) {
        task.run();
    }
    DEPTH.set(depth);
}

/// A number below `count` that is the same for each call on one thread, and scattered between threads.
#[inline(always)]
fn home_among(count: usize) -> usize {
    let address = NESTING.with(|nesting| ptr::from_ref(nesting).addr()) as u64;
    let hash = address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    ((hash * count as u64) >> 32) as usize
}

/// Runs `work`, which must not unwind, inside the task that made it; unless a chain of tasks that
/// each spawn the next would overflow the stack that way.
#[inline]
pub(super) fn run_nested<T>(work: T, run: impl FnOnce(T)) -> Result<(), T> {
    let nesting = NESTING.get();
    if nesting == MAX_NESTING {
        return Err(work);
    }
    NESTING.set(nesting + 1);
    run(work);
    NESTING.set(nesting);
    Ok(())
}
