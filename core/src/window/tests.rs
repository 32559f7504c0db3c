//! Questions put to a window: which entries may start, and in what order they ran.

use super::{
    rig::{Rig, cells},
    state::Stage,
    *,
};
use crate::{
    Access, Mode,
    Mode::{Overwrite, Read, Write},
    Rect,
    backend::Team,
};
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    vec::Vec,
};

const ROUNDS: usize = if cfg!(miri) { 2 } else { 200 };

type Roomy = Rig<Fixed<64, { 32 << 10 }, 256, 0>>;

/// Moves an unused window on to `start`, as if that many entries had been through it.
fn fast_forward<S: Storage + Sync>(rig: &Rig<S>, start: Seq) -> Submitter {
    let window = &rig.window;
    (start - window.entries()).up_to(start).for_each(|seq| window.states().finish(seq));
    [&window.tail, &window.head, &window.analysed].iter().for_each(|frontier| frontier.set(start));
    Submitter::starting_at(start)
}

/// The entries that could start now.
fn ready<S: Storage + Sync>(rig: &Rig<S>) -> Vec<Seq> {
    let (window, tail) = (&rig.window, rig.window.tail());
    let (oldest, analysed) = (window.oldest(), window.analyse(tail).unwrap());
    let is_ready = |&seq: &Seq| {
        if seq == oldest {
            window.states().stage(seq) == Stage::Waiting
        } else {
            seq.is_before(analysed) && window.is_ready(seq)
        }
    };
    oldest.up_to(tail).filter(is_ready).collect()
}

/// The indices of the entries that may start once those in `done` are.
fn ready_after<const N: usize>(program: &[[Access; N]], done: &[usize]) -> Vec<usize> {
    let (rig, mut submitter) = (Roomy::new(0), Submitter::new());
    program
        .iter()
        .for_each(|&accesses| _ = rig.submit(&mut submitter, accesses, |_| Progress::Done));
    done.iter().for_each(|&index| rig.window.states().finish(Seq(index)));
    ready(&rig).iter().map(|seq| seq.0).collect()
}

fn random_access(rng: &mut fastrand::Rng) -> Access {
    let is_tile = rng.bool();
    let mut range = |most: usize| {
        let len = if is_tile { 2 } else { rng.usize(..=most) };
        let start = if is_tile { 2 * rng.usize(..most / 2) } else { rng.usize(..=most - len) };
        start..start + len
    };
    let rect = Rect::from([range(2), range(8), range(20)]);
    Access {
        resource: rng.usize(..2),
        rect,
        mode: rng.choice([Read, Read, Write, Overwrite]).unwrap(),
    }
}

fn conflict(a: &[Access], b: &[Access]) -> bool {
    a.iter().any(|a| b.iter().any(|b| a.conflicts_with(b)))
}

#[test]
fn readers_share_and_writers_wait() {
    let program = [Write, Read, Read, Overwrite, Read].map(|mode| [cells(mode, 0..4)]);
    assert_eq!(ready_after(&program, &[]), [0]);
    assert_eq!(ready_after(&program, &[0]), [1, 2]);
    assert_eq!(ready_after(&program, &[0, 2]), [1]);
    assert_eq!(ready_after(&program, &[0, 1, 2]), [3]);
}

#[test]
fn boxes_that_only_touch_or_are_empty_do_not_conflict() {
    let program = [0..4, 4..8, 3..5, 2..2, 8..9].map(|range| [cells(Write, range)]);
    assert_eq!(ready_after(&program, &[]), [0, 1, 3, 4]);
}

#[test]
fn a_wavefront_opens_one_diagonal_at_a_time() {
    let tile = |mode: Mode, y: usize, x: usize| Access {
        resource: 0,
        rect: Rect::from([5 * y..5 * y + 5, 5 * x..5 * x + 5]).to_3d(),
        mode,
    };
    let tiles = Rect::from([1..4, 1..4]).indices();
    let program: Vec<_> = tiles
        .map(|[y, x]| [tile(Read, y - 1, x), tile(Read, y, x - 1), tile(Write, y, x)])
        .collect();
    assert_eq!(ready_after(&program, &[0]), [1, 3]);
    assert_eq!(ready_after(&program, &[0, 1, 3]), [2, 4, 6]);
}

