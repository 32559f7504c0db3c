//! Finding memory on a device for the boxes that it touches.

use super::{
    Action, Duty, Need, Operand, Origin, Planner, Remains, Snag, Stage, Touch, TrackId,
    emit::Draft,
    graph::{Kind, Memory},
    precedent::Transfer,
    residence::{Allocation, End},
};
use crate::{
    data::{Resource, ResourceRef, Use},
    device::{Fit, GRAIN, Lease, Refusal},
};
use hairspring_core::{
    Mode, Rect,
    backend::{Binding, Fault},
};
use std::{array, sync::Weak};

/// With more separate parts of one buffer than this, a device holds what lies between them too.
const MAX_ALLOCATIONS: usize = 8;
/// A frozen buffer of up to this many bytes is not worth holding in parts, which are never given back.
const SMALL_FROZEN: usize = 4 << 20;

impl Operand {
    /// The least that an allocation must cover. For array ops, that is whole rows and planes.
    #[inline]
    pub(super) fn footprint(&self) -> Rect {
        let (mut rect, shape) = (self.rect, self.resource.rect().end);
        if !self.is_for_kernel {
            let outermost = shape.iter().position(|&len| len > 1).unwrap_or(2);
            (outermost + 1..3)
                .for_each(|axis| (rect.start[axis], rect.end[axis]) = (0, shape[axis]));
        }
        rect
    }
}

/// Whether two boxes overlap or lie side by side.
fn touch(a: &Rect, b: &Rect) -> bool {
    (0..3).all(|axis| a.start[axis] <= b.end[axis] && b.start[axis] <= a.end[axis])
}

/// `new`, with room to go on growing wherever it has grown past `old`.
fn with_room(new: Rect, old: Rect, bounds: Rect) -> Rect {
    let room = new.shape().map(|len| len / 2);
    let start = array::from_fn(|axis| match new.start[axis] {
        start if start < old.start[axis] => start.saturating_sub(room[axis]),
        start => start,
    });
    let end = array::from_fn(|axis| match new.end[axis] {
        end if end > old.end[axis] => end + room[axis],
        end => end,
    });
    Rect { start, end }.intersection(&bounds)
}

/// The box to allocate for `wanted`. It covers each of `held` that it overlaps.
fn extent(wanted: Rect, held: &[Allocation], resource: &Resource, fit: Fit) -> Rect {
    if resource.size() <= GRAIN {
        return resource.rect();
    }
    let rects = held.iter().map(|allocation| allocation.rect);
    let is_crowded = held.len() >= MAX_ALLOCATIONS;
    // Taking the place of a block that has been exported would not free it.
    let is_near = |it: &&Allocation| match it.is_exported {
        true => it.rect.overlaps(&wanted),
        false => touch(&it.rect, &wanted),
    };
    let near = held.iter().filter(|it| is_crowded || is_near(it)).map(|it| it.rect);
    let mut extent = match near.reduce(|a, b| a.hull(&b)) {
        None => wanted,
        // A halo round a box is the usual reason for one step of growth, and there is no second.
        Some(old) if fit == Fit::Tight || (wanted.covers(&old) && is_first_growth(held)) => {
            wanted.hull(&old)
        }
        Some(old) => with_room(wanted.hull(&old), old, resource.rect()),
    };
    while let Some(rect) = rects.clone().find(|it| it.overlaps(&extent) && !extent.covers(it)) {
        extent = extent.hull(&rect);
    }
    extent
}

fn is_first_growth(held: &[Allocation]) -> bool {
    held.iter().all(|allocation| !allocation.has_grown)
}

