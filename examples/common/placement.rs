//! The arguments that say where an example runs.

use anyhow::{Result, bail};
use hairspring::{Api, Device, Place, Queue, Runtime};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Backend {
    /// Wherever the runtime expects it to be fastest
    Auto,
    /// On the CPU
    Cpu,
    /// On a Vulkan device
    Vulkan,
    /// On a CUDA device
    Cuda,
}

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Placement {
    /// Where to run [default: as HAIRSPRING_BACKEND says, or else auto]
    #[arg(long, value_enum)]
    backend: Option<Backend>,
    /// Say at the end where each kind of task ran, and why
    #[arg(long)]
    explain: bool,
}

impl Placement {
    /// A runtime for the chosen backend. With a number of `devices`, it splits kernels over them.
    pub fn runtime(self, devices: Option<usize>) -> Result<Runtime> {
        let builder = Runtime::builder().explain(self.explain);
        let apis = match (self.backend, devices) {
            (None, None) => return Ok(builder.build()?),
            (Some(Backend::Auto), None) => return Ok(builder.place(Place::Auto).build()?),
            (Some(Backend::Cpu), None) => return Ok(builder.place(Place::Cpu).build()?),
            (Some(Backend::Cpu), Some(_)) => bail!("`--devices` is not for `--backend cpu`"),
            (None | Some(Backend::Auto), Some(_)) => &Api::ALL[..],
            (Some(Backend::Vulkan), _) => &[Api::Vulkan],
            (Some(Backend::Cuda), _) => &[Api::Cuda],
        };
        let mut causes = Vec::new();
        for &api in apis {
            match Device::several(api, devices.unwrap_or(1)) {
                Ok(devices) => {
                    return Ok(builder.devices(devices).place(Place::Devices).build()?);
                }
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        bail!(causes.join("; "))
    }

    /// Prints where the queue's tasks have run, if that was asked for.
    pub fn report(self, q: &mut Queue) -> Result<()> {
        if self.explain {
            println!("\n{}", q.explain()?);
        }
        Ok(())
    }
}
