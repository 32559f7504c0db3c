//! Times Hairspring beside its peers: `cargo xtask bench`, or `target/release/hairspring-bench`.
//!
//! # Method
//!
//! A *trial* is a fresh process that runs one subject on one case, again and again, for 50 ms and
//! at least twice. It checks every result. The first third of its runs are warm-up, and its
//! reading is the median of the rest. Only one trial exists at a time, so no idle peer's threads
//! can disturb it. The subjects take turns, seven times over, and a figure is the median of a
//! subject's trials. A cache line's round trip between two cores is measured before each trial.
//!
//! Every subject gets as many threads as this process may use: narrow that with `taskset`.
//!
//! # Adding to it
//!
//! A workload is one file in `src/workloads/` with a [`Workload`] constant,
//! listed in [`workloads::ALL`]. A subject in Rust is a function, in that file or any other, and
//! one more entry in the workload's `subjects`: `Subject::ours(ours)`, or
//! `Subject::peer("rayon", Code::Rust(with_rayon))`.
//!
//! ```text
//! fn ours(trial: &Trial) -> Result<()> {
//!     let tasks = trial.size("tasks");          // set up
//!     trial.repeat(|| {
//!         let start = Instant::now();
//!         ...                                   // submit and wait
//!         let time = start.elapsed();
//!         trial.check(result)?;                 // against the case's `expect`
//!         Ok(time)
//!     })
//! }
//! ```
//!
//! Peers in C++ and Python are in `peers/`, and speak the protocol of [`trial`].

#[path = "../../examples/common/cache.rs"]
mod cache;
#[path = "../../examples/common/exit.rs"]
mod exit;
mod machine;
mod peers;
mod report;
mod subject;
mod trial;
mod work;
mod workload;
mod workloads;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use machine::Machine;
use peers::Missing;
use report::{Row, Table};
use std::{
    num::{NonZeroU64, NonZeroUsize},
    process::ExitCode,
};
use subject::{Code, Program, Role, Subject};
use trial::Trial;
use workload::{Case, Workload};

/// Times Hairspring beside its peers.
#[derive(Debug, Parser)]
struct Options {
    /// What to time, as WORKLOAD or WORKLOAD/CASE, where the start of a case's name is enough [default: all]
    workloads: Vec<String>,
    /// Print a line of JSON per figure, in place of the tables
    #[arg(long)]
    json: bool,
    /// Time Hairspring alone
    #[arg(long, conflicts_with = "subjects")]
    no_peers: bool,
    /// Time only these, such as hairspring,tbb
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    subjects: Vec<String>,
    /// Trials of each subject
    #[arg(long, default_value = "7")]
    trials: NonZeroUsize,
    /// The length of a trial, in milliseconds
    #[arg(long, default_value = "50")]
    millis: NonZeroU64,
    /// Print each trial's figures and round trip on standard error
    #[arg(long, short)]
    verbose: bool,
    /// Be one trial
    #[arg(long, hide = true, num_args = 2.., value_name = "SUBJECT WORKLOAD NAME=VALUE")]
    trial: Vec<String>,
}

impl Options {
    fn wants(&self, subject: &Subject) -> bool {
        match self.subjects.as_slice() {
            [] => !self.no_peers || subject.role == Role::Ours,
            names => names.iter().any(|name| name == subject.name),
        }
    }

    /// The workloads asked for, each with the start of the names of its cases to time.
    fn selection(&self) -> Result<Vec<(&'static Workload, &str)>> {
        if self.workloads.is_empty() {
            return Ok(workloads::ALL.iter().map(|each| (each, "")).collect());
        }
        let names = self.workloads.iter();
        names
            .map(|name| name.split_once('/').unwrap_or((name, "")))
            .map(|(name, case)| Ok((workloads::named(name)?, case)))
            .collect()
    }
}

fn main() -> ExitCode {
    exit::code(run(&Options::parse()))
}

fn run(options: &Options) -> Result<()> {
    if let [subject, workload, parameters @ ..] = options.trial.as_slice() {
        return be_trial(subject, workloads::named(workload)?, parameters);
    }

    let selection = options.selection()?;
    for name in &options.subjects {
        let mut subjects = selection.iter().flat_map(|(workload, _)| workload.subjects);
        let known = subjects.any(|subject| subject.name == name);
        ensure!(known, "none of these workloads has a subject `{name}`");
    }

    let machine = Machine::measure()?;
    if !options.json {
        let (threads, trials) = (machine.threads, options.trials);
        println!("{threads} threads, medians of {trials} trials");
    }
    for (workload, case) in selection {
        bench(workload, case, &machine, options).context(workload.name)?;
    }
    Ok(())
}

fn be_trial(subject: &str, workload: &Workload, parameters: &[String]) -> Result<()> {
    let subject = workload.subjects.iter().find(|each| each.name == subject);
    match subject.map(|subject| subject.code) {
        Some(Code::Rust(run)) => run(&Trial::parse(parameters)?),
        _ => bail!("{} has no such subject in Rust", workload.name),
    }
}

/// Times and reports the cases of `workload` whose names start with `prefix`.
fn bench(workload: &Workload, prefix: &str, machine: &Machine, options: &Options) -> Result<()> {
    let mut cases = (workload.cases)(machine);
    cases.retain(|case| case.name.starts_with(prefix));
    ensure!(!cases.is_empty(), "no case starts with `{prefix}`");

    let (mut programs, mut missing) = (Vec::new(), Vec::new());
    for subject in workload.subjects.iter().filter(|each| options.wants(each)) {
        match Program::prepare(workload, subject, machine, options.millis.get()) {
            Ok(program) => programs.push(program),
            Err(error) => missing.push((subject, error.downcast::<Missing>()?)),
        }
    }

    for case in &cases {
        let (rows, round_trips) = take_turns(case, &programs, options)?;
        let table = Table { workload: workload.name, case, rows, missing: &missing, round_trips };
        if options.json {
            table.print_json();
        } else {
            table.print();
        }
    }
    Ok(())
}

/// Runs the trials of one case. Returns a row per program, and the round trips seen.
fn take_turns(
    case: &Case,
    programs: &[Program],
    options: &Options,
) -> Result<(Vec<Row>, Vec<f64>)> {
    let mut rows: Vec<_> = programs.iter().map(|each| Row::new(each.subject)).collect();
    let mut round_trips = Vec::new();
    for _ in 0..options.trials.get() {
        for (program, row) in programs.iter().zip(&mut rows) {
            let name = program.subject.name;
            let round_trip = machine::round_trip_ns();
            let figures = case.measure(program).context(name)?;
            if options.verbose {
                eprintln!("{name}: {figures:.2?}, round trip {round_trip:.0?} ns");
            }
            round_trips.extend(round_trip);
            row.trials.push(figures);
        }
    }
    Ok((rows, round_trips))
}

/// The middle one of `values`, of which there is at least one.
fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
