//! A device before it is opened.

use std::{fmt, sync::Arc};

/// A device that a driver offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Adapter {
    /// Its name, as the driver gives it.
    pub name: String,
    /// The same for one card under every API.
    pub uuid: [u8; 16],
    /// The bytes of its own memory.
    pub memory: u64,
    /// Whether it is only a program on the CPU.
    pub is_software: bool,
    /// Whether it is a GPU that shares the host's memory.
    pub is_integrated: bool,
    /// The version of its API, and of the driver or the hardware, in words.
    pub version: String,
    /// The most bytes of one buffer that it can hold.
    pub largest_buffer: u64,
    /// The most indices in a kernel's group.
    pub largest_group: u32,
    /// Whether it can compute in `f64`.
    pub has_f64: bool,
}

/// Its name, its kind and its memory.
impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match (self.is_software, self.is_integrated) {
            (true, _) => "software",
            (false, true) => "integrated GPU",
            (false, false) => "discrete GPU",
        };
        write!(f, "{}, {kind}, {} MiB", self.name, self.memory >> 20)
    }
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
