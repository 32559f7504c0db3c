//! The shipped window under loom. A lost wake-up shows as a deadlock or an entry that never ran,
//! and a missing order as a data race on a cell.

use super::{
    rig::{Rig, cells},
    *,
};
use crate::{
    Mode::{Read, Write},
    backend::Team,
};
use loom::{sync::mpsc::channel, thread};
use std::sync::Arc;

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

    fn submit_bump<S: Storage + Sync>(&self, rig: &Rig<S>, submitter: &mut Submitter, cell: usize) -> Seq {
        let data = self.clone();
        rig.submit(submitter, [cells(Write, cell..cell + 1)], move |_| {
            data.bump(cell);
            Progress::Done
        })
    }
}

#[test]
fn a_successor_sees_what_its_predecessors_wrote() {
    check(3, || {
        let (rig, mut submitter, data) = (Small::new(1), Submitter::new(), Data::new());
        data.submit_bump(&rig, &mut submitter, 0);
        data.submit_bump(&rig, &mut submitter, 1);
        let last = rig.submit(&mut submitter, [cells(Read, 0..2)], move |_| {
            assert_eq!(data.get(), [1, 1]);
            Progress::Done
        });
        rig.wait(Goal::Entry(last));
        rig.join();
    });
}

#[test]
fn an_entry_that_runs_ahead_waits_for_its_own_predecessor() {
    check(3, || {
        let (rig, mut submitter, data) = (Small::new(1), Submitter::new(), Data::new());
        for cell in [0, 1, 0, 1] {
            data.submit_bump(&rig, &mut submitter, cell);
        }
        rig.wait(Goal::Before(submitter.tail()));
        assert_eq!(data.get(), [2, 2]);
        rig.join();
    });
}

#[test]
fn no_entry_is_left_unattended() {
    check(4, || {
        let (rig, mut submitter, data) = (Small::new(1), Submitter::new(), Data::new());
        data.submit_bump(&rig, &mut submitter, 0);
        data.submit_bump(&rig, &mut submitter, 0);
        rig.join();
        assert_eq!(data.get(), [2, 0]);
    });
}

#[test]
fn a_sleeping_waiter_is_woken() {
    check(4, || {
        let (rig, mut submitter, data) = (Small::new(1), Submitter::new(), Data::new());
        let first = data.submit_bump(&rig, &mut submitter, 0);
        rig.wait(Goal::Entry(first));
        assert_eq!(data.get(), [1, 0]);
        rig.join();
    });
}

#[test]
fn a_long_entry_does_not_hold_up_an_independent_one() {
    check(2, || {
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

#[test]
fn a_waiter_is_woken_before_its_waker_starts_a_long_entry() {
    check(3, || {
        let (rig, mut submitter) = (Small::new(1), Submitter::new());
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
    });
}

#[test]
fn a_slot_is_not_reused_while_it_is_run_or_analysed() {
    check(3, || {
        let rig = Rig::<Fixed<2, 1024, 2, 0>>::new(1);
        let (mut submitter, data) = (Submitter::new(), Data::new());
        for cell in [0, 1, 0, 1] {
            data.submit_bump(&rig, &mut submitter, cell);
        }
        rig.wait(Goal::Before(submitter.tail()));
        assert_eq!(data.get(), [2, 2]);
        rig.join();
    });
}

#[test]
fn an_entry_that_was_handed_off_restarts_the_window() {
    check(3, || {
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
        let helper = thread::spawn(move || helper.window.board.help(1, || pass_on_alert(&*helper)));
        rig.wait(Goal::Entry(entry));
        helper.join().unwrap();
    });
}
