use super::{Tally, barrier, check};
use crate::{
    pool::{Barrier, Label, RunQueue, Steal, Task},
    sync::{
        AtomicBool,
        Ordering::{Relaxed, SeqCst},
        fence,
    },
};
use loom::thread::{self, JoinHandle};
use std::{sync::Arc, vec::Vec};

fn spawn<const N: usize>(
    queue: &Arc<RunQueue<N>>,
    body: impl FnOnce(&RunQueue<N>) + 'static,
) -> JoinHandle<()> {
    let queue = Arc::clone(queue);
    thread::spawn(move || body(&queue))
}

fn steal<const N: usize>(queue: &RunQueue<N>, times: usize) {
    (0..times).flat_map(|_| queue.steal(|_| true).taken()).for_each(Task::run);
}

/// Joins the threads, runs what is left, and checks that no task was lost.
fn finish<const N: usize>(
    queue: &RunQueue<N>,
    threads: impl IntoIterator<Item = JoinHandle<()>>,
    tally: &Tally,
    tasks: usize,
) {
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    steal(queue, queue.len());
    assert_eq!(tally.count() as usize, tasks);
}

/// The owner pushes `tasks` and pops them, while each thief steals so many times.
fn owner_against_thieves(
    barrier: fn() -> Option<Barrier>,
    tasks: usize,
    thieves: &'static [usize],
) {
    check(3, move || {
        let (queue, tally) = (Arc::new(RunQueue::<4>::new(barrier())), Tally::default());
        let owner = queue.owner().unwrap();
        (0..tasks).for_each(|number| owner.push(Label::DETACHED, tally.task(number)).unwrap());
        let thief = |&times| spawn(&queue, move |queue| steal(queue, times));
        let threads: Vec<_> = thieves.iter().map(thief).collect();
        (0..tasks).flat_map(|_| owner.pop()).for_each(|task| task.run());
        finish(&queue, threads, &tally, tasks);
    });
}

#[test]
fn the_owner_and_a_thief_never_take_the_same_task() {
    owner_against_thieves(|| None, 3, &[3]);
}

#[test]
fn the_owner_and_two_thieves_never_take_the_same_task() {
    owner_against_thieves(|| None, 2, &[1, 1]);
}

#[test]
fn an_owner_that_does_not_fence_and_a_thief_never_take_the_same_task() {
    owner_against_thieves(barrier, 3, &[3]);
}

#[test]
fn an_owner_that_does_not_fence_and_two_thieves_never_take_the_same_task() {
    owner_against_thieves(barrier, 2, &[1, 1]);
}

#[test]
fn a_task_is_retracted_or_stolen_but_not_both() {
    for barrier in [|| None, barrier] {
        check(3, move || {
            let (queue, tally) = (Arc::new(RunQueue::<2>::new(barrier())), Tally::default());
            let owner = queue.owner().unwrap();
            let marks = [0, 1].map(|number| {
                let mark = owner.mark();
                owner.push(Label::single(0), tally.task(number)).unwrap();
                mark
            });
            let thief = spawn(&queue, |queue| steal(queue, 2));
            for number in [1, 0].into_iter().filter(|&number| owner.retract(marks[number])) {
                tally.task(number).run();
            }
            finish(&queue, [thief], &tally, 2);
        });
    }
}

#[test]
fn a_slot_is_written_before_it_is_stolen_and_read_before_it_is_reused() {
    for barrier in [|| None, barrier] {
        check(2, move || {
            let (queue, tally) = (Arc::new(RunQueue::<2>::new(barrier())), Tally::default());
            let thief = spawn(&queue, |queue| steal(queue, 2));
            let owner = queue.owner().unwrap();
            for number in 0..4 {
                (owner.push(Label::DETACHED, tally.task(number))).unwrap_or_else(Task::run);
                owner.pop_if(|_| number == 1).into_iter().for_each(|task| task.run());
            }
            finish(&queue, [thief], &tally, 4);
        });
    }
}

