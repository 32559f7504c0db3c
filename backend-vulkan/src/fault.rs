//! Turns the driver's codes into faults, and keeps their causes.

use crate::{context::Context, lock};
use ash::{prelude::VkResult, vk};
use hairspring_core::backend::Fault;
use std::fmt::{self, Display};

impl Context {
    /// Notes the cause of a fault that leaves the device usable.
    #[cold]
    pub fn fail(&self, fault: Fault, cause: impl Display) -> Fault {
        *lock(&self.latest_fault) = cause.to_string();
        fault
    }

    /// Gives the device up. The caller holds no queue's lock.
    #[cold]
    pub fn lose(&self, cause: impl Display) -> Fault {
        // Whoever hears of the loss may free memory, so first all work must have stopped. The
        // queues stay locked until it is known, so that none starts again. Nobody else locks two.
        let queues: Vec<_> = self.queues.iter().map(|queue| lock(&queue.handle)).collect();
        self.loss.get_or_init(|| {
            queues.iter().for_each(|queue| self.drain(queue));
            cause.to_string()
        });
        Fault::Lost
    }

    pub fn ensure_alive(&self) -> Result<(), Fault> {
        self.loss.get().map_or(Ok(()), |_| Err(Fault::Lost))
    }

    /// Judges the result of a call that changes nothing when it fails.
    pub fn check<T>(&self, call: &str, result: VkResult<T>) -> Result<T, Fault> {
        result.map_err(|code| {
            let cause = format_args!("{call} gave {code:?}");
            match code {
                vk::Result::ERROR_DEVICE_LOST => self.lose(cause),
                vk::Result::ERROR_OUT_OF_HOST_MEMORY
                | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY
                | vk::Result::ERROR_TOO_MANY_OBJECTS => self.fail(Fault::OutOfMemory, cause),
                _ => self.fail(Fault::Unsupported, cause),
            }
        })
    }

    /// Judges the result of a call whose failure leaves it unknown what has run.
    pub fn insist<T>(&self, call: &str, result: VkResult<T>) -> Result<T, Fault> {
        result.map_err(|code| self.lose(format_args!("{call} gave {code:?}")))
    }

    pub fn explain(&self, log: &mut dyn fmt::Write) -> fmt::Result {
        log.write_str(self.loss.get().unwrap_or(&lock(&self.latest_fault)))
    }
}
