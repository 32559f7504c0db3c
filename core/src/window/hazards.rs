//! Finds the earlier accesses that conflict with a new one, at a cost that does not grow with the
//! window.
//!
//! Accesses are *nodes* in a ring, linked from newest to oldest. A link to a node whose entry has
//! retired ends its chain, so nothing is ever deleted. A *group* is the nodes of one resource whose
//! boxes have about the same shape. Each group has a grid with cells of that shape, and a node
//! belongs to the cell that holds its first corner. (One grid per resource is simpler, but a mix of
//! tiles and whole-buffer accesses makes every walk long.) Groups and cells each have two chains:
//! one of all their nodes, and one of their writes, which is all that a read has to look at.
//!
//! To find conflicts we visit the resource's groups, and in each the few cells that could reach
//! the new box, or every node if the box spans many cells. Two rules keep the chains short, and
//! both lean on order being transitive:
//!
//! - A write that covers the new box hides everything older.
//! - A new write *supersedes* the nodes that it covers, since whatever meets them meets it too.

use super::{Seq, predecessors::Found};
use crate::{Access, Rect};
use core::{array, mem};

/// With more cells than this to visit, walking the whole group is cheaper.
const MAX_CELLS: usize = 32;

/// The count of nodes ever made, up to and including this one. Zero is always retired.
type Link = u64;

/// A link on each of the two chains.
type Links = [Link; 2];
const ALL: usize = 0;
const WRITES: usize = 1;

/// What a group's nodes have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Group {
    resource: usize,
    /// For each axis a byte: the base-2 logarithm of a cell's length.
    scales: u32,
}

impl Group {
    #[inline]
    fn of(access: &Access) -> Self {
        let scale = |axis: usize| {
            let last = access.rect.end[axis] - access.rect.start[axis] - 1;
            (usize::BITS - last.leading_zeros()).min(usize::BITS - 1) << (8 * axis)
        };
        Self { resource: access.resource, scales: scale(0) | scale(1) | scale(2) }
    }

    /// The cells that hold some of a box.
    #[inline]
    fn cells(self, rect: &Rect) -> Rect {
        let scale = |axis: usize| (self.scales >> (8 * axis)) & (usize::BITS - 1);
        Rect {
            start: array::from_fn(|axis| rect.start[axis] >> scale(axis)),
            end: array::from_fn(|axis| ((rect.end[axis] - 1) >> scale(axis)) + 1),
        }
    }

    /// Cells that are neighbours along the last axis get neighbouring buckets, and never collide.
    #[inline]
    fn hash(self, [z, y, x]: [usize; 3]) -> usize {
        let row = z.wrapping_mul(0x3b9a_ca07).wrapping_add(y);
        mix(self
            .resource
            .wrapping_add(self.scales as usize)
            .wrapping_mul(0x2c1b_3c6d)
            .wrapping_add(row))
        .wrapping_add(x)
    }
}

/// Fibonacci hashing (Knuth, volume 3, section 6.4), with the good upper bits moved down.
#[inline]
fn mix(word: usize) -> usize {
    const GOLDEN: usize = (0x9e37_79b9_7f4a_7c15_u64 >> (64 - usize::BITS)) as usize;
    word.wrapping_mul(GOLDEN) >> (usize::BITS - 16)
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    group: Group,
    /// The newest node of another group. Meaningful while this is the newest of its own.
    next_group: Link,
    older_in_group: Links,
    older_in_cell: Links,
    seq: Seq,
    writes: bool,
    superseded: bool,
    /// A bit for each axis: whether this node or a live older one of its group leaves its cell.
    overhangs: u8,
    rect: Rect,
}

impl Node {
    /// The starts of its group's chains, if it is the newest there and its link is `own`.
    #[inline]
    fn as_newest(&self, own: Link) -> Links {
        [own, if self.writes { own } else { self.older_in_group[WRITES] }]
    }
}

/// The starts of the chains that hash to one place.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    cell: Links,
    groups: Link,
}

// SAFETY: it holds only integers and `bool`s.
unsafe impl bytemuck::Zeroable for Node {}
// SAFETY: it holds only integers.
unsafe impl bytemuck::Zeroable for Bucket {}

/// The nodes in use are those after `retired`, up to and including `newest`.
#[derive(Clone, Copy)]
pub(super) struct Live {
    retired: Link,
    newest: Link,
}

impl Live {
    pub(super) const NONE: Self = Self { retired: 0, newest: 0 };
}

/// The tables, borrowed for one batch of analysis. Both have the same length, a power of two.
pub(super) struct Hazards<'a> {
    pub(super) nodes: &'a mut [Node],
    pub(super) buckets: &'a mut [Bucket],
    pub(super) live: &'a mut Live,
}

/// One access's search for its conflicts.
struct Search<'a> {
    access: &'a Access,
    seq: Seq,
    /// Nodes up to this one are retired, or hidden by a write that covers the box.
    floor: Link,
    /// The chain that holds all that the access can conflict with.
    chain: usize,
    found: &'a mut Found,
}

impl Search<'_> {
    /// Notes `node` if it conflicts, and applies the two rules.
    #[inline(always)]
    fn meet(&mut self, link: Link, node: &mut Node) {
        if node.superseded || node.seq == self.seq {
            return;
        }
        let (ours, theirs) = (&self.access.rect, &node.rect);
        // Most boxes that are met are the same box.
        let differs = |axis: usize| {
            (ours.start[axis] ^ theirs.start[axis]) | (ours.end[axis] ^ theirs.end[axis])
        };
        let is_same = differs(0) | differs(1) | differs(2) == 0;
        if !is_same && !ours.overlaps(theirs) {
            return;
        }
        self.found.add(self.seq.since(node.seq) as u16);
        if node.writes && (is_same || theirs.covers(ours)) {
            self.floor = link;
        }
        node.superseded = self.access.mode.writes() && (is_same || ours.covers(theirs));
    }
}

