//! The half of a run queue that its owner fills.
//!
//! The owner pushes and pops at `tail`; any thread steals at `head`. This is the deque of Chase and
//! Lev ("Dynamic Circular Work-Stealing Deque", 2005) in a fixed ring, with two changes.
//!
//! **A thief claims a slot before it reads it.** It moves `head`, copies the task, then marks the
//! slot vacant. The owner fills only vacant slots, so a stalled thief can make the deque look full
//! early, but blocks nobody.
//!
//! **Far from `head`, the owner does not fence.** A pop stores `tail` and loads `head`; a steal
//! loads `head`, then `tail`. Without a fence on each side, both could take the same task. Given a
//! [`Barrier`], the owner leaves its fence out when it sees `head` at least `MARGIN` away. Thieves
//! in turn stay below `open`, which is `MARGIN` past a value of `head` that the owner cannot miss:
//!
//! - either the owner has seen it, and stored `open` itself, as it does on each push and pop;
//! - or the owner is busy in a task, and a thief that had seen it went through the heavy barrier.
//!
//! An unfenced pop of position `p` saw `head <= p - MARGIN`. So it came before any such event that
//! opens `p`, and the thief who wants `p` sees the lowered `tail`. Likewise for an unfenced push:
//! nobody can take all the tasks ahead of it without seeing it, so the deque never looks empty to a
//! worker on its way to sleep.
//!
//! A deque split into a private and a public part is as fast, but there a long task keeps the
//! private part from idle workers, and tasks that wait for each other hang.

use super::{
    Barrier, Steal, Task,
    slot::{self, Slot, distance},
};
use crate::{
    prefetch,
    sync::{
        AtomicBool, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release, SeqCst},
        Padded, array_of, const_fn, fence,
    },
};
use core::{cell::Cell, marker::PhantomData, mem::ManuallyDrop};

/// How many of the oldest tasks can be stolen with no word from the owner.
const MARGIN: usize = if cfg!(loom) { 1 } else { 4 };

/// The state of a slot that the owner may fill. Any other state is the label of the task in it.
const VACANT: usize = 0;

/// What a task belongs to, readable without claiming the task, so that a thread can choose its work.
///
/// Bit 0 says that the task is stolen alone, bit 1 that it belongs to nothing, and the rest is the
/// address of its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(usize);

impl Label {
    /// A task that nobody waits for.
    pub const DETACHED: Self = Self(0b10);

    /// One of a group of like tasks, which thieves take in batches. `group` is a multiple of four.
    #[inline(always)]
    pub const fn member(group: core::num::NonZeroUsize) -> Self {
        Self(group.get())
    }

    /// A task that thieves take alone, such as half of a recursion. `group` is a multiple of four,
    /// or zero for none.
    #[inline(always)]
    pub const fn single(group: usize) -> Self {
        Self(group | 1)
    }

    /// The task's group, or zero.
    #[inline(always)]
    pub const fn group(self) -> usize {
        self.0 & !0b11
    }

    pub(super) const fn is_single(self) -> bool {
        self.0 & 1 != 0
    }
}

/// A position at the owner's end, to tell later what has been pushed since.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

/// What the owner writes and thieves read.
#[derive(Debug)]
struct OwnersEnd {
    /// The position of the next push. Every store is `Release`, and pairs with the `Acquire` in
    /// `oldest` to publish the tasks below it.
    tail: AtomicUsize,
    /// The first position that thieves may not take. A thief stores it too, after the heavy
    /// barrier; stores may race, since any value that was ever valid stays so.
    open: AtomicUsize,
}

#[derive(Debug)]
pub(super) struct Deque<const N: usize> {
    /// The position of the oldest task. Advanced by thieves, and by the owner for the last task.
    /// Thieves load it with `Acquire`, which pairs with `claim`, so that they load `tail` after it.
    head: Padded<AtomicUsize>,
    end: Padded<OwnersEnd>,
    owned: Padded<AtomicBool>,
    slots: [Slot; N],
}

