//! How a chunk's indices are dealt to threads. Shapes have the slowest axis first, and grids last.

use super::unsupported;
use crate::fault::Failure;
use hairspring_core::{
    Rect,
    backend::{Element, Kernel, Parameter},
};
use std::array;

/// The threads of a block, unless the user has chosen.
pub(super) const THREADS: u32 = 256;
/// The indices that a thread of an unrolled entry takes.
pub(super) const UNROLL: usize = 4;
/// The most blocks of an accumulating launch. It depends on no card, so neither does the order.
pub(super) const STRIDING_BLOCKS: usize = 1024;
/// The most elements that a kernel's accumulations can have together: each thread keeps them all.
const ACCUMULATED: usize = 256;

const MAX_THREADS: u32 = 1024;
const MAX_DEPTH: usize = 64;
const MAX_BLOCKS: usize = 65_535;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tiling {
    /// An index to a thread, in blocks of up to this power of two, shaped to the chunk.
    Fitted(u32),
    /// An index to a thread, in blocks of the user's shape.
    Group([u32; 3]),
    /// Several indices to a thread along this axis, so that more loads are in flight.
    Unrolled(usize),
    /// A bounded grid of whole blocks, whose threads stride over the chunk.
    Striding,
}

impl Tiling {
    /// The tilings of a kernel in CUDA C++: for any chunk, and perhaps for large ones.
    pub fn of_source(kernel: &Kernel<'_>) -> Result<(Self, Option<Self>), Failure> {
        let is_odd = |it: &Parameter| {
            it.accumulation
                .is_some_and(|of| of.len == 0 || matches!(it.element, Element::Opaque(_)))
        };
        if kernel.parameters.iter().any(is_odd) {
            return Err(unsupported("an accumulation needs a box of numbers of 32 or 64 bits"));
        }
        let accumulations = kernel.parameters.iter().filter_map(|it| it.accumulation);
        match accumulations.map(|it| it.len).reduce(usize::saturating_add) {
            Some(..=ACCUMULATED) => Ok((Self::Striding, None)),
            Some(len) => Err(unsupported(format_args!(
                "it accumulates {len} elements, and the CUDA backend allows {ACCUMULATED}"
            ))),
            None => {
                let unrolled = Self::Unrolled(if kernel.axes == 1 { 2 } else { 1 });
                let unrolled = kernel.group.is_none().then_some(unrolled);
                Ok((Self::plain(kernel.group, MAX_THREADS)?, unrolled))
            }
        }
    }

    /// An index to a thread, for a kernel that can have `limit` threads in a block.
    pub fn plain(group: Option<[u32; 3]>, limit: u32) -> Result<Self, Failure> {
        let Some(group) = group else {
            return Ok(Self::Fitted(1 << limit.clamp(1, THREADS).ilog2()));
        };
        let tiling = Self::Group(group);
        if (1..=limit).contains(&tiling.most_threads()) && group[0] as usize <= MAX_DEPTH {
            return Ok(tiling);
        }
        Err(unsupported(format_args!(
            "its group is {group:?}, and CUDA allows from 1 to {limit} indices, \
             with {MAX_DEPTH} along the first of three axes"
        )))
    }

    pub fn most_threads(self) -> u32 {
        match self {
            Self::Fitted(threads) => threads,
            Self::Group(group) => group.into_iter().fold(1, u32::saturating_mul),
            Self::Unrolled(_) | Self::Striding => THREADS,
        }
    }

    /// Whether a chunk is large enough for unrolling to gain more than an early start would.
    #[inline]
    pub fn pays(self, shape: [usize; 3]) -> bool {
        let len = shape.into_iter().fold(1, usize::saturating_mul);
        len >= 1 << 21 && matches!(self, Self::Unrolled(axis) if shape[axis] >= 8 * UNROLL)
    }

