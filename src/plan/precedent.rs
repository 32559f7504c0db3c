//! The short way for a split kernel in a loop: the copies that it needed the last time that its
//! buffers lay just as they do now.

use super::{Cut, Origin, Planner, graph::Memory, residence::End};
use crate::data::{ResourceRef, Use};
use hairspring_core::Rect;

/// The most that are kept. A loop of more split kernels than this takes the long way.
const KEPT: usize = 8;

/// The oldest first.
#[derive(Default)]
pub(super) struct Precedents {
    kept: Vec<Precedent>,
    /// The one that is being taken down.
    pub(super) open: Option<Precedent>,
}

#[derive(Default)]
pub(super) struct Precedent {
    /// The device of each share.
    devices: Vec<usize>,
    /// Their buffers may have gone. No pointer is followed until `before` has shown that they have not.
    uses: Vec<Use>,
    before: Layout,
    pub(super) copies: Vec<Transfer>,
    after: Layout,
}

/// A copy between two memories. One that `is_apart` keeps clear of the kernels' track.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) resource: ResourceRef,
    pub(super) from: (Memory, End),
    pub(super) to: (Memory, End),
    pub(super) is_apart: bool,
}

/// How the buffers of a cut lie.
#[derive(Default)]
struct Layout {
    /// The id of each and, unless it is frozen, the generation of its blocks.
    buffers: Vec<(u64, Option<u64>)>,
    /// For each memory of each that is not frozen, the number of its valid boxes.
    counts: Vec<usize>,
    boxes: Vec<Rect>,
}

impl Cut {
    fn uses_of_shares(&self) -> impl Iterator<Item = &Use> {
        self.shares.iter().flat_map(|share| &self.uses[share.uses.clone()])
    }

    fn devices(&self) -> impl Iterator<Item = usize> {
        self.shares.iter().map(|share| share.device)
    }

    /// Every share of a kernel has the same.
    fn buffers(&self) -> impl Iterator<Item = ResourceRef> {
        self.uses[self.shares[0].uses.clone()].iter().map(|used| used.resource)
    }
}

impl Planner {
    /// Plans a cut's copies and notes its writes, if there is a precedent for that.
    pub(super) fn follow_precedent(&mut self, origin: Origin, cut: &Cut) -> bool {
        let kept = std::mem::take(&mut self.precedents.kept);
        let found = kept.iter().rev().find(|it| {
            it.uses.iter().eq(cut.uses_of_shares())
                && it.devices.iter().copied().eq(cut.devices())
                && self.lie_as(cut, &it.before)
        });
        if let Some(Precedent { copies, after, .. }) = found {
            copies.iter().for_each(|transfer| self.copy(origin, transfer));
            let (mut counts, mut boxes) = (after.counts.iter(), &*after.boxes);
            for resource in cut.buffers().filter(|it| !it.is_frozen()) {
                for (holding, &count) in
                    self.key.open(&resource).holdings.iter_mut().zip(&mut counts)
                {
                    holding.valid.assign(boxes.split_off(..count).expect("they were counted"));
                }
            }
        }
        let is_found = found.is_some();
        self.precedents.kept = kept;
        is_found
    }

    fn lie_as(&mut self, cut: &Cut, layout: &Layout) -> bool {
        let (mut counts, mut boxes) = (layout.counts.iter(), &*layout.boxes);
        cut.buffers().zip(&layout.buffers).all(|(resource, &(id, generation))| {
            if resource.id() != id || resource.is_frozen() {
                return resource.id() == id && generation.is_none();
            }
            let residence = self.key.open(&resource);
            generation == Some(residence.generation)
                && residence.holdings.iter().zip(&mut counts).all(|(holding, &count)| {
                    let (then, now) =
                        (boxes.split_off(..count).unwrap_or_default(), holding.valid.boxes());
                    now.len() == count
                        && (now == then || now.iter().all(|rect| then.contains(rect)))
                })
        })
    }

    fn note_layout(&mut self, cut: &Cut, Layout { buffers, counts, boxes }: &mut Layout) {
        buffers.clear();
        counts.clear();
        boxes.clear();
        for resource in cut.buffers() {
            let residence = (!resource.is_frozen()).then(|| self.residence(&resource));
            buffers.push((resource.id(), residence.as_ref().map(|it| it.generation)));
            for holding in residence.into_iter().flat_map(|it| &it.holdings) {
                counts.push(holding.valid.boxes().len());
                boxes.extend_from_slice(holding.valid.boxes());
            }
        }
    }

    /// Takes down what `plan` does for a cut that has been reserved, unless its buffers lie in many
    /// pieces.
    pub(super) fn set_precedent(&mut self, cut: &Cut, plan: impl FnOnce(&mut Self)) {
        let is_simple = |it: ResourceRef| {
            it.is_frozen() || self.residence(&it).holdings.iter().all(|it| it.valid.is_simple())
        };
        if !cut.buffers().all(is_simple) {
            return plan(self);
        }
        let kept = &mut self.precedents.kept;
        let mut new = if kept.len() == KEPT { kept.remove(0) } else { Precedent::default() };
        new.devices.clear();
        new.devices.extend(cut.devices());
        new.uses.clear();
        new.uses.extend(cut.uses_of_shares());
        new.copies.clear();
        self.note_layout(cut, &mut new.before);
        self.precedents.open = Some(new);
        plan(self);
        let mut new = self.precedents.open.take().expect("only this closes it");
        self.note_layout(cut, &mut new.after);
        self.precedents.kept.push(new);
    }
}
