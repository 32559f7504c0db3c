//! Putting a step's sends and receives into the window.
//!
//! Its sends go before its receives, and those before its task. A send needs nothing of another
//! rank's window but the receives of earlier steps. So the earliest unfinished step of the whole
//! cluster can always go on, and no size of window deadlocks.

use super::Member;
use crate::{
    Result,
    cluster::{
        Demand, Folding,
        directory::{Transfer, Way},
        errand::{Errand, Load},
        wire::Tag,
    },
    data::{ResourceRef, Use},
    name::Name,
    plan::pieces,
    queue::Station,
};
use hairspring_core::Mode;
use std::{hash::Hasher, mem};

/// A box goes in messages of at most this size, so that packing one overlaps with sending another.
const PIECE_BYTES: usize = 1 << 20;

impl Member {
    /// Plans the transfers for one access of the current step.
    pub(crate) fn fetch(&mut self, resource: ResourceRef, demand: &dyn Demand) {
        if !resource.is_frozen() {
            self.directory.fetch(resource, demand, &mut self.transfers);
        }
    }

    /// Submits the transfers that have been planned. The step's task comes next.
    pub(crate) fn exchange(&mut self, station: &mut Station, name: Name) -> Result {
        if self.transfers.is_empty() {
            return Ok(());
        }
        let mut transfers = mem::take(&mut self.transfers);
        for way in [Way::Out, Way::In] {
            let mut going = transfers.iter().filter(|transfer| transfer.way == way);
            going.try_for_each(|&transfer| self.transfer(station, name, transfer, Load::Copy))?;
        }
        transfers.clear();
        self.transfers = transfers;
        self.postpone(station);
        Ok(())
    }

    /// Moves the current step's place to behind its transfers.
    pub(super) fn postpone(&mut self, station: &Station) {
        self.place = Some(station.tail());
        self.post.office().log.postpone(station.tail());
    }

    /// Has rank 0 combine into its box those of the next ranks, of `ranks` in all, in order.
    pub(crate) fn reduce(
        &mut self,
        station: &mut Station,
        name: Name,
        ranks: usize,
        (Use { resource, rect, .. }, folding): (Use, Folding),
    ) -> Result {
        let (way, mut peers) = match self.rank {
            0 => (Way::In, 1..ranks),
            rank => (Way::Out, 0..usize::from(rank < ranks)),
        };
        peers.try_for_each(|peer| {
            self.transfer(
                station,
                name,
                Transfer { way, peer, resource, rect },
                Load::Fold(folding),
            )
        })
    }

    fn transfer(
        &mut self,
        station: &mut Station,
        name: Name,
        whole: Transfer,
        load: Load,
    ) -> Result {
        let (rect, bytes) = (whole.rect, whole.resource.bytes_in(&whole.rect));
        let mut submit = |rect| self.carry(station, name, Transfer { rect, ..whole }, load);
        match bytes {
            _ if rect.is_empty() => Ok(()),
            ..=PIECE_BYTES => submit(rect),
            _ => pieces(rect, PIECE_BYTES / (bytes / rect.len())).try_for_each(submit),
        }
    }

    /// Submits the entry for one message.
    pub(super) fn carry(
        &mut self,
        station: &mut Station,
        name: Name,
        Transfer { way, peer, resource, rect }: Transfer,
        load: Load,
    ) -> Result {
        let tag = self.next_tag(way, peer);
        let (errand, mode) = match (way, load) {
            (Way::Out, _) => {
                let bytes = load.bytes(Use { resource, rect, mode: Mode::Read });
                let credit = self.spending[peer].add(self.steps, bytes);
                (Errand::Send { to: peer, tag, credit, load }, Mode::Read)
            }
            (Way::In, Load::Copy) => (Errand::Receive { from: peer, tag, load }, Mode::Overwrite),
            (Way::In, _) => (Errand::Receive { from: peer, tag, load }, Mode::Write),
        };
        self.submit(station, name, errand, Some(Use { resource, rect, mode })).map(drop)
    }

    pub(super) fn next_tag(&mut self, way: Way, peer: usize) -> Tag {
        let serial = &mut self.serials[peer][way as usize];
        *serial += 1;
        Tag { serial: *serial, digest: self.digest.finish() }
    }
}
