//! Launches of kernels as plain data, to be issued on a stream or put in a graph.

use crate::{context::Current, driver::Error, module::Function};
use cudarc::driver::sys::{
    self, CUDA_KERNEL_NODE_PARAMS, CUlaunchAttribute, CUlaunchAttributeID, CUlaunchAttributeValue,
    CUlaunchConfig, CUstream,
};
use std::{ffi::c_void, ptr};

/// The most bytes of parameters that every driver takes.
pub(crate) const PARAMETER_BYTES: usize = 4096;

/// Which kernel runs, on how many threads. The axes are CUDA's: x, y and z.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Grid {
    pub function: Function,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    /// Whether the kernel itself waits for the one before it, so that it may be started early.
    pub waits: bool,
}

/// One run of a kernel.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Launch<'a> {
    pub grid: Grid,
    /// All its parameters, as they lie in the kernel's memory.
    pub parameters: &'a [u8],
}

impl Launch<'_> {
    /// Queues it on a stream.
    ///
    /// # Safety
    ///
    /// The kernel is loaded, and may run with these parameters at this place in the stream.
    pub unsafe fn issue(self, current: &Current, stream: CUstream) -> Result<(), Error> {
        let Grid { function, blocks, threads, waits } = self.grid;
        let mut early = CUlaunchAttribute {
            id: CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            pad: [0; 4],
            value: CUlaunchAttributeValue { pad: [0; 64] },
        };
        early.value.programmaticStreamSerializationAllowed = 1;
        let config = CUlaunchConfig {
            gridDimX: blocks[0],
            gridDimY: blocks[1],
            gridDimZ: blocks[2],
            blockDimX: threads[0],
            blockDimY: threads[1],
            blockDimZ: threads[2],
            sharedMemBytes: 0,
            hStream: stream,
            attrs: &raw mut early,
            numAttrs: waits.into(),
        };
        // SAFETY: the driver copies the parameters, and the caller vouches for the run.
        self.with_extra(|extra| unsafe {
            current.cuLaunchKernelEx(&config, function.0, ptr::null_mut(), extra)
        })
    }

    /// Lends it out as the description of a graph's node.
    pub fn with_node<R>(self, borrow: impl FnOnce(&CUDA_KERNEL_NODE_PARAMS) -> R) -> R {
        let Grid { function, blocks, threads, .. } = self.grid;
        self.with_extra(|extra| {
            borrow(&CUDA_KERNEL_NODE_PARAMS {
                func: function.0,
                gridDimX: blocks[0],
                gridDimY: blocks[1],
                gridDimZ: blocks[2],
                blockDimX: threads[0],
                blockDimY: threads[1],
                blockDimZ: threads[2],
                sharedMemBytes: 0,
                kernelParams: ptr::null_mut(),
                extra,
                kern: ptr::null_mut(),
                ctx: ptr::null_mut(),
            })
        })
    }

    /// Lends out the parameters as the driver's list of keys and values.
    fn with_extra<R>(self, borrow: impl FnOnce(*mut *mut c_void) -> R) -> R {
        let key = |key: u32| ptr::without_provenance_mut(key as usize);
        let mut size = self.parameters.len();
        let mut extra = [
            key(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT),
            self.parameters.as_ptr().cast_mut().cast(),
            key(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT),
            (&raw mut size).cast(),
            key(sys::CU_LAUNCH_PARAM_END_AS_INT),
        ];
        borrow(extra.as_mut_ptr())
    }
}

/// A [`Launch`] that owns its parameters.
pub(crate) struct Kept {
    pub grid: Grid,
    pub parameters: Vec<u8>,
}

impl Kept {
    pub fn new(launch: Launch<'_>) -> Self {
        Self { grid: launch.grid, parameters: launch.parameters.to_vec() }
    }

    /// One with room for any launch, so that [`set`](Self::set) never allocates.
    pub fn roomy(launch: Launch<'_>) -> Self {
        let mut kept = Self { grid: launch.grid, parameters: Vec::with_capacity(PARAMETER_BYTES) };
        kept.set(launch);
        kept
    }

    pub fn get(&self) -> Launch<'_> {
        Launch { grid: self.grid, parameters: &self.parameters }
    }

    pub fn set(&mut self, launch: Launch<'_>) {
        self.grid = launch.grid;
        launch.parameters.clone_into(&mut self.parameters);
    }
}
