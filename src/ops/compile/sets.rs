//! What is left of a block's `set`s so far, found by the boxes that they meet.

use super::dataflow::Output;
use crate::data::{BoxTree, Place};
use hairspring_core::Rect;
use std::ops::ControlFlow::Continue;

/// No two overlap, and none is empty.
pub(super) struct Sets {
    /// Oldest first, with gaps for those that have been cut up or covered.
    list: Vec<Option<Output>>,
    /// For each slot, the positions of its own in the list.
    trees: Vec<BoxTree<usize>>,
}

impl Sets {
    pub fn new(slots: usize) -> Self {
        Self { list: Vec::new(), trees: vec![BoxTree::default(); slots] }
    }

    /// Their parts in a box of a slot, oldest first.
    pub fn within(&self, slot: usize, rect: Rect) -> Vec<Output> {
        let met = self.meeting(slot, &rect).into_iter().filter_map(|(at, _)| self.list[at]);
        met.map(|set| set.part(set.rect.intersection(&rect))).collect()
    }

    /// Adds one, and cuts its box out of the earlier ones.
    pub fn add(&mut self, new: Output) {
        for (position, place) in self.meeting(new.slot, &new.rect) {
            self.trees[new.slot].remove(place);
            let old = self.list[position].take().expect("a tree has none of the gaps");
            old.rect.without(&new.rect).for_each(|rect| self.push(old.part(rect)));
        }
        if !new.rect.is_empty() {
            self.push(new);
        }
    }

    /// Oldest first.
    pub fn into_outputs(self) -> Vec<Output> {
        self.list.into_iter().flatten().collect()
    }

    fn push(&mut self, set: Output) {
        self.trees[set.slot].insert(set.rect, self.list.len());
        self.list.push(Some(set));
    }

    /// Where those that meet a box are in the list and in their tree, oldest first.
    fn meeting(&self, slot: usize, rect: &Rect) -> Vec<(usize, Place)> {
        let mut met = Vec::new();
        self.trees[slot].search(rect, |place, _, &position| {
            met.push((position, place));
            Continue::<()>(())
        });
        met.sort_unstable();
        met
    }
}
