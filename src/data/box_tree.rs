//! Values that each have a box, and are found by the boxes that they meet.
//!
//! It is a treap whose nodes know the hull of all below them. The boxes' corners are in Z-order, so
//! a subtree's lie together along every axis, and a search passes by most. The nodes are in one
//! vector, and nothing allocates while that has room.

use hairspring_core::Rect;
use std::{hash::BuildHasher, ops::ControlFlow};

/// A value's place, for as long as it is in the tree.
pub(crate) type Place = usize;

#[derive(Clone, Debug)]
struct Node<V> {
    rect: Rect,
    hull: Rect,
    children: [Option<Place>; 2],
    /// `None` in a vacant node, whose first child is the next vacant one.
    value: Option<V>,
}

#[derive(Clone, Debug)]
pub(crate) struct BoxTree<V> {
    nodes: Vec<Node<V>>,
    root: Option<Place>,
    vacant: Option<Place>,
    len: usize,
}

impl<V> Default for BoxTree<V> {
    fn default() -> Self {
        Self { nodes: Vec::new(), root: None, vacant: None, len: 0 }
    }
}

/// A node's is above those of all below it. They are as good as random, so the tree is shallow.
fn priority(place: Place) -> u64 {
    let hash = rustc_hash::FxBuildHasher.hash_one(place);
    hash.wrapping_mul(hash.swap_bytes())
}

impl<V> BoxTree<V> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn capacity(&self) -> usize {
        self.nodes.capacity()
    }

    pub(crate) fn reserve(&mut self, more: usize) {
        self.nodes.reserve_exact(more);
    }

    pub(crate) fn clear(&mut self) {
        self.nodes.clear();
        (self.root, self.vacant, self.len) = (None, None, 0);
    }

    pub(crate) fn get(&self, place: Place) -> (&Rect, &V) {
        let Node { rect, value, .. } = &self.nodes[place];
        (rect, value.as_ref().expect("the place is a value's"))
    }

    pub(crate) fn value_mut(&mut self, place: Place) -> &mut V {
        self.nodes[place].value.as_mut().expect("the place is a value's")
    }

    /// The place of some value, if there is any.
    pub(crate) fn any(&self) -> Option<Place> {
        self.root
    }

    /// Visits the values whose boxes meet `rect`, until `visit` breaks.
    pub(crate) fn search<'a, B>(
        &'a self,
        rect: &Rect,
        mut visit: impl FnMut(Place, &Rect, &'a V) -> ControlFlow<B>,
    ) -> Option<B> {
        self.search_from(self.root, rect, &mut visit).break_value()
    }

    fn search_from<'a, B>(
        &'a self,
        top: Option<Place>,
        rect: &Rect,
        visit: &mut impl FnMut(Place, &Rect, &'a V) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let Some(top) = top.filter(|&top| self.nodes[top].hull.overlaps(rect)) else {
            return ControlFlow::Continue(());
        };
        let node = &self.nodes[top];
        self.search_from(node.children[0], rect, visit)?;
        if let Some(value) = node.value.as_ref().filter(|_| node.rect.overlaps(rect)) {
            visit(top, &node.rect, value)?;
        }
        self.search_from(node.children[1], rect, visit)
    }

    pub(crate) fn insert(&mut self, rect: Rect, value: V) -> Place {
        let node = Node { rect, hull: rect, children: [None; 2], value: Some(value) };
        let place = self.vacant.unwrap_or(self.nodes.len());
        match self.nodes.get_mut(place) {
            Some(vacant) => self.vacant = std::mem::replace(vacant, node).children[0],
            None => self.nodes.push(node),
        }
        let (mut parent, mut top) = (None, self.root);
        while let Some(above) = top.filter(|&top| priority(top) > priority(place)) {
            let side = self.side(above, place);
            let node = &mut self.nodes[above];
            node.hull = node.hull.hull(&rect);
            (parent, top) = (Some((above, side)), node.children[side]);
        }
        let [before, after] = self.split(top, place);
        self.nodes[place].children[0] = before;
        let new = self.adopt(place, 1, after);
        match parent {
            Some((above, side)) => self.nodes[above].children[side] = new,
            None => self.root = new,
        }
        self.len += 1;
        place
    }

    pub(crate) fn remove(&mut self, place: Place) -> (Rect, V) {
        (self.root, self.len) = (self.without(self.root, place), self.len - 1);
        let node = &mut self.nodes[place];
        node.children[0] = self.vacant.replace(place);
        (node.rect, node.value.take().expect("the place is a value's"))
    }

    /// The tree below `top`, less one of its nodes.
    fn without(&mut self, top: Option<Place>, place: Place) -> Option<Place> {
        let top = top.expect("the place is a value's");
        let children @ [before, after] = self.nodes[top].children;
        if top == place {
            return self.join(before, after);
        }
        let side = self.side(top, place);
        let rest = self.without(children[side], place);
        self.adopt(top, side, rest)
    }

    /// Zero if the node at `place` comes before the one at `top`, and one if it comes after.
    #[inline]
    fn side(&self, top: Place, place: Place) -> usize {
        let [own, other] = [top, place].map(|it| &self.nodes[it].rect.start);
        // The axis with the highest bit that differs decides.
        let alike = |axis: usize| (own[axis] ^ other[axis]).leading_zeros();
        let axis =
            [1, 2].into_iter().fold(0, |best, it| if alike(it) < alike(best) { it } else { best });
        usize::from((own[axis], top) < (other[axis], place))
    }

    /// The nodes below `top` that come before the one at `place`, and those that come after it.
    fn split(&mut self, top: Option<Place>, place: Place) -> [Option<Place>; 2] {
        let Some(top) = top else { return [None; 2] };
        let side = self.side(top, place);
        let mut parts = self.split(self.nodes[top].children[side], place);
        parts[1 - side] = self.adopt(top, side, parts[1 - side]);
        parts
    }

    /// One tree of two, of which all the first comes before all the second.
    fn join(&mut self, first: Option<Place>, second: Option<Place>) -> Option<Place> {
        let (Some(left), Some(right)) = (first, second) else { return first.or(second) };
        if priority(left) > priority(right) {
            let rest = self.join(self.nodes[left].children[1], second);
            self.adopt(left, 1, rest)
        } else {
            let rest = self.join(first, self.nodes[right].children[0]);
            self.adopt(right, 0, rest)
        }
    }

    /// Gives a node another child, and returns the node.
    fn adopt(&mut self, parent: Place, side: usize, child: Option<Place>) -> Option<Place> {
        self.nodes[parent].children[side] = child;
        let Node { rect, children, .. } = self.nodes[parent];
        let below = children.into_iter().flatten().map(|child| &self.nodes[child].hull);
        self.nodes[parent].hull = below.fold(rect, |hull, more| hull.hull(more));
        Some(parent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_that_come_in_order_make_a_shallow_tree() {
        fn depth(tree: &BoxTree<()>, top: Option<Place>) -> usize {
            let below = |top: Place| tree.nodes[top].children.map(|child| depth(tree, child));
            top.map(below).map_or(0, |[left, right]| 1 + left.max(right))
        }
        let mut tree = BoxTree::default();
        (0..4096).for_each(|index| _ = tree.insert(Rect::from(index..index + 1).to_3d(), ()));
        assert!(depth(&tree, tree.root) < 40, "{}", depth(&tree, tree.root));
    }
}