#[test]
fn a_waiter_for_everything_does_not_leave_the_last_chain_to_the_end() {
    let (rig, mut submitter) = (Roomy::new(0), Submitter::new());
    let busy = rig.submit(&mut submitter, [cells(Write, 2..3)], |_| Progress::Done);
    assert!(rig.window.states().claim(busy));
    let order = Arc::new(Mutex::new(Vec::new()));
    for chain in [[0; 20], [1; 20]].into_iter().flatten() {
        let order = Arc::clone(&order);
        rig.submit(&mut submitter, [cells(Write, chain..chain + 1)], move |_| {
            order.lock().unwrap().push(chain);
            Progress::Done
        });
    }
    assert!(!help(&*rig, 0, &mut Pace::default(), Goal::Before(submitter.tail()), |_| true));
    let order = order.lock().unwrap();
    assert_eq!((order.len(), order.last()), (40, Some(&0)));
}

#[test]
fn an_entry_is_ready_when_no_unfinished_one_before_it_conflicts() {
    let mut rng = fastrand::Rng::with_seed(5);
    let (mut free, mut held_back) = (0, 0);
    for _ in 0..ROUNDS / 4 + 1 {
        let rig = Roomy::new(0);
        let mut submitter = fast_forward(&rig, Seq(usize::MAX - 100));
        let mut unfinished: Vec<(Seq, [Access; 2])> = Vec::new();
        for _ in 0..2 * ROUNDS {
            while rng.u8(..3) > 0 && submitter.has_room(&*rig, 256) {
                let accesses = [(); 2].map(|()| random_access(&mut rng));
                unfinished
                    .push((rig.submit(&mut submitter, accesses, |_| Progress::Done), accesses));
            }
            let ready = ready(&rig);
            for (index, (seq, accesses)) in unfinished.iter().enumerate() {
                let is_free =
                    !unfinished[..index].iter().any(|earlier| conflict(&earlier.1, accesses));
                assert!(
                    is_free || !ready.contains(seq),
                    "{seq:?} is ready too soon in {unfinished:?}"
                );
                free += usize::from(is_free);
                held_back += usize::from(is_free && !ready.contains(seq));
            }
            if let Some(seq) = rng.choice(ready) {
                rig.window.states().finish(seq);
                unfinished.retain(|entry| entry.0 != seq);
            }
        }
    }
    // Only an entry with more runs of predecessors than can be kept waits for too much.
    assert!(held_back * 20 <= free, "{held_back} of {free} free entries were held back");
}

#[test]
fn an_entry_with_more_accesses_than_analysis_holds_waits_to_be_the_oldest() {
    let (rig, mut submitter) = (Rig::<Fixed<8, 4096, 4, 0>>::new(0), Submitter::new());
    rig.submit(&mut submitter, [cells(Write, 0..1)], |_| Progress::Done);
    let large = rig.submit(&mut submitter, [cells(Read, 1..2); 5], |_| Progress::Done);
    rig.submit(&mut submitter, [cells(Write, 1..2)], |_| Progress::Done);
    assert_eq!(ready(&rig), [Seq(0)]);
    rig.window.states().finish(Seq(0));
    assert_eq!(ready(&rig), [large]);
    rig.wait(Goal::Before(submitter.tail()));
}

#[test]
fn a_resource_that_was_idle_across_the_wrap_still_orders_its_entries() {
    let rig = Roomy::new(0);
    let mut submitter = fast_forward(&rig, Seq(usize::MAX - 70));
    let idle = Access { resource: 1, ..cells(Write, 0..1) };
    rig.submit(&mut submitter, [idle], |_| Progress::Done);
    ready(&rig);
    (0..200).for_each(|_| _ = rig.submit(&mut submitter, [cells(Write, 0..1)], |_| Progress::Done));
    rig.wait(Goal::Before(submitter.tail()));
    let [other, first, _second] = [cells(Write, 0..1), idle, idle]
        .map(|access| rig.submit(&mut submitter, [access], |_| Progress::Done));
    assert_eq!(ready(&rig), [other, first]);
}

