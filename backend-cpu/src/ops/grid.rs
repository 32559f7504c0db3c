//! Index spaces, cut into blocks.

use hairspring_core::ops::{AXES, Shape, View};
use std::{array, ops::Range};

/// An index space that is cut into blocks, numbered in row-major order.
pub(super) struct Grid {
    pub shape: Shape,
    /// The size of a block. Those at the far edges may be smaller.
    pub block: Shape,
    counts: Shape,
}

impl Grid {
    /// An empty axis has one empty block.
    pub fn new(shape: Shape, block: Shape) -> Self {
        let counts = array::from_fn(|axis| shape[axis].div_ceil(block[axis]).max(1));
        Self { shape, block, counts }
    }

    /// The size of the first block.
    pub fn largest(&self) -> Shape {
        array::from_fn(|axis| self.block[axis].min(self.shape[axis]))
    }

    /// Whether each block's elements lie one after another in a view, in row-major order.
    pub fn is_packed(&self, view: &View) -> bool {
        // The stride that the next axis must have, while the blocks agree on one.
        let (block, mut stride) = (self.largest(), Some(1));
        (0..AXES).rev().filter(|&axis| block[axis] > 1).all(|axis| {
            let follows = stride == Some(view.strides[axis]);
            let is_whole = block[axis] == self.shape[axis];
            stride = stride.filter(|_| is_whole).map(|it| it * block[axis].cast_signed());
            follows
        })
    }

    pub fn blocks(&self) -> usize {
        self.counts.iter().product()
    }

    pub fn elements(&self) -> f64 {
        self.shape.iter().map(|&len| len as f64).product()
    }

    /// The first index and the size of each block in a range.
    #[inline(always)]
    pub fn visit(&self, blocks: Range<usize>) -> Visit<'_> {
        let mut next = [0; AXES];
        let mut rest = blocks.start;
        for axis in (0..AXES).rev() {
            if rest > 0 {
                (rest, next[axis]) = (rest / self.counts[axis], rest % self.counts[axis]);
            }
        }
        Visit { grid: self, next, left: blocks.len() }
    }
}

/// See [`Grid::visit`].
pub(super) struct Visit<'a> {
    grid: &'a Grid,
    next: [usize; AXES],
    left: usize,
}

impl Iterator for Visit<'_> {
    type Item = ([usize; AXES], Shape);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let Grid { shape, block, counts } = self.grid;
        let index: [usize; AXES] = array::from_fn(|axis| self.next[axis] * block[axis]);
        for axis in (0..AXES).rev() {
            self.next[axis] += 1;
            if self.next[axis] < counts[axis] {
                break;
            }
            self.next[axis] = 0;
        }
        Some((index, array::from_fn(|axis| block[axis].min(shape[axis] - index[axis]))))
    }
}

/// Cuts `0..len` into pieces of `step`, and gives the start and the length of each.
#[inline(always)]
pub(super) fn pieces(len: usize, step: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next;
        next += step;
        (start < len).then(|| (start, step.min(len - start)))
    })
}

/// A step of at most `most` that cuts `len` into pieces of about one length. It is a multiple of
/// `grain` if there is room for that.
pub(super) fn even_step(len: usize, most: usize, grain: usize) -> usize {
    let most = if len > most && most >= grain { most - most % grain } else { most.max(1) };
    match len.div_ceil(most) {
        0 | 1 => len.max(1),
        count => len.div_ceil(count).next_multiple_of(grain).min(most),
    }
}