impl<const N: usize> Deque<N> {
    const_fn! {
        pub(super) fn new() -> Self {
            const { if N > 0 { slot::check_capacity(N) } };
            Self {
                head: Padded::new(AtomicUsize::new(0)),
                end: Padded::new(OwnersEnd {
                    tail: AtomicUsize::new(0),
                    open: AtomicUsize::new(0),
                }),
                owned: Padded::new(AtomicBool::new(false)),
                slots: array_of![Slot::new(); N],
            }
        }
    }

    /// Moves an unused deque to `position`, so that a test can cross the wrap.
    #[cfg(all(test, not(loom)))]
    pub(super) fn skip_to(&self, position: usize) {
        self.head.store(position, Relaxed);
        self.end.tail.store(position, Relaxed);
    }

    /// Takes the owner's end, if it is free.
    ///
    /// # Safety
    ///
    /// If `barrier` is given, every thief of this deque gives it too.
    #[inline]
    pub(super) unsafe fn owner(&self, barrier: Option<Barrier>) -> Option<Owner<'_, N>> {
        // Acquire: pairs with the Release in `Owner::drop`, to carry on where the last owner left.
        let taken = self.owned.load(Relaxed) || self.owned.swap(true, Acquire);
        (!taken).then(|| Owner { deque: self, barrier, not_sync: PhantomData })
    }

    /// Never too low, but for a task that the owner is popping.
    #[inline]
    pub(super) fn len(&self) -> usize {
        if N == 0 {
            return 0;
        }
        // Acquire: pairs with `claim`, so `tail` is no older than the last thief saw it.
        let head = self.head.load(Acquire);
        distance(head, self.end.tail.load(Relaxed)).max(0) as usize
    }

    /// The label of the task at `head`. Out of date unless `head` has not moved since.
    #[inline]
    fn oldest(&self, head: usize) -> Option<Label> {
        (distance(head, self.end.tail.load(Acquire)) > 0)
            .then(|| Label(slot::at(&self.slots, head).state.load(Acquire)))
    }

    /// Whether the oldest task seems to be `wanted`.
    #[inline]
    pub(super) fn offers(&self, wanted: impl Fn(Label) -> bool) -> bool {
        self.oldest(self.head.load(Acquire)).is_some_and(wanted)
    }

    /// Takes the oldest task, if it is `wanted`. `wanted` may be shown stale labels, but last of
    /// all the true label of the task that is taken.
    #[inline]
    pub(super) fn steal(
        &self,
        barrier: Option<Barrier>,
        mut wanted: impl FnMut(Label) -> bool,
    ) -> Steal {
        if N == 0 {
            return Steal::Empty;
        }
        let head = self.head.load(Acquire);
        let slot = slot::at(&self.slots, head);
        // These hints let the cache misses of a steal overlap.
        prefetch::to_read(slot);
        if !self.oldest(head).is_some_and(&mut wanted) {
            return Steal::Empty;
        }
        prefetch::to_write(&raw const *self.head);
        prefetch::to_write(slot);
        // If `head` has moved on, the claim will fail whatever we see.
        if let Some(barrier) = barrier
            && !self.is_open(head)
            && barrier.heavy_unless(|| self.is_open(head) || self.head.load(Relaxed) != head)
        {
            self.end.open.store(head.wrapping_add(MARGIN), Release);
        }
        // Pairs with the fence in `settle`: either the owner sees `head` as we loaded it,
        // and competes for that task in `claim`, or we see that it has lowered `tail`.
        fence(SeqCst);
        if !(self.oldest(head).is_some_and(wanted) && self.claim(head)) {
            return Steal::Lost;
        }
        // SAFETY: we claimed this position, and the owner leaves the slot alone until it is vacant.
        let task = unsafe { slot.task().read() };
        // Release: pairs with the Acquire in `room`, so the next task is written after our read.
        slot.state.store(VACANT, Release);
        Steal::Taken(task)
    }

    #[inline]
    fn is_open(&self, position: usize) -> bool {
        // Acquire: pairs with both stores of `open`, to see `tail` as it was by then.
        let ahead = self.end.open.load(Acquire).wrapping_sub(position);
        (1..=MARGIN).contains(&ahead)
    }

    /// How many tasks can be stolen in a row without waiting for the owner.
    pub(super) fn batch_limit(barrier: Option<Barrier>) -> usize {
        if barrier.is_some() { MARGIN } else { N }
    }

    /// The owner's bid for the newest task, which is at `last`.
    #[inline(always)]
    fn win(&self, barrier: Option<Barrier>, last: usize) -> bool {
        let mut older = distance(self.head.load(Relaxed), last);
        if older > 0 {
            self.end.tail.store(last, Release);
            older = self.settle(barrier, last, MARGIN);
            if older > 0 {
                return true;
            }
            self.end.tail.store(last.wrapping_add(1), Release);
        }
        // If the deque is now empty the next push goes here, and a thief wrote it last.
        prefetch::to_read(slot::at(&self.slots, last.wrapping_add(1)));
        older == 0 && self.claim(last)
    }

    /// Orders the owner's store of `tail` before its later loads, as far as thieves could tell.
    /// Returns how many tasks are older than `position`; from `far` up, no fence is needed.
    #[inline(always)]
    fn settle(&self, barrier: Option<Barrier>, position: usize, far: usize) -> isize {
        if let Some(barrier) = barrier {
            barrier.light();
            let head = self.head.load(Relaxed);
            // Release: pairs with `is_open`.
            self.end.open.store(head.wrapping_add(MARGIN), Release);
            let older = distance(head, position);
            if older >= far.cast_signed() {
                return older;
            }
        }
        // Pairs with the fences in `steal` and `EventCount::prepare`.
        fence(SeqCst);
        distance(self.head.load(Relaxed), position)
    }

    #[inline]
    fn claim(&self, head: usize) -> bool {
        // SeqCst: it has a place among the fences of `steal` and `settle`, so the owner cannot miss
        // a claim that a thief has seen before its own fence.
        self.head.compare_exchange(head, head.wrapping_add(1), SeqCst, Relaxed).is_ok()
    }
}

