//! The pool, through its public interface.

#![cfg(feature = "std")]

mod embedding;
mod failure;
mod forking;
mod lifecycle;
mod loops;
mod spawning;
mod support;
mod waiting;
