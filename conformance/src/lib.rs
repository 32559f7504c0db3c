//! Checks a Hairspring backend, and simulates one.
//!
//! [`Simulated`] is a device for testing what drives a backend. It takes every liberty that the
//! contract allows, and reports every one that its caller takes.

mod reference;
mod simulated;

pub use reference::{Call, Closure};
pub use simulated::{Control, Counters, Settings, Simulated};
