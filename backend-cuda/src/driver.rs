//! The driver's functions, found and initialised once per process.

use crate::library::{Loaded, functions};
use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr,
    CUdriverProcAddress_flags, CUevent, CUfunction, CUfunction_attribute, CUgraph, CUgraphExec,
    CUgraphNode, CUjit_option, CUlaunchConfig, CUmodule, CUresult, CUstream,
};
use hairspring_gpu::OpenError;
use std::{
    cell::Cell,
    ffi::{CStr, c_char, c_void},
    fmt,
    ops::Deref,
    ptr,
    sync::OnceLock,
};

functions! {
    /// The one function that is found by its symbol. It gives the others as a version had them.
    struct Entrance fails with Error;
    fn cuGetProcAddress_v2(
        name: *const c_char, found: *mut *mut c_void, version: i32, flags: u64, status: *mut u32
    );
}

functions! {
    /// What every driver has, with the signatures of CUDA 12.0.
    pub(crate) struct Functions fails with Error;
    fn cuInit(flags: u32);
    fn cuDriverGetVersion(version: *mut i32);
    fn cuGetErrorName(code: u32, name: *mut *const c_char);
    fn cuGetErrorString(code: u32, text: *mut *const c_char);
    fn cuDeviceGetCount(count: *mut i32);
    fn cuDeviceGet(device: *mut CUdevice, index: i32);
    fn cuDeviceGetName(name: *mut c_char, len: i32, device: CUdevice);
    fn cuDeviceGetUuid(uuid: *mut [u8; 16], device: CUdevice);
    fn cuDeviceTotalMem(bytes: *mut usize, device: CUdevice);
    fn cuDeviceGetAttribute(value: *mut i32, attribute: CUdevice_attribute, device: CUdevice);
    fn cuDeviceCanAccessPeer(can: *mut i32, device: CUdevice, peer: CUdevice);
    fn cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    fn cuCtxPushCurrent(context: CUcontext);
    fn cuCtxPopCurrent(context: *mut CUcontext);
    fn cuCtxEnablePeerAccess(peer: CUcontext, flags: u32);
    fn cuMemAlloc(address: *mut CUdeviceptr, bytes: usize);
    fn cuMemFree(address: CUdeviceptr);
    fn cuMemHostAlloc(start: *mut *mut c_void, bytes: usize, flags: u32);
    fn cuMemFreeHost(start: *mut c_void);
    fn cuMemHostRegister(start: *mut c_void, bytes: usize, flags: u32);
    fn cuMemHostUnregister(start: *mut c_void);
    fn cuMemHostGetDevicePointer(address: *mut CUdeviceptr, start: *mut c_void, flags: u32);
    fn cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    fn cuMemcpy3DAsync(copy: *const CUDA_MEMCPY3D, stream: CUstream);
    fn cuMemsetD8Async(to: CUdeviceptr, value: u8, bytes: usize, stream: CUstream);
    fn cuMemsetD2D8Async(
        to: CUdeviceptr, pitch: usize, value: u8, width: usize, height: usize, stream: CUstream
    );
    fn cuStreamCreate(stream: *mut CUstream, flags: u32);
    fn cuStreamDestroy(stream: CUstream);
    fn cuStreamSynchronize(stream: CUstream);
    fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    fn cuEventCreate(event: *mut CUevent, flags: u32);
    fn cuEventDestroy(event: CUevent);
    fn cuEventRecord(event: CUevent, stream: CUstream);
    fn cuEventQuery(event: CUevent);
    fn cuEventSynchronize(event: CUevent);
    fn cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);
    fn cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void, count: u32, options: *mut CUjit_option,
        values: *mut *mut c_void
    );
    fn cuModuleUnload(module: CUmodule);
    fn cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    fn cuFuncGetAttribute(value: *mut i32, attribute: CUfunction_attribute, function: CUfunction);
    fn cuLaunchKernelEx(
        config: *const CUlaunchConfig, function: CUfunction, parameters: *mut *mut c_void,
        extra: *mut *mut c_void
    );
    fn cuGraphCreate(graph: *mut CUgraph, flags: u32);
    fn cuGraphDestroy(graph: CUgraph);
    fn cuGraphAddKernelNode(
        node: *mut CUgraphNode, graph: CUgraph, after: *const CUgraphNode, count: usize,
        kernel: *const CUDA_KERNEL_NODE_PARAMS
    );
    fn cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    fn cuGraphExecDestroy(executable: CUgraphExec);
    fn cuGraphExecKernelNodeSetParams(
        executable: CUgraphExec, node: CUgraphNode, kernel: *const CUDA_KERNEL_NODE_PARAMS
    );
    fn cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
}

