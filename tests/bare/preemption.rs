//! Misuse may stop a queue, but never lets two tasks at the same data.
//!
//! A worker taken inside a task or a call stands for one that preempts it at a higher priority.

use crate::support::{drain, leak, new_pool, new_queue};
use hairspring::bare::{Object, Recording};
use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::{Context, Waker},
};

/// Runs a case on a window in order, and on one that looks ahead.
macro_rules! on_both_windows {
    ($case:ident) => {
        $case::<0>();
        $case::<8>();
    };
}

#[test]
fn a_worker_that_preempts_a_task_leaves_its_successor_alone() {
    fn case<const ACCESSES: usize>() {
        let (pool, log) = (new_pool(), leak(Object::new(String::new())));
        let mut q = new_queue::<4, ACCESSES>(pool);
        let preempted = move |log: &mut String| {
            drain(pool);
            log.push('a');
        };
        q.task(log.write(), preempted).unwrap();
        q.task(log.write(), |log| log.push('b')).unwrap();
        assert_eq!(q.call(log.read(), String::clone).unwrap(), "ab");
    }
    on_both_windows!(case);
}

#[test]
fn a_worker_that_preempts_a_call_leaves_a_trigger_until_afterwards() {
    fn case<const ACCESSES: usize>() {
        let (pool, recording) = (new_pool(), leak(Recording::<(), 128>::new()));
        let (value, has_run) = (leak(Object::new(0)), leak(AtomicBool::new(false)));
        let mut q = new_queue::<4, ACCESSES>(pool);
        let steps = q.record(recording, |r| {
            r.task(value.write(), move |_, ()| has_run.store(true, Relaxed))
        });
        steps.unwrap();
        let has_run_during_call = q.call(value.write(), |_| {
            recording.trigger(()).unwrap();
            drain(pool);
            has_run.load(Relaxed)
        });
        assert_eq!(has_run_during_call, Ok(false));
        drain(pool);
        assert!(has_run.load(Relaxed), "the trigger was lost");
    }
    on_both_windows!(case);
}

#[test]
fn a_forgotten_fence_calls_nothing_and_keeps_the_order() {
    fn case<const ACCESSES: usize>() {
        let log = leak(Object::new(String::new()));
        let mut q = new_queue::<4, ACCESSES>(new_pool());
        q.task(log.write(), |log| log.push('a')).unwrap();
        let mut fence = Box::pin(q.fence(log.write(), |log| log.push('!')));
        let poll = fence.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll.is_pending());
        mem::forget(fence);
        q.task(log.write(), |log| log.push('b')).unwrap();
        assert_eq!(q.call(log.read(), String::clone).unwrap(), "ab");
    }
    on_both_windows!(case);
}

#[test]
fn a_task_that_unwinds_is_not_run_again_and_holds_back_its_successor() {
    fn case<const ACCESSES: usize>() {
        let (pool, value) = (new_pool(), leak(Object::new(0)));
        let has_run = leak(AtomicBool::new(false));
        let mut q = new_queue::<4, ACCESSES>(pool);
        q.task(value.write(), |_| -> () { resume_unwind(Box::new(())) }).unwrap();
        q.task(value.read(), move |_| has_run.store(true, Relaxed)).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| q.finish())).is_err());
        drain(pool);
        assert!(!has_run.load(Relaxed));
    }
    on_both_windows!(case);
}
