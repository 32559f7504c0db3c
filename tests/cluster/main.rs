//! One program on several ranks. They are threads, unless `mpirun` has started this.

mod divergence;
mod exports;
mod failures;
mod graphs;
#[cfg(feature = "mpi")]
mod launched;
mod refusals;
mod rig;
mod running;
mod vectors;
