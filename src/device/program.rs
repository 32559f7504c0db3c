//! Code in a device's hands.

use super::Device;
use crate::failure::Cause;
use hairspring_core::backend::{Fault, Program};
use std::{fmt, sync::Arc};

/// A program, released when this is dropped. Each instruction that runs it holds a count.
#[derive(Debug)]
pub(crate) struct Loaded {
    pub(crate) program: Program,
    device: Device,
}

impl Loaded {
    /// # Safety
    ///
    /// The program is this device's, and nobody else will release it.
    pub(crate) unsafe fn new(device: &Device, program: Program) -> Arc<Self> {
        Arc::new(Self { program, device: device.clone() })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the promise made to `new`, and see the type.
        unsafe { self.device.driver().release(self.program) };
    }
}

/// What came of giving some code to a device, to be remembered.
#[derive(Debug)]
pub(crate) struct Loading {
    pub(crate) device: Device,
    result: Result<Arc<Loaded>, Refusal>,
}

impl Loading {
    #[inline]
    pub(crate) fn program(&self) -> Result<&Arc<Loaded>, Refusal> {
        self.result.as_ref().map_err(Refusal::clone)
    }

    /// Fails, and so is not remembered, if trying again might go better.
    ///
    /// # Safety
    ///
    /// `prepare` returns a new program of this device.
    #[cold]
    pub(crate) unsafe fn new(
        device: &Device,
        prepare: impl FnOnce(&mut String) -> Result<Program, Fault>,
    ) -> Result<Self, Refusal> {
        let mut log = String::new();
        let result = match prepare(&mut log) {
            // SAFETY: the caller's promise.
            Ok(program) => Ok(unsafe { Loaded::new(device, program) }),
            Err(fault @ (Fault::Unsupported | Fault::Invalid)) => {
                let reason = if log.is_empty() { fault.message() } else { log.trim_end() };
                Err(Refusal::new(fault, format_args!("{device}: {reason}")))
            }
            Err(fault) => return Err(Refusal::of(device, fault)),
        };
        Ok(Self { device: device.clone(), result })
    }
}

/// Why a device will not run a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) fault: Fault,
    pub(crate) reason: Arc<str>,
}

impl Refusal {
    #[cold]
    pub(crate) fn new(fault: Fault, reason: impl fmt::Display) -> Self {
        Self { fault, reason: reason.to_string().into() }
    }

    /// For a fault that the device has just reported.
    #[cold]
    pub(crate) fn of(device: &Device, fault: Fault) -> Self {
        Self::new(fault, device.explain(fault))
    }
}

impl From<Refusal> for Cause {
    fn from(Refusal { fault, reason }: Refusal) -> Self {
        Self::Device(fault, reason)
    }
}
