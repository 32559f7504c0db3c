//! Development commands, run as `cargo xtask`.

mod bench;
mod bundle;
#[path = "../../examples/common/cache.rs"]
mod cache;
mod chart;
mod executables;
#[path = "../../examples/common/exit.rs"]
mod exit;
mod fetch_vad;
mod firmware;
mod install_peers;
mod kernels;
mod manual;
mod matrix;
mod need;
mod package;
mod stress;
mod summary;
mod test;

use anyhow::Result;
use clap::Parser;
use std::process::ExitCode;
use xshell::Shell;

/// Hairspring's development commands.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    Test(test::Test),
    /// Checks every feature combination and target, the oldest supported Rust, and the dependencies
    Matrix,
    Firmware(firmware::Firmware),
    Stress(stress::Stress),
    Bench(bench::Bench),
    Bundle(bundle::Bundle),
    InstallPeers(install_peers::InstallPeers),
    FetchVad(fetch_vad::FetchVad),
    Kernels(kernels::Kernels),
    Package(package::Package),
    Chart(chart::Chart),
}

fn main() -> ExitCode {
    exit::code(run(Command::parse()))
}

/// A shell at the root of the repository.
fn shell() -> Result<Shell> {
    let shell = Shell::new()?;
    shell.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    Ok(shell)
}

fn run(command: Command) -> Result<()> {
    let shell = shell()?;
    match command {
        Command::Test(test) => test.run(&shell),
        Command::Matrix => test::Test::matrix().run(&shell),
        Command::Firmware(firmware) => firmware.run(&shell),
        Command::Stress(stress) => stress.run(&shell),
        Command::Bench(bench) => bench.run(&shell),
        Command::Bundle(bundle) => bundle.run(&shell),
        Command::InstallPeers(install) => install.run(&shell),
        Command::FetchVad(fetch) => fetch.run(&shell),
        Command::Kernels(kernels) => kernels.run(&shell),
        Command::Package(package) => package.run(&shell),
        Command::Chart(chart) => chart.run(&shell),
    }
}
