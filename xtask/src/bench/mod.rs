//! `cargo xtask bench`

mod firmware;

use crate::need::{self, MPI};
use anyhow::Result;
use clap::Parser;
use xshell::{Shell, cmd};

/// Times Hairspring beside its peers
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Bench {
    /// Passed on to `hairspring-bench`, which also answers `--help`; or `firmware` and its options
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl Bench {
    pub fn run(self, shell: &Shell) -> Result<()> {
        if self.arguments.first().is_some_and(|first| first == "firmware") {
            return firmware::Options::parse_from(self.arguments).run(shell);
        }
        let wants_gpu =
            self.arguments.iter().any(|it| it.starts_with("gpu") || it.starts_with("placement"));
        let gpu = wants_gpu.then_some("--features=gpu");
        let wants_mpi = self.arguments.iter().any(|argument| argument.starts_with("cluster"));
        if wants_mpi {
            need::demand(shell, &[MPI])?;
        }
        let mpi = wants_mpi.then_some("--features=mpi");
        let harness =
            cmd!(shell, "cargo run --release --package hairspring-bench {gpu...} {mpi...} --");
        Ok(harness.args(self.arguments).quiet().run()?)
    }
}
