//! `cargo xtask test`

mod vad;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use std::{fmt, path::PathBuf, time::Instant};
use xshell::{Shell, cmd};

/// Runs every check that this machine can, and lists the others
#[derive(Debug, clap::Args)]
pub struct Test {
    /// The checks to run [default: all]
    checks: Vec<Check>,
    /// Checks that fail if they are skipped
    #[arg(long, value_delimiter = ',', value_name = "NAME,...")]
    require: Vec<Check>,
    /// Silero VAD's weights, and recordings X.wav with their X.probs.txt [default: ../shared/vad]
    #[arg(long, value_name = "DIR")]
    vad_references: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Check {
    /// The tests and doctests of every crate
    Tests,
    /// The models of the concurrent code, under loom
    Loom,
    /// The examples that check their own results
    Examples,
    /// The `vad` example against stored probabilities
    Vad,
    /// The `vad` example against ONNX Runtime, on new recordings
    VadOnnx,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// How a check ended, if it did not fail.
#[derive(Debug)]
enum Outcome {
    Passed,
    Skipped { lacks: String, remedy: &'static str },
}

impl Test {
    pub fn run(self, shell: &Shell) -> Result<()> {
        let mut summary = String::new();
        let mut failed = Vec::new();
        for &check in Check::value_variants()
            .iter()
            .filter(|check| self.wants(check))
        {
            eprintln!("\n== {check}");
            let start = Instant::now();
            let outcome = self.perform(check, shell);
            let (good, verdict) = judge(outcome, self.require.contains(&check));
            summary += &format!("{check:<10}{:>4} s  {verdict}\n", start.elapsed().as_secs());
            failed.extend((!good).then(|| check.to_string()));
        }
        print!("\n{summary}");
        ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
        Ok(())
    }

    fn wants(&self, check: &Check) -> bool {
        self.checks.is_empty() || self.checks.contains(check) || self.require.contains(check)
    }

    fn perform(&self, check: Check, shell: &Shell) -> Result<Outcome> {
        match check {
            Check::Tests => tests(shell),
            Check::Loom => loom(shell),
            Check::Examples => examples(shell),
            Check::Vad => vad::against_references(shell, self.vad_references.as_deref()),
            Check::VadOnnx => vad::against_onnx_runtime(shell),
        }
    }
}

/// Whether the outcome is acceptable, and its line in the summary.
fn judge(outcome: Result<Outcome>, required: bool) -> (bool, String) {
    match outcome {
        Ok(Outcome::Passed) => (true, "passed".to_owned()),
        Ok(Outcome::Skipped { lacks, remedy }) => {
            let verdict = if required { "FAILED" } else { "SKIPPED" };
            (
                !required,
                format!("{verdict} for lack of {lacks}: run `{remedy}`"),
            )
        }
        Err(error) => (false, format!("FAILED: {error:#}")),
    }
}

fn tests(shell: &Shell) -> Result<Outcome> {
    cmd!(shell, "cargo test --workspace --no-fail-fast").run()?;
    Ok(Outcome::Passed)
}

fn loom(shell: &Shell) -> Result<Outcome> {
    // A directory of its own, or each change of flags would rebuild everything.
    cmd!(
        shell,
        "cargo test --package hairspring-core --release --lib --target-dir target/loom"
    )
    .env("RUSTFLAGS", "--cfg loom")
    .run()?;
    Ok(Outcome::Passed)
}

/// Runs each example that needs no input, with its default arguments.
fn examples(shell: &Shell) -> Result<Outcome> {
    for directory in shell.read_dir("examples")? {
        let name = directory.file_name().unwrap_or_default();
        if directory.join("main.rs").exists() && name != "vad" {
            cmd!(shell, "cargo run --release --example {name}").run()?;
        }
    }
    Ok(Outcome::Passed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skip_names_its_remedy_and_fails_only_if_required() {
        let skip = || {
            let lacks = "a tool".to_owned();
            Ok(Outcome::Skipped {
                lacks,
                remedy: "get it",
            })
        };
        let (good, verdict) = judge(skip(), false);
        assert!(good && verdict == "SKIPPED for lack of a tool: run `get it`");
        assert!(!judge(skip(), true).0);
    }

    #[test]
    fn an_error_fails_even_if_not_required() {
        assert!(!judge(Err(anyhow::anyhow!("broken")), false).0);
    }
}
