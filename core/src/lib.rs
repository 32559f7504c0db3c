//! Hairspring's scheduler: no allocator, no operating system, and no knowledge of any backend.
//!
//! Applications use the `hairspring` crate. This one is for those who write a backend or port the
//! runtime to a platform. All storage comes from the caller: statics on firmware, boxes on a host.

#![no_std]

#[cfg(any(test, loom))]
extern crate std;

pub mod backend;

pub mod ops;

pub mod pool;

pub mod window;

mod access;
pub mod prefetch;
mod rect;
mod sync;

pub use access::{Access, Mode};
pub use rect::{Indices, Rect};
