//! What the pool's tests share.

use hairspring_cpu::pool::{Pool, Spawner};
use std::{
    panic,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(60);

pub fn pool(workers: usize) -> Pool {
    Pool::builder().workers(workers).build().unwrap()
}

/// A pool whose threads fall asleep as soon as they are idle, to bring out lost wake-ups.
pub fn sleepy_pool(workers: usize) -> Pool {
    let builder = Pool::builder().workers(workers).spin_time(Duration::ZERO);
    builder.build().unwrap()
}

/// `count`, or far fewer under Miri.
pub const fn scaled(count: usize) -> usize {
    if cfg!(miri) { count.ilog2() as usize + 2 } else { count }
}

/// Runs `test`, and fails if it hangs.
pub fn watched(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_ne!(ended.recv_timeout(PATIENCE), Err(RecvTimeoutError::Timeout), "the test hangs");
    thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
}

/// Waits until `condition` holds.
pub fn until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never came true");
        thread::sleep(Duration::from_micros(50));
    }
}

/// The message with which `body` panics.
pub fn panic_of<R>(body: impl FnOnce() -> R) -> String {
    let payload = panic::catch_unwind(panic::AssertUnwindSafe(body)).err().expect("a panic");
    (payload.downcast_ref::<&str>().map(ToString::to_string))
        .or_else(|| payload.downcast_ref::<String>().cloned())
        .expect("a message")
}

/// A count that tasks share.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

impl Counter {
    pub fn bump(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    pub fn get(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// A task that adds one.
    pub fn task(&self) -> impl FnOnce() + Send + use<> {
        let this = self.clone();
        move || this.bump()
    }

    pub fn reaches(&self, count: usize) {
        until(|| self.get() >= count);
    }
}

/// Adds one when it is dropped.
pub struct OnDrop(pub Counter);

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0.bump();
    }
}

/// Counts to `scaled(100_000)`, by tasks that each give the pool the next.
pub fn chain(pool: Spawner, count: Counter) {
    count.bump();
    let (giver, counted) = (pool.clone(), count.get());
    match counted % 2 {
        _ if counted == scaled(100_000) => {}
        0 => giver.spawn(move || chain(pool, count)),
        _ => giver.defer(move || chain(pool, count)),
    }
}

/// Keeps every worker in a task, until the returned counter is bumped.
pub fn occupy(pool: &Pool) -> Counter {
    let (started, release) = (Counter::default(), Counter::default());
    for _ in 0..pool.workers() {
        let (started, release) = (started.clone(), release.clone());
        pool.spawn(move || {
            started.bump();
            release.reaches(1);
        });
    }
    started.reaches(pool.workers());
    release
}
