//! The boxes of a buffer that hold no valid data, because the task that wrote them failed.

use super::box_tree::{BoxTree, Place};
use hairspring_core::Rect;
use std::ops::ControlFlow::{Break, Continue};

/// One buffer's marks: boxes, each with the failure that spoiled it. Causes are ordered: the least
/// came first in the program.
///
/// A list that is full and may not grow never loses a mark. It marks more than it has to.
pub(crate) struct MarkList<C> {
    marks: BoxTree<C>,
    /// The mark with the first cause of all, if that is known. A box that meets it need not look further.
    first: Option<Place>,
    pub(super) may_grow: bool,
}

impl<C> Default for MarkList<C> {
    fn default() -> Self {
        Self { marks: BoxTree::default(), first: None, may_grow: true }
    }
}

impl<C: Ord + Clone> MarkList<C> {
    pub(super) fn is_empty(&self) -> bool {
        self.marks.len() == 0
    }

    /// Makes room for this many more, for a time when the list may not grow.
    pub(crate) fn reserve(&mut self, marks: usize) {
        self.marks.reserve(marks);
    }

    /// Whether `more` marks can be added. An empty list always takes one.
    fn has_room(&self, more: usize) -> bool {
        self.may_grow || self.marks.len() + more <= self.marks.capacity().max(1)
    }

    /// The first failure that has spoiled any of `rect`.
    pub(crate) fn first_cause(&mut self, rect: &Rect) -> Option<C> {
        if let Some((marked, cause)) = self.first.map(|place| self.marks.get(place))
            && marked.overlaps(rect)
        {
            return Some(cause.clone());
        }
        let (mut first, mut met) = (None::<(&C, Place)>, 0);
        self.marks.search::<()>(rect, |place, _, cause| {
            first = first.filter(|first| first.0 <= cause).or(Some((cause, place)));
            met += 1;
            Continue(())
        });
        let (cause, place) = first?;
        if met == self.marks.len() {
            self.first = Some(place);
        }
        Some(cause.clone())
    }

    fn insert(&mut self, rect: Rect, cause: C) {
        self.first.take_if(|first| cause < *self.marks.get(*first).1);
        self.marks.insert(rect, cause);
    }

    fn remove(&mut self, place: Place) -> (Rect, C) {
        self.first.take_if(|first| *first == place);
        self.marks.remove(place)
    }

    /// The marked parts of `rect`.
    pub(crate) fn within(&self, rect: Rect) -> Vec<(Rect, C)> {
        let mut parts = Vec::new();
        self.marks.search::<()>(&rect, |_, marked, cause| {
            parts.push((marked.intersection(&rect), cause.clone()));
            Continue(())
        });
        parts
    }

    /// Says that `rect` has been given valid data.
    pub(crate) fn unmark(&mut self, rect: &Rect) {
        while let Some(place) = self.marks.search(rect, |place, old, _| {
            let more = old.without(rect).count().saturating_sub(1);
            if self.has_room(more) { Break(place) } else { Continue(()) }
        }) {
            let (old, cause) = self.remove(place);
            old.each_without(rect, |rest| self.insert(rest, cause.clone()));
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
        while let Some(place) = self.marks.search(&rect.with_rim(), |place, old, its_cause| {
            if *its_cause == cause && old.adjoins(&rect) { Break(place) } else { Continue(()) }
        }) {
            rect = rect.hull(&self.remove(place).0);
        }
        if let Some(place) = self.marks.any().filter(|_| !self.has_room(1)) {
            let (other, its_cause) = self.remove(place);
            (rect, cause) = (rect.hull(&other), cause.min(its_cause));
        }
        self.insert(rect, cause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies random changes to a list and to a plain grid, and compares each element's cause.
    fn compare<const N: usize>(agree: fn(Option<u32>, Option<u32>) -> bool) {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut marks = MarkList::<u32> { may_grow: false, ..MarkList::default() };
        marks.reserve(N);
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
            let first = grid.as_flattened().iter().flatten().min().copied();
            assert!(agree(marks.first_cause(&Rect::of_shape([1, 6, 6])), first), "step {step}");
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
        assert_eq!(marks.within(Rect::of_shape([99; 3])), [(Rect::of_shape([1, 20, 20]), 7)]);
    }
}
