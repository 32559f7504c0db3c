#![cfg_attr(not(feature = "std"), doc = "A task runtime for very small tasks.")]
#![cfg_attr(feature = "std", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "std"), no_std)]

#[cfg(feature = "std")]
pub mod access;
#[cfg(feature = "cpu")]
pub mod bare;
#[cfg(feature = "std")]
pub mod cluster;
#[cfg(feature = "std")]
pub mod device;
#[cfg(feature = "std")]
pub mod kernel;
#[cfg(feature = "std")]
pub mod ops;

#[cfg(feature = "std")]
mod backends;
#[cfg(feature = "std")]
mod chain;
#[cfg(feature = "std")]
mod data;
#[cfg(feature = "std")]
mod engine;
#[cfg(feature = "std")]
mod error;
#[cfg(feature = "std")]
mod failure;
#[cfg(feature = "std")]
mod name;
#[cfg(feature = "std")]
mod observe;
#[cfg(feature = "std")]
mod plan;
#[cfg(feature = "std")]
mod queue;
#[cfg(feature = "std")]
mod record;
#[cfg(feature = "std")]
mod runtime;

pub use hairspring_core::{Indices, Rect};

#[cfg(feature = "std")]
#[doc(inline)]
pub use {
    data::{Bounds, Buffer, Element, Frozen, Object, Part, Shape, Span, View, ViewMut},
    device::{Api, Device, Place},
    error::{Error, ErrorKind, Refused, Result, TryError},
    failure::Outcome,
    hairspring_cpu::pool,
    kernel::Kernel,
    observe::Counters,
    queue::{Borrowing, Fence, Queue, Scope, Snapshot},
    record::{Arguments, RealTime, Recorder, Recording},
    runtime::{Builder, Runtime},
};

#[cfg(all(doctest, feature = "std"))]
mod manual;
