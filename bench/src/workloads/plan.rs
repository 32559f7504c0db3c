//! A step of the wave stencil on four devices that take work and do none. The time is the host's
//! for all of submitting, planning and issuing, so the planner's share is less.

use super::wave::model::Wave;
use crate::{
    machine::Machine,
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Value, Workload},
};
use anyhow::{Result, ensure};
use hairspring::{
    Builder, Place, Queue, Runtime,
    device::{Device, Kind, Memory},
};
use std::time::Instant;

pub const WORKLOAD: Workload = Workload::new("plan", &[Subject::ours(ours)], cases);

const DEVICES: usize = 4;
const SIZE: usize = 1024;
const FEW: u64 = 1000;
const MANY: u64 = 100_000;

fn cases(_: &Machine) -> Vec<Case> {
    let figure = |unit, reading| Figure::new(unit, move |run| run[reading]).must(Value(3.0));
    let case = Case::new(&[])
        .figure(figure("us/step of 1,000", "few"))
        .figure(figure("us/step of 100,000", "many"))
        .figure(Figure::new("times as much", |run| run["many"] / run["few"]).must(Value(1.1)));
    vec![case]
}

/// A runtime on devices that do nothing.
pub fn dry(devices: usize) -> Builder {
    Runtime::builder().devices((0..devices).map(|_| Device::dry())).place(Place::Devices)
}

/// Fails unless each device has been given `count` launches since the queue's graph was last taken.
/// Returns the bytes of the copies.
pub fn check_launches(q: &mut Queue, devices: usize, count: usize) -> Result<usize> {
    let graph = q.graph()?;
    for memory in (0..devices as u8).map(Memory::Device) {
        let nodes = graph.nodes().iter();
        let launches = nodes.filter(|it| it.kind == Kind::Kernel && it.memory == memory).count();
        ensure!(launches >= count, "{memory:?} is given {launches} launches, not {count}");
    }
    let copies = graph.nodes().iter().filter(|it| matches!(it.kind, Kind::Copy { .. }));
    Ok(copies.map(|it| it.bytes).sum())
}

fn ours(trial: &Trial) -> Result<()> {
    let start = |builder: Builder| -> Result<(Queue, Wave)> {
        let mut q = builder.build()?.queue();
        let mut wave = Wave::new(&mut q, SIZE)?;
        (0..4).try_for_each(|_| wave.step(&mut q))?;
        q.finish()?;
        Ok((q, wave))
    };

    let (mut q, mut wave) = start(dry(DEVICES).keep_graph(true))?;
    q.graph()?;
    wave.step(&mut q)?;
    let (copied, halos) = (check_launches(&mut q, DEVICES, 1)?, 2 * (DEVICES - 1) * 4);
    let is_halos = (halos * (SIZE - 2)..=halos * SIZE).contains(&copied);
    ensure!(is_halos, "a step copies {copied} bytes");

    trial.repeat_with_readings(|| {
        let us_per_step = |steps: u64| -> Result<f64> {
            let (mut q, mut wave) = start(dry(DEVICES))?;
            let start = Instant::now();
            (0..steps).try_for_each(|_| wave.step(&mut q))?;
            q.finish()?;
            Ok(start.elapsed().as_secs_f64() * 1e6 / steps as f64)
        };
        Ok([("few", us_per_step(FEW)?), ("many", us_per_step(MANY)?)])
    })
}
