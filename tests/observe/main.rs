//! Traces, graphs, counters and the log.

mod counters;
#[path = "../devices/rig.rs"]
#[expect(dead_code, reason = "it is shared")]
mod devices;
mod environment;
mod graphs;
mod lanes;
mod logging;
#[path = "../cluster/rig.rs"]
#[expect(dead_code, reason = "it is shared")]
mod ranks;
mod rig;
mod traces;
