//! The shipped window under loom. A lost wake-up shows as a deadlock or an entry that never ran,
//! and a missing order as a data race on a cell.

use super::{
    rig::{Rig, cells},
    *,
};
use crate::{
    Mode::{Read, Write},
    backend::Team,
    sync::AtomicUsize,
};
use loom::{sync::mpsc::channel, thread};
use std::{boxed::Box, sync::Arc};

type Small = Rig<Fixed<4, 1024, 4, 0>>;

fn check(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.check(model);
}

/// Plain cells, which only the window keeps apart.
#[derive(Clone)]
struct Data(Arc<[UnsafeCell<usize>; 2]>);

// SAFETY: loom fails the model if two threads race on a cell.
unsafe impl Send for Data {}
// SAFETY: as for `Send`.
unsafe impl Sync for Data {}

impl Data {
    #[expect(clippy::arc_with_non_send_sync, reason = "loom checks every access")]
    fn new() -> Self {
        Self(Arc::new([UnsafeCell::new(0), UnsafeCell::new(0)]))
    }

    fn get(&self) -> [usize; 2] {
        // SAFETY: loom checks the access.
        self.0.each_ref().map(|cell| cell.with(|value| unsafe { *value }))
    }

    fn bump(&self, cell: usize) {
        // SAFETY: loom checks the access.
        self.0[cell].with_mut(|value| unsafe { *value += 1 });
    }

    fn submit_bump<S: Storage + Sync>(
        &self,
        rig: &Rig<S>,
        submitter: &mut Submitter,
        cell: usize,
    ) -> Seq {
        let data = self.clone();
        rig.submit(submitter, [cells(Write, cell..cell + 1)], move |_| {
            data.bump(cell);
            Progress::Done
        })
    }
}

/// Has another thread and this one each try to run some entries, then finishes the rest.
///
/// The entries are published beforehand, which leaves loom far fewer stale loads to try.
fn race<S: Storage + Send + Sync>(rig: &Arc<Rig<S>>, ours: usize, theirs: usize) {
    let goal = Goal::Before(rig.window.tail());
    let drive = move |rig: &Rig<S>, mut entries: usize| {
        help(rig, 0, &mut Pace::default(), goal, |activity| {
            entries -= usize::from(activity == Activity::Working);
            activity == Activity::Working && entries > 0
        })
    };
    let other = Arc::clone(rig);
    let other = thread::spawn(move || drive(&other, theirs));
    drive(rig, ours);
    other.join().unwrap();
    rig.wait(goal);
}

/// Each passage is ordered against every other, and against no ordinary fence.
fn barrier() -> Option<Barrier> {
    loom::lazy_static! {
        static ref MEETING_POINT: AtomicUsize = AtomicUsize::new(0);
    }
    // Made now, since making it would order the threads that came later.
    let _ = &*MEETING_POINT;
    // SAFETY: under loom both sides call this.
    Some(unsafe { Barrier::new(|| _ = MEETING_POINT.fetch_add(0, Ordering::AcqRel)) })
}

fn streaming(workers: usize) -> Box<Small> {
    let mut rig = Small::new(workers);
    rig.window.crew.barrier = barrier();
    rig.window.try_to_stream(Seq::FIRST);
    rig
}

#[test]
fn a_successor_sees_what_its_predecessors_wrote() {
    check(2, || {
        let (rig, mut submitter, data) =
            (Arc::<Small>::from(Small::new(0)), Submitter::new(), Data::new());
        data.submit_bump(&rig, &mut submitter, 0);
        data.submit_bump(&rig, &mut submitter, 1);
        rig.submit(&mut submitter, [cells(Read, 0..2)], move |_| {
            assert_eq!(data.get(), [1, 1]);
            Progress::Done
        });
        race(&rig, 2, 1);
    });
}

#[test]
fn an_entry_that_runs_ahead_waits_for_its_own_predecessor() {
    check(2, || {
        let (rig, mut submitter, data) =
            (Arc::<Small>::from(Small::new(0)), Submitter::new(), Data::new());
        rig.submit(&mut submitter, [], |_| Progress::HandedOff);
        data.submit_bump(&rig, &mut submitter, 0);
        let last = data.submit_bump(&rig, &mut submitter, 0);
        let step =
            move |rig: &Small| help(rig, 0, &mut Pace::default(), Goal::Entry(last), |_| false);
        step(&rig);
        let other = Arc::clone(&rig);
        let other = thread::spawn(move || step(&other));
        step(&rig);
        other.join().unwrap();
        rig.wait(Goal::Entry(last));
        assert_eq!(data.get(), [2, 0]);
    });
}

