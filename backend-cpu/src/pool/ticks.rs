//! A rough clock, for timing what takes little longer than reading the system's.
//!
//! On x86-64 it is the time-stamp counter, which takes less than half as long to read. That runs at
//! about the processor's own rate, so a limit in ticks grows and shrinks with the costs that it weighs.

/// The time-stamp counter is taken to have this rate. Real ones are within a factor of two.
const TICKS_PER_MICROSECOND: u64 =
    if cfg!(all(target_arch = "x86_64", not(miri))) { 2700 } else { 1000 };

/// A short time. Any of more than a second or so is as long as can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticks(u32);

impl Ticks {
    pub(super) const fn of_nanos(nanos: u32) -> Self {
        Self((nanos as u64 * TICKS_PER_MICROSECOND / 1000) as u32)
    }
}

/// A reading of the clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment(u64);

impl Moment {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    #[inline]
    pub(super) fn now() -> Self {
        // SAFETY: every x86-64 processor has the instruction, which touches no memory.
        Self(unsafe { std::arch::x86_64::_rdtsc() })
    }

    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    #[inline]
    pub(super) fn now() -> Self {
        use std::{sync::LazyLock, time::Instant};
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self(EPOCH.elapsed().as_nanos() as u64)
    }

    /// After a move to a core whose counter is behind, this is as long as can be.
    #[inline]
    pub(super) fn elapsed(self) -> Ticks {
        Ticks(Self::now().0.wrapping_sub(self.0).try_into().unwrap_or(u32::MAX))
    }
}
