//! Keeping the interpreter within a driver's [ration of turns](Target::rations_turns).
//!
//! The passes that one group runs are of two kinds:
//!
//! - They have the same bands, and so take the same trips. It is then enough that each could afford
//!   all the instructions up to its own last. A map of totals takes one more for each tile.
//!   [`RATION`] spares one such trip, and passes with several tiles get half of it.
//! - They are all small. Each takes at most four trips, which even a full list can afford.

use super::{
    Target,
    form::Form,
    format::{CHEAP_COST, PRODUCT, WIDE},
    list::LEAST_GROUPS,
    view::INNER,
};
use hairspring_core::ops::{Elementwise, Precision};

/// What is left of the ration after a thread has fetched the list, and taken one trip through it all.
const RATION: u64 = 50_000;

/// The loops round a pass's instructions take no more turns than this many further ones would.
pub const OVERHEAD: usize = 4;

/// The turns that a tile of a product takes, beside those along its depth.
const PRODUCT_TILE: u64 = 64;

/// The most instructions that a list may have, with their passes' [`OVERHEAD`], up to the end of
/// one of this form.
pub fn most_instructions(form: &Form, target: &Target) -> usize {
    if !target.rations_turns {
        return usize::MAX;
    }
    let is_single = form.precision == Precision::Single;
    let width = if form.alone.wide && is_single { WIDE.width } else { 1 };
    let threads =
        if form.alone.most_threads { target.most_threads() } else { target.usual_threads() };
    let (tiling, cut) = (&form.tiling, form.tiling.cut(threads, width));
    let (tiles, at_once) = match form.kind {
        // The least that each kernel takes at once, which is of `f64`.
        _ if form.is_tiled => (tiling.rows() * cut.parts, 8),
        PRODUCT.. => (tiling.tiles(cut, threads), 2 << cut.lane_bits),
        _ => (tiling.tiles(cut, threads), width << cut.lane_bits),
    };
    let tiles = u64::from(tiles.div_ceil(LEAST_GROUPS).max(1));
    let trips = u64::from(cut.chunk.min(tiling.shape[INNER]).div_ceil(at_once).max(1));
    if form.kind >= PRODUCT {
        return if tiles * (trips + PRODUCT_TILE) <= RATION { usize::MAX } else { 0 };
    }
    // The loop of each costly op takes a turn even when no thread enters it. Another pass may bring
    // the wide kernel, and the instruction may have a store.
    let costly = Elementwise::ALL.iter().filter(|op| op.cost() > CHEAP_COST).count();
    let each = costly as u64 + 2 + if is_single { WIDE.width.into() } else { 0 };
    (RATION / tiles.min(2) / (tiles * trips * each)) as usize
}
