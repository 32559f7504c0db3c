//! Finds the earlier accesses that conflict with a new one, at a cost that does not grow with the
//! window.
//!
//! Any access can be kept as a node of the [`grid`]. One to all of a resource needs no geometry, so
//! it is only noted in the resource's [`Tally`], unless that is full or serves another resource.
//! A new access is compared with what both hold.

mod grid;
mod tally;
#[cfg(all(test, not(loom)))]
mod tests;

pub(super) use grid::{Links, Live, Node};

use super::{Seq, predecessors::Found};
use crate::{Access, Mode, Rect};
use core::{fmt, ops::Range};
use grid::{Grid, Link};
use tally::Tally;

/// What is known of the resources that hash to one place.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    /// The start of the list of their groups.
    groups: Link,
    tally: Tally,
}

impl Bucket {
    #[inline(always)]
    fn of(resource: usize, buckets: &mut [Self]) -> &mut Self {
        &mut buckets[mix(resource) & (buckets.len() - 1)]
    }
}

// SAFETY: it holds only integers.
unsafe impl bytemuck::Zeroable for Bucket {}

/// Fibonacci hashing (Knuth, volume 3, section 6.4), with the good upper bits moved down.
#[inline]
fn mix(word: usize) -> usize {
    const GOLDEN: usize = (0x9e37_79b9_7f4a_7c15_u64 >> (64 - usize::BITS)) as usize;
    word.wrapping_mul(GOLDEN) >> (usize::BITS - 16)
}

/// The entry whose predecessors are being found.
struct Entry {
    seq: Seq,
    /// Entries further back than this are done.
    depth: usize,
    found: Found,
}

impl Entry {
    #[inline(always)]
    fn distance_to(&self, earlier: Seq) -> usize {
        self.seq.0.wrapping_sub(earlier.0)
    }

    #[inline(always)]
    fn follow(&mut self, distance: usize) {
        if distance <= self.depth {
            self.found.add(distance as u16);
        }
    }
}

/// Is told an entry's accesses, and works out which entries it must follow.
pub struct Survey<'a> {
    grid: Grid<'a>,
    buckets: &'a mut [Bucket],
    entry: Entry,
}

impl<'a> Survey<'a> {
    /// Borrows the tables for a batch of analysis, and forgets the entries before `oldest`.
    /// All have the same length, a power of two.
    #[inline]
    pub(super) fn new(
        nodes: &'a mut [Node],
        cells: &'a mut [Links],
        buckets: &'a mut [Bucket],
        live: &'a mut Live,
        oldest: Seq,
    ) -> Self {
        live.retire(nodes, oldest);
        let entry = Entry { seq: oldest, depth: 0, found: Found::default() };
        Self { grid: Grid { nodes, cells, live }, buckets, entry }
    }

    /// Moves on to a later entry.
    #[inline]
    pub(super) fn begin(&mut self, seq: Seq) {
        let entry = &mut self.entry;
        (entry.seq, entry.depth) = (seq, entry.depth + seq.0.wrapping_sub(entry.seq.0));
        entry.found.clear();
    }

    /// The number of accesses that can still be added.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.grid.room()
    }

    /// Following these orders the entry after every earlier one that it conflicts with.
    #[inline]
    pub(super) fn found(&mut self) -> &mut Found {
        &mut self.entry.found
    }

    /// Adds an access to any box.
    #[inline(always)]
    pub fn add(&mut self, Access { resource, rect, mode }: Access) {
        // The type of a task mostly settles which arm it takes. Firmware saves the flash.
        let is_flat = cfg!(not(target_os = "none")) && rect.start[0] == 0 && rect.end[0] == 1;
        match (is_flat, mode.writes()) {
            (true, true) => self.add_flat::<true>(resource, rect.range(1), rect.range(2)),
            (true, false) => self.add_flat::<false>(resource, rect.range(1), rect.range(2)),
            (false, _) => self.add_any(&Access { resource, rect, mode }),
        }
    }

    /// A box of one or two dimensions fits in registers, and is most often one more tile.
    #[inline(never)]
    fn add_flat<const WRITES: bool>(&mut self, resource: usize, y: Range<usize>, x: Range<usize>) {
        let rect = Rect { start: [0, y.start, x.start], end: [1, y.end, x.end] };
        let mode = if WRITES { Mode::Write } else { Mode::Read };
        let Self { grid, buckets, entry } = self;
        let Bucket { groups, tally } = Bucket::of(resource, buckets);
        let is_added = (!tally.serves(resource) || tally.is_spent(entry))
            && grid.try_add_tile(groups, Access { resource, rect, mode }, entry);
        if !is_added {
            self.add_any(&Access { resource, rect, mode });
        }
    }

    #[inline(never)]
    fn add_any(&mut self, access: &Access) {
        let Self { grid, buckets, entry } = self;
        let Bucket { groups, tally } = Bucket::of(access.resource, buckets);
        if access.rect.is_empty() {
            return;
        }
        if tally.serves(access.resource) {
            tally.find(access.mode.writes(), entry);
        }
        grid.add(groups, access, entry);
    }

    /// Adds an access whose box covers all others of its resource, at a fraction of the cost.
    #[inline(always)]
    pub fn add_whole(&mut self, access: Access) {
        let bucket = Bucket::of(access.resource, self.buckets);
        let is_noted = bucket.tally.serves(access.resource)
            && !self.grid.is_live(bucket.groups)
            && bucket.tally.try_add(access.mode.writes(), &mut self.entry);
        if !is_noted {
            self.add_whole_among_others(&{ access });
        }
    }

    #[inline(never)]
    fn add_whole_among_others(&mut self, access: &Access) {
        let Self { grid, buckets, entry } = self;
        let Bucket { groups, tally } = Bucket::of(access.resource, buckets);
        tally.renew(access.resource, entry);
        if !(tally.serves(access.resource) && tally.try_add(access.mode.writes(), entry)) {
            self.add_any(access);
        } else if grid.is_live(*groups) && !access.rect.is_empty() {
            grid.sweep(groups, access, entry);
        }
    }
}

impl fmt::Debug for Survey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Survey").field("seq", &self.entry.seq).finish_non_exhaustive()
    }
}
