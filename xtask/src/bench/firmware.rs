//! `cargo xtask bench firmware`: instructions and flash, beside embassy-executor.
//!
//! The programs are in `firmware/bench`. Both kinds of figure are exactly repeatable.

use crate::{
    firmware::{self, CORTEX_M0, CORTEX_M4, Machine},
    need,
};
use anyhow::{Context, Result};
use xshell::Shell;

const OURS: &str = "hairspring";
const PEER: &str = "embassy";

/// Each workload, its subject and its program.
const IMAGES: [(&str, &str, &str); 4] = [
    ("flash_pool", OURS, "pool"),
    ("flash_pool", PEER, "pool_embassy"),
    ("flash_dependencies", OURS, "dependencies"),
    ("flash_everything", OURS, "everything"),
];

/// Counts instructions and flash on Cortex-M, beside embassy-executor
#[derive(Debug, clap::Parser)]
#[command(bin_name = "cargo xtask bench firmware")]
pub struct Options {
    /// Print a line of JSON per figure, in place of the tables
    #[arg(long)]
    json: bool,
    /// Report Hairspring alone
    #[arg(long)]
    no_peers: bool,
    /// `release` is for size, with link-time optimisation; `plain` is Cargo's own `--release`
    #[arg(long, default_value = "release", value_parser = ["release", "plain"])]
    profile: String,
}

struct Figure {
    workload: String,
    subject: String,
    value: f64,
    unit: &'static str,
}

impl Options {
    pub fn run(self, shell: &Shell) -> Result<()> {
        for (core, machine) in [("cortex-m0", CORTEX_M0), ("cortex-m4", CORTEX_M4)] {
            need::demand(shell, &machine.needs())?;
            let mut figures = measure(shell, machine, &self.profile)?;
            figures.retain(|figure| !self.no_peers || figure.subject == OURS);
            if self.json {
                figures.iter().for_each(|figure| print_json(core, figure));
            } else {
                print_table(core, &figures);
            }
        }
        Ok(())
    }
}

fn measure(shell: &Shell, machine: Machine, profile: &str) -> Result<Vec<Figure>> {
    let images = firmware::build(shell, "firmware-bench", machine.target, profile)?;
    let figure = |workload: &str, subject: &str, value, unit| Figure {
        workload: workload.to_owned(),
        subject: subject.to_owned(),
        value,
        unit,
    };
    let mut figures = Vec::new();
    for line in machine.emulate(shell, images.join("count")).read()?.lines() {
        if let [workload, subject, value] = *line.split(' ').collect::<Vec<_>>() {
            figures.push(figure(workload, subject, value.parse()?, "instructions/task"));
        }
    }
    let flash = |program| -> Result<f64> {
        let bytes = firmware::tool(shell, "flash").arg(images.join(program)).read()?;
        bytes.parse().context("`flash` printed no size")
    };
    let empty = flash("empty")?;
    for (workload, subject, program) in IMAGES {
        figures.push(figure(workload, subject, flash(program)? - empty, "bytes"));
    }
    Ok(figures)
}

fn print_json(core: &str, figure: &Figure) {
    let Figure { workload, subject, value, unit } = figure;
    println!(
        r#"{{"workload": "firmware", "case": "{core}/{workload}", "subject": "{subject}", "value": {value:.0}, "unit": "{unit}"}}"#
    );
}

fn print_table(core: &str, figures: &[Figure]) {
    println!("\n{core:<20}{OURS:>11}{PEER:>9}{:>7}", "ratio");
    for ours in figures.iter().filter(|figure| figure.subject == OURS) {
        let peer =
            (figures.iter()).find(|peer| peer.subject == PEER && peer.workload == ours.workload);
        let beside =
            peer.map(|peer| format!("{:>9.0}{:>7.2}", peer.value, ours.value / peer.value));
        let Figure { workload, value, unit, .. } = ours;
        println!("{workload:<20}{value:>11.0}{:16}  {unit}", beside.unwrap_or_default());
    }
}
