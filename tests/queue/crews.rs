//! With three threads or more, every one that a kernel can use gets to it.

use crate::support::Count;
use hairspring::{Queue, Result, Runtime, pool::Pool};
use std::{thread, time::Duration};

/// A queue whose workers come only when they are lent.
fn lent(workers: usize, spin_time: Duration) -> Result<(Pool, Queue)> {
    let pool = Pool::builder().workers(0).lent_workers(workers).spin_time(spin_time).build()?;
    Ok((pool.clone(), Runtime::builder().pool(pool).build()?.queue()))
}

/// Waits until this many threads have called it.
fn meeting(met: &Count, threads: usize) -> impl Fn() + Send + Sync + use<> {
    let met = met.clone();
    move || (met.bump(), met.reaches(threads)).0
}

#[test]
fn a_worker_that_comes_late_to_a_loop_leaves_the_next_its_invitation() -> Result {
    let ((pool, mut q), met) = (lent(3, Duration::from_micros(100))?, Count::default());
    let meet = meeting(&met, 3);
    q.kernel(8, ()).run(move |chunk, ()| (chunk.start[0] >= 4).then(&meet).unwrap_or(()))?;
    thread::scope(|threads| {
        for before in [1, 2] {
            let (pool, met) = (&pool, &met);
            threads.spawn(move || (met.reaches(before), pool.lend(|| met.get() >= 3).unwrap()));
        }
        (q.finish(), pool.wake_workers()).0
    })
}

#[test]
fn a_worker_stays_though_its_queue_has_asked_for_one_more() -> Result {
    let ((pool, mut q), over, asked) =
        (lent(2, Duration::from_secs(60))?, Count::default(), Count::default());
    let is_recalled = || (asked.bump(), over.get() > 0).1;
    thread::scope(|threads| {
        let first = Count::default();
        let (meet, pool) = (meeting(&first, 2), &pool);
        threads.spawn(move || (first.reaches(1), pool.lend(is_recalled).unwrap()));
        let once = q.kernel(3, ()).run(move |_, ()| meet()).and_then(|()| q.finish());
        let meet = meeting(&Count::default(), 2);
        let again = q.kernel(3, ()).run(move |_, ()| meet()).and_then(|()| q.finish());
        let between_tasks = asked.get();
        over.bump();
        pool.wake_workers();
        assert_eq!(between_tasks, 1);
        once.and(again)
    })
}

#[test]
fn a_worker_that_takes_a_task_in_place_of_a_loop_is_replaced() -> Result {
    (2..=3).try_for_each(meet_beside_a_task)
}

fn meet_beside_a_task(chunks: usize) -> Result {
    let (pool, mut q) = lent(chunks, Duration::from_micros(100))?;
    let (x, open, met) = (q.object(()), Count::default(), Count::default());
    let (gate, meet, seen) = (open.gate(), meeting(&met, chunks), met.clone());
    q.blocking_task(x.write(), move |_| gate())?;
    q.task(x.write(), move |_| seen.reaches(chunks))?;
    q.kernel(chunks, ()).run(move |_, ()| meet())?;
    thread::scope(|threads| {
        threads.spawn(|| {
            met.reaches(1);
            open.bump();
            // Long enough, as a rule, for the blocking task to end.
            thread::sleep(Duration::from_millis(20));
            let lend = || (pool.lend(|| met.get() >= chunks).unwrap(), pool.wake_workers()).0;
            thread::scope(|more| (0..chunks).for_each(|_| _ = more.spawn(lend)));
        });
        q.finish()
    })
}
