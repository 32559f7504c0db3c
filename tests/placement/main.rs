//! Where tasks run, and what is said of it. The devices are simulated and their costs are stated, so
//! no choice depends on a clock.

mod automatic;
mod explain;
mod fallback;
mod opening;
mod pinning;
mod rig;
