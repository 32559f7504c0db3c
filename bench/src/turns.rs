//! Has the subjects of a workload take turns.

use crate::{
    machine::{self, Machine},
    options::Options,
    peers::Missing,
    report::{Row, Table},
    subject::{Program, Subject},
    workload::{Case, Workload},
};
use anyhow::Result;
use std::num::NonZeroU64;

/// Times and reports some cases, and counts the subjects that fail in each.
pub fn bench(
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
