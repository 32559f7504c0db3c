//! Index spaces: merging their axes, and cutting them into blocks.

use hairspring_core::ops::{AXES, Shape, View};
use std::{array, ops::Range};

/// An index space whose last two axes are cut into blocks, numbered in row-major order.
pub(super) struct Grid {
    pub shape: Shape,
    /// The rows and columns of a block. Those at the far edges may have fewer.
    pub block: [usize; 2],
    counts: Shape,
}

impl Grid {
    /// An empty axis has one empty block.
    pub fn new(shape: Shape, block: [usize; 2]) -> Self {
        let count = |axis: usize| shape[2 + axis].div_ceil(block[axis]).max(1);
        let counts = [shape[0], shape[1], count(0), count(1)];
        Self { shape, block, counts }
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
    type Item = ([usize; AXES], [usize; 2]);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let Grid { shape, block, counts } = self.grid;
        let [a, b, row, column] = self.next;
        let (row, column) = (row * block[0], column * block[1]);
        for axis in (0..AXES).rev() {
            self.next[axis] += 1;
            if self.next[axis] < counts[axis] {
                break;
            }
            self.next[axis] = 0;
        }
        let size = [block[0].min(shape[2] - row), block[1].min(shape[3] - column)];
        Some(([a, b, row, column], size))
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

/// A shape, and the views that are walked over it together.
pub(super) struct Walk<'a> {
    pub shape: Shape,
    pub views: Vec<&'a mut View>,
}

impl Walk<'_> {
    /// Moves an axis to another position, keeping the order of the rest.
    pub fn move_axis(&mut self, from: usize, to: usize) {
        let mut order: Vec<_> = (0..AXES).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.shape = array::from_fn(|axis| self.shape[order[axis]]);
        for view in &mut self.views {
            view.strides = array::from_fn(|axis| view.strides[order[axis]]);
        }
    }

    /// Among the first `axes` axes, merges the neighbours that every view walks as one, and moves
    /// those of length one to the front.
    pub fn merge(&mut self, axes: usize) {
        let mut inner = axes - 1;
        for _ in 1..axes {
            let outer = inner - 1;
            let len = self.shape[inner];
            let follows = |view: &&mut View| {
                view.strides[inner].checked_mul(len.cast_signed()) == Some(view.strides[outer])
            };
            if len == 1 {
                self.move_axis(inner, 0);
            } else if self.shape[outer] == 1 || self.views.iter().all(follows) {
                self.shape[inner] *= std::mem::replace(&mut self.shape[outer], 1);
                self.move_axis(outer, 0);
            } else {
                inner = outer;
            }
        }
    }

    /// The axis along which some view is contiguous, if that view jumps along the last axis.
    pub fn transposed_axis(&self) -> Option<usize> {
        let mut jumping = self.views.iter().filter(|view| view.strides[3].abs() > 1);
        jumping
            .find_map(|view| (0..3).find(|&axis| self.shape[axis] > 1 && view.strides[axis] == 1))
    }
}