    /// Gives `each` the part of the chunk, the blocks and the threads of every launch.
    #[inline]
    pub fn cover<E>(
        self,
        chunk: Rect,
        mut each: impl FnMut(Rect, [u32; 3], [u32; 3]) -> Result<(), E>,
    ) -> Result<(), E> {
        let grid = |[z, y, x]: [usize; 3]| [x as u32, y as u32, z as u32];
        let threads = self.threads(chunk.shape());
        let mut tile = threads;
        match self {
            Self::Unrolled(axis) => tile[axis] *= UNROLL,
            Self::Striding => tile[2] *= UNROLL,
            Self::Fitted(_) | Self::Group(_) => {}
        }
        let tiles = |part: Rect| array::from_fn(|axis| part.shape()[axis].div_ceil(tile[axis]));
        if self == Self::Striding {
            let (mut blocks, mut left) = (tiles(chunk), STRIDING_BLOCKS);
            for along in blocks.iter_mut().rev() {
                *along = left.min(*along);
                left /= *along;
            }
            return each(chunk, grid(blocks), grid(threads));
        }
        let [depth, height, _] = tile.map(|len| len * MAX_BLOCKS);
        for z in chunk.range(0).step_by(depth) {
            for y in chunk.range(1).step_by(height) {
                let part = Rect::from([z..z + depth, y..y + height, chunk.range(2)]);
                let part = part.intersection(&chunk);
                each(part, grid(tiles(part)), grid(threads))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn threads(self, shape: [usize; 3]) -> [usize; 3] {
        if let Self::Group(group) = self {
            return group.map(|len| len as usize);
        }
        let total = self.most_threads() as usize;
        let [depth, height, width] = shape.map(|len| len.min(total).next_power_of_two());
        // Rows of 128 keep loads whole, and the rest of a block goes to neighbours that share them.
        let x = width.min((total / (depth * height)).max(128));
        let y = height.min(total / x);
        let z = depth.min(total / (x * y)).min(MAX_DEPTH);
        [z, y, if self == Self::Striding { total / (y * z) } else { x }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_cover_a_chunk_once_within_the_limits_of_a_grid() {
        let mut rng = fastrand::Rng::with_seed(1);
        let tilings = [
            Tiling::Fitted(256),
            Tiling::Fitted(32),
            Tiling::Group([2, 3, 5]),
            Tiling::Unrolled(1),
            Tiling::Unrolled(2),
            Tiling::Striding,
        ];
        for tiling in (0..300).flat_map(|_| tilings) {
            let chunk = Rect::from([20, 20, 24].map(|bits| {
                let (start, bits) = (rng.usize(..9), rng.u32(..=bits));
                start..start + rng.usize(1..=1 << bits)
            }));
            let mut parts: Vec<Rect> = Vec::new();
            let outcome = tiling.cover(chunk, |part, blocks, threads| {
                let total = |lens: [u32; 3]| lens.map(|len| len as usize).iter().product::<usize>();
                assert!(total(threads) <= tiling.most_threads() as usize && threads[2] <= 64);
                assert!(blocks[1].max(blocks[2]) <= 65_535 && total(blocks) > 0);
                for axis in 0..3 {
                    let unroll = if tiling == Tiling::Unrolled(axis) { UNROLL } else { 1 };
                    let reach = blocks[2 - axis] as usize * threads[2 - axis] as usize * unroll;
                    assert!(tiling == Tiling::Striding || reach >= part.shape()[axis]);
                }
                if tiling == Tiling::Striding {
                    assert!(total(threads) == THREADS as usize && total(blocks) <= STRIDING_BLOCKS);
                }
                assert!(chunk.covers(&part) && !parts.iter().any(|other| other.overlaps(&part)));
                parts.push(part);
                Ok::<_, ()>(())
            });
            assert_eq!(outcome, Ok(()));
            assert_eq!(parts.iter().map(Rect::len).sum::<usize>(), chunk.len(), "{tiling:?}");
        }
    }
}
