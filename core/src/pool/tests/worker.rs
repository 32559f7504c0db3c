use super::{Log, STRESS};
use crate::pool::{Platform, Scheduler, Seat, victims::Victims};
use core::{
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::{Context, Waker},
};
use std::{
    boxed::Box,
    collections::BTreeSet,
    sync::OnceLock,
    thread::{self, Thread},
    vec::Vec,
};

#[derive(Default)]
struct Threads {
    seated: [OnceLock<Thread>; 4],
    unparks: AtomicUsize,
}

impl Platform for Threads {
    fn park(&self, _seat: usize) {
        thread::park();
    }

    fn unpark(&self, seat: usize) {
        self.unparks.fetch_add(1, Relaxed);
        self.seated[seat].get().inspect(|thread| thread.unpark());
    }
}

fn scheduler() -> Scheduler<Threads, [Seat<64>; 4], 64> {
    Scheduler::new(Threads::default(), Default::default())
}

#[test]
fn a_tour_visits_every_seat_once_and_tours_differ() {
    let victims = Victims::new(0);
    for count in 0..20 {
        let mut tour: Vec<_> = victims.tour(count).collect();
        tour.sort_unstable();
        assert!(tour.into_iter().eq(0..count));
    }
    let firsts: BTreeSet<_> = (0..100).flat_map(|_| victims.tour(6).next()).collect();
    assert_eq!(firsts.len(), 6);
}

#[test]
fn a_seat_that_is_taken_full_or_missing_is_an_ordinary_outcome() {
    let (scheduler, log) = (scheduler(), Log::default());
    let _worker = scheduler.worker(0).unwrap();
    assert!(scheduler.worker(0).is_none() && scheduler.worker(4).is_none());
    assert!(scheduler.push(4, log.task(0)).is_err());
    let pushed = (0..70).filter(|&number| scheduler.push(0, log.task(number)).is_ok());
    assert_eq!(pushed.count(), 64);
    assert_eq!(scheduler.platform().unparks.load(Relaxed), 0, "nobody sleeps");
}

#[test]
fn a_worker_takes_its_own_tasks_then_its_partitions_then_the_rest() {
    let (scheduler, log) = (scheduler(), Log::default());
    let worker = scheduler.worker(2).unwrap().in_partition(2..4);
    for _ in 0..10 {
        for seat in [0, 3, 2] {
            scheduler.push(seat, log.task(seat)).unwrap();
        }
        while worker.run_one() {}
        assert_eq!(log.take(), [2, 3, 0]);
    }
}

#[test]
fn sleeping_workers_run_every_task() {
    let (scheduler, log) = (&scheduler(), &Log::default());
    thread::scope(|threads| {
        for seat in 0..4 {
            threads.spawn(move || {
                scheduler.platform().seated[seat].get_or_init(thread::current);
                scheduler.worker(seat).unwrap().run(|| log.len() == STRESS);
                scheduler.notify_all();
            });
        }
        for number in 0..STRESS {
            let mut task = log.task(number);
            while let Err(refused) = scheduler.push(number % 2, task) {
                task = refused;
                thread::yield_now();
            }
        }
    });
    log.assert_each_ran_once(STRESS);
}

#[test]
fn a_worker_as_a_future_yields_between_rounds_and_is_unparked_by_a_push() {
    let (scheduler, log) = (scheduler(), Log::default());
    let worker = scheduler.worker(0).unwrap();
    let mut future = pin!(worker.run_async(|_| ()));
    let mut poll = || future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    assert!(poll().is_pending());

    (0..60).for_each(|number| scheduler.push(0, log.task(number)).unwrap());
    assert_eq!(scheduler.platform().unparks.load(Relaxed), 1);
    assert!(poll().is_pending() && (1..60).contains(&log.len()));
    assert!(poll().is_pending());
    log.assert_each_ran_once(60);
    assert!(scheduler.sleepers.has_waiters());
}

#[test]
fn a_future_that_is_dropped_passes_on_its_wake_up() {
    // Before it has answered the wake-up, and between two rounds.
    for polls in 0..2 {
        let (scheduler, log) = (scheduler(), Log::default());
        let worker = scheduler.worker(0).unwrap();
        let mut future = Box::pin(worker.run_async(|_| ()));
        let mut poll = || _ = future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        poll();
        (0..60).for_each(|number| scheduler.push(0, log.task(number)).unwrap());
        (0..polls).for_each(|_| poll());
        let other = scheduler.sleepers.prepare(&scheduler.seats()[1].waiter);
        drop(future);
        assert!(other.is_notified());
    }
}

#[test]
fn a_worker_whose_stop_unwinds_is_no_longer_counted_on() {
    let (scheduler, log, asked) = (scheduler(), Log::default(), AtomicUsize::new(0));
    let stop = || asked.fetch_add(1, Relaxed) > 0 && std::panic::resume_unwind(Box::new(()));
    let run = std::panic::AssertUnwindSafe(|| scheduler.worker(0).unwrap().run(stop));
    assert!(std::panic::catch_unwind(run).is_err());

    let other = scheduler.worker(1).unwrap();
    let mut asleep = pin!(other.run_async(|_| ()));
    assert!(asleep.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    scheduler.push(0, log.task(0)).unwrap();
    assert_eq!(scheduler.platform().unparks.load(Relaxed), 1);
}
