//! `join`, `scope` and loops: what they compute, and what a waiter does meanwhile.

use crate::support::{Counter, OnDrop, occupy, pool, scaled, sleepy_pool, until, watched};
use hairspring_cpu::pool::{Pool, Scope, Spawner};
use std::{
    cell::Cell,
    ops::Range,
    sync::{Arc, Barrier, Mutex},
    thread,
    time::Duration,
};

/// Runs `test` on pools of several sizes, whose workers spin or sleep.
fn on_each_pool(test: fn(&Pool)) {
    for pool in [pool(0), pool(1), sleepy_pool(1), pool(3), sleepy_pool(7)] {
        watched(move || test(&pool));
    }
}

/// A random tree of joins, scopes, loops and stray spawns, which counts `leaves` in all.
fn random_tree(pool: &Spawner, seed: u64, leaves: usize, count: &Counter) {
    let mut rng = fastrand::Rng::with_seed(seed);
    if leaves == 1 {
        if rng.u8(..) == 0 {
            thread::yield_now();
        }
        return count.bump();
    }
    let left = rng.usize(1..leaves);
    let halves = [(rng.u64(..), left), (rng.u64(..), leaves - left)];
    let half = |i: usize| random_tree(pool, halves[i].0, halves[i].1, count);
    match rng.u8(..6) {
        0 => pool.parallel_for(0..2, half),
        1 => pool.scope(|scope| (0..2).for_each(|i| scope.spawn(move || half(i)))),
        2 => pool
            .scope(|scope| _ = pool.join(|| scope.spawn(|| half(0)), || scope.spawn(|| half(1)))),
        3 => pool.scope(|outer| {
            pool.scope(|inner| {
                inner.spawn(|| half(0));
                outer.spawn(|| half(1));
                pool.spawn(|| ());
            });
        }),
        4 => _ = pool.join(|| (pool.spawn(|| ()), half(0)), || half(1)),
        _ => _ = pool.join(|| half(0), || half(1)),
    }
}

#[test]
fn random_nestings_from_several_threads_run_every_leaf_before_they_return() {
    on_each_pool(|pool| {
        thread::scope(|threads| {
            for first in [0, 1_000, 2_000] {
                threads.spawn(move || {
                    for seed in (first..).take(scaled(40)) {
                        let count = Counter::default();
                        random_tree(pool, seed, scaled(1_000), &count);
                        assert_eq!(count.get(), scaled(1_000), "seed {seed}");
                    }
                });
            }
        });
    });
}

#[test]
fn joins_nest_more_deeply_than_a_run_queue_holds() {
    fn depth(pool: &Pool, left: usize) -> usize {
        if left == 0 {
            return 0;
        }
        let (below, here) = pool.join(|| depth(pool, left - 1), || Box::new(1));
        below + *here
    }
    on_each_pool(|pool| assert_eq!(depth(pool, 600), 600));
}

#[test]
fn a_waiter_stacks_no_more_than_the_program_nests() {
    thread_local!(static ON_STACK: Cell<usize> = const { Cell::new(0) });
    fn tree(pool: &Pool, depth: usize) -> usize {
        let on_stack = ON_STACK.replace(ON_STACK.get() + 1) + 1;
        let (a, b) = if depth > 0 {
            pool.join(|| tree(pool, depth - 1), || tree(pool, depth - 1))
        } else {
            thread::yield_now();
            (on_stack, 0)
        };
        ON_STACK.set(on_stack - 1);
        a.max(b)
    }
    on_each_pool(|pool| assert_eq!(tree(pool, 7), 8));
}

#[test]
fn a_waiter_that_holds_a_lock_is_not_given_work_that_wants_it() {
    on_each_pool(|pool| {
        let total = Mutex::new(0);
        let add = || {
            let mut total = total.lock().unwrap();
            pool.parallel_for(0..4, |_| thread::yield_now());
            pool.scope(|scope| (0..4).for_each(|_| scope.spawn(thread::yield_now)));
            *total += 1;
        };
        pool.parallel_for(0..16, |_| add());
        pool.scope(|scope| (0..16).for_each(|_| scope.spawn(add)));
        assert_eq!(total.into_inner().unwrap(), 32);
    });
}

