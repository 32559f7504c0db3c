//! The promises of a queue, with its work on devices.

use crate::{
    rig::{Rig, Stencil, add, eventually},
    support::{Count, OnDrop, fails},
};
use hairspring::{
    Buffer, ErrorKind, Frozen, Kernel, Place, Result, Runtime,
    kernel::{Max, Min, Product, Sum},
};
use hairspring_conformance::{Closure, Settings};
use std::{sync::mpsc, thread, time::Duration};

#[test]
fn a_stencil_gives_the_same_on_any_devices() -> Result {
    let run = |q: &mut _, is_tiled| {
        let mut stencil = Stencil::new(q, 21)?;
        (0..6).try_for_each(|_| stencil.step(q, is_tiled))?;
        q.read(&stencil.grids[0])
    };
    let expected = run(&mut Runtime::builder().place(Place::Cpu).build()?.queue(), false)?;
    for (seed, count) in (0..24).zip([1, 2, 3, 4, 6, 7].into_iter().cycle()) {
        let settings =
            Settings { seed, peers: seed & 8 > 0, unified: seed >= 16, ..Settings::default() };
        assert_eq!(run(&mut Rig::new(count, settings).q, seed % 5 < 2)?, expected);
    }
    Ok(())
}

#[test]
fn each_reduction_is_combined_across_devices() -> Result {
    let kernel = Kernel::new().other(Closure::new(|call| {
        let [index] = call.index();
        (1..5).for_each(|to| call.add_at(to, index % 2, call.get::<i64, 1>(0, [index])));
    }));
    for count in [1, 3] {
        let q = &mut Rig::new(count, Settings::default()).q;
        let values = q.buffer_from(6, &[3_i64, -1, 4, 2, -5, 9])?;
        let [sum, product, least, most] =
            &[(); 4].map(|()| q.buffer_from(2, &[10_i64; 2]).unwrap());
        let keeping = (sum.write().reduce(Sum), product.write().reduce(Product));
        let fresh = (least.overwrite().reduce(Min), most.overwrite().reduce(Max));
        q.kernel(6, (values.read(), keeping, fresh)).launch(&kernel, ())?;
        let results = [sum, product, least, most].map(|result| q.read(result).unwrap());
        assert_eq!(results, [[12, 20], [-600, -180], [-5, -1], [4, 9]]);
    }
    Ok(())
}

#[test]
fn work_reaches_the_devices_and_comes_back_with_no_further_call() -> Result {
    let (mut rig, arrived) = (Rig::new(3, Settings::default()), Count::default());
    let mut stencil = Stencil::new(&mut rig.q, 12)?;
    rig.controls.iter().for_each(|control| control.hold());
    (0..5).try_for_each(|_| stencil.step(&mut rig.q, false))?;
    let bump = arrived.bumper();
    rig.q.task(stencil.grids[0].read(), move |_| bump())?;
    eventually(|| rig.controls[0].counters().bulks > 0);
    // Long enough for every thread to fall asleep.
    thread::sleep(Duration::from_millis(20));
    assert_eq!(arrived.get(), 0);
    rig.controls.iter().for_each(|control| control.release());
    arrived.reaches(1);
    Ok(())
}

#[test]
fn a_stalled_device_holds_up_only_what_depends_on_it() -> Result {
    let mut rig = Rig::new(2, Settings::default());
    let (q, add) = (&mut rig.q, add());
    let [stuck, other, local] = &[(); 3].map(|()| q.buffer::<f32, 1>(1).unwrap());
    rig.controls[0].hold();
    q.on(Place::Device(0))?.kernel(1, stuck.write()).launch(&add, 1.0_f32)?;
    let fence = q.fence(stuck)?;
    q.on(Place::Device(1))?.kernel(1, other.write()).launch(&add, 2.0_f32)?;
    q.task(local.write(), |local| local[0] = 3.0)?;
    assert_eq!((q.read(other)?, q.read(local)?, fence.is_ready()), (vec![2.0], vec![3.0], false));
    rig.controls[0].release();
    assert_eq!(*fence.wait()?, [1.0]);
    Ok(())
}

#[test]
fn dependent_kernels_are_queued_behind_each_other_in_few_bulks() -> Result {
    let mut rig = Rig::with(1, Settings::default(), Runtime::builder().workers(0));
    let ([a, b], add) = (&[(); 2].map(|()| rig.q.buffer::<f32, 1>(4).unwrap()), add());
    rig.q.ops(|g| [a, b].into_iter().for_each(|it| g.set(it, 0.0)))?;
    let before = rig.counters();
    for buffer in [a, b].into_iter().cycle().take(100) {
        rig.q.kernel(4, buffer.write()).launch(&add, 1.0_f32)?;
    }
    assert_eq!(rig.q.read(b)?, [50.0; 4]);
    let after = rig.counters();
    // One barrier for each pair, and one before the copy back.
    assert_eq!((after.bulks - before.bulks, after.barriers - before.barriers), (1, 50));
    Ok(())
}

