//! Statics made at run time, and threads that stand for cores.

use hairspring::bare::{Park, Pool, Queue, Window};
use std::{
    sync::{
        Condvar, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

pub const CORES: usize = 4;

pub type TestPool = Pool<Threads, CORES, 4>;

#[derive(Default)]
pub struct Threads([(Mutex<bool>, Condvar); CORES]);

impl Park for Threads {
    fn park(&self, core: usize) {
        let (token, bell) = &self.0[core];
        let woken =
            bell.wait_timeout_while(token.lock().unwrap(), Duration::from_secs(60), |token| {
                !*token
            });
        if !std::mem::take(&mut *woken.unwrap().0) {
            eprintln!("core {core} was never woken");
            std::process::abort();
        }
    }

    fn unpark(&self, core: usize) {
        *self.0[core].0.lock().unwrap() = true;
        self.0[core].1.notify_all();
    }
}

pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}

pub fn new_pool() -> &'static TestPool {
    leak(Pool::new(Threads::default()))
}

/// A queue on core 0.
pub fn new_queue<const ENTRIES: usize, const ACCESSES: usize>(
    pool: &'static TestPool,
) -> Queue<ENTRIES, 1024, ACCESSES> {
    leak(Window::new()).queue(pool, 0).unwrap()
}

/// Runs `code` while every core but the first works.
pub fn with_workers(pool: &TestPool, code: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool, &'a TestPool);

    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
            self.1.wake_all();
        }
    }

    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        for core in 1..CORES {
            scope.spawn(move || pool.worker(core).unwrap().run_until(|| stop.load(SeqCst)));
        }
        let _stop = Stop(stop, pool);
        code();
    });
}

/// Runs all that core 0 can find.
pub fn drain(pool: &TestPool) {
    let worker = pool.worker(0).unwrap();
    while worker.run_one() {}
}
