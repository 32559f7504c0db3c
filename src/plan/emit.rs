//! Putting instructions on tracks, with the edges that their accesses call for.

use super::{
    Action, Grave, Id, Instruction, Need, Origin, Planner, Stage, Touch, TrackId,
    graph::{Kind, Memory},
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

/// What the instruction that is being planned waits for.
#[derive(Default)]
pub(super) struct Needs {
    /// Of each kind, the latest.
    pub(super) latest: Vec<Need>,
    /// If the graph is kept, all of them, also those that have been met.
    pub(super) all: Vec<Id>,
}

impl Needs {
    #[inline]
    fn add(&mut self, need: Need, keeps_all: bool) {
        if keeps_all {
            self.all.push(need.id);
        }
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

/// Whether any other access can conflict with it.
#[inline]
pub(super) fn is_tracked(used: &Use) -> bool {
    !used.resource.is_frozen() && !used.rect.is_empty()
}

impl Planner {
    /// Adds to `needs` what an access must wait for. If it is by instructions that are about to be
    /// emitted, `end` is when they are over, and all of it must then be [remembered](Self::remember).
    #[inline(always)]
    pub(super) fn precede(&mut self, memory: Memory, used: &Use, end: Option<Need>) {
        if !is_tracked(used) {
            return;
        }
        let (needs, history) = (&mut self.needs, self.key.history(&used.resource, memory));
        history.precede(&used.rect, used.mode.writes(), end, |need| {
            let is_open = || !self.tracks[need.track.index()].has_reached(need);
            if need.id <= self.last_id && (is_open() || self.graph.is_some()) {
                needs.add(need, self.graph.is_some());
            }
        });
    }

    #[inline(always)]
    pub(super) fn remember(&mut self, memory: Memory, used: &Use, end: Need) {
        if is_tracked(used) {
            // A graph shows also the edges that are no longer needed.
            let tracks = if self.graph.is_some() { &[] } else { &*self.tracks };
            let history = self.key.history(&used.resource, memory);
            history.remember(used.rect, used.mode.writes(), end, tracks, self.last_id + 1);
        }
    }

    /// Adds an instruction that waits for `needs`.
    #[inline(always)]
    pub(super) fn emit(
        &mut self,
        draft: Draft<'_>,
        (kind, memory, rect): (Kind, Memory, &Rect),
        bindings: &[Binding],
        touches: impl Iterator<Item = Touch>,
    ) {
        let Draft { origin, track: own, action, args, ends_bulk } = draft;
        let bytes = || if let Kind::Copy { .. } = kind { bindings[0].bytes() } else { 0 };
        self.write_down(origin.name, (kind, memory, rect), bytes);

        let (track, mut follows) = (&mut self.tracks[own.index()], 0);
        let needs = track.needs.append(|tape| {
            for &need in &self.needs.latest {
                // Its own track is issued in order, and a barrier orders what runs.
                match need.stage {
                    Stage::Run if need.track == own => follows = need.id,
                    Stage::Issued if need.track == own => {}
                    _ => tape.push(need),
                }
            }
        });
        track.instructions.push_back(Instruction {
            id: self.last_id,
            origin,
            action,
            follows,
            ends_bulk,
            needs,
            bindings: track.bindings.append(|tape| tape.extend(bindings.iter().copied())),
            touches: track.touches.append(|tape| tape.extend(touches)),
            args: track.args.append(|tape| tape.extend_from_slice(args)),
        });
        self.needs.latest.clear();
        self.unfinished += 1;
        self.unissued += 1;
    }

    /// Adds an instruction that also waits for what conflicts with its `touches`. No two of them meet.
    pub(super) fn emit_ordered(
        &mut self,
        draft: Draft<'_>,
        node: (Kind, Memory, &Rect),
        bindings: &[Binding],
        touches: &[Touch],
    ) {
        for Touch { memory, used } in touches {
            let stage = match (memory, &draft.action) {
                (Memory::Host, Action::Upload) => Stage::Issued,
                (Memory::Host, _) => Stage::Finished,
                (Memory::Device(_), _) => Stage::Run,
            };
            let end = Need { id: self.last_id + 1, track: draft.track, stage };
            self.precede(*memory, used, Some(end));
            self.remember(*memory, used, end);
        }
        if let Some(scribe) = &mut self.graph {
            let on_host = touches.iter().filter(|touch| touch.memory == Memory::Host);
            scribe.follow(self.last_id + 1, &|visit| on_host.clone().for_each(|it| visit(it.used)));
        }
        self.emit(draft, node, bindings, touches.iter().copied());
    }

    /// Gives an id to an instruction that waits for `needs`, and a node if the graph is kept.
    #[inline]
    pub(super) fn write_down(
        &mut self,
        task: Name,
        node: (Kind, Memory, &Rect),
        bytes: impl FnOnce() -> usize,
    ) {
        self.last_id += 1;
        if self.graph.is_some() {
            self.add_node(task, node, bytes());
        }
    }

    /// Drops a value once all that has been planned has finished.
    pub(crate) fn destroy(&mut self, origin: Origin, grave: Grave) {
        self.emit_last(Draft::new(origin, TrackId::CLEANUP, Action::Destroy(grave)));
    }

    /// Adds an instruction that lets go of something, and so waits for all the others.
    pub(super) fn emit_last(&mut self, draft: Draft<'_>) {
        for (track, index) in self.tracks.iter().zip(0..) {
            if let Some(&Instruction { id, .. }) = track.instructions.back() {
                self.needs.add(
                    Need { id, track: TrackId(index), stage: Stage::Finished },
                    self.graph.is_some(),
                );
            }
        }
        self.emit_ordered(draft, (Kind::Destroy, Memory::Host, &Rect::of_shape([0; 3])), &[], &[]);
    }
}
