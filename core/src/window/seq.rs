//! Places in program order.

use crate::sync::{AtomicUsize, Ordering, const_fn};
use core::ops::{Add, Sub};

/// An entry's place in program order.
///
/// The numbers wrap, so two can be compared only while they are less than half the range apart.
/// The window keeps every number that it holds within a few laps of its tail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seq(pub(super) usize);

impl Seq {
    /// The place of a window's first entry.
    pub const FIRST: Self = Self(0);

    /// Whether this place comes before `other`.
    #[inline]
    pub const fn is_before(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() < 0
    }

    /// The number of places from `earlier` up to this one, or zero if this one comes first.
    #[inline]
    pub const fn since(self, earlier: Self) -> usize {
        if self.is_before(earlier) { 0 } else { self.0.wrapping_sub(earlier.0) }
    }

    /// The later of two places.
    #[inline]
    pub const fn or_later(self, other: Self) -> Self {
        if self.is_before(other) { other } else { self }
    }

    /// The places from this one up to but not including `end`.
    #[inline]
    pub fn up_to(self, end: Self) -> impl Iterator<Item = Self> {
        (0..end.since(self)).map(move |step| self + step)
    }

    /// This place's element of a ring whose length is a power of two.
    #[inline]
    pub(super) fn slot<T>(self, ring: &[T]) -> &T {
        &ring[self.0 & ring.len().wrapping_sub(1)]
    }
}

impl Add<usize> for Seq {
    type Output = Self;

    #[inline]
    fn add(self, places: usize) -> Self {
        Self(self.0.wrapping_add(places))
    }
}

impl Sub<usize> for Seq {
    type Output = Self;

    #[inline]
    fn sub(self, places: usize) -> Self {
        Self(self.0.wrapping_sub(places))
    }
}

/// A boundary in program order, which vouches for everything before it.
pub(super) struct Frontier(AtomicUsize);

impl Frontier {
    const_fn! {
        pub(super) fn new() -> Self {
            Self(AtomicUsize::new(0))
        }
    }

    #[inline]
    pub(super) fn get(&self) -> Seq {
        // Acquire: pairs with `set`, and brings what the entries before the boundary left behind.
        Seq(self.0.load(Ordering::Acquire))
    }

    #[inline]
    pub(super) fn set(&self, seq: Seq) {
        // Release: pairs with `get`.
        self.0.store(seq.0, Ordering::Release);
    }
}
