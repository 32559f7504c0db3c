//! Sharing device memory with the application.

use super::Engine;
use crate::{
    data::{ResourceRef, Use},
    device::{Place, Refusal},
    plan::{Cut, Duty, Need, Operand, Origin, Portion, Stage, TrackId},
};
use hairspring_core::backend::{Binding, Block, Fault, Ticket};

/// Where a buffer lies on a device, from [`Queue::export`](crate::Queue::export). The backend turns
/// the two into its API's own handles.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Export {
    /// The elements.
    pub binding: Binding,
    /// What must finish before they are read. `None` if it has.
    pub ticket: Option<Ticket>,
}

/// An export that has had to plan its copies more often than this gives up.
const MAX_TRIES: usize = 2;

impl Engine {
    /// # Safety
    ///
    /// The block is that device's, holds all of the resource row by row, and is now ours to free.
    pub(crate) unsafe fn adopt(&mut self, device: usize, resource: &ResourceRef, block: Block) {
        self.meet_devices();
        // SAFETY: the caller's promise.
        let lease = unsafe { self.planner.devices[device].own(block) };
        self.planner.adopt(device, resource, lease);
    }

    /// Gets a box to a device. The inner error is what to wait for before asking again, with the
    /// same `tries`.
    pub(crate) fn export(
        &mut self,
        origin: Origin,
        device: u8,
        used: Use,
        tries: &mut usize,
    ) -> Result<Result<Export, Need>, Refusal> {
        let devices = self.devices(Place::Device(device))?;
        let (device, mut cut) = (devices.start, Cut::default());
        let operand = Operand { resource: used.resource, rect: used.rect, is_for_kernel: false };
        cut.add_share(device, Portion { chunk: used.rect, operands: [operand], uses: [used] });
        self.persist(origin, true, devices, &|visit| visit(used), |planner, _, fit| {
            planner.reserve_shares(origin, &cut, fit)
        })?;
        let copies = self.planner.tally.copies;
        let (binding, needs) = self.planner.lend(origin, &cut);
        *tries += usize::from(self.planner.tally.copies > copies);
        // A loss may be another device's, and that of this one ends the next try.
        if *tries > MAX_TRIES
            && let Some((_, fault)) = self.last_failed
            && fault != Fault::Lost
        {
            return Err(Refusal::of(&self.planner.devices[device], fault));
        }

        let (compute, mut last) = (TrackId::of(device, Duty::Compute), None);
        for need in needs {
            let stage = if need.track == compute { Stage::Issued } else { Stage::Finished };
            if !self.planner.has_reached(Need { stage, ..need }) {
                return Ok(Err(Need { stage, ..need }));
            }
            last = last.max((!self.planner.has_reached(need)).then_some(need.id));
        }
        Ok(Ok(Export {
            binding,
            ticket: last.and_then(|id| self.feeds[compute.index()].ticket_of(id)),
        }))
    }
}