/// Runs random entries of several sizes on threads, and checks the order in which they ran.
fn run_on_threads<S: Storage + Sync>(rig: &Rig<S>) {
    let mut rng = fastrand::Rng::with_seed(6);
    let mut submitter = fast_forward(rig, Seq(usize::MAX - ROUNDS));
    let log = Arc::new(Mutex::new(Vec::new()));
    let program: Vec<_> =
        (0..10 * ROUNDS).map(|_| [(); 2].map(|()| random_access(&mut rng))).collect();
    for (index, &accesses) in program.iter().enumerate() {
        let log = Arc::clone(&log);
        let note = move |ballast: &[usize]| {
            assert!(ballast.iter().all(|&word| word == index), "a record was overwritten");
            std::thread::yield_now();
            log.lock().unwrap().push(index);
            Progress::Done
        };
        let (small, large) = ([index; 1], [index; 40]);
        match rng.bool() {
            true => rig.submit(&mut submitter, accesses, move |_| note(&small)),
            false => rig.submit(&mut submitter, accesses, move |_| note(&large)),
        };
    }
    rig.wait(Goal::Before(submitter.tail()));
    rig.join();
    let log = log.lock().unwrap();
    assert_eq!(log.len(), program.len());
    for (place, &earlier) in log.iter().enumerate() {
        for &later in
            log[place..].iter().take(rig.window.entries()).filter(|&&later| later < earlier)
        {
            assert!(!conflict(&program[earlier], &program[later]), "{earlier} overtook {later}");
        }
    }
}

#[test]
fn conflicting_entries_run_in_program_order_in_windows_of_any_size() {
    run_on_threads(&Roomy::new(3));
    run_on_threads(&Rig::<Fixed<2, 4096, 2, 0>>::new(2));
    run_on_threads(&Rig::<Fixed<32, 1500, 16, 0>>::new(2));
    run_on_threads(&Rig::<Fixed<8, 512, 0, 0>>::new(2));
}

#[test]
fn a_shared_loop_runs_each_part_once_however_many_there_are() {
    let (rig, mut submitter) = (Rig::<Fixed<8, 1024, 8, 3>>::new(2), Submitter::new());
    for parts in [0, 1, 2, 5, 500 * ROUNDS] {
        let runs: Arc<Vec<_>> = Arc::new((0..parts).map(|_| AtomicUsize::new(0)).collect());
        for _ in 0..3 {
            let runs = Arc::clone(&runs);
            rig.submit(&mut submitter, [], move |turn| {
                turn.for_each(parts, &|part| _ = runs[part].fetch_add(1, Relaxed));
                Progress::Done
            });
        }
        rig.wait(Goal::Before(submitter.tail()));
        assert!(runs.iter().all(|runs| runs.load(Relaxed) == 3), "{parts} parts");
    }
    rig.join();
}

#[test]
fn a_thread_that_finds_its_seat_emptied_takes_parts_from_another() {
    let rig = Rig::<Fixed<8, 1024, 8, 3>>::new(0);
    let goal = Goal::Entry(rig.submit(&mut Submitter::new(), [], |_| Progress::HandedOff));
    let order = Mutex::new(Vec::new());
    Turn { host: &*rig, seq: Seq::FIRST, seat: 2 }.for_each(6, &|part| {
        // The poster has emptied seats 2 and 0, and has begun on seat 1 from the back.
        if part == 3 {
            help(&*rig, 0, &mut Pace::default(), goal, |_| true);
        }
        order.lock().unwrap().push(part);
    });
    assert_eq!(*order.lock().unwrap(), [4, 5, 1, 0, 2, 3]);
}

#[test]
fn waiting_for_an_entry_that_is_not_published_runs_nothing() {
    let rig = Roomy::new(0);
    assert!(!help(&*rig, 0, &mut Pace::default(), Goal::Entry(Seq::FIRST), |_| true));
    assert_eq!(rig.window.states().stage(Seq::FIRST), Stage::Waiting);
}
