//! Whose a resource is.

use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering},
};

/// A number that nothing else in the process has had.
pub(super) fn unique() -> u64 {
    /// A thread takes this many at a time, so that threads seldom meet at the counter.
    const BLOCK: u64 = 1000;
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });
    let last = LAST.get();
    // Relaxed: only uniqueness matters.
    let take_block = || BLOCKS.fetch_add(BLOCK, Ordering::Relaxed);
    let next = if last.is_multiple_of(BLOCK) { take_block() } else { last } + 1;
    LAST.set(next);
    next
}

/// Who may use a resource: one queue, or for frozen data every queue of one runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner(pub(crate) u64);

impl Owner {
    /// The owner of borrowed memory once it has been given back.
    pub(crate) const NOBODY: Self = Self(0);

    pub(crate) fn new_queue() -> Self {
        Self(unique() << 2)
    }

    pub(crate) fn new_runtime() -> Self {
        Self(unique() << 2 | 1)
    }

    /// The same queue, as the owner of memory that it may only read.
    #[inline]
    pub(crate) fn reading(self) -> Self {
        Self(self.0 | 2)
    }

    #[inline]
    pub(crate) fn is_runtime(self) -> bool {
        self.0 & 1 == 1
    }
}
