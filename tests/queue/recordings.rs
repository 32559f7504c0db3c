//! Recordings, replayed or run in real time.

use crate::support::{fails, runtime, small_runtime};
use hairspring::{ErrorKind::*, Result, kernel::Sum};

#[test]
fn a_replay_takes_new_inputs_and_arguments_and_may_exceed_the_window() -> Result {
    let mut q = small_runtime(2, 2).queue();
    let (input, scale, total) =
        (q.buffer::<f32, 1>(8)?, q.buffer::<f32, 1>(1)?, q.buffer::<f32, 1>(1)?);
    let body = q.record(|r| {
        r.task(scale.overwrite(), |scale, (factor, _): (f32, f32)| scale[0] = factor)?;
        r.ops(|g| g.set(&input, g.get(&input) * &scale))?;
        r.kernel(8, (input.read(), total.write().reduce(Sum)))
            .run(|chunk, (input, mut total), (_, offset)| total.add(input[chunk.start] + offset))
    })?;
    assert_eq!(q.read(&scale)?, [0.0], "recording runs nothing");
    for (value, arguments) in [(1.0, (2.0, 0.5)), (3.0, (10.0, 0.0))] {
        q.upload(&input, &[value; 8])?;
        q.replay(&body, arguments)?;
    }
    fails(q.runtime().queue().replay(&body, (0.0, 0.0)), WrongQueue, &[]);
    drop((body, input, scale));
    assert_eq!(q.read(&total)?, [8.0 * (2.5 + 30.0)]);
    Ok(())
}

#[test]
fn in_real_time_errors_follow_the_data_and_come_back_with_the_queue() -> Result {
    let mut q = runtime(1).queue();
    let [a, b, runs] = [q.buffer::<u8, 1>(1)?, q.buffer(1)?, q.buffer(1)?];
    let body = q.record(|r| {
        r.named("source").task(a.overwrite(), |a, value: Option<u8>| {
            value.map(|value| a[0] = value).ok_or("no input")
        })?;
        r.task((a.read(), b.overwrite()), |(a, b), _| b[0] = a[0] + 1)?;
        r.task(runs.write(), |runs, _| runs[0] += 1)
    })?;
    let mut alone = q.into_real_time(body)?;
    fails(alone.run(None), Failed, &["`source`", "no input"]);
    fails(alone.read_into(&b, &mut [0]), Failed, &["`source`"]);
    alone.run(Some(4))?;
    assert_eq!(alone.call((b.read(), runs.read()), |(b, runs)| (b[0], runs[0]))?, (5, 2));
    fails(alone.upload(&a, &[]), ShapeMismatch, &[]);
    fails(alone.upload(a.at(1..2), &[0]), OutOfBounds, &[]);

    fails(alone.run(None), Failed, &[]);
    let (mut q, body) = alone.into_inner();
    q.task(runs.write(), |_| Err("later"))?;
    fails(q.call((runs.read(), b.read()), |_| ()), Failed, &["`source`"]);
    fails(q.finish(), Failed, &["later"]);
    fails(q.into_real_time(body), Failed, &["`source`"]);
    Ok(())
}

#[test]
fn in_real_time_many_failed_boxes_mark_nothing_between_them() -> Result {
    let mut q = runtime(1).queue();
    let x = q.buffer::<u8, 1>(40)?;
    let body = q.record(|r| {
        (0..40).step_by(2).try_for_each(|even: usize| {
            r.task(x.at(even).overwrite(), |_, outcome: Result<(), &'static str>| outcome)?;
            r.task(x.at(even + 1).read(), |_, _| ())
        })
    })?;
    let mut alone = q.into_real_time(body)?;
    fails(alone.run(Err("glitch")), Failed, &["glitch"]);
    alone.run(Ok(()))?;
    alone.read_into(&x, &mut [0; 40])
}
