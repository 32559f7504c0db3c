//! Write 1 KB, run one op on it, and read it back.

use super::{
    chain::{self, Chain, GAIN, Runner, Timer},
    ops, workload,
};
use crate::{
    machine::Machine,
    trial::Trial,
    workload::{Case, Figure, Target::Versus, Workload},
};
use anyhow::{Result, ensure};
use hairspring::device::Api;
use std::time::Instant;

pub const WORKLOAD: Workload =
    workload("gpu_round_trip", &chain::subjects::<Trips>(ops::one_by_one::<Trips>), cases);

const TRIPS: u64 = 50;

fn cases(machine: &Machine) -> Vec<Case> {
    let figure = Figure::us_per("us/trip", TRIPS);
    let figure = match machine.api {
        Some(Api::Cuda) => figure.must(Versus("cudarc", 1.0)).aim(Versus("cudarc", 2.0)),
        _ => figure.must(Versus("wgpu", 2.0)),
    };
    vec![Case::new(&[("n", 256), ("ops", 1), ("mixed", 0)]).figure(figure)]
}

struct Trips;

impl Timer for Trips {
    fn time(trial: &Trial, chain: &Chain, runner: &mut impl Runner) -> Result<()> {
        let (mut x, mut result) = (chain.x.clone(), chain.x.clone());
        trial.repeat(|| {
            let start = Instant::now();
            x.copy_from_slice(&chain.x);
            // Each trip starts from the result of the last, so one stale answer spoils the end.
            for _ in 0..TRIPS {
                runner.round_trip(&x, &mut result)?;
                x.iter_mut().zip(&result).for_each(|(x, result)| *x = -result);
            }
            let time = start.elapsed();
            let expected = chain.x.iter().map(|&x| (0..TRIPS).fold(x, |x, _| -(x * GAIN)));
            ensure!(expected.eq(x.iter().copied()), "the result is wrong");
            Ok(time)
        })
    }
}
