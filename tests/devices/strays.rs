//! A kernel that leaves its declared box fails on a device, as its closure would on the CPU. So does
//! one whose loops the driver cuts short.

use crate::{rig::Rig, support::fails};
use hairspring::{Buffer, ErrorKind::Failed, Kernel, Queue, Result, Runtime, kernel::Sum};
use hairspring_conformance::{Call, Closure, Settings};

const LEN: usize = 64;

/// Gives each element the value of the next in another row.
fn shift() -> Kernel {
    let wgsl = "
        var<storage, read_write> to: array<u32>;
        var<storage, read> source: array<u32>;
        fn kernel(i: u32) { to_set(i, source_get(i + 1)); }";
    Kernel::new().wgsl(wgsl).other(Closure::new(|call| {
        let [i] = call.index();
        call.set(0, [i], call.get::<u32, 1>(1, [i + 1]));
    }))
}

/// Counts how often each number occurs.
fn tally() -> Kernel {
    let wgsl = "
        var<storage, read> numbers: array<u32>;
        var<storage, read_write> counts: array<u32>;
        fn kernel(i: u32) { counts_add_at(numbers_get(i), 1u); }";
    let closure = |call: &Call<'_>| {
        call.add_at(1, call.get::<u32, 1>(0, call.index()) as usize, 1_u32);
    };
    Kernel::new().wgsl(wgsl).other(Closure::new(closure))
}

fn a_missing_mapper_spoils_only_what_follows(q: &mut Queue) -> Result {
    let (ramp, shift) = (Vec::from_iter(0..LEN as u32), &shift());
    let [input, bad, derived, before, after] =
        &[(); 5].map(|()| q.buffer_from(LEN, &ramp).unwrap());
    let wide = |q: &mut Queue, to: &Buffer<u32>| {
        q.kernel(LEN - 1, (to.write(), input.read().neighborhood([1]))).launch(shift, ())
    };
    wide(q, before)?;
    q.named("narrow").kernel(LEN - 1, (bad.write(), input.read())).launch(shift, ())?;
    let fence = q.fence(bad)?;
    for _ in 0..50 {
        q.kernel(LEN - 1, (derived.write(), bad.read())).launch(shift, ())?;
    }
    wide(q, after)?;

    let words = ["task `narrow`", "reads outside the declared box of access 1", "neighborhood"];
    assert_eq!(fails(q.finish(), Failed, &words).others().len(), 0);
    fails(fence.wait(), Failed, &words);
    fails(q.read(derived), Failed, &words);
    assert_eq!(q.read(input)?, ramp);
    for good in [before, after] {
        assert_eq!(q.read(good.at(..LEN - 1))?, ramp[1..]);
    }
    q.finish()
}

fn a_count_past_the_end_fails_its_replay_alone(q: &mut Queue) -> Result {
    let (numbers, counts) = (&q.buffer::<u32, 1>(LEN)?, &q.buffer::<u32, 1>(4)?);
    let (tally, other) = (&tally(), &q.buffer::<f32, 1>(1)?);
    let count = q.record(|r| {
        r.ops(|g| g.set(other, 1.0))?;
        r.kernel(LEN, (numbers.read(), counts.overwrite().reduce(Sum))).launch(tally, |()| ())
    })?;
    for last in [3, 4, 2, 1 << 31, 1] {
        q.upload(numbers.at(LEN - 1..), &[last])?;
        q.replay(&count, ())?;
        if last < 4 {
            assert_eq!(q.read(counts)?[last as usize], 1);
        } else {
            let words = ["writes outside the declared box of access 1", "the replayed steps"];
            // Several devices are given the steps one by one.
            let is_whole = q.runtime().devices().len() == 1;
            fails(q.read(counts), Failed, &words[..1 + usize::from(is_whole)]);
        }
    }
    q.finish()
}

fn check(q: &mut Queue) -> Result {
    a_missing_mapper_spoils_only_what_follows(q)?;
    a_count_past_the_end_fails_its_replay_alone(q)
}

#[test]
fn a_stray_is_a_failure_on_simulated_devices() -> Result {
    (0..60).try_for_each(|seed| {
        let settings = Settings { seed, unified: seed % 4 == 0, ..Settings::default() };
        check(&mut Rig::new(1 + seed as usize % 3, settings).q)
    })
}

