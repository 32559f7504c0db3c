//! Submitted work starts, independent work overlaps, and nothing hangs.

use crate::support::{Count, fails, runtime, small_runtime};
use hairspring::{ErrorKind::Deadlock, Fence, Queue, Result, Runtime, TryError, pool::Pool};
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

#[test]
fn a_task_starts_with_no_further_call() -> Result {
    let pool = Pool::builder().workers(2).spin_time(Duration::from_micros(3)).build().unwrap();
    let (mut q, ran) = (Runtime::builder().pool(pool).build()?.queue(), Count::default());
    for round in 1..=2000 {
        // Now and then enough to make the window stream, which must not lose the last.
        (0..if round % 100 == 0 { 3000 } else { 0 }).try_for_each(|_| q.task((), |()| ()))?;
        let bump = ran.bumper();
        q.task((), move |()| bump())?;
        ran.reaches(round);
    }
    Ok(())
}

#[test]
fn tasks_fan_out_after_a_long_one_and_after_many_tiny_ones() -> Result {
    let mut q = runtime(3).queue();
    let cells = q.buffer::<u8, 1>(4)?;
    for (tiny, sleep) in [(0, 0), (0, 5), (20_000, 0)] {
        (0..tiny).try_for_each(|_| q.task(cells.write(), |_| ()))?;
        q.task(cells.write(), move |_| thread::sleep(Duration::from_millis(sleep)))?;
        let arrived = Count::default();
        for (cell, arrived) in vec![arrived; 4].into_iter().enumerate() {
            q.task(cells.at(cell..cell + 1).write(), move |_| {
                (arrived.bump(), arrived.reaches(4)).0
            })?;
        }
        q.finish()?;
    }
    Ok(())
}

#[test]
fn a_full_window_hands_the_task_back_and_holds_up_no_other_queue() -> Result {
    let (rt, open, ran) = (small_runtime(1, 4), Count::default(), Count::default());
    let (mut slow, mut other, gate) = (rt.queue(), rt.queue(), open.gate());
    slow.blocking_task((), move |()| gate())?;
    (0..3).for_each(|_| slow.try_task((), |()| ()).unwrap());
    let bump = ran.bumper();
    let Err(TryError::Full(task)) = slow.try_task((), move |()| bump()) else {
        panic!("there is no room")
    };

    (0..100).try_for_each(|_| other.task((), |()| ()))?;
    other.finish()?;
    open.bump();
    slow.task((), task)?;
    slow.finish()?;
    assert_eq!(ran.get(), 1);
    Ok(())
}

#[test]
fn a_busy_queue_does_not_starve_another() -> Result {
    let (rt, stop, ran) = (runtime(1), AtomicBool::new(false), Count::default());
    thread::scope(|threads| {
        threads.spawn(|| {
            let mut busy = rt.queue();
            while !stop.load(Relaxed) {
                _ = busy.try_task((), |()| thread::sleep(Duration::from_micros(20)));
            }
        });
        let mut q = rt.queue();
        for round in 1..=20 {
            let bump = ran.bumper();
            q.task((), move |()| bump())?;
            ran.reaches(round);
        }
        stop.store(true, Relaxed);
        Ok(())
    })
}

#[test]
fn a_waiter_runs_only_its_own_queue_and_never_a_blocking_task() -> Result {
    let (rt, ran) = (runtime(0), Count::default());
    let (mut q, mut other, bump) = (rt.queue(), rt.queue(), ran.bumper());
    other.task((), move |()| bump())?;
    let threads = q.object(Vec::new());
    q.task(threads.write(), |threads| threads.push(thread::current().id()))?;
    q.blocking_task(threads.write(), |threads| threads.push(thread::current().id()))?;
    let threads = q.call(threads.write(), std::mem::take)?;
    assert!(threads[0] == thread::current().id() && threads[1] != threads[0]);
    assert_eq!(ran.get(), 0);
    Ok(())
}

