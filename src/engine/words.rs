//! Quantities as people write them.

use std::fmt;

/// A number of things, whose name takes an "s" unless there is one.
pub(crate) struct Count<N>(pub(crate) N, pub(crate) &'static str);

impl<N: fmt::Display + PartialEq + From<u8>> fmt::Display for Count<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(count, noun) = self;
        write!(f, "{count} {noun}{}", if *count == N::from(1) { "" } else { "s" })
    }
}

pub(crate) struct Bytes(pub(crate) u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ ..10_000 => Count(bytes, "byte").fmt(f),
            bytes => scaled(bytes as f32 / 1e3, ["kB", "MB", "GB"], f),
        }
    }
}

/// In nanoseconds.
pub(super) struct Time(pub(super) f32);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            nanoseconds @ ..1e3 => write!(f, "{nanoseconds:.0} ns"),
            nanoseconds => scaled(nanoseconds / 1e3, ["us", "ms", "s"], f),
        }
    }
}

/// Writes an amount of the first unit in the one that suits it. Each is a thousand of the last.
fn scaled(amount: f32, units: [&str; 3], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let power = u8::from(amount >= 1e3) + u8::from(amount >= 1e6);
    write!(f, "{:.1} {}", amount / 1e3_f32.powi(power.into()), units[usize::from(power)])
}
