use super::{Log, STRESS};
use crate::pool::{Barrier, Label, Owner, RunQueue, Steal};
use core::{
    num::NonZeroUsize,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};
use std::{collections::VecDeque, thread};

/// A queue whose positions are about to wrap.
fn queue<const N: usize>(barrier: Option<Barrier>) -> RunQueue<N> {
    let queue = RunQueue::new(barrier);
    queue.deque.skip_to(0_usize.wrapping_sub(N + 1));
    queue.inbox.skip_to(0_usize.wrapping_sub(2 * N));
    queue
}

fn run_all<const N: usize>(owner: &Owner<'_, N>) {
    while let Some(task) = owner.pop() {
        task.run();
    }
}

#[test]
fn random_operations_match_two_plain_deques_across_the_wrap() {
    // SAFETY: only this thread uses the queue.
    let barriers = [None, Some(unsafe { Barrier::new(|| ()) })];
    for (seed, barrier) in (0..).zip(barriers) {
        let (queue, log) = (queue::<8>(barrier), Log::default());
        let owner = queue.owner().unwrap();
        let (mut own, mut others) = (VecDeque::new(), VecDeque::new());
        let mut rng = fastrand::Rng::with_seed(seed);
        for number in 0..STRESS / 4 {
            let push = |model: &mut VecDeque<_>| {
                let is_full = model.len() == 8;
                model.extend((!is_full).then_some(number));
                is_full.then_some(number)
            };
            let (task, expected) = match rng.u8(..6) {
                0 | 1 => (owner.push(Label::DETACHED, log.task(number)).err(), push(&mut own)),
                2 => (queue.push(log.task(number)).err(), push(&mut others)),
                3 => (owner.pop().map(|task| task.into_task()), own.pop_back()),
                _ => {
                    (queue.steal(|_| true).taken(), own.pop_front().or_else(|| others.pop_front()))
                }
            };
            task.into_iter().for_each(|task| task.run());
            assert_eq!(log.take(), expected.as_slice(), "seed {seed}, step {number}");
            assert_eq!(queue.len(), own.len() + others.len());
        }
    }
}

#[test]
fn there_is_one_owner_at_a_time_and_the_next_finds_its_tasks() {
    let (queue, log) = (queue::<2>(None), Log::default());
    let first = queue.owner().unwrap();
    first.push(Label::DETACHED, log.task(7)).unwrap();
    assert!(queue.owner().is_none());
    drop(first);
    run_all(&queue.owner().unwrap());
    assert_eq!(log.take(), [7]);
}

#[test]
fn a_popped_task_is_not_overwritten_while_it_is_held() {
    let (queue, log) = (queue::<4>(None), Log::default());
    let owner = queue.owner().unwrap();
    (0..2).for_each(|number| owner.push(Label::DETACHED, log.task(number)).unwrap());
    let held = owner.pop().unwrap();
    assert!(owner.push(Label::DETACHED, log.task(2)).is_err());
    held.run();
    assert_eq!(log.take(), [1]);
}

#[test]
fn a_thief_takes_half_but_stops_at_another_label_and_takes_a_single_alone() {
    let member = |group| Label::member(NonZeroUsize::new(group).unwrap());
    let (a, b, single) = (member(4), member(8), Label::single(4));
    let cases: [(&[Label], &[usize]); 4] = [
        (&[a; 8], &[0, 3, 2, 1]),
        (&[a], &[0]),
        (&[a, a, b, a, a, a, a, a], &[0, 1]),
        (&[single; 8], &[0]),
    ];
    for (labels, expected) in cases {
        let (victim, thief, log) = (queue::<8>(None), queue::<8>(None), Log::default());
        let (owner, thief) = (victim.owner().unwrap(), thief.owner().unwrap());
        for (number, &label) in labels.iter().enumerate() {
            owner.push(label, log.task(number)).unwrap();
        }
        assert!(matches!(victim.steal(|label| label == b), Steal::Empty));
        victim.steal_half(&thief).taken().unwrap().run();
        run_all(&thief);
        assert_eq!(log.take(), expected);
    }
}

#[test]
fn half_of_an_inbox_keeps_its_order_and_fits_the_thiefs_room() {
    for (occupied, expected) in [(0, &[0, 1, 2, 3][..]), (7, &[0, 1]), (8, &[0])] {
        let (victim, thief, log) = (queue::<8>(None), queue::<8>(None), Log::default());
        let (thief, ignored) = (thief.owner().unwrap(), Log::default());
        (0..occupied).for_each(|_| thief.push(Label::DETACHED, ignored.task(0)).unwrap());
        (0..8).for_each(|number| victim.push(log.task(number)).unwrap());
        victim.steal_half(&thief).taken().unwrap().run();
        run_all(&thief);
        assert_eq!(log.take(), expected);
    }
}

#[test]
fn an_interrupt_can_push_in_the_middle_of_a_take() {
    let (queue, log) = (queue::<4>(None), Log::default());
    (0..3).for_each(|number| queue.push(log.task(number)).unwrap());
    let first = queue.inbox.take_many(
        || 2,
        |second| {
            queue.push(log.task(3)).unwrap();
            assert!(queue.push(log.task(4)).is_err(), "slot 0 has yet to be read");
            second.run();
        },
    );
    first.taken().unwrap().run();
    while let Steal::Taken(task) = queue.steal(|_| true) {
        task.run();
    }
    log.assert_each_ran_once(4);
}

#[test]
fn dropping_a_queue_drops_its_tasks() {
    let (queue, log) = (queue::<2>(None), Log::default());
    queue.push(log.task(0)).unwrap();
    queue.owner().unwrap().push(Label::DETACHED, log.task(1)).unwrap();
    drop(queue);
    assert_eq!((log.len(), log.live_tasks()), (0, 0));
}

#[test]
fn an_owner_pushers_and_thieves_account_for_every_task() {
    let (victim, log, next) = (queue::<4>(None), Log::default(), AtomicUsize::new(0));
    let fresh = || Some(next.fetch_add(1, Relaxed)).filter(|&number| number < STRESS);
    thread::scope(|threads| {
        for _ in 0..2 {
            threads.spawn(|| {
                while let Some(number) = fresh() {
                    victim.push(log.task(number)).unwrap_or_else(|task| task.run());
                }
            });
            threads.spawn(|| {
                let own = queue::<4>(None);
                let own = own.owner().unwrap();
                while log.len() < STRESS {
                    match victim.steal_half(&own) {
                        Steal::Taken(task) => task.run(),
                        Steal::Empty | Steal::Lost => thread::yield_now(),
                    }
                    run_all(&own);
                }
            });
        }
        let owner = victim.owner().unwrap();
        while let Some(number) = fresh() {
            if let Err(task) = owner.push(Label::DETACHED, log.task(number)) {
                task.run();
                run_all(&owner);
            }
        }
    });
    log.assert_each_ran_once(STRESS);
}
