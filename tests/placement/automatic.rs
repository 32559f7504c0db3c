//! The choices of automatic placement.

use crate::rig::{COSTS, Increment, LEN, Rig, assert_all, assert_says, increment_on_cpu, on_cpu};
use hairspring::{Device, Place, Queue, Result, Runtime};
use hairspring_conformance::{Counters, Settings};

#[allow(dead_code, reason = "nothing is computed, so nothing is checked")]
#[path = "../../examples/lstm/model.rs"]
mod lstm;

/// One whose device computes nothing.
fn dry_queue() -> Result<Queue> {
    let builder = Runtime::builder().devices([Device::dry().with_costs(COSTS)]).place(Place::Auto);
    Ok(builder.explain(true).build()?.queue())
}

#[test]
fn small_work_never_touches_the_device() -> Result {
    let mut rig = Rig::new();
    let (row, increment) = (rig.row(), Increment::taking(6));
    for _ in 0..1000 {
        increment.submit(&mut rig.q, &row)?;
        rig.q.ops(|g| g.set(&row, g.get(&row) + 1.0))?;
    }
    assert_all(&mut rig.q, &row, 2000);
    assert_eq!(rig.counters(), Counters::default());
    Ok(())
}

#[test]
fn a_stated_cost_decides_how_soon_a_kernel_goes_to_the_device() -> Result {
    for (microseconds, on_cpu) in [(1000, 0), (100, 2), (10, 29), (5, 100)] {
        let mut rig = Rig::new();
        let row = rig.row();
        Increment::taking(microseconds).repeat(100, &mut rig.q, &row)?;
        assert_all(&mut rig.q, &row, 100);
        assert_eq!(100 - rig.counters().launches, on_cpu, "at {microseconds} us");
    }
    Ok(())
}

#[test]
fn small_tasks_follow_the_data_of_large_ones_and_no_other() -> Result {
    let mut rig = Rig::new();
    let (shared, apart) = (rig.row(), rig.row());
    let (large, small) = (Increment::taking(1000), Increment::taking(1));
    for _ in 0..20 {
        large.submit(&mut rig.q, &shared)?;
        small.submit(&mut rig.q, &shared)?;
        small.submit(&mut rig.q, &apart)?;
    }
    let Counters { launches, downloaded_bytes, .. } = rig.counters();
    assert_eq!((launches, downloaded_bytes), (40, 0));
    assert_all(&mut rig.q, &shared, 40);
    assert_all(&mut rig.q, &apart, 20);
    Ok(())
}

#[test]
fn a_cpu_only_op_keeps_a_loop_on_the_cpu_unless_the_trips_pay() -> Result {
    for (microseconds, trips) in [(15, 0), (1000, 200)] {
        let mut rig = Rig::new();
        let (row, increment) = (rig.row(), Increment::taking(microseconds));
        for _ in 0..200 {
            increment.submit(&mut rig.q, &row)?;
            increment_on_cpu(&mut rig.q, &row)?;
        }
        assert_all(&mut rig.q, &row, 400);
        assert_eq!(rig.counters().downloaded_bytes, trips * 4 * LEN, "at {microseconds} us");
    }
    Ok(())
}

#[test]
fn a_device_only_kernel_draws_the_small_tasks_of_its_loop_after_it() -> Result {
    let mut rig = Rig::new();
    let (row, small) = (rig.row(), Increment::taking(1));
    let mut fetched = Vec::new();
    for _ in 0..2 {
        for _ in 0..50 {
            rig.q.kernel(LEN, row.write()).launch(&small.0, ())?;
            small.submit(&mut rig.q, &row)?;
        }
        fetched.push(rig.counters().downloaded_bytes / (4 * LEN));
    }
    assert!(fetched[0] < 20 && fetched[1] == fetched[0], "{fetched:?}");
    assert_all(&mut rig.q, &row, 200);
    Ok(())
}

#[test]
fn work_that_copying_would_outweigh_stays_on_the_cpu() -> Result {
    let mut q = dry_queue()?;
    let data = q.buffer::<f32, 1>(1 << 18)?;
    let mut run = |is_touched| {
        for _ in 0..100 {
            q.ops(|g| g.set(&data, g.get(&data) + 1.0))?;
            if is_touched {
                q.task(data.write(), |_| ())?;
            }
        }
        q.explain().map(|explanation| explanation.on_devices())
    };
    assert_eq!(run(true)?, 0);
    assert!(run(false)? > 80);
    Ok(())
}

