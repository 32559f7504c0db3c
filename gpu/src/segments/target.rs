//! The shipped kernels, and which of them a device uses.

use super::format::{KERNELS, Kernel, LIST_WORDS, MOST_THREADS, SHORT_LIST_WORDS, TILED_THREADS};
use std::ffi::CStr;

/// The size of most groups, where the device allows it.
const USUAL_THREADS: u32 = 256;

/// The most bytes in a dispatch's list.
pub const LIST_BYTES: usize = 4 * LIST_WORDS;

/// A way to run kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// CUDA 12 or later, on compute capability 7.0 or later.
    Cuda,
    /// Vulkan 1.2 or later, with `bufferDeviceAddress`, `shaderInt64` and `vulkanMemoryModel`
    /// enabled, on a device with `shaderSignedZeroInfNanPreserveFloat32`.
    Vulkan(Cores),
}

/// What a device runs its groups on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cores {
    /// Many, each of which hides its delays behind other threads: a GPU.
    Many,
    /// A CPU's, for which a thread, a barrier and a group each cost as much as many elements.
    Few {
        /// The threads that a core runs at once. A power of two.
        width: u32,
    },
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
    /// Whether its driver ends a thread's loops early once they have taken 65,535 turns in all, as
    /// lavapipe does. Work is then dealt to stay within that, or refused.
    pub rations_turns: bool,
}

impl Target {
    /// The kernels to load when the device is opened, in order of [`Entry::index`].
    pub fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        let target = *self;
        let groups = [self.usual_threads(), self.most_threads()];
        let lists: &[_] = if self.api == Api::Cuda { &[false, true] } else { &[true] };
        let kernels = KERNELS.into_iter().filter(move |k| target.has_f64 || k.real_words == 1);
        let forms = kernels.flat_map(move |kernel| {
            let count = if kernel.is_tiled { 1 } else { 1 + usize::from(groups[0] < groups[1]) };
            let lists = if kernel.is_tiled { &[false] } else { lists };
            groups.into_iter().take(count).flat_map(move |threads| {
                let threads = if kernel.is_tiled { TILED_THREADS } else { threads };
                lists.iter().map(move |&is_long| (kernel, threads, is_long))
            })
        });
        forms.enumerate().map(|(index, (kernel, threads, is_long))| Entry {
            index,
            kernel,
            threads,
            list_words: if is_long { LIST_WORDS } else { SHORT_LIST_WORDS },
        })
    }

    pub(super) fn has_few_cores(&self) -> bool {
        matches!(self.api, Api::Vulkan(Cores::Few { .. }))
    }

    /// The group for work that is spread over the device.
    pub(super) fn usual_threads(&self) -> u32 {
        self.most_threads().min(USUAL_THREADS)
    }

    /// The group for work that has to share one.
    pub(super) fn most_threads(&self) -> u32 {
        1 << self.threads.min(MOST_THREADS).ilog2()
    }
}

/// A kernel, with the size of its groups.
///
/// On CUDA it is the function [`name`](Self::name) of [`ptx`]. Its one parameter is the list, by
/// value. Its blocks have [`threads`](Self::threads) along x, and no dynamic shared memory.
///
/// On Vulkan it is `main` of [`spirv`](Self::spirv), with specialization constant 0, a `u32`, set
/// to [`threads`](Self::threads). It has no descriptors. Its 12 bytes of push constants are the
/// list's device address, a `u64` aligned to 16, and its length in bytes, a `u32`. Every group
/// reads the list, so it is best kept in device-local memory that the host can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    index: usize,
    pub(super) kernel: Kernel,
    threads: u32,
    /// The longest list that it takes.
    pub(super) list_words: usize,
}

impl Entry {
    /// Its place among its target's [`entries`](Target::entries).
    pub fn index(self) -> usize {
        self.index
    }

    /// The threads in each group.
    pub fn threads(self) -> u32 {
        self.threads
    }

    /// Its name in the PTX. Entries that differ only in their threads share one.
    pub fn name(self) -> &'static CStr {
        self.files().names[usize::from(self.list_words == LIST_WORDS)]
    }

    /// Its SPIR-V module.
    pub fn spirv(self) -> &'static [u32] {
        bytemuck::cast_slice(&self.files().spirv.bytes)
    }

    fn files(self) -> &'static Files {
        let files = FILES.iter().find(|files| files.kernel == self.kernel.name);
        files.expect("every kernel has its files")
    }
}

struct Files {
    kernel: &'static str,
    /// Of its entries for short and long lists.
    names: [&'static CStr; 2],
    spirv: &'static Aligned<[u8]>,
}

#[repr(C, align(4))]
struct Aligned<T: ?Sized> {
    bytes: T,
}

macro_rules! c_concat {
    ($($part:expr),*) => {
        match CStr::from_bytes_with_nul(concat!($($part),*, "\0").as_bytes()) {
            Ok(text) => text,
            Err(_) => panic!("the text holds a zero byte"),
        }
    };
}

macro_rules! files {
    ($($kernel:literal),*) => {
        [$(Files {
            kernel: $kernel,
            names: [c_concat!($kernel, "_short"), c_concat!($kernel, "_long")],
            spirv: &Aligned {
                bytes: *include_bytes!(concat!("../../kernels/generated/", $kernel, ".spv")),
            },
        }),*]
    };
}

static FILES: [Files; KERNELS.len()] = files!("narrow", "wide", "tiled", "narrow_f64", "tiled_f64");

/// The PTX module that holds every entry.
///
/// With `waits` it needs compute capability 9.0, and each kernel waits for the one before it, so
/// it may be launched with programmatic stream serialization.
pub fn ptx(waits: bool) -> &'static CStr {
    static BASE: &CStr = c_concat!(include_str!("../../kernels/generated/sm_70.ptx"));
    static WAITING: &CStr = c_concat!(include_str!("../../kernels/generated/sm_90.ptx"));
    if waits { WAITING } else { BASE }
}
