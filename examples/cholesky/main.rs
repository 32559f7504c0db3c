//! Factors a matrix as `L Lᵀ`, tile by tile within one buffer.
//!
//! The loops below are the sequential algorithm. Each task names its tiles, and from those the
//! runtime finds which can run at once.

#[path = "../common/exit.rs"]
mod exit;

use anyhow::{Result, ensure};
use clap::Parser;
use hairspring::{Buffer, Queue, Rect, Runtime, View, ViewMut, kernel::Max};
use std::{num::NonZeroUsize, process::ExitCode, time::Instant};

/// Factors a symmetric positive definite matrix, and checks the residual.
#[derive(Parser)]
struct Options {
    /// Rows of the matrix
    #[arg(long, default_value = "600")]
    size: NonZeroUsize,
    /// Rows of a tile
    #[arg(long, default_value = "48")]
    tile: NonZeroUsize,
}

type Tile<'a> = View<'a, f64, 2>;
type TileMut<'a> = ViewMut<'a, f64, 2>;

fn main() -> ExitCode {
    exit::code(run(Options::parse()))
}

fn run(options: Options) -> Result<()> {
    let size = options.size.get();
    let mut q = Runtime::new()?.queue();
    let matrix = q.buffer::<f64, 2>([size, size])?.named("matrix");
    q.kernel([size, size], matrix.overwrite()).run(|chunk, mut matrix| {
        chunk.indices().for_each(|index| matrix[index] = original(index))
    })?;
    q.finish()?;

    let start = Instant::now();
    factor(&mut q, &matrix, options.tile.get())?;
    q.finish()?;
    println!("factored {size} x {size} in {:.2?}", start.elapsed());

    let residual = residual(&mut q, &matrix)?;
    println!("largest error in L Lᵀ: {residual:.1e}");
    ensure!(residual < 1e-12 * size as f64, "the residual is too large");
    Ok(())
}

/// The matrix to factor: a Kac-Murdock-Szegő matrix, which is positive definite.
fn original([row, column]: [usize; 2]) -> f64 {
    0.99_f64.powf(row.abs_diff(column) as f64)
}

/// Replaces the lower triangle with `L`.
fn factor(q: &mut Queue, matrix: &Buffer<f64, 2>, tile: usize) -> hairspring::Result {
    let [size, _] = matrix.shape();
    let band = |index: usize| index * tile..size.min((index + 1) * tile);
    let at = |row, column| matrix.at([band(row), band(column)]);
    let tiles = size.div_ceil(tile);
    for k in 0..tiles {
        q.named("factor").task(at(k, k).write(), factor_tile)?;
        for i in k + 1..tiles {
            q.named("solve").task((at(k, k).read(), at(i, k).write()), |(l, a)| solve(&l, a))?;
        }
        for i in k + 1..tiles {
            for j in k + 1..=i {
                let tiles = (at(i, k).read(), at(j, k).read(), at(i, j).write());
                q.named("update").task(tiles, |(a, b, c)| subtract_product(&a, &b, c))?;
            }
        }
    }
    Ok(())
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Factors a tile on the diagonal.
fn factor_tile(mut tile: TileMut<'_>) -> Result<(), &'static str> {
    let rows = tile.rect().range(0);
    for i in rows.clone() {
        for (known, j) in (rows.start..=i).enumerate() {
            let rest = tile[[i, j]] - dot(&tile.row(i)[..known], &tile.row(j)[..known]);
            if i == j && rest <= 0.0 {
                return Err("the matrix is not positive definite");
            }
            tile[[i, j]] = if i == j { rest.sqrt() } else { rest / tile[[j, j]] };
        }
    }
    Ok(())
}

/// Replaces `a` with `a L⁻ᵀ`.
fn solve(l: &Tile<'_>, mut a: TileMut<'_>) {
    for row in a.rows_mut() {
        for (j, l) in l.rows().enumerate() {
            row[j] = (row[j] - dot(&row[..j], &l[..j])) / l[j];
        }
    }
}

/// Takes `a bᵀ` from `c`.
fn subtract_product(a: &Tile<'_>, b: &Tile<'_>, mut c: TileMut<'_>) {
    for (c, a) in c.rows_mut().zip(a.rows()) {
        c.iter_mut().zip(b.rows()).for_each(|(c, b)| *c -= dot(a, b));
    }
}

/// The largest difference between `L Lᵀ` and the original.
fn residual(q: &mut Queue, factor: &Buffer<f64, 2>) -> hairspring::Result<f64> {
    let worst = q.buffer::<f64, 1>(1)?;
    let [size, _] = factor.shape();
    let rows_so_far = factor.read().map(|rows: Rect<1>| [0..rows.end[0], 0..size]);
    q.kernel(size, (rows_so_far, worst.overwrite().reduce(Max))).run(|rows, (l, mut worst)| {
        for i in rows.range(0) {
            for j in 0..=i {
                worst.add((dot(&l.row(i)[..=j], l.row(j)) - original([i, j])).abs());
            }
        }
    })?;
    Ok(q.read(&worst)?[0])
}
