//! What a trace shows of devices.

use crate::rig::{Output, Slice, all, names};
use hairspring::{Device, Kernel, Place, Result, Runtime};
use hairspring_conformance::{Closure, Settings, Simulated};
use std::{thread, time::Duration};

/// Sends a buffer through three blocks of ops, two of them replayed, and checks all that is shown.
fn check(device: Device, has_clock: bool) -> Result {
    const LEN: usize = 100_000;
    let output = Output::new();
    let builder = Runtime::builder().devices([device]).place(Place::Devices).workers(1);
    let mut q = builder.trace_to(output.path()).build()?.queue();
    let x = q.buffer_from(LEN, &vec![1.0_f32; LEN])?;
    q.named("double").ops(|g| g.set(&x, g.get(&x) * 2.0))?;
    let recording = q.record(|r| {
        r.named("loop").ops(|g| g.set(&x, g.get(&x) + 1.0))?;
        r.ops(|g| g.set(&x, g.get(&x).flip(0)))
    })?;
    q.replay(&recording, ())?;
    q.named("look").call(x.read(), |_| ())?;
    drop((recording, x, q));

    let slices = output.slices();
    assert_eq!(
        [names(&slices, "launch"), names(&slices, "replay"), names(&slices, "task")],
        [vec!["double"], vec!["loop"], vec![]]
    );
    let [launch, replay, plan, look] =
        ["launch", "replay", "plan", "call"].map(|it| all(&slices, it)[0]);
    assert!(launch.track.starts_with("device 0 lane ") && launch.key == replay.key, "{launch:?}");
    assert!(
        [plan.time.end, launch.time.start, replay.time.start, replay.time.end, look.time.start]
            .is_sorted()
    );
    assert_eq!(launch.args["by_host_clock"].is_null(), has_clock);
    let copies = all(&slices, "copy");
    let copies: Vec<_> = copies
        .iter()
        .map(|it| (&*it.name, it.args["task"].as_str(), it.args["bytes"].as_u64()))
        .collect();
    let bytes = Some(4 * LEN as u64);
    assert_eq!(
        copies,
        [("copy to device", Some("double"), bytes), ("copy to host", Some("look"), bytes)]
    );
    Ok(())
}

#[test]
fn a_simulated_device_shows_its_launches_replays_and_copies() -> Result {
    for unified in [false, true] {
        let device = Simulated::new(Settings { unified, ..Settings::default() });
        let control = device.control();
        check(Device::new(device), true)?;
        control.assert_clean();
    }
    Ok(())
}

#[test]
fn a_device_with_no_clock_is_timed_by_the_host() -> Result {
    check(Device::dry(), false)
}

/// On whatever this machine has, in software too.
#[test]
fn each_api_shows_them_by_its_own_clock() -> Result {
    for api in hairspring::Api::ALL {
        match Device::several(api, 1) {
            Ok(devices) => check(devices[0].clone(), true)?,
            Err(why) => crate::rig::skip(why),
        }
    }
    Ok(())
}

#[cfg(feature = "cuda")]
#[test]
fn the_stand_in_for_cuda_shows_them_by_its_events() {
    hairspring_cuda_stand_in::alone(|| {
        check(Device::open(hairspring::Api::Cuda, 0).unwrap(), true).unwrap()
    });
}

const SLOW: Duration = Duration::from_millis(20);

/// The slices of one bulk of three kernels, of which the second is slow.
fn one_bulk(settings: Settings) -> Result<Vec<Slice>> {
    let output = Output::new();
    let builder = Runtime::builder().devices([Device::new(Simulated::new(settings))]);
    let mut q = builder.place(Place::Devices).workers(0).trace_to(output.path()).build()?.queue();
    let x = q.buffer::<f32, 1>(1)?;
    for (name, time) in [("before", Duration::ZERO), ("slow", SLOW), ("after", Duration::ZERO)] {
        let kernel = Kernel::new().other(Closure::new(move |_| thread::sleep(time)));
        q.named(name).kernel(1, x.write()).launch(&kernel, ())?;
    }
    q.finish()?;
    assert_eq!(q.runtime().counters().bulks, 1);
    drop((x, q));

    let slices = output.slices();
    assert_eq!(names(&slices, "launch"), ["before", "slow", "after"]);
    Ok(slices)
}

#[test]
fn the_kernels_of_one_bulk_have_their_own_times() -> Result {
    let slices = one_bulk(Settings::default())?;
    let slow = &all(&slices, "launch")[1].time;
    assert!(Duration::from_nanos(slow.end - slow.start) >= SLOW);
    Ok(())
}

#[test]
fn a_clock_that_gives_no_readings_loses_no_kernel() -> Result {
    let slices = one_bulk(Settings { timestamps: false, ..Settings::default() })?;
    assert!(all(&slices, "launch").iter().all(|launch| launch.args["by_host_clock"] == 1));
    Ok(())
}
