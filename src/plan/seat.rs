//! The short way for a task whose data is all in place, as it is in a loop on one device.

use super::{
    Cut, Operand, Planner,
    graph::Memory,
    region::{covers, meet},
};
use crate::data::Use;
use hairspring_core::{Rect, backend::Binding};

/// What a device can do with a buffer with nothing allocated, copied or struck out. It is dropped
/// whenever the buffer's residence is opened, and so cannot be out of date.
pub(super) struct Seat {
    pub(super) device: usize,
    /// All of one of its blocks.
    block: Binding,
    has_whole_rows: bool,
    readable: Rect,
    /// No other memory has any of this.
    writable: Rect,
}

impl Planner {
    /// Adds the bindings of a cut with one launch, if that is all that it needs.
    #[inline]
    pub(super) fn bind_seated(
        &self,
        device: usize,
        cut: &Cut,
        bindings: &mut Vec<Binding>,
    ) -> Option<()> {
        for Use { resource, rect, mode } in &cut.uses {
            if !resource.is_frozen() {
                let seat = self.key.seat(resource, device)?;
                covers(if mode.writes() { &seat.writable } else { &seat.readable }, rect)
                    .then_some(())?;
            }
        }
        let limit = if cut.has_kernels {
            self.devices[device].driver().binding_limit()
        } else {
            usize::MAX
        };
        for operand @ Operand { resource, rect, is_for_kernel } in &cut.operands {
            (resource.size() <= limit).then_some(())?;
            // Each is pushed as it is made: merging the two, or wrapping one, stalls on a copy.
            if resource.is_frozen() {
                bindings.push(self.replica(device, resource, &operand.footprint())?.binding(*rect));
            } else {
                let Seat { block, has_whole_rows, .. } = self.key.seat(resource, device)?;
                (covers(&block.rect, rect) && (*is_for_kernel || *has_whole_rows)).then_some(())?;
                bindings.push_mut(*block).rect = *rect;
            }
        }
        Some(())
    }

    /// Gives a buffer a seat round a use that has just been planned.
    pub(super) fn seat(&mut self, device: usize, &Use { resource, rect, .. }: &Use) {
        if resource.is_frozen() || rect.is_empty() {
            return;
        }
        let (memory, residence) = (Memory::of(device), self.key.open(&resource));
        let Some(block) = residence[memory].covering(&rect).map(|it| it.binding(it.rect)) else {
            return;
        };
        let valid = residence[memory].valid.boxes().iter().find(|valid| valid.covers(&rect));
        let readable = valid.map_or(rect, |valid| valid.intersection(&block.rect));
        let others = residence.memories().filter(|&other| other != memory);
        let elsewhere = others.flat_map(|other| residence[other].valid.boxes());
        let is_only_here = |rect: &Rect| !elsewhere.clone().any(|other| meet(other, rect));
        let writable = [readable, residence.last_written].into_iter().find(is_only_here);
        let rows = Operand { resource, rect: block.rect, is_for_kernel: false }.footprint();
        let (has_whole_rows, writable) =
            (rows == block.rect, writable.unwrap_or(Rect::of_shape([0; 3])));
        residence.seat = Some(Seat { device, block, has_whole_rows, readable, writable });
    }
}
