//! Loops that make a buffer for each step, and drop it while its tasks are in flight.

use crate::support::{Count, OnDrop, runtime};
use hairspring::{Queue, Result, TryError};
use std::{fmt, thread};

const MIB: usize = 1 << 20;

/// Submits a task on a new buffer, which it does not touch.
fn step(q: &mut Queue, bytes: usize, ran: &Count) -> Result {
    let (buffer, bump) = (q.buffer::<u8, 1>(bytes)?, ran.bumper());
    q.task(buffer.write(), move |_| bump())
}

#[test]
fn the_submitter_stays_a_few_large_buffers_ahead_and_many_small_ones() -> Result {
    for (bytes, ahead) in [(MIB, 1..=3), (20 * MIB, 1..=3), (16, 100..=100)] {
        let (mut q, ran) = (runtime(0).queue(), Count::default());
        (0..100).try_for_each(|_| step(&mut q, bytes, &ran))?;
        assert!(ahead.contains(&(100 - ran.get())), "{} of {bytes} bytes ran", ran.get());
    }
    Ok(())
}

#[test]
fn the_submitter_stays_a_few_frozen_buffers_ahead() -> Result {
    let (mut q, ran) = (runtime(0).queue(), Count::default());
    for _ in 0..20 {
        let (input, bump) = (q.runtime().frozen_from_vec(MIB, vec![0_u8; MIB])?, ran.bumper());
        q.task(input.read(), move |_| bump())?;
    }
    assert!((17..20).contains(&ran.get()), "{} ran", ran.get());
    Ok(())
}

#[test]
fn the_submitter_goes_past_a_task_that_waits_for_it() -> Result {
    let (mut q, open, ran) = (runtime(1).queue(), Count::default(), Count::default());
    let gate = open.gate();
    q.blocking_task((), move |()| gate())?;
    (0..40).try_for_each(|_| step(&mut q, MIB, &ran))?;
    ran.reaches(40);
    open.bump();
    q.finish()
}

#[test]
fn a_submitter_that_must_not_block_runs_nothing_and_is_stopped_at_a_gibibyte() -> Result {
    let (mut q, ran) = (runtime(0).queue(), Count::default());
    let two_steps = q.record(|r| (0..2).try_for_each(|_| r.task((), |(), ()| ())))?;
    for _ in 0..20 {
        pollster::block_on(q.ready())?;
        drop(q.buffer::<u8, 1>(MIB)?);
        step(&mut q, MIB, &ran)?;
        q.replay(&two_steps, ())?;
    }
    let mut is_taken = || -> Result<bool> {
        let buffer = q.buffer::<u8, 1>(300 * MIB)?;
        Ok(!matches!(q.try_task(buffer.write(), |_| ()), Err(TryError::Full(_))))
    };
    assert_eq!([(); 5].map(|()| is_taken().unwrap()), [true, true, true, true, false]);
    assert_eq!(ran.get(), 0);
    Ok(())
}

#[test]
fn having_asked_for_room_once_does_not_lift_the_limit() -> Result {
    let (mut q, ran) = (runtime(0).queue(), Count::default());
    pollster::block_on(q.ready())?;
    (0..8).try_for_each(|_| step(&mut q, 300 * MIB, &ran))?;
    assert!(ran.get() >= 4, "{} ran", ran.get());
    Ok(())
}

#[test]
fn buffers_of_a_queue_that_has_gone_do_not_fill_the_next_ones_window() -> Result {
    let rt = runtime(0);
    let old = rt.queue();
    let buffers = [(); 5].map(|()| old.buffer::<u8, 1>(300 * MIB).unwrap());
    drop(old);
    let mut q = rt.queue();
    q.task((), |()| ())?;
    drop(buffers);
    assert!(q.try_task((), |()| ()).is_ok());
    Ok(())
}

#[test]
fn results_are_right_when_buffers_are_dropped_by_tasks_and_other_threads() -> Result {
    let (mut q, mut rng) = (runtime(2).queue(), fastrand::Rng::with_seed(2));
    let (total, mut expected) = (q.buffer::<u64, 1>(1)?, 0);
    for value in 0..1000 {
        let len = 1 << rng.u32(..16);
        let part = q.buffer::<u64, 1>(len)?;
        let held = rng.bool().then(|| part.clone());
        q.task(part.write(), move |part| part[len - 1] += value)?;
        q.task((part.read(), total.write()), move |(part, total)| {
            total[0] += part[len - 1] + part[0];
            drop(held);
        })?;
        expected += if len == 1 { 2 * value } else { value };
        if value % 50 == 0 {
            thread::spawn(|| drop(part)).join().unwrap();
        }
    }
    assert_eq!(q.read(&total)?, [expected]);
    Ok(())
}

#[test]
fn a_loops_buffers_keep_no_error_past_the_end_of_a_wait_for_everything() -> Result {
    /// It goes with the last buffer that it marks.
    #[derive(Debug)]
    struct Witness(#[expect(dead_code, reason = "it is only dropped")] OnDrop);
    impl fmt::Display for Witness {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("seen")
        }
    }
    impl std::error::Error for Witness {}

    let waits: [fn(Queue) -> Option<Queue>; 3] = [
        |mut q| q.finish().err().map(|_| q),
        |mut q| pollster::block_on(q.finished()).err().map(|_| q),
        |_| None,
    ];
    for wait in waits {
        let (mut q, freed) = (runtime(1).queue(), Count::default());
        for _ in 0..10 {
            let witness = Witness(OnDrop(freed.clone()));
            q.task(q.buffer::<u8, 1>(1)?.write(), |_| Err(witness))?;
        }
        let _kept = wait(q);
        assert_eq!(freed.get(), 10);
    }
    Ok(())
}
