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

use super::Seq;
use crate::{Access, Rect};
use core::array;

/// With more cells than this to visit, walking the whole group is cheaper.
const MAX_CELLS: usize = 32;

/// The count of nodes ever made, up to and including this one. Zero is always retired.
type Link = u64;

/// What a group's nodes have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Group {
    resource: usize,
    /// The base-2 logarithm of a cell's length along each axis.
    scale: [u8; 3],
    writes: bool,
}

impl Group {
    fn of(access: &Access) -> Self {
        let scale =
            |len: usize| (usize::BITS - (len - 1).leading_zeros()).min(usize::BITS - 1) as u8;
        Self {
            resource: access.resource,
            scale: access.rect.shape().map(scale),
            writes: access.mode.writes(),
        }
    }

    fn cell_of(&self, index: [usize; 3]) -> [usize; 3] {
        array::from_fn(|axis| index[axis] >> self.scale[axis])
    }

    fn hash(&self, cell: [usize; 3]) -> usize {
        let kind = u32::from_le_bytes([
            self.writes.into(),
            self.scale[0],
            self.scale[1],
            self.scale[2],
        ]);
        mix(&[self.resource, kind as usize, cell[0], cell[1], cell[2]])
    }
}

/// Fibonacci hashing (Knuth, volume 3, section 6.4), with the good upper bits moved down.
fn mix(words: &[usize]) -> usize {
    const GOLDEN: usize = (0x9e37_79b9_7f4a_7c15_u64 >> (64 - usize::BITS)) as usize;
    let hash = words.iter().fold(0_usize, |hash, word| {
        hash.wrapping_add(*word).wrapping_mul(GOLDEN)
    });
    hash >> (usize::BITS - 16)
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    group: Group,
    rect: Rect,
    seq: Seq,
    superseded: bool,
    /// Along each axis, whether this node or a live older one of its group leaves its cell.
    overhangs: [bool; 3],
    older_in_cell: Link,
    older_in_group: Link,
    /// The newest node of another group. Meaningful while this is the newest of its own.
    next_group: Link,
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
    pub(super) const NONE: Self = Self {
        retired: 0,
        newest: 0,
    };
}

/// The tables, borrowed for one batch of analysis. Both have the same length, a power of two.
pub(super) struct Hazards<'a> {
    pub(super) nodes: &'a mut [Node],
    pub(super) buckets: &'a mut [Bucket],
    pub(super) live: &'a mut Live,
}

/// One access's search for its conflicts.
struct Search<'a, F> {
    access: &'a Access,
    seq: Seq,
    /// Nodes up to this one are retired, or hidden by a write that covers the box.
    floor: Link,
    conflict: F,
}

impl<F: FnMut(Seq)> Search<'_, F> {
    /// Reports `node` if it conflicts, and applies the two rules.
    #[inline]
    fn meet(&mut self, link: Link, node: &mut Node) {
        let rect = &self.access.rect;
        if node.superseded || node.seq == self.seq || !node.rect.overlaps(rect) {
            return;
        }
        (self.conflict)(node.seq);
        if node.group.writes && node.rect.covers(rect) {
            self.floor = link;
        }
        node.superseded = self.access.mode.writes() && rect.covers(&node.rect);
    }
}

impl Hazards<'_> {
    fn node(&mut self, link: Link) -> &mut Node {
        &mut self.nodes[link as usize & (self.nodes.len() - 1)]
    }

    fn bucket(&mut self, hash: usize) -> &mut Bucket {
        &mut self.buckets[hash & (self.buckets.len() - 1)]
    }

    /// The number of accesses that can still be added.
    pub(super) fn room(&self) -> usize {
        self.nodes.len() - (self.live.newest - self.live.retired) as usize
    }

    /// Forgets the accesses of the entries before `oldest`.
    pub(super) fn retire(&mut self, oldest: Seq) {
        while self.live.retired < self.live.newest
            && self.node(self.live.retired + 1).seq.is_before(oldest)
        {
            self.live.retired += 1;
        }
    }

    /// Adds an access of entry `seq`, and calls `conflict` with earlier entries that it must follow.
    /// Following those orders it after every entry that it conflicts with. There must be room.
    pub(super) fn add(&mut self, seq: Seq, access: &Access, conflict: impl FnMut(Seq)) {
        if access.rect.is_empty() {
            return;
        }
        let mut search = Search {
            access,
            seq,
            floor: self.live.retired,
            conflict,
        };
        // Writes first, since only they can raise the floor.
        self.search_groups(&mut search, true);
        if access.mode.writes() {
            self.search_groups(&mut search, false);
        }
        self.insert(seq, access);
    }

    fn search_groups(&mut self, search: &mut Search<'_, impl FnMut(Seq)>, writes: bool) {
        let Access { resource, rect, .. } = *search.access;
        let mut newest = self.bucket(mix(&[resource])).groups;
        while newest > search.floor {
            let Node {
                group,
                overhangs,
                next_group,
                ..
            } = *self.node(newest);
            if group.resource == resource && group.writes == writes {
                let first = group.cell_of(rect.start);
                let cells = Rect {
                    start: array::from_fn(|axis| {
                        first[axis].saturating_sub(overhangs[axis].into())
                    }),
                    end: group
                        .cell_of(rect.end.map(|end| end - 1))
                        .map(|last| last + 1),
                };
                match cells.len() {
                    1 => self.search_cell(search, group, cells.start),
                    ..=MAX_CELLS => cells
                        .indices()
                        .for_each(|cell| self.search_cell(search, group, cell)),
                    _ => self.search_group(search, newest),
                }
            }
            newest = next_group;
        }
    }

    fn search_group(&mut self, search: &mut Search<'_, impl FnMut(Seq)>, mut link: Link) {
        while link > search.floor {
            let node = self.node(link);
            search.meet(link, node);
            link = node.older_in_group;
        }
    }

    /// Searches one cell's chain, and takes superseded nodes out of it.
    #[inline]
    fn search_cell(
        &mut self,
        search: &mut Search<'_, impl FnMut(Seq)>,
        group: Group,
        cell: [usize; 3],
    ) {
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

    fn insert(&mut self, seq: Seq, access: &Access) {
        debug_assert!(self.room() > 0);
        let (group, rect) = (Group::of(access), access.rect);
        let (cell, last_cell) = (
            group.cell_of(rect.start),
            group.cell_of(rect.end.map(|end| end - 1)),
        );
        let mut overhangs: [bool; 3] = array::from_fn(|axis| cell[axis] != last_cell[axis]);
        let older_in_group = self.unlist(group);
        if older_in_group > self.live.retired {
            let older = self.node(older_in_group).overhangs;
            overhangs = array::from_fn(|axis| overhangs[axis] | older[axis]);
        }
        self.live.newest += 1;
        let link = self.live.newest;
        let older_in_cell = core::mem::replace(&mut self.bucket(group.hash(cell)).cell, link);
        let next_group = core::mem::replace(&mut self.bucket(mix(&[group.resource])).groups, link);
        let superseded = false;
        *self.node(link) = Node {
            group,
            rect,
            seq,
            superseded,
            overhangs,
            older_in_cell,
            older_in_group,
            next_group,
        };
    }

    /// Takes a group out of its bucket's list, and returns its newest node: a retired one if none.
    fn unlist(&mut self, group: Group) -> Link {
        let hash = mix(&[group.resource]);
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
