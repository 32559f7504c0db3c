//! A new queue runs one kernel of 40 us, is waited for and is dropped. The figure is what that costs
//! over doing the same on a queue that is kept.

use super::{cuda, cuda_peer, kernel, runtime, workload};
use crate::{
    machine::Machine,
    median,
    subject::Subject,
    trial::Trial,
    workload::{Case, Figure, Target::Value, Workload},
};
use anyhow::{Result, ensure};
use hairspring::{Buffer, Queue};
use std::time::Instant;

pub const WORKLOAD: Workload = workload("gpu_queue", SUBJECTS, cases);

const SUBJECTS: &[Subject] = &[Subject::ours(ours), cuda_peer("zfp-style", cuda::probe_each_time)];
const KERNEL_US: f64 = 40.0;

fn cases(_: &Machine) -> Vec<Case> {
    let extra = Figure::new("us extra", |run| run["new"] - run["kept"]);
    let case = Case::new(&[]).figure(extra.must(Value(5.0)).aim(Value(1.0)));
    vec![case.figure(Figure::new("us in all", |run| run["new"]))]
}

/// Serves a subject whose `run` has one thread do this many rounds, with or without a new start.
pub fn serve(trial: &Trial, mut run: impl FnMut(u32, bool) -> Result<u32>) -> Result<()> {
    let mut time = |rounds: u32, is_new: bool| -> Result<f64> {
        let start = Instant::now();
        let result = run(rounds, is_new)?;
        let us = start.elapsed().as_secs_f64() * 1e6;
        let spin = |value: u32, _| value.wrapping_mul(1_664_525).wrapping_add(value >> 7);
        ensure!(result == (0..rounds).fold(1, spin), "the result is wrong");
        Ok(us)
    };
    trial.serve(|trial| {
        const MOST: u32 = 50_000;
        let mut typical =
            |rounds| (0..9).map(|_| time(rounds, false)).collect::<Result<Vec<_>>>().map(median);
        let us_per_round = (typical(MOST)? - typical(0)?) / f64::from(MOST);
        let rounds = ((KERNEL_US / us_per_round) as u32).clamp(2, MOST);
        // The two differ by a round, so that neither can pass with the result of the other.
        trial.repeat_with_readings(|| {
            Ok([("kept", time(rounds, false)?), ("new", time(rounds + 1, true)?)])
        })
    })
}

fn ours(trial: &Trial) -> Result<()> {
    let rt = runtime(trial)?;
    let spin = kernel(
        "var<storage, read_write> result: array<u32>;
        var<uniform> rounds: u32;
        fn kernel(i: u32) {
            var value = 1u;
            for (var turn = 0u; turn < rounds; turn++) { value = value * 1664525u + (value >> 7u); }
            result_set(i, value);
        }",
        "__device__ void kernel(Index<1> i, View<unsigned, 1> result, unsigned rounds) {
            unsigned value = 1;
            for (unsigned turn = 0; turn < rounds; turn++) value = value * 1664525u + (value >> 7);
            result[i] = value;
        }",
    );
    let open = || -> Result<(Buffer<u32>, Queue)> {
        let q = rt.queue();
        Ok((q.buffer(1)?, q))
    };
    let run = |(result, q): &mut (Buffer<u32>, Queue), rounds: u32| {
        let mut value = [0];
        q.kernel(1, result.overwrite()).launch(&spin, rounds)?;
        q.read_into(&*result, &mut value)?;
        Ok(value[0])
    };
    let mut kept = open()?;
    serve(
        trial,
        |rounds, is_new| if is_new { run(&mut open()?, rounds) } else { run(&mut kept, rounds) },
    )
}
