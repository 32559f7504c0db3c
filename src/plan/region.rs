//! Sets of elements.

use crate::data::{BoxTree, Place};
use hairspring_core::Rect;
use std::ops::ControlFlow::{Break, Continue};

/// Whether two boxes that are not empty overlap. Most that do not differ in their rows.
#[inline(always)]
pub(super) fn meet(a: &Rect, b: &Rect) -> bool {
    let along = |axis: usize| a.start[axis] < b.end[axis] && b.start[axis] < a.end[axis];
    along(1) && along(2) && along(0)
}

/// As [`Rect::covers`], but quicker to say no.
#[inline(always)]
pub(super) fn covers(outer: &Rect, inner: &Rect) -> bool {
    let along =
        |axis: usize| outer.start[axis] <= inner.start[axis] && inner.end[axis] <= outer.end[axis];
    along(1) && along(2) && along(0)
}

/// As `==`, which calls `memcmp`.
#[inline(always)]
pub(super) fn is_same(a: &Rect, b: &Rect) -> bool {
    let difference = |axis: usize| (a.start[axis] ^ b.start[axis]) | (a.end[axis] ^ b.end[axis]);
    difference(0) | difference(1) | difference(2) == 0
}

/// With more boxes than this, a region has an index, until it is down to a quarter as many.
const FEW: usize = 32;

/// Disjoint boxes, none empty.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    boxes: Vec<Rect>,
    /// Covers them all, and perhaps much else.
    bounds: Rect,
    /// For each box, its place in `tree`. It is empty if there is no index.
    places: Vec<Place>,
    /// The position of each box.
    tree: BoxTree<usize>,
}

/// The bounds of nothing, which change no hull.
const NOWHERE: Rect = Rect { start: [usize::MAX; 3], end: [0; 3] };

const EVERYWHERE: Rect = Rect::of_shape([usize::MAX; 3]);

impl Default for Region {
    fn default() -> Self {
        Self { boxes: Vec::new(), bounds: NOWHERE, places: Vec::new(), tree: BoxTree::default() }
    }
}

impl Region {
    #[inline]
    pub(crate) fn boxes(&self) -> &[Rect] {
        &self.boxes
    }

    /// Whether a look at each of its boxes is quick.
    #[inline]
    pub(super) fn is_simple(&self) -> bool {
        self.places.is_empty()
    }

    /// If not, it has none of the box.
    #[inline]
    pub(crate) fn may_meet(&self, rect: &Rect) -> bool {
        meet(&self.bounds, rect)
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.boxes.clear();
        self.bounds = NOWHERE;
        self.drop_index();
    }

    /// The position of a box that meets `rect` and is `wanted`.
    #[inline]
    fn position(&self, rect: &Rect, mut wanted: impl FnMut(&Rect) -> bool) -> Option<usize> {
        if self.is_simple() {
            self.boxes.iter().position(|own| meet(own, rect) && wanted(own))
        } else {
            self.search(rect, &mut wanted)
        }
    }

    #[inline(never)]
    fn search(&self, rect: &Rect, wanted: &mut dyn FnMut(&Rect) -> bool) -> Option<usize> {
        self.tree.search(rect, |_, own, &at| if wanted(own) { Break(at) } else { Continue(()) })
    }

    /// One of its boxes that meets a box that is not empty.
    #[inline]
    pub(crate) fn meeting(&self, rect: &Rect) -> Option<&Rect> {
        self.position(rect, |_| true).map(|position| &self.boxes[position])
    }

    /// The box of its own that covers `rect`. It may hold all of `rect` even with none.
    #[inline]
    pub(super) fn covering(&self, rect: &Rect) -> Option<&Rect> {
        // They are disjoint, so no other can meet it.
        self.meeting(rect).filter(|own| covers(own, rect))
    }

    /// Visits its parts that lie in a box that is not empty.
    #[inline]
    pub(super) fn each_within(&self, rect: &Rect, mut visit: impl FnMut(Rect)) {
        self.position(rect, |own| {
            visit(own.intersection(rect));
            false
        });
    }

    /// Becomes the part of `rect` that is not in `other`.
    pub(crate) fn become_rest(&mut self, rect: Rect, other: &Self) {
        self.clear();
        if !rect.is_empty() {
            self.add_apart(rect);
            self.subtract(other);
        }
    }

