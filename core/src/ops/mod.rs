//! Array ops as plain data: what a backend is given to run.
//!
//! A block of array ops is cut into [`Segment`]s once, above the backends. Together they make a
//! [`Routine`], which a backend prepares once and launches many times. The elementwise ops come
//! from one table, [`Elementwise`], which gives each a formula over the primitives of [`Real`].

mod segment;
mod table;

pub use segment::{
    AXES, Memory, Precision, REGISTERS, Reduction, Register, Routine, SCALAR_BYTES, Segment, Shape,
    Step, View, Work,
};
pub use table::{Elementwise, Real, formula};
