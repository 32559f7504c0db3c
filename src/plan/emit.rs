//! Putting instructions on tracks, with the edges that their accesses call for.

use super::{
    Action, Grave, Id, Instruction, Need, Origin, Planner, Stage, TrackId,
    graph::{Kind, Memory, Node},
};
use crate::{data::Use, name::Name};
use hairspring_core::{Rect, backend::Binding};

/// The copies that have been planned.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) copies: u64,
    pub(crate) bytes: u64,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.copies += more.copies;
        self.bytes += more.bytes;
    }
}

/// An instruction that has yet to be given its place.
pub(super) struct Draft<'a> {
    pub(super) origin: Origin,
    pub(super) track: TrackId,
    pub(super) action: Action,
    pub(super) args: &'a [u8],
    pub(super) ends_bulk: bool,
}

impl Draft<'_> {
    pub(super) fn new(origin: Origin, track: TrackId, action: Action) -> Self {
        Self { origin, track, action, args: &[], ends_bulk: false }
    }
}

impl Planner {
    /// Adds to `needs` what an access must wait for. If it is by the instruction that is about to
    /// be emitted on a track, `by` says which, and how far that must come for it to be over.
    #[inline]
    pub(super) fn access(&mut self, memory: Memory, used: Use, by: Option<(TrackId, Stage)>) {
        let id = self.last_id + 1;
        let end = by.map(|(track, stage)| Need { id, track, stage });
        // A graph shows also the edges that are no longer needed.
        let (keeps_all, needs) = (self.graph.is_some(), &mut self.needs);
        let tracks = if keeps_all { &[] } else { &*self.tracks };
        let history = &mut self.key.open(&used.resource)[memory].history;
        history.access(used.rect, used.mode.writes(), end, tracks, |need| {
            let is_like =
                |known: &&mut Need| (known.track, known.stage) == (need.track, need.stage);
            match needs.iter_mut().find(is_like) {
                _ if need.id == id => {}
                Some(known) if !keeps_all => known.id = known.id.max(need.id),
                _ => needs.push(need),
            }
        });
    }

    /// Adds an instruction that waits for `needs`, and for what conflicts with its `touches`.
    #[inline]
    pub(super) fn emit(
        &mut self,
        draft: Draft<'_>,
        (kind, memory, rect): (Kind, Memory, Rect),
        bindings: &[Binding],
        touches: impl Iterator<Item = (Memory, Use)> + Clone,
    ) -> Id {
        let Draft { origin, track: own, action, args, ends_bulk } = draft;
        let touches =
            touches.filter(|(_, used)| !used.resource.is_frozen() && !used.rect.is_empty());
        for (memory, used) in touches.clone() {
            let stage = match (memory, &action) {
                (Memory::Host, Action::Upload) => Stage::Issued,
                (Memory::Host, _) => Stage::Finished,
                (Memory::Device(_), _) => Stage::Run,
            };
            self.access(memory, used, Some((own, stage)));
        }
        let bytes = match kind {
            Kind::Copy { .. } => rect.len() * bindings[0].strides[2],
            _ => 0,
        };
        let id = self.write_down(origin.name, (kind, memory, rect), bytes);

        let mut follows = 0;
        let others = self.needs.drain(..).filter(|need| {
            if need.track == own && need.stage == Stage::Run {
                follows = need.id.max(follows);
            }
            need.track != own || need.stage == Stage::Finished
        });
        let track = &mut self.tracks[own.index()];
        let needs = track.needs.extend(others);
        track.instructions.push_back(Instruction {
            id,
            origin,
            action,
            follows,
            ends_bulk,
            needs,
            bindings: track.bindings.extend(bindings.iter().copied()),
            touches: track.touches.extend(touches),
            args: track.args.extend(args.iter().copied()),
        });
        self.unfinished += 1;
        self.unissued += 1;
        id
    }

    /// Gives an id to an instruction that waits for `needs`, and a node if the graph is kept.
    #[inline]
    pub(super) fn write_down(
        &mut self,
        task: Name,
        (kind, memory, rect): (Kind, Memory, Rect),
        bytes: usize,
    ) -> Id {
        if let Some((graph, before)) = &mut self.graph {
            let places = self.needs.iter().filter_map(|need| need.id.checked_sub(*before + 1));
            let after = places.map(|place| place as usize).collect();
            graph.nodes.push(Node { kind, task: task.to_string(), memory, rect, bytes, after });
        }
        self.last_id += 1;
        self.last_id
    }

    /// Drops a value once all that has been planned has finished.
    pub(crate) fn destroy(&mut self, origin: Origin, grave: Grave) {
        self.emit_last(Draft::new(origin, TrackId::CLEANUP, Action::Destroy(grave)));
    }

    /// Adds an instruction that lets go of something, and so waits for all the others.
    pub(super) fn emit_last(&mut self, draft: Draft<'_>) {
        for (index, track) in self.tracks.iter().enumerate() {
            self.needs.extend(track.instructions.back().map(|last| Need {
                id: last.id,
                track: TrackId(index as u8),
                stage: Stage::Finished,
            }));
        }
        let node = (Kind::Destroy, Memory::Host, Rect::of_shape([0; 3]));
        self.emit(draft, node, &[], std::iter::empty());
    }
}
