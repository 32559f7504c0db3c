//! What the stand-in has seen, and how it is told to behave.

use cudarc::driver::sys::CUresult;
use std::{
    cell::RefCell,
    collections::BTreeMap,
    sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
pub(crate) static PROGRESS: Condvar = Condvar::new();

thread_local! {
    pub(crate) static CONTEXTS: RefCell<Vec<usize>> = RefCell::new(Vec::with_capacity(8));
}

/// The process's stand-in. Calls of the driver wait while the guard is held.
pub fn driver() -> MutexGuard<'static, Driver> {
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One call of the driver or of cuBLAS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The function, with no suffix for its version if it is the driver's.
    pub name: &'static str,
    /// The stream that it was given, or zero.
    pub stream: usize,
}

/// One run of a kernel, alone or in a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The entry's name.
    pub name: String,
    /// The blocks along x, y and z.
    pub blocks: [u32; 3],
    /// The threads of a block.
    pub threads: [u32; 3],
    /// Whether it may start before the kernel before it has finished.
    pub is_early: bool,
    /// The bytes of its parameters.
    pub parameters: Vec<u8>,
}

/// One product that cuBLAS was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gemm {
    /// The handle's stream.
    pub stream: usize,
    /// The address of the workspace that was set since the stream was, or zero.
    pub workspace: usize,
    /// The handle's `cublasMath_t`.
    pub math: u32,
    /// Its m, n and k.
    pub size: [u32; 3],
    /// Its three leading dimensions.
    pub leading: [u32; 3],
}

/// The stand-in's settings and records. Unless it [is tracing](Self::is_tracing), a call that
/// makes no object takes nothing from the heap.
#[derive(Debug)]
pub struct Driver {
    /// The number of cards: one at first.
    pub devices: i32,
    /// The driver's version: 13,000 at first.
    pub version: i32,
    /// The cards' compute capability: 90 at first.
    pub capability: i32,
    /// The bytes of device memory that are left: 1 GiB at first.
    pub free_memory: usize,
    /// Whether cards can reach each other: true at first.
    pub has_peers: bool,
    /// Whether cuBLAS starts: false at first.
    pub has_blas: bool,
    /// Whether it is the toolkit's stub, which refuses every call.
    pub is_stub: bool,
    /// A function that the driver lacks.
    pub missing: Option<&'static str>,
    /// Whether to keep [`launches`](Self::launches), [`gemms`](Self::gemms) and [`ptx`](Self::ptx).
    pub is_tracing: bool,
    /// Every call so far, in order, but those that push and pop contexts.
    pub calls: Vec<Call>,
    /// Every run of a kernel while tracing.
    pub launches: Vec<Launch>,
    /// Every product while tracing.
    pub gemms: Vec<Gemm>,
    /// Every module that was loaded as PTX while tracing.
    pub ptx: Vec<String>,
    pub(crate) objects: BTreeMap<usize, Object>,
    pub(crate) handles: usize,
    pub(crate) failure: Option<(&'static str, CUresult)>,
    pub(crate) poison: Option<CUresult>,
    pub(crate) is_paused: bool,
    pub(crate) blas: Gemm,
}

#[derive(Debug)]
pub(crate) enum Object {
    Memory {
        _bytes: Vec<u8>,
        on_device: usize,
    },
    Registration,
    Stream,
    Event {
        is_pending: bool,
        is_timed: bool,
        /// When it was recorded, if it is timed.
        time: Option<Instant>,
    },
    Module {
        ptx: Option<String>,
    },
    Function {
        name: String,
        module: usize,
    },
    /// The function of each node, and its launch if tracing.
    Graph(Vec<(usize, Option<Launch>)>),
}

impl Default for Driver {
    fn default() -> Self {
        Self {
            devices: 1,
            version: 13_000,
            capability: 90,
            free_memory: 1 << 30,
            has_peers: true,
            has_blas: false,
            is_stub: false,
            missing: None,
            is_tracing: false,
            calls: Vec::with_capacity(1 << 20),
            launches: Vec::new(),
            gemms: Vec::new(),
            ptx: Vec::new(),
            objects: BTreeMap::new(),
            handles: 0,
            failure: None,
            poison: None,
            is_paused: false,
            blas: Gemm { stream: 0, workspace: 0, math: u32::MAX, size: [0; 3], leading: [0; 3] },
        }
    }
}

impl Driver {
    /// How many of the [`calls`](Self::calls) were of this function.
    pub fn count(&self, name: &str) -> usize {
        self.calls.iter().filter(|call| call.name == name).count()
    }

    /// Takes the names of the [`calls`](Self::calls).
    pub fn take_calls(&mut self) -> Vec<&'static str> {
        self.calls.drain(..).map(|call| call.name).collect()
    }

    /// The streams, events, allocations, modules and graphs that have not been destroyed.
    pub fn live_objects(&self) -> usize {
        self.objects.values().filter(|object| !matches!(object, Object::Function { .. })).count()
    }

    /// How many contexts the calling thread has pushed and not popped.
    pub fn context_depth(&self) -> usize {
        CONTEXTS.with_borrow(Vec::len)
    }

    /// Fails the next call of this function.
    pub fn fail_next(&mut self, name: &'static str, code: CUresult) {
        self.failure = Some((name, code));
    }

    /// Fails every call that needs a context from now on, as a kernel's fault does.
    pub fn poison(&mut self, code: CUresult) {
        self.poison = Some(code);
        PROGRESS.notify_all();
    }

    /// Leaves the events that are recorded from now on pending.
    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// Finishes all work.
    pub fn resume(&mut self) {
        self.is_paused = false;
        for object in self.objects.values_mut() {
            if let Object::Event { is_pending, .. } = object {
                *is_pending = false;
            }
        }
        PROGRESS.notify_all();
    }

    pub(crate) fn create(&mut self, object: Object) -> usize {
        // Odd, so that no allocation has the same name.
        self.handles += 1;
        self.objects.insert(2 * self.handles + 1, object);
        2 * self.handles + 1
    }

    pub(crate) fn object(&mut self, handle: usize) -> &mut Object {
        self.objects.get_mut(&handle).expect("a call was given a handle that is not live")
    }

    pub(crate) fn destroy(&mut self, handle: usize) {
        let object = self.objects.remove(&handle).expect("a handle was destroyed twice");
        if let Object::Memory { on_device, .. } = object {
            self.free_memory += on_device;
        }
    }
}
