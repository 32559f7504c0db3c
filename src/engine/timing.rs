//! Showing on a trace when devices have run their instructions.
//!
//! A device's clock has a start of its own, and drifts. But no bulk begins before it is submitted, or
//! ends after it is seen to have finished. So the offset to the host's clock is moved, for each bulk,
//! as little as makes both true. It soon rests on the bulk that began most promptly, and is then early
//! by that one's delay. Asking the device for the time would be no closer, and would stall a lane.

use super::Engine;
use crate::{
    device::Memory,
    name::Name,
    observe::{self, Slice, Trace, now},
    plan::{Action, Duty, Id, Instruction, Touch, Track, TrackId},
};
use hairspring_core::backend::{Binding, Ticket};
use std::{ops::Range, sync::Arc};

/// One track's row in a trace.
pub(super) struct Row {
    track: Arc<observe::Track>,
    /// The end of its last slice.
    end: u64,
}

/// What to add to a device's time for the host's.
#[derive(Clone, Copy, Default)]
pub(super) struct Offset(Option<i128>);

impl Offset {
    /// Turns a bulk's readings into times of the host's within `bounds`.
    fn apply(&mut self, readings: &mut [u64], bounds: Range<u64>) {
        let [first, last] = [readings[0], readings[readings.len() - 1]].map(i128::from);
        let [start, end] = [bounds.start, bounds.end].map(i128::from);
        let offset = *self.0.insert(self.0.max(Some(start - first)).unwrap_or(0).min(end - last));
        for reading in readings {
            *reading = (i128::from(*reading) + offset).clamp(start, end) as u64;
        }
    }
}

impl Engine {
    /// Shows a bulk that has just been seen to finish, and whose instructions are still on their track.
    #[cold]
    pub(super) fn trace_bulk(
        &mut self,
        trace: &'static Trace,
        (id, device): (TrackId, usize),
        (ticket, last): (Ticket, Id),
        submitted: u64,
    ) {
        let (holder, track) = (&self.planner.devices[device], &self.planner.tracks[id.index()]);
        let bulk = track.instructions.iter().take_while(|it| it.id <= last);
        let (seen, mut times) = (now(), Vec::new());
        if let Some(clock) = holder.driver().clock() {
            // SAFETY: the ticket is ready.
            unsafe { clock.take_times(ticket, &mut |time| times.push(time)) };
        }
        let wanted = bulk.clone().count() + 1;
        let has_readings = times.len() == wanted;
        if has_readings {
            self.offsets[device].apply(&mut times, submitted..seen);
        } else {
            // The host has seen them all end at once.
            times = vec![submitted];
            times.resize(wanted, seen);
        }
        let feed = &mut self.feeds[id.index()];
        let row = feed.row.get_or_insert_with(|| {
            let duty = match feed.duty {
                Duty::Compute => "kernels",
                Duty::Inbound => "copies in",
                Duty::Outbound => "copies out",
            };
            let name = format!("device {device} lane {}, {duty}: {holder}", ticket.lane.0);
            Row { track: trace.track(name), end: 0 }
        });
        for (instruction, &[start, end]) in bulk.zip(times.array_windows()) {
            let slice = slice(track, instruction);
            let start = start.max(row.end);
            row.end = end.max(start);
            row.track.add(
                if has_readings { slice } else { slice.with("by_host_clock", 1) },
                start..row.end,
            );
        }
    }
}

/// What a trace shows of the host's part of an instruction that has finished.
#[cold]
pub(super) fn host_slice(track: &Track, done: &Instruction) -> Option<Slice> {
    match done.action {
        Action::Download => {
            Some(staging_slice(done.origin.name, &track.bindings[done.bindings][0]))
        }
        Action::CopyOnHost | Action::Reduce { .. } => Some(slice(track, done)),
        _ => None,
    }
}

pub(super) fn staging_slice(task: Name, binding: &Binding) -> Slice {
    Slice::new("stage", "stage a copy").of(task).with("bytes", binding.bytes())
}

fn slice(track: &Track, instruction: &Instruction) -> Slice {
    let task = instruction.origin.name;
    let name = match (&instruction.action, &track.touches[instruction.touches]) {
        (Action::Launch { chunk, .. }, _) => {
            return Slice::new("launch", task).with("indices", chunk.len());
        }
        (Action::Replay(_), _) => return Slice::new("replay", task),
        (Action::Reduce { .. }, _) => return Slice::new("reduce", task),
        (Action::Zero, _) => "zero",
        (_, [Touch { memory: Memory::Host, .. }, ..]) => "copy to device",
        (_, [_, Touch { memory: Memory::Host, .. }]) => "copy to host",
        _ => "copy on devices",
    };
    Slice::new("copy", name).of(task).with("bytes", track.bindings[instruction.bindings][0].bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offset_rests_on_the_promptest_bulk_and_follows_a_clock_that_drifts() {
        let mut offset = Offset::default();
        let mut apply = |mut readings: [u64; 2], bounds| {
            offset.apply(&mut readings, bounds);
            readings
        };
        // The device's clock is 5,000 ahead. Bulks begin 30, 4 and 50 after they are submitted.
        assert_eq!(apply([5_130, 5_140], 100..200), [100, 110]);
        assert_eq!(apply([5_304, 5_320], 300..400), [300, 316]);
        assert_eq!(apply([5_550, 5_560], 500..600), [546, 556]);
        // It has gained 1,000.
        assert_eq!(apply([6_704, 6_720], 700..730), [714, 730]);
    }
}
