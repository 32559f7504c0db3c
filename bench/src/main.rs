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
mod options;
mod peers;
mod report;
mod resident;
mod subject;
mod trial;
mod turns;
mod work;
mod workload;
mod workloads;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use hairspring::device::Api;
use machine::Machine;
use options::Options;
use std::process::ExitCode;
use subject::Code;
use trial::Trial;
use workload::{Case, Workload};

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
                    failures +=
                        turns::bench(workload, &cases, &machine, options).context(workload.name)?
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

/// The middle one of `values`, of which there is at least one.
fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
