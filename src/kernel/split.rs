//! Cutting a range into chunks.

use hairspring_core::Rect;
use std::array;

/// Even a small range is cut this often, for nothing is known of what an index costs.
const MIN_CHUNKS: usize = 16;
/// A larger range gets a chunk for each [`INDICES_PER_CHUNK`], up to this many.
const MAX_CHUNKS: usize = 64;
const INDICES_PER_CHUNK: usize = 4096;

/// The most chunks that may be asked for.
pub(super) const CHUNK_LIMIT: usize = 1024;

/// A range, and a grid of chunks over it.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub(super) range: Rect,
    /// Chunks' edges lie a multiple of this from the range's start.
    granularity: [usize; 3],
    counts: [u16; 3],
}

impl Split {
    /// At most `most` chunks, cut along the first axes first, so that they keep whole rows.
    pub(super) fn new(range: Rect, granularity: [usize; 3], most: Option<usize>) -> Self {
        let by_size = || (range.len() / INDICES_PER_CHUNK).clamp(MIN_CHUNKS, MAX_CHUNKS);
        let mut left = most.map_or_else(by_size, |most| most.clamp(1, CHUNK_LIMIT));
        let (lengths, granularity) = (range.shape(), granularity.map(|len| len.max(1)));
        let counts = array::from_fn(|axis| {
            let count = lengths[axis].div_ceil(granularity[axis]).min(left);
            left /= count.max(1);
            count as u16
        });
        Self { range, granularity, counts }
    }

    /// The number of chunks. None is empty.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.counts.into_iter().map(usize::from).product()
    }

    #[inline]
    pub(super) fn chunk(&self, mut index: usize) -> Rect {
        let mut chunk = self.range;
        for axis in (0..3).rev().filter(|&axis| self.counts[axis] > 1) {
            let (count, granule) = (usize::from(self.counts[axis]), self.granularity[axis]);
            let len = self.range.range(axis).len();
            let granules = len.div_ceil(granule);
            let edge = |place: usize| {
                let before = place * (granules / count) + place.min(granules % count);
                self.range.start[axis] + before.saturating_mul(granule).min(len)
            };
            (chunk.start[axis], chunk.end[axis]) = (edge(index % count), edge(index % count + 1));
            index /= count;
        }
        chunk
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_are_aligned_and_never_empty_and_hold_each_index_once() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let range = Rect::from([(); 3].map(|()| rng.usize(..3)..rng.usize(2..12)));
            let granularity = [(); 3].map(|()| rng.usize(1..5));
            let most = rng.bool().then(|| rng.usize(1..40));
            let split = Split::new(range, granularity, most);
            let chunks: Vec<_> = (0..split.len()).map(|index| split.chunk(index)).collect();
            assert!(chunks.len() <= most.unwrap_or(MAX_CHUNKS));
            let is_aligned = |chunk: &Rect| {
                (0..3).all(|axis| (chunk.start[axis] - range.start[axis]) % granularity[axis] == 0)
            };
            assert!(chunks.iter().all(|chunk| !chunk.is_empty() && is_aligned(chunk)), "{split:?}");
            let mut indices: Vec<_> = chunks.iter().flat_map(Rect::indices).collect();
            indices.sort_unstable();
            assert!(indices.into_iter().eq(range.indices()), "{split:?}");
        }
    }

    #[test]
    fn the_largest_range_is_cut_without_overflow() {
        let split = Split::new(Rect::of_shape([usize::MAX; 3]), [1000; 3], None);
        assert_eq!(split.chunk(split.len() - 1).end, [usize::MAX; 3]);
        assert_eq!(split.chunk(0).end[0], split.chunk(1).start[0]);
    }
}