impl<const N: usize> Drop for Deque<N> {
    fn drop(&mut self) {
        while let Steal::Taken(task) = self.steal(None, |_| true) {
            drop(task);
        }
    }
}

/// The right to push and pop at the owner's end of a run queue, newest first.
///
/// It stays with one thread, and out of reach of that thread's interrupts:
///
/// ```compile_fail,E0277
/// fn shared<T: Sync>() {}
/// shared::<hairspring_core::pool::Owner<'static, 4>>();
/// ```
#[derive(Debug)]
pub struct Owner<'a, const N: usize> {
    deque: &'a Deque<N>,
    barrier: Option<Barrier>,
    not_sync: PhantomData<Cell<()>>,
}

impl<const N: usize> Owner<'_, N> {
    /// Pushes a task, or hands it back if there is no room.
    ///
    /// An [`EventCount`](super::EventCount) may be notified next with no fence.
    #[inline(always)]
    pub fn push(&self, label: Label, task: Task) -> Result<(), Task> {
        let Some(room) = self.room() else {
            return Err(task);
        };
        // SAFETY: we have only just found the room.
        unsafe { self.push_at(room, label, task) };
        Ok(())
    }

    /// Where the next push goes, if it will succeed.
    #[inline(always)]
    pub fn room(&self) -> Option<Mark> {
        let mark = self.mark();
        // Acquire: pairs with the store of `VACANT` in `steal`.
        (N > 0 && slot::at(&self.deque.slots, mark.0).state.load(Acquire) == VACANT).then_some(mark)
    }

    /// Pushes a task with no way back, which lets the compiler build it in its slot.
    ///
    /// # Safety
    ///
    /// `room` is what [`room`](Self::room) gave, with no push or pop since.
    #[inline(always)]
    pub unsafe fn push_at(&self, room: Mark, label: Label, task: Task) {
        let (deque, Mark(tail)) = (self.deque, room);
        let slot = slot::at(&deque.slots, tail);
        // SAFETY: the slot is vacant, so no thief touches it, and we are the only owner.
        unsafe { slot.write(task) };
        // Release: pairs with `oldest`, so that even a stale label names a group that exists.
        slot.state.store(label.0, Release);
        deque.end.tail.store(tail.wrapping_add(1), Release);
        deque.settle(self.barrier, tail, MARGIN + 1);
    }

    /// Pops the newest task, unless thieves have taken them all.
    #[inline(always)]
    pub fn pop(&self) -> Option<Popped<'_>> {
        self.pop_if(|_| true)
    }

    /// Pops the newest task, if it is `wanted`.
    #[inline(always)]
    pub fn pop_if(&self, wanted: impl FnOnce(Label) -> bool) -> Option<Popped<'_>> {
        if N == 0 {
            return None;
        }
        let deque = self.deque;
        let last = self.mark().0.wrapping_sub(1);
        let slot = slot::at(&deque.slots, last);
        let label = Label(slot.state.load(Relaxed));
        (label.0 != VACANT && wanted(label) && deque.win(self.barrier, last)).then(|| Popped {
            slot,
            label,
            not_send: PhantomData,
        })
    }

    /// Takes back the task that was pushed at `mark`, if it is the newest and has not been stolen.
    /// It is neither run nor dropped: this is for a caller who knows what it holds.
    #[inline(always)]
    pub fn retract(&self, mark: Mark) -> bool {
        let deque = self.deque;
        let won = self.pushed_since(mark) == 1 && deque.win(self.barrier, mark.0);
        if won {
            slot::at(&deque.slots, mark.0).state.store(VACANT, Relaxed);
        }
        won
    }

    /// Where the next push goes.
    #[inline(always)]
    pub fn mark(&self) -> Mark {
        Mark(self.deque.end.tail.load(Relaxed))
    }

    /// Never less than the number of tasks that were pushed after `mark` and are still here.
    #[inline(always)]
    pub fn pushed_since(&self, mark: Mark) -> isize {
        distance(mark.0, self.mark().0)
    }

    /// How many of the next `limit` pushes are sure to find room.
    pub(super) fn capacity(&self, limit: usize) -> usize {
        let tail = self.mark().0;
        let state = |offset| &slot::at(&self.deque.slots, tail.wrapping_add(offset)).state;
        (0..limit.min(N)).take_while(|&offset| state(offset).load(Relaxed) == VACANT).count()
    }
}

