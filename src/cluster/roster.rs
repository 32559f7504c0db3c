//! The queues of a cluster that this process has alive, and those that are still taking their leave.
//!
//! To end a queue, all ranks have to agree. A thread of its own waits for that, since the others may
//! be waiting for this rank at another queue. Those threads are joined when no queue is left here
//! for anyone to wait at.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread::JoinHandle,
};

#[derive(Default)]
pub(super) struct Roster(Mutex<State>);

#[derive(Default)]
struct State {
    seats: usize,
    parting: Vec<JoinHandle<()>>,
}

impl Roster {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn seat(self: &Arc<Self>) -> Seat {
        self.state().seats += 1;
        Seat(Arc::clone(self))
    }

    /// Waits until the queues that have been dropped have ended on every rank.
    fn join(&self) {
        let parting = mem::take(&mut self.state().parting);
        parting.into_iter().for_each(|thread| _ = thread.join());
    }
}

/// Each queue has one. Dropping the last waits for the threads.
pub(super) struct Seat(Arc<Roster>);

impl Seat {
    #[cfg(feature = "mpi")]
    pub(super) fn is_last(&self) -> bool {
        self.0.state().seats == 1
    }

    /// Gives it up, for a queue that this thread is ending.
    pub(super) fn leave_to(self, thread: JoinHandle<()>) {
        let mut state = self.0.state();
        state.parting.retain(|thread| !thread.is_finished());
        state.parting.push(thread);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.seats -= 1;
        if state.seats == 0 {
            drop(state);
            self.0.join();
        }
    }
}
