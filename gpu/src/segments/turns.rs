//! Keeping the interpreter within a driver's [ration of turns](Target::rations_turns).
//!
//! The passes that one group runs are all small, or have the same bands. So it is enough that each
//! pass could afford all the instructions up to its own last, were they its own.

use super::{
    Target,
    form::Form,
    format::{CHEAP_COST, WIDE},
    list::LEAST_GROUPS,
    view::INNER,
};
use hairspring_core::ops::{Elementwise, Precision};

/// What is left of the ration after a thread has fetched the list and found its passes.
const RATION: u64 = 60_000;

/// The loops round a pass's instructions take no more turns than this many further ones would.
pub const OVERHEAD: usize = 4;

/// The least depth that the tiled kernel takes at once.
const LEAST_SLAB: u32 = 8;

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
    let (tiles, at_once) = match form.is_tiled {
        true => (tiling.rows() * cut.parts, LEAST_SLAB),
        false => (tiling.tiles(cut, threads), width << cut.lane_bits),
    };
    let trips = u64::from(tiles.div_ceil(LEAST_GROUPS))
        * u64::from(cut.chunk.min(tiling.shape[INNER]).div_ceil(at_once));
    // The loop of each costly op takes a turn even when no thread enters it. Another pass may bring
    // the wide kernel, and the instruction may have a store.
    let costly = Elementwise::ALL.iter().filter(|op| op.cost() > CHEAP_COST).count();
    let each = costly as u64 + 2 + if is_single { WIDE.width.into() } else { 0 };
    (RATION / (trips.max(1) * each)) as usize
}
