//! The pool's loops, with trivial, uneven and nested bodies.

use super::{OURS, changing, churn, numbers, with_rayon};
use crate::harness::Sweep;
use anyhow::Result;
use hairspring::pool::Pool;
use rayon::prelude::*;
use std::hint::black_box;

/// The work of an item, given its index and the loop's length.
type Rounds = fn(usize, usize) -> usize;

pub fn sweep(sweep: &mut Sweep) -> Result<()> {
    for len in [1, 7, 100, 1013, 20_011, 2_000_003] {
        each_loop(sweep, "trivial", len, |index, x| x.wrapping_add(index as u32))?;
    }
    for len in [3, 100, 5003] {
        each_loop(sweep, "of 100 rounds", len, |_, x| churn(x, 100))?;
    }
    for len in [13, 1013] {
        let name = |body| format!("for_each, {len} items {body}");
        let uneven: [(_, Rounds); 4] = [
            ("rising", |index, len| 2000 * index / len),
            ("with a heavy first tenth", |index, len| if index <= len / 10 { 9000 } else { 1 }),
            (
                "with a heavy last tenth",
                |index, len| if len - index <= len / 10 { 9000 } else { 1 },
            ),
            ("with a heavy few", |index, _| if index % 97 == 5 { 50_000 } else { 10 }),
        ];
        for (body, rounds) in uneven {
            for_each(sweep, name(body), len, move |index, x| churn(x, rounds(index, len)))?;
        }
    }
    for [rows, width] in [[3, 5], [37, 129], [5003, 3], [3, 50_021], [1000, 1001]] {
        let step = |x: &mut u32| *x = churn(*x, 1);
        compare(
            sweep,
            format!("for_chunks, {rows}x{width}"),
            rows * width,
            |pool, all| {
                pool.parallel_for_chunks(all, width, |_, row| row.iter_mut().for_each(step))
            },
            move |all| all.par_chunks_mut(width).for_each(|row| row.iter_mut().for_each(step)),
        )?;
        compare(
            sweep,
            format!("nested, {rows}x{width}"),
            rows * width,
            |pool, all| {
                let inner = |_, row: &mut [u32]| pool.parallel_for_each(row, |_, x| step(x));
                pool.parallel_for_chunks(all, width, inner);
            },
            move |all| all.par_chunks_mut(width).for_each(|row| row.par_iter_mut().for_each(step)),
        )?;
    }
    Ok(())
}

/// What becomes of an item, given its index.
trait Body: Fn(usize, u32) -> u32 + Copy + Send + Sync {}

impl<F: Fn(usize, u32) -> u32 + Copy + Send + Sync> Body for F {}

fn each_loop(sweep: &mut Sweep, kind: &str, len: usize, body: impl Body) -> Result<()> {
    let name = |call| format!("{call}, {len} items {kind}");
    for_each(sweep, name("for_each"), len, body)?;
    let look = move |all: &[u32], index: usize| _ = black_box(body(index, all[index]));
    compare(
        sweep,
        name("for"),
        len,
        |pool, all| pool.parallel_for(0..len, |index| look(all, index)),
        move |all| (0..len).into_par_iter().for_each(|index| look(all, index)),
    )?;
    // The last result goes first. With two at once, glibc would give pages back and fault them in
    // again, for whichever side happened to lie at the top of the heap.
    let given = &numbers(len);
    compare(
        sweep,
        name("map"),
        len,
        |pool, all| {
            *all = Vec::new();
            *all = pool.parallel_map(0..len, |index| body(index, given[index]));
        },
        move |all| {
            *all = Vec::new();
            *all = given.par_iter().enumerate().map(|(index, &x)| body(index, x)).collect();
        },
    )?;
    compare(
        sweep,
        name("reduce"),
        len,
        |pool, all| {
            all[0] = pool.parallel_reduce(0..len, 0, |i| body(i, all[i]), u32::wrapping_add);
        },
        move |all| {
            let values = all.par_iter().enumerate().map(|(index, &x)| body(index, x));
            all[0] = values.reduce(|| 0, u32::wrapping_add);
        },
    )
}

fn for_each(sweep: &mut Sweep, name: String, len: usize, body: impl Body) -> Result<()> {
    compare(
        sweep,
        name,
        len,
        |pool, all| pool.parallel_for_each(all, |index, x| *x = body(index, *x)),
        move |all| all.par_iter_mut().enumerate().for_each(|(index, x)| *x = body(index, *x)),
    )
}

fn compare(
    sweep: &mut Sweep,
    name: String,
    len: usize,
    ours: impl Fn(&Pool, &mut Vec<u32>),
    theirs: impl Fn(&mut Vec<u32>) + Copy + Sync,
) -> Result<()> {
    sweep.case("loops", name, |case| {
        let ours = changing(OURS, numbers(len), |all| {
            ours(case.runtime.pool(), all);
            Ok(())
        });
        case.compare(ours, with_rayon(numbers(len), theirs))
    })
}
