//! Array ops on a GPU, in as few dispatches as their hazards allow.
//!
//! The kernels are interpreters that ship compiled, so no routine waits for a compiler. With the
//! feature `spirv`, the module `compile` gives a launch that recurs a shader of its own. A backend:
//!
//! 1. describes its device as a [`Target`], and loads each of its [`entries`](Target::entries);
//! 2. answers `prepare_ops` with a [`Lowered`] routine;
//! 3. keeps a [`Batcher`] for each lane, and gives it the launches and small copies of each bulk;
//! 4. is the batcher's [`Sink`], which launches or records each [`Dispatch`].

mod batcher;
mod body;
mod code;
#[cfg(feature = "spirv")]
pub mod compile;
mod form;
mod format;
mod leader;
mod list;
mod lower;
mod sink;
mod target;
#[cfg(test)]
mod tests;
mod tiling;
mod turns;
mod view;

pub use batcher::Batcher;
pub use lower::Lowered;
pub use sink::{Dispatch, Matrix, Product, Sink};
pub use target::{Api, Cores, Entry, LIST_BYTES, Target, ptx};