impl<const N: usize> Drop for Owner<'_, N> {
    fn drop(&mut self) {
        // Release: pairs with the swap in `Deque::owner`.
        self.deque.owned.store(false, Release);
    }
}

/// A task that the owner has won, still in its slot. Dropping it drops the task.
#[derive(Debug)]
pub struct Popped<'a> {
    slot: &'a Slot,
    label: Label,
    not_send: PhantomData<*const ()>,
}

impl Popped<'_> {
    /// The label that it was pushed with.
    #[inline(always)]
    pub fn label(&self) -> Label {
        self.label
    }

    /// Runs the task from where it is.
    #[inline(always)]
    pub fn run(self) {
        // SAFETY: we won the task, and only this thread refills the slot.
        unsafe { Task::run_at(ManuallyDrop::new(self).vacate()) }
    }

    /// Moves the task out.
    #[inline(always)]
    pub fn into_task(self) -> Task {
        // SAFETY: as in `run`.
        unsafe { ManuallyDrop::new(self).vacate().read() }
    }

    #[inline(always)]
    fn vacate(&self) -> *const Task {
        self.slot.state.store(VACANT, Relaxed);
        self.slot.task()
    }
}

impl Drop for Popped<'_> {
    fn drop(&mut self) {
        // SAFETY: as in `run`.
        drop(unsafe { self.vacate().read() });
    }
}
