//! `cargo xtask stress`

use crate::executables::everything;
use anyhow::Result;
use xshell::{Shell, cmd};

/// Runs random programs on 1 to 64 threads, and prints the seed of one that fails or hangs
#[derive(Debug, clap::Args)]
pub struct Stress {
    /// How long to go on
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// The first seed [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// Build with a sanitizer. `thread` needs the standard library's source
    #[arg(long)]
    sanitizer: Option<Sanitizer>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Sanitizer {
    Address,
    Thread,
}

impl Stress {
    /// The run that `cargo xtask test` makes.
    pub const SHORT: Self = Self { seconds: 10, seed: None, sanitizer: None };

    pub fn run(self, shell: &Shell) -> Result<()> {
        // A sanitizer has a build of its own, and cannot see into drivers.
        let selection = if self.sanitizer.is_some() { Vec::new() } else { everything(shell) };
        let mut test = cmd!(shell, "cargo test {selection...} --test programs")
            .env("STRESS_SECONDS", self.seconds.to_string())
            .envs(self.seed.map(|seed| ("STRESS_SEED", seed.to_string())));
        if let Some(sanitizer) = self.sanitizer {
            let (name, rebuild_std) = match sanitizer {
                Sanitizer::Address => ("address", None),
                Sanitizer::Thread => ("thread", Some("-Zbuild-std")),
            };
            // Naming the target keeps the sanitizer out of build scripts and macros.
            let host = cmd!(shell, "rustc --print host-tuple").read()?;
            test = test
                .args(["--target", &host, "--target-dir", &format!("target/{name}")])
                .args(rebuild_std)
                .env("RUSTC_BOOTSTRAP", "1")
                .env("RUSTFLAGS", format!("-Zsanitizer={name}"));
        }
        Ok(test.args(["--", "--ignored", "--nocapture", "stress"]).run()?)
    }
}
