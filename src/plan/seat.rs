//! The short way for a task whose data is all in place, as it is in a loop on one device.

use super::{
    Duty, Operand, Origin, Planner, Portable, Portion, Touch, TrackId, emit::Draft, graph::Memory,
    launch::launch, region::covers, residence::Key, track::Tape,
};
use crate::{data::Use, device::Device, failure::Each};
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

/// An offer to plan a task for one device the short way.
pub(crate) struct Seating<'a> {
    pub(crate) planner: &'a mut Planner,
    pub(crate) origin: Origin,
    pub(crate) device: usize,
    pub(crate) args: &'a [u8],
}

impl Seating<'_> {
    /// Plans all of a task as one launch, if that is all that it needs, and says whether it has.
    #[inline(always)]
    pub(crate) fn launch(
        self,
        task: &impl Portable,
        whole: Portion<impl Iterator<Item = Operand>, impl Iterator<Item = Use>>,
    ) -> bool {
        let Self { planner, origin, device, args } = self;
        let id = TrackId::of(device, Duty::Compute);
        let Planner { key, devices, tracks, last_id, .. } = planner;
        let (track, seats) =
            (&mut tracks[id.index()], Seats { key, device, holder: &devices[device] });
        let ends = (track.bindings.end(), track.touches.end());
        let is_seated = seats.touch(whole.uses, &mut track.touches).is_some()
            && seats.bind(whole.operands, &mut track.bindings).is_some();
        let Some(Ok(program)) = is_seated.then(|| task.load(seats.holder, false)) else {
            track.bindings.rewind(ends.0);
            track.touches.rewind(ends.1);
            return false;
        };
        let (kind, action) = launch(track.keep(program, *last_id + 1), whole.chunk);
        let (bindings, touches) = (track.bindings.since(ends.0), track.touches.since(ends.1));
        planner.order_launch(id, touches);
        let draft = Draft { origin, track: id, action, args, ends_bulk: false };
        planner.emit_taped(draft, (kind, Memory::of(device), &whole.chunk), bindings, touches);
        true
    }
}

/// The seats on one device.
struct Seats<'a> {
    key: &'a Key,
    device: usize,
    holder: &'a Device,
}

impl Seats<'_> {
    /// Adds the touches of some uses, as long as those have seats.
    #[inline(always)]
    fn touch(&self, uses: impl Iterator<Item = Use>, touches: &mut Tape<Touch>) -> Option<()> {
        for used in uses.filter(|used| !used.resource.is_frozen()) {
            let seat = self.key.seat(&used.resource, self.device)?;
            let room = if used.mode.writes() { &seat.writable } else { &seat.readable };
            covers(room, &used.rect).then_some(())?;
            if !used.rect.is_empty() {
                touches.push(Touch { used, memory: Memory::of(self.device) });
            }
        }
        Some(())
    }

    /// Adds the bindings of some operands, as long as those have seats or replicas.
    #[inline(always)]
    fn bind(
        &self,
        operands: impl Iterator<Item = Operand>,
        bindings: &mut Tape<Binding>,
    ) -> Option<()> {
        for operand @ Operand { resource, rect, is_for_kernel } in operands {
            (!is_for_kernel || resource.size() <= self.holder.driver().binding_limit())
                .then_some(())?;
            // Each is pushed as it is made: merging the two, or wrapping one, stalls on a copy.
            if resource.is_frozen() {
                bindings.push(
                    resource.abroad.replica(self.holder, &operand.footprint())?.binding(rect),
                );
            } else {
                let Seat { block, has_whole_rows, .. } = self.key.seat(&resource, self.device)?;
                (covers(&block.rect, &rect) && (is_for_kernel || *has_whole_rows)).then_some(())?;
                bindings.push(Binding { rect, ..*block });
            }
        }
        Some(())
    }
}

impl Planner {
    /// Has the next task that is given any of these buffers take the long way.
    #[cold]
    pub(crate) fn unseat(&mut self, uses: Each<'_>) {
        uses(&mut |used| {
            if used.resource.may_be_abroad() {
                self.key.open(&used.resource).seat = None;
            }
        });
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
        let valid = residence[memory].valid.covering(&rect);
        let readable = valid.map_or(rect, |valid| valid.intersection(&block.rect));
        let others = residence.memories().filter(|&other| other != memory);
        let is_only_here =
            |rect: &Rect| others.clone().all(|it| residence[it].valid.meeting(rect).is_none());
        let writable = [readable, residence.last_written].into_iter().find(is_only_here);
        let rows = Operand { resource, rect: block.rect, is_for_kernel: false }.footprint();
        let (has_whole_rows, writable) =
            (rows == block.rect, writable.unwrap_or(Rect::of_shape([0; 3])));
        residence.seat = Some(Seat { device, block, has_whole_rows, readable, writable });
    }
}