#[test]
fn blocking_tasks_take_no_core() -> Result {
    let (mut q, open) = (runtime(1).queue(), Count::default());
    (0..8).map(|_| open.gate()).try_for_each(|gate| q.blocking_task((), move |()| gate()))?;
    let bump = open.bumper();
    q.task((), move |()| bump())?;
    open.reaches(1);
    q.finish()
}

#[test]
fn with_no_workers_a_poll_runs_as_many_tasks_as_its_budget() -> Result {
    let (rt, ran) = (runtime(0), Count::default());
    let mut q = rt.queue();
    (0..5).map(|_| ran.bumper()).try_for_each(|bump| q.task((), move |()| bump()))?;
    assert_eq!((ran.get(), rt.pool().poll(2), ran.get()), (0, 2, 2));
    assert_eq!((rt.pool().poll(10), ran.get()), (3, 5));
    Ok(())
}

#[test]
fn one_by_one_runs_each_task_inside_its_call() -> Result {
    let (mut q, ran) = (Runtime::builder().one_by_one(true).build()?.queue(), Count::default());
    let caller = thread::current().id();
    for round in 1..=50 {
        let bump = ran.bumper();
        q.kernel(4, ()).run(move |_, ()| (bump(), assert_eq!(thread::current().id(), caller)).0)?;
        assert_eq!(ran.get(), 4 * round);
    }
    q.finish()
}

#[test]
fn a_task_may_wait_for_a_queue_of_its_own_with_one_worker_or_none() -> Result {
    fn nest(rt: Runtime, depth: u32) -> Result<u32> {
        let mut q = rt.queue();
        let count = q.buffer::<u32, 1>(1)?;
        q.task(count.write(), move |count| -> Result {
            count[0] = if depth == 0 { 0 } else { nest(rt, depth - 1)? + 1 };
            Ok(())
        })?;
        Ok(q.read(&count)?[0])
    }
    assert_eq!((nest(runtime(0), 10)?, nest(runtime(1), 10)?), (10, 10));
    Ok(())
}

#[test]
fn a_task_may_wait_for_an_earlier_fence_but_not_a_later_one() -> Result {
    for workers in [0, 1, 3] {
        let mut q = runtime(workers).queue();
        let (a, b, open) = (q.buffer::<u8, 1>(1)?, q.buffer::<u8, 1>(1)?, Count::default());
        // The fence cannot be ready until the task that waits for it has begun.
        let gate = open.gate();
        q.blocking_task(a.write(), move |a| a[0] = (gate(), 4).1)?;
        let earlier = q.fence(&a)?;
        q.task(b.write(), move |b| {
            open.bump();
            earlier.wait().map(|a| b[0] = a[0])
        })?;
        assert_eq!(q.read(&b)?, [4]);

        let (send, receive) = mpsc::channel::<Fence<u8>>();
        q.task(b.write(), move |_| {
            _ = fails(receive.recv().unwrap().wait(), Deadlock, &["its own queue"])
        })?;
        send.send(q.fence(&b)?).unwrap();
        q.finish()?;
    }
    Ok(())
}

#[test]
fn a_task_that_gets_hold_of_its_own_queue_cannot_wait_for_it_but_may_drop_it() -> Result {
    let (rt, ran) = (runtime(1), Count::default());
    let holder = Arc::new(Mutex::new(None::<Queue>));
    let mut guard = holder.lock().unwrap();
    let (q, theirs, bump) = (guard.insert(rt.queue()), Arc::clone(&holder), ran.bumper());
    let count = q.object(ran.clone());
    q.task(count.write(), move |count| {
        let mut q = theirs.lock().unwrap().take().unwrap();
        fails(q.finish(), Deadlock, &[]);
        fails(q.scope(|_| Ok(())), Deadlock, &[]);
        count.bump();
    })?;
    q.task(count.write(), move |_| bump())?;
    drop((guard, count, rt));
    ran.reaches(2);
    Ok(())
}

