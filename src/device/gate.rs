//! Lets backends' own threads into a runtime, until that is dropped.
//!
//! A waker holds its queue for a moment. If that were the last hold, the backend's thread would go
//! on to close the devices, while the program might be exiting and unloading their drivers.

use std::sync::{PoisonError, RwLock};

#[derive(Debug, Default)]
pub(crate) struct Gate {
    is_shut: RwLock<bool>,
}

impl Gate {
    /// Does nothing if the gate is shut, or about to be. It never waits.
    pub(crate) fn pass(&self, visit: impl FnOnce()) {
        if let Ok(is_shut) = self.is_shut.try_read()
            && !*is_shut
        {
            visit();
        }
    }

    /// Waits for those who are inside.
    pub(crate) fn shut(&self) {
        *self.is_shut.write().unwrap_or_else(PoisonError::into_inner) = true;
    }
}
