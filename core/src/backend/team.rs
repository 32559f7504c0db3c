//! The threads that a backend on the host may borrow.

/// The host threads that share one piece of work.
pub trait Team {
    /// The most threads that can take part, counting the caller. Results must not depend on it.
    fn threads(&self) -> usize;

    /// Calls `body` once for each of `0..parts`, and returns when all calls have.
    ///
    /// The parts are dealt to the threads in consecutive runs, the same way each time, so that data
    /// stays in one core's cache. A thread that finishes its run takes parts from the others.
    /// A panic in `body` aborts the process.
    fn for_each(&self, parts: usize, body: &(dyn Fn(usize) + Sync));
}

/// The team of the calling thread alone.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

impl Team for Alone {
    fn threads(&self) -> usize {
        1
    }

    fn for_each(&self, parts: usize, body: &(dyn Fn(usize) + Sync)) {
        (0..parts).for_each(body);
    }
}
