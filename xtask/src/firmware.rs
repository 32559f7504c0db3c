//! `cargo xtask firmware`

use crate::{
    need::{self, Need},
    summary::Summary,
};
use anyhow::Result;
use clap::ValueEnum;
use std::path::PathBuf;
use xshell::{Cmd, Shell, cmd};

/// Runs the self-checking firmware in QEMU
#[derive(Debug, clap::Args)]
pub struct Firmware {
    /// The boards to run [default: all]
    boards: Vec<Board>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Board {
    /// The micro:bit, which has no compare-and-swap
    CortexM0,
    /// The MPS2 with image AN386
    CortexM4,
    /// Four RISC-V harts, with atomic instructions and without
    Riscv,
}

/// A target, and the emulated machine that runs its images.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub target: &'static str,
    qemu: &'static str,
    install: &'static str,
    options: &'static str,
}

// With `-icount`, time is instructions: interrupts land anywhere, and the same way in every run.
pub const CORTEX_M0: Machine = Machine {
    target: "thumbv6m-none-eabi",
    qemu: "qemu-system-arm",
    install: "apt-get install qemu-system-arm",
    options: "-M microbit -icount shift=5,sleep=off",
};
pub const CORTEX_M4: Machine = Machine {
    target: "thumbv7em-none-eabihf",
    options: "-M mps2-an386 -icount shift=5,sleep=off",
    ..CORTEX_M0
};
// Without it, each hart is a thread, and they really race.
pub const RISCV: Machine = Machine {
    target: "riscv32imac-unknown-none-elf",
    qemu: "qemu-system-riscv32",
    install: "apt-get install qemu-system-misc",
    options: "-M virt -smp 4 -bios none",
};
pub const RISCV_WITHOUT_ATOMICS: Machine =
    Machine { target: "riscv32imc-unknown-none-elf", ..RISCV };

impl Firmware {
    pub fn run(self, shell: &Shell) -> Result<()> {
        let mut summary = Summary::default();
        summary.is_required = true;
        (Board::value_variants().iter())
            .filter(|board| self.boards.is_empty() || self.boards.contains(board))
            .for_each(|board| board.check(shell, &mut summary));
        summary.finish()
    }
}

impl Board {
    pub fn check(self, shell: &Shell, summary: &mut Summary) {
        let cortex_m = &["pipeline", "dma", "embassy"][..];
        let (package, machines, programs) = match self {
            Self::CortexM0 => ("firmware-cortex-m", &[CORTEX_M0][..], cortex_m),
            Self::CortexM4 => ("firmware-cortex-m", &[CORTEX_M4][..], cortex_m),
            Self::Riscv => ("firmware-riscv", &[RISCV, RISCV_WITHOUT_ATOMICS][..], &["harts"][..]),
        };
        for machine in machines {
            summary.row(format!("firmware {}", machine.target), || {
                need::given(shell, &machine.needs(), || {
                    let images = build(shell, package, machine.target, "release")?;
                    programs.iter().try_for_each(|program| {
                        eprintln!("-- {program}");
                        Ok(machine.emulate(shell, images.join(program)).run()?)
                    })
                })
            });
        }
    }
}

impl Machine {
    pub fn needs(&self) -> [Need<'static>; 2] {
        [Need::Target(self.target), Need::Program(self.qemu, self.install)]
    }

    /// The command that runs an image and prints its log.
    pub fn emulate<'a>(&self, shell: &'a Shell, image: PathBuf) -> Cmd<'a> {
        let options = self.options.split_whitespace();
        tool(shell, "emulate").arg(image).arg(self.qemu).args(options)
    }
}

/// Cargo, for the firmware's workspace.
pub fn cargo<'a>(shell: &'a Shell, subcommand: &str) -> Cmd<'a> {
    let workspace = "--manifest-path firmware/Cargo.toml --target-dir target/firmware";
    let config = "firmware/.cargo/config.toml";
    cmd!(shell, "cargo {subcommand} --quiet --config {config}").args(workspace.split_whitespace())
}

/// One of the programs in `firmware/runner`.
pub fn tool<'a>(shell: &'a Shell, name: &str) -> Cmd<'a> {
    (cargo(shell, "run").args(["--package", "runner", "--bin", name, "--"])).quiet()
}

/// Builds a package, and returns the directory of its images.
pub fn build(shell: &Shell, package: &str, target: &str, profile: &str) -> Result<PathBuf> {
    let selection = ["--package", package, "--target", target, "--profile", profile];
    cargo(shell, "build").args(selection).quiet().run()?;
    Ok(["target/firmware", target, profile].iter().collect())
}
