//! Accesses to boxes, indexed by where they lie.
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
//!
//! Many groups are *tiled*: their boxes have one shape and lie whole tiles apart, so any two are the
//! same or disjoint. One more tile then looks in its own cell only.

use super::{Entry, Seq, mix};
use crate::{Access, Rect};
use core::{array, mem};

/// With more cells than this to visit, walking the whole group is cheaper.
const MAX_CELLS: usize = 32;

/// The count of nodes ever made, up to and including this one. Zero is always retired.
pub(super) type Link = u64;

/// A link on each of the two chains.
pub(in crate::window) type Links = [Link; 2];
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

    /// Cells that are neighbours along the last axis get neighbouring places, and never collide.
    #[inline]
    fn hash(self, [z, y, x]: [usize; 3]) -> usize {
        let row = z.wrapping_mul(0x3b9a_ca07).wrapping_add(y);
        let group = self.resource.wrapping_mul(0x2c1b_3c6d).wrapping_add(self.scales as usize);
        mix(group.wrapping_add(row)).wrapping_add(x)
    }
}

#[derive(Clone, Copy)]
pub(in crate::window) struct Node {
    group: Group,
    /// The newest node of another group. Meaningful while this is the newest of its own.
    next_group: Link,
    older_in_group: Links,
    older_in_cell: Links,
    seq: Seq,
    writes: bool,
    superseded: bool,
    /// A bit for each axis: whether it or a live older one of its group may leave its cell.
    overhangs: u8,
    /// Whether it and the live older ones of its group are all tiles of one tiling.
    is_tiled: bool,
    rect: Rect,
}

impl Node {
    /// Whether a box is one more tile of the group's tiling.
    #[inline(always)]
    fn tiles_with(&self, rect: &Rect) -> bool {
        let is_in_step = |axis: usize| {
            let (ours, theirs) = (self.rect.start[axis], rect.start[axis]);
            let len = rect.end[axis].wrapping_sub(theirs);
            len == self.rect.end[axis] - ours
                && match len & len.wrapping_sub(1) {
                    0 => (ours ^ theirs) & len.wrapping_sub(1) == 0,
                    _ => ours == theirs || ours.abs_diff(theirs).is_multiple_of(len),
                }
        };
        self.is_tiled && is_in_step(0) && is_in_step(1) && is_in_step(2)
    }

    /// The starts of its group's chains, if it is the newest there and its link is `own`.
    #[inline]
    fn as_newest(&self, own: Link) -> Links {
        [own, if self.writes { own } else { self.older_in_group[WRITES] }]
    }
}

// SAFETY: it holds only integers and `bool`s.
unsafe impl bytemuck::Zeroable for Node {}

/// The nodes in use are those after `retired`, up to and including `newest`.
#[derive(Clone, Copy)]
pub(in crate::window) struct Live {
    retired: Link,
    newest: Link,
}

impl Live {
    pub(in crate::window) const NONE: Self = Self { retired: 0, newest: 0 };

    /// Forgets the nodes of the entries before `oldest`.
    pub(in crate::window) fn retire(&mut self, nodes: &[Node], oldest: Seq) {
        // The nodes are in program order, so the boundary is found by halving.
        let (mut retired, mut live) = (self.retired, self.newest + 1);
        while retired + 1 < live {
            let middle = retired + (live - retired) / 2;
            let node = &nodes[middle as usize & (nodes.len() - 1)];
            *if node.seq.is_before(oldest) { &mut retired } else { &mut live } = middle;
        }
        self.retired = retired;
        if retired == self.newest {
            // Starting the ring again keeps a queue that is mostly empty to a few cache lines.
            let lap_end = retired | (nodes.len() as Link).saturating_sub(1);
            *self = Self { retired: lap_end, newest: lap_end };
        }
    }
}

/// The tables, borrowed for one batch of analysis.
pub(super) struct Grid<'a> {
    pub(super) nodes: &'a mut [Node],
    /// The starts of the chains of the cells that hash to each place.
    pub(super) cells: &'a mut [Links],
    pub(super) live: &'a mut Live,
}

/// One access's search for its conflicts.
struct Search<'a> {
    access: &'a Access,
    entry: &'a mut Entry,
    /// Nodes up to this one are retired, or hidden by a write that covers the box.
    floor: Link,
}

