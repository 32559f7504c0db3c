//! The accesses to one memory's copy of a buffer that later ones may have to wait for.

use super::{
    region::{covers, meet},
    track::{Id, Need, Track},
};
use hairspring_core::Rect;

/// Past this many, accesses of one kind are remembered as one, which costs some needless waits.
const MAX_REMEMBERED: usize = 32;

#[derive(Default)]
pub(super) struct History(Vec<Past>);

struct Past {
    rect: Rect,
    writes: bool,
    /// When it is over.
    end: Need,
}

impl History {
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
        let mut index = 0;
        while let Some(past) = self.0.get(index) {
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
                self.0.swap_remove(index);
            }
        }
    }

    /// To make room it may forget what `tracks` have passed. `planned` is the first instruction that
    /// is still being planned.
    #[inline(always)]
    pub(super) fn remember(
        &mut self,
        rect: Rect,
        writes: bool,
        end: Need,
        tracks: &[Track],
        planned: Id,
    ) {
        if self.0.len() == self.0.capacity() {
            self.thin_out(tracks, planned);
        }
        self.0.push(Past { rect, writes, end });
    }

    /// The accesses that are being planned stay apart, as no instruction may wait for itself.
    #[cold]
    fn thin_out(&mut self, tracks: &[Track], planned: Id) {
        let is_over =
            |end: Need| tracks.get(end.track.index()).is_some_and(|it| it.has_reached(end));
        self.0.retain(|past| !is_over(past.end));
        if self.0.len() >= MAX_REMEMBERED {
            let kind = |it: &Past| {
                (it.end.id >= planned, it.end.track.index(), it.end.stage as u8, it.writes)
            };
            self.0.sort_unstable_by_key(kind);
            self.0.dedup_by(|past, kept| {
                let is_alike = kind(past) == kind(kept);
                if is_alike {
                    (kept.rect, kept.end.id) =
                        (kept.rect.hull(&past.rect), kept.end.id.max(past.end.id));
                }
                is_alike
            });
        }
        self.0.reserve(self.0.len() / 2);
    }
}