#[test]
fn a_round_trip_is_one_bulk() -> Result {
    let mut rig = Rig::with(1, Settings::default(), Runtime::builder().workers(0));
    let x = rig.q.buffer::<f32, 1>(256)?;
    for round in 1..5 {
        rig.q.upload(&x, &[round as f32; 256])?;
        rig.q.ops(|g| g.set(&x, g.get(&x) * 2.0))?;
        assert_eq!(rig.q.read(&x)?, [2.0 * round as f32; 256]);
        assert_eq!(rig.counters().bulks, round);
    }
    Ok(())
}

#[test]
fn memory_stays_bounded_while_a_device_is_stalled() -> Result {
    let (mut rig, add) = (Rig::one(), add());
    let (x, control) = (rig.q.buffer::<f32, 1>(1)?, rig.controls[0].clone());
    control.hold();
    thread::scope(|threads| {
        let submitter = threads
            .spawn(|| (0..6000).try_for_each(|_| rig.q.kernel(1, x.write()).launch(&add, 1.0_f32)));
        eventually(|| control.counters().launches >= 2000);
        thread::sleep(Duration::from_millis(30));
        assert!(!submitter.is_finished() && control.counters().launches < 2100);
        control.release();
        submitter.join().unwrap()
    })?;
    assert_eq!(rig.q.read(&x)?, [6000.0]);
    Ok(())
}

#[test]
fn fences_and_finishing_can_be_awaited() -> Result {
    let (mut rig, add) = (Rig::one(), add());
    let (x, control) = (rig.q.buffer::<f32, 1>(1)?, rig.controls[0].clone());
    let release_soon = || {
        control.hold();
        let control = control.clone();
        thread::spawn(move || (thread::sleep(Duration::from_millis(10)), control.release()));
    };
    release_soon();
    rig.q.kernel(1, x.write()).launch(&add, 1.0_f32)?;
    assert_eq!(*pollster::block_on(rig.q.fence(&x)?)?, [1.0]);
    release_soon();
    control.lose_after(0);
    rig.q.kernel(1, x.write()).launch(&add, 1.0_f32)?;
    fails(pollster::block_on(rig.q.finished()), ErrorKind::DeviceLost, &[]);
    Ok(())
}

#[test]
fn a_scope_gives_its_slices_back_with_what_devices_wrote() -> Result {
    let (mut rig, add, mut samples) = (Rig::new(2, Settings::default()), add(), [1.0_f32; 100]);
    rig.q.scope(|scope| {
        let (gain, samples) = (scope.borrow(1, &[3.0_f32])?, scope.borrow_mut(100, &mut samples)?);
        scope.kernel(100, samples.write()).launch(&add, 1.0_f32)?;
        scope.ops(|g| g.set(&samples, g.get(&samples) * &gain))
    })?;
    assert_eq!(samples, [6.0; 100]);
    Ok(())
}

#[test]
fn frozen_data_is_uploaded_once_for_all_queues() -> Result {
    let mut rig = Rig::one();
    let weights = rig.q.buffer::<f32, 1>(1000)?;
    rig.q.ops(|g| g.set(&weights, 2.0))?;
    let (weights, runtime) = (rig.q.freeze(weights)?, rig.q.runtime().clone());
    thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                let mut q = runtime.queue();
                let total = q.buffer::<f32, 1>(1).unwrap();
                q.ops(|g| g.set(&total, g.get(&weights).sum(0))).unwrap();
                assert_eq!(q.read(&total).unwrap(), [2000.0]);
            });
        }
    });
    assert_eq!(rig.counters().uploaded_bytes, 4000);
    Ok(())
}

#[test]
fn what_is_dropped_outlives_the_device_work_that_uses_it() -> Result {
    let (mut rig, dropped) = (Rig::one(), Count::default());
    let (weights, x) = (rig.q.runtime().frozen(4, &[1.0_f32; 4])?, rig.q.buffer::<f32, 1>(4)?);
    rig.q.ops(|g| g.set(&x, &weights))?;
    rig.q.finish()?;
    rig.controls[0].hold();
    let (sum, outlives_the_device) = (rig.q.buffer::<f32, 1>(4)?, add());
    rig.q.kernel(4, x.write()).launch(&outlives_the_device, 1.0_f32)?;
    rig.q.ops(|g| g.set(&sum, g.get(&x) + &weights))?;
    drop((weights, x, rig.q.object(OnDrop(dropped.clone()))));
    // These would be dealt the same blocks, if those had gone back to the pool.
    let mut other = rig.q.runtime().queue();
    let fresh = [(); 2].map(|()| other.buffer::<f32, 1>(4).unwrap());
    other.ops(|g| fresh.iter().for_each(|it| g.set(it, 9.0)))?;
    eventually(|| rig.controls[0].counters().launches == 4);
    rig.controls[0].release();
    assert_eq!(rig.q.read(&sum)?, [3.0; 4]);
    rig.q.finish()?;
    assert_eq!(dropped.get(), 1);

    let control = rig.controls[0].clone();
    drop((rig, other, fresh, sum));
    eventually(|| control.counters().live_blocks == 0);
    control.assert_clean();
    Ok(())
}

