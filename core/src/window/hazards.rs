//! Finds the earlier accesses that conflict with a new one, at a cost that does not grow with the
//! window.
//!
//! Accesses are *nodes* in a ring, linked from newest to oldest. A link to a node whose entry has
//! retired ends its chain, so nothing is ever deleted. A *group* is the nodes of one resource that
//! all read or all write, and whose boxes have about the same shape. Each group has a grid with
//! cells of that shape, and a node belongs to the cell that holds its first corner. (One grid per
//! resource is simpler, but a mix of tiles and whole-buffer accesses makes every walk long.)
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
/// This many of a group's newest nodes are met before its grid is consulted. They are often all.
const RECENT_NODES: usize = 3;

/// The count of nodes ever made, up to and including this one. Zero is always retired.
type Link = u64;

/// What a group's nodes have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Group {
    resource: usize,
    /// For each axis a byte, the base-2 logarithm of a cell's length. Above them, `WRITES`.
    kind: u32,
}

impl Group {
    const WRITES: u32 = 1 << 24;

    #[inline]
    fn of(access: &Access) -> Self {
        let scale = |axis: usize| {
            let last = access.rect.end[axis] - access.rect.start[axis] - 1;
            (usize::BITS - last.leading_zeros()).min(usize::BITS - 1) << (8 * axis)
        };
        let writes = if access.mode.writes() { Self::WRITES } else { 0 };
        Self { resource: access.resource, kind: scale(0) | scale(1) | scale(2) | writes }
    }

    #[inline]
    fn writes(self) -> bool {
        self.kind & Self::WRITES != 0
    }

    /// The cells that hold some of a box.
    #[inline]
    fn cells(self, rect: &Rect) -> Rect {
        let scale = |axis: usize| (self.kind >> (8 * axis)) & (usize::BITS - 1);
        Rect {
            start: array::from_fn(|axis| rect.start[axis] >> scale(axis)),
            end: array::from_fn(|axis| ((rect.end[axis] - 1) >> scale(axis)) + 1),
        }
    }

    #[inline]
    fn hash(self, [z, y, x]: [usize; 3]) -> usize {
        let place =
            z.wrapping_mul(0x3b9a_ca07).wrapping_add(y.wrapping_mul(0x10_0193)).wrapping_add(x);
        mix(self.resource.wrapping_add(self.kind as usize).wrapping_mul(0x2c1b_3c6d) ^ place)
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
    older_in_group: Link,
    older_in_cell: Link,
    seq: Seq,
    superseded: bool,
    /// A bit for each axis: whether this node or a live older one of its group leaves its cell.
    overhangs: u8,
    rect: Rect,
}

/// The starts of the chains that hash to one place.
#[derive(Clone, Copy)]
pub(super) struct Bucket {
    cell: Link,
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
    found: &'a mut Found,
}

impl Search<'_> {
    /// Notes `node` if it conflicts, and applies the two rules.
    #[inline(always)]
    fn meet(&mut self, link: Link, node: &mut Node) {
        let rect = &self.access.rect;
        // No box here is empty, so this is all that overlapping takes. The last axis decides most.
        let meets = |axis: usize| {
            node.rect.start[axis] < rect.end[axis] && rect.start[axis] < node.rect.end[axis]
        };
        if !(meets(2) && meets(1) && meets(0)) || node.superseded || node.seq == self.seq {
            return;
        }
        self.found.add(self.seq.since(node.seq) as u16);
        if node.group.writes() && node.rect.covers(rect) {
            self.floor = link;
        }
        node.superseded = self.access.mode.writes() && rect.covers(&node.rect);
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
        let mut search = Search { access, seq, floor: self.live.retired, found };
        let groups = self.bucket(mix(access.resource)).groups;
        // Writes first, since only they can raise the floor.
        self.search_groups(&mut search, groups, true);
        if access.mode.writes() {
            self.search_groups(&mut search, groups, false);
        }
        self.insert(seq, access);
    }

    #[inline(always)]
    fn search_groups(&mut self, search: &mut Search<'_>, mut newest: Link, writes: bool) {
        while newest > search.floor {
            let &mut Node { group, next_group, .. } = self.node(newest);
            if group.resource == search.access.resource && group.writes() == writes {
                let older = self.search_group(search, newest, RECENT_NODES);
                if older > search.floor {
                    self.search_grid(search, older);
                }
            }
            newest = next_group;
        }
    }

    /// Meets up to `most` nodes of a group, from `link` back, and returns the next.
    #[inline(always)]
    fn search_group(&mut self, search: &mut Search<'_>, mut link: Link, mut most: usize) -> Link {
        while link > search.floor && most > 0 {
            let node = self.node(link);
            search.meet(link, node);
            (link, most) = (node.older_in_group, most - 1);
        }
        link
    }

    /// Meets the nodes of a group, from `link` back, that could overlap the box.
    fn search_grid(&mut self, search: &mut Search<'_>, link: Link) {
        let &mut Node { group, overhangs, .. } = self.node(link);
        let mut cells = group.cells(&search.access.rect);
        for (axis, first) in cells.start.iter_mut().enumerate() {
            *first = first.saturating_sub(usize::from(overhangs >> axis & 1));
        }
        if cells.len() > MAX_CELLS {
            self.search_group(search, link, usize::MAX);
        } else {
            cells.indices().for_each(|cell| self.search_cell(search, group, cell));
        }
    }

    /// Searches one cell's chain, and takes superseded nodes out of it.
    #[inline(always)]
    fn search_cell(&mut self, search: &mut Search<'_>, group: Group, cell: [usize; 3]) {
        let hash = group.hash(cell);
        let (mut newer, mut link) = (None, self.bucket(hash).cell);
        while link > search.floor {
            let node = self.node(link);
            if node.group == group {
                search.meet(link, node);
            }
            let older = node.older_in_cell;
            match (node.superseded, newer) {
                (false, _) => newer = Some(link),
                (true, Some(newer)) => self.node(newer).older_in_cell = older,
                (true, None) => self.bucket(hash).cell = older,
            }
            link = older;
        }
    }

    #[inline(always)]
    fn insert(&mut self, seq: Seq, access: &Access) {
        debug_assert!(self.room() > 0);
        let group = Group::of(access);
        let cells = group.cells(&access.rect);
        let overhang = |axis: usize| u8::from(cells.start[axis] + 1 != cells.end[axis]) << axis;
        let mut overhangs = overhang(0) | overhang(1) | overhang(2);
        let older_in_group = self.unlist(group);
        if older_in_group > self.live.retired {
            overhangs |= self.node(older_in_group).overhangs;
        }
        self.live.newest += 1;
        let link = self.live.newest;
        let older_in_cell = mem::replace(&mut self.bucket(group.hash(cells.start)).cell, link);
        let next_group = mem::replace(&mut self.bucket(mix(group.resource)).groups, link);
        // Field by field: a whole node would be built on the stack, and stall as it is copied.
        let node = self.node(link);
        node.rect = access.rect;
        (node.group, node.seq) = (group, seq);
        (node.next_group, node.older_in_group, node.older_in_cell) =
            (next_group, older_in_group, older_in_cell);
        (node.superseded, node.overhangs) = (false, overhangs);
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
