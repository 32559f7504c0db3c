//! The builder's settings, lent threads, polling, and what an idle pool costs.

use crate::support::{Counter, occupy, panic_of, pool, sleepy_pool, until, watched};
use hairspring_cpu::pool::{Builder, Pool, Spawner};
use std::{
    io::ErrorKind,
    sync::{Arc, Barrier, Mutex, mpsc},
    thread,
};

/// What `probe` gives on each worker, in order.
fn on_each_worker<T: Send + 'static>(pool: &Pool, probe: fn() -> T) -> Vec<T> {
    let (sender, receiver) = mpsc::channel();
    let meeting = Arc::new(Barrier::new(pool.workers()));
    for meeting in vec![meeting; pool.workers()] {
        let (spawner, sender) = (pool.spawner(), sender.clone());
        pool.spawn(move || {
            meeting.wait();
            sender.send((spawner.current_worker(), probe())).unwrap();
        });
    }
    let mut answers: Vec<_> = receiver.iter().take(pool.workers()).collect();
    answers.sort_by_key(|&(worker, _)| worker);
    assert!(answers.iter().map(|&(worker, _)| worker).eq((0..pool.workers()).map(Some)));
    answers.into_iter().map(|(_, answer)| answer).collect()
}

#[test]
fn workers_have_their_names_and_indices() {
    let pool = Pool::builder().workers(2).thread_name("dsp").build().unwrap();
    let names = on_each_worker(&pool, || thread::current().name().map(String::from));
    assert_eq!(names, [Some("dsp-0".into()), Some("dsp-1".into())]);
}

#[test]
fn only_a_pools_own_workers_have_an_index() {
    let (first, second) = (pool(1), pool(0));
    assert_eq!(first.join(|| first.current_worker(), || ()).0, None);
    let (spawner, (sender, receiver)) = (first.spawner(), mpsc::channel());
    first.spawn(move || {
        let both = second.scope(|_| (spawner.current_worker(), second.current_worker()));
        sender.send(both).unwrap();
    });
    assert_eq!(receiver.recv(), Ok((Some(0), None)));
}

#[test]
#[cfg_attr(miri, ignore = "Miri has no stack to overflow")]
fn workers_have_the_stack_that_was_asked_for() {
    let pool = Pool::builder().workers(1).stack_size(32 << 20).build().unwrap();
    assert_eq!(
        on_each_worker(&pool, || std::hint::black_box(&[thread::panicking(); 8 << 20]).len()),
        [8 << 20]
    );
}

#[test]
fn bad_settings_are_refused_by_name() {
    let refusal = |builder: Builder| {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        error.to_string()
    };
    let two = || Pool::builder().workers(2);
    assert!(refusal(two().workers(usize::MAX)).starts_with("workers("));
    assert!(refusal(two().lent_workers(4_097)).starts_with("lent_workers(4097)"));
    assert!(refusal(two().callers(4_097)).starts_with("callers(4097)"));
    assert!(refusal(two().partitions(0)).contains("0 partitions"));
    assert!(refusal(two().partitions(3)).contains("3 partitions"));
    assert!(refusal(two().thread_name("a\0")).contains("NUL"));
    #[cfg(all(target_os = "linux", not(miri)))]
    assert!(refusal(two().pin_to([usize::MAX])).starts_with("cannot pin to core"));
}

#[test]
#[cfg_attr(miri, ignore = "Miri has no limit on stacks")]
fn a_thread_that_cannot_start_is_an_error() {
    let builder = Pool::builder().stack_size(usize::MAX - (1 << 24));
    let error = builder.clone().build().unwrap_err();
    assert!(error.to_string().starts_with("cannot start hairspring-0"));
    let error = builder.workers(0).build().unwrap().spawn_blocking(|| ()).unwrap_err();
    assert!(error.to_string().starts_with("cannot start hairspring-blocking"));
}

#[test]
fn a_task_waits_in_the_partition_that_it_was_given_to() {
    watched(|| {
        let builder = Pool::builder().workers(0).lent_workers(2).partitions(2);
        let (pool, order) = (builder.build().unwrap(), Arc::new(Mutex::new(Vec::new())));
        for partition in [1, 0, 1, 0] {
            let order = order.clone();
            pool.spawn_in(partition, move || order.lock().unwrap().push(partition));
        }
        pool.lend(|| order.lock().unwrap().len() == 4).unwrap();
        assert_eq!(*order.lock().unwrap(), [0, 0, 1, 1]);
        assert!(panic_of(|| pool.spawn_in(2, || ())).contains("no partition 2"));
    });
}

#[test]
fn a_lent_thread_works_until_it_is_recalled_or_the_pool_goes() {
    watched(|| {
        let pool = Pool::builder().workers(0).lent_workers(1).build().unwrap();
        let (spawner, recalls) = (pool.spawner(), Counter::default());
        thread::scope(|threads| {
            let first = threads.spawn(|| spawner.lend(|| recalls.get() > 0));
            assert_eq!(on_each_worker(&pool, || thread::current().id()), [first.thread().id()]);
            assert!(pool.lend(|| true).unwrap_err().to_string().contains("no seat is free"));
            recalls.bump();
            pool.wake_workers();
            first.join().unwrap().unwrap();

            threads.spawn(|| spawner.lend(|| false).unwrap());
            occupy(&pool).bump();
            drop(pool);
        });
    });
}

#[test]
fn polling_runs_tasks_in_order_up_to_its_budget() {
    let (pool, order) = (sleepy_pool(0), Arc::new(Mutex::new(Vec::new())));
    for id in 0..5 {
        let (spawner, order) = (pool.spawner(), order.clone());
        pool.spawn(move || order.lock().unwrap().push(spawner.join(|| id, || ()).0));
    }
    assert_eq!([0, 2, 9, 9].map(|budget| pool.poll(budget)), [0, 2, 3, 0]);
    assert_eq!(*order.lock().unwrap(), [0, 1, 2, 3, 4]);
}

