//! The planner: it turns tasks into instructions, and runs none of them.
//!
//! A task comes here at its turn in the window, so the closures that it depends on have run, and
//! the device work that it depends on has been planned. For each buffer the planner knows which
//! memories hold the newest copy of each box, and which instructions in flight use it. From that
//! follow the allocations, the copies and the edges. Only blocks are taken at once, from the device's
//! pool, so that a task that does not fit can still go elsewhere.

pub(crate) mod graph;

mod allocate;
mod cohere;
mod cut;
mod defragment;
mod emit;
mod history;
mod launch;
mod lend;
mod order;
mod partials;
mod precedent;
mod region;
mod residence;
mod scrub;
mod seat;
mod spoil;
mod track;

pub(crate) use {
    cohere::{SMALL_COPY, STAGED_PIECE, pieces},
    cut::{Cut, Effort, Operand, Portable, Portion},
    emit::Tally,
    launch::Snag,
    region::Region,
    residence::Abroad,
    seat::Seating,
    track::{
        Action, Duty, Grave, Id, Instruction, Need, Origin, Remains, Stage, Touch, Track, TrackId,
    },
};

use crate::{
    data::{Resource, ResourceRef, Use},
    device::{Device, Lease},
    failure::Failure,
};
use graph::{Memory, Scribe};
use hairspring_core::{Rect, backend::Binding};
use order::Needs;
use partials::Partials;
use precedent::Precedents;
use residence::{Key, Residence};
use scrub::Shelf;
use std::{collections::VecDeque, sync::Weak};

/// The planner of one queue at a time.
pub(crate) struct Planner {
    pub(crate) devices: Vec<Device>,
    pub(crate) tracks: Vec<Track>,
    /// The instructions that are on tracks, and those of them that have not been issued.
    pub(crate) unfinished: usize,
    pub(crate) unissued: usize,
    /// One for each instruction that [lets go](Action::LetGo), in their order.
    pub(crate) remains: VecDeque<Remains>,
    pub(crate) tally: Tally,
    /// The device of the last launch, if it is worth [filling](Self::fill_blocks) its blocks.
    pub(crate) piecemeal: Option<usize>,
    /// Each lost device, and the failure of the data that was only there.
    pub(crate) losses: Vec<(usize, Failure)>,
    /// The resources that devices have been given, and some that have gone.
    travellers: Vec<Weak<Resource>>,
    /// Whether any of them has been [lent](Self::lend).
    has_exported: bool,
    pub(crate) last_id: Id,
    /// Set if the graph is kept or drawn.
    graph: Option<Scribe>,
    key: Key,
    precedents: Precedents,
    /// For each device, a block for bindings that have no elements.
    dummies: Vec<Option<Lease>>,
    shelves: Vec<Shelf>,
    partials: Vec<Partials>,
    /// What the instruction that is being planned waits for.
    needs: Needs,
    // The rest is only room to work in.
    bindings: Vec<Binding>,
    results: Vec<Use>,
    missing: Region,
    moves: Vec<(Memory, Rect)>,
}

impl Planner {
    /// # Safety
    ///
    /// It is given only frozen resources, and those that no other planner is ever given.
    pub(crate) unsafe fn new() -> Self {
        let mut planner = Self {
            devices: Vec::new(),
            tracks: Vec::new(),
            unfinished: 0,
            unissued: 0,
            remains: VecDeque::new(),
            tally: Tally::default(),
            piecemeal: None,
            losses: Vec::new(),
            travellers: Vec::new(),
            has_exported: false,
            last_id: 0,
            graph: None,
            // SAFETY: the caller's promise, and frozen resources are never opened.
            key: unsafe { Key::new() },
            precedents: Precedents::default(),
            dummies: Vec::new(),
            shelves: Vec::new(),
            partials: Vec::new(),
            needs: Needs::default(),
            bindings: Vec::new(),
            results: Vec::new(),
            missing: Region::default(),
            moves: Vec::new(),
        };
        planner.meet(&[]);
        planner
    }

    /// Gives it its devices.
    pub(crate) fn meet(&mut self, devices: &[Device]) {
        self.devices = devices.to_vec();
        self.tracks.resize_with(TrackId::count(devices.len()), Track::default);
        self.dummies.resize_with(devices.len(), || None);
    }

    /// Readies it for a queue that has none of the old one's resources.
    pub(crate) fn forget_travellers(&mut self) {
        self.travellers.clear();
        self.has_exported = false;
    }

    #[inline]
    pub(crate) fn has_reached(&self, need: Need) -> bool {
        self.tracks[need.track.index()].has_reached(need)
    }

    /// A resource's residence, with a holding for each device.
    #[inline]
    fn residence<'a>(&'a mut self, resource: &'a ResourceRef) -> &'a mut Residence {
        let residence = self.key.open(resource);
        if residence.holdings.len() <= self.devices.len() {
            residence.holdings.resize_with(self.devices.len() + 1, Default::default);
            if self.travellers.len() == self.travellers.capacity() {
                self.travellers.retain(|handle| handle.strong_count() > 0);
                self.travellers.reserve(self.travellers.len());
            }
            self.travellers.push(resource.downgrade());
        }
        residence
    }
}
