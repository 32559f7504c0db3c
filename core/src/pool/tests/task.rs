use super::Log;
use crate::pool::{Task, slot::Slot};

#[test]
fn a_task_is_run_or_dropped_but_not_both() {
    let log = Log::default();
    let (first, second) = (log.task(1), log.task(2));
    first.run();
    drop(second);
    assert_eq!((log.take(), log.live_tasks()), ([1].into(), 0));
}

#[test]
fn a_task_holds_its_capacity_aligned_to_eight() {
    #[repr(align(16))]
    struct Aligned;
    assert!(Task::fits::<[u8; Task::CAPACITY]>() && Task::fits::<u64>());
    assert!(!Task::fits::<[u8; Task::CAPACITY + 1]>() && !Task::fits::<Aligned>());

    let bytes = [7; Task::CAPACITY];
    Task::new(move || assert_eq!(bytes, [7_u8; Task::CAPACITY])).run();
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_slot_is_one_cache_line() {
    assert_eq!((size_of::<Slot>(), align_of::<Slot>()), (64, 64));
}
