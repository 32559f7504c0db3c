//! The order in which a thief visits the other seats.

use core::cell::Cell;

/// A source of pseudo-random tours, so that thieves do not all descend on one victim.
#[derive(Debug)]
pub(super) struct Victims(Cell<u32>);

impl Victims {
    pub(super) const fn new(seed: usize) -> Self {
        Self(Cell::new(seed as u32))
    }

    /// Visits each number below `count` once.
    ///
    /// An odd stride goes through every number below a power of two, and those past the end are
    /// skipped. That needs no table of coprimes, and no division, which small cores lack.
    #[inline]
    pub(super) fn tour(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        // The linear congruential generator of Numerical Recipes; its high bits are the good ones.
        let state = (self.0.get().wrapping_mul(1_664_525)).wrapping_add(1_013_904_223);
        self.0.set(state);
        let (start, stride) = ((state >> 20) as usize, (state >> 10) as usize | 1);
        let span = count.next_power_of_two();
        (0..span)
            .map(move |step| start.wrapping_add(step.wrapping_mul(stride)) & (span - 1))
            .filter(move |&seat| seat < count)
    }
}
