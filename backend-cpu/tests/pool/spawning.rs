//! Tasks that nobody waits for, and handles.

use crate::support::{Counter, occupy, pool, scaled, sleepy_pool, until, watched};
use hairspring_cpu::pool::{Pool, Spawner};
use std::{
    pin::pin,
    sync::{Arc, Barrier, Mutex},
    task::{Context, Poll, Wake, Waker},
    thread,
};

#[test]
fn tasks_from_many_threads_each_run_once() {
    for workers in [0, 1, 3, 16] {
        watched(move || {
            let (pool, count) = (pool(workers), Counter::default());
            thread::scope(|threads| {
                for _ in 0..3 {
                    threads.spawn(|| {
                        for _ in 0..scaled(5_000) {
                            pool.spawn(count.task());
                            pool.defer(count.task());
                        }
                    });
                }
            });
            drop(pool);
            assert_eq!(count.get(), 6 * scaled(5_000));
        });
    }
}

#[test]
fn large_and_strictly_aligned_closures_keep_their_captures() {
    #[repr(align(64))]
    struct Aligned(u8);

    let (pool, seen) = (pool(1), Arc::new(Mutex::new(Vec::new())));
    let (large, aligned, first, second) = ([7_u8; 500], Aligned(9), seen.clone(), seen.clone());
    pool.spawn(move || first.lock().unwrap().push(large[499]));
    pool.spawn(move || second.lock().unwrap().push({ aligned }.0));
    drop(pool);
    assert_eq!(*seen.lock().unwrap(), [7, 9]);
}

#[test]
fn tasks_that_wait_for_each_other_all_run_as_the_workers_fall_asleep() {
    type Give = fn(&Spawner, Box<dyn FnOnce() + Send>);
    let ways: [Give; 2] = [|pool, task| pool.spawn(task), |pool, task| pool.defer(task)];
    for (workers, give) in [2, 3, 12].into_iter().flat_map(|n| ways.map(|give| (n, give))) {
        watched(move || {
            let pool = sleepy_pool(workers);
            for round in 0..scaled(100) {
                let meeting = Arc::new(Barrier::new(workers + 1));
                let (spawner, theirs) = (pool.spawner(), meeting.clone());
                let give_all_but_one = move || {
                    for meeting in vec![theirs; workers - 1] {
                        give(&spawner, Box::new(move || _ = meeting.wait()));
                    }
                };
                let last = meeting.clone();
                if round % 2 == 0 {
                    give_all_but_one();
                    give(&pool, Box::new(move || _ = last.wait()));
                } else {
                    pool.spawn(move || {
                        give_all_but_one();
                        last.wait();
                    });
                }
                meeting.wait();
            }
        });
    }
}

#[test]
fn full_queues_run_a_task_at_once_so_memory_stays_flat() {
    let (pool, count) = (pool(2), Counter::default());
    let release = occupy(&pool);
    (0..2_000).for_each(|_| pool.spawn(count.task()));
    assert_eq!(count.get(), 2_000 - 2 * 256, "two queues were filled");
    release.bump();
    count.reaches(2_000);
}

#[test]
fn a_chain_of_tasks_that_all_find_the_queues_full_does_not_overflow_the_stack() {
    fn link(pool: &Spawner, count: Counter, left: usize) {
        count.bump();
        if left > 0 {
            let next = pool.clone();
            pool.spawn(move || link(&next, count, left - 1));
        }
    }
    watched(|| {
        let (pool, count) = (pool(0), Counter::default());
        (0..256).for_each(|_| pool.spawn(|| ()));
        link(&pool, count.clone(), scaled(100_000));
        drop(pool);
        assert_eq!(count.get(), scaled(100_000) + 1);
    });
}

