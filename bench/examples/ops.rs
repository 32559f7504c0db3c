//! Times single array ops through the public API, beside `ndarray` on one thread.
//!
//! `cargo run --release -p hairspring-bench --example ops -- [WORD...]` runs the cases whose names
//! contain one of the words. Our times include submitting; `ndarray`'s include allocating results.

use anyhow::{Result, ensure};
use hairspring::{Queue, Runtime, ops::Value};
use ndarray::{Array2, Axis, concatenate, s};
use std::{
    env,
    hint::black_box,
    time::{Duration, Instant},
};

type Matrix = Array2<f32>;
type Ours = for<'g> fn(Value<'g>, Value<'g>) -> Value<'g>;
type Theirs = fn(&Matrix, &Matrix) -> Matrix;

/// The shapes that the ops on one shape are timed at.
const SHAPES: [[usize; 2]; 5] = [[8, 16], [101, 67], [20_000, 3], [500, 500], [2048, 2048]];

/// The rows, depth and columns of the products.
const PRODUCTS: [[usize; 3]; 16] = [
    [4, 4, 4],
    [1, 128, 512],
    [1, 2048, 2048],
    [512, 128, 1],
    [2048, 2048, 1],
    [1, 1_000_000, 1],
    [10_000, 3, 3],
    [1000, 1000, 8],
    [1000, 1, 1000],
    [8, 100_000, 8],
    [16, 1024, 1024],
    [64, 64, 64],
    [101, 67, 35],
    [200, 200, 200],
    [513, 511, 515],
    [1024, 1024, 1024],
];

const OPS: [(&str, Ours, Theirs); 24] = [
    ("add", |x, y| x + y, |x, y| x + y),
    ("2x + xy", |x, y| 2.0 * x + x * y, |x, y| 2.0 * x + x * y),
    ("add row", |x, y| x + y.slice(0, ..1), |x, y| x + &y.slice(s![..1, ..])),
    ("add column", |x, y| x + y.slice(1, ..1), |x, y| x + &y.slice(s![.., ..1])),
    (
        "select",
        |x, y| x.gt(y).select(x, 0.0),
        |x, y| ndarray::Zip::from(x).and(y).map_collect(|&x, &y| if x > y { x } else { 0.0 }),
    ),
    ("exp", |x, _| x.exp(), |x, _| x.exp()),
    ("ln", |x, _| x.ln(), |x, _| x.ln()),
    ("tanh", |x, _| x.tanh(), |x, _| x.mapv(f32::tanh)),
    ("sin", |x, _| x.sin(), |x, _| x.sin()),
    ("erf", |x, _| x.erf(), |x, _| x.mapv(libm::erff)),
    ("powf", |x, _| x.powf(1.7), |x, _| x.powf(1.7)),
    ("transpose", |x, _| x.transpose(), |x, _| x.t().as_standard_layout().into_owned()),
    ("flip", |x, _| x.flip(1), |x, _| x.slice(s![.., ..;-1]).as_standard_layout().into_owned()),
    ("step_by", |x, _| x.step_by(1, 2), |x, _| x.slice(s![.., ..;2]).to_owned()),
    (
        "difference",
        |x, _| x.slice(1, 1..) - x.flip(1).slice(1, 1..).flip(1),
        |x, _| &x.slice(s![.., 1..]) - &x.slice(s![.., ..-1]),
    ),
    ("concat", |x, y| x.concat(1, y), |x, y| concatenate![Axis(1), *x, *y]),
    ("sum 0", |x, _| x.sum(0), |x, _| sum(x, 0)),
    ("sum 1", |x, _| x.sum(1), |x, _| sum(x, 1)),
    (
        "sum 0 transposed",
        |x, _| x.transpose().sum(0),
        |x, _| x.t().sum_axis(Axis(0)).insert_axis(Axis(0)),
    ),
    (
        "sum 1 transposed",
        |x, _| x.transpose().sum(1),
        |x, _| x.t().sum_axis(Axis(1)).insert_axis(Axis(1)),
    ),
    ("max 0", |x, _| x.max(0), |x, _| max(x, 0)),
    ("max 1", |x, _| x.max(1), |x, _| max(x, 1)),
    ("softmax 0", |x, _| x.softmax(0), |x, _| softmax(x, 0)),
    ("softmax 1", |x, _| x.softmax(1), |x, _| softmax(x, 1)),
];

