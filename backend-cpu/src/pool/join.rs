//! Running two closures, perhaps at the same time.
//!
//! The caller keeps the second closure on its stack, pushes a task that points to it, and runs the
//! first. Usually it then pops that task again and calls the closure itself. If a thief was quicker,
//! the caller helps it until it has stored the result.

use super::{
    Spawner,
    context::Context,
    frame::{Frame, Waiting},
    job::{self, Payload},
    shared::Shared,
    thrift::as_thief,
};
use crate::trace::{Slice, Span};
use hairspring_core::{
    pool::{Mark, Task},
    prefetch,
};
use std::{
    cell::UnsafeCell,
    mem::{ManuallyDrop, MaybeUninit},
    panic,
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Release, SeqCst},
        fence,
    },
    thread,
};

/// How many cache lines of the waiter's stack a thief fetches at once.
const NEARBY: usize = 6;

impl Spawner {
    /// Runs `a` and `b`, on two threads if another is free, and returns both results.
    ///
    /// The calling thread runs `a`. While it waits for `b` it runs only what `b` waits for.
    ///
    /// ```
    /// use hairspring_cpu::pool::Pool;
    ///
    /// fn fib(pool: &Pool, n: u32) -> u32 {
    ///     if n < 2 {
    ///         return n;
    ///     }
    ///     let (a, b) = pool.join(|| fib(pool, n - 1), || fib(pool, n - 2));
    ///     a + b
    /// }
    /// assert_eq!(fib(&Pool::new()?, 20), 6765);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// The two cannot share anything mutably:
    ///
    /// ```compile_fail,E0499
    /// # let pool = hairspring_cpu::pool::Pool::new().unwrap();
    /// let mut count = 0;
    /// pool.join(|| count += 1, || count += 1);
    /// ```
    ///
    /// # Panics
    ///
    /// Both always run to their end. If either panics, so does this, with `a`'s panic if both do.
    #[inline]
    pub fn join<A, B: Send>(&self, a: impl FnOnce() -> A, b: impl FnOnce() -> B + Send) -> (A, B) {
        self.shared.join(a, |_stolen| b())
    }
}

impl Shared {
    /// Like [`Spawner::join`], and tells `b` whether it was stolen.
    #[inline(always)]
    pub(super) fn join<A, B: Send>(
        &self,
        a: impl FnOnce() -> A,
        b: impl FnOnce(bool) -> B + Send,
    ) -> (A, B) {
        Context::with(self, |context| match context {
            Some(context) if let Some(room) = context.worker.queue().room() => {
                // SAFETY: we have only just found the room.
                unsafe { fork(context, room, a, b) }
            }
            _ => self.join_slowly(context.is_some(), a, b),
        })
    }

    #[cold]
    #[inline(never)]
    fn join_slowly<A, B: Send>(
        &self,
        seated: bool,
        a: impl FnOnce() -> A,
        b: impl FnOnce(bool) -> B + Send,
    ) -> (A, B) {
        if seated {
            return both(job::catch(a), || b(false));
        }
        self.as_guest(|context| match context {
            // SAFETY: we have only just found the room.
            Some(context) if let Some(room) = context.worker.queue().room() => unsafe {
                fork(context, room, a, b)
            },
            _ => both(job::catch(a), || b(false)),
        })
    }
}

/// The second half of a join, on the stack of the thread that waits for it.
struct Half<F, B> {
    /// Taken by whoever gets the task.
    closure: UnsafeCell<ManuallyDrop<F>>,
    /// Written by a thief.
    result: UnsafeCell<MaybeUninit<thread::Result<B>>>,
    done: AtomicBool,
}

/// What a thief needs to run a half.
struct Ticket<'a, F, B> {
    half: *const Half<F, B>,
    parent: Option<&'a Frame>,
    waiter: usize,
}

// SAFETY: the closure moves to the thief and the result moves back; both are `Send`.
unsafe impl<F: Send, B: Send> Send for Ticket<'_, F, B> {}