#[test]
fn deferred_tasks_run_in_order_behind_waiting_work_and_never_on_the_spot() {
    let (pool, order) = (pool(1), Arc::new(Mutex::new(Vec::new())));
    let (spawner, log) = (pool.spawner(), order.clone());
    pool.spawn(move || {
        let note = |id: usize| {
            let log = log.clone();
            move || log.lock().unwrap().push(id)
        };
        (0..400).for_each(|_| spawner.spawn(note(0)));
        (1..=1_000).for_each(|id| spawner.defer(note(id)));
        assert!(log.lock().unwrap().is_empty());
    });
    drop(pool);
    let expected: Vec<_> = [0; 400].into_iter().chain(1..=1_000).collect();
    assert_eq!(*order.lock().unwrap(), expected);
}

#[test]
fn a_task_that_keeps_spawning_itself_does_not_starve_outside_work() {
    fn again(pool: Spawner, count: Counter) {
        if count.get() < 2 {
            pool.clone().spawn(move || again(pool, count));
        }
    }
    let (pool, count) = (pool(1), Counter::default());
    let (spawner, theirs, started) = (pool.spawner(), count.clone(), Counter::default());
    let start = started.task();
    pool.spawn(move || {
        start();
        again(spawner, theirs);
    });
    started.reaches(1);
    pool.spawn(count.task());
    pool.defer(count.task());
    count.reaches(2);
}

#[test]
fn a_long_task_sees_that_work_is_waiting() {
    let ways: [fn(&Pool); 2] = [|pool| pool.spawn(|| ()), |pool| pool.defer(|| ())];
    for give in ways {
        let (pool, stage) = (pool(1), Counter::default());
        let (spawner, theirs) = (pool.spawner(), stage.clone());
        pool.spawn(move || {
            assert!(!spawner.has_waiting_work());
            theirs.bump();
            until(|| spawner.has_waiting_work());
            theirs.bump();
        });
        stage.reaches(1);
        give(&pool);
        stage.reaches(2);
    }
}

#[test]
fn a_task_that_waits_for_a_handle_finishes_with_one_worker_or_none() {
    for workers in [0, 1] {
        watched(move || {
            let pool = pool(workers);
            let spawner = pool.spawner();
            let outer = pool.submit(move || spawner.submit(|| 20).wait() + 1);
            until(|| workers == 0 || outer.is_finished());
            assert_eq!(outer.wait(), 21);
        });
    }
}

#[test]
fn waiting_for_a_running_task_sleeps_until_it_ends() {
    watched(|| {
        let (pool, started) = (pool(1), Counter::default());
        let start = started.task();
        let handle = pool.submit(move || {
            start();
            thread::sleep(std::time::Duration::from_millis(5));
            "done"
        });
        started.reaches(1);
        assert_eq!(handle.wait(), "done");
    });
}

#[test]
fn an_awaited_handle_is_woken_with_its_result() {
    struct Bump(Counter);
    impl Wake for Bump {
        fn wake(self: Arc<Self>) {
            self.0.bump();
        }
    }
    let (pool, wakes) = (pool(0), Counter::default());
    let waker = Waker::from(Arc::new(Bump(wakes.clone())));
    let mut context = Context::from_waker(&waker);
    let mut handle = pin!(pool.submit(|| 5));
    assert_eq!(handle.as_mut().poll(&mut context), Poll::Pending);
    assert_eq!((pool.poll(1), wakes.get()), (1, 1));
    assert_eq!(handle.poll(&mut context), Poll::Ready(5));
}

#[test]
fn blocking_tasks_all_run_at_once_and_take_no_worker() {
    watched(|| {
        let (pool, meeting) = (pool(1), Arc::new(Barrier::new(9)));
        let outsiders = Counter::default();
        for meeting in vec![meeting.clone(); 8] {
            let (spawner, count) = (pool.spawner(), outsiders.task());
            let task = move || {
                spawner.current_worker().is_none().then(count);
                meeting.wait();
            };
            pool.spawn_blocking(task).unwrap();
        }
        pool.spawn(move || _ = meeting.wait());
        drop(pool);
        assert_eq!(outsiders.get(), 8);
    });
}
