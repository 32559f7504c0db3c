//! What a backend answers when it fails.

use core::fmt;

/// Why a backend could not do what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Its memory is exhausted.
    OutOfMemory,
    /// It cannot run this body or instruction.
    Unsupported,
    /// A kernel's code is wrong, or has reported an error.
    Invalid,
    /// The device is gone, and everything on it with it.
    Lost,
}

impl Fault {
    /// What it displays as.
    pub const fn message(self) -> &'static str {
        match self {
            Self::OutOfMemory => "out of memory",
            Self::Unsupported => "the backend cannot run this",
            Self::Invalid => "the kernel is at fault",
            Self::Lost => "the device was lost",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl core::error::Error for Fault {}
