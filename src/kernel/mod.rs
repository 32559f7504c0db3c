//! Data-parallel kernels: one closure, run on every chunk of a range of indices.
//!
//! Each access says which box a chunk touches, and splits and dependencies follow from that.
//!
//! | Range mapper | The box for a chunk |
//! | --- | --- |
//! | `buffer.read()` | one to one: the chunk's own indices |
//! | [`.neighborhood([1, 1])`](crate::access::BufferAccess::neighborhood) | those and a margin, cut off at the buffer's edges |
//! | [`.slice(axis)`](crate::access::BufferAccess::slice) | those, extended along one whole axis |
//! | [`.all()`](crate::access::BufferAccess::all) | the whole buffer |
//! | `buffer.at(..).read()` | one fixed box |
//! | [`.map(closure)`](crate::access::BufferAccess::map) | whatever the closure says |
//! | [`.reduce(Sum)`](crate::access::BufferAccess::reduce) | an [`Accumulator`] of its own, combined at the end |
//!
//! The chunks depend on the range and the [`Launch`] options alone, never on the number of threads,
//! so neither do the results. With a [`Kernel`], the same range and accesses run on devices.

mod check;
mod chunked;
mod code;
mod draft;
mod entry;
mod launch;
mod mapper;
mod portable;
mod reduce;
mod share;
mod split;

pub use chunked::{Accesses, Data};
pub use code::Kernel;
pub use launch::{Args, Launch, Space};
pub use mapper::{Map, Neighborhood, Slice};
pub use reduce::{Accumulator, Fold, Max, Min, Operator, Product, Reduce, Sum};

pub(crate) use {
    draft::{Draft, unportable},
    launch::{Bodies, NO_CPU_BODY},
    mapper::Reach,
    split::Split,
};