/// Phases in which the device gains 7 us a step, and then loses 8.
fn alternate(q: &mut Queue, phases: usize, steps: usize) -> Result {
    let (row, increment) = (q.buffer(LEN)?, Increment::taking(10));
    for step in 0..phases * steps {
        increment.submit(q, &row)?;
        if step / steps % 2 == 1 {
            q.task(row.write(), |_| ())?;
        }
    }
    Ok(())
}

#[test]
fn choices_do_not_flap() -> Result {
    let mut rig = Rig::new();
    alternate(&mut rig.q, 40, 70)?;
    assert_eq!(rig.q.explain()?.moves(), 2);
    Ok(())
}

#[test]
fn choices_follow_each_lasting_change() -> Result {
    let mut rig = Rig::new();
    alternate(&mut rig.q, 4, 500)?;
    assert_eq!(rig.q.explain()?.moves(), 4);
    Ok(())
}

#[test]
fn asking_for_an_explanation_changes_no_choice() -> Result {
    let launches = |explains| {
        let mut rig = Rig::with(Settings::default(), Runtime::builder().explain(explains));
        let row = rig.row();
        Increment::taking(6).repeat(500, &mut rig.q, &row)?;
        rig.q.finish()?;
        alternate(&mut rig.q, 3, 100).map(|()| rig.counters().launches)
    };
    assert_eq!(launches(true)?, launches(false)?);
    Ok(())
}

#[test]
fn short_lived_queues_carry_on_from_each_other() -> Result {
    let mut rig = Rig::new();
    let (rt, increment) = (rig.q.runtime().clone(), Increment::taking(30));
    for _ in 0..50 {
        let mut q = rt.queue();
        let row = q.buffer(LEN)?;
        increment.repeat(2, &mut q, &row)?;
        assert_all(&mut q, &row, 2);
    }
    assert!((90..100).contains(&rig.counters().launches));
    Ok(())
}

#[test]
fn a_recording_goes_whole_to_the_device_if_any_of_it_is_large() -> Result {
    for (microseconds, replays) in [(1, 0), (1000, 10)] {
        let mut rig = Rig::new();
        let (first, second) = (rig.row(), rig.row());
        let recording = rig.q.record(|r| {
            Increment::taking(1).record(r, &first)?;
            Increment::taking(microseconds).record(r, &second)
        })?;
        rig.q.replay(&recording, ())?;
        let before = rig.counters();
        (0..10).try_for_each(|_| rig.q.replay(&recording, ()))?;
        let after = rig.counters();
        assert_eq!((after.replays, after.launches), (replays, before.launches));
        assert_all(&mut rig.q, &first, 11);
        assert_all(&mut rig.q, &second, 11);
    }
    Ok(())
}

#[test]
fn a_recording_of_device_only_kernels_is_recorded_there() -> Result {
    let mut rig = Rig::new();
    let (row, Increment(kernel)) = (rig.row(), Increment::taking(1));
    let step =
        |r: &mut hairspring::Recorder<()>| r.kernel(LEN, row.write()).launch(&kernel, |()| ());
    let recording = rig.q.record(|r| step(r).and(step(r)))?;
    (0..3).try_for_each(|_| rig.q.replay(&recording, ()))?;
    assert_eq!(rig.counters().replays, 3);
    assert_all(&mut rig.q, &row, 6);
    Ok(())
}

