//! Boxes of indices.

use core::{array, fmt, ops::Range};

/// A box of indices: along each axis, from `start` up to but not including `end`.
///
/// The last axis is the contiguous one. Wherever a box is expected, a range (`2..5`) or an array of
/// ranges (`[0..4, 8..16]`) will do.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rect<const D: usize = 3> {
    /// The first index along each axis.
    pub start: [usize; D],
    /// One past the last index along each axis.
    pub end: [usize; D],
}

impl<const D: usize> Rect<D> {
    /// Every index of an array of this shape.
    #[inline]
    pub const fn of_shape(shape: [usize; D]) -> Self {
        Self { start: [0; D], end: shape }
    }

    /// The indices along one axis.
    #[inline]
    pub fn range(&self, axis: usize) -> Range<usize> {
        self.start[axis]..self.end[axis]
    }

    /// The number of indices along each axis.
    #[inline]
    pub fn shape(&self) -> [usize; D] {
        array::from_fn(|axis| self.end[axis].saturating_sub(self.start[axis]))
    }

    /// The number of indices in the box, or `usize::MAX` if there are more.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().into_iter().fold(1, usize::saturating_mul)
    }

    /// Whether the box holds no index.
    #[inline]
    pub fn is_empty(&self) -> bool {
        (0..D).any(|axis| self.start[axis] >= self.end[axis])
    }

    /// Whether `other` lies within this box's bounds along every axis.
    #[inline]
    pub fn covers(&self, other: &Self) -> bool {
        let mut covers = true;
        for axis in 0..D {
            covers &= self.start[axis] <= other.start[axis] && other.end[axis] <= self.end[axis];
        }
        covers
    }

    /// Whether some index is in both boxes.
    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        !self.intersection(other).is_empty()
    }

    /// Whether two boxes that are not empty lie side by side, and make a box together.
    #[doc(hidden)]
    #[inline]
    pub fn adjoins(&self, other: &Self) -> bool {
        let differs = |axis: usize| {
            self.start[axis] != other.start[axis] || self.end[axis] != other.end[axis]
        };
        let touch = |axis: usize| {
            self.end[axis] == other.start[axis] || other.end[axis] == self.start[axis]
        };
        (0..D).any(touch) && (0..D).filter(|&axis| differs(axis)).count() == 1
    }

    /// The box, one index wider on every side. It meets whatever [`adjoins`](Self::adjoins) this.
    #[doc(hidden)]
    #[inline]
    pub fn with_rim(&self) -> Self {
        Self {
            start: self.start.map(|index| index.saturating_sub(1)),
            end: self.end.map(|index| index.saturating_add(1)),
        }
    }

    /// The indices that are in both boxes.
    #[inline]
    pub fn intersection(&self, other: &Self) -> Self {
        Self {
            start: array::from_fn(|axis| self.start[axis].max(other.start[axis])),
            end: array::from_fn(|axis| self.end[axis].min(other.end[axis])),
        }
    }

    /// The smallest box that covers both.
    #[inline]
    pub fn hull(&self, other: &Self) -> Self {
        Self {
            start: array::from_fn(|axis| self.start[axis].min(other.start[axis])),
            end: array::from_fn(|axis| self.end[axis].max(other.end[axis])),
        }
    }

    /// The indices of this box that are not in `hole`, as disjoint boxes.
    pub fn without(&self, hole: &Self) -> impl Iterator<Item = Self> + use<D> {
        let (mut pieces, mut count) = ([[*self; 2]; D], 0);
        self.each_without(hole, |piece| {
            pieces.as_flattened_mut()[count] = piece;
            count += 1;
        });
        pieces.into_iter().flatten().take(count)
    }

    /// Visits the boxes of [`without`](Self::without).
    #[doc(hidden)]
    #[inline]
    pub fn each_without(&self, hole: &Self, mut visit: impl FnMut(Self)) {
        let mut rest = *self;
        if !self.overlaps(hole) {
            return (!self.is_empty()).then_some(rest).into_iter().for_each(visit);
        }
        for axis in 0..D {
            if rest.start[axis] < hole.start[axis] {
                let mut below = rest;
                (below.end[axis], rest.start[axis]) = (hole.start[axis], hole.start[axis]);
                visit(below);
            }
            if hole.end[axis] < rest.end[axis] {
                let mut above = rest;
                (above.start[axis], rest.end[axis]) = (hole.end[axis], hole.end[axis]);
                visit(above);
            }
        }
    }

    /// The same indices in three dimensions, with axes of length one in front.
    #[doc(hidden)]
    #[inline]
    pub fn to_3d(&self) -> Rect<3> {
        let mut lifted = Rect::of_shape([1; 3]);
        lifted.start[3 - D..].copy_from_slice(&self.start);
        lifted.end[3 - D..].copy_from_slice(&self.end);
        lifted
    }

    /// The last `D` axes of `rect`: the inverse of [`to_3d`](Self::to_3d).
    #[doc(hidden)]
    #[inline]
    pub fn from_3d(rect: &Rect<3>) -> Self {
        Self {
            start: array::from_fn(|axis| rect.start[3 - D + axis]),
            end: array::from_fn(|axis| rect.end[3 - D + axis]),
        }
    }

    /// Every index in the box, the last axis changing fastest.
    ///
    /// With several axes, `for_each` and `fold` can be vectorised, and a `for` loop cannot.
    #[inline]
    pub fn indices(&self) -> Indices<D> {
        if self.is_empty() { Indices::NONE } else { Indices { rect: *self, next: self.start } }
    }
}