impl<F: FnOnce(bool) -> B, B> Ticket<'_, F, B> {
    fn redeem(self) {
        let half = self.half;
        // The closure is there, and what it borrows is mostly just above. Fetched one after another,
        // each of those lines would cost a round trip to the waiter's core.
        (0..NEARBY)
            .for_each(|line| prefetch::to_read(half.wrapping_byte_add(line * prefetch::LINE)));
        as_thief(|| self.run());
    }

    #[inline(always)]
    fn run(self) {
        let half = self.half;
        // SAFETY: we keep the context only for this call, and it is this task's pool's.
        let context = unsafe { Context::innermost() }.expect("a thief has a seat");
        let waiting = Waiting { id: half.addr(), seat: self.waiter };
        // SAFETY: the half lives until `done`, and winning the task gave us its closure.
        let closure = unsafe { ManuallyDrop::take(&mut *(*half).closure.get()) };
        let frame = context.push_frame(waiting, self.parent);
        let span = Span::begin(context.trace);
        let result = context.working_for(frame, || job::catch(|| closure(true)));
        span.end(|| Slice::new("pool", "stolen half"));
        context.pop_frame(frame);
        // SAFETY: the waiter reads the result only after `done`, which is the last that we touch.
        unsafe {
            (*half).result.get().write(MaybeUninit::new(result));
            // Release: publishes the result. Pairs with the Acquire in `reclaim`.
            (*half).done.store(true, Release);
        }
        // Pairs with the fence of a waiter that prepares to sleep.
        fence(SeqCst);
        context.shared.wake_helper(self.waiter);
    }
}

/// # Safety
///
/// `mark` is the room in the context's run queue.
#[inline(always)]
unsafe fn fork<A, B: Send, F: FnOnce(bool) -> B + Send>(
    context: &Context<'_>,
    mark: Mark,
    a: impl FnOnce() -> A,
    b: F,
) -> (A, B) {
    let queue = context.worker.queue();
    let half = Half::<F, B> {
        closure: UnsafeCell::new(ManuallyDrop::new(b)),
        result: UnsafeCell::new(MaybeUninit::uninit()),
        done: AtomicBool::new(false),
    };
    let ticket = Ticket {
        half: &raw const half,
        parent: context.frame.get(),
        waiter: context.worker.seat(),
    };
    let label = Frame::half_label(ticket.parent);
    // SAFETY: there is room, and three words fit. We neither return nor unwind before we have
    // popped the task or seen it done.
    unsafe { queue.push_at(mark, label, Task::new_unchecked(move || ticket.redeem())) };
    context.announce(label);

    let a = job::catch(a);

    if queue.retract(mark) || reclaim(context, mark, (&raw const half).addr(), &half.done) {
        let b = ManuallyDrop::into_inner(half.closure.into_inner());
        both(a, || b(false))
    } else {
        // SAFETY: the thief wrote the result before it set `done`.
        let b = unsafe { half.result.into_inner().assume_init() };
        both(a, || b.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }
}

/// Gets back the task that was pushed at `mark`, or else waits until it is `done` and returns false.
#[cold]
fn reclaim(context: &Context<'_>, mark: Mark, id: usize, done: &AtomicBool) -> bool {
    let queue = context.worker.queue();
    // One that finds no room elsewhere runs at once, and may spawn another, and so on for ever.
    let mut first_ones = 0..queue.pushed_since(mark);
    while queue.pushed_since(mark) > 1
        && let Some(task) = queue.pop()
    {
        context.evict(task.label(), task.into_task(), first_ones.next().is_some());
    }
    if queue.retract(mark) {
        return true;
    }
    context.help(id, || done.load(Acquire));
    false
}

/// Runs `b` whatever became of `a`, then passes on the first panic.
#[inline(always)]
fn both<A, B>(a: thread::Result<A>, b: impl FnOnce() -> B) -> (A, B) {
    #[cold]
    fn fail<B>(first: Payload, b: impl FnOnce() -> B) -> ! {
        drop(job::catch(b).map_err(job::log_unseen));
        panic::resume_unwind(first)
    }
    match a {
        Ok(a) => (a, b()),
        Err(payload) => fail(payload, b),
    }
}
