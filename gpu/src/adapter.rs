//! A device before it is opened.

use std::{fmt, sync::Arc};

/// A device that a driver offers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Adapter {
    /// Its name, as the driver gives it.
    pub name: String,
    /// The same for one card under every API.
    pub uuid: [u8; 16],
    /// The bytes of its own memory.
    pub memory: u64,
    /// Whether it is only a program on the CPU.
    pub is_software: bool,
}

/// Why a driver or a device could not be opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenError(Arc<str>);

impl OpenError {
    /// An error with this cause.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string().into())
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OpenError {}
