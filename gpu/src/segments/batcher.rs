//! Gathers instructions into dispatches.

use super::{Lowered, Sink, Target};
use hairspring_core::backend::{Binding, Fault};

/// Gathers the array ops and copies of one lane, or of one recording, into dispatches.
///
/// What it is given takes effect in order: it finds hazards from addresses, and needs no `barrier`
/// flags. It holds work back, so [`flush`](Self::flush) it before any instruction that it is not
/// given, and at the end of each bulk. It allocates only when it is made.
///
/// After a fault it holds nothing, and can be used again. If [`Sink::scratch`] failed, all earlier
/// instructions have been emitted, and none of the one that needed it.
#[derive(Debug)]
pub struct Batcher {}

impl Batcher {
    /// A batcher with no scratch yet.
    pub fn new(_target: &Target) -> Self {
        Self {}
    }

    /// Adds a launch of a routine that was lowered for the same target.
    pub fn launch(
        &mut self,
        _sink: &mut impl Sink,
        _routine: &Lowered,
        _bindings: &[Binding],
        _args: &[u8],
    ) -> Result<(), Fault> {
        Err(Fault::Unsupported)
    }

    /// Adds a copy between blocks that kernels can address, and says whether it could.
    ///
    /// It can if both boxes are made of aligned words of four bytes, and span under 8 GiB.
    pub fn copy(
        &mut self,
        _sink: &mut impl Sink,
        _from: &Binding,
        _to: &Binding,
    ) -> Result<bool, Fault> {
        Ok(false)
    }

    /// As [`copy`](Self::copy), for filling a box with zeros.
    pub fn zero(&mut self, _sink: &mut impl Sink, _to: &Binding) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Emits all that it holds, and says whether it has been given anything since the last flush.
    ///
    /// If so, the backend's next instruction must wait as if its `barrier` were set: the flag that
    /// ordered it may have been on an instruction that was fused.
    pub fn flush(&mut self, _sink: &mut impl Sink) -> Result<bool, Fault> {
        Ok(false)
    }
}
