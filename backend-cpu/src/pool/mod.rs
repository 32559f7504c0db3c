//! A pool of threads for very small tasks, with no declared data.
//!
//! ```
//! use hairspring_cpu::pool::Pool;
//!
//! let pool = Pool::new()?;
//! let mut squares = vec![0; 1000];
//! pool.parallel_for_each(&mut squares, |i, square| *square = i * i);
//!
//! let (left, right) = squares.split_at(500);
//! let sum = |half: &[usize]| half.iter().sum::<usize>();
//! let (l, r) = pool.join(|| sum(left), || sum(right));
//! assert_eq!(l + r, 332_833_500);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A [`Pool`] owns the threads. Every way to give them work is a method of [`Spawner`], to which a
//! pool dereferences.

mod backlog;
mod blocking;
mod builder;
mod context;
mod counters;
mod divide;
mod frame;
mod handle;
mod help;
mod host;
mod job;
mod join;
mod lifecycle;
mod os;
mod pace;
mod parallel_for;
mod parallel_map;
mod parker;
mod scope;
mod shared;
mod spawner;
mod thrift;
mod ticks;

pub use builder::Builder;
pub use counters::Counters;
pub use handle::Handle;
pub use lifecycle::Pool;
#[doc(hidden)]
pub use pace::{Trial, paced};
pub use scope::Scope;
pub use spawner::Spawner;

pub(crate) use os::Process;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. None of the pool's is held while a task runs, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
