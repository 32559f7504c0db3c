//! The reductions of a kernel that is split: each share has a result of its own, and the host combines them.

use super::{
    Action, Cut, Operand, Origin, Planner, Snag, Touch, TrackId,
    emit::Draft,
    graph::{Kind, Memory},
};
use crate::{
    data::{Resource, ResourceRef, Use},
    device::Refusal,
};
use hairspring_core::{
    Mode, Rect,
    backend::{Element, Fault},
};
use std::{mem, sync::Arc};

/// A buffer for partial results.
pub(super) struct Partials {
    /// Which of a kernel's accumulations it is for, its element and its length.
    key: (usize, Element, usize),
    buffer: Arc<Resource>,
}

impl Planner {
    /// Has each share accumulate into a row of partial results. Returns the true results.
    pub(super) fn divert(&mut self, cut: &mut Cut) -> Result<Vec<Use>, Snag> {
        let mut results = mem::take(&mut self.results);
        for (ordinal, &(place, _)) in cut.accumulations.iter().enumerate() {
            let result = cut.uses[cut.shares[0].uses.start + place];
            let len = result.rect.len();
            let resource =
                self.partials(ordinal, result.resource.element(), cut.shares.len() * len)?;
            for (row, share) in cut.shares.iter().enumerate() {
                let rect = Rect::from(row * len..(row + 1) * len).to_3d();
                cut.uses[share.uses.start + place] = Use { resource, rect, mode: Mode::Overwrite };
                cut.operands[share.operands.start + place] =
                    Operand { resource, rect, is_for_kernel: true };
            }
            results.push(result);
        }
        Ok(results)
    }

    /// A buffer with room for the partial results of a kernel's first, second or later accumulation.
    fn partials(
        &mut self,
        ordinal: usize,
        element: Element,
        len: usize,
    ) -> Result<ResourceRef, Snag> {
        // They are kept for good, so there must be few lengths.
        let len = len.next_power_of_two();
        let key = (ordinal, element, len);
        let found = match self.partials.iter().position(|partials| partials.key == key) {
            Some(found) => &self.partials[found],
            None => {
                let made = Resource::temporary(element, len);
                let buffer = made.map_err(|error| Refusal::new(Fault::OutOfMemory, error))?;
                self.partials.push_mut(Partials { key, buffer })
            }
        };
        // SAFETY: the planner keeps it for as long as it has tracks.
        Ok(unsafe { ResourceRef::new(&found.buffer) })
    }

    /// Combines the partial results on the host, in the order of the shares.
    pub(super) fn reduce(&mut self, origin: Origin, cut: &Cut, mut results: Vec<Use>) {
        for (result, &(place, operator)) in results.drain(..).zip(&cut.accumulations) {
            let resource = cut.uses[cut.shares[0].uses.start + place].resource;
            let rows = Rect::from(0..cut.shares.len() * result.rect.len()).to_3d();
            let partials = Use { resource, rect: rows, mode: Mode::Read };
            self.residence(&result.resource);
            for used in [partials, result].into_iter().filter(|used| used.mode.reads()) {
                self.fetch(origin, Memory::Host, used.resource, used.rect);
            }
            let (element, keeps_old) = (resource.element(), result.mode.reads());
            let draft =
                Draft::new(origin, TrackId::HOST, Action::Reduce { element, operator, keeps_old });
            let bindings = [partials, result].map(|used| used.resource.binding(used.rect));
            let touches = [partials, result].map(|used| Touch { used, memory: Memory::Host });
            self.emit_ordered(
                draft,
                (Kind::Reduce, Memory::Host, &result.rect),
                &bindings,
                &touches,
            );
            self.residence(&result.resource).write(Memory::Host, result.rect);
        }
        self.results = results;
    }
}
