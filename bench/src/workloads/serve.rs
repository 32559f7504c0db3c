//! Many streams of Silero VAD that share one set of weights, each sending its next chunk when it
//! has the answer to its last.

use super::vad::{self, CHUNKS, EXPECT};
use crate::{
    machine::Machine,
    peers::ONNX_RUNTIME,
    subject::Subject,
    workload::{Case, Figure, Target::Best, Workload},
};

pub const WORKLOAD: Workload = Workload {
    needs: vad::WORKLOAD.needs,
    ..Workload::new("serve", SUBJECTS, cases)
};

const SUBJECTS: &[Subject] = &[ONNX_RUNTIME];
const STREAMS: u64 = 200;

fn cases(_: &Machine) -> Vec<Case> {
    let throughput = Figure::new("chunks/s", |run| (STREAMS * CHUNKS) as f64 / run["seconds"]);
    let case = Case::new(&[("streams", STREAMS), ("chunks", CHUNKS), ("expect", EXPECT)])
        .figure(throughput.higher_is_better().must(Best(2.0)).aim(Best(4.0)))
        .figure(Figure::new("ms p99", |run| run["p99"] * 1e3))
        .figure(Figure::new("bytes/stream", |run| run["bytes"]));
    vec![case]
}
