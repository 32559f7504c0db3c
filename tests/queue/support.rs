//! What the queue's tests share.

use hairspring::{Error, ErrorKind, Result, Runtime};
use std::{
    fmt::Debug,
    sync::{Arc, Condvar, Mutex},
    time::Duration,
};

pub fn runtime(workers: usize) -> Runtime {
    Runtime::builder().workers(workers).build().unwrap()
}

pub fn small_runtime(workers: usize, window: usize) -> Runtime {
    Runtime::builder().workers(workers).window(window).build().unwrap()
}

/// Checks an error's kind, and that its message has each of `words`.
#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = result.expect_err("it should fail");
    assert_eq!(error.kind(), kind, "{error}");
    words
        .iter()
        .for_each(|word| assert!(error.to_string().contains(word), "`{word}` is not in: {error}"));
    error
}

/// A count that threads can wait on. A wait that hangs panics.
#[derive(Clone, Debug, Default)]
pub struct Count(Arc<(Mutex<usize>, Condvar)>);

impl Count {
    pub fn bump(&self) {
        *self.0.0.lock().unwrap() += 1;
        self.0.1.notify_all();
    }

    pub fn get(&self) -> usize {
        *self.0.0.lock().unwrap()
    }

    pub fn reaches(&self, goal: usize) {
        let waited = self.0.1.wait_timeout_while(
            self.0.0.lock().unwrap(),
            Duration::from_secs(60),
            |count| *count < goal,
        );
        assert!(!waited.unwrap().1.timed_out(), "the count never reached {goal}");
    }

    /// A closure for any task, which adds one.
    pub fn bumper(&self) -> impl Fn() + Send + Sync + use<> {
        let count = self.clone();
        move || count.bump()
    }

    /// A closure that waits until the count is at least one.
    pub fn gate(&self) -> impl Fn() + Send + Sync + use<> {
        let count = self.clone();
        move || count.reaches(1)
    }
}

/// Adds one when it is dropped.
#[derive(Debug)]
pub struct OnDrop(pub Count);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.bump();
    }
}