functions! {
    /// Edges of a graph that carry data, from CUDA 12.3.
    pub(crate) struct Edges fails with Error;
    fn cuGraphAddDependencies(
        graph: CUgraph, from: *const CUgraphNode, to: *const CUgraphNode, data: *const [u8; 8],
        count: usize
    );
}

functions! {
    /// The layout of a kernel's parameters, from CUDA 12.4.
    pub(crate) struct Reflection fails with Error;
    fn cuFuncGetParamInfo(function: CUfunction, index: usize, offset: *mut usize, size: *mut usize);
}

/// The initialised driver.
pub(crate) struct Driver {
    functions: Functions,
    pub edges: Option<Edges>,
    pub reflection: Option<Reflection>,
    /// 1000 times the major version, and 10 times the minor.
    pub version: i32,
}

static DRIVER: OnceLock<Result<Driver, OpenError>> = OnceLock::new();

impl Driver {
    /// The process's driver, or why there is none.
    pub fn get() -> Result<&'static Self, OpenError> {
        DRIVER.get_or_init(|| Self::load().map_err(OpenError::new)).as_ref().map_err(Clone::clone)
    }

    fn load() -> Result<Self, String> {
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        let library = Loaded::first([name.to_owned()])
            .map_err(|cause| format!("no CUDA driver is installed: {cause}"))?;
        // SAFETY: the signature is that of `cuda.h`.
        let entrance = unsafe { Entrance::find(|name| library.symbol(name)) }
            .map_err(|missing| format!("the driver is older than CUDA 12: it lacks {missing}"))?;
        let is_stub = Cell::new(false);
        let find = |name: &CStr, version| {
            let flags = CUdriverProcAddress_flags::CU_GET_PROC_ADDRESS_LEGACY_STREAM as u64;
            let (mut found, mut status) = (ptr::null_mut(), 0);
            // SAFETY: it needs no initialisation, and writes only the two results.
            let outcome = unsafe {
                entrance.cuGetProcAddress_v2(name.as_ptr(), &mut found, version, flags, &mut status)
            };
            is_stub.set(outcome.is_err_and(|it| it.is(CUresult::CUDA_ERROR_STUB_LIBRARY)));
            (outcome.is_ok() && !found.is_null()).then_some(found)
        };
        // SAFETY: the table has the signatures of the version that is asked for.
        let functions = unsafe { Functions::find(|name| find(name, 12_000)) };
        let functions = functions.map_err(|missing| match is_stub.get() {
            true => format!("{name} is the toolkit's stub, not a CUDA driver"),
            false => format!("the CUDA driver lacks {missing}"),
        })?;
        let mut version = 0;
        // SAFETY: they may be called at any time, and write only the version.
        unsafe { functions.cuInit(0).and_then(|()| functions.cuDriverGetVersion(&mut version)) }
            .map_err(|error| format!("{} failed with {}", error.call, functions.describe(error)))?;
        // An earlier driver may answer with an earlier function of that name, and other parameters.
        let since = |name: &CStr, first| if version >= first { find(name, first) } else { None };
        // SAFETY: each table has the signatures of the version that is asked for.
        let (edges, reflection) = unsafe {
            let edges = Edges::find(|name| since(name, 12_030));
            (edges.ok(), Reflection::find(|name| since(name, 12_040)).ok())
        };
        Ok(Self { functions, edges, reflection, version })
    }
}

impl Deref for Driver {
    type Target = Functions;

    fn deref(&self) -> &Functions {
        &self.functions
    }
}

impl Functions {
    fn describe(&self, error: Error) -> String {
        let (mut name, mut text) = (ptr::null(), ptr::null());
        // SAFETY: on success each gives a static C string.
        unsafe {
            let named = self.cuGetErrorName(error.code, &mut name);
            if named.and_then(|()| self.cuGetErrorString(error.code, &mut text)).is_err() {
                return format!("error {}", error.code);
            }
            let [name, text] = [name, text].map(|it| CStr::from_ptr(it).to_string_lossy());
            format!("{name} ({text})")
        }
    }
}

/// A call that the driver answered with a `CUresult` other than success.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Error {
    pub call: &'static str,
    code: u32,
}

impl Error {
    /// Whether it has this code.
    pub fn is(self, code: CUresult) -> bool {
        self.code == code as u32
    }
}

/// The driver's name and words for the code. It leaves out the call, which may not be to blame.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match DRIVER.get() {
            Some(Ok(driver)) => f.write_str(&driver.describe(*self)),
            _ => write!(f, "error {}", self.code),
        }
    }
}

/// The value that a call gives through a pointer.
pub(crate) fn fetch<T: Default, E>(call: impl FnOnce(*mut T) -> Result<(), E>) -> Result<T, E> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}
