//! The `--backend` argument of the examples.

use anyhow::{Result, bail};

/// Where an example runs.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Backend {
    /// Wherever the runtime expects it to be fastest
    #[default]
    Auto,
    /// On the CPU
    Cpu,
    /// On a Vulkan device
    Vulkan,
    /// On a CUDA device
    Cuda,
}

impl Backend {
    /// Refuses a backend that this build does not have.
    pub fn check(self) -> Result<()> {
        let name = match self {
            Self::Auto | Self::Cpu => return Ok(()),
            Self::Vulkan => "vulkan",
            Self::Cuda => "cuda",
        };
        bail!("the {name} backend is not in this build; use `--backend cpu`")
    }
}
