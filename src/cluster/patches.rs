//! Who wrote each box of a buffer last.

use crate::{data::BoxTree, kernel::Split};
use hairspring_core::Rect;
use std::ops::ControlFlow::{Break, Continue};

/// Who has written a box.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Holder {
    Everyone,
    Rank(usize),
    /// Each rank, its part in the chunk with its number.
    Spread(Split),
}

/// A box that not every rank has written.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    rect: Rect,
    holder: Holder,
}

impl Patch {
    /// The part that one rank has written.
    pub(super) fn of(&self, rank: usize) -> Option<Rect> {
        let part = match self.holder {
            Holder::Rank(holder) if holder == rank => self.rect,
            Holder::Spread(split) if rank < split.len() => {
                split.chunk(rank).intersection(&self.rect)
            }
            _ => return None,
        };
        (!part.is_empty()).then_some(part)
    }

    pub(super) fn holders(&self, rect: Rect, ranks: &mut Vec<usize>) {
        match self.holder {
            Holder::Rank(holder) if self.rect.overlaps(&rect) => ranks.push(holder),
            Holder::Spread(split) => ranks.extend(split.meeting(self.rect.intersection(&rect))),
            _ => {}
        }
    }
}

/// The patches of one buffer. They are disjoint, and the same on every rank.
#[derive(Default)]
pub(super) struct Patches(BoxTree<Holder>);

impl Patches {
    /// Lists those that meet a box, in the order of their corners.
    pub(super) fn list(&self, bounds: &Rect, list: &mut Vec<Patch>) {
        list.clear();
        self.0.search::<()>(bounds, |_, &rect, &holder| {
            list.push(Patch { rect, holder });
            Continue(())
        });
    }

    /// Notes that a box, which is not empty, has been written.
    pub(super) fn write(&mut self, mut rect: Rect, holder: Holder) {
        while let Some(place) = self.0.search(&rect, |place, _, _| Break(place)) {
            let (old, holder) = self.0.remove(place);
            old.each_without(&rect, |rest| _ = self.0.insert(rest, holder));
        }
        if let Holder::Rank(rank) = holder {
            while let Some(neighbour) = self.take_neighbour(&rect, rank) {
                rect = rect.hull(&neighbour);
            }
        }
        if !matches!(holder, Holder::Everyone) {
            self.0.insert(rect, holder);
        }
    }

    /// Removes a box that a rank has written, and that makes one box with `rect`.
    fn take_neighbour(&mut self, rect: &Rect, rank: usize) -> Option<Rect> {
        let place = self.0.search(&rect.with_rim(), |place, other, holder| match *holder {
            Holder::Rank(same) if same == rank && other.adjoins(rect) => Break(place),
            _ => Continue(()),
        })?;
        Some(self.0.remove(place).0)
    }
}