#[test]
fn lstms_settle_on_the_side_that_the_costs_favour() -> Result {
    // Hidden units and batch, and whether the device wins without a dropout and with one.
    let sweep = [
        ([32, 1], [false, false]),
        ([128, 1], [false, false]),
        ([32, 16], [false, false]),
        ([128, 4], [true, false]),
        ([32, 32], [true, false]),
        ([32, 256], [true, true]),
        ([256, 1], [true, true]),
        ([128, 16], [true, true]),
        ([512, 1], [true, true]),
        ([512, 256], [true, true]),
    ];
    for ([hidden, batch], sides) in sweep {
        for (has_dropout, is_for_device) in [false, true].into_iter().zip(sides) {
            let device = Device::dry().with_costs(COSTS);
            let rt =
                Runtime::builder().devices([device]).place(Place::Auto).explain(true).build()?;
            let (mut q, mut state) = (rt.queue(), vec![0.0; batch * hidden]);
            let problem = lstm::Problem::of(lstm::Design { hidden, steps: 20, batch, has_dropout });
            let model = lstm::Lstm::new(&rt, &mut q, &problem)?;
            (0..3).try_for_each(|_| model.run(&mut q, &mut state))?;
            let explanation = q.explain()?;
            assert_eq!(
                explanation.moves(),
                u32::from(is_for_device),
                "{hidden} x {batch}: {explanation}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_block_is_billed_for_what_it_touches_of_a_buffer() -> Result {
    const ALL: usize = 1 << 21;
    for (len, is_spread) in [(4, false), (4, true), (1 << 15, false)] {
        let mut q = dry_queue()?;
        let (big, out) = (q.buffer::<f32, 1>(ALL)?, q.buffer::<f32, 1>(len)?);
        q.ops(|g| g.set(&big, 1.0))?;
        for _ in 0..100 {
            q.ops(|g| {
                let all = g.get(&big);
                let some = if is_spread { all.step_by(0, ALL / len) } else { all.slice(0, 0..len) };
                g.set(&out, some + 1.0)
            })?;
            q.read(&out)?;
        }
        assert_eq!(q.explain()?.moves(), 0, "{len} elements, spread: {is_spread}");
    }
    Ok(())
}

#[test]
fn a_move_pays_for_the_weights_whichever_task_comes_last() -> Result {
    let mut q = dry_queue()?;
    let weights = q.runtime().frozen([2048, 1024], &vec![0.0_f32; 1 << 21])?;
    let (x, y) = (q.buffer::<f32, 1>(2048)?, q.buffer::<f32, 1>(1024)?);
    let (row, light) = (q.buffer(LEN)?, Increment::taking(7));
    let mut moves_after = |steps| {
        for _ in 0..steps {
            q.ops(|g| g.set(&y, g.get(&x).matmul(&weights)))?;
            q.ops(|g| g.set(&y, g.get(&y) + 1.0))?;
            light.submit(&mut q, &row)?;
        }
        q.explain().map(|explanation| explanation.moves())
    };
    assert_eq!([moves_after(3)?, moves_after(3)?], [0, 1]);
    Ok(())
}

#[test]
fn the_trip_at_the_end_of_a_scope_is_billed() -> Result {
    for (microseconds, launches) in [(15, 0), (1000, 200)] {
        let (mut rig, increment, mut data) =
            (Rig::new(), Increment::taking(microseconds), [0.0; LEN]);
        for _ in 0..200 {
            rig.q.scope(|scope| {
                let row = scope.borrow_mut(LEN, &mut data)?;
                scope.kernel(LEN, row.write()).run_anywhere(&increment.0, (), |_, row| on_cpu(row))
            })?;
        }
        assert_eq!((rig.counters().launches, data), (launches, [200.0; LEN]));
    }
    Ok(())
}

#[test]
fn frozen_data_is_billed_for_its_copy_once() -> Result {
    for (is_fresh, moves) in [(true, 0), (false, 1)] {
        let mut q = dry_queue()?;
        let (rt, out) = (q.runtime().clone(), q.buffer::<f32, 1>(256)?);
        let (x, elements) = (q.buffer::<f32, 1>(1024)?, vec![0.0_f32; 1 << 19]);
        let mut table = rt.frozen([2048, 256], &elements)?;
        for _ in 0..30 {
            if is_fresh {
                table = rt.frozen([2048, 256], &elements)?;
            }
            q.ops(|g| g.set(&out, g.get(&x).matmul(g.get(&table).slice(0, 0..1024))))?;
        }
        assert_eq!(q.explain()?.moves(), moves);
    }
    Ok(())
}

#[test]
fn small_tasks_after_a_large_one_move_nothing_and_are_not_billed_for_good() -> Result {
    let mut rig = Rig::new();
    let row = rig.row();
    Increment::taking(10).submit(&mut rig.q, &row)?;
    Increment::taking(6).repeat(1100, &mut rig.q, &row)?;
    assert_eq!(rig.counters(), Counters::default());
    assert_says(rig.text(), "76 runs on the CPU, because it is too small");
    Ok(())
}

#[test]
fn what_small_tasks_would_gain_counts_at_the_next_large_one() -> Result {
    let mut rig = Rig::new();
    let row = rig.row();
    for launches in [0, 201] {
        Increment::taking(10).submit(&mut rig.q, &row)?;
        Increment::taking(6).repeat(200, &mut rig.q, &row)?;
        assert_eq!(rig.counters().launches, launches);
    }
    Ok(())
}
