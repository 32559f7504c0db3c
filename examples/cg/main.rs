//! Solves Poisson's equation on a square by conjugate gradients, in `f64`.
//!
//! An iteration is recorded once and replayed. Its scalars stay in buffers, so the program waits
//! only when it tests for convergence, and on a device nothing else is copied.

#[path = "../common/exit.rs"]
mod exit;
mod model;
#[path = "../common/placement.rs"]
mod placement;

use anyhow::{Result, ensure};
use clap::Parser;
use model::Solver;
use std::{num::NonZeroUsize, process::ExitCode, time::Instant};

/// Iterations between tests for convergence.
const STRIDE: usize = 8;

/// Solves Poisson's equation by conjugate gradients.
#[derive(Parser)]
struct Options {
    /// Unknowns along each side
    #[arg(long, default_value = "200")]
    size: NonZeroUsize,
    /// The residual to reach, as a fraction of the first
    #[arg(long, default_value_t = 1e-9)]
    tolerance: f64,
    #[command(flatten)]
    placement: placement::Placement,
}

fn main() -> ExitCode {
    exit::code(run(Options::parse()))
}

fn run(options: Options) -> Result<()> {
    let Options { size, tolerance, placement } = options;
    let mut q = placement.runtime(None)?.queue();
    let solver = Solver::new(&mut q, size.get())?;
    let iteration = solver.record_iteration(&mut q)?;
    let first = solver.estimate(&mut q)?;

    let (start, mut iterations) = (Instant::now(), 0);
    while solver.estimate(&mut q)? > tolerance * first {
        ensure!(iterations < 20 * size.get() + 100, "no convergence in {iterations} iterations");
        (0..STRIDE).try_for_each(|_| q.replay(&iteration, ()))?;
        iterations += STRIDE;
    }
    let time = start.elapsed();

    let residual = solver.true_residual(&mut q)? / first;
    if q.runtime().cluster().rank() > 0 {
        return Ok(());
    }
    println!("converged in {iterations} iterations and {time:.2?}");
    println!("relative residual {residual:.1e}");
    ensure!(residual <= 10.0 * tolerance, "rounding keeps the true residual above the tolerance");
    placement.report(&mut q)
}
