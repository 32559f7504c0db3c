//! Work stealing with no locks and no allocator.
//!
//! A [`Scheduler`] has a [`Seat`] for each thread or core. Whoever takes a seat becomes a
//! [`Worker`], and owns that seat's [`RunQueue`] of [`Task`]s. Idle workers sleep on an
//! [`EventCount`], in whatever way the [`Platform`] says.
//!
//! ```
//! use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
//! use hairspring_core::pool::{Platform, Scheduler, Seat, Task};
//!
//! struct Board;
//!
//! impl Platform for Board {
//!     fn park(&self, _seat: usize) { /* wfe */ }
//!     fn unpark(&self, _seat: usize) { /* sev */ }
//! }
//!
//! static POOL: Scheduler<Board, [Seat<8>; 1], 8> = Scheduler::new(Board, [Seat::new()]);
//! static DONE: AtomicBool = AtomicBool::new(false);
//!
//! POOL.push(0, Task::new(|| DONE.store(true, Relaxed))).expect("the queue has room");
//! POOL.worker(0).expect("the seat is free").run(|| DONE.load(Relaxed));
//! ```

mod barrier;
mod deque;
mod event_count;
mod inbox;
mod platform;
mod run_queue;
mod scheduler;
mod slot;
mod task;
mod victims;
mod worker;

#[cfg(all(test, loom))]
mod models;
#[cfg(all(test, not(loom)))]
mod tests;

pub use barrier::Barrier;
pub use deque::{Label, Mark, Owner, Popped};
pub use event_count::{EventCount, Wait, Waiter};
pub use inbox::Inbox;
pub use platform::Platform;
pub use run_queue::RunQueue;
pub use scheduler::{Scheduler, Seat};
pub use slot::Steal;
pub use task::Task;
pub use worker::Worker;
