//! Turns a routine into passes.

use super::Target;
use hairspring_core::{backend::Fault, ops::Routine};

/// A routine in the form that a [`Batcher`](super::Batcher) takes. It owns nothing on the device.
#[derive(Debug)]
pub struct Lowered {}

impl Lowered {
    /// Lowers a routine, or answers [`Fault::Unsupported`] if the target cannot run it.
    pub fn new(_routine: &Routine<'_>, _target: &Target) -> Result<Self, Fault> {
        Err(Fault::Unsupported)
    }
}
