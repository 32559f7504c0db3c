//! A batch-1 LSTM written op by op. It checks itself against plain `f64` code, and prints the time
//! per step.

#[path = "../common/backend.rs"]
mod backend;
#[path = "../common/exit.rs"]
mod exit;
mod model;

use anyhow::{Result, ensure};
use clap::{Parser, builder::RangedU64ValueParser};
use hairspring::Runtime;
use model::{Lstm, Problem};
use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

/// The largest error that rounding explains.
const TOLERANCE: f64 = 1e-4;
/// How long the steps are repeated for, to find their usual time.
const TIMING: Duration = Duration::from_millis(300);

/// Runs a batch-1 LSTM op by op, checks the result, and prints the time per step.
#[derive(Parser)]
struct Args {
    /// The number of hidden units, and of inputs
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = up_to(8192))]
    hidden: usize,
    /// The number of steps
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = up_to(10_000_000))]
    steps: usize,
    /// Where to run
    #[arg(long, value_enum, default_value_t)]
    backend: backend::Backend,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    (1..=most).into()
}

fn main() -> ExitCode {
    exit::code(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    let Args { hidden, steps, backend } = args;
    backend.check()?;
    ensure!(
        steps.saturating_mul(hidden) <= 1 << 28,
        "{steps} steps of {hidden} inputs are more than the limit of 2^28 numbers"
    );

    let problem = Problem::new(hidden, steps);
    let rt = Runtime::new()?;
    let mut q = rt.queue();
    let lstm = Lstm::new(&rt, &mut q, &problem)?;

    let mut state = vec![0.0; hidden];
    lstm.run(&mut q, &mut state)?;
    let mut times = Vec::new();
    let end = Instant::now() + TIMING;
    while times.is_empty() || Instant::now() < end {
        let start = Instant::now();
        lstm.run(&mut q, &mut state)?;
        times.push(start.elapsed());
    }
    times.sort_unstable();

    let error = model::error(&state, &problem.expected());
    ensure!(error <= TOLERANCE, "the last state is {error:.1e} away from that of plain f64 code");
    println!("hidden {hidden}, {steps} steps: within {error:.1e} of plain f64 code");
    println!("{:.2} us per step", times[times.len() / 2].as_secs_f64() * 1e6 / steps as f64);
    Ok(())
}