/// A large copy has a lane to itself, and may be seen to end before the kernel that it follows.
#[test]
fn a_copy_on_another_lane_brings_home_no_stray_result() -> Result {
    (0..100).try_for_each(|seed| {
        let builder = Runtime::builder().workers(0);
        let q = &mut Rig::with(1, Settings { seed, ..Settings::default() }, builder).q;
        let (input, large) = (q.buffer::<u32, 1>(2)?, q.buffer::<u32, 1>(10_000)?);
        q.kernel(10_000, (large.overwrite(), input.read().all())).launch(&shift(), ())?;
        fails(q.read(&large), Failed, &["reads outside"]);
        q.finish()
    })
}

/// Runs a check on one Vulkan device and on two, with memory that is unified and that is not.
#[cfg(feature = "vulkan")]
fn on_vulkan(check: fn(&mut Queue) -> Result) -> Result {
    use hairspring::{
        Device, Place,
        device::vulkan::{Options, Vulkan},
    };
    for (count, is_separate) in [(1, false), (1, true), (2, false), (2, true)] {
        let open = |_| Vulkan::open_with(0, Options::default().separate_memory(is_separate));
        let devices: Vec<_> = match (0..count).map(open).collect() {
            Ok(devices) => devices,
            Err(error) => {
                hairspring_cuda_stand_in::skip(&error.to_string());
                return Ok(());
            }
        };
        let builder = Runtime::builder().devices(devices.into_iter().map(Device::new));
        check(&mut builder.place(Place::Devices).build()?.queue())?;
    }
    Ok(())
}

#[test]
#[cfg(feature = "vulkan")]
fn a_stray_is_a_failure_on_vulkan() -> Result {
    on_vulkan(check)
}

/// A card runs them all to the end. Lavapipe cannot.
#[test]
#[cfg(feature = "vulkan")]
fn a_long_loop_of_a_kernel_gives_the_right_result_or_an_error() -> Result {
    on_vulkan(|q| {
        let count = Kernel::new().wgsl(
            "var<storage, read_write> n: array<u32>;
            var<uniform> turns: u32;
            fn kernel(i: u32) { for (var turn = 0u; turn < turns; turn++) { n_set(i, n_get(i) + 1); } }",
        );
        for turns in [60_000, 65_534, 65_535, 65_536, 100_000, 7_u32] {
            let n = q.buffer::<u32, 1>(3)?;
            q.kernel(3, n.write()).launch(&count, turns)?;
            match q.read(&n) {
                cut @ Err(_) if turns > 60_000 => _ = fails(cut, Failed, &["loops short"]),
                counted => assert_eq!(counted?, [turns; 3]),
            }
            _ = q.finish();
        }
        Ok(())
    })
}

/// The rows are the longest that lavapipe gives to one group, and the lengths of the chains lie on
/// both sides of what a thread can then afford.
#[test]
#[cfg(feature = "vulkan")]
fn many_ops_on_long_rows_are_never_cut_short() -> Result {
    use hairspring::ops::{Float, Value};
    const ROW: usize = 16_384;
    fn check<T: Float + From<f32> + PartialEq>(q: &mut Queue, ops: usize) -> Result {
        // A costly op takes the most turns.
        fn sines<T: Float>(x: Value<'_, T>, ops: usize) -> Value<'_, T> {
            (0..ops).fold(x, |x, _| x.sin())
        }
        let (x, totals) = (&q.buffer::<T, 2>([2, ROW])?, &q.buffer::<T, 2>([2, 1])?);
        q.ops(|g| g.set(totals, sines(g.get(x), ops).exp().sum(1)))?;
        assert!(q.read(totals)? == [T::from(ROW as f32); 2], "{ops} ops before a sum");
        q.ops(|g| g.set(x, sines(sines(g.get(x).abs(), ops).max(1) + x, ops).exp()))?;
        assert!(q.read(x)? == [T::from(1.0); 2 * ROW], "{ops} ops round a maximum");
        Ok(())
    }
    on_vulkan(|q| {
        [6, 13, 30].into_iter().try_for_each(|ops| check::<f64>(q, ops))?;
        [44, 88, 150].into_iter().try_for_each(|ops| check::<f32>(q, ops))
    })
}