impl Search<'_> {
    /// The chain that holds all that the access can conflict with.
    #[inline(always)]
    fn chain(&self) -> usize {
        if self.access.mode.writes() { ALL } else { WRITES }
    }

    /// Notes `node` if it conflicts, and applies the two rules. With `TILED`, its box is known to be
    /// ours or apart from ours.
    #[inline(always)]
    fn meet<const TILED: bool>(&mut self, link: Link, node: &mut Node) {
        let (ours, theirs) = (&self.access.rect, &node.rect);
        let overlaps = |axis: usize| match TILED {
            true => ours.start[axis] == theirs.start[axis],
            false => ours.start[axis] < theirs.end[axis] && theirs.start[axis] < ours.end[axis],
        };
        if !(0..3).rev().all(overlaps) || node.superseded || node.seq == self.entry.seq {
            return;
        }
        if node.writes && (TILED || theirs.covers(ours)) {
            self.floor = link;
        }
        node.superseded = self.access.mode.writes() && (TILED || ours.covers(theirs));
        self.entry.found.add(self.entry.distance_to(node.seq) as u16);
    }
}

impl Grid<'_> {
    #[inline]
    fn node(&mut self, link: Link) -> &mut Node {
        &mut self.nodes[link as usize & (self.nodes.len() - 1)]
    }

    #[inline]
    fn cell(&mut self, hash: usize) -> &mut Links {
        &mut self.cells[hash & (self.cells.len() - 1)]
    }

    /// The number of accesses that can still be added.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.nodes.len() - (self.live.newest - self.live.retired) as usize
    }

    #[inline]
    pub(super) fn is_live(&self, link: Link) -> bool {
        link > self.live.retired
    }

    /// As [`add`](Self::add), if the box is one more tile like the last in the list. Says whether it is.
    #[inline(always)]
    pub(super) fn try_add_tile(
        &mut self,
        groups: &mut Link,
        access: Access,
        entry: &mut Entry,
    ) -> bool {
        let (newest, is_live) = (*groups, self.is_live(*groups));
        let node = self.node(newest);
        let (group, next_group) =
            (Group { resource: access.resource, ..node.group }, node.next_group);
        let is_tile = is_live && node.group == group && node.tiles_with(&access.rect);
        if is_tile {
            *groups = self.live.newest + 1;
            self.add_to_group::<true>(group, newest, next_group, &access, entry);
        }
        is_tile
    }

    /// Finds the conflicts of an access whose box is not empty, and gives it a node. There must be
    /// room. `groups` starts the list that has its resource's groups.
    #[inline]
    pub(super) fn add(&mut self, groups: &mut Link, access: &Access, entry: &mut Entry) {
        let group = Group::of(access);
        let newest = self.unlist(groups, |other| other == group);
        let next_group = mem::replace(groups, self.live.newest + 1);
        self.add_to_group::<false>(group, newest, next_group, access, entry);
    }

    /// Makes the node that follows `newest` in its group. With `TILED`, that one is live and
    /// [tiles with](Node::tiles_with) the box.
    #[inline(always)]
    fn add_to_group<const TILED: bool>(
        &mut self,
        group: Group,
        newest: Link,
        next_group: Link,
        access: &Access,
        entry: &mut Entry,
    ) {
        debug_assert!(self.room() > 0);
        let (seq, writes, cells) = (entry.seq, access.mode.writes(), group.cells(&access.rect));
        let mut search = Search { access, entry, floor: self.live.retired };
        let hash = group.hash(cells.start);
        // A tile that is smaller than its cell may fit where a later one will not, and `TILED` adds no bits.
        let overhang = |axis: usize| {
            let fills_cell = access.rect.range(axis).len().is_power_of_two();
            u8::from(!fills_cell || cells.start[axis] + 1 != cells.end[axis]) << axis
        };
        let (mut overhangs, mut older_in_group) = (overhang(0) | overhang(1) | overhang(2), [0; 2]);
        let mut is_tiled = true;
        // Our own group first, since a write that covers the box is most likely there.
        if TILED || self.is_live(newest) {
            let node = self.node(newest);
            overhangs = node.overhangs | if TILED { 0 } else { overhangs };
            older_in_group = node.as_newest(newest);
            is_tiled = TILED || node.tiles_with(&access.rect);
            if is_tiled || overhangs == 0 {
                self.search_cell::<TILED>(&mut search, group, hash);
            } else {
                self.search_group(&mut search, newest);
            }
        }

        let link = self.live.newest + 1;
        self.live.newest = link;
        let cell = self.cell(hash);
        let older = mem::replace(&mut cell[ALL], link);
        let older_write = if writes { mem::replace(&mut cell[WRITES], link) } else { 0 };
        // Field by field: a whole node would be built on the stack, and stall as it is copied.
        let node = self.node(link);
        node.rect = access.rect;
        (node.group, node.seq, node.next_group) = (group, seq, next_group);
        (node.older_in_group, node.older_in_cell) = (older_in_group, [older, older_write]);
        (node.writes, node.superseded) = (writes, false);
        (node.overhangs, node.is_tiled) = (overhangs, is_tiled);

        if next_group > search.floor {
            // A copy, so that the box can otherwise stay in registers.
            self.search_groups(&{ *access }, search.entry, search.floor, next_group);
        }
    }

    /// Finds the conflicts of an access that covers its resource, and that is kept elsewhere.
    pub(super) fn sweep(&mut self, groups: &mut Link, access: &Access, entry: &mut Entry) {
        self.search_groups(access, entry, self.live.retired, *groups);
        if access.mode.writes() {
            // It supersedes them all.
            while self.unlist(groups, |group| group.resource == access.resource) > self.live.retired
            {
            }
        }
    }

    /// Searches the resource's groups in the list that starts at `newest`, down to `floor`.
    #[inline(never)]
    fn search_groups(&mut self, access: &Access, entry: &mut Entry, floor: Link, mut newest: Link) {
        let mut search = Search { access, entry, floor };
        while newest > search.floor {
            if self.node(newest).group.resource == access.resource {
                self.search_group(&mut search, newest);
            }
            newest = self.node(newest).next_group;
        }
    }

    /// Meets the nodes that could overlap the box, in the group whose newest node is `newest`.
    #[inline(never)]
    fn search_group(&mut self, search: &mut Search<'_>, newest: Link) {
        let node = self.node(newest);
        let (group, overhangs, mut link) =
            (node.group, node.overhangs, node.as_newest(newest)[search.chain()]);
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
                .for_each(|cell| self.search_cell::<false>(search, group, group.hash(cell)));
        }
        // Superseded nodes leave the chain, but for the newest, which stands for the group.
        let (chain, mut newer) = (search.chain(), newest);
        while link > search.floor {
            let node = self.node(link);
            search.meet::<false>(link, node);
            let older = node.older_in_group[chain];
            if node.superseded && link != newest {
                self.node(newer).older_in_group[chain] = older;
            } else {
                newer = link;
            }
            link = older;
        }
    }

    /// Searches one cell's chain, and takes superseded nodes out of it.
    #[inline(always)]
    fn search_cell<const TILED: bool>(
        &mut self,
        search: &mut Search<'_>,
        group: Group,
        hash: usize,
    ) {
        let chain = search.chain();
        let (mut newer, mut link) = (None, self.cell(hash)[chain]);
        while link > search.floor {
            let node = self.node(link);
            if node.group == group {
                search.meet::<TILED>(link, node);
            }
            let older = node.older_in_cell[chain];
            match (node.superseded, newer) {
                (false, _) => newer = Some(link),
                (true, Some(newer)) => self.node(newer).older_in_cell[chain] = older,
                (true, None) => self.cell(hash)[chain] = older,
            }
            link = older;
        }
    }

    /// Takes a group out of a list, and returns its newest node: a retired one if there is none.
    #[inline(always)]
    fn unlist(&mut self, groups: &mut Link, is_wanted: impl Fn(Group) -> bool) -> Link {
        let (mut newer, mut link) = (None, *groups);
        while self.is_live(link) {
            let node = self.node(link);
            let next = node.next_group;
            if is_wanted(node.group) {
                *newer.map_or(groups, |newer| &mut self.node(newer).next_group) = next;
                break;
            }
            (newer, link) = (Some(link), next);
        }
        link
    }
}