#[test]
fn an_inherited_entry_is_never_claimed_too() {
    check(2, || {
        let (rig, mut submitter, data) =
            (Arc::<Small>::from(streaming(0)), Submitter::new(), Data::new());
        data.submit_bump(&rig, &mut submitter, 0);
        data.submit_bump(&rig, &mut submitter, 1);
        race(&rig, 2, 1);
        assert_eq!(data.get(), [1, 1]);
    });
}

#[test]
fn no_entry_is_left_unattended() {
    for rig in [Small::new, streaming] {
        check(2, move || {
            let (rig, mut submitter, data) = (rig(1), Submitter::new(), Data::new());
            data.submit_bump(&rig, &mut submitter, 0);
            data.submit_bump(&rig, &mut submitter, 0);
            rig.join();
            assert_eq!(data.get(), [2, 0]);
        });
    }
}

#[test]
fn a_sleeping_waiter_is_woken() {
    for rig in [Small::new, streaming] {
        check(3, move || {
            let (rig, mut submitter, data) =
                (Arc::<Small>::from(rig(0)), Submitter::new(), Data::new());
            let goal = Goal::Entry(data.submit_bump(&rig, &mut submitter, 0));
            let other = Arc::clone(&rig);
            let other =
                thread::spawn(move || help(&*other, 0, &mut Pace::default(), goal, |_| false));
            rig.wait(goal);
            assert_eq!(data.get(), [1, 0]);
            other.join().unwrap();
        });
    }
}

#[test]
fn a_long_entry_does_not_hold_up_an_independent_one() {
    check(1, || {
        let (rig, mut submitter) = (Small::new(2), Submitter::new());
        let (go, gone) = channel();
        rig.submit(&mut submitter, [cells(Write, 0..1)], move |_| {
            gone.recv().unwrap();
            Progress::Done
        });
        rig.submit(&mut submitter, [cells(Write, 1..2)], move |_| {
            go.send(()).unwrap();
            Progress::Done
        });
        rig.join();
        assert_eq!(rig.window.oldest(), submitter.tail());
    });
}

fn wake_before_a_long_entry<S: Storage + Sync>(rig: &Rig<S>) {
    let mut submitter = Submitter::new();
    let first = rig.submit(&mut submitter, [cells(Write, 0..1)], |_| Progress::Done);
    let (go, gone) = channel();
    rig.submit(&mut submitter, [cells(Write, 0..1)], move |_| {
        gone.recv().unwrap();
        Progress::Done
    });
    rig.wait(Goal::Entry(first));
    go.send(()).unwrap();
    rig.join();
    assert_eq!(rig.window.oldest(), submitter.tail());
}

#[test]
fn a_waiter_is_woken_before_its_waker_starts_a_long_entry() {
    check(2, || wake_before_a_long_entry(&Small::new(1)));
}

#[test]
fn a_slot_is_not_reused_while_it_is_run_or_analysed() {
    check(2, || {
        let rig = Arc::<Rig<Fixed<2, 1024, 2, 0>>>::from(Rig::new(0));
        let (mut submitter, data) = (Submitter::new(), Data::new());
        data.submit_bump(&rig, &mut submitter, 0);
        let last = data.submit_bump(&rig, &mut submitter, 1);
        let other = Arc::clone(&rig);
        let other = thread::spawn(move || {
            other.window.analyse(last + 1);
            help(&*other, 0, &mut Pace::default(), Goal::Entry(Seq::FIRST), |_| false)
        });
        data.submit_bump(&rig, &mut submitter, 0);
        other.join().unwrap();
        rig.wait(Goal::Before(submitter.tail()));
        assert_eq!(data.get(), [2, 1]);
    });
}

