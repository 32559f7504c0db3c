//! The driver's functions. A caller that breaks their rules ends the process, with a message.

use crate::state::{CONTEXTS, Call, Driver, Launch, Object, PROGRESS, driver};
use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUDA_MEMCPY3D, CUdevice_attribute, CUevent_flags, CUlaunchConfig,
    CUresult::{self, *},
};
use std::{
    ffi::{CStr, CString, c_char, c_void},
    ptr, slice,
    sync::{MutexGuard, PoisonError},
    time::Instant,
};

pub(crate) type Find = extern "C" fn(*const c_char) -> *const ();

/// The functions that may be called with no context, and so also with a poisoned one.
const FREE: [&str; 6] = ["cuGet", "cuInit", "cuDriver", "cuDevice", "cuCtxPush", "cuCtxPop"];

/// Notes a call, and fails it if it is meant to fail.
fn begin(name: &'static str, stream: usize) -> Result<MutexGuard<'static, Driver>, CUresult> {
    let mut driver = driver();
    if !name.ends_with("Current") {
        driver.calls.push(Call { name, stream });
    }
    if let Some((_, code)) = driver.failure.take_if(|(failing, _)| *failing == name) {
        return Err(code);
    }
    require(!driver.is_stub, CUDA_ERROR_STUB_LIBRARY)?;
    if FREE.iter().any(|free| name.starts_with(free)) {
        return Ok(driver);
    }
    assert!(driver.context_depth() > 0, "{name} was called with no context");
    assert!(stream == 0 || matches!(driver.object(stream), Object::Stream));
    driver.poison.map_or(Ok(driver), Err)
}

macro_rules! calls {
    (
        $driver:ident;
        $(fn $name:ident($($word:tt: $type:ty),*) $(on $stream:expr =>)? {$($body:tt)*})*
    ) => {
        /// The names of all the functions that it has.
        pub const FUNCTIONS: &[&str] = &[$(stringify!($name)),*];

        pub(crate) extern "C" fn find(name: *const c_char) -> *const () {
            // SAFETY: callers give C strings.
            match unsafe { CStr::from_ptr(name) }.to_str() {
                $(Ok(stringify!($name)) => $name as *const (),)*
                _ => ptr::null(),
            }
        }

        $(
            #[allow(non_snake_case, unreachable_code, unused, reason = "they share one form")]
            unsafe extern "C" fn $name($($word: $type),*) -> CUresult {
                // SAFETY: the caller keeps the rules of the real function.
                let outcome = begin(stringify!($name), 0 $(+ unsafe { $stream })?);
                let outcome = outcome.and_then(|mut $driver| {
                    // SAFETY: as above.
                    unsafe { $($body)* };
                    Ok(())
                });
                outcome.err().unwrap_or(CUDA_SUCCESS)
            }
        )*
    };
}

calls! { d;
    fn cuGetProcAddress_v2(
        name: *const c_char, found: *mut *const (), _: i32, _: u64, _: usize
    ) {
        let is_missing = CStr::from_ptr(name).to_str().ok() == d.missing;
        // A driver need not refuse a version that is later than its own.
        *found = if is_missing { ptr::null() } else { find(name) }
    }
    fn cuGetErrorName(code: CUresult, name: *mut *const c_char) {
        *name = CString::new(format!("{code:?}")).unwrap_or_default().into_raw()
    }
    fn cuGetErrorString(_: u32, text: *mut *const c_char) { *text = c"from the stand-in".as_ptr() }
    fn cuInit(_: u32) { require(d.devices > 0, CUDA_ERROR_NO_DEVICE)? }
    fn cuDriverGetVersion(version: *mut i32) { *version = d.version }
    fn cuDeviceGetCount(count: *mut i32) { *count = d.devices }
    fn cuDeviceGet(device: *mut i32, index: i32) { *device = index }
    fn cuDeviceGetName(name: *mut [u8; 9], _: i32, _: i32) { *name = *b"Stand-in\0" }
    fn cuDeviceGetUuid(uuid: *mut [u8; 16], device: i32) { *uuid = [device as u8 + 1; 16] }
    fn cuDeviceTotalMem(bytes: *mut usize, _: i32) { *bytes = d.free_memory }
    fn cuDeviceGetAttribute(value: *mut i32, attribute: CUdevice_attribute, _: i32) {
        use CUdevice_attribute::*;
        *value = match attribute {
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => d.capability / 10,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => d.capability % 10,
            CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
            _ => 0,
        }
    }
    fn cuDeviceCanAccessPeer(can: *mut i32, _: i32, _: i32) { *can = d.has_peers.into() }
    fn cuDevicePrimaryCtxRetain(context: *mut usize, device: i32) { *context = device as usize + 1 }
    fn cuCtxPushCurrent(context: usize) { CONTEXTS.with_borrow_mut(|stack| stack.push(context)) }
    fn cuCtxPopCurrent(popped: *mut usize) {
        *popped = CONTEXTS.with_borrow_mut(Vec::pop).expect("a context was popped twice")
    }
    fn cuCtxEnablePeerAccess(_: usize, _: u32) {
        require(d.count("cuCtxEnablePeerAccess") == 1, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)?
    }

    fn cuMemAlloc(address: *mut usize, bytes: usize) { *address = d.allocate(bytes, true)? }
    fn cuMemFree(address: usize) { d.destroy(address) }
    fn cuMemHostAlloc(start: *mut usize, bytes: usize, _: u32) {
        *start = d.allocate(bytes, false)?
    }
    fn cuMemFreeHost(start: usize) { d.destroy(start) }
    fn cuMemHostRegister(start: usize, _: usize, _: u32) {
        let is_new = d.objects.insert(start, Object::Registration).is_none();
        require(is_new, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)?
    }
    fn cuMemHostUnregister(start: usize) { d.destroy(start) }
    fn cuMemHostGetDevicePointer(address: *mut usize, start: usize, _: u32) { *address = start }
    fn cuMemcpyAsync(to: *mut u8, from: *const u8, bytes: usize, stream: usize) on stream => {
        ptr::copy(from, to, bytes)
    }
    fn cuMemcpy3DAsync(copy: &CUDA_MEMCPY3D, stream: usize) on stream => {
        let fits = copy.WidthInBytes <= copy.srcPitch.min(copy.dstPitch)
            && copy.Height <= copy.srcHeight.min(copy.dstHeight);
        require(fits, CUDA_ERROR_INVALID_VALUE)?;
        for (z, y) in (0..copy.Depth).flat_map(|z| (0..copy.Height).map(move |y| (z, y))) {
            let from = copy.srcDevice as usize + (z * copy.srcHeight + y) * copy.srcPitch;
            let to = copy.dstDevice as usize + (z * copy.dstHeight + y) * copy.dstPitch;
            ptr::copy(from as *const u8, to as *mut u8, copy.WidthInBytes);
        }
    }
    fn cuMemsetD8Async(to: *mut u8, value: u8, bytes: usize, stream: usize) on stream => {
        to.write_bytes(value, bytes)
    }
    fn cuMemsetD2D8Async(
        to: *mut u8, pitch: usize, value: u8, width: usize, height: usize, stream: usize
    ) on stream => {
        (0..height).for_each(|row| to.add(row * pitch).write_bytes(value, width))
    }

    fn cuStreamCreate(stream: *mut usize, _: u32) { *stream = d.create(Object::Stream) }
    fn cuStreamDestroy(stream: usize) { d.destroy(stream) }
    fn cuStreamSynchronize(stream: usize) on stream => { wait(d, |d| d.is_paused)? }
    fn cuStreamWaitEvent(stream: usize, event: usize, _: u32) on stream => { d.is_pending(event) }
    fn cuEventCreate(event: *mut usize, flags: u32) {
        let is_timed = flags & CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 == 0;
        *event = d.create(Object::Event { is_pending: false, is_timed, time: None })
    }
    fn cuEventDestroy(event: usize) { d.destroy(event) }
    fn cuEventRecord(event: usize, stream: usize) on stream => {
        let is_paused = d.is_paused;
        let Object::Event { is_pending, is_timed, time } = d.object(event) else {
            panic!("that is not an event")
        };
        (*is_pending, *time) = (is_paused, is_timed.then(Instant::now))
    }
    fn cuEventElapsedTime(milliseconds: *mut f32, start: usize, end: usize) {
        let (start, end) = (d.time(start)?, d.time(end)?);
        *milliseconds = 1e3 * ((end - start).as_secs_f32() - (start - end).as_secs_f32())
    }
    fn cuEventQuery(event: usize) { require(!d.is_pending(event), CUDA_ERROR_NOT_READY)? }
    fn cuEventSynchronize(event: usize) { wait(d, |d| d.is_pending(event))? }

    fn cuModuleLoadDataEx(module: *mut usize, image: *const c_char, _: u32, _: usize, _: usize) {
        let text = CStr::from_ptr(image).to_string_lossy();
        let ptx = (!text.starts_with("\x7fELF")).then(|| text.into_owned());
        let traced = ptx.clone().filter(|_| d.is_tracing);
        d.ptx.extend(traced);
        *module = d.create(Object::Module { ptx })
    }
    fn cuModuleUnload(module: usize) { d.destroy(module) }
    fn cuModuleGetFunction(function: *mut usize, module: usize, name: *const c_char) {
        let name = CStr::from_ptr(name).to_string_lossy().into_owned();
        if let Object::Module { ptx: Some(ptx) } = d.object(module) {
            require(ptx.contains(&format!(".entry {name}(")), CUDA_ERROR_NOT_FOUND)?;
        }
        *function = d.create(Object::Function { name, module })
    }
    fn cuFuncGetAttribute(threads: *mut i32, _: u32, _: usize) { *threads = 1024 }
    fn cuLaunchKernelEx(
        config: &CUlaunchConfig, function: usize, _: usize, extra: *mut *mut c_void
    ) on config.hStream as usize => {
        let blocks = [config.gridDimX, config.gridDimY, config.gridDimZ];
        let threads = [config.blockDimX, config.blockDimY, config.blockDimZ];
        let launch = d.launch(function, blocks, threads, extra)?;
        d.launches.extend(launch.map(|it| Launch { is_early: config.numAttrs > 0, ..it }))
    }

    fn cuGraphCreate(graph: *mut usize, _: u32) { *graph = d.create(Object::Graph(Vec::new())) }
    fn cuGraphDestroy(graph: usize) { d.destroy(graph) }
    fn cuGraphAddKernelNode(
        node: *mut usize, graph: usize, _: usize, _: usize, kernel: &CUDA_KERNEL_NODE_PARAMS
    ) {
        let described = d.node(kernel)?;
        d.nodes(graph).push(described);
        *node = d.nodes(graph).len()
    }
    fn cuGraphAddDependencies(graph: usize, from: &usize, to: &usize, data: &[u8; 8], _: usize) {
        require(*from + 1 == *to && *data == [1, 0, 1, 0, 0, 0, 0, 0], CUDA_ERROR_INVALID_VALUE)?;
        d.nodes(graph)[to - 1].1.iter_mut().for_each(|launch| launch.is_early = true)
    }
    fn cuGraphInstantiateWithFlags(executable: *mut usize, graph: usize, _: u64) {
        let nodes = d.nodes(graph).clone();
        *executable = d.create(Object::Graph(nodes))
    }
    fn cuGraphExecDestroy(executable: usize) { d.destroy(executable) }
    fn cuGraphExecKernelNodeSetParams(graph: usize, node: usize, kernel: &CUDA_KERNEL_NODE_PARAMS) {
        let (function, launch) = d.node(kernel)?;
        let old = &mut d.nodes(graph)[node - 1];
        let is_early = old.1.as_ref().is_some_and(|old| old.is_early);
        *old = (function, launch.map(|it| Launch { is_early, ..it }))
    }
    fn cuGraphLaunch(graph: usize, stream: usize) on stream => {
        for index in 0..d.nodes(graph).len() {
            let (function, launch) = d.nodes(graph)[index].clone();
            d.check_loaded(function);
            d.launches.extend(launch);
        }
    }

    fn cublasCreate_v2(handle: *mut usize) {
        *handle = 1;
        require(d.has_blas, CUDA_ERROR_INVALID_VALUE)?
    }
    fn cublasSetMathMode(_: usize, mode: usize) { d.blas.math = mode as u32 }
    fn cublasSetStream_v2(_: usize, stream: usize) {
        (d.blas.stream, d.blas.workspace) = (stream, 0)
    }
    fn cublasSetWorkspace_v2(_: usize, address: usize, _: usize) { d.blas.workspace = address }
    fn cublasGemmStridedBatchedEx(
        _: usize, _: usize, _: usize, m: usize, n: usize, k: usize, _: usize,
        _: usize, _: usize, a: usize, _: usize, _: usize, _: usize, b: usize, _: usize, _: usize,
        _: usize, _: usize, c: usize, _: usize, _: usize, _: usize, _: usize
    ) on driver().blas.stream => {
        [d.blas.size, d.blas.leading] = [[m, n, k], [a, b, c]].map(|lens| lens.map(|it| it as u32));
        let traced = d.is_tracing.then_some(d.blas);
        d.gemms.extend(traced)
    }
}

fn require(holds: bool, otherwise: CUresult) -> Result<(), CUresult> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn wait(
    driver: MutexGuard<'_, Driver>,
    is_busy: impl Fn(&mut Driver) -> bool,
) -> Result<(), CUresult> {
    let driver = PROGRESS.wait_while(driver, |driver| driver.poison.is_none() && is_busy(driver));
    driver.unwrap_or_else(PoisonError::into_inner).poison.map_or(Ok(()), Err)
}

impl Driver {
    fn allocate(&mut self, len: usize, is_device: bool) -> Result<usize, CUresult> {
        require(
            len <= if is_device { self.free_memory } else { 1 << 30 },
            CUDA_ERROR_OUT_OF_MEMORY,
        )?;
        self.free_memory -= if is_device { len } else { 0 };
        let mut bytes = vec![0; len + 256];
        let start = bytes.as_mut_ptr().expose_provenance().next_multiple_of(256);
        self.objects.insert(
            start,
            Object::Memory { _bytes: bytes, on_device: len * usize::from(is_device) },
        );
        Ok(start)
    }

    fn is_pending(&mut self, event: usize) -> bool {
        matches!(self.object(event), Object::Event { is_pending: true, .. })
    }

    fn time(&mut self, event: usize) -> Result<Instant, CUresult> {
        require(!self.is_pending(event), CUDA_ERROR_NOT_READY)?;
        match self.object(event) {
            Object::Event { time: Some(time), .. } => Ok(*time),
            _ => Err(CUDA_ERROR_INVALID_HANDLE),
        }
    }

    fn nodes(&mut self, graph: usize) -> &mut Vec<(usize, Option<Launch>)> {
        let Object::Graph(nodes) = self.object(graph) else { panic!("that is not a graph") };
        nodes
    }

    fn check_loaded(&self, function: usize) -> &str {
        match self.objects.get(&function) {
            Some(Object::Function { name, module }) if self.objects.contains_key(module) => name,
            _ => panic!("a kernel was used that is not loaded"),
        }
    }

    /// Checks a launch, and describes it if tracing.
    ///
    /// # Safety
    ///
    /// `extra` has the parameters' address and size, in that order.
    unsafe fn launch(
        &self,
        function: usize,
        blocks: [u32; 3],
        threads: [u32; 3],
        extra: *mut *mut c_void,
    ) -> Result<Option<Launch>, CUresult> {
        let name = self.check_loaded(function);
        // SAFETY: the caller vouches for the list.
        let parameters =
            unsafe { slice::from_raw_parts((*extra.add(1)).cast(), *(*extra.add(3)).cast()) };
        let fits = (1..=1024).contains(&threads.iter().product::<u32>())
            && !blocks.contains(&0)
            && blocks[1].max(blocks[2]) <= 65_535
            && parameters.len() <= 4096;
        require(fits, CUDA_ERROR_INVALID_VALUE)?;
        Ok(self.is_tracing.then(|| {
            let (name, parameters) = (name.to_owned(), parameters.to_vec());
            Launch { name, blocks, threads, is_early: false, parameters }
        }))
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    unsafe fn node(
        &self,
        of: &CUDA_KERNEL_NODE_PARAMS,
    ) -> Result<(usize, Option<Launch>), CUresult> {
        let blocks = [of.gridDimX, of.gridDimY, of.gridDimZ];
        let threads = [of.blockDimX, of.blockDimY, of.blockDimZ];
        // SAFETY: the caller vouches for the list.
        Ok((of.func as usize, unsafe { self.launch(of.func as usize, blocks, threads, of.extra) }?))
    }
}
