//! Hairspring's CPU backend: the executor and, with `std`, threads, parking and array ops.

#![cfg_attr(not(feature = "std"), no_std)]

#[cfg(feature = "std")]
mod ops;

#[cfg(feature = "std")]
pub mod pool;
