//! Keeping what a pooled block's last user left in it from a kernel's results.
//!
//! A kernel may leave part of a box that it overwrites unwritten, so a block is zeroed before its
//! first such use. That takes a launch, which is much of what a short request costs. So small blocks
//! of a size that keeps being asked for are zeroed several at a time, and shelved.

use super::{
    Action, Duty, Id, Origin, Planner, Touch, TrackId,
    emit::Draft,
    graph::{Kind, Memory},
    residence::Allocation,
};
use crate::{
    data::{ResourceRef, Use},
    device::{Fit, Lease, size_class},
};
use hairspring_core::{Mode, Rect, backend::Binding};
use std::mem;

/// The largest block that is shelved.
const MAX_SHELVED_BYTES: usize = 4 << 10;
/// The blocks that are zeroed in advance with one that is needed.
const STOCK: usize = 7;
/// The scrubs of a size that go by before it is stocked.
const SCRUBS_UNSTOCKED: usize = 3;

/// A device's zeroed blocks of one size.
#[derive(Default)]
pub(super) struct Shelf {
    device: usize,
    bytes: usize,
    scrubs: usize,
    blocks: Vec<Lease>,
    /// The instruction that zeroes the last of them.
    zeroed: Id,
    /// Whether a fault may have kept some from being zeroed.
    is_doubtful: bool,
}

impl Planner {
    /// Clears the block that a kernel is about to overwrite a box of, unless it is clean.
    #[inline]
    pub(super) fn scrub(
        &mut self,
        origin: Origin,
        device: usize,
        resource: ResourceRef,
        rect: Rect,
    ) {
        let memory = Memory::of(device);
        let holding = &mut self.key.open(&resource)[memory];
        let is_dirty = |it: &&mut Allocation| !it.is_clean && it.rect.covers(&rect);
        let Some(dirty) = holding.allocations.iter_mut().find(is_dirty) else {
            return;
        };
        dirty.is_clean = true;
        let whole = dirty.binding(dirty.rect);
        let mut stale = mem::take(&mut self.missing);
        stale.become_rest(whole.rect, &holding.valid);
        for &rect in stale.boxes() {
            let touch = Touch { used: Use { resource, rect, mode: Mode::Overwrite }, memory };
            self.zero(origin, device, Binding { rect, ..whole }, &[touch]);
        }
        if !stale.boxes().is_empty() {
            self.restock(origin, device, size_class(resource.bytes_in(&whole.rect), Fit::Roomy));
        }
        self.missing = stale;
    }

    /// A block of at least this many bytes that reads as zeros, if one is at hand.
    pub(super) fn take_zeroed(&mut self, device: usize, bytes: usize) -> Option<Lease> {
        let place = self.shelf(device, size_class(bytes, Fit::Roomy))?;
        let shelf = &mut self.shelves[place];
        let finished = self.tracks[TrackId::of(device, Duty::Compute).index()].finished;
        if finished < shelf.zeroed {
            return None;
        }
        if shelf.is_doubtful {
            shelf.blocks.clear();
        }
        shelf.blocks.pop()
    }

    /// For after a fault.
    pub(super) fn distrust_shelves(&mut self) {
        self.shelves.iter_mut().for_each(|shelf| shelf.is_doubtful = true);
    }

    fn shelf(&self, device: usize, bytes: usize) -> Option<usize> {
        self.shelves.iter().position(|shelf| (shelf.device, shelf.bytes) == (device, bytes))
    }

    fn restock(&mut self, origin: Origin, device: usize, bytes: usize) {
        if bytes > MAX_SHELVED_BYTES {
            return;
        }
        let place = self.shelf(device, bytes).unwrap_or_else(|| {
            self.shelves.push(Shelf { device, bytes, ..Shelf::default() });
            self.shelves.len() - 1
        });
        let shelf = &mut self.shelves[place];
        shelf.scrubs += 1;
        if shelf.scrubs <= SCRUBS_UNSTOCKED || !shelf.blocks.is_empty() {
            return;
        }
        shelf.is_doubtful = false;
        let words = [1, 1, bytes / size_of::<u32>()];
        let (rect, strides) =
            (Rect::of_shape(words), Binding::dense_strides(words, size_of::<u32>()));
        for _ in 0..STOCK {
            // Nothing needs them yet, so a device that is short of memory does without.
            let Ok(lease) = self.devices[device].lease(bytes, Fit::Roomy) else { return };
            self.zero(
                origin,
                device,
                Binding { block: lease.block, origin: [0; 3], strides, rect },
                &[],
            );
            let shelf = &mut self.shelves[place];
            shelf.blocks.push(lease);
            shelf.zeroed = self.last_id;
        }
    }

    fn zero(&mut self, origin: Origin, device: usize, to: Binding, touches: &[Touch]) {
        let draft = Draft::new(origin, TrackId::of(device, Duty::Compute), Action::Zero);
        self.emit_ordered(draft, (Kind::Zero, Memory::of(device), &to.rect), &[to], touches);
    }
}
