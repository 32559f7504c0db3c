//! `cargo xtask install-peers`

use crate::cache;
use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Shell, cmd};

const CONDA: [&str; 5] =
    ["clangxx=23", "llvm-openmp=23", "eigen=5.0", "taskflow=4.0", "tbb-devel=2023.1"];
const PYPI: [&str; 2] = ["onnxruntime==1.32.*", "onnx"];
const DEBIAN: [&str; 3] = ["g++", "pkg-config", "libstarpu-dev"];

/// Installs the benchmarks' peers, under $HAIRSPRING_CACHE or ~/.cache/hairspring
#[derive(Debug, clap::Args)]
pub struct InstallPeers {
    /// Whose packages to install
    #[arg(default_values = ["conda", "pypi", "debian"])]
    sources: Vec<Source>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Source {
    /// TBB, Taskflow, Eigen and libomp; needs micromamba
    Conda,
    /// ONNX Runtime; needs Python
    Pypi,
    /// libgomp and StarPU, for the whole system; needs root or sudo
    Debian,
}

impl InstallPeers {
    pub fn run(self, shell: &Shell) -> Result<()> {
        self.sources.into_iter().try_for_each(|source| match source {
            Source::Conda => conda(shell).context("these peers are installed with micromamba"),
            Source::Pypi => pypi(shell),
            Source::Debian => debian(shell),
        })
    }
}

fn conda(shell: &Shell) -> Result<()> {
    let prefix = cache::dir("conda");
    Ok(cmd!(
        shell,
        "micromamba create --yes --quiet --prefix {prefix} --channel conda-forge {CONDA...}"
    )
    .run()?)
}

fn pypi(shell: &Shell) -> Result<()> {
    let environment = cache::dir("python");
    cmd!(shell, "python3 -m venv {environment}").run()?;
    let python = environment.join("bin/python");
    let installed = cmd!(shell, "{python} -m pip install --quiet {PYPI...}").run();
    if installed.is_err() {
        // The benchmarks would take an empty environment for an installed peer.
        shell.remove_path(environment)?;
    }
    Ok(installed?)
}

fn debian(shell: &Shell) -> Result<()> {
    let as_root = if cmd!(shell, "id -u").read()? == "0" { "env" } else { "sudo" };
    cmd!(shell, "{as_root} apt-get update -qq").run()?;
    Ok(cmd!(shell, "{as_root} apt-get install -qq --yes --no-install-recommends {DEBIAN...}")
        .run()?)
}
