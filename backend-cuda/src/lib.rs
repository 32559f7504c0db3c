//! Hairspring's CUDA backend.
//!
//! It builds with no toolkit, and finds the driver (CUDA 12 or later) at run time. Array ops need
//! nothing more. Kernels in CUDA C++ need NVRTC, and large products use cuBLAS if it is installed.
//!
//! ```no_run
//! use hairspring_cuda::{Cuda, adapters};
//!
//! for (index, adapter) in adapters()?.iter().enumerate() {
//!     println!("{index}: {}", adapter.name);
//! }
//! let cuda = Cuda::open(0)?;
//! # Ok::<(), hairspring_cuda::OpenError>(())
//! ```

mod adapter;
mod blas;
mod clock;
mod context;
mod copy;
mod device;
mod driver;
mod fault;
mod graph;
mod interop;
mod kernel;
mod lane;
mod launch;
mod library;
mod memory;
mod module;
mod ops;
mod program;
mod record;
mod timeline;

pub use adapter::adapters;
pub use device::Cuda;
pub use hairspring_gpu::{Adapter, OpenError};
pub use interop::{StreamCall, StreamKernel};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. Nothing here panics with its state half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
