//! `cargo xtask bench`

use anyhow::Result;
use xshell::{Shell, cmd};

/// Times Hairspring beside its peers
#[derive(Debug, clap::Args)]
#[command(disable_help_flag = true)]
pub struct Bench {
    /// Passed on to `hairspring-bench`, which also answers `--help`
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl Bench {
    pub fn run(self, shell: &Shell) -> Result<()> {
        let harness = cmd!(shell, "cargo run --release --package hairspring-bench --");
        Ok(harness.args(self.arguments).quiet().run()?)
    }
}
