//! The backend on a stand-in driver: which calls it makes, and what it does when they fail.

mod faults;
mod lanes;
mod opening;
mod ops;
mod sources;
#[path = "../support/mod.rs"]
mod support;