    /// Takes the boxes that it once had.
    #[inline]
    pub(crate) fn assign(&mut self, boxes: &[Rect]) {
        self.clear();
        self.boxes.extend_from_slice(boxes);
        self.bounds = EVERYWHERE;
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        other.each_within(&{ self.bounds }, |hole| self.remove(&hole));
    }

    /// It is joined to the boxes that it makes a box with.
    #[inline]
    pub(crate) fn add(&mut self, rect: Rect) {
        if rect.is_empty() {
            return;
        }
        match self.meeting(&rect) {
            Some(own) if covers(own, &rect) || self.straddles(&rect) => return,
            Some(_) => self.remove(&rect),
            None => {}
        }
        self.join(rect);
    }

    /// Whether it has all of a box, in boxes that cutting that out would break up.
    fn straddles(&self, rect: &Rect) -> bool {
        let (mut held, mut sticks_out) = (0, false);
        self.position(rect, |own| {
            held += own.intersection(rect).len();
            sticks_out |= !covers(rect, own);
            false
        });
        sticks_out && held == rect.len()
    }

    /// Adds a box that it has none of, and that is likely to go again as it came.
    #[inline]
    pub(crate) fn add_apart(&mut self, rect: Rect) {
        self.bounds = self.bounds.hull(&rect);
        self.push(rect);
    }

    fn join(&mut self, mut rect: Rect) {
        while let Some(position) = self.position(&rect.with_rim(), |own| own.adjoins(&rect)) {
            rect = rect.hull(&self.take(position));
        }
        self.add_apart(rect);
    }

    /// For a hole that is not empty.
    #[inline]
    pub(crate) fn remove(&mut self, hole: &Rect) {
        if !self.may_meet(hole) {
            return;
        }
        while let Some(position) = self.position(hole, |_| true) {
            let old = self.take(position);
            if !covers(hole, &old) {
                old.each_without(hole, |piece| self.push(piece));
            }
            // Then no other box can meet it.
            if covers(&old, hole) {
                return;
            }
        }
    }

    #[inline]
    fn push(&mut self, rect: Rect) {
        self.boxes.push(rect);
        if !self.is_simple() || self.boxes.len() > FEW {
            self.extend_index();
        }
    }

    #[inline]
    fn take(&mut self, position: usize) -> Rect {
        if !self.is_simple() {
            self.unindex(position);
        }
        self.boxes.swap_remove(position)
    }

    #[inline(never)]
    fn extend_index(&mut self) {
        for position in self.places.len()..self.boxes.len() {
            self.places.push(self.tree.insert(self.boxes[position], position));
        }
    }

    #[inline(never)]
    fn unindex(&mut self, position: usize) {
        self.tree.remove(self.places.swap_remove(position));
        if self.places.len() <= FEW / 4 {
            self.drop_index();
        } else if let Some(&moved) = self.places.get(position) {
            *self.tree.value_mut(moved) = position;
        }
    }

    #[inline]
    fn drop_index(&mut self) {
        if !self.is_simple() {
            self.places.clear();
            self.tree.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn adding_what_it_has_never_breaks_it_up() {
        let (mut rng, mut region) = (fastrand::Rng::with_seed(5), Region::default());
        region.add([0..1, 0..50, 0..90].into());
        region.add([0..1, 50..90, 0..80].into());
        for _ in 0..100 {
            let [row, column] = [(); 2].map(|()| rng.usize(..60));
            region.add([0..1, row..row + 20, column..column + 20].into());
        }
        assert_eq!(region.boxes().len(), 2);
    }

    #[test]
    fn a_region_holds_each_element_that_was_added_and_not_removed_once() {
        let mut rng = fastrand::Rng::with_seed(5);
        let (mut region, mut truth) = (Region::default(), BTreeSet::new());
        let mut indexed = 0;
        for _ in 0..3000 {
            // A large box now and then takes it back to having no index.
            let most = if rng.u8(..100) == 0 { 40 } else { 4 };
            let range = |len: usize| {
                let (middle, size) = (rng.usize(..len), rng.usize(1..most));
                middle.saturating_sub(size / 2)..len.min(middle + size.div_ceil(2))
            };
            let rect = Rect::from([3, 8, 12].map(range));
            indexed += usize::from(!region.is_simple());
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
        assert!((300..2700).contains(&indexed), "it had an index {indexed} times");
    }
}
