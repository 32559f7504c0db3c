//! What a pass needs of the kernel and the groups that run it.

use super::{
    Target,
    format::{self, LIST_WORDS, SHORT_LIST_WORDS},
    tiling::{Cut, Rule, Tiling},
    turns,
    view::INNER,
};
use hairspring_core::ops::Precision;

/// The round trips to memory, in one group, that cost less than a launch.
const SMALL_TRIPS: u32 = 2;
/// The same on few cores, where a launch wakes threads.
const FEW_CORES_TRIPS: u32 = 4;
/// With more elements than this, a map is bound by the interpreter's rate and not by its delays.
const MANY_ELEMENTS: u32 = 1 << 16;

/// All that a list needs to know of a pass, apart from its body.
#[derive(Clone, Copy, Debug)]
pub struct Form {
    pub precision: Precision,
    pub kind: u32,
    pub tiling: Tiling,
    /// The rows and columns of a product.
    pub size: [u32; 2],
    pub is_tiled: bool,
    /// What it wants when it has groups of its own.
    pub alone: Wants,
    /// What it wants of a group that it shares, if it is small enough to.
    pub shared: Option<Wants>,
    /// See [`turns::most_instructions`].
    most_instructions: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Wants {
    /// The kernel in which a thread takes several indices at once.
    pub wide: bool,
    /// The largest group: a need if its lanes outnumber the usual one, and otherwise a wish.
    pub most_threads: bool,
}

impl Form {
    pub fn of_steps(precision: Precision, kind: u32, tiling: Tiling, target: &Target) -> Self {
        let wide = match tiling.rule {
            Rule::Map { .. } => tiling.rows() * tiling.shape[INNER] > MANY_ELEMENTS,
            Rule::Sum(cut) => tile_trips(&tiling, cut, 1) > SMALL_TRIPS,
        };
        let alone = Wants { wide, most_threads: lacks_lanes(&tiling, target) };
        let shared = shared(&tiling, target, [1, widest(precision)]);
        Self {
            precision,
            kind,
            tiling,
            size: [0; 2],
            is_tiled: false,
            alone,
            shared,
            most_instructions: 0,
        }
        .rationed(target)
    }

    pub fn of_product(
        precision: Precision,
        kind: u32,
        is_tiled: bool,
        tiling: Tiling,
        size: [u32; 2],
        target: &Target,
    ) -> Self {
        let widths = [format::TERMS_AT_ONCE; 2];
        let shared = if kind == format::PRODUCT { shared(&tiling, target, widths) } else { None };
        let alone = Wants { wide: false, most_threads: lacks_lanes(&tiling, target) };
        Self { precision, kind, tiling, size, is_tiled, alone, shared, most_instructions: 0 }
            .rationed(target)
    }

    fn rationed(self, target: &Target) -> Self {
        Self { most_instructions: turns::most_instructions(&self, target), ..self }
    }

    /// Whether it can have this many instructions, counting all that comes before it in its list.
    #[inline]
    pub fn affords(&self, instructions: usize) -> bool {
        instructions + turns::OVERHEAD <= self.most_instructions
    }

    /// Whether both are too large for one group, and give each group the same whole rows.
    pub fn shares_bands(&self, other: &Self) -> bool {
        self.tiling.has_bands_of(&other.tiling) && self.band_cut().and(other.band_cut()).is_some()
    }

    /// Whether a group gets through a tile of steps in less time than a launch takes.
    pub fn has_quick_tiles(&self, cut: Cut) -> bool {
        tile_trips(&self.tiling, cut, widest(self.precision)) <= SMALL_TRIPS
    }

    /// Its cut, if it is too large for one group and gives each whole rows of steps.
    pub fn band_cut(&self) -> Option<Cut> {
        let Rule::Sum(cut) = self.tiling.rule else { return None };
        (cut.parts == 1 && self.kind < format::PRODUCT && self.shared.is_none()).then_some(cut)
    }

    /// The longest list that its kernel takes.
    pub fn list_words(&self) -> usize {
        if self.is_tiled { SHORT_LIST_WORDS } else { LIST_WORDS }
    }
}

/// The most indices that a thread interprets at once.
fn widest(precision: Precision) -> u32 {
    if precision == Precision::Single { format::WIDE.width } else { 1 }
}

fn lacks_lanes(tiling: &Tiling, target: &Target) -> bool {
    matches!(tiling.rule, Rule::Sum(cut) if 1 << cut.lane_bits > target.usual_threads())
}

/// The round trips to memory in one tile, if a thread loads `width` indices at once.
fn tile_trips(tiling: &Tiling, cut: Cut, width: u32) -> u32 {
    cut.chunk.min(tiling.shape[INNER]).div_ceil(width << cut.lane_bits).max(1)
}

/// The least that one group needs to run a pass quickly, given the widths of the two kernels.
fn shared(tiling: &Tiling, target: &Target, [narrow, wide]: [u32; 2]) -> Option<Wants> {
    let trips = |threads, width| {
        let cut = tiling.cut(threads, width);
        tile_trips(tiling, cut, width).saturating_mul(tiling.tiles(cut, threads))
    };
    let (usual, most) = (target.usual_threads(), target.most_threads());
    if !lacks_lanes(tiling, target) && trips(usual, narrow) == 1 {
        return Some(Wants::default());
    }
    let least = trips(most, wide);
    let wants = Wants {
        wide: least < trips(most, narrow),
        most_threads: lacks_lanes(tiling, target) || least < trips(usual, wide),
    };
    (least <= if target.has_few_cores() { FEW_CORES_TRIPS } else { SMALL_TRIPS }).then_some(wants)
}
