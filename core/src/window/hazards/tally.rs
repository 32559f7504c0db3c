//! The latest accesses to all of one resource: a write, and the reads that follow it.
//!
//! Nothing is ever cleared. A place that has been left behind for so long that the numbers have
//! wrapped can make an entry wait for an earlier one that it need not, which is harmless.

use super::{Entry, Seq};

/// The bit of `readers` that stands for the first.
const FIRST: u32 = 1 << (SPAN - 1);
/// The readers lie within this many entries.
const SPAN: usize = u32::BITS as usize;

#[derive(Clone, Copy)]
pub(super) struct Tally {
    resource: usize,
    /// The place after the writer's, so that zeros stand for none.
    written: Seq,
    first_reader: Seq,
    /// A bit for each entry from `first_reader` on, counting down from the highest.
    readers: u32,
}

impl Tally {
    #[inline(always)]
    pub(super) fn serves(&self, resource: usize) -> bool {
        self.resource == resource
    }

    /// Has the entry follow those that a read or a write of the resource conflicts with.
    #[inline(always)]
    pub(super) fn find(&self, writes: bool, entry: &mut Entry) {
        // Readers follow the writer, so whatever follows them need not.
        if !writes || self.readers == 0 {
            return entry.follow(entry.distance_to(self.written - 1));
        }
        match entry.distance_to(self.first_reader) {
            distance @ ..SPAN => entry.found.add_close(self.readers >> (SPAN - 1 - distance)),
            _ => self.find_far_readers(entry),
        }
    }

    #[inline(never)]
    fn find_far_readers(&self, entry: &mut Entry) {
        let mut readers = self.readers;
        while readers != 0 {
            entry.follow(entry.distance_to(self.last_of(readers)));
            readers &= readers - 1;
        }
    }

    #[inline]
    fn last_of(&self, readers: u32) -> Seq {
        self.first_reader + (SPAN - 1) - readers.trailing_zeros() as usize
    }

    /// Finds an access's conflicts and notes it, unless it is a read too long after the first.
    #[inline(always)]
    pub(super) fn try_add(&mut self, writes: bool, entry: &mut Entry) -> bool {
        if writes {
            self.find(true, entry);
            (self.written, self.readers) = (entry.seq + 1, 0);
            return true;
        }
        let first = if self.readers == 0 { entry.seq } else { self.first_reader };
        let distance = entry.distance_to(first);
        if distance < SPAN {
            // Bits for later entries are from before the numbers wrapped, and would hide this one.
            let bit = FIRST >> distance;
            (self.first_reader, self.readers) = (first, (self.readers | bit) & bit.wrapping_neg());
            self.find(false, entry);
        }
        distance < SPAN
    }

    /// Whether all the accesses that it holds are done.
    #[inline]
    pub(super) fn is_spent(&self, entry: &Entry) -> bool {
        let last = if self.readers == 0 { self.written - 1 } else { self.last_of(self.readers) };
        entry.distance_to(last) > entry.depth
    }

    /// Starts afresh for `resource`, if it is spent.
    #[inline]
    pub(super) fn renew(&mut self, resource: usize, entry: &Entry) {
        if self.is_spent(entry) {
            (self.resource, self.written, self.readers) = (resource, entry.seq - entry.depth, 0);
        }
    }
}
