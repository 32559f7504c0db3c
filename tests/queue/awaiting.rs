//! Fences, room and finishing, as futures.

use crate::support::{Count, fails, runtime, small_runtime};
use hairspring::{ErrorKind::Failed, Fence, Queue, Result};
use pollster::block_on;
use std::{
    pin::pin,
    sync::{Arc, Mutex},
    task::{Context, Wake, Waker},
    thread,
};

fn is_pending(future: impl Future) -> bool {
    pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[test]
fn each_fence_holds_the_data_of_its_own_moment_on_any_thread() -> Result {
    let mut q = runtime(2).queue();
    let count = q.buffer::<u32, 1>(1)?;
    let mut fences = Vec::new();
    for _ in 0..3000 {
        q.task(count.write(), |count| count[0] += 1)?;
        fences.push(q.fence(&count)?);
    }
    let seen = thread::spawn(|| {
        block_on(async {
            let mut seen = Vec::new();
            for fence in fences {
                seen.push(fence.await?[0]);
            }
            Result::<_>::Ok(seen)
        })
    });
    assert!(seen.join().unwrap()?.into_iter().eq(1..=3000));
    Ok(())
}

#[test]
fn room_and_finishing_are_awaited_without_blocking() -> Result {
    let (mut q, open) = (small_runtime(1, 2).queue(), Count::default());
    let (buffer, gate) = (q.buffer::<u8, 1>(1)?, open.gate());
    q.blocking_task(buffer.write(), move |_| Err((gate(), "late").1))?;
    let mut fence = q.fence(&buffer)?;
    assert!(is_pending(&mut fence) && is_pending(q.ready()) && is_pending(q.finished()));
    open.bump();
    block_on(async {
        for _ in 0..2000 {
            q.ready().await?;
            q.try_task((), |()| ()).unwrap();
        }
        fails(q.finished().await, Failed, &["late"]);
        fails(fence.await, Failed, &["late"]);
        Ok(())
    })
}

#[test]
fn polling_runs_small_ops_when_no_worker_can_but_never_a_closure() -> Result {
    let mut q = runtime(0).queue();
    let x = q.buffer_from(1, &[2.0_f32])?;
    q.ops(|g| g.set(&x, g.get(&x) * 3.0))?;
    assert_eq!(*block_on(q.fence(&x)?)?, [6.0]);

    q.task(x.write(), |x| x[0] += 1.0)?;
    q.ops(|g| g.set(&x, g.get(&x) * 3.0))?;
    let mut fence = q.fence(&x)?;
    assert!(is_pending(&mut fence));
    assert_eq!(*fence.wait()?, [21.0]);
    Ok(())
}

#[test]
fn a_waker_may_poll_a_later_fence_and_drop_the_queue() -> Result {
    struct Owner(Mutex<Option<(Queue, Fence<u8>)>>, Count);
    impl Wake for Owner {
        fn wake(self: Arc<Self>) {
            let (_queue, later) = self.0.lock().unwrap().take().unwrap();
            if is_pending(later) {
                self.1.bump();
            }
        }
    }

    let (mut q, open, count) = (runtime(1).queue(), Count::default(), Count::default());
    let (buffer, gate, bump) = (q.buffer::<u8, 1>(1)?, open.gate(), count.bumper());
    q.blocking_task(buffer.write(), move |_| gate())?;
    let mut fence = q.fence(&buffer)?;
    q.task(buffer.write(), move |_| bump())?;
    let later = q.fence(&buffer)?;
    let waker = Waker::from(Arc::new(Owner(Mutex::new(Some((q, later))), count.clone())));
    assert!(pin!(&mut fence).poll(&mut Context::from_waker(&waker)).is_pending());
    open.bump();
    count.reaches(2);
    Ok(())
}

#[test]
fn a_small_fence_on_an_idle_queue_needs_no_worker_and_still_shows_failures() -> Result {
    let mut q = runtime(0).queue();
    let (small, large) = (q.buffer_from(2, &[1, 2])?, q.buffer::<u8, 1>(1 << 20)?);
    let fence = q.fence(&small)?;
    assert!(fence.is_ready());
    q.named("spoil").task(small.write(), |small| Err((small.fill(0), "no").1))?;
    assert_eq!(*fence.wait()?, [1, 2]);
    fails(q.finish(), Failed, &["spoil"]);
    fails(block_on(q.fence(&small)?), Failed, &["spoil"]);
    assert!(!q.fence(&large)?.is_ready());
    Ok(())
}

#[test]
fn finishing_awaits_a_destructor_without_blocking() -> Result {
    struct Slow(Count, Count);
    impl Drop for Slow {
        fn drop(&mut self) {
            (self.0.bump(), self.1.reaches(1)).0
        }
    }
    let mut q = runtime(1).queue();
    let [start, began, end] = [(); 3].map(|()| Count::default());
    let (slow, gate) = (q.object(Slow(began.clone(), end.clone())), start.gate());
    q.task(slow.write(), move |_| gate())?;
    drop(slow);
    start.bump();
    began.reaches(1);
    let mut finished = pin!(q.finished());
    assert!(is_pending(&mut finished));
    end.bump();
    block_on(finished)
}

#[test]
fn a_wait_that_is_given_up_leaves_no_waker_behind_the_next() -> Result {
    struct Idle;
    impl Wake for Idle {
        fn wake(self: Arc<Self>) {}
    }
    let (mut q, open) = (runtime(1).queue(), Count::default());
    let (gate, wakers) = (open.gate(), [(); 5].map(|()| Arc::new(Idle)));
    let cell = q.buffer::<u8, 1>(1)?;
    q.task(cell.write(), move |_| gate())?;
    let mut fence = q.fence(&cell)?;
    for waker in wakers.clone().map(Waker::from) {
        let cx = &mut Context::from_waker(&waker);
        assert!(pin!(q.finished()).poll(cx).is_pending() && pin!(&mut fence).poll(cx).is_pending());
    }
    assert_eq!(wakers.each_ref().map(Arc::strong_count), [1, 1, 1, 1, 3]);
    open.bump();
    q.finish()
}
