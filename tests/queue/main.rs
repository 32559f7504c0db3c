//! The promises of a queue, and the cases that could break them.

mod awaiting;
mod dropping;
mod failures;
mod kernels;
mod mistakes;
mod progress;
mod recordings;
mod scopes;
mod support;
