//! The accesses to one memory's copy of a buffer that later ones may have to wait for.

use super::{
    region::{covers, is_same, meet},
    track::{Id, Need, Stage, Track, TrackId},
};
use hairspring_core::Rect;
use std::mem;

/// Past this many, accesses of one kind are remembered as one, which costs some needless waits.
const MAX_REMEMBERED: usize = 32;
/// The same while a graph is kept, which would then show those waits in place of the real ones.
const MAX_DRAWN: usize = 4096;

#[derive(Default)]
pub(super) struct History {
    pasts: Vec<Past>,
    /// It stands for the latest of them, which are not in the list.
    rut: Option<Rut>,
}

/// Launches on one track that have all used the same box, as a loop's do. The first has waited for
/// all that came before, so the others can conflict only with each other.
struct Rut {
    rect: Rect,
    track: TrackId,
    /// The last that wrote, or zero if the first did not. Then none may, as that waits for more.
    written: Id,
    /// The last that only read, or zero.
    read: Id,
}

struct Past {
    rect: Rect,
    writes: bool,
    /// When it is over.
    end: Need,
}

impl History {
    /// Notes a launch that keeps to the rut, if it does, and returns the launch that it follows.
    #[inline(always)]
    pub(super) fn repeat(&mut self, rect: &Rect, writes: bool, launch: Id) -> Option<Id> {
        let rut = self.rut.as_mut().filter(|rut| is_same(&rut.rect, rect))?;
        if writes {
            (rut.written > 0).then(|| mem::replace(&mut rut.written, launch).max(rut.read))
        } else {
            rut.read = launch;
            Some(rut.written)
        }
    }

    /// Remembers a launch that has been [preceded](Self::precede), as the first of a rut. If it only
    /// reads the box, it must not write any of that by another access.
    #[inline]
    pub(super) fn start_rut(&mut self, rect: Rect, writes: bool, end: Need, tracks: &[Track]) {
        let Need { id, track, .. } = end;
        self.make_room(tracks, id);
        let (written, read) = if writes { (id, 0) } else { (0, id) };
        self.rut = Some(Rut { rect, track, written, read });
    }

    #[inline]
    fn leave_rut(&mut self) {
        if let Some(Rut { rect, track, written, read }) = self.rut.take() {
            let past =
                |writes, id| Past { rect, writes, end: Need { id, track, stage: Stage::Run } };
            self.pasts.extend((written > 0).then(|| past(true, written)));
            self.pasts.extend((read > written).then(|| past(false, read)));
        }
    }

    /// Visits what must be over before an access to a box that is not empty. If instructions that
    /// are over by `end` will be remembered for it, it forgets the accesses that those stand for.
    #[inline(always)]
    pub(super) fn precede(
        &mut self,
        rect: &Rect,
        writes: bool,
        end: Option<Need>,
        mut visit: impl FnMut(Need),
    ) {
        self.leave_rut();
        let mut index = 0;
        while let Some(past) = self.pasts.get(index) {
            index += 1;
            if !meet(&past.rect, rect) {
                continue;
            }
            if writes || past.writes {
                visit(past.end);
            }
            let stands_for = |end: Need| writes || (!past.writes && end.is_like(past.end));
            if end.is_some_and(stands_for) && covers(rect, &past.rect) {
                index -= 1;
                self.pasts.swap_remove(index);
            }
        }
    }

    /// To make room it may forget what `tracks` have passed; there are none while a graph is kept.
    /// `planned` is the first instruction that is still being planned.
    #[inline(always)]
    pub(super) fn remember(
        &mut self,
        rect: Rect,
        writes: bool,
        end: Need,
        tracks: &[Track],
        planned: Id,
    ) {
        self.make_room(tracks, planned);
        self.pasts.push(Past { rect, writes, end });
    }

    /// For an access, or the two that a rut leaves.
    #[inline(always)]
    fn make_room(&mut self, tracks: &[Track], planned: Id) {
        if self.pasts.len() + 2 > self.pasts.capacity() {
            self.thin_out(tracks, planned);
        }
    }

    /// The accesses that are being planned stay apart, as no instruction may wait for itself.
    #[cold]
    fn thin_out(&mut self, tracks: &[Track], planned: Id) {
        let is_over =
            |end: Need| tracks.get(end.track.index()).is_some_and(|it| it.has_reached(end));
        self.pasts.retain(|past| !is_over(past.end));
        if self.pasts.len() >= if tracks.is_empty() { MAX_DRAWN } else { MAX_REMEMBERED } {
            let kind = |it: &Past| {
                (it.end.id >= planned, it.end.track.index(), it.end.stage as u8, it.writes)
            };
            self.pasts.sort_unstable_by_key(kind);
            self.pasts.dedup_by(|past, kept| {
                let is_alike = kind(past) == kind(kept);
                if is_alike {
                    (kept.rect, kept.end.id) =
                        (kept.rect.hull(&past.rect), kept.end.id.max(past.end.id));
                }
                is_alike
            });
        }
        self.pasts.reserve(self.pasts.len() / 2 + 2);
    }
}
