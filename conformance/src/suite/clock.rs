//! The device's own clock.

use super::{
    Checked, Rig, Stop,
    lanes::shuffle,
    programs::chain_if_supported,
    rig::{Job, instructions},
    values::WIDE,
};
use hairspring_core::{
    backend::{Clock, Lane, Ticket},
    ops::Precision,
};
use std::{
    thread,
    time::{Duration, Instant},
};

cases![
    a_timed_bulk_runs_and_has_a_reading_round_each_instruction,
    the_clock_keeps_pace_with_the_hosts
];

fn clock<'a>(rig: &Rig<'a>) -> Checked<&'a dyn Clock> {
    rig.backend.clock().ok_or_else(|| Stop::Skipped("unsupported: a clock".into()))
}

fn submit(rig: &mut Rig<'_>, lane: Lane, jobs: &[Job], after: &[Ticket]) -> Checked<Ticket> {
    let clock = clock(rig)?;
    rig.expect(jobs);
    // SAFETY: what it names is the rig's, which waits for it before giving anything back.
    let ticket = unsafe { clock.submit_timed(lane, &mut instructions(jobs).into_iter(), after) }?;
    rig.tickets.push(ticket);
    Ok(ticket)
}

fn times(rig: &Rig<'_>, ticket: Ticket) -> Checked<Vec<u64>> {
    let mut times = Vec::new();
    rig.wait(ticket)?;
    // SAFETY: it is ready.
    unsafe { clock(rig)?.take_times(ticket, &mut |time| times.push(time)) };
    Ok(times)
}

fn a_timed_bulk_runs_and_has_a_reading_round_each_instruction(rig: &mut Rig<'_>) -> Checked {
    for lane in [0, rig.backend.info().lanes - 1].map(Lane) {
        let rig = &mut rig.fork();
        let mut jobs = shuffle(rig, 64, 300)?;
        if lane.0 < rig.compute_lanes() {
            jobs.extend(chain_if_supported(rig)?);
        }
        let (few, many) = jobs.split_at(3);
        let tickets = [submit(rig, lane, few, &[])?, submit(rig, lane, many, &[])?];
        let [later, earlier] = [times(rig, tickets[1])?, times(rig, tickets[0])?];
        for (times, jobs) in [(&earlier, few), (&later, many)] {
            let (readings, wanted) = (times.len(), jobs.len() + 1);
            ensure!(readings == wanted, "a bulk on {lane:?} has {readings} readings, not {wanted}");
        }
        ensure!([earlier, later].concat().is_sorted(), "the clock of {lane:?} goes back");
        ensure!(times(rig, tickets[0])?.is_empty(), "readings are kept after they are taken");
        rig.verify_numbers(Precision::Single)?;
    }
    Ok(())
}

/// The time between two bulks is at least the pause between them, and at most all that has passed.
fn the_clock_keeps_pace_with_the_hosts(rig: &mut Rig<'_>) -> Checked {
    const PAUSE: Duration = Duration::from_millis(20);
    let (jobs, last) = (shuffle(rig, WIDE, 4)?, Lane(rig.backend.info().lanes - 1));
    let started = Instant::now();
    let first = submit(rig, Lane(0), &jobs[..2], &[])?;
    let before = times(rig, first)?;
    thread::sleep(PAUSE);
    let second = submit(rig, last, &jobs[2..], &[first])?;
    let after = times(rig, second)?;
    let passed = started.elapsed();
    let (Some(&end), Some(&start)) = (before.last(), after.first()) else {
        return Err(Stop::Failed("a timed bulk has no readings".into()));
    };
    let gap = Duration::from_nanos(start.saturating_sub(end));
    let is_right = (PAUSE.mul_f32(0.9)..passed.mul_f32(1.1)).contains(&gap);
    ensure!(is_right, "a pause of {PAUSE:?} to {passed:?} reads as {gap:?}");
    rig.verify()
}
