//! The boxes of a buffer that hold no valid data, because the task that wrote them failed.

use hairspring_core::Rect;

/// A box, and the failure that spoiled it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Mark<C> {
    rect: Rect,
    cause: C,
}

/// One buffer's marks. Causes are ordered: the least came first in the program.
///
/// A list that is full and may not grow never loses a mark. It marks more than it has to.
pub(crate) struct MarkList<C> {
    marks: Vec<Mark<C>>,
    pub(super) may_grow: bool,
}

impl<C> Default for MarkList<C> {
    fn default() -> Self {
        Self { marks: Vec::new(), may_grow: true }
    }
}

impl<C: Ord + Clone> MarkList<C> {
    pub(super) fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// Makes room for this many more, for a time when the list may not grow.
    pub(crate) fn reserve(&mut self, marks: usize) {
        self.marks.reserve_exact(marks);
    }

    /// Whether `more` marks can be added. An empty list always takes one.
    fn has_room(&self, more: usize) -> bool {
        self.may_grow || self.marks.len() + more <= self.marks.capacity().max(1)
    }

    /// The first failure that has spoiled any of `rect`.
    pub(crate) fn first_cause(&self, rect: &Rect) -> Option<C> {
        let causes = self.marks.iter().filter(|mark| mark.rect.overlaps(rect));
        causes.map(|mark| &mark.cause).min().cloned()
    }

    /// The marked parts of `rect`.
    pub(crate) fn within(&self, rect: Rect) -> impl Iterator<Item = (Rect, C)> {
        let marks = self.marks.iter().filter(move |mark| mark.rect.overlaps(&rect));
        marks.map(move |mark| (mark.rect.intersection(&rect), mark.cause.clone()))
    }

    /// Says that `rect` has been given valid data.
    pub(crate) fn unmark(&mut self, rect: &Rect) {
        for index in (0..self.marks.len()).rev() {
            let old = self.marks[index].rect;
            if old.overlaps(rect) && self.has_room(old.without(rect).count().saturating_sub(1)) {
                let Mark { cause, .. } = self.marks.swap_remove(index);
                for rect in old.without(rect) {
                    self.marks.push(Mark { rect, cause: cause.clone() });
                }
            }
        }
    }

    /// Says that `cause` has spoiled `rect`, whatever was there before.
    pub(crate) fn mark(&mut self, rect: &Rect, mut cause: C) {
        if rect.is_empty() {
            return;
        }
        self.unmark(rect);
        let mut rect = *rect;
        // A failure spreads tile by tile. Joining the tiles keeps the list short.
        while let Some(index) =
            self.marks.iter().position(|mark| mark.cause == cause && mark.rect.adjoins(&rect))
        {
            rect = rect.hull(&self.marks.swap_remove(index).rect);
        }
        if !self.has_room(1)
            && let Some(last) = self.marks.pop()
        {
            (rect, cause) = (rect.hull(&last.rect), cause.min(last.cause));
        }
        self.marks.push(Mark { rect, cause });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies random changes to a list and to a plain grid, and compares each element's cause.
    fn compare<const N: usize>(agree: fn(Option<u32>, Option<u32>) -> bool) {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut marks = MarkList::<u32> { marks: Vec::with_capacity(N), may_grow: false };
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
                assert!(agree(found, grid[y][x]), "step {step}: {found:?} at [{y}, {x}]");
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
        let mut marks = MarkList::default();
        for [y, x] in Rect::of_shape([20, 20]).indices() {
            marks.mark(&Rect::from([y..y + 1, x..x + 1]).to_3d(), 7);
        }
        assert_eq!(marks.marks, [Mark { rect: Rect::of_shape([1, 20, 20]), cause: 7 }]);
    }
}
