//! Showing the application where a buffer lies, and keeping that true for as long as it was promised.
//!
//! An export lasts until a later task is given the buffer. Until then the buffer may still have to
//! leave the block, for another export or for an earlier task that is planned late. The block is then
//! *withheld* from the pool, and the box stays in it as it was.

use super::{Cut, Need, Origin, Planner, Remains, graph::Memory, order::is_tracked};
use crate::{data::Use, failure::Each};
use hairspring_core::backend::Binding;
use std::mem;

impl Planner {
    /// Plans to have a box on a device, and returns where, and what has yet to write it there.
    pub(crate) fn lend(&mut self, origin: Origin, cut: &Cut) -> (Binding, Vec<Need>) {
        let (device, used) = (cut.shares[0].device, &cut.uses[0]);
        self.supply(origin, cut);
        if is_tracked(used) {
            // Done later, this could clear a box that has been gathered on the host meanwhile.
            self.scrub(origin, device, used.resource, used.rect);
            self.precede(Memory::of(device), used, None);
            self.has_exported = true;
            let residence = self.key.open(&used.resource);
            residence.exported_at = Some(origin.seq);
            for allocation in &mut residence[Memory::of(device)].allocations {
                allocation.is_exported |= allocation.rect.covers(&used.rect);
            }
        }
        let needs = self.needs.latest.clone();
        self.needs.clear();
        (self.bind(device, &cut.operands[0]), needs)
    }

    /// Ends the exports of a task's buffers, and says whether any is left, being later than the task.
    #[inline]
    pub(crate) fn end_exports(&mut self, origin: Origin, uses: Each<'_>) -> bool {
        let mut is_any_left = false;
        if self.has_exported {
            uses(&mut |used| is_any_left |= self.end_export(origin, used));
        }
        is_any_left
    }

    #[cold]
    fn end_export(&mut self, origin: Origin, Use { resource, .. }: Use) -> bool {
        if !resource.may_be_abroad() {
            return false;
        }
        let residence = self.key.open(&resource);
        if residence.exported_at.take_if(|&mut export| !origin.seq.is_before(export)).is_none() {
            return residence.exported_at.is_some();
        }
        let allocations = residence.holdings.iter_mut().flat_map(|it| &mut it.allocations);
        allocations.for_each(|allocation| allocation.is_exported = false);
        for lease in mem::take(&mut residence.withheld) {
            self.emit_last(origin, Remains::Block(lease));
        }
        false
    }
}