#[test]
fn a_thief_takes_only_the_label_that_it_wants_and_sees_its_group() {
    check(3, || {
        let (queue, tally) = (Arc::new(RunQueue::<2>::new(None)), Tally::default());
        let (group, wanted) = (Arc::new(AtomicBool::new(false)), Label::single(4));
        let (their_group, their_tally) = (Arc::clone(&group), tally.clone());
        let thief = spawn(&queue, move |queue| {
            let wants = |label| {
                assert!(label != wanted || their_group.load(Relaxed));
                label == wanted
            };
            queue.steal(wants).taken().into_iter().for_each(Task::run);
            assert!(their_tally.count() <= 1);
        });
        let owner = queue.owner().unwrap();
        let unwanted = || Task::new(|| panic!("the wrong task was stolen"));
        (0..2).for_each(|_| owner.push(Label::DETACHED, unwanted()).unwrap());
        (0..2).for_each(|_| drop(owner.pop().unwrap()));
        group.store(true, Relaxed);
        (0..2).for_each(|number| owner.push(wanted, tally.task(number)).unwrap());
        finish(&queue, [thief], &tally, 2);
    });
}

#[test]
fn the_next_owner_sees_what_the_last_one_left() {
    check(3, || {
        let (queue, tally) = (Arc::new(RunQueue::<2>::new(None)), Tally::default());
        let visit = |number| {
            let task = tally.task(number);
            spawn(&queue, move |queue| match queue.owner() {
                Some(owner) => owner.push(Label::DETACHED, task).unwrap(),
                None => task.run(),
            })
        };
        finish(&queue, [0, 1].map(visit), &tally, 2);
    });
}

#[test]
fn two_pushers_and_a_taker_go_round_the_inbox() {
    check(3, || {
        let (queue, tally) = (Arc::new(RunQueue::<2>::new(None)), Tally::default());
        let pusher = |numbers: &[usize]| {
            let tasks: Vec<_> = numbers.iter().map(|&number| tally.task(number)).collect();
            spawn(&queue, |queue| {
                (tasks.into_iter()).for_each(|task| queue.push(task).unwrap_or_else(Task::run));
            })
        };
        let threads = [pusher(&[0, 1]), pusher(&[2])];
        steal(&queue, 2);
        finish(&queue, threads, &tally, 3);
    });
}

#[test]
fn half_of_an_inbox_is_taken_against_a_thief_and_a_pusher() {
    check(3, || {
        let (queue, tally) = (Arc::new(RunQueue::<4>::new(None)), Tally::default());
        (0..4).for_each(|number| queue.push(tally.task(number)).unwrap());
        let last = tally.task(4);
        let pusher = spawn(&queue, |queue| queue.push(last).unwrap_or_else(Task::run));
        let thief = spawn(&queue, |queue| steal(queue, 1));
        let taken = queue.steal_half(&queue.owner().unwrap());
        taken.taken().into_iter().for_each(Task::run);
        finish(&queue, [pusher, thief], &tally, 5);
    });
}

/// One task is always left, while others come and go at either half of the queue.
#[test]
fn a_queue_that_holds_a_task_never_looks_empty() {
    type Push = fn(&RunQueue<2>, Task) -> Result<(), Task>;
    let as_owner: Push = |queue, task| queue.owner().unwrap().push(Label::DETACHED, task);
    for push in [RunQueue::push, as_owner] {
        check(3, move || {
            let (queue, tally) = (Arc::new(RunQueue::<2>::new(None)), Tally::default());
            push(&queue, tally.task(0)).unwrap();
            let next = tally.task(1);
            let other = spawn(&queue, move |queue| {
                push(queue, next).unwrap();
                steal(queue, 1);
            });
            assert!(!queue.is_empty());
            fence(SeqCst);
            let outcome = queue.steal(|_| true);
            assert!(!matches!(outcome, Steal::Empty), "a lost race is not empty");
            outcome.taken().into_iter().for_each(Task::run);
            finish(&queue, [other], &tally, 2);
        });
    }
}
