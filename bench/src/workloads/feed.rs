//! One thread gives each device in turn 15 dependent ops, a block for each, and waits until the
//! backend has them all. The devices do nothing, so they finish at once.

use super::plan::{check_launches, dry};
use crate::{
    machine::Machine,
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Value, Workload},
};
use anyhow::Result;
use hairspring::{Buffer, Builder, Place, Queue};
use std::time::Instant;

pub const WORKLOAD: Workload = Workload::new("feed", &[Subject::ours(ours)], cases);

const OPS: usize = 15;
const BULKS: usize = 400;

fn cases(_: &Machine) -> Vec<Case> {
    let case = Case::new(&[])
        .figure(
            Figure::new("us/15 ops, 1 device", |run| run["one"]).must(Value(5.0)).aim(Value(2.0)),
        )
        .figure(Figure::new("us/15 ops, 8 devices", |run| run["eight"]))
        .figure(Figure::new("times as much", |run| run["eight"] / run["one"]).must(Value(1.5)));
    vec![case]
}

/// A queue, and a buffer for each of its devices.
struct Feeder(Queue, Vec<Buffer<f32>>);

impl Feeder {
    fn new(devices: usize, settings: impl FnOnce(Builder) -> Builder) -> Result<Self> {
        let q = settings(dry(devices)).build()?.queue();
        let buffers = (0..devices).map(|_| q.buffer(1024)).collect::<Result<_, _>>()?;
        Ok(Self(q, buffers))
    }

    /// The microseconds that a bulk takes.
    fn feed(&mut self) -> Result<f64> {
        let (Self(q, buffers), start) = (self, Instant::now());
        for (device, x) in buffers.iter().enumerate().cycle().take(BULKS) {
            q.pin(Place::Device(device as u8))?;
            (0..OPS).try_for_each(|_| q.ops(|g| g.set(x, g.get(x) + 1.0)))?;
            q.finish()?;
        }
        Ok(start.elapsed().as_secs_f64() * 1e6 / BULKS as f64)
    }
}

fn ours(trial: &Trial) -> Result<()> {
    for devices in [1, 8] {
        let mut watched = Feeder::new(devices, |it| it.keep_graph(true))?;
        watched.feed()?;
        check_launches(&mut watched.0, devices, OPS * BULKS / devices)?;
    }
    let (mut one, mut eight) = (Feeder::new(1, |it| it)?, Feeder::new(8, |it| it)?);
    trial.repeat_with_readings(|| Ok([("one", one.feed()?), ("eight", eight.feed()?)]))
}
