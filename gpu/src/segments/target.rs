//! The shipped kernels, and which of them a device uses.

use std::ffi::CStr;

/// The most bytes in a dispatch's list.
pub const LIST_BYTES: usize = 4096;

/// A way to run kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// CUDA 12 or later.
    Cuda,
    /// Vulkan 1.2 or later, with `bufferDeviceAddress`, `shaderInt64` and `vulkanMemoryModel`
    /// enabled, on a device with `shaderSignedZeroInfNanPreserveFloat32`.
    Vulkan,
}

/// What a device can run. The kernels need 16 KiB of shared memory, and no subgroup operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its API.
    pub api: Api,
    /// The most threads in a group, and along its x axis: at least 128.
    pub threads: u32,
    /// Whether it has `f64`. On Vulkan that takes `shaderFloat64`, enabled, and
    /// `shaderSignedZeroInfNanPreserveFloat64`.
    pub has_f64: bool,
}

impl Target {
    /// The kernels to load when the device is opened, in order of [`Entry::index`].
    pub fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        std::iter::empty()
    }
}

/// A kernel, with the size of its groups.
///
/// On CUDA it is the function [`name`](Self::name) of [`ptx`]. Its one parameter is the list, by
/// value. Its blocks have [`threads`](Self::threads) along x, and no dynamic shared memory.
///
/// On Vulkan it is `main` of [`spirv`](Self::spirv), with specialization constant 0, a `u32`, set to
/// [`threads`](Self::threads). It has no descriptors. Its 12 bytes of push constants are the list's
/// device address, a `u64` aligned to 16, and its length in bytes, a `u32`. Every group reads the
/// list, so it is best kept in device-local memory that the host can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    index: u8,
    threads: u32,
}

impl Entry {
    /// Its place among its target's [`entries`](Target::entries).
    pub fn index(self) -> usize {
        self.index.into()
    }

    /// The threads in each group.
    pub fn threads(self) -> u32 {
        self.threads
    }

    /// Its name in the PTX. Entries that differ only in their threads share one.
    pub fn name(self) -> &'static CStr {
        c""
    }

    /// Its SPIR-V module.
    pub fn spirv(self) -> &'static [u32] {
        &[]
    }
}

/// The PTX module that holds every entry.
///
/// With `waits` it needs compute capability 9.0, and each kernel waits for the one before it, so
/// it may be launched with programmatic stream serialization.
pub fn ptx(waits: bool) -> &'static CStr {
    let _ = waits;
    c""
}
