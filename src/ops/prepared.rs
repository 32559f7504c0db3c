//! A routine in the backend's hands.

use super::compile::Compiled;
use crate::backends::{HOST, run_on_host};
use hairspring_core::{
    Rect,
    backend::{Binding, Fault, Op, Program, Team},
};

/// A program of the host's backend, released when it is dropped.
#[derive(Debug)]
pub(super) struct Prepared(Program);

impl Prepared {
    pub fn new(compiled: &Compiled) -> Result<Self, Fault> {
        // SAFETY: the compiler keeps a routine's rules, and `run` asks for the rest.
        unsafe { HOST.prepare_ops(&compiled.routine()) }.map(Self)
    }

    /// See [`Backend::workspace`](hairspring_core::backend::Backend::workspace).
    pub fn workspace(&self) -> Option<usize> {
        // SAFETY: the host prepared it, and only `drop` releases it.
        unsafe { HOST.workspace(self.0) }
    }

    /// Runs it to its end.
    ///
    /// # Safety
    ///
    /// The bindings are the slots and layouts of the compiled tape, and perhaps a workspace, and
    /// `scalars` are its scalars. Nothing else writes what it reads, or touches what it writes,
    /// meanwhile.
    #[inline]
    pub unsafe fn run(
        &self,
        bindings: &[Binding],
        scalars: &[u8],
        team: &dyn Team,
    ) -> Result<(), Fault> {
        let op =
            Op::Launch { program: self.0, chunk: Rect::of_shape([1; 3]), bindings, args: scalars };
        // SAFETY: the caller's promise.
        unsafe { run_on_host(op, team) }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: the host prepared it, and `run` leaves nothing unfinished.
        unsafe { HOST.release(self.0) };
    }
}
