//! An LSTM written op by op. It checks itself against plain `f64` code, and prints the time
//! per step.

#[path = "../common/exit.rs"]
mod exit;
mod model;
#[path = "../common/placement.rs"]
mod placement;

use anyhow::{Result, ensure};
use clap::{Parser, builder::RangedU64ValueParser};
use model::{Design, Lstm, Problem};
use std::{
    cmp,
    process::ExitCode,
    time::{Duration, Instant},
};

/// The largest error that rounding explains.
const TOLERANCE: f64 = 1e-4;
/// How long the steps are repeated for, to find their usual time.
const TIMING: Duration = Duration::from_millis(300);

/// Runs an LSTM op by op, checks the result, and prints the time per step.
#[derive(Parser)]
struct Args {
    /// The number of hidden units, and of inputs
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = up_to(8192))]
    hidden: usize,
    /// The number of steps
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = up_to(10_000_000))]
    steps: usize,
    /// The number of sequences that run together
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = up_to(65_536))]
    batch: usize,
    /// Put a dropout in every step, as a kernel that only the CPU can run
    #[arg(long)]
    cpu_only_op: bool,
    /// Record the steps once, and replay them
    #[arg(long, conflicts_with = "cpu_only_op")]
    record: bool,
    #[command(flatten)]
    placement: placement::Placement,
}

fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    (1..=most).into()
}

fn main() -> ExitCode {
    exit::code(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    let Args { hidden, steps, batch, cpu_only_op, record, placement } = args;
    ensure!(
        steps.saturating_mul(batch * hidden) <= 1 << 28,
        "{steps} steps of {batch} x {hidden} inputs are more than the limit of 2^28 numbers"
    );

    let rt = placement.runtime(None)?;
    let problem = Problem::of(Design { hidden, steps, batch, has_dropout: cpu_only_op });
    let mut q = rt.queue();
    let lstm = Lstm::new(&rt, &mut q, &problem)?;

    let mut state = vec![0.0; batch * hidden];
    let replay = record.then(|| lstm.record(&mut q)).transpose()?;
    let mut run = || match &replay {
        Some(replay) => replay(&mut q, &mut state),
        None => lstm.run(&mut q, &mut state),
    };
    run()?;
    let mut times = Vec::new();
    let end = Instant::now() + TIMING;
    while times.is_empty() || Instant::now() < end {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed());
    }
    times.sort_unstable();

    // Plain code is slow, so it follows only the first sequence and the last.
    let mut error = model::error(&state, &problem.expected());
    if batch > 1 {
        let last = model::error(&state[(batch - 1) * hidden..], &problem.expected_of(batch - 1));
        error = cmp::max_by(error, last, f64::total_cmp);
    }
    ensure!(error <= TOLERANCE, "the last state is {error:.1e} away from that of plain f64 code");
    println!("hidden {hidden}, batch {batch}, {steps} steps: within {error:.1e} of plain f64 code");
    println!("{:.2} us per step", times[times.len() / 2].as_secs_f64() * 1e6 / steps as f64);
    placement.report(&mut q)
}