#[test]
fn a_waiter_leaves_what_it_spawned_for_others_to_later() {
    let pool = pool(0);
    let (detached, outer_task) = (Counter::default(), Counter::default());
    pool.scope(|outer| {
        let spawn_both = || (pool.spawn(detached.task()), outer.spawn(outer_task.task()));
        pool.join(spawn_both, || ());
        pool.scope(|inner| {
            inner.spawn(|| ());
            spawn_both();
        });
        assert_eq!(outer_task.get(), 0);
    });
    assert_eq!((detached.get(), outer_task.get()), (0, 2));
}

#[test]
fn a_scopes_task_is_not_stranded_between_tasks_that_want_its_waiters_lock() {
    for detached in [true, false] {
        watched(move || {
            let (pool, total) = (pool(1), Arc::new(Mutex::new(0)));
            pool.scope(|outer| {
                let spawn_unrelated = || {
                    let total = total.clone();
                    let add = move || *total.lock().unwrap() += 1;
                    if detached {
                        pool.spawn(add);
                    } else {
                        outer.spawn(add);
                    }
                };
                let (_held, spawned) = (total.lock().unwrap(), Counter::default());
                pool.scope(|inner| {
                    inner.spawn(|| {
                        spawn_unrelated();
                        inner.spawn(|| ());
                        spawn_unrelated();
                        spawned.bump();
                    });
                    spawned.reaches(1);
                });
            });
            drop(pool);
            assert_eq!(*total.lock().unwrap(), 2);
        });
    }
}

#[test]
fn a_scopes_task_is_not_stranded_in_the_seat_of_a_caller_that_has_left() {
    on_each_pool(|pool| {
        let count = Counter::default();
        pool.scope(|outer| {
            pool.scope(|inner| {
                let spawn_both = || (outer.spawn(count.task()), inner.spawn(count.task()));
                thread::scope(|threads| drop(threads.spawn(|| pool.join(|| (), spawn_both))));
            });
        });
        assert_eq!(count.get(), 2);
    });
}

#[test]
fn a_sleeping_waiter_is_woken_to_help_at_any_depth() {
    watched(|| {
        let (pool, stolen) = (sleepy_pool(1), Counter::default());
        let meet = |meeting: &Barrier| _ = meeting.wait();
        let b = || {
            stolen.bump();
            let meeting = Barrier::new(2);
            thread::sleep(Duration::from_millis(5));
            pool.join(|| meet(&meeting), || meet(&meeting));
            thread::sleep(Duration::from_millis(5));
            pool.scope(|_| {
                pool.scope(|inner| {
                    inner.spawn(|| meet(&meeting));
                    meet(&meeting);
                });
            });
        };
        pool.join(|| stolen.reaches(1), b);
        assert_eq!(stolen.get(), 1);
    });
}

#[test]
fn every_task_of_a_thread_that_is_stuck_can_be_stolen() {
    let (pool, count) = (pool(1), Counter::default());
    let release = occupy(&pool);
    pool.scope(|scope| {
        (0..200).for_each(|_| scope.spawn(count.task()));
        release.bump();
        count.reaches(200);
    });
}

#[test]
fn a_scope_waits_for_a_tree_of_tasks_and_their_destructors() {
    fn grow<'scope>(scope: &'scope Scope<'scope, '_>, depth: u32, drops: &'scope Counter) {
        for _ in (0..2).filter(|_| depth > 0) {
            let guard = OnDrop(drops.clone());
            scope.spawn(move || {
                let _guard = &guard;
                grow(scope, depth - 1, drops);
            });
        }
    }
    on_each_pool(|pool| {
        let (drops, depth) = (Counter::default(), scaled(4_096).ilog2());
        pool.scope(|scope| grow(scope, depth, &drops));
        assert_eq!(drops.get(), (2 << depth) - 2);
    });
}

#[test]
fn a_scope_waits_for_a_task_that_outlives_its_children() {
    let pool = pool(1);
    for children in [1, 2, 64, 65, 66, 200] {
        let (started, ended) = (Counter::default(), Counter::default());
        pool.scope(|scope| {
            scope.spawn(|| {
                started.bump();
                (0..children).for_each(|_| scope.spawn(ended.task()));
                ended.reaches(children);
                thread::sleep(Duration::from_millis(5));
                ended.bump();
            });
            started.reaches(1);
        });
        assert_eq!(ended.get(), children + 1);
    }
}

