//! The half of a run queue that anyone fills.
//!
//! Any thread or interrupt pushes at `tail` and takes at `head`, oldest first. Each claims its
//! positions by compare-and-swap, and only then touches their slots. A slot's state says whose turn
//! it is, as in Dmitry Vyukov's bounded queue: with `lap` the position rounded down to a multiple
//! of the capacity, `lap` means vacant and `lap + 1` full.
//!
//! Nobody waits for a thread that stalls between its claim and its store. A push that meets a
//! half-read slot reports a full queue, and a take that meets a half-written one a lost race; the
//! tasks behind that slot come out once its writer goes on.

use super::{
    Steal, Task,
    slot::{self, Slot, distance},
};
use crate::sync::{
    AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
    Padded, array_of, const_fn, spin_loop,
};
use core::mem::ManuallyDrop;

/// A first-in, first-out queue of up to `N` tasks, for any number of threads and interrupts.
///
/// `N` is a power of two, at least 2.
#[derive(Debug)]
#[repr(C)]
pub struct Inbox<const N: usize> {
    head: Padded<AtomicUsize>,
    tail: Padded<AtomicUsize>,
    slots: [Slot; N],
}

impl<const N: usize> Inbox<N> {
    const_fn! {
        /// An empty queue.
        pub fn new() -> Self {
            const { slot::check_capacity(N) };
            Self {
                head: Padded::new(AtomicUsize::new(0)),
                tail: Padded::new(AtomicUsize::new(0)),
                slots: array_of![Slot::new(); N],
            }
        }
    }

    /// Moves an unused queue to `lap`, a multiple of `N`, so that a test can cross the wrap.
    #[cfg(all(test, not(loom)))]
    pub(super) fn skip_to(&self, lap: usize) {
        let states = self.slots.iter().map(|slot| &slot.state);
        (states.chain([&*self.head, &*self.tail])).for_each(|word| word.store(lap, Relaxed));
    }

    /// The state of the slot at `position` while it waits to be filled.
    #[inline(always)]
    const fn vacant(position: usize) -> usize {
        position & !(N - 1)
    }

    /// Adds a task, or hands it back if there is no room.
    #[inline(always)]
    pub fn push(&self, task: Task) -> Result<(), Task> {
        self.push_with(task, || ())
    }

    /// Like `push`, and calls `claimed` between the compare-and-swap and the writing of the task.
    #[inline(always)]
    pub(super) fn push_with(&self, task: Task, claimed: impl FnOnce()) -> Result<(), Task> {
        let Some(position) = self.claim_vacancy() else {
            return Err(task);
        };
        claimed();
        let slot = slot::at(&self.slots, position);
        // SAFETY: we claimed this position, and its slot is vacant.
        unsafe { slot.write(task) };
        // Release: publishes the task. Pairs with the Acquire in `is_full`.
        slot.state.store(Self::vacant(position) + 1, Release);
        Ok(())
    }

    #[inline(always)]
    fn claim_vacancy(&self) -> Option<usize> {
        loop {
            let tail = self.tail.load(Relaxed);
            // Acquire: pairs with the Release in `vacate`, so we write after the last task was read.
            let state = slot::at(&self.slots, tail).state.load(Acquire);
            if state == Self::vacant(tail) && advance(&self.tail, tail, 1) {
                return Some(tail);
            }
            if distance(Self::vacant(tail), state) < 0 {
                return None;
            }
            spin_loop();
        }
    }

    /// Takes the oldest task.
    #[inline(always)]
    pub fn take(&self) -> Steal {
        self.take_many(|| 1, drop)
    }

    /// Runs the oldest task, if it can be had. This is `take`, with fewer copies and outcomes.
    #[inline(always)]
    pub(super) fn run_oldest(&self) -> bool {
        let head = self.head.load(Relaxed);
        let claimed = self.is_full(head) && advance(&self.head, head, 1);
        if claimed {
            // SAFETY: we claimed this position and saw it full, and the copy is not dropped.
            unsafe {
                let task = slot::at(&self.slots, head).task().cast::<ManuallyDrop<Task>>().read();
                self.vacate(head);
                Task::run_at(&raw const *task);
            }
        }
        claimed
    }

    /// Takes up to `limit` of the oldest tasks. Returns the first, and gives the others to `rest`,
    /// last first. Should `rest` panic, the queue stays full for good.
    #[inline(always)]
    pub(super) fn take_many(
        &self,
        limit: impl FnOnce() -> usize,
        mut rest: impl FnMut(Task),
    ) -> Steal {
        let head = self.head.load(Relaxed);
        if !self.is_full(head) {
            return if self.is_empty() { Steal::Empty } else { Steal::Lost };
        }
        let more =
            (1..limit()).take_while(|&offset| self.is_full(head.wrapping_add(offset))).count();
        if !advance(&self.head, head, 1 + more) {
            return Steal::Lost;
        }
        for offset in (1..more + 1).rev() {
            // SAFETY: we claimed these positions, and saw each of them full.
            rest(unsafe { self.read(head.wrapping_add(offset)) });
        }
        // SAFETY: as above.
        Steal::Taken(unsafe { self.read(head) })
    }

    #[inline(always)]
    fn is_full(&self, position: usize) -> bool {
        // Acquire: pairs with `push_with`, and brings the task.
        slot::at(&self.slots, position).state.load(Acquire) == Self::vacant(position) + 1
    }

    /// # Safety
    ///
    /// The caller has claimed `position`, has seen it full, and reads it once.
    #[inline(always)]
    unsafe fn read(&self, position: usize) -> Task {
        // SAFETY: the claim gives sole access to the task.
        let task = unsafe { slot::at(&self.slots, position).task().read() };
        self.vacate(position);
        task
    }

    #[inline(always)]
    fn vacate(&self, position: usize) {
        let next_lap = Self::vacant(position).wrapping_add(N);
        // Release: pairs with `claim_vacancy`.
        slot::at(&self.slots, position).state.store(next_lap, Release);
    }

    /// Whether the oldest task is completely written, so that it could be taken now.
    #[inline]
    pub fn is_ready(&self) -> bool {
        let head = self.head.load(Relaxed);
        // A state beyond "full" means that `head` is stale, and tasks may lie past it.
        let state = slot::at(&self.slots, head).state.load(Relaxed);
        distance(Self::vacant(head), state) > 0
    }

    /// The number of tasks, with those that are being written. It may be too high, never too low.
    #[inline]
    pub fn len(&self) -> usize {
        // Acquire: pairs with `advance`, so `tail` is no older than the last taker knew it to be.
        let head = self.head.load(Acquire);
        self.tail.load(Relaxed).wrapping_sub(head).min(N)
    }

    /// Whether [`len`](Self::len) is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Claims `count` positions at one end, if that is still at `from`.
#[inline(always)]
fn advance(end: &AtomicUsize, from: usize, count: usize) -> bool {
    // Release: pairs with `len`.
    (end.compare_exchange(from, from.wrapping_add(count), Release, Relaxed)).is_ok()
}

impl<const N: usize> Default for Inbox<N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize> Drop for Inbox<N> {
    fn drop(&mut self) {
        while let Steal::Taken(task) = self.take() {
            drop(task);
        }
    }
}
