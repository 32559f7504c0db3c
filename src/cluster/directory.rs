//! Which rank has which box, as far as this rank needs to know.
//!
//! It is kept by the submitter, from the program alone, so all ranks agree with no word between
//! them. All know who wrote each box last, which for a kernel takes one record however many ranks
//! shared it. Only that writer sends the box. So only a sender and its receiver need know what has
//! gone between them, and they stay in step by making the same changes to equal regions.

use super::patches::{Holder, Patch, Patches};
use crate::{
    data::{Resource, ResourceRef},
    plan::Region,
};
use hairspring_core::Rect;
use rustc_hash::FxHashMap;
use std::sync::Weak;

/// Why the ranks may have different marks on a box that none of them will send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    /// Each has its own copy, from whatever source. That is settled before the program reads it.
    Slight,
    /// A task has run on each. That is also settled before work that they divide reads it.
    Grave,
}

/// What the ranks read of one buffer, through one access.
pub(crate) trait Demand {
    /// Covers all that any rank reads.
    fn bounds(&self) -> Rect;

    /// Visits the boxes that a rank reads.
    fn boxes(&self, rank: usize, visit: &mut dyn FnMut(Rect));

    /// Adds at least the ranks that read any of `rect`.
    fn readers(&self, rect: Rect, ranks: &mut Vec<usize>);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Out,
    In,
}

/// A box that goes to or comes from another rank.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) way: Way,
    pub(super) peer: usize,
    pub(super) resource: ResourceRef,
    pub(super) rect: Rect,
}

/// What is known of one buffer.
struct Record {
    resource: Weak<Resource>,
    /// Counts the buffers in the order of their first use, which is the same on every rank.
    number: u64,
    patches: Patches,
    /// For each [`Way`], the boxes that have gone and are still the newest, in order of peer.
    copies: [Vec<(usize, Region)>; 2],
    /// For each [`Doubt`], the boxes that have at least as much.
    doubts: [Region; 2],
}

pub(super) struct Directory {
    rank: usize,
    records: FxHashMap<u64, Record>,
    numbered: u64,
    /// Empty regions, kept for their memory.
    spare: Vec<Region>,
    // The rest is only room to work in.
    near: Vec<Patch>,
    peers: Vec<usize>,
    /// Each peer, with the place in `near` of each patch that concerns it.
    concerns: Vec<(usize, usize)>,
    missing: Region,
}

impl Directory {
    pub(super) fn new(rank: usize) -> Self {
        Self {
            rank,
            records: FxHashMap::default(),
            numbered: 0,
            spare: Vec::new(),
            near: Vec::new(),
            peers: Vec::new(),
            concerns: Vec::new(),
            missing: Region::default(),
        }
    }

    /// What all ranks call a resource. It has to be asked before anything else about it.
    pub(super) fn number(&mut self, resource: ResourceRef) -> u64 {
        if let Some(record) = self.records.get(&resource.id()) {
            return record.number;
        }
        if self.records.len() == self.records.capacity() {
            self.records.retain(|_, record| record.resource.strong_count() > 0);
            self.records.reserve(self.records.len());
        }
        self.numbered += 1;
        let record = Record {
            resource: resource.downgrade(),
            number: self.numbered,
            patches: Patches::default(),
            copies: Default::default(),
            doubts: Default::default(),
        };
        self.records.insert(resource.id(), record);
        self.numbered
    }

    /// Adds this rank's part in giving every rank what it reads.
    pub(super) fn fetch(
        &mut self,
        resource: ResourceRef,
        demand: &dyn Demand,
        transfers: &mut Vec<Transfer>,
    ) {
        let Self { rank, records, spare, near, peers, concerns, missing, .. } = self;
        let Some(Record { patches, copies, .. }) = records.get_mut(&resource.id()) else {
            return;
        };
        patches.list(&demand.bounds(), near);
        for way in [Way::Out, Way::In] {
            concerns.clear();
            for (place, patch) in near.iter().enumerate() {
                match way {
                    Way::Out => {
                        patch.of(*rank).into_iter().for_each(|own| demand.readers(own, peers))
                    }
                    Way::In => demand.boxes(*rank, &mut |rect| patch.holders(rect, peers)),
                }
                let others = peers.drain(..).filter(|peer| peer != rank);
                concerns.extend(others.map(|peer| (peer, place)));
            }
            concerns.sort_unstable();
            concerns.dedup();
            for of_peer in concerns.chunk_by(|one, next| one.0 == next.0) {
                let peer = of_peer[0].0;
                let (holder, reader) = if way == Way::Out { (*rank, peer) } else { (peer, *rank) };
                missing.clear();
                for held in of_peer.iter().filter_map(|&(_, place)| near[place].of(holder)) {
                    demand.boxes(reader, &mut |rect| missing.add(rect.intersection(&held)));
                }
                if missing.boxes().is_empty() {
                    continue;
                }
                let copies = &mut copies[way as usize];
                let place =
                    copies.binary_search_by_key(&peer, |copy| copy.0).unwrap_or_else(|place| {
                        copies.insert(place, (peer, spare.pop().unwrap_or_default()));
                        place
                    });
                let copied = &mut copies[place].1;
                missing.subtract(copied);
                for &rect in missing.boxes() {
                    copied.add(rect);
                    transfers.push(Transfer { way, peer, resource, rect });
                }
            }
        }
    }

    /// Sets the doubt about a box.
    pub(super) fn doubt(&mut self, resource: ResourceRef, rect: Rect, doubt: Option<Doubt>) {
        if let Some(record) = self.records.get_mut(&resource.id()).filter(|_| !rect.is_empty()) {
            let (with, without) = record.doubts.split_at_mut(doubt.map_or(0, |it| it as usize + 1));
            with.iter_mut().for_each(|region| region.add(rect));
            without.iter_mut().for_each(|region| region.remove(&rect));
        }
    }

    /// A part of a box that has at least this much doubt, and from now on has none.
    pub(super) fn take_doubt(
        &mut self,
        resource: ResourceRef,
        rect: Rect,
        least: Doubt,
    ) -> Option<Rect> {
        let record = self.records.get(&resource.id()).filter(|_| !rect.is_empty())?;
        let part = record.doubts[least as usize].meeting(&rect)?.intersection(&rect);
        self.doubt(resource, part, None);
        Some(part)
    }

    /// Notes that a box has been written.
    pub(super) fn write(&mut self, resource: ResourceRef, rect: Rect, holder: Holder) {
        // Each rank has an object of its own.
        let is_shared = resource.axes() > 0 && !rect.is_empty();
        let Some(Record { patches, copies, .. }) =
            self.records.get_mut(&resource.id()).filter(|_| is_shared)
        else {
            return;
        };
        for copies in copies {
            let outdated = copies.extract_if(.., |(_, copied)| {
                copied.remove(&rect);
                copied.boxes().is_empty()
            });
            self.spare.extend(outdated.map(|(_, region)| region));
        }
        patches.write(rect, holder);
    }
}
