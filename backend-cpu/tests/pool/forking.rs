//! A pool in the child of a `fork`.

#![cfg(all(unix, not(miri)))]

use crate::support::{Counter, chain, occupy, pool};
use std::panic::{self, AssertUnwindSafe};

#[test]
fn a_forked_child_runs_tasks_itself_or_gets_an_error() {
    let (pool, count) = (pool(2), Counter::default());
    let release = occupy(&pool);
    // SAFETY: the child calls only the pool and the allocator, and leaves through `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: no preconditions. A hang becomes a signal, which fails the test.
        unsafe { libc::alarm(30) };
        let outcome = panic::catch_unwind(AssertUnwindSafe(move || {
            pool.spawn(count.task());
            pool.defer(count.task());
            pool.join(count.task(), count.task());
            pool.scope(|scope| scope.spawn(count.task()));
            pool.parallel_for(0..3, |_| count.bump());
            pool.submit(count.task()).wait();
            let refused = pool.spawn_blocking(|| ()).is_err() && pool.lend(|| false).is_err();
            let links = Counter::default();
            chain(pool.spawner(), links.clone());
            let counts = (count.get(), links.get());
            pool.is_forked() && refused && pool.poll(1) == 0 && counts == (9, 100_000)
        }));
        // SAFETY: no preconditions.
        unsafe { libc::_exit(i32::from(!outcome.unwrap_or(false))) };
    }
    let mut status = -1;
    // SAFETY: `status` is a valid place to write.
    assert_eq!(unsafe { libc::waitpid(child, &raw mut status, 0) }, child);
    assert_eq!(status, 0);
    assert!(!pool.is_forked());
    release.bump();
}
