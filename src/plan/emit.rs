//! Putting instructions on tracks, with the edges that their accesses call for.

use super::{
    Action, Grave, Id, Instruction, Need, Origin, Planner, Stage, TrackId,
    graph::{Kind, Memory, Node},
};
use crate::{data::Use, name::Name};
use hairspring_core::{Rect, backend::Binding};
use std::mem;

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

/// What the instruction that is being planned waits for.
#[derive(Default)]
pub(super) struct Needs {
    /// Of each kind, the latest.
    pub(super) latest: Vec<Need>,
    /// If the graph is kept, all of them, also those that have been met.
    all: Vec<Id>,
}

impl Needs {
    #[inline]
    fn add(&mut self, need: Need) {
        match self.latest.iter_mut().find(|known| known.is_like(need)) {
            Some(known) => known.id = known.id.max(need.id),
            None => self.latest.push(need),
        }
    }

    pub(super) fn clear(&mut self) {
        self.latest.clear();
        self.all.clear();
    }
}

impl Planner {
    /// Adds to `needs` what an access that no instruction stands for must wait for.
    pub(super) fn access(&mut self, memory: Memory, used: &Use) {
        let (needs, history) = (&mut self.needs, self.key.history(&used.resource, memory));
        history.access(&used.rect, used.mode.writes(), None, &[], |need| {
            needs.all.extend(self.graph.is_some().then_some(need.id));
            needs.add(need);
        });
    }

    /// Adds an instruction that waits for `needs`, and for what conflicts with its `touches`.
    #[inline(always)]
    pub(super) fn emit<'u>(
        &mut self,
        draft: Draft<'_>,
        (kind, memory, rect): (Kind, Memory, &Rect),
        bindings: &[Binding],
        touches: impl Iterator<Item = (Memory, &'u Use)>,
    ) {
        let Draft { origin, track: own, action, args, ends_bulk } = draft;
        let (id, keeps_graph, mut follows) = (self.last_id + 1, self.graph.is_some(), 0);
        let on_host =
            if matches!(action, Action::Upload) { Stage::Issued } else { Stage::Finished };
        let mut kept = mem::take(&mut self.tracks[own.index()].touches);
        let touches = kept.append(|kept| {
            let (needs, tracks) = (&mut self.needs, if keeps_graph { &[] } else { &*self.tracks });
            for (memory, used) in touches {
                if used.resource.is_frozen() || used.rect.is_empty() {
                    continue;
                }
                kept.push((memory, *used));
                let stage = if memory == Memory::Host { on_host } else { Stage::Run };
                let (end, history) =
                    (Need { id, track: own, stage }, self.key.history(&used.resource, memory));
                history.access(&used.rect, used.mode.writes(), Some(end), tracks, |need| {
                    if need.id == id {
                        return;
                    }
                    if keeps_graph {
                        needs.all.push(need.id);
                    }
                    // Its own track is issued in order, and a barrier orders what runs.
                    match need.stage {
                        Stage::Run if need.track == own => follows = need.id.max(follows),
                        Stage::Issued if need.track == own => {}
                        _ => needs.add(need),
                    }
                });
            }
        });
        let bytes =
            || if let Kind::Copy { .. } = kind { rect.len() * bindings[0].strides[2] } else { 0 };
        self.write_down(origin.name, (kind, memory, rect), bytes);

        let track = &mut self.tracks[own.index()];
        track.touches = kept;
        track.instructions.push_back(Instruction {
            id,
            origin,
            action,
            follows,
            ends_bulk,
            needs: track
                .needs
                .append(|tape| self.needs.latest.iter().for_each(|&need| tape.push(need))),
            bindings: track.bindings.append(|tape| tape.extend_from_slice(bindings)),
            touches,
            args: track.args.append(|tape| tape.extend_from_slice(args)),
        });
        self.needs.latest.clear();
        self.unfinished += 1;
        self.unissued += 1;
    }

    /// As [`emit`](Self::emit), in one copy for all but launches.
    #[inline(never)]
    pub(super) fn emit_listed(
        &mut self,
        draft: Draft<'_>,
        node: (Kind, Memory, &Rect),
        bindings: &[Binding],
        touches: &[(Memory, Use)],
    ) {
        self.emit(draft, node, bindings, touches.iter().map(|(memory, used)| (*memory, used)));
    }

    /// Gives an id to an instruction that waits for `needs`, and a node if the graph is kept.
    #[inline]
    pub(super) fn write_down(
        &mut self,
        task: Name,
        (kind, memory, &rect): (Kind, Memory, &Rect),
        bytes: impl FnOnce() -> usize,
    ) {
        if let Some((graph, before)) = &mut self.graph {
            let places = self.needs.all.drain(..).filter_map(|id| id.checked_sub(*before + 1));
            let (after, task) = (places.map(|place| place as usize).collect(), task.to_string());
            graph.nodes.push(Node { kind, task, memory, rect, bytes: bytes(), after });
        }
        self.last_id += 1;
    }

    /// Drops a value once all that has been planned has finished.
    pub(crate) fn destroy(&mut self, origin: Origin, grave: Grave) {
        self.emit_last(Draft::new(origin, TrackId::CLEANUP, Action::Destroy(grave)));
    }

    /// Adds an instruction that lets go of something, and so waits for all the others.
    pub(super) fn emit_last(&mut self, draft: Draft<'_>) {
        for (track, index) in self.tracks.iter().zip(0..) {
            if let Some(&Instruction { id, .. }) = track.instructions.back() {
                self.needs.add(Need { id, track: TrackId(index), stage: Stage::Finished });
                self.needs.all.extend(self.graph.is_some().then_some(id));
            }
        }
        self.emit_listed(draft, (Kind::Destroy, Memory::Host, &Rect::of_shape([0; 3])), &[], &[]);
    }
}
