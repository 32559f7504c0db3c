//! Builds programs, and finds them.

use crate::need::{self, MPI};
use anyhow::{Context, Result};
use serde_json::Value;
use std::{collections::BTreeMap, path::PathBuf};
use xshell::{Shell, cmd};

/// What every check on the host builds. Any other choice of packages or features would give the
/// dependencies other features, and so compile them again. The sweep only times things.
pub fn everything(shell: &Shell) -> Vec<&'static str> {
    let mpi = need::demand(shell, &[MPI]).is_ok().then_some("--features=hairspring/mpi");
    let features = "--features=hairspring/cuda,hairspring/ndarray,hairspring/vulkan";
    ["--workspace", "--exclude=hairspring-sweep", features].into_iter().chain(mpi).collect()
}

/// The tests, examples and binaries of one build, by name.
#[derive(Debug)]
pub struct Executables(BTreeMap<String, PathBuf>);

impl Executables {
    /// Runs `cargo build` with these arguments.
    pub fn build(shell: &Shell, arguments: &[&str]) -> Result<Self> {
        let build =
            cmd!(shell, "cargo build {arguments...} --message-format=json-render-diagnostics");
        let mut found = BTreeMap::new();
        for line in build.read()?.lines() {
            let message: Value = serde_json::from_str(line)?;
            let [name, path] =
                [&message["target"]["name"], &message["executable"]].map(Value::as_str);
            found.extend(name.zip(path).map(|(name, path)| (name.to_owned(), path.into())));
        }
        Ok(Self(found))
    }

    /// The examples, as `cargo xtask test tests` builds them.
    pub fn examples(shell: &Shell) -> Result<Self> {
        Self::build(shell, &[&everything(shell)[..], &["--examples"]].concat())
    }

    pub fn get(&self, name: &str) -> Result<&PathBuf> {
        self.0.get(name).with_context(|| format!("cargo built nothing called {name}"))
    }
}
