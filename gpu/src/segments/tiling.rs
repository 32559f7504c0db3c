//! How a pass's indices are dealt to threads.
//!
//! Two choices fix the order of a sum: the lanes that share a row, and the parts that it is cut
//! into. Both are made here from shapes alone. Strides decide only which thread is which lane.

use super::{
    Target,
    format::{SHORT_RUN, SQUARE, WIDE},
    view::{INNER, Shape, Strides, dense},
};
use std::cmp::Reverse;

/// This many neighbouring elements fill the least that a device fetches.
const SECTOR: u32 = 8;
/// This many threads usually run in step.
const WARP: u32 = 32;
/// About this many tiles keep a large device busy.
const ENOUGH_TILES: u32 = 512;
/// With more sums than this, fewer lanes for each still fill a large device.
const MANY_SUMS: u32 = 4096;
/// The terms that one thread sums before cutting a row into parts is worth another launch.
const LONG_RUN: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    pub shape: Shape,
    /// Whether neighbouring threads take neighbouring rows.
    pub is_across: bool,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Any thread may take any index, but a tile should have at least `2^row_bits` rows.
    /// `flat` walks the same indices as a map of one axis would.
    Map { row_bits: u32, flat: Strides },
    /// The cut is fixed.
    Sum(Cut),
}

/// How each row is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub lane_bits: u32,
    pub parts: u32,
    /// The indices in a part.
    pub chunk: u32,
}

impl Cut {
    /// For `rows` sums of `len` terms.
    pub fn of_sums(rows: u32, len: u32, target: &Target) -> Self {
        let usual = target.usual_threads();
        // Whichever way the elements lie, a tile is a sector wide and a sector high if it can be.
        let (most_lanes, least_run) = match rows {
            1 if len <= target.most_threads() * WIDE.width => (target.most_threads(), 1),
            _ if rows <= MANY_SUMS => (usual / rows.next_power_of_two().min(SECTOR), SHORT_RUN),
            _ => (usual / (2 * SECTOR), WIDE.width),
        };
        let lanes = len.div_ceil(least_run).next_power_of_two().min(most_lanes);
        let tiles = rows.div_ceil((usual / lanes).max(1));
        let is_long = len > lanes * LONG_RUN && tiles < ENOUGH_TILES / 4;
        let parts = if is_long { 2 * ENOUGH_TILES / tiles } else { 1 };
        Self::new(lanes, len, parts, lanes * LONG_RUN / 2)
    }

    /// For the tiled product, in which a whole group takes each of the squares.
    pub fn of_squares(squares: u32, depth: u32, threads: u32) -> Self {
        Self::new(threads, depth, (ENOUGH_TILES / squares).max(1), SQUARE)
    }

    /// At most `parts` parts, whose length is a multiple of `unit`.
    fn new(lanes: u32, len: u32, parts: u32, unit: u32) -> Self {
        let chunk = len.max(1).div_ceil(parts).next_multiple_of(unit);
        Self { lane_bits: lanes.ilog2(), parts: len.max(1).div_ceil(chunk), chunk }
    }
}

impl Tiling {
    /// Tiles a map, and rewrites its views' strides to match. The first view is one that it stores.
    pub fn of_map(mut shape: Shape, views: &mut [Strides]) -> Self {
        let mut order = [0, 1, 2, 3, 4];
        order.sort_unstable_by_key(|&axis| (Reverse(views[0][axis].unsigned_abs()), axis));
        shape = order.map(|axis| shape[axis]);
        views.iter_mut().for_each(|strides| *strides = order.map(|axis| strides[axis]));
        merge(&mut shape, views, INNER + 1);

        let mut flat = dense(shape);
        let longest = (0..INNER).max_by_key(|&axis| shape[axis]).unwrap_or_default();
        let is_across = shape[INNER] < WARP && shape[longest] >= WARP;
        let mut swap = |views: &mut [Strides], a, b| {
            shape.swap(a, b);
            views.iter_mut().chain([&mut flat]).for_each(|strides| strides.swap(a, b));
        };
        let row_bits = if is_across {
            // Rows are too short to share, so the longest axis takes their place.
            swap(views, longest, INNER);
            (longest..INNER - 1).for_each(|axis| swap(views, axis, axis + 1));
            shape[..INNER].iter().product::<u32>().next_power_of_two().min(WARP).ilog2()
        } else if let Some(axis) = views.iter().find_map(closer_axis) {
            // Some view is transposed, so a tile is as high as two sectors.
            swap(views, axis, INNER - 1);
            shape[INNER - 1].next_power_of_two().min(2 * SECTOR).ilog2()
        } else {
            0
        };
        Self { shape, is_across, rule: Rule::Map { row_bits, flat } }
    }

    /// Tiles sums along rows, and rewrites its views' strides to match. The last view is written.
    pub fn of_reduction(mut shape: Shape, views: &mut [Strides], cut: Cut) -> Self {
        merge(&mut shape, views, INNER);
        let is_across = views[..views.len() - 1].iter().any(lies_across);
        Self { shape, is_across, rule: Rule::Sum(cut) }
    }

    #[inline]
    pub fn rows(&self) -> u32 {
        self.shape[..INNER].iter().product()
    }

    /// The cut for groups of `threads`, each of which takes `width` indices of a map.
    #[inline]
    pub fn cut(&self, threads: u32, width: u32) -> Cut {
        match self.rule {
            Rule::Sum(cut) => cut,
            Rule::Map { row_bits, .. } => {
                let len = self.shape[INNER];
                let lanes = len.div_ceil(width).next_power_of_two().min(threads >> row_bits);
                Cut {
                    lane_bits: lanes.ilog2(),
                    parts: len.div_ceil(lanes * width),
                    chunk: lanes * width,
                }
            }
        }
    }

    /// The number of tiles, with groups that have room for the cut's lanes.
    #[inline]
    pub fn tiles(&self, cut: Cut, threads: u32) -> u32 {
        self.rows().div_ceil(threads >> cut.lane_bits) * cut.parts
    }
}

/// Whether a view's neighbouring rows lie closer than the neighbours within a row.
pub fn lies_across(strides: &Strides) -> bool {
    (1..strides[INNER].unsigned_abs()).contains(&strides[INNER - 1].unsigned_abs())
}

/// The axis along which a view's elements lie closest, unless that is along its rows.
fn closer_axis(strides: &Strides) -> Option<usize> {
    let distance = |axis: &usize| strides[*axis].unsigned_abs();
    (0..INNER).filter(|axis| (1..distance(&INNER)).contains(&distance(axis))).min_by_key(distance)
}

/// Among the first `axes`, joins neighbours that every view walks as one, and puts ones in front.
fn merge(shape: &mut Shape, views: &mut [Strides], axes: usize) {
    let mut last = axes - 1;
    for axis in (0..last).rev() {
        let len = std::mem::replace(&mut shape[axis], 1);
        let follows = |strides: &Strides| {
            i64::from(strides[axis]) == i64::from(strides[last]) * i64::from(shape[last])
        };
        if len == 1 {
            continue;
        }
        if shape[last] > 1 && views.iter().all(follows) {
            views.iter_mut().for_each(|strides| strides[axis] = 0);
        } else {
            last -= usize::from(shape[last] > 1);
            views.iter_mut().for_each(|strides| strides.swap(axis, last));
        }
        shape[last] *= len;
    }
}