fn sum(x: &Matrix, axis: usize) -> Matrix {
    x.sum_axis(Axis(axis)).insert_axis(Axis(axis))
}

fn max(x: &Matrix, axis: usize) -> Matrix {
    let greatest = match axis {
        0 => x.fold_axis(Axis(0), f32::MIN, |most, x| x.max(*most)),
        _ => x.map_axis(Axis(1), |row| row.fold(f32::MIN, |most, x| x.max(most))),
    };
    greatest.insert_axis(Axis(axis))
}

fn softmax(x: &Matrix, axis: usize) -> Matrix {
    let weights = (x - max(x, axis)).mapv_into(f32::exp);
    let totals = sum(&weights, axis);
    weights / totals
}

fn main() -> Result<()> {
    let mut q = Runtime::new()?.queue();
    let words: Vec<_> = env::args().skip(1).collect();
    println!("{:<42}{:>12}{:>12}{:>8}", "us", "hairspring", "ndarray", "ratio");
    let mut case = |name: String, shapes, ours, theirs| {
        let is_wanted = words.is_empty() || words.iter().any(|word| name.contains(word));
        if is_wanted { compare(&mut q, &name, shapes, ours, theirs) } else { Ok(()) }
    };
    for (name, ours, theirs) in OPS {
        for shape in SHAPES {
            case(format!("{name} {shape:?}"), [shape; 2], ours, theirs)?;
        }
    }
    for size @ [m, k, n] in PRODUCTS {
        case(format!("matmul {size:?}"), [[m, k], [k, n]], |x, y| x.matmul(y), |x, y| x.dot(y))?;
        case(
            format!("matmul {size:?} left'"),
            [[k, m], [k, n]],
            |x, y| x.transpose().matmul(y),
            |x, y| x.t().dot(y),
        )?;
        case(
            format!("matmul {size:?} right'"),
            [[m, k], [n, k]],
            |x, y| x.matmul(y.transpose()),
            |x, y| x.dot(&y.t()),
        )?;
    }
    Ok(())
}

fn compare(
    q: &mut Queue,
    name: &str,
    shapes: [[usize; 2]; 2],
    ours: Ours,
    theirs: Theirs,
) -> Result<()> {
    let [x, y] = shapes.map(|shape| Matrix::from_shape_simple_fn(shape, || 0.1 + fastrand::f32()));
    let expected = theirs(&x, &y);
    let upload = |matrix: &Matrix| {
        q.buffer_from([matrix.nrows(), matrix.ncols()], &Vec::from_iter(matrix.iter().copied()))
    };
    let (left, right, result) =
        (upload(&x)?, upload(&y)?, q.buffer([expected.nrows(), expected.ncols()])?);
    let our_time = time(|count| {
        (0..count)
            .try_for_each(|_| q.ops(|g| g.set(&result, ours(g.get(&left), g.get(&right)))))?;
        Ok(q.finish()?)
    })?;
    let their_time = time(|count| {
        (0..count).for_each(|_| drop(black_box(theirs(black_box(&x), &y))));
        Ok(())
    })?;
    let agrees =
        |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() <= 1e-3 * (theirs.abs() + 1e-3);
    ensure!(q.read(&result)?.iter().zip(&expected).all(agrees), "{name}: the results differ");
    println!("{name:<42}{our_time:>12.2}{their_time:>12.2}{:>8.2}", their_time / our_time);
    Ok(())
}

/// The median microseconds that one repetition takes, of as many as `run` is asked for.
fn time(mut run: impl FnMut(u32) -> Result<()>) -> Result<f64> {
    let mut timed = |count| {
        let start = Instant::now();
        run(count).map(|()| start.elapsed())
    };
    let mut count = 1;
    timed(count)?;
    while timed(count)? < Duration::from_millis(2) {
        count *= 2;
    }
    let mut times = (0..7).map(|_| timed(count)).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    Ok(times[3].as_secs_f64() * 1e6 / f64::from(count))
}