#[test]
fn a_scope_takes_tasks_from_other_threads_and_other_pools() {
    on_each_pool(|first| {
        let (second, count) = (pool(1), Counter::default());
        first.scope(|scope| {
            let spawn = || (0..scaled(1_000)).for_each(|_| scope.spawn(count.task()));
            thread::scope(|threads| drop(threads.spawn(spawn)));
            second.join(|| first.join(spawn, spawn), spawn);
        });
        assert_eq!(count.get(), 4 * scaled(1_000));
    });
}

#[test]
fn a_caller_with_no_seat_does_the_work_itself() {
    let pool = Pool::builder().workers(1).callers(0).build().unwrap();
    let (me, count) = (thread::current().id(), Counter::default());
    let here = || (thread::current().id() == me).then(|| count.bump()).unwrap();
    pool.join(here, here);
    pool.scope(|scope| scope.spawn(here));
    pool.parallel_for(0..10, |_| here());
    assert_eq!(count.get(), 13);
}

#[test]
fn a_chain_of_scoped_tasks_with_no_seat_or_no_room_does_not_overflow_the_stack() {
    fn link<'scope>(scope: &'scope Scope<'scope, '_>, count: &'scope Counter) {
        count.bump();
        if count.get() < scaled(100_000) {
            scope.spawn(|| link(scope, count));
        }
    }
    for callers in [0, 1] {
        let pool = Pool::builder().workers(0).callers(callers).build().unwrap();
        let count = Counter::default();
        pool.scope(|scope| {
            (0..256).for_each(|_| scope.spawn(|| ()));
            link(scope, &count);
        });
        assert_eq!(count.get(), scaled(100_000));
    }
}

fn pieces(pool: &Pool, range: Range<usize>, min_len: usize) -> Vec<Range<usize>> {
    let pieces = Mutex::new(Vec::new());
    pool.parallel_for_ranges(range, min_len, |piece| pieces.lock().unwrap().push(piece));
    let mut pieces = pieces.into_inner().unwrap();
    pieces.sort_by_key(|piece| piece.start);
    pieces
}

#[test]
fn a_loops_pieces_tile_its_range_and_none_is_empty_or_too_short() {
    on_each_pool(|pool| {
        let top = usize::MAX;
        for range in [0..1, 5..7, 0..3, 1..1_001, 0..1 << 31, 0..top, top - 9..top] {
            for min_len in [0, 1, 7, top] {
                let mut next = range.start;
                for piece in pieces(pool, range.clone(), min_len) {
                    assert_eq!(piece.start, next);
                    assert!(piece.len() >= min_len.clamp(1, range.len()));
                    next = piece.end;
                }
                assert_eq!(next, range.end);
            }
        }
        assert_eq!(pieces(pool, 4..4, 1), []);
        assert_eq!(pieces(pool, Range { start: 9, end: 4 }, 1), []);
    });
}

#[test]
fn a_loop_gives_each_item_with_its_index_once() {
    on_each_pool(|pool| {
        for len in [0, 1, 2, 33, scaled(10_001)] {
            let mut items = vec![1; len];
            pool.parallel_for_each(&mut items, |index, item| *item += index);
            assert!(items.into_iter().eq(1..=len));
        }
    });
}

#[test]
fn a_loop_of_one_item_for_each_thread_runs_them_all_at_once() {
    for workers in [1, 2, 5] {
        let (pool, arrived) = (sleepy_pool(workers), Counter::default());
        pool.parallel_for(0..workers + 1, |_| {
            arrived.bump();
            until(|| arrived.get() > workers);
        });
    }
}

#[test]
fn a_join_gets_past_a_task_that_keeps_spawning_itself_into_a_full_pool() {
    fn again(spawner: Spawner, stop: Counter) {
        if stop.get() == 0 {
            spawner.clone().spawn(move || again(spawner, stop));
        }
    }
    watched(|| {
        let (pool, stop) = (pool(1), Counter::default());
        let (spawner, stopped) = (pool.spawner(), stop.clone());
        pool.spawn(move || {
            (0..256).for_each(|_| spawner.spawn_in(0, || ()));
            spawner.join(|| again(spawner.clone(), stop.clone()), || stop.bump());
        });
        stopped.reaches(1);
    });
}
