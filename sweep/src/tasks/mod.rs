//! All but the array ops: the pool, tasks, kernels, data, and how their costs grow.

mod kernels;
mod loops;
mod making;
mod pool;
mod reductions;
mod scaling;
mod temporaries;
mod transfers;
mod views;
mod waits;

use crate::{
    harness::{Case, OURS, Side, Sweep},
    queued::{Checked, queued},
};
use anyhow::Result;
use std::hint::black_box;

pub fn sweep(sweep: &mut Sweep) -> Result<()> {
    let families = [
        pool::sweep,
        loops::sweep,
        kernels::sweep,
        reductions::sweep,
        views::sweep,
        making::sweep,
        temporaries::sweep,
        transfers::sweep,
        waits::sweep,
        scaling::sweep,
    ];
    families.into_iter().try_for_each(|family| family(sweep))
}

/// Small numbers, so that sums are exact.
fn numbers(len: usize) -> Vec<u32> {
    (0..len as u32).map(|index| index.wrapping_mul(0x9E37_79B9) >> 24).collect()
}

/// Work that cannot be left out, of about a nanosecond a round.
#[inline]
fn churn(seed: u32, rounds: usize) -> u32 {
    (0..rounds).fold(seed, |x, _| (x ^ (x >> 7)).wrapping_mul(0x2C1B_3C6D))
}

fn results(numbers: &[u32]) -> Result<Vec<f64>> {
    // Two parts, each small enough that any difference is past the harness's tolerance.
    let hash = numbers.iter().fold(0, |hash: u32, &x| churn(hash.wrapping_add(x), 1));
    Ok(vec![(hash >> 24).into(), (hash % 251).into()])
}

/// A side whose repetitions have no result to compare.
fn repeated<'a, R>(name: &'static str, mut step: impl FnMut() -> Result<R> + 'a) -> Side<'a> {
    let run =
        move |(): &mut (), count| (0..count).try_for_each(|_| step().map(|it| _ = black_box(it)));
    Side::new(name, (), run, |()| Ok(Vec::new()))
}

/// A side whose repetitions change a vector.
fn changing<'a>(
    name: &'static str,
    numbers: Vec<u32>,
    mut step: impl FnMut(&mut Vec<u32>) -> Result<()> + 'a,
) -> Side<'a> {
    let run = move |numbers: &mut _, count| (0..count).try_for_each(|_| step(black_box(numbers)));
    Side::new(name, numbers, run, |numbers| results(numbers))
}

/// The same with rayon: from this thread, and from one of its own, which spares it the handover.
fn with_rayon<'a>(
    numbers: Vec<u32>,
    step: impl Fn(&mut Vec<u32>) + Copy + Sync + 'a,
) -> [Side<'a>; 2] {
    let inside = move |numbers: &mut Vec<u32>, count| {
        rayon::scope(|_| (0..count).for_each(|_| step(black_box(numbers))));
        Ok(())
    };
    let outside = move |numbers: &mut Vec<u32>| {
        step(numbers);
        Ok(())
    };
    [
        Side::new("rayon, inside", numbers.clone(), inside, |numbers| results(numbers)),
        changing("rayon", numbers, outside),
    ]
}

/// The floor of whatever goes through a queue, reading one buffer and writing another.
fn empty_task<'a>(case: Case<'_>) -> Result<Side<'a>> {
    let q = case.runtime.queue();
    let (from, to) = (q.buffer::<u32, 1>(1)?, q.buffer::<u32, 1>(1)?);
    Ok(queued(q, to, move |q, to| q.task((from.read(), to.write()), |_| ())).floor("an empty task"))
}

impl Checked for u32 {
    fn results(output: &[Self]) -> Result<Vec<f64>> {
        results(output)
    }
}
