//! Tasks that wait outside the run queues.

use super::lock;
use hairspring_core::pool::{Inbox, Label, Steal, Task};
use std::{
    collections::VecDeque,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

/// A first-in, first-out queue that never refuses a task: a ring, and past that a list.
#[derive(Debug, Default)]
pub(super) struct Line {
    ring: Inbox<256>,
    overflow: List,
}

impl Line {
    /// Adds a task if the ring has room, and it would overtake nothing there.
    #[inline]
    pub(super) fn try_push(&self, task: Task) -> Result<(), Task> {
        if self.overflow.len() > 0 {
            return Err(task);
        }
        self.ring.push(task)
    }

    #[inline]
    pub(super) fn push(&self, task: Task) {
        if let Err(task) = self.try_push(task) {
            self.overflow.push(Label::DETACHED, task);
        }
    }

    #[inline]
    pub(super) fn is_ready(&self) -> bool {
        self.ring.is_ready() || self.overflow.len() > 0
    }

    pub(super) fn len(&self) -> usize {
        self.ring.len() + self.overflow.len()
    }

    pub(super) fn take(&self) -> Option<Task> {
        while self.ring.is_ready() {
            if let Steal::Taken(task) = self.ring.take() {
                return Some(task);
            }
        }
        self.overflow.take(|_| true)
    }
}

/// Tasks behind a lock, for the cold paths. Looking at an empty list takes no lock.
#[derive(Debug, Default)]
pub(super) struct List {
    tasks: Mutex<VecDeque<(Label, Task)>>,
    /// A copy of the length, stored under the lock.
    len: AtomicUsize,
}

impl List {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    #[cold]
    pub(super) fn push(&self, label: Label, task: Task) {
        let mut tasks = lock(&self.tasks);
        tasks.push_back((label, task));
        self.len.store(tasks.len(), Relaxed);
    }

    pub(super) fn offers(&self, wanted: impl Fn(Label) -> bool) -> bool {
        self.len() > 0 && lock(&self.tasks).iter().any(|&(label, _)| wanted(label))
    }

    /// Takes the oldest task that is `wanted`.
    #[inline]
    pub(super) fn take(&self, wanted: impl Fn(Label) -> bool) -> Option<Task> {
        if self.len() == 0 {
            return None;
        }
        let mut tasks = lock(&self.tasks);
        let position = tasks.iter().position(|&(label, _)| wanted(label))?;
        let (_, task) = tasks.remove(position)?;
        self.len.store(tasks.len(), Relaxed);
        Some(task)
    }
}
