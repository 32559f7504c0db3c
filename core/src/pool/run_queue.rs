//! One worker's tasks: a deque that its owner fills, and an inbox that anyone fills.
//!
//! One ring could serve both, but then the owner would have to update it atomically, and an
//! interrupt could find the owner's end half-changed. Each half has its protocol in its own file.

use super::{Barrier, Inbox, Label, Owner, Steal, Task, deque::Deque};
use crate::sync::const_fn;

/// The most tasks that leave an inbox at once. Batches save cache misses, which bare metal lacks.
pub(super) const BATCH: usize = if cfg!(target_os = "none") { 1 } else { 64 };

/// A lock-free queue with room for `OWN` tasks from its [`Owner`] and `N` from everyone else.
///
/// Both are powers of two, at least 2, but `OWN` may also be zero. No operation waits for another thread.
#[derive(Debug)]
#[repr(C)]
pub struct RunQueue<const N: usize, const OWN: usize = N> {
    pub(super) inbox: Inbox<N>,
    pub(super) deque: Deque<OWN>,
    barrier: Option<Barrier>,
}

impl<const N: usize, const OWN: usize> RunQueue<N, OWN> {
    const_fn! {
        /// An empty queue. A [`Barrier`] spares its owner most fences.
        pub fn new(barrier: Option<Barrier>) -> Self {
            Self {
                deque: Deque::new(),
                inbox: Inbox::new(),
                barrier,
            }
        }
    }

    /// The owner's end, unless someone has it. Dropping it leaves the tasks in place.
    #[inline]
    pub fn owner(&self) -> Option<Owner<'_, OWN>> {
        // SAFETY: every steal below gives the same barrier.
        unsafe { self.deque.owner(self.barrier()) }
    }

    /// Bare metal has no barrier, and saying so here removes the code that would use one.
    #[inline(always)]
    pub(super) fn barrier(&self) -> Option<Barrier> {
        self.barrier.filter(|_| !cfg!(target_os = "none"))
    }

    /// Adds a detached task from any thread or interrupt, or hands it back if there is no room.
    #[inline(always)]
    pub fn push(&self, task: Task) -> Result<(), Task> {
        self.inbox.push(task)
    }

    /// Takes the oldest of the owner's tasks if it is `wanted`, or else the oldest of the others.
    ///
    /// `wanted` may be shown the labels of tasks that are gone.
    #[inline]
    pub fn steal(&self, wanted: impl Fn(Label) -> bool) -> Steal {
        match self.deque.steal(self.barrier(), &wanted) {
            Steal::Empty if wanted(Label::DETACHED) => self.inbox.take(),
            outcome => outcome,
        }
    }

    /// Takes up to half of the tasks, all with one label. Returns the oldest, and pushes the others
    /// on `thief`, as far as it has room.
    pub(super) fn steal_half(&self, thief: &Owner<'_, OWN>) -> Steal {
        let mut label = Label::DETACHED;
        let first = self.deque.steal(self.barrier(), |oldest| {
            label = oldest;
            true
        });
        match first {
            Steal::Taken(_) if !label.is_single() => {
                let limit = Deque::<OWN>::batch_limit(self.barrier()) - 1;
                for _ in 0..thief.capacity(limit.min(self.deque.len() / 2)) {
                    match self.deque.steal(self.barrier(), |next| next == label) {
                        Steal::Taken(task) => keep(thief, label, task),
                        Steal::Empty | Steal::Lost => break,
                    }
                }
                first
            }
            Steal::Empty => self.take_half_of_inbox(thief),
            _ => first,
        }
    }

    /// Like `steal_half`, but leaves the owner's tasks. Popping the others keeps their order.
    #[inline(always)]
    pub(super) fn take_half_of_inbox(&self, thief: &Owner<'_, OWN>) -> Steal {
        if BATCH == 1 {
            return self.inbox.take();
        }
        let limit = || 1 + thief.capacity(self.inbox.len().div_ceil(2).clamp(1, BATCH) - 1);
        (self.inbox).take_many(limit, |task| keep(thief, Label::DETACHED, task))
    }

    /// The number of tasks. It may be too high, but counts every task that nobody is taking.
    #[inline]
    pub fn len(&self) -> usize {
        self.inbox.len() + self.deque.len()
    }

    /// Whether [`len`](Self::len) is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Pushes a task for which room has been counted.
fn keep<const N: usize>(thief: &Owner<'_, N>, label: Label, task: Task) {
    let pushed = thief.push(label, task);
    debug_assert!(pushed.is_ok(), "the room was counted");
}
