//! Loops that make a buffer for each step and never wait, beside the same loop over vectors.

use super::{changing, numbers, queued};
use crate::harness::Sweep;
use anyhow::Result;
use hairspring::{Buffer, Queue};
use std::hint::black_box;

/// Enough for the submitter to get ahead.
const STEPS: usize = 50;

fn add(from: &[u32], to: &mut [u32]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = to.wrapping_add(*from));
}

fn scramble(from: &[u32], to: &mut [u32]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ 0x55);
}

pub fn sweep(sweep: &mut Sweep) -> Result<()> {
    for len in [17, 1013, 30_011, 300_007, 3_000_017] {
        let given = &numbers(len);
        compare(
            sweep,
            ("a new input", len),
            |q, sum| {
                let input = q.buffer_from(len, given)?;
                q.task((input.read(), sum.write()), |(input, sum)| add(input, sum))
            },
            |sum| add(&black_box(given.clone()), sum),
        )?;
        compare(
            sweep,
            ("a frozen input", len),
            |q, sum| {
                let input = q.runtime().frozen(len, given)?;
                q.task((input.read(), sum.write()), |(input, sum)| add(input, sum))
            },
            |sum| add(&black_box(given.clone()), sum),
        )?;
        compare(
            sweep,
            ("between two tasks", len),
            |q, sum| {
                let part = q.buffer::<u32, 1>(len)?;
                q.task((sum.read(), part.overwrite()), |(sum, part)| scramble(sum, part))?;
                q.task((part.read(), sum.write()), |(part, sum)| add(part, sum))
            },
            |sum| {
                let mut part = black_box(vec![0; len]);
                scramble(sum, &mut part);
                add(black_box(&part), sum);
            },
        )?;
    }
    Ok(())
}

fn compare(
    sweep: &mut Sweep,
    (name, len): (&str, usize),
    ours: impl Fn(&mut Queue, &Buffer<u32>) -> hairspring::Result,
    theirs: impl Fn(&mut [u32]),
) -> Result<()> {
    sweep.case("temporaries", format_args!("{name}, {STEPS} of {len} elements"), |case| {
        let q = case.runtime.queue();
        let sum = q.buffer(len)?;
        let theirs = changing("vectors", vec![0; len], |sum| {
            (0..STEPS).for_each(|_| theirs(sum));
            Ok(())
        });
        case.compare(queued(q, sum, |q, sum| (0..STEPS).try_for_each(|_| ours(q, sum))), [theirs])
    })
}
