//! The wave stencil on a cluster: one rank's host time in a dry run, and two ranks on MPI beside a
//! halo exchange that is written by hand.

#[cfg(feature = "mpi")]
mod halo;

use crate::{
    machine::Machine,
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Value, Workload},
};
use anyhow::{Result, ensure};
use hairspring::{Buffer, Queue, Runtime, cluster::Cluster, device::Kind};
use std::{mem, time::Instant};

pub const WORKLOAD: Workload = Workload::new("cluster", &[Subject::ours(ours)], cases);

const SHAPE: [usize; 2] = [4096, 16];
const STEPS: u32 = 20_000;

fn cases(_: &Machine) -> Vec<Case> {
    let figure = |unit, reading| Figure::new(unit, move |run| run[reading]);
    let plan = Case::new(&[("launch", 0)])
        .named("plan".into())
        .figure(figure("us/step alone", "alone"))
        .figure(figure("us/step of 4 ranks", "few"))
        .figure(figure("us/step of 1,024 ranks", "many"))
        .figure(Figure::new("times as much", |run| run["many"] / run["few"]).must(Value(2.0)));
    cfg_select! {
        feature = "mpi" => [plan].into_iter().chain(halo::cases()).collect(),
        _ => vec![plan],
    }
}

fn ours(trial: &Trial) -> Result<()> {
    #[cfg(feature = "mpi")]
    if trial.get("launch") == 1 {
        return halo::run(trial);
    }
    for ranks in [4, 1024] {
        let mut stencil = Stencil::new(ranks, true)?;
        stencil.q.graph()?;
        stencil.us_per_step(1)?;
        let graph = stencil.q.graph()?;
        let sends = graph.nodes().iter().filter(|node| matches!(node.kind, Kind::Send { .. }));
        let sent: usize = sends.map(|node| node.bytes).sum();
        ensure!(sent == 2 * 4 * SHAPE[1], "one of {ranks} ranks sends {sent} bytes a step");
    }
    let mut stencils =
        [Stencil::new(1, false)?, Stencil::new(4, false)?, Stencil::new(1024, false)?];
    trial.repeat_with_readings(|| {
        let [alone, few, many] = stencils.each_mut().map(|stencil| stencil.us_per_step(STEPS));
        Ok([("alone", alone?), ("few", few?), ("many", many?)])
    })
}

/// The middle rank of a dry run. Its kernel does nothing, in as many chunks however many ranks there are.
struct Stencil {
    q: Queue,
    fields: [Buffer<f32, 2>; 2],
}

impl Stencil {
    fn new(ranks: usize, keeps_graph: bool) -> Result<Self> {
        let builder = Runtime::builder().workers(0).keep_graph(keeps_graph);
        let q = builder.cluster(Cluster::dry(ranks / 2, ranks)?).build()?.queue();
        let mut stencil = Self { fields: [q.buffer(SHAPE)?, q.buffer(SHAPE)?], q };
        stencil.us_per_step(4).map(|_| stencil)
    }

    fn us_per_step(&mut self, steps: u32) -> Result<f64> {
        let (Self { q, fields: [current, next] }, start) = (self, Instant::now());
        for _ in 0..steps {
            q.kernel(SHAPE, (current.read().neighborhood([1, 1]), next.write())).run(|_, _| ())?;
            mem::swap(current, next);
        }
        q.finish()?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(steps))
    }
}