#[test]
fn an_entry_is_seen_whole_once_it_is_published() {
    check(3, || {
        let (rig, mut submitter, data) =
            (Arc::<Small>::from(Small::new(0)), Submitter::new(), Data::new());
        let other = Arc::clone(&rig);
        let goal = Goal::Before(Seq::FIRST + 1);
        let other = thread::spawn(move || help(&*other, 0, &mut Pace::default(), goal, |_| false));
        data.bump(0);
        data.submit_bump(&rig, &mut submitter, 0);
        other.join().unwrap();
        rig.wait(goal);
        assert_eq!(data.get(), [2, 0]);
    });
}

#[test]
fn an_entry_that_was_handed_off_restarts_the_window() {
    check(1, || {
        let (rig, mut submitter, data) = (Small::new(1), Submitter::new(), Data::new());
        let (handed, taken) = channel();
        let first = rig.submit(&mut submitter, [cells(Write, 0..1)], move |_| {
            handed.send(()).unwrap();
            Progress::HandedOff
        });
        data.submit_bump(&rig, &mut submitter, 0);
        taken.recv().unwrap();
        data.bump(0);
        // SAFETY: it was handed to us, and its work is over.
        unsafe { complete(&*rig, first) };
        rig.join();
        assert_eq!(data.get(), [2, 0]);
    });
}

#[test]
fn every_part_runs_once() {
    check(3, || {
        let rig = Arc::<Rig<Fixed<2, 1024, 0, 2>>>::from(Rig::new(0));
        let (mut submitter, data) = (Submitter::new(), Data::new());
        let entry = rig.submit(&mut submitter, [], move |turn| {
            for round in 1..=2 {
                turn.for_each(2, &|part| data.bump(part));
                assert_eq!(data.get(), [round; 2]);
            }
            Progress::Done
        });
        let helper = Arc::clone(&rig);
        let seated = super::Helper { seat: 1, last: Some(entry) };
        let helper =
            thread::spawn(move || helper.window.board.help(seated, || pass_on_alert(&*helper)));
        rig.wait(Goal::Entry(entry));
        helper.join().unwrap();
    });
}

type Serial = Rig<Fixed<2, 1024, 0, 0>>;

#[test]
fn in_order_no_entry_is_left_unattended() {
    check(2, || {
        let (rig, mut submitter, data) = (Serial::new(1), Submitter::new(), Data::new());
        // The third finds the window full, so the submitter drives too.
        (0..3).for_each(|_| _ = data.submit_bump(&rig, &mut submitter, 0));
        rig.join();
        assert_eq!(data.get(), [3, 0]);
    });
}

#[test]
fn in_order_a_waiter_is_woken_before_its_waker_starts_a_long_entry() {
    check(2, || wake_before_a_long_entry(&Serial::new(1)));
}

#[test]
fn two_entries_take_turns_at_the_board() {
    check(2, || {
        let rig = Arc::<Rig<Fixed<2, 1024, 0, 2>>>::from(Rig::new(0));
        let post = |host: &Rig<_>, seat| {
            let data = Data::new();
            Turn { host, seq: Seq::FIRST, seat }.for_each(2, &|part| data.bump(part));
            assert_eq!(data.get(), [1, 1]);
        };
        let other = Arc::clone(&rig);
        let other = thread::spawn(move || post(&other, 1));
        post(&rig, 0);
        other.join().unwrap();
    });
}

/// Says no once, and counts in the record itself how often it has been asked.
struct Reluctant(Data, usize);

impl Work<Small> for Reluctant {
    type Accesses = [crate::Access; 1];

    fn may_start(&mut self, _: &Self::Accesses, _: &Turn<'_, Small>) -> bool {
        self.0.bump(0);
        self.1 += 1;
        self.1 > 1
    }

    fn run(self, _: Self::Accesses, _: Turn<'_, Small>) -> Progress {
        assert_eq!((self.0.get()[0], self.1), (2, 2));
        Progress::Done
    }
}

#[test]
fn an_entry_that_was_turned_away_runs_once_it_is_resumed() {
    check(2, || {
        let (rig, mut submitter, data) =
            (Arc::<Small>::from(Small::new(0)), Submitter::new(), Data::new());
        rig.submit_work(&mut submitter, [cells(Write, 0..1)], Reluctant(data.clone(), 0));
        race(&rig, 1, 1);
        assert_eq!(data.get()[0], 2);
    });
}
