//! Planning a task that has been cut into shares.

use super::{
    Action, Cut, Duty, Id, Need, Operand, Origin, Planner, Portable, Stage, Touch, TrackId,
    cut::Share,
    emit::Draft,
    graph::{Kind, Memory},
    order::is_tracked,
};
use crate::{
    data::{ResourceRef, Use},
    device::{Fit, Loaded, MAX_DEVICES, Refusal},
    failure::Each,
};
use hairspring_core::{
    Rect,
    backend::{Binding, Fault, Program},
};
use std::{mem, ops::Range, sync::Arc};

/// Why a task has not been planned. Nothing but allocations has been, so it can be tried again.
pub(crate) enum Snag {
    Refused(Refusal),
    /// A device gave no memory.
    Fault {
        device: usize,
        fault: Fault,
        /// The box that it was for, if any.
        part: Option<(ResourceRef, Rect)>,
    },
    /// With those that the device holds beside it, a box is too large for one block.
    Overgrown(Refusal),
    /// A device has no copy of this frozen box yet.
    Unreplicated {
        device: usize,
        resource: ResourceRef,
        rect: Rect,
    },
}

impl From<Refusal> for Snag {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Planner {
    /// The one of some devices that has most of what a task reads.
    pub(crate) fn nearest(&mut self, devices: Range<usize>, uses: Each<'_>) -> usize {
        let mut held = |device| {
            let mut bytes = 0;
            uses(&mut |Use { resource, rect, mode }| {
                if mode.reads() && resource.may_be_abroad() && !rect.is_empty() {
                    let valid = &self.residence(&resource)[Memory::of(device)].valid;
                    valid.each_within(&rect, |part| bytes += resource.bytes_in(&part));
                }
            });
            bytes
        };
        devices.clone().rev().max_by_key(|&device| held(device)).unwrap_or(devices.start)
    }

    /// Plans a task for some devices, whatever has to be allocated or copied for it.
    pub(crate) fn launch(
        &mut self,
        origin: Origin,
        (task, args): (&dyn Portable, &[u8]),
        devices: Range<usize>,
        cut: &mut Cut,
        fit: Fit,
    ) -> Result<(), Snag> {
        cut.clear();
        task.cut(devices, cut);
        let is_split = cut.is_split();
        let mut programs = heapless::Vec::<_, MAX_DEVICES>::new();
        let first = cut.shares[0].device;
        for device in &self.devices[first..=cut.shares[cut.shares.len() - 1].device] {
            programs.extend([task.load(device, is_split)?]);
        }
        let results = if is_split { self.divert(cut)? } else { Vec::new() };
        let is_shared = programs.len() > 1;
        if !(is_shared && self.follow_precedent(origin, cut)) {
            self.reserve_shares(origin, cut, fit)?;
            let cohere = |planner: &mut Self| {
                planner.supply(origin, cut);
                planner.note_writes(cut);
            };
            if is_shared { self.set_precedent(cut, cohere) } else { cohere(self) }
        }
        let mut bindings = mem::take(&mut self.bindings);
        for share in &cut.shares {
            let track = &mut self.tracks[TrackId::of(share.device, Duty::Compute).index()];
            let last = self.last_id + share.parts.len().max(1) as Id;
            let program = track.keep(programs[share.device - first], last);
            bindings.clear();
            self.bind_all(share.device, &cut.operands[share.operands.clone()], &mut bindings);
            if share.parts.is_empty() {
                self.run(origin, launch(program, share.chunk), share, cut, &bindings, args);
            } else {
                self.run_in_parts(origin, program, share, cut, &mut bindings, args);
            }
        }
        self.bindings = bindings;
        if is_split {
            self.reduce(origin, cut, results);
        } else if cut.shares.len() == 1 {
            let is_piecemeal = cut.uses.iter().any(|used| self.is_piecemeal(first, used.resource));
            self.piecemeal = is_piecemeal.then_some(first);
            cut.uses.iter().for_each(|used| self.seat(first, used));
        }
        Ok(())
    }

    /// Plans a replay of what was recorded for a cut with one share, which has been reserved.
    pub(crate) fn replay(
        &mut self,
        origin: Origin,
        recording: &Arc<Loaded>,
        cut: &Cut,
        args: &[u8],
    ) {
        self.supply(origin, cut);
        let track = &mut self.tracks[TrackId::of(cut.shares[0].device, Duty::Compute).index()];
        let recording = track.keep(recording, self.last_id + 1);
        self.run(origin, (Kind::Replay, Action::Replay(recording)), &cut.shares[0], cut, &[], args);
        self.note_writes(cut);
    }

    /// Finds memory for all of a cut, and refuses a box that its kernel cannot reach all of.
    #[inline]
    pub(crate) fn reserve_shares(
        &mut self,
        origin: Origin,
        cut: &Cut,
        fit: Fit,
    ) -> Result<(), Snag> {
        for share in &cut.shares {
            let (device, operands) = (share.device, &cut.operands[share.operands.clone()]);
            operands.iter().try_for_each(|operand| self.reserve(origin, device, operand, fit))?;
            for operand in operands.iter().filter(|operand| operand.is_for_kernel) {
                let limit = self.devices[device].driver().binding_limit();
                if operand.resource.size() > limit && span(&self.bind(device, operand)) > limit {
                    let (device, part) =
                        (&self.devices[device], operand.resource.describe(operand.rect));
                    let reason = format_args!("{device}: {part} spans more than {limit} bytes");
                    return Err(Refusal::new(Fault::Unsupported, reason).into());
                }
            }
        }
        Ok(())
    }

