//! The one place that names backends. The rest of the crate sees only the trait.

use crate::device::{Adapter, Api, Device};
use hairspring_core::{
    backend::{Backend, Block, Fault, Instruction, Lane, Op, Team},
    ops::Routine,
};
use hairspring_gpu::OpenError;
use std::{alloc::Layout, iter, task::Poll};

/// The backend whose memory the host addresses.
pub(crate) static HOST: &dyn Backend = &hairspring_cpu::Cpu::new();

/// A block of the [`HOST`]'s that is not initialised.
pub(crate) fn alloc_to_fill(layout: Layout) -> Result<Block, Fault> {
    hairspring_cpu::Cpu::alloc_to_fill(layout)
}

/// The most terms that the host reduces with the bits that a chain of elementwise ops gives.
pub(crate) const SUMMED_IN_ORDER: usize = hairspring_cpu::Cpu::SUMMED_IN_ORDER;

/// A routine that the host runs by a direct call, since a tiny one takes less time than a `submit`.
pub(crate) use hairspring_cpu::OpsProgram as HostProgram;

pub(crate) fn prepare_on_host(routine: &Routine<'_>) -> Result<HostProgram, Fault> {
    hairspring_cpu::Cpu::new().program(routine)
}

/// Runs one instruction on the host, to its end.
///
/// # Safety
///
/// As for [`Backend::submit`], until it returns.
#[inline]
pub(crate) unsafe fn run_on_host(op: Op<'_>, team: &dyn Team) -> Result<(), Fault> {
    let bulk = &mut iter::once(Instruction { op, barrier: false });
    // SAFETY: the caller's promise holds until the ticket is ready.
    match HOST.query(unsafe { HOST.submit(Lane(0), bulk, &[], team) }?) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("the host's backend finishes a bulk inside `submit`"),
    }
}

/// Whether there is any driver to look for devices with.
pub(crate) const HAS_DRIVERS: bool = cfg!(any(feature = "cuda", feature = "vulkan"));

/// The way to the devices of one API.
pub(crate) struct Driver {
    pub(crate) adapters: fn() -> Result<Vec<Adapter>, OpenError>,
    /// Opens the adapter with this index, as a new device each time.
    pub(crate) open: fn(usize, Adapter) -> Result<Device, OpenError>,
}

pub(crate) fn driver(api: Api) -> Result<Driver, OpenError> {
    let driver = match api {
        #[cfg(feature = "cuda")]
        Api::Cuda => Some(Driver {
            adapters: hairspring_cuda::adapters,
            open: |index, adapter| {
                Ok(Device::of(hairspring_cuda::Cuda::open(index)?, Some(adapter)))
            },
        }),
        #[cfg(feature = "vulkan")]
        Api::Vulkan => Some(Driver {
            adapters: hairspring_vulkan::adapters,
            open: |index, adapter| {
                Ok(Device::of(hairspring_vulkan::Vulkan::open(index)?, Some(adapter)))
            },
        }),
        #[cfg(not(all(feature = "cuda", feature = "vulkan")))]
        _ => None,
    };
    driver.ok_or_else(|| OpenError::new(format_args!("this build lacks the feature `{api}`")))
}
