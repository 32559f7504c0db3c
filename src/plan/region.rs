//! Sets of elements.

use hairspring_core::Rect;

/// Whether two boxes that are not empty overlap. Most that do not differ in their rows.
#[inline(always)]
pub(super) fn meet(a: &Rect, b: &Rect) -> bool {
    let along = |axis: usize| a.start[axis] < b.end[axis] && b.start[axis] < a.end[axis];
    along(1) && along(2) && along(0)
}

/// Disjoint boxes, none empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Region(Vec<Rect>);

impl Region {
    #[inline]
    pub(crate) fn boxes(&self) -> &[Rect] {
        &self.0
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of its boxes covers `rect`. It may hold all of `rect` even so.
    #[inline]
    pub(crate) fn plainly_has(&self, rect: &Rect) -> bool {
        self.0.iter().any(|own| own.covers(rect))
    }

    /// Its parts that lie in a box that is not empty.
    #[inline]
    pub(crate) fn within(&self, rect: Rect) -> impl Iterator<Item = Rect> {
        self.0.iter().filter(move |own| meet(own, &rect)).map(move |own| own.intersection(&rect))
    }

    /// Becomes the part of `rect` that is not in `other`.
    pub(crate) fn become_rest(&mut self, rect: Rect, other: &Self) {
        self.0.clear();
        self.0.extend((!rect.is_empty()).then_some(rect));
        self.subtract(other);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        other.0.iter().for_each(|hole| self.remove(hole));
    }

    /// It is joined to the boxes that it makes a box with.
    #[inline]
    pub(crate) fn add(&mut self, rect: Rect) {
        if !self.plainly_has(&rect) && !rect.is_empty() {
            self.remove(&rect);
            self.join(rect);
        }
    }

    /// Adds a box that it has none of, and that is likely to go again as it came.
    #[inline]
    pub(crate) fn add_apart(&mut self, rect: Rect) {
        self.0.push(rect);
    }

    fn join(&mut self, mut rect: Rect) {
        while let Some(index) = self.0.iter().position(|own| own.adjoins(&rect)) {
            rect = rect.hull(&self.0.swap_remove(index));
        }
        self.0.push(rect);
    }

    /// For a hole that is not empty.
    #[inline]
    pub(crate) fn remove(&mut self, hole: &Rect) {
        for index in (0..self.0.len()).rev() {
            if meet(&self.0[index], hole) {
                self.cut(index, hole);
            }
        }
    }

    fn cut(&mut self, index: usize, hole: &Rect) {
        let old = self.0.swap_remove(index);
        old.each_without(hole, |piece| self.0.push(piece));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn a_region_holds_each_element_that_was_added_and_not_removed_once() {
        let mut rng = fastrand::Rng::with_seed(5);
        let (mut region, mut truth) = (Region::default(), BTreeSet::new());
        for _ in 0..2000 {
            let rect = Rect::from([(); 3].map(|()| rng.usize(..4)..rng.usize(1..6)));
            if rect.is_empty() {
                continue;
            }
            if rng.bool() {
                region.add(rect);
                truth.extend(rect.indices());
            } else {
                region.remove(&rect);
                rect.indices().for_each(|index| _ = truth.remove(&index));
            }
            let mut held: Vec<_> = region.boxes().iter().flat_map(Rect::indices).collect();
            held.sort_unstable();
            assert!(held.iter().eq(&truth));
        }
    }
}