#[test]
fn a_recording_is_recorded_on_the_device_and_takes_new_arguments() -> Result {
    let (mut rig, add) = (Rig::one(), add());
    let x = rig.q.buffer::<f32, 1>(1000)?;
    let recording = rig.q.record(|r| {
        r.kernel(0..100, x.write()).launch(&add, |step: f32| step)?;
        r.ops(|g| g.set(x.at(0..100), g.get(x.at(0..100)) * 2.0))?;
        r.kernel(0..100, x.write()).launch(&add, |step: f32| -step)
    })?;
    [1.0, 10.0].into_iter().try_for_each(|step| rig.q.replay(&recording, step))?;
    assert_eq!(rig.q.read(x.at(99..101))?, [12.0, 0.0]);
    let counters = rig.counters();
    assert_eq!((counters.replays, counters.launches, counters.programs), (2, 0, 3));

    // The buffer outgrows its block, so the device must record again.
    rig.q.kernel(1000, x.write()).launch(&add, 1.0_f32)?;
    rig.q.replay(&recording, 100.0)?;
    assert_eq!(rig.q.read(x.at(99..101))?, [126.0, 1.0]);
    assert_eq!(rig.counters().replays, 3);
    Ok(())
}

#[test]
fn real_time_starts_from_what_devices_wrote() -> Result {
    let rig = Rig::one();
    let mut q = rig.q.runtime().queue();
    let (x, other) = (q.buffer::<f32, 1>(2)?, q.buffer::<f32, 1>(1)?);
    q.ops(|g| [&x, &other].into_iter().for_each(|it| g.set(it, 3.0)))?;
    let square = q.record(|r| r.ops(|g| g.set(&x, g.get(&x).square())))?;
    let mut audio = q.into_real_time(square)?;
    audio.run(())?;
    assert_eq!(audio.call((x.read(), other.read()), |(x, other)| (x[0], other[0]))?, (9.0, 3.0));
    let (mut q, square) = audio.into_inner();
    q.replay(&square, ())?;
    assert_eq!(q.read(&x)?, [81.0; 2]);

    let on_device = q.record(|r| r.kernel(2, x.write()).launch(&add(), |()| 1.0_f32))?;
    fails(q.into_real_time(on_device), ErrorKind::Unsupported, &["no body for the CPU"]);
    Ok(())
}

#[test]
fn finishing_can_be_awaited_while_buffers_are_dropped() -> Result {
    let (mut rig, add) = (Rig::new(2, Settings::default()), add());
    for round in 0..500 {
        let x = rig.q.buffer::<f32, 1>(64)?;
        rig.q.kernel(64, x.write()).launch(&add, 1.0_f32)?;
        let dropper =
            if round % 2 == 0 { Some(thread::spawn(|| drop(x))) } else { (drop(x), None).1 };
        pollster::block_on(rig.q.finished())?;
        dropper.into_iter().for_each(|dropper| dropper.join().unwrap());
    }
    assert_eq!(rig.counters().launches, 500);
    Ok(())
}

#[test]
fn data_may_be_dropped_while_its_window_passes_to_a_new_queue() -> Result {
    let (rig, add) = (Rig::one(), add());
    let runtime = rig.q.runtime();
    let (sender, data) = mpsc::sync_channel::<Vec<(Buffer<f32>, Frozen<f32>)>>(0);
    let dropper = thread::spawn(|| data.into_iter().for_each(drop));
    for round in 0..2000 {
        let mut q = runtime.queue();
        let pair = |_| Ok((q.buffer(1)?, runtime.frozen(1, &[0.0])?));
        let mut all = (0..8).map(pair).collect::<Result<Vec<_>>>()?;
        all.iter().try_for_each(|(_, frozen)| q.task(frozen.read(), |_| ()))?;
        q.kernel(1, all[0].0.write()).launch(&add, 1.0_f32)?;
        drop(q);
        sender.send(all.split_off(round % 3)).unwrap();
        drop(all);
        runtime.queue().finish()?;
    }
    drop(sender);
    dropper.join().unwrap();
    Ok(())
}

#[test]
fn the_destructor_of_an_object_that_outlives_its_queue_holds_up_no_other() -> Result {
    struct Flush(Runtime, Count);
    impl Drop for Flush {
        fn drop(&mut self) {
            self.0.queue().finish().unwrap();
            self.1.bump();
        }
    }
    let (rig, flushed) = (Rig::one(), Count::default());
    let mut q = rig.q.runtime().queue();
    let (x, flush) =
        (q.buffer::<f32, 1>(1)?, q.object(Flush(q.runtime().clone(), flushed.clone())));
    q.kernel(1, x.write()).launch(&add(), 1.0_f32)?;
    drop((q, flush));
    assert_eq!(flushed.get(), 1);
    Ok(())
}
