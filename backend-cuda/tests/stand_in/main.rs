//! The backend on a stand-in driver: which calls it makes, and what it does when they fail.

mod faults;
mod lanes;
mod opening;
mod sources;
#[path = "../support/mod.rs"]
mod support;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use std::alloc::System;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;