impl Hazards<'_> {
    #[inline]
    fn node(&mut self, link: Link) -> &mut Node {
        &mut self.nodes[link as usize & (self.nodes.len() - 1)]
    }

    #[inline]
    fn bucket(&mut self, hash: usize) -> &mut Bucket {
        &mut self.buckets[hash & (self.buckets.len() - 1)]
    }

    /// The number of accesses that can still be added.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.nodes.len() - (self.live.newest - self.live.retired) as usize
    }

    /// Forgets the accesses of the entries before `oldest`.
    pub(super) fn retire(&mut self, oldest: Seq) {
        // The nodes are in program order, so the boundary is found by halving.
        let (mut retired, mut live) = (self.live.retired, self.live.newest + 1);
        while retired + 1 < live {
            let middle = retired + (live - retired) / 2;
            *if self.node(middle).seq.is_before(oldest) { &mut retired } else { &mut live } =
                middle;
        }
        self.live.retired = retired;
        if retired == self.live.newest {
            // Starting the ring again keeps a queue that is mostly empty to a few cache lines.
            let lap_end = retired | (self.nodes.len() as Link).saturating_sub(1);
            *self.live = Live { retired: lap_end, newest: lap_end };
        }
    }

    /// Adds an access of entry `seq`, and to `found` the earlier entries that it must follow.
    /// Following those orders it after every entry that it conflicts with. There must be room.
    pub(super) fn add(&mut self, seq: Seq, access: &Access, found: &mut Found) {
        if access.rect.is_empty() {
            return;
        }
        debug_assert!(self.room() > 0);
        let (group, writes, retired) = (Group::of(access), access.mode.writes(), self.live.retired);
        let chain = if writes { ALL } else { WRITES };
        let mut search = Search { access, seq, floor: retired, chain, found };
        let cells = group.cells(&access.rect);
        let hash = group.hash(cells.start);
        let overhang = |axis: usize| u8::from(cells.start[axis] + 1 != cells.end[axis]) << axis;
        let (mut overhangs, mut older_in_group) = (overhang(0) | overhang(1) | overhang(2), [0; 2]);

        // Our own group first, since a write that covers the box is most likely there.
        let newest = self.unlist(group);
        if newest > retired {
            let node = self.node(newest);
            overhangs |= node.overhangs;
            older_in_group = node.as_newest(newest);
            if overhangs == 0 {
                self.search_cell(&mut search, group, hash);
            } else {
                self.search_group(&mut search, newest);
            }
        }
        let link = self.live.newest + 1;
        let next_group = mem::replace(&mut self.bucket(mix(group.resource)).groups, link);
        let mut other = next_group;
        while other > search.floor {
            if self.node(other).group.resource == group.resource {
                self.search_group(&mut search, other);
            }
            other = self.node(other).next_group;
        }

        self.live.newest = link;
        let cell = &mut self.bucket(hash).cell;
        let (older, older_write) = (cell[ALL], cell[WRITES]);
        *cell = [link, if writes { link } else { older_write }];
        // Field by field: a whole node would be built on the stack, and stall as it is copied.
        let node = self.node(link);
        node.rect = access.rect;
        (node.group, node.seq, node.next_group) = (group, seq, next_group);
        (node.older_in_group, node.older_in_cell) = (older_in_group, [older, older_write]);
        (node.writes, node.superseded, node.overhangs) = (writes, false, overhangs);
    }

    /// Meets the nodes that could overlap the box, in the group whose newest node is `newest`.
    #[inline(never)]
    fn search_group(&mut self, search: &mut Search<'_>, newest: Link) {
        let node = self.node(newest);
        let (group, overhangs, mut link) =
            (node.group, node.overhangs, node.as_newest(newest)[search.chain]);
        if link <= search.floor {
            return;
        }
        let mut cells = group.cells(&search.access.rect);
        for (axis, first) in cells.start.iter_mut().enumerate() {
            *first = first.saturating_sub(usize::from(overhangs >> axis & 1));
        }
        if cells.len() <= MAX_CELLS {
            return cells
                .indices()
                .for_each(|cell| self.search_cell(search, group, group.hash(cell)));
        }
        while link > search.floor {
            let node = self.node(link);
            search.meet(link, node);
            link = node.older_in_group[search.chain];
        }
    }

    /// Searches one cell's chain, and takes superseded nodes out of it.
    #[inline(always)]
    fn search_cell(&mut self, search: &mut Search<'_>, group: Group, hash: usize) {
        let chain = search.chain & 1;
        let (mut newer, mut link) = (None, self.bucket(hash).cell[chain]);
        while link > search.floor {
            let node = self.node(link);
            if node.group == group {
                search.meet(link, node);
            }
            let older = node.older_in_cell[chain];
            match (node.superseded, newer) {
                (false, _) => newer = Some(link),
                (true, Some(newer)) => self.node(newer).older_in_cell[chain] = older,
                (true, None) => self.bucket(hash).cell[chain] = older,
            }
            link = older;
        }
    }

    /// Takes a group out of its bucket's list, and returns its newest node: a retired one if none.
    #[inline(always)]
    fn unlist(&mut self, group: Group) -> Link {
        let hash = mix(group.resource);
        let (mut newer, mut link) = (None, self.bucket(hash).groups);
        while link > self.live.retired {
            let node = self.node(link);
            let next = node.next_group;
            if node.group == group {
                match newer {
                    Some(newer) => self.node(newer).next_group = next,
                    None => self.bucket(hash).groups = next,
                }
                break;
            }
            (newer, link) = (Some(link), next);
        }
        link
    }
}
