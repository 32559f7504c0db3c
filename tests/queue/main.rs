//! The promises of a queue, and the cases that could break them.

#[cfg(feature = "ndarray")]
mod arrays;
mod awaiting;
mod boxes;
mod crews;
mod dropping;
mod failures;
mod kernels;
mod mistakes;
mod progress;
mod recordings;
mod scopes;
mod support;
mod temporaries;
mod vectors;
