use crate::pool::{EventCount, Waiter};
use std::vec::Vec;

#[test]
fn a_notification_ends_one_wait_and_is_not_kept_for_a_later_one() {
    let (event, waiters) = (EventCount::new(), [Waiter::new(), Waiter::new()]);
    let mut woken = Vec::new();
    event.notify_one(waiters.iter().enumerate(), |key| woken.push(key));
    let waits = waiters.each_ref().map(|waiter| event.prepare(waiter));
    assert!(woken.is_empty() && !waits[0].is_notified());

    event.notify_one(waiters.iter().enumerate(), |key| woken.push(key));
    assert_eq!(waits.each_ref().map(|wait| wait.is_notified()), [true, false]);
    event.notify_all(waiters.iter().enumerate(), |key| woken.push(key));
    assert_eq!(woken, [0, 1]);
    assert!(!event.has_waiters());
}

#[test]
fn preparing_and_cancelling_take_no_other_waiters_notification() {
    let (event, first, second) = (EventCount::new(), Waiter::new(), Waiter::new());
    let wait = event.prepare(&first);
    assert!(event.notify(&first));
    event.prepare(&second).cancel();
    wait.commit(|| panic!("the notification was lost"));
    assert!(!event.has_waiters());
}

#[test]
fn a_park_that_returns_for_no_reason_is_repeated() {
    let (event, waiter) = (EventCount::new(), Waiter::new());
    let mut parks = 0;
    event.prepare(&waiter).commit(|| {
        parks += 1;
        assert!(parks < 3 || event.notify(&waiter));
    });
    assert_eq!(parks, 3);
}
