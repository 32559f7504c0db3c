//! The list of dropped buffers, and which of them no entry can use any more.

use crate::{data::Resource, plan::Grave};
use hairspring_core::{
    prefetch,
    window::{self, Goal, Host, Seq},
};
use std::{collections::VecDeque, sync::Arc};

/// This many buffers for each thread are never a crowd, whatever their size.
const FEW_FOR_A_THREAD: usize = 2;

#[derive(Default)]
pub(super) struct Heap {
    /// Oldest first.
    pieces: VecDeque<Piece>,
    /// How many of the first were out of use at the last look.
    spent: usize,
    /// The bytes of all that have ever been listed, now and at that look.
    total: u64,
    looked_at: u64,
    /// The bytes of those whose resources are here.
    kept: u64,
    few: usize,
}

struct Piece {
    /// The entries from this one on do not use it.
    end: Seq,
    /// The heap's total, before this was added to it.
    before: u64,
    /// `None` if it has been buried, and is only counted.
    resource: Option<Arc<Resource>>,
}

/// Too many bytes that cannot be freed yet, and what would free the oldest quarter of the buffers.
#[derive(Clone, Copy)]
pub(super) struct Crowd {
    pub(super) bytes: u64,
    pub(super) relief: Goal,
}

pub(super) fn weight(resource: &Resource) -> u64 {
    (size_of::<Resource>() + resource.size()) as u64
}

impl Heap {
    pub(super) fn new(threads: usize) -> Self {
        Self { few: FEW_FOR_A_THREAD * threads, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    pub(super) fn kept(&self) -> u64 {
        self.kept
    }

    /// The bytes that have been listed since the last look, if nothing is known to be spent.
    pub(super) fn unseen(&self) -> Option<u64> {
        (self.spent == 0).then_some(self.total - self.looked_at)
    }

    pub(super) fn add(&mut self, end: Seq, bytes: u64, resource: Option<Arc<Resource>>) {
        // Another thread may have read a later tail, and the list has to stay in order.
        let end = self.pieces.back().map_or(end, |last| last.end.or_later(end));
        self.kept += if resource.is_some() { bytes } else { 0 };
        self.pieces.push_back(Piece { end, before: self.total, resource });
        self.total += bytes;
    }

    /// Finds out which pieces the host's window has done with.
    pub(super) fn look(&mut self, host: &impl Host) -> &mut Self {
        let oldest = window::retire(host);
        self.spent = self.pieces.partition_point(|piece| !oldest.is_before(piece.end));
        self.looked_at = self.total;
        self
    }

    /// The pieces that are not known to be spent, if they take over `limit`.
    pub(super) fn crowd(&self, limit: u64) -> Option<Crowd> {
        let count = self.pieces.len() - self.spent;
        let bytes = self.total - self.pieces.get(self.spent)?.before;
        let relief = || Goal::Before(self.pieces[self.spent + count / 4].end);
        (count > self.few && bytes > limit).then(|| Crowd { bytes, relief: relief() })
    }

    /// Takes out the oldest resource, if it is spent.
    pub(super) fn take(&mut self) -> Option<Arc<Resource>> {
        loop {
            self.spent = self.spent.checked_sub(1)?;
            if let Some(resource) = self.pieces.pop_front()?.resource {
                self.kept -= weight(&resource);
                self.prefetch();
                return Some(resource);
            }
        }
    }

    /// Takes out every resource, to be buried.
    pub(super) fn graves(&mut self) -> Vec<Grave> {
        self.kept = 0;
        let grave = |piece: &mut Piece| Some((piece.end, Box::new(piece.resource.take()?) as _));
        self.pieces.iter_mut().filter_map(grave).collect()
    }

    /// Workers have used the next to be freed, and their memory is about to be written here. The
    /// elements of one are found through lines that were asked for two turns earlier.
    fn prefetch(&self) {
        let spent = |index| self.pieces.range(..self.spent).nth(index)?.resource.as_ref();
        spent(3).inspect(|later| fetch(Arc::as_ptr(later).cast(), size_of::<Resource>()));
        spent(1).inspect(|next| fetch(next.elements::<u8>().as_ptr().cast(), next.size()));
    }
}

/// Asks for the first page of an allocation, with the allocator's own words round it.
fn fetch(start: *const u8, len: usize) {
    let lines = (0..len.min(4096) + 2 * prefetch::LINE).step_by(prefetch::LINE);
    lines.for_each(|at| prefetch::to_write(start.wrapping_sub(prefetch::LINE).wrapping_add(at)));
}