#[cfg(all(target_os = "linux", not(miri)))]
mod linux {
    use super::*;
    use crate::support::until;
    use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};
    use std::{
        fs,
        io::{Write, stderr},
        time::Duration,
    };

    fn allowed_cores() -> Vec<usize> {
        let set = sched_getaffinity(None).unwrap();
        (0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect()
    }

    #[test]
    fn the_default_is_a_worker_for_each_allowed_core_but_the_callers() {
        let allowed = thread::available_parallelism().unwrap().get();
        assert_eq!(Pool::new().unwrap().workers(), (allowed - 1).max(1));
        watched(|| {
            let mut two = CpuSet::new();
            allowed_cores().into_iter().take(2).for_each(|core| two.set(core));
            sched_setaffinity(None, &two).unwrap();
            assert_eq!(Pool::new().unwrap().workers(), 1);
        });
    }

    #[test]
    fn workers_are_pinned_and_the_blocking_threads_that_they_start_are_not() {
        let cores = allowed_cores();
        let last = cores[cores.len() - 1];
        let pool = Pool::builder().workers(3).pin_to([last, cores[0]]).build().unwrap();
        assert_eq!(on_each_worker(&pool, allowed_cores), [[last], [cores[0]], [last]]);
        let (spawner, (sender, receiver)) = (pool.spawner(), mpsc::channel());
        pool.spawn(move || {
            spawner.spawn_blocking(move || sender.send(allowed_cores()).unwrap()).unwrap()
        });
        assert_eq!(receiver.recv(), Ok(cores));
    }

    /// Waits until none of the threads is runnable, or has been for some time.
    fn until_all_sleep(threads: &[i32]) {
        let states = || -> Vec<String> {
            let status = |id| fs::read_to_string(format!("/proc/self/task/{id}/status")).unwrap();
            let wanted = |line: &&str| line.starts_with("State") || line.contains("ctxt_switches");
            (threads.iter().map(status))
                .map(|status| status.lines().filter(wanted).collect())
                .collect()
        };
        until(|| {
            let before = states();
            thread::sleep(Duration::from_millis(100));
            before == states() && before.iter().all(|state| state.contains("sleeping"))
        });
    }

    #[test]
    fn while_one_task_sleeps_the_other_workers_and_its_waiter_use_no_cpu() {
        let id = || gettid().as_raw_nonzero().get();
        let (pool, waiter, started) = (pool(8), id(), Counter::default());
        let mut others = on_each_worker(&pool, id);
        until_all_sleep(&others);
        let sleeper = || {
            started.bump();
            others.retain(|&other| other != id());
            others.push(waiter);
            until_all_sleep(&others);
        };
        pool.join(|| started.reaches(1), sleeper);
    }

    #[test]
    fn spinners_that_outnumber_the_cores_leave_the_submitter_its_core() {
        watched(|| {
            let mut one = CpuSet::new();
            one.set(allowed_cores()[0]);
            sched_setaffinity(None, &one).unwrap();
            let builder = Pool::builder().workers(8).spin_time(Duration::from_secs(3_600));
            let pool = builder.build().unwrap();
            // The kernel counts a yield as it does a preemption, but a spinner that yields is
            // switched out after microseconds, and one that does not after a whole time slice.
            let turn = || {
                let stats = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
                let stats: Vec<u64> = stats.split_whitespace().flat_map(str::parse).collect();
                Some(Duration::from_nanos(stats[0].checked_div(stats[2])?))
            };
            thread::sleep(Duration::from_millis(100));
            for turn in on_each_worker(&pool, turn) {
                match turn {
                    Some(turn) => {
                        assert!(turn < Duration::from_micros(500), "a turn took {turn:?}")
                    }
                    // Not `eprintln!`, which the harness hides when a test passes.
                    None => stderr().write_all(b"skipped: the kernel has no schedstat\n").unwrap(),
                }
            }
        });
    }
}

#[test]
fn a_sleeping_lent_thread_needs_to_be_recalled_only_once() {
    watched(|| {
        let pool = Pool::builder().workers(0).lent_workers(1).build().unwrap();
        let (spawner, (recall, recalls)) = (pool.spawner(), mpsc::channel());
        let lent = thread::spawn(move || spawner.lend(|| recalls.try_recv().is_ok()));
        until(|| pool.counters().sleeps > 0);
        recall.send(()).unwrap();
        pool.wake_workers();
        lent.join().unwrap().unwrap();
    });
}

#[test]
fn a_lent_threads_task_can_wait_for_its_own_while_the_pool_is_dropped() {
    watched(|| {
        let pool = Pool::builder().workers(0).lent_workers(2).build().unwrap();
        let lent = [(); 2]
            .map(|()| pool.spawner())
            .map(|spawner| thread::spawn(move || spawner.lend(|| false).unwrap()));
        let (spawner, started, open) = (pool.spawner(), Counter::default(), Counter::default());
        let (start, opened) = (started.task(), open.clone());
        pool.spawn(move || {
            start();
            opened.reaches(1);
            let (sender, receiver) = mpsc::channel();
            let ask = move |spawner: &Spawner| {
                spawner.spawn(move || sender.send(()).unwrap());
                receiver.recv().unwrap();
            };
            spawner.join(|| ask(&spawner), || ());
        });
        started.reaches(1);
        let dropping = thread::spawn(|| drop(pool));
        until(|| lent.iter().any(thread::JoinHandle::is_finished));
        open.bump();
        dropping.join().unwrap();
    });
}
