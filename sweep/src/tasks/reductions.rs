//! Kernels that reduce to a scalar, or to an array of counts.

use super::{churn, queued, with_rayon};
use crate::harness::Sweep;
use anyhow::Result;
use hairspring::kernel::{Max, Sum};
use rayon::prelude::*;

pub fn sweep(sweep: &mut Sweep) -> Result<()> {
    for len in [5, 1013, 100_003, 3_000_017] {
        let values = || Vec::from_iter((0..len as u32).map(|index| churn(index, 2) >> 10));
        sweep.case("accumulators", format_args!("{len} values to their greatest"), |case| {
            let (q, values) = (case.runtime.queue(), values());
            let (input, most) = (q.buffer_from(len, &values)?, q.buffer(1)?);
            let ours = queued(q, most, |q, most| {
                q.kernel(len, (input.read(), most.overwrite().reduce(Max)))
                    .run(|_, (input, mut most)| input.iter().for_each(|&x| most.add(x)))
            });
            let theirs =
                |most: &mut Vec<u32>| most[0] = values.par_iter().copied().reduce(|| 0, u32::max);
            case.compare(ours, with_rayon(vec![0], theirs))
        })?;
        for bins in [16, 4096, 1 << 20] {
            sweep.case("accumulators", format_args!("{len} values to {bins} counts"), |case| {
                let (q, values, bin) =
                    (case.runtime.queue(), values(), move |x| x as usize & (bins - 1));
                let (input, counts) = (q.buffer_from(len, &values)?, q.buffer(bins)?);
                let ours = queued(q, counts, |q, counts| {
                    q.kernel(len, (input.read(), counts.overwrite().reduce(Sum))).run(
                        move |_, (input, mut counts)| {
                            input.iter().for_each(|&x| counts.add_at(bin(x), 1));
                        },
                    )
                });
                let count = |mut counts: Vec<u32>, &x: &u32| {
                    counts[bin(x)] += 1;
                    counts
                };
                let add = |mut sums: Vec<u32>, more: Vec<u32>| {
                    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
                    sums
                };
                let theirs = |counts: &mut Vec<u32>| {
                    let partials = values.par_iter().fold(|| vec![0; bins], count);
                    *counts = partials.reduce_with(add).unwrap_or_default();
                };
                case.compare(ours, with_rayon(Vec::new(), theirs))
            })?;
        }
    }
    Ok(())
}