impl Planner {
    /// Sees to it that one block of the device covers an operand.
    #[inline]
    pub(super) fn reserve(
        &mut self,
        origin: Origin,
        device: usize,
        operand: &Operand,
        fit: Fit,
    ) -> Result<(), Snag> {
        let (resource, wanted) = (operand.resource, operand.footprint());
        let snag = |fault| Snag::Fault { device, fault, part: Some((resource, wanted)) };
        if operand.rect.is_empty() {
            if self.dummies[device].is_none() {
                self.dummies[device] = Some(self.devices[device].lease(1, fit).map_err(snag)?);
            }
            Ok(())
        } else if resource.is_frozen() {
            if resource.abroad.replica(&self.devices[device], &wanted).is_some() {
                return Ok(());
            }
            self.check_block(device, &resource, wanted)?;
            Err(Snag::Unreplicated { device, resource, rect: wanted })
        } else if self.residence(&resource)[Memory::of(device)].covering(&wanted).is_some() {
            Ok(())
        } else {
            self.check_block(device, &resource, wanted)?;
            let rect = self.extent_within_limit(device, resource, wanted, fit)?;
            self.grow(origin, device, resource, rect, fit).map_err(snag)
        }
    }

    /// Refuses a box for which no amount of free memory would do.
    #[cold]
    fn check_block(&self, device: usize, resource: &Resource, rect: Rect) -> Result<(), Refusal> {
        let (device, part) = (&self.devices[device], resource.describe(rect));
        let limit = device.driver().block_limit();
        if resource.bytes_in(&rect) > limit {
            let reason = format_args!("{device}: {part} needs a block of more than {limit} bytes");
            return Err(Refusal::new(Fault::Unsupported, reason));
        }
        Ok(())
    }

    /// The box to allocate for one that would fit a block by itself.
    #[cold]
    fn extent_within_limit(
        &mut self,
        device: usize,
        resource: ResourceRef,
        wanted: Rect,
        fit: Fit,
    ) -> Result<Rect, Snag> {
        let mut checked = |fit| {
            let held = &self.key.open(&resource)[Memory::of(device)].allocations;
            let rect = extent(wanted, held, &resource, fit);
            self.check_block(device, &resource, rect).map(|()| rect)
        };
        checked(fit).or_else(|_| checked(Fit::Tight)).map_err(Snag::Overgrown)
    }

    /// Where a device finds an operand that has been reserved.
    #[inline]
    pub(super) fn bind(&mut self, device: usize, operand: &Operand) -> Binding {
        let Operand { resource, rect, .. } = *operand;
        let binding = if rect.is_empty() {
            let dummy = self.dummies[device].as_ref();
            let empty = Binding { origin: rect.start, ..resource.binding(rect) };
            dummy.map(|dummy| Binding { block: dummy.block, ..empty })
        } else if resource.is_frozen() {
            resource
                .abroad
                .replica(&self.devices[device], &operand.footprint())
                .map(|it| it.binding(rect))
        } else {
            self.key.open(&resource)[Memory::of(device)].covering(&rect).map(|it| it.binding(rect))
        };
        binding.expect("the operand has been reserved")
    }

    fn allocate(
        &mut self,
        origin: Origin,
        device: usize,
        resource: &Resource,
        rect: Rect,
        fit: Fit,
    ) -> Result<Allocation, Fault> {
        let bytes = resource.bytes_in(&rect);
        let zeroed = if fit == Fit::Roomy { self.take_zeroed(device, bytes) } else { None };
        let is_clean = zeroed.is_some();
        let lease = zeroed.map_or_else(|| self.devices[device].lease(bytes, fit), Ok)?;
        self.write_down(origin.name, (Kind::Allocate, Memory::of(device), &rect), |_| bytes);
        Ok(Allocation::new(rect, resource, lease, is_clean))
    }

    #[cold]
    fn grow(
        &mut self,
        origin: Origin,
        device: usize,
        resource: ResourceRef,
        rect: Rect,
        fit: Fit,
    ) -> Result<(), Fault> {
        let memory = Memory::of(device);
        let mut new = self.allocate(origin, device, &resource, rect, fit)?;
        while let Some(old) = self.take_allocation(resource, memory, |old| rect.covers(&old.rect)) {
            let mut kept = Vec::new();
            self.key.open(&resource)[memory].valid.each_within(&old.rect, |part| kept.push(part));
            for rect in kept {
                let draft = Draft::new(origin, TrackId::of(device, Duty::Compute), Action::Copy);
                let touch = Touch { used: Use { resource, rect, mode: Mode::Write }, memory };
                let node = (Kind::Copy { from: memory }, memory, &rect);
                self.emit_ordered(draft, node, &[old.binding(rect), new.binding(rect)], &[touch]);
            }
            self.free(origin, resource, memory, old);
            new.has_grown = true;
        }
        self.key.open(&resource)[memory].allocations.push(new);
        Ok(())
    }

