//! Where panics go.

use crate::support::{Counter, OnDrop, panic_of, pool, until};
use std::{panic, sync::Mutex, thread, time::Duration};

/// Whether an error that contains `text` has been logged since the first call.
fn was_logged(text: &str) -> bool {
    struct Capture(Mutex<Vec<String>>);
    impl log::Log for Capture {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }
        fn log(&self, record: &log::Record<'_>) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
        fn flush(&self) {}
    }
    static LOG: Capture = Capture(Mutex::new(Vec::new()));
    let _set_before = log::set_logger(&LOG);
    log::set_max_level(log::LevelFilter::Error);
    LOG.0.lock().unwrap().iter().any(|line| line.contains(text))
}

#[test]
fn a_panic_that_nobody_waits_for_is_logged_and_the_workers_live() {
    assert!(!was_logged("unseen"));
    let (pool, count) = (pool(1), Counter::default());
    pool.spawn(|| panic!("unseen spawn"));
    pool.defer(|| panic!("unseen {}", String::from("defer")));
    pool.spawn_blocking(|| panic!("unseen blocking")).unwrap();
    drop(pool.submit(|| panic!("unseen handle")));
    for kind in ["spawn", "defer", "blocking", "handle"] {
        until(|| was_logged(&format!("unseen {kind}")));
    }
    pool.spawn(count.task());
    count.reaches(1);
}

#[test]
fn a_payload_that_panics_when_dropped_does_not_kill_a_worker() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("again");
        }
    }
    let (pool, count) = (pool(1), Counter::default());
    pool.defer(|| panic::panic_any(Bomb));
    pool.defer(count.task());
    count.reaches(1);
}

#[test]
fn a_join_finishes_both_sides_and_passes_on_the_first_panic() {
    assert!(!was_logged("second of two"));
    for workers in [0, 1] {
        let pool = pool(workers);
        for (a_fails, b_fails) in [(true, false), (false, true), (true, true)] {
            let (started, ended) = (Counter::default(), Counter::default());
            let a = || {
                started.reaches(workers);
                assert!(!a_fails, "first");
            };
            let b = || {
                started.bump();
                thread::sleep(Duration::from_millis(2));
                ended.bump();
                assert!(!b_fails, "second of two");
            };
            let expected = if a_fails { "first" } else { "second of two" };
            assert_eq!(panic_of(|| pool.join(a, b)), expected);
            assert_eq!(ended.get(), 1);
        }
    }
    assert!(was_logged("second of two"));
}

#[test]
fn a_scope_that_unwinds_waits_for_its_tasks_and_their_destructors() {
    for (workers, body_fails) in [(0, true), (0, false), (2, true), (2, false)] {
        let (pool, drops) = (pool(workers), Counter::default());
        let message = panic_of(|| {
            pool.scope(|scope| {
                for index in 0..20 {
                    let guard = OnDrop(drops.clone());
                    scope.spawn(move || {
                        let _guard = &guard;
                        thread::sleep(Duration::from_micros(200));
                        assert!(body_fails || index != 10, "task");
                    });
                }
                assert!(!body_fails, "body");
            });
        });
        assert_eq!(message, if body_fails { "body" } else { "task" });
        assert_eq!(drops.get(), 20);
        assert_eq!(pool.join(|| 1, || 2), (1, 2));
    }
}

#[test]
fn loops_and_handles_pass_a_panic_to_the_waiter() {
    let pool = pool(2);
    assert_eq!(panic_of(|| pool.parallel_for(0..99, |i| assert!(i != 77, "item"))), "item");
    assert_eq!(panic_of(|| pool.submit(|| panic!("handle")).wait()), "handle");
}
