//! What the calls that submit promise, while a device is in use.

use crate::rig::{Rig, add, eventually};
use hairspring::{ErrorKind, Queue, Result};
use std::thread;

#[test]
fn a_small_upload_does_not_wait_for_a_device_that_is_reading_its_buffer() -> Result {
    const LEN: usize = 1 << 16;
    let (mut rig, add) = (Rig::one(), add());
    let (x, control) = (rig.q.buffer::<f32, 1>(LEN)?, rig.controls[0].clone());
    let round = |q: &mut Queue| {
        q.task(x.overwrite(), |x| x.fill(1.0))?;
        q.kernel(LEN, x.write()).launch(&add, 1.0_f32)
    };
    while rig.counters().pins == 0 {
        round(&mut rig.q)?;
    }
    control.hold();
    round(&mut rig.q)?;
    eventually(|| format!("{:?}", rig.q).contains("is_idle: true"));
    let uploading = thread::spawn(move || rig.q.upload(x.at(0), &[0.0]).map(|()| (rig, x)));
    eventually(|| uploading.is_finished());
    control.release();
    let (mut rig, x) = uploading.join().unwrap()?;
    assert_eq!(rig.q.read(x.at(..2))?, [0.0, 2.0]);
    Ok(())
}

#[test]
fn a_replay_whose_arguments_are_too_large_runs_none_of_its_steps() -> Result {
    let (mut rig, add) = (Rig::one(), add());
    let (runs, x) = (rig.q.buffer::<u32, 1>(1)?, rig.q.buffer::<f32, 1>(1)?);
    let body = rig.q.record(|r| {
        r.task(runs.write(), |runs, _: [u32; 8000]| runs[0] += 1)?;
        r.kernel(1, x.write()).launch(&add, |_| [0.0_f32; 256])
    })?;
    assert_eq!(rig.q.replay(&body, [0; 8000]).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(rig.q.read(&runs)?, [0]);
    Ok(())
}