impl<const D: usize> IntoIterator for Rect<D> {
    type Item = [usize; D];
    type IntoIter = Indices<D>;

    #[inline]
    fn into_iter(self) -> Indices<D> {
        self.indices()
    }
}

/// The [indices](Rect::indices) of a box.
#[derive(Clone, Debug)]
pub struct Indices<const D: usize> {
    rect: Rect<D>,
    /// It may lie just past the end of its row.
    next: [usize; D],
}

impl<const D: usize> Indices<D> {
    const NONE: Self = Self { rect: Rect { start: [0; D], end: [0; D] }, next: [0; D] };

    /// Moves to the start of the next row, if there is one.
    #[inline]
    fn carry(&mut self) -> Option<()> {
        for axis in (1..D).rev() {
            self.next[axis] = self.rect.start[axis];
            self.next[axis - 1] += 1;
            if self.next[axis - 1] < self.rect.end[axis - 1] {
                return Some(());
            }
        }
        *self = Self::NONE;
        None
    }
}

impl<const D: usize> Iterator for Indices<D> {
    type Item = [usize; D];

    #[inline]
    fn next(&mut self) -> Option<[usize; D]> {
        // Carrying after each index would be done with no branch, and every turn would wait for it.
        if self.next[D - 1] >= self.rect.end[D - 1] {
            self.carry()?;
        }
        let index = self.next;
        self.next[D - 1] += 1;
        Some(index)
    }

    /// A plain loop for each row, which the compiler can vectorise.
    #[inline]
    fn fold<B, F: FnMut(B, [usize; D]) -> B>(mut self, mut state: B, mut step: F) -> B {
        loop {
            let mut index = self.next;
            for last in self.next[D - 1]..self.rect.end[D - 1] {
                index[D - 1] = last;
                state = step(state, index);
            }
            if self.carry().is_none() {
                return state;
            }
        }
    }
}

impl From<Range<usize>> for Rect<1> {
    #[inline]
    fn from(range: Range<usize>) -> Self {
        Self { start: [range.start], end: [range.end] }
    }
}

impl<const D: usize> From<[Range<usize>; D]> for Rect<D> {
    #[inline]
    fn from(ranges: [Range<usize>; D]) -> Self {
        Self {
            start: array::from_fn(|axis| ranges[axis].start),
            end: array::from_fn(|axis| ranges[axis].end),
        }
    }
}

impl<const D: usize> fmt::Debug for Rect<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries((0..D).map(|axis| self.range(axis))).finish()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn set_operations_agree_with_the_indices() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = || Rect::<3>::from(array::from_fn(|_| rng.usize(..3)..rng.usize(1..6)));
        for _ in 0..2000 {
            let (a, b) = (random(), random());
            let in_b: Vec<_> = b.indices().collect();
            let (both, only_a): (Vec<_>, Vec<_>) = a.indices().partition(|i| in_b.contains(i));
            let mut pieces: Vec<_> = a.without(&b).flat_map(|piece| piece.indices()).collect();
            pieces.sort_unstable();
            assert_eq!(pieces, only_a, "{a:?} without {b:?}");
            assert_eq!(a.intersection(&b).indices().collect::<Vec<_>>(), both);
            assert_eq!(a.indices().count(), a.indices().collect::<Vec<_>>().len());
            let mut indices = a.indices();
            let taken = indices.by_ref().take(b.len()).count();
            assert_eq!(taken + indices.clone().count(), a.len());
            indices.by_ref().for_each(drop);
            assert_eq!(indices.next(), None);
            assert_eq!(a.overlaps(&b), !both.is_empty());
            assert_eq!(a.len(), both.len() + only_a.len());
        }
    }
}
