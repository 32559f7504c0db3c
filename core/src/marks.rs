//! The boxes of a buffer that hold no valid data, because the task that wrote them failed.

use crate::Rect;
use core::ops::DerefMut;

/// A box, and the failure that spoiled it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark<C> {
    rect: Rect,
    cause: C,
}

/// A list of one buffer's marks. Causes are ordered: the least came first in the program.
///
/// A list that cannot grow never loses a mark. It marks more than it has to.
pub trait Marks<C: Ord + Clone>: DerefMut<Target = [Mark<C>]> {
    /// Adds to the end, or hands the mark back if there is no room. An empty list has room.
    fn try_push(&mut self, mark: Mark<C>) -> Result<(), Mark<C>>;

    /// Removes one mark, in any order.
    fn swap_remove(&mut self, index: usize) -> Mark<C>;

    /// The first failure that has spoiled any of `rect`.
    fn first_cause(&self, rect: &Rect) -> Option<C> {
        self.iter()
            .filter(|mark| mark.rect.overlaps(rect))
            .map(|mark| &mark.cause)
            .min()
            .cloned()
    }

    /// Says that `rect` has been given valid data.
    fn unmark(&mut self, rect: &Rect) {
        for index in (0..self.len()).rev() {
            if !self[index].rect.overlaps(rect) {
                continue;
            }
            let (mark, others) = (self.swap_remove(index), self.len());
            let piece = |rect| Mark {
                rect,
                cause: mark.cause.clone(),
            };
            if mark
                .rect
                .without(rect)
                .try_for_each(|rest| self.try_push(piece(rest)))
                .is_err()
            {
                while self.len() > others + 1 {
                    self.swap_remove(others + 1);
                }
                self[others] = mark;
            }
        }
    }

    /// Says that `cause` has spoiled `rect`, whatever was there before.
    fn mark(&mut self, rect: &Rect, cause: C) {
        if rect.is_empty() {
            return;
        }
        self.unmark(rect);
        let mut rect = *rect;
        // A failure spreads tile by tile. Joining the tiles keeps the list short.
        while let Some(index) = self
            .iter()
            .position(|mark| mark.cause == cause && adjoin(&mark.rect, &rect))
        {
            rect = rect.hull(&self.swap_remove(index).rect);
        }
        if let Err(mark) = self.try_push(Mark { rect, cause }) {
            let last = self.len() - 1;
            let cause = mark.cause.min(self[last].cause.clone());
            self[last] = Mark {
                rect: mark.rect.hull(&self[last].rect),
                cause,
            };
        }
    }
}

/// Whether two boxes are disjoint and together make a box.
fn adjoin(a: &Rect, b: &Rect) -> bool {
    !a.overlaps(b) && a.hull(b).len() == a.len().saturating_add(b.len())
}

impl<C: Ord + Clone, const N: usize> Marks<C> for heapless::Vec<Mark<C>, N> {
    fn try_push(&mut self, mark: Mark<C>) -> Result<(), Mark<C>> {
        const { assert!(N > 0, "a list of marks must hold at least one") };
        self.push(mark)
    }

    fn swap_remove(&mut self, index: usize) -> Mark<C> {
        heapless::Vec::swap_remove(self, index)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Applies random changes to a list and to a plain grid, and compares each element's cause.
    fn compare<const N: usize>(agree: fn(Option<u32>, Option<u32>) -> bool) {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut marks = heapless::Vec::<Mark<u32>, N>::new();
        let mut grid = [[None; 6]; 6];
        for step in 0..if cfg!(miri) { 20 } else { 2000 } {
            let rect = Rect::from([(); 2].map(|()| rng.usize(..5)..rng.usize(1..=6)));
            let cause = rng.bool().then_some(step / 4);
            match cause {
                Some(cause) => marks.mark(&rect.to_3d(), cause),
                None => marks.unmark(&rect.to_3d()),
            }
            rect.indices().for_each(|[y, x]| grid[y][x] = cause);
            for [y, x] in Rect::of_shape([6, 6]).indices() {
                let found = marks.first_cause(&Rect::from([y..y + 1, x..x + 1]).to_3d());
                assert!(
                    agree(found, grid[y][x]),
                    "step {step}: {found:?} at [{y}, {x}]"
                );
            }
        }
    }

    #[test]
    fn with_room_every_element_has_exactly_its_cause() {
        compare::<64>(|found, truth| found == truth);
    }

    #[test]
    fn a_full_list_loses_no_mark() {
        compare::<1>(|found, truth| found.is_some() || truth.is_none());
        compare::<3>(|found, truth| found.is_some() || truth.is_none());
    }

    #[test]
    fn tiles_with_one_cause_become_one_mark() {
        let mut marks = heapless::Vec::<Mark<u32>, 4>::new();
        for [y, x] in Rect::of_shape([20, 20]).indices() {
            marks.mark(&Rect::from([y..y + 1, x..x + 1]).to_3d(), 7);
        }
        assert_eq!(
            marks,
            [Mark {
                rect: Rect::of_shape([1, 20, 20]),
                cause: 7
            }]
        );
    }
}
