//! Each primitive on one thread, and under stress on several.

mod event_count;
mod run_queue;
mod task;
mod worker;

use super::Task;
use std::{
    sync::{Arc, Mutex},
    vec::Vec,
};

/// The order in which numbered tasks ran.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<usize>>>);

impl Log {
    fn task(&self, number: usize) -> Task {
        let log = self.clone();
        Task::new(move || log.0.lock().unwrap().push(number))
    }

    fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    fn take(&self) -> Vec<usize> {
        core::mem::take(&mut self.0.lock().unwrap())
    }

    /// How many of its tasks have been neither run nor dropped.
    fn live_tasks(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    #[track_caller]
    fn assert_each_ran_once(&self, count: usize) {
        let mut numbers = self.take();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..count));
    }
}

/// The number of tasks in a stress test.
const STRESS: usize = if cfg!(miri) { 60 } else { 60_000 };