#[test]
fn many_readers_then_a_writer_with_large_closures_and_many_accesses() -> Result {
    let mut q = small_runtime(2, 8).queue();
    let (cells, ballast) = (q.buffer_from(100, &[1_u8; 100])?, [1_u8; 50_000]);
    (0..100_000).try_for_each(|_| q.task(cells.read(), |cells| assert_eq!(cells[0], 1)))?;
    // More accesses than analysis can hold, and a closure larger than any entry.
    let each: [_; 100] = std::array::from_fn(|i| cells.at(i..i + 1).write());
    q.task(each, move |each| {
        each.into_iter().for_each(|mut cell| cell.as_mut_slice()[0] += ballast[9])
    })?;
    assert_eq!(q.read(&cells)?, [2; 100]);
    q.finish()
}

#[test]
fn a_task_starts_while_every_chunk_of_a_kernel_is_busy() -> Result {
    let (mut q, started, open) = (runtime(3).queue(), Count::default(), Count::default());
    let (start, gate, bump) = (started.bumper(), open.gate(), open.bumper());
    q.kernel(2, ()).run(move |_, ()| (start(), gate()).0)?;
    started.reaches(2);
    q.task((), move |()| bump())?;
    open.reaches(1);
    q.finish()
}

#[test]
fn a_fence_waits_without_running_chunks_of_a_later_kernel() -> Result {
    let mut q = runtime(1).queue();
    let (first, later) = (q.buffer::<u8, 1>(1)?, q.buffer::<u8, 1>(64)?);
    let [began, waited] = [(); 2].map(|()| Count::default());
    let (bump, gate, waiter) = (began.bumper(), began.gate(), thread::current().id());
    q.blocking_task(first.write(), move |_| (gate(), thread::sleep(Duration::from_millis(20))).0)?;
    let (fence, theirs) = (q.fence(&first)?, waited.clone());
    q.kernel(64, later.write()).run(move |_, _| {
        if thread::current().id() == waiter && theirs.get() == 0 {
            return Err("the waiter has run it");
        }
        bump();
        theirs.reaches(1);
        Ok(())
    })?;
    began.reaches(1);
    fence.wait()?;
    waited.bump();
    q.finish()
}

#[test]
fn a_lent_thread_is_recalled_from_a_queue_that_has_work_left() -> Result {
    let pool = Pool::builder().workers(0).lent_workers(1).build().unwrap();
    let mut q = Runtime::builder().pool(pool.clone()).build()?.queue();
    let (cell, ran) = (q.buffer::<u8, 1>(1)?, Count::default());
    for _ in 0..100 {
        let (ran, pool) = (ran.clone(), pool.spawner());
        q.task(cell.write(), move |_| {
            if ran.get() < 10 {
                thread::sleep(Duration::from_millis(2));
            }
            (ran.bump(), pool.wake_workers()).0
        })?;
    }
    pool.lend(|| ran.get() > 0).unwrap();
    assert!((1..10).contains(&ran.get()), "{ran:?}");
    q.finish().map(|()| assert_eq!(ran.get(), 100))
}

#[test]
fn a_kernel_with_fewer_chunks_than_threads_does_not_stop_later_tasks_overtaking() -> Result {
    let pool = Pool::builder().workers(4).spin_time(Duration::ZERO).build().unwrap();
    let (mut q, open, ran) =
        (Runtime::builder().pool(pool).build()?.queue(), Count::default(), Count::default());
    // Between them, they deal nothing to each worker.
    for chunks in [2, 3] {
        let met = Count::default();
        q.kernel(chunks, ()).run(move |_, ()| (met.bump(), met.reaches(chunks)).0)?;
        q.finish()?;
    }
    let (gate, bump) = (open.gate(), ran.bumper());
    q.blocking_task((), move |()| gate())?;
    q.task((), move |()| bump())?;
    ran.reaches(1);
    open.bump();
    q.finish()
}