    fn take_allocation(
        &mut self,
        resource: ResourceRef,
        memory: Memory,
        wanted: impl Fn(&Allocation) -> bool,
    ) -> Option<Allocation> {
        let residence = self.key.open(&resource);
        let index = residence[memory].allocations.iter().position(wanted)?;
        residence.generation += 1;
        Some(residence[memory].allocations.swap_remove(index))
    }

    fn free(&mut self, origin: Origin, resource: ResourceRef, memory: Memory, old: Allocation) {
        if old.is_exported {
            return self.key.open(&resource).withheld.push(old.lease);
        }
        self.precede(memory, &Use { resource, rect: old.rect, mode: Mode::Write }, None);
        self.let_go(origin, (Kind::Free, memory, &old.rect), Remains::Block(old.lease));
    }

    /// Brings a buffer's elements to the host, and frees the blocks that it had from the pools.
    #[cold]
    pub(crate) fn evict(&mut self, origin: Origin, resource: ResourceRef) {
        if resource.is_frozen() || !resource.abroad.is_tracked() {
            return;
        }
        self.gather(origin, resource);
        for memory in self.key.open(&resource).memories().skip(1) {
            while let Some(old) = self.take_allocation(resource, memory, |it| it.lease.is_pooled())
            {
                self.free(origin, resource, memory, old);
            }
        }
    }

    /// Evicts all of the queue's buffers, or with `spares_lent`, those that are not lent.
    #[cold]
    pub(crate) fn evict_all(&mut self, origin: Origin, spares_lent: bool) {
        let all: Vec<_> = self.travellers.iter().filter_map(Weak::upgrade).collect();
        for resource in &all {
            if !(spares_lent && self.key.open(resource).is_lent()) {
                // SAFETY: the counts are buried below.
                self.evict(origin, unsafe { ResourceRef::new(resource) });
            }
        }
        self.emit_last(origin, Remains::Counts(all));
    }

    /// Makes a block of the application's the only place of all of a new buffer.
    pub(crate) fn adopt(&mut self, device: usize, resource: &ResourceRef, lease: Lease) {
        let (memory, rect) = (Memory::of(device), resource.rect());
        let residence = self.residence(resource);
        residence[memory].allocations.push(Allocation::new(rect, resource, lease, true));
        residence.write(memory, rect);
        residence.is_adopted = true;
    }

    /// Plans a copy of a frozen box for a device, unless it has one by now. Once the need is met,
    /// calling the closure shares it with all queues.
    #[cold]
    pub(crate) fn replicate(
        &mut self,
        origin: Origin,
        device: usize,
        frozen: ResourceRef,
        wanted: Rect,
        fit: Fit,
    ) -> Result<Option<(Need, impl FnOnce() + use<>)>, Fault> {
        if frozen.abroad.replica(&self.devices[device], &wanted).is_some() {
            return Ok(None);
        }
        // Old replicas stay, so each new one is much larger than the last, if there is room.
        let rect = match frozen.abroad.replicas_on(&self.devices[device]).last() {
            _ if fit == Fit::Tight => wanted,
            _ if frozen.size() <= SMALL_FROZEN => frozen.rect(),
            None => wanted,
            Some(old) => with_room(wanted.hull(&old.rect), old.rect, frozen.rect()),
        };
        let fits = frozen.bytes_in(&rect) <= self.devices[device].driver().block_limit();
        let rect = if fits { rect } else { wanted };
        let replica = self.allocate(origin, device, &frozen, rect, Fit::Tight)?;
        let to = (Memory::of(device), replica.end(rect));
        let from = (Memory::Host, End::of_host(&frozen, rect));
        self.copy(origin, &Transfer { resource: frozen, from, to, is_apart: true });
        let copied = Need {
            id: self.last_id,
            track: TrackId::of(device, Duty::Inbound),
            stage: Stage::Finished,
        };
        let replica = (self.devices[device].clone(), replica);
        Ok(Some((copied, move || _ = frozen.abroad.replicas.add(replica, &|_| false))))
    }
}
