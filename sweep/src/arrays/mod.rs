//! Single array ops, beside `ndarray`.

mod ours;
mod problem;
mod problems;
mod theirs;

use crate::harness::Sweep;
use anyhow::Result;
use ndarray::ArrayD;
use ours::Wait;
use problem::{Number, Problem};
use std::any::type_name;

/// Times the listed problems, and random ones drawn from `seed`.
pub fn sweep(sweep: &mut Sweep, seed: u64) -> Result<()> {
    let families = [
        ("functions", problems::functions()),
        ("views", problems::views()),
        ("reductions", problems::reductions()),
        ("joins", problems::joins()),
        ("products", problems::products()),
        ("random", problems::random(seed)),
    ];
    for (family, problems) in families {
        for (index, problem) in problems.iter().enumerate() {
            // Every function has code for each type. Other problems take turns.
            if family == "functions" || index % 3 != 0 {
                case::<f32>(sweep, family, problem, Wait::AtEnd)?;
            }
            if family == "functions" || index % 3 == 0 {
                case::<f64>(sweep, family, problem, Wait::AtEnd)?;
            }
        }
    }
    problems::calls()
        .iter()
        .try_for_each(|problem| case::<f32>(sweep, "calls", problem, Wait::Each))
}

fn case<T: Number>(
    sweep: &mut Sweep,
    family: &'static str,
    problem: &Problem,
    wait: Wait,
) -> Result<()> {
    sweep.case(family, format_args!("{problem} {}", type_name::<T>()), |case| {
        let mut random = fastrand::Rng::with_seed(0);
        let mut data = |shape| ArrayD::from_shape_simple_fn(shape, || T::of(0.1 + random.f64()));
        let data = Vec::from_iter(problem.operands.iter().map(|x| data(x.stored_shape())));
        case.compare(
            ours::side(case.runtime, problem, &data, wait)?,
            theirs::sides(problem, &data)?,
        )
    })
}
