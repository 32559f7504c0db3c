//! Counting at no cost to other cores.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count that any thread may read. Writers that take turns add to it with no locked instruction.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Adds to it. Whatever makes the writers take turns orders this against the last.
    #[inline]
    pub fn add(&self, more: u64) {
        self.0.store(self.get() + more, Relaxed);
    }

    /// Adds to one whose writers do not take turns. All of them must use this.
    #[inline]
    pub fn add_shared(&self, more: u64) {
        self.0.fetch_add(more, Relaxed);
    }

    /// A recent value.
    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
