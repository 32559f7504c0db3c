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
//! The `gpu_` workloads need the feature `gpu`, and run on each API that has a device. Their
//! subjects take turns in the same way, but for 15 ms, and each keeps one process for all its trials.
//!
//! # Adding to it
//!
//! A workload is one file in `src/workloads/` with a [`Workload`] constant,
//! listed in [`workloads`]. A subject in Rust is a function, in that file or any other, and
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
#[cfg(feature = "gpu")]
mod gpu;
mod machine;
mod peers;
mod report;
mod resident;
mod subject;
mod trial;
mod work;
mod workload;
mod workloads;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use hairspring::device::Api;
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
    /// What to time, as WORKLOAD or WORKLOAD/CASE, where the start of a case's name is enough; `gpu` is all that run on one [default: all]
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
    /// The length of a trial, in milliseconds [default: 50, or 15 on a GPU]
    #[arg(long)]
    millis: Option<NonZeroU64>,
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
            return Ok(workloads::all().map(|each| (each, "")).collect());
        }
        let mut selection = Vec::new();
        for name in &self.workloads {
            let (name, case) = name.split_once('/').unwrap_or((name, ""));
            let on_gpu = workloads::all().filter(|each| each.is_on_gpu && name == "gpu");
            let before = selection.len();
            selection.extend(on_gpu.map(|each| (each, case)));
            if selection.len() == before {
                selection.push((workloads::named(name)?, case));
            }
        }
        Ok(selection)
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
    let mut failures = 0;
    for (workload, prefix) in selection {
        let apis = if workload.is_on_gpu { Api::ALL.map(Some).to_vec() } else { vec![None] };
        let mut plans: Vec<_> = apis
            .into_iter()
            .map(|api| machine.with(api))
            .map(|machine| (machine, cases(workload, prefix, &machine)))
            .collect();
        plans.retain(|(_, cases)| !cases.is_empty());
        ensure!(!plans.is_empty(), "no case of {} starts with `{prefix}`", workload.name);
        for (machine, cases) in plans {
            match machine.api.map_or(Ok(()), find_device) {
                Ok(()) => {
                    failures += bench(workload, &cases, &machine, options).context(workload.name)?
                }
                Err(error) => eprintln!("\n{} is skipped: {error}", workload.name),
            }
        }
    }
    ensure!(failures == 0, "{failures} subjects failed");
    Ok(())
}

fn be_trial(subject: &str, workload: &Workload, parameters: &[String]) -> Result<()> {
    let subject = workload.subjects.iter().find(|each| each.name == subject);
    match subject.map(|subject| subject.code) {
        Some(Code::Rust(run)) => run(&Trial::parse(parameters)?),
        _ => bail!("{} has no such subject in Rust", workload.name),
    }
}

/// Fails unless the API has a device. It opens none.
fn find_device(api: Api) -> Result<()> {
    ensure!(!api.adapters()?.is_empty(), "{api} has no devices");
    Ok(())
}

/// The cases whose names start with `prefix`. On a GPU, a name starts with the API's.
fn cases(workload: &Workload, prefix: &str, machine: &Machine) -> Vec<Case> {
    let mut cases = (workload.cases)(machine);
    if let Some(api) = machine.api {
        for Case { name, .. } in &mut cases {
            *name = format!("{api}/{name}").trim_end_matches('/').into();
        }
    }
    cases.retain(|case| case.name.starts_with(prefix));
    cases
}

/// Times and reports some cases, and counts the subjects that fail in each.
fn bench(
    workload: &Workload,
    cases: &[Case],
    machine: &Machine,
    options: &Options,
) -> Result<usize> {
    let millis = options.millis.map_or(if workload.is_on_gpu { 15 } else { 50 }, NonZeroU64::get);
    let takes_part =
        |it: &&Subject| options.wants(it) && (it.api.is_none() || it.api == machine.api);
    let (mut programs, mut missing, mut failures) = (Vec::new(), Vec::new(), 0);
    for subject in workload.subjects.iter().filter(takes_part) {
        match Program::prepare(workload, subject, machine, millis) {
            Ok(program) => programs.push(program),
            Err(error) => missing.push((subject, error.downcast::<Missing>()?)),
        }
    }

    for case in cases {
        let (rows, round_trips) = take_turns(case, &programs, options);
        failures += rows.iter().filter(|row| row.has_failed).count();
        let table = Table { workload: workload.name, case, rows, missing: &missing, round_trips };
        if options.json {
            table.print_json();
        } else {
            table.print();
        }
    }
    Ok(failures)
}

/// Runs the trials of one case. Returns a row per program, and the round trips seen.
fn take_turns(case: &Case, programs: &[Program], options: &Options) -> (Vec<Row>, Vec<f64>) {
    let mut rows: Vec<_> = programs.iter().map(|each| Row::new(each.subject)).collect();
    let mut round_trips = Vec::new();
    for _ in 0..options.trials.get() {
        for (program, row) in programs.iter().zip(&mut rows).filter(|(_, row)| !row.has_failed) {
            let name = program.subject.name;
            let round_trip = machine::round_trip_ns();
            let figures = match case.measure(program) {
                Ok(figures) => figures,
                Err(error) => {
                    eprintln!("{name}: {error:#}");
                    row.has_failed = true;
                    continue;
                }
            };
            if options.verbose {
                eprintln!("{name}: {figures:.2?}, round trip {round_trip:.0?} ns");
            }
            round_trips.extend(round_trip);
            row.trials.push(figures);
        }
    }
    (rows, round_trips)
}

/// The middle one of `values`, of which there is at least one.
fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
