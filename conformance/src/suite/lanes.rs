//! Order within and between bulks, waking, and threads.

use super::{
    Checked, Rig,
    programs::chain_if_supported,
    rig::{Job, PATIENCE},
    values::{WIDE, row},
};
use hairspring_core::backend::{Block, Lane, Ticket};
use std::{
    sync::{Arc, mpsc},
    task::{Poll, Wake, Waker},
    thread,
};

cases![
    a_barrier_orders_copies_and_zero_fills,
    a_lane_runs_its_bulks_in_order,
    a_bulk_waits_for_the_tickets_it_follows,
    a_bulk_waits_for_several_tickets,
    every_waker_is_woken,
    a_ticket_stays_ready,
    many_threads_share_a_lane,
];

/// Copies among a few blocks, each of which depends on the last in one of the three ways.
pub(super) fn shuffle(rig: &mut Rig<'_>, len: usize, count: usize) -> Checked<Vec<Job>> {
    let blocks: Vec<Block> = (0..4).map(|_| rig.noisy(4 * len)).collect::<Checked<_>>()?;
    let mut last = 0;
    let copy = |_| {
        let other = (last + rig.rng.usize(1..4)) % 4;
        let shift = rig.rng.usize(..len / 2);
        let [mut from, mut to] = [(last, shift), (other, 0)];
        if rig.rng.u8(..3) == 0 {
            (from, to) = (to, from);
        }
        last = to.0;
        let [from, to] = [from, to].map(|(it, start)| row(blocks[it], 4, start, len - shift));
        Job::copy(from, to)
    };
    Ok((0..count).map(copy).collect())
}

fn a_barrier_orders_copies_and_zero_fills(rig: &mut Rig<'_>) -> Checked {
    for (len, count) in [(16, 200), (WIDE, 24)] {
        let mut jobs = shuffle(rig, len, count)?;
        let lane = rig.any_lane();
        rig.submit(lane, &jobs, &[])?;
        rig.verify()?;
        jobs = shuffle(rig, len, count)?;
        for place in (0..count).step_by(5) {
            let mut part = jobs[place].command.bindings[0];
            part.rect.start[2] = part.rect.end[2] - len / 8;
            jobs.insert(place + 1, Job::zero(part));
        }
        rig.run(&jobs)?;
        rig.verify()?;
    }
    Ok(())
}

fn a_lane_runs_its_bulks_in_order(rig: &mut Rig<'_>) -> Checked {
    for lane in (0..rig.backend.info().lanes).map(Lane) {
        let rig = &mut rig.fork();
        let (len, count) = if lane.0 == 0 { (64, 600) } else { (WIDE, 8) };
        for job in shuffle(rig, len, count)? {
            rig.submit(lane, &[job], &[])?;
        }
        rig.verify().map_err(|it| it.within(format!("{lane:?}")))?;
    }
    Ok(())
}

fn a_bulk_waits_for_the_tickets_it_follows(rig: &mut Rig<'_>) -> Checked {
    let mut after = Vec::new();
    for jobs in shuffle(rig, WIDE, 80)?.chunks(2) {
        let lane = rig.any_lane();
        after = vec![rig.submit(lane, jobs, &after)?];
    }
    rig.verify()
}

fn a_bulk_waits_for_several_tickets(rig: &mut Rig<'_>) -> Checked {
    let lanes = usize::from(rig.backend.info().lanes);
    let bytes = 4 * lanes * WIDE;
    let [source, middle, target] = [rig.noisy(bytes)?, rig.noisy(bytes)?, rig.noisy(bytes)?];
    let mut joined = Vec::new();
    for round in 1..4 {
        let part = |lane: usize| {
            let from = row(source, 4, (lane + round) % lanes * WIDE, WIDE);
            let copy = Job::copy(from, row(middle, 4, lane * WIDE, WIDE));
            rig.submit(Lane(lane as u16), &[copy], &joined)
        };
        let parts: Vec<Ticket> = (0..lanes).map(part).collect::<Checked<_>>()?;
        let [from, to] = [middle, target].map(|block| row(block, 1, 0, bytes));
        let lane = rig.any_lane();
        joined = vec![rig.submit(lane, &[Job::copy(from, to)], &parts)?];
    }
    rig.verify()
}

/// Sends its number when woken.
struct Bell(usize, mpsc::Sender<usize>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        // A waker may be woken again after its case has ended.
        let _ = self.1.send(self.0);
    }
}

fn every_waker_is_woken(rig: &mut Rig<'_>) -> Checked {
    let (sender, woken) = mpsc::channel();
    let bulks = [(); 4].map(|()| shuffle(rig, 4 * WIDE, 6));
    let mut waiting: Vec<(Ticket, Waker)> = Vec::new();
    let mut pending = Vec::new();
    for jobs in bulks {
        let lane = rig.any_lane();
        for jobs in jobs?.chunks(3) {
            let ticket = rig.submit(lane, jobs, &[])?;
            for _ in 0..2 {
                let waker = Waker::from(Arc::new(Bell(waiting.len(), sender.clone())));
                if rig.backend.poll(ticket, &waker).is_pending() {
                    pending.push(waiting.len());
                }
                waiting.push((ticket, waker));
            }
        }
    }
    while !pending.is_empty() {
        let number = woken.recv_timeout(PATIENCE).ok();
        ensure!(number.is_some(), "{} wakers are never woken", pending.len());
        let is_done = |&it: &usize| rig.backend.poll(waiting[it].0, &waiting[it].1).is_ready();
        pending.retain(|it| Some(*it) != number || !is_done(it));
    }
    rig.verify()
}

fn a_ticket_stays_ready(rig: &mut Rig<'_>) -> Checked {
    let jobs = shuffle(rig, 16, 100)?;
    let first = rig.submit(Lane(0), &jobs[..1], &[])?;
    for job in jobs.chunks(1).skip(1) {
        let lane = rig.any_lane();
        let ticket = rig.submit(lane, job, &[first])?;
        ensure!(ticket.lane == lane, "a bulk for {lane:?} has {ticket:?}");
        rig.wait(ticket)?;
        let answers = [rig.backend.query(first), rig.backend.poll(first, Waker::noop())];
        ensure!(answers == [Poll::Ready(Ok(())); 2], "an old ticket is {answers:?}");
    }
    rig.verify()
}

fn many_threads_share_a_lane(rig: &mut Rig<'_>) -> Checked {
    let work = |mut rig: Rig<'_>| {
        for round in 0..3 {
            let rig = &mut rig.fork();
            let mut jobs = shuffle(rig, 512, 40)?;
            // The backend's state for launches is shared too, if it has any.
            jobs.extend(chain_if_supported(rig)?);
            for jobs in jobs.chunks(1 + 3 * round) {
                rig.submit(Lane(0), jobs, &[])?;
            }
            rig.verify_numbers(hairspring_core::ops::Precision::Single)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let threads = [(); 4].map(|()| rig.fork()).map(|rig| scope.spawn(move || work(rig)));
        threads
            .into_iter()
            .try_for_each(|it| it.join().unwrap_or_else(|it| std::panic::resume_unwind(it)))
    })
}
