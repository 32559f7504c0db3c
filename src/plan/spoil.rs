//! Finding the data that a device's fault has cost.
//!
//! Dependants may have been planned long before the fault shows, and they run on, on garbage. So
//! every copy that descends from failed work is struck out, and a box with no copy left is marked.
//! By then a block of ops or a replay is one instruction, so all of its outputs count.

use super::{Action, Id, Planner, Touch, Track, graph::Memory, region::Region};
use crate::{
    data::{Locking, ResourceRef},
    failure::Failure,
};
use hairspring_core::Rect;
use rustc_hash::FxHashMap;
use std::mem;

impl Planner {
    /// Spoils what an unfinished instruction writes, and all that has been planned to follow from it.
    #[cold]
    pub(crate) fn fail(&mut self, instruction: Id, loses_source: bool, failure: &Failure) {
        self.spoil(failure, |id, _| id == instruction, loses_source.then_some(instruction));
    }

    /// Spoils all that a device holds, or has yet to do.
    #[cold]
    pub(crate) fn lose(&mut self, device: usize, failure: Failure) {
        self.losses.push((device, failure.clone()));
        self.spoil(&failure, |_, memory| memory == Memory::of(device), None);
    }

    #[inline]
    pub(crate) fn loss(&self, device: usize) -> Option<&Failure> {
        self.losses.iter().find(|(lost, _)| *lost == device).map(|(_, failure)| failure)
    }

    /// `has_failed` is asked of each instruction, for each memory that it touches. What the
    /// `unreadable` one reads is struck out too.
    fn spoil(
        &mut self,
        failure: &Failure,
        has_failed: impl Fn(Id, Memory) -> bool,
        unreadable: Option<Id>,
    ) {
        self.distrust_shelves();
        let mut unfinished = Vec::with_capacity(self.unfinished);
        for Track { instructions, touches, .. } in &mut self.tracks {
            unfinished.extend(instructions.iter_mut().map(|it| {
                let touches = &touches[it.touches];
                (it, touches)
            }));
        }
        // Each track is in order already, and this sort merges such runs.
        unfinished.sort_by_key(|(it, _)| it.id);
        let mut garbage = FxHashMap::<(ResourceRef, Memory), Region>::default();
        for (instruction, touches) in unfinished {
            let id = instruction.id;
            // A move to a larger block leaves each element as good as it was.
            if let (Action::Copy, &[Touch { memory, .. }]) = (instruction.action, touches)
                && !has_failed(id, memory)
            {
                continue;
            }
            // A buffer that is frozen by now may have been copied before it was.
            let touches = touches.iter().filter(|touch| !touch.used.rect.is_empty());
            let is_spoiled = touches.clone().any(|&Touch { used, memory }| {
                let known = garbage.get(&(used.resource, memory)).filter(|_| used.mode.reads());
                has_failed(id, memory) || known.is_some_and(|it| it.meeting(&used.rect).is_some())
            });
            instruction.is_spoiled |= is_spoiled;
            for &Touch { used, memory } in
                touches.filter(|touch| touch.used.mode.writes() || unreadable == Some(id))
            {
                if is_spoiled {
                    garbage.entry((used.resource, memory)).or_default().add(used.rect);
                } else if let Some(region) = garbage.get_mut(&(used.resource, memory)) {
                    region.remove(&used.rect);
                }
            }
        }
        garbage.retain(|(resource, _), _| !resource.is_frozen());
        for ((resource, memory), region) in &garbage {
            self.key.open(resource)[*memory].valid.subtract(region);
        }
        for (resource, _) in garbage.into_keys() {
            self.refresh(resource);
            self.mark_orphans(resource, failure);
        }
    }

    /// Strikes out what a buffer had on devices that have been lost since it was last used.
    #[inline]
    pub(crate) fn refresh(&mut self, resource: ResourceRef) {
        if self.losses.is_empty() || !resource.may_be_abroad() {
            return;
        }
        let count = self.losses.len();
        let seen = mem::replace(&mut self.residence(&resource).losses_seen, count);
        for index in seen..count {
            let (device, failure) = self.losses[index].clone();
            self.key.open(&resource)[Memory::of(device)].valid = Region::default();
            self.mark_orphans(resource, &failure);
        }
    }

    /// Marks the elements that no memory has. The host's garbage stands in for them.
    fn mark_orphans(&mut self, resource: ResourceRef, failure: &Failure) {
        let (residence, mut orphans) = (self.key.open(&resource), Region::default());
        orphans.add(resource.rect());
        residence.holdings.iter().for_each(|holding| orphans.subtract(&holding.valid));
        let mark = |rect: &Rect| {
            residence[Memory::Host].valid.add(*rect);
            resource.marks.edit(Locking::Shared, |marks| marks.mark(rect, failure.clone()));
        };
        orphans.boxes().iter().for_each(mark);
    }
}
