//! Host memory that a device can reach, dealt out to one track's transfers in their order.

use crate::{
    device::{Device, Lease},
    plan::{Duty, Id, SMALL_COPY, STAGED_PIECE},
};
use hairspring_core::{
    Rect,
    backend::{Binding, Fault},
};
use std::collections::VecDeque;

/// The most slabs that a track holds. Further transfers wait for earlier ones to finish.
const MAX_SLABS: usize = 8;
/// Each transfer starts at a multiple of this many elements.
const ALIGNMENT: usize = 16;

pub(super) struct Staging {
    slab_bytes: usize,
    /// The oldest first.
    slabs: VecDeque<Slab>,
}

struct Slab {
    lease: Lease,
    bytes: usize,
    used: usize,
    /// The last transfer that uses it.
    last: Id,
}

impl Staging {
    pub(super) fn new(duty: Duty) -> Self {
        let slab_bytes = if duty == Duty::Compute { 4 * SMALL_COPY } else { STAGED_PIECE };
        Self { slab_bytes, slabs: VecDeque::with_capacity(MAX_SLABS) }
    }

    /// Room for a copy of a box, as the device and as the host see it, unless it must wait.
    pub(super) fn take(
        &mut self,
        device: &Device,
        like: &Binding,
        transfer: Id,
    ) -> Result<Option<[Binding; 2]>, Fault> {
        let (shape, size) = (like.rect.shape(), like.strides[2]);
        let bytes = like.bytes();
        let start = |slab: &Slab| slab.used.next_multiple_of(ALIGNMENT * size);
        let slab = match (self.slabs.len(), self.slabs.back_mut()) {
            (_, Some(slab)) if start(slab) + bytes <= slab.bytes => slab,
            // A slab that was dealt to this very transfer, in a bulk that was cut short, never comes back.
            (MAX_SLABS.., Some(slab)) if slab.last < transfer => return Ok(None),
            _ => {
                let bytes = bytes.max(self.slab_bytes);
                let lease = device.lease_staging(bytes)?;
                self.slabs.push_back_mut(Slab { lease, bytes, used: 0, last: 0 })
            }
        };
        let first = start(slab) / size;
        (slab.used, slab.last) = (start(slab) + bytes, slab.last.max(transfer));
        let binding = |block| Binding {
            block,
            origin: [0; 3],
            strides: Binding::dense_strides(shape, size),
            rect: Rect { start: [0, 0, first], end: [shape[0], shape[1], first + shape[2]] },
        };
        let mapped = slab.lease.mapped.ok_or(Fault::Unsupported)?;
        Ok(Some([slab.lease.block, mapped].map(binding)))
    }

    /// Gives back the slabs of the transfers up to one that has finished.
    #[inline]
    pub(super) fn release(&mut self, finished: Id) {
        while self.slabs.pop_front_if(|slab| slab.last <= finished).is_some() {}
    }
}
