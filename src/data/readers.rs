//! Which windows have been given some frozen data, in one word.
//!
//! A window's number has three digits, and the word has a bit for each value of each. So a set of
//! one window stands for no other. A larger one may stand for some that were never added.

use std::{
    iter,
    sync::atomic::{AtomicU64, Ordering},
};

/// How many values each digit has, from the lowest.
const RADICES: [usize; 3] = [32, 16, 16];

/// A set of windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Readers(u64);

impl Readers {
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self(u64::MAX);

    /// Windows whose numbers are this far apart count as one.
    pub(crate) const DISTINCT: usize = RADICES[0] * RADICES[1] * RADICES[2];

    /// The window with this number.
    pub(crate) fn only(number: usize) -> Self {
        let [low, middle, high] = RADICES;
        let digits = [number % low, number / low % middle, number / (low * middle) % high];
        Self(1 << digits[0] | 1 << (low + digits[1]) | 1 << (low + middle + digits[2]))
    }

    /// The numbers under [`DISTINCT`](Self::DISTINCT) that it stands for, in order.
    pub(crate) fn numbers(self) -> impl Iterator<Item = usize> {
        let [low, middle, high] = RADICES;
        let values = move |first: usize, radix: usize| {
            let mut bits = (self.0 >> first) & ((1 << radix) - 1);
            iter::from_fn(move || {
                let value = bits.trailing_zeros() as usize;
                bits &= bits.checked_sub(1)?;
                Some(value)
            })
        };
        values(low + middle, high)
            .flat_map(move |upper| values(low, middle).map(move |it| upper * middle + it))
            .flat_map(move |upper| values(0, low).map(move |it| upper * low + it))
    }
}

/// A set that any thread can add to. Relaxed: whoever adds to it holds a handle to the data, and the
/// count of handles orders that before the last is dropped.
#[derive(Default)]
pub(crate) struct ReaderCell(AtomicU64);

impl ReaderCell {
    #[inline]
    pub(crate) fn get(&self) -> Readers {
        Readers(self.0.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn add(&self, Readers(bits): Readers) {
        // Weights are read by every core, and must not be written each time.
        if self.get().0 & bits != bits {
            self.0.fetch_or(bits, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_reader_is_known_exactly_and_none_of_several_is_lost() {
        assert!((0..9000).all(|number| Readers::only(number).numbers().eq([number % 8192])));
        assert!(Readers::ALL.numbers().eq(0..8192) && Readers::NONE.numbers().next().is_none());
        let (mut rng, cell) = (fastrand::Rng::with_seed(1), ReaderCell::default());
        let added = [(); 20].map(|()| rng.usize(..8192));
        added.iter().for_each(|&number| cell.add(Readers::only(number)));
        assert!(added.iter().all(|&number| cell.get().numbers().any(|it| it == number)));
    }
}