    /// Brings each share what it reads.
    #[inline]
    pub(super) fn supply(&mut self, origin: Origin, cut: &Cut) {
        for share in &cut.shares {
            for &Use { resource, rect, mode } in &cut.uses[share.uses.clone()] {
                if mode.reads() && !resource.is_frozen() && !rect.is_empty() {
                    self.fetch(origin, Memory::of(share.device), resource, rect);
                }
            }
            if cut.has_kernels {
                for &Use { resource, rect, mode } in &cut.uses[share.uses.clone()] {
                    if !mode.reads() && !rect.is_empty() {
                        self.scrub(origin, share.device, resource, rect);
                    }
                }
            }
        }
    }

    #[inline]
    fn note_writes(&mut self, cut: &Cut) {
        for share in &cut.shares {
            for used in cut.uses[share.uses.clone()].iter().filter(|used| used.mode.writes()) {
                self.residence(&used.resource).write(Memory::of(share.device), used.rect);
            }
        }
    }

    /// Where a device finds operands that have been reserved.
    #[inline]
    pub(crate) fn bind_all(
        &mut self,
        device: usize,
        operands: &[Operand],
        bindings: &mut Vec<Binding>,
    ) {
        for operand in operands {
            bindings.push(self.bind(device, operand));
        }
    }

    /// A number that changes whenever a block that any of these uses lie in is given up.
    pub(crate) fn generation(&mut self, uses: &[Use]) -> u64 {
        let tracked = uses.iter().filter(|used| used.resource.may_be_abroad());
        // Freezing gives up the blocks too.
        let frozen = uses.iter().filter(|used| used.resource.is_frozen()).count() as u64;
        (frozen << 48) + tracked.map(|used| self.key.open(&used.resource).generation).sum::<u64>()
    }

    #[inline(always)]
    fn run(
        &mut self,
        origin: Origin,
        (kind, action): (Kind, Action),
        share: &Share,
        cut: &Cut,
        bindings: &[Binding],
        args: &[u8],
    ) {
        let (memory, track) = (Memory::of(share.device), TrackId::of(share.device, Duty::Compute));
        let uses = cut.uses[share.uses.clone()].iter().filter(|used| is_tracked(used));
        let tapes = &mut self.tracks[track.index()];
        let bindings = tapes.bindings.append(|tape| tape.extend(bindings.iter().copied()));
        let touches =
            tapes.touches.append(|it| it.extend(uses.map(|&used| Touch { used, memory })));
        self.order_launch(track, touches);
        let draft = Draft { origin, track, action, args, ends_bulk: false };
        self.emit_taped(draft, (kind, memory, &share.chunk), bindings, touches);
    }

    /// The parts go in order, so the first waits for all that any of them needs. What they write is
    /// remembered part by part, so that a copy of an edge does not wait for the inside.
    fn run_in_parts(
        &mut self,
        origin: Origin,
        program: Program,
        share: &Share,
        cut: &Cut,
        bindings: &mut [Binding],
        args: &[u8],
    ) {
        let (memory, track) = (Memory::of(share.device), TrackId::of(share.device, Duty::Compute));
        let last = Need { id: self.last_id + share.parts.len() as Id, track, stage: Stage::Run };
        for used in &cut.uses[share.uses.clone()] {
            self.precede(memory, used, Some(last));
            if !used.mode.writes() {
                self.remember(memory, used, last);
            }
        }
        // Empty, unless there is a graph to show them for each part.
        let awaited = self.needs.all.clone();
        for part in &cut.parts[share.parts.clone()] {
            self.needs.all.clone_from(&awaited);
            let (uses, id) = (&cut.uses[part.uses.clone()], self.last_id + 1);
            for (binding, used) in bindings.iter_mut().zip(uses) {
                binding.rect = used.rect;
                if used.mode.writes() {
                    self.remember(memory, used, Need { id, ..last });
                }
            }
            let (kind, action) = launch(program, part.chunk);
            let draft = Draft { origin, track, action, args, ends_bulk: id + 1 == last.id };
            self.emit(
                draft,
                (kind, memory, &part.chunk),
                bindings,
                uses.iter().map(|&used| Touch { used, memory }),
            );
        }
    }
}

#[inline]
pub(super) fn launch(program: Program, chunk: Rect) -> (Kind, Action) {
    (Kind::Kernel, Action::Launch { program, chunk })
}

/// The bytes from a box's first element to the end of its last.
fn span(binding: &Binding) -> usize {
    let shape = binding.rect.shape();
    let last = (0..3).map(|axis| shape[axis].saturating_sub(1) * binding.strides[axis]);
    last.sum::<usize>() + binding.strides[2]
}
