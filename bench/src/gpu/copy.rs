//! 256 MiB to the device and back: from a buffer that the runtime owns, or from pinned memory.

use super::{cuda, cuda_peer, runtime, vulkan, vulkan_peer, workload};
use crate::{
    machine::Machine,
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Best, Workload},
};
use anyhow::{Result, ensure};
use hairspring::{Buffer, Queue};
use std::time::Instant;

pub const WORKLOAD: Workload = workload("gpu_copy", SUBJECTS, cases);

const SUBJECTS: &[Subject] =
    &[Subject::ours(ours), cuda_peer("pinned", cuda::copy), vulkan_peer("staging", vulkan::copy)];
pub const LEN: usize = 64 << 20;

fn cases(_: &Machine) -> Vec<Case> {
    let figure = |unit, reading| {
        let rate = Figure::new(unit, move |run| (4 * LEN) as f64 / run[reading] / 1e9);
        rate.higher_is_better().must(Best(0.9))
    };
    vec![Case::new(&[]).figure(figure("GB/s up", "up")).figure(figure("GB/s down", "down"))]
}

/// [`LEN`] numbers on the host, and room for them on the device.
pub trait Mover {
    /// Lends the host's numbers.
    fn visit<R>(&mut self, visitor: impl FnOnce(&mut [f32]) -> R) -> Result<R>;
    fn upload(&mut self) -> Result<()>;
    /// Makes the host's numbers out of date. Returns the factor by which the device's have changed.
    fn outdate(&mut self) -> Result<f32> {
        self.visit(|host| samples(host).for_each(|it| *it = f32::NAN)).map(|()| 1.0)
    }
    fn download(&mut self) -> Result<()>;
}

/// The numbers that are checked: one in every 256 KiB, and the last.
fn samples(host: &mut [f32]) -> impl Iterator<Item = &mut f32> {
    host.iter_mut().rev().step_by(65_521)
}

pub fn serve(trial: &Trial, mut mover: impl Mover) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    mover.visit(|host| host.fill(1.0))?;
    let mut run = || {
        let first = rng.u16(..);
        let values = || (u32::from(first)..).map(|it| it as f32);
        mover.visit(|host| samples(host).zip(values()).for_each(|(it, value)| *it = value))?;
        let start = Instant::now();
        mover.upload()?;
        let up = start.elapsed();
        let factor = mover.outdate()?;
        let start = Instant::now();
        mover.download()?;
        let down = start.elapsed();
        let is_right = mover
            .visit(|host| samples(host).zip(values()).all(|(it, value)| *it == factor * value))?;
        ensure!(is_right, "other numbers came back");
        Ok([("up", up.as_secs_f64()), ("down", down.as_secs_f64())])
    };
    trial.serve(|trial| trial.repeat_with_readings(&mut run))
}

struct Ours(Queue, Buffer<f32>);

impl Mover for Ours {
    fn visit<R>(&mut self, visitor: impl FnOnce(&mut [f32]) -> R) -> Result<R> {
        Ok(self.0.call(self.1.write(), visitor)?)
    }

    fn upload(&mut self) -> Result<()> {
        self.0.export(&self.1, 0)?;
        Ok(self.0.finish()?)
    }

    fn outdate(&mut self) -> Result<f32> {
        let Self(q, x) = self;
        q.ops(|g| g.set(&*x, -g.get(&*x)))?;
        Ok(q.finish().map(|()| -1.0)?)
    }

    fn download(&mut self) -> Result<()> {
        Ok(self.0.call(self.1.read(), |_| ())?)
    }
}

fn ours(trial: &Trial) -> Result<()> {
    let q = runtime(trial)?.queue();
    let x = q.buffer(LEN)?;
    serve(trial, Ours(q, x))
}
