//! Tasks on devices: what is planned for them, and what happens when it runs, on simulated ones.

#[cfg(feature = "cuda")]
mod cuda;
mod edges;
mod exports;
mod faults;
mod graphs;
mod loops;
mod memory;
mod rig;
mod running;
mod strays;
mod submitting;
#[path = "../queue/support.rs"]
#[expect(dead_code, reason = "it is shared")]
mod support;
