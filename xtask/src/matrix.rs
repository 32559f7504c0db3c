//! `cargo xtask matrix`

use crate::{
    firmware::{self, CORTEX_M0, CORTEX_M4, RISCV, RISCV_WITHOUT_ATOMICS},
    need::{self, Need},
    summary::{Outcome, Summary},
};
use anyhow::Result;
use xshell::{Shell, cmd};

/// Choices of the root crate's features, without `std`.
const BARE: [&str; 4] = ["", "defmt", "cpu", "cpu,defmt"];
/// These imply `std`. `mpi` is left to the workspace's own lint, as it needs Open MPI. That one has no
/// `defmt`, whose macros change what all the dependencies are built with.
const HOSTED: [&str; 5] =
    ["defmt,std", "defmt,ndarray", "defmt,vulkan", "defmt,cuda", ALL_FEATURES];
const ALL_FEATURES: &str = "cuda,defmt,ndarray,vulkan";
/// With the GPU backends always chosen, the dependencies keep their features, and are checked once.
const PACKAGES: [&str; 3] =
    ["--package=hairspring", "--package=hairspring-cuda", "--package=hairspring-vulkan"];
const WASM: &str = "wasm32-unknown-unknown";
const DENY_WARNINGS: [&str; 3] = ["--", "--deny", "warnings"];

/// Lints the root crate with each choice of its features.
pub fn features(shell: &Shell, summary: &mut Summary) {
    let bare = BARE.map(|features| (features, &PACKAGES[..1]));
    for (features, packages) in
        bare.into_iter().chain(HOSTED.map(|features| (features, &PACKAGES[..])))
    {
        summary.row(format!("features [{features}]"), || {
            cmd!(
                shell,
                "cargo clippy --quiet {packages...} --no-default-features --features={features}"
            )
            .args(DENY_WARNINGS)
            .run()?;
            Ok(Outcome::Passed)
        });
    }
}

/// Lints and links the firmware for each target with no operating system.
pub fn targets(shell: &Shell, summary: &mut Summary) {
    let cortex_m = &["firmware-cortex-m", "firmware-bench"][..];
    let targets = [
        (CORTEX_M0.target, cortex_m),
        (CORTEX_M4.target, cortex_m),
        ("thumbv8m.main-none-eabihf", &["firmware-cortex-m"]),
        (RISCV.target, &["firmware-riscv"]),
        (RISCV_WITHOUT_ATOMICS.target, &["firmware-riscv"]),
    ];
    for (target, packages) in targets {
        summary.row(format!("link {target}"), || {
            need::given(shell, &[Need::Target(target)], || {
                packages.iter().try_for_each(|package| lint(shell, package, target))?;
                firmware::build(shell, packages[0], target, "release").map(drop)
            })
        });
    }
}

fn lint(shell: &Shell, package: &str, target: &str) -> Result<()> {
    let selection = ["--release", "--package", package, "--target", target];
    Ok((firmware::cargo(shell, "clippy").args(selection).args(DENY_WARNINGS)).run()?)
}

pub fn wasm(shell: &Shell) -> Result<Outcome> {
    let needs = [Need::Target(WASM), Need::Program("node", "apt-get install nodejs")];
    need::given(shell, &needs, || {
        lint(shell, "firmware-wasm", WASM)?;
        let module =
            firmware::build(shell, "firmware-wasm", WASM, "release")?.join("firmware_wasm.wasm");
        Ok(cmd!(shell, "node firmware/wasm/check.mjs {module}").run()?)
    })
}

/// Emulation checks the NEON code and the ABI. It does not reorder memory as real cores may.
pub fn aarch64(shell: &Shell) -> Result<Outcome> {
    let (target, linker) = ("aarch64-unknown-linux-gnu", "aarch64-linux-gnu-gcc");
    let needs = [
        Need::Target(target),
        Need::Program(linker, "apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
        Need::Program("qemu-aarch64", "apt-get install qemu-user"),
    ];
    need::given(shell, &needs, || {
        let libraries = "--package hairspring-core --package hairspring-cpu";
        // Emulation is slow, so it is spent on the scheduler and the vector code.
        let tests = "conformance lane pool";
        // Most of the rest is building, and of the dependencies only `libm` has much to do.
        let profile = ["debug=false", "package.'*'.opt-level=0", "package.libm.opt-level=1"];
        Ok(cmd!(shell, "cargo test --no-fail-fast --lib --target {target}")
            .args(libraries.split_whitespace())
            .args(tests.split_whitespace().map(|name| format!("--test={name}")))
            .args(profile.map(|setting| format!("--config=profile.dev.{setting}")))
            .env(need::target_variable(target, "LINKER"), linker)
            .env(need::target_variable(target, "RUNNER"), "qemu-aarch64")
            .env("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu")
            .run()?)
    })
}

pub fn minimum_rust(shell: &Shell) -> Result<Outcome> {
    let version = env!("CARGO_PKG_RUST_VERSION");
    let check =
        [&["cargo", "check", "--quiet", "--features", ALL_FEATURES][..], &PACKAGES].concat();
    let toolchains = cmd!(shell, "rustup toolchain list").read().unwrap_or_default();
    let mut names = toolchains.split_whitespace();
    if cmd!(shell, "rustc --version").read()?.starts_with(&format!("rustc {version}.")) {
        cmd!(shell, "env {check...}").run()?;
    } else if let Some(toolchain) = names.find(|name| name.starts_with(version)) {
        cmd!(shell, "rustup run {toolchain} {check...}").run()?;
    } else {
        let remedy = format!("rustup toolchain install {version}");
        return Ok(Outcome::skipped(format!("Rust {version}"), remedy));
    }
    Ok(Outcome::Passed)
}

/// Advisories are left to the GitHub workflow, since they need the network.
pub fn deny(shell: &Shell) -> Result<Outcome> {
    let needs = [Need::Program("cargo-deny", "cargo install --locked cargo-deny")];
    need::given(shell, &needs, || Ok(cmd!(shell, "cargo deny check bans licenses sources").run()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_feature_of_the_root_crate_is_listed() {
        let manifest = include_str!("../../Cargo.toml").lines();
        let table =
            manifest.skip_while(|&line| line != "[features]").take_while(|line| !line.is_empty());
        let mut declared: Vec<_> =
            table.filter_map(|line| Some(line.split_once(" = ")?.0)).collect();
        let choices = [&["default", "mpi"][..], &BARE, &HOSTED].concat();
        declared.retain(|&feature| {
            !choices.iter().any(|it| it.trim_start_matches("defmt,") == feature)
        });
        assert_eq!(declared, [""; 0]);
    }
}
