//! What a backend answers when it, or a kernel, fails.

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

/// A kernel that has run to its end, but whose results are wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stray {
    /// The place in its bulk of the launch or replay.
    pub instruction: usize,
    /// What went wrong.
    pub lapse: Lapse,
}

/// How a kernel has [strayed](Stray).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Lapse {
    /// It tried to reach outside a box. Its backend gave it zeros, or dropped the write.
    Outside {
        /// The number of the parameter whose box it was.
        parameter: usize,
        /// Whether it tried to write, or else to read.
        writes: bool,
    },
    /// Its loops took more turns than the driver allows, and were ended early.
    CutShort,
}

impl fmt::Display for Lapse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Outside { parameter, writes } => {
                let verb = if writes { "writes" } else { "reads" };
                write!(f, "a kernel {verb} outside the declared box of access {parameter}, counting from 0")
            }
            Self::CutShort => f.write_str(
                "the driver has cut a kernel's loops short: lavapipe allows 65,535 turns of them all",
            ),
        }
    }
}
