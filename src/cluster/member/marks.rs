//! Making the ranks agree on what has failed.
//!
//! Marks are compared before a step's data moves, by way of rank 0, which receives all of them and
//! then answers.

use super::Member;
use crate::{
    Result,
    cluster::{
        directory::{Doubt, Transfer, Way},
        errand::Load,
    },
    data::{ResourceRef, Use},
    failure::Each,
    name::Name,
    queue::Station,
};
use hairspring_core::Rect;

impl Member {
    /// For a step that not every rank runs whole: has it fail if a task that it depends on has run
    /// on each rank, and failed on any.
    pub(crate) fn share_failures(
        &mut self,
        station: &mut Station,
        name: Name,
        uses: Each<'_>,
    ) -> Result {
        self.dispel(station, name, Doubt::Grave, uses)
    }

    /// Gives all ranks the same marks on what a step reads, where there is at least this much doubt.
    pub(super) fn dispel(
        &mut self,
        station: &mut Station,
        name: Name,
        least: Doubt,
        uses: Each<'_>,
    ) -> Result {
        let mut outcome = Ok(());
        uses(&mut |Use { resource, rect, mode }| {
            while outcome.is_ok()
                && mode.reads()
                && !self.post.is_dry
                && let Some(rect) = self.directory.take_doubt(resource, rect, least)
            {
                outcome = self.pool_marks(station, name, resource, rect);
            }
        });
        outcome
    }

    /// Rank 0 gathers the marks on a box, and hands them all out.
    fn pool_marks(
        &mut self,
        station: &mut Station,
        name: Name,
        resource: ResourceRef,
        rect: Rect,
    ) -> Result {
        let (ways, peers) = match self.rank {
            0 => ([Way::In, Way::Out], 1..self.ranks),
            _ => ([Way::Out, Way::In], 0..1),
        };
        for way in ways {
            for peer in peers.clone() {
                self.carry(station, name, Transfer { way, peer, resource, rect }, Load::Marks)?;
            }
        }
        self.postpone(station);
        Ok(())
    }
}
