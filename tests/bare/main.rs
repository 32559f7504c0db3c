//! The firmware API, with threads for cores and interrupts.

mod copies;
mod pool;
mod preemption;
mod queue;
mod recordings;
mod support;
