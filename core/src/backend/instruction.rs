//! What a bulk is made of.

use super::{Block, Program};
use crate::Rect;

/// A box of a buffer, and where a block keeps it.
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    /// The memory.
    pub block: Block,
    /// The index in the buffer of the block's first element.
    pub origin: [usize; 3],
    /// The distance in bytes between neighbours along each axis. The last is the element's size,
    /// and the others are multiples of it.
    pub strides: [usize; 3],
    /// The elements that the instruction may touch, as indices in the buffer.
    pub rect: Rect,
}

impl Binding {
    /// The strides of an array of this shape that lies row by row, with no gaps.
    #[inline]
    pub const fn dense_strides([_, rows, columns]: [usize; 3], element: usize) -> [usize; 3] {
        [rows * columns * element, columns * element, element]
    }

    /// The bytes of the box's elements, without any gaps between them.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.rect.len() * self.strides[2]
    }

    /// The distance in bytes from the start of the block to the element at `index`.
    #[inline]
    pub fn offset(&self, index: [usize; 3]) -> usize {
        (0..3).map(|axis| (index[axis] - self.origin[axis]) * self.strides[axis]).sum()
    }
}

/// Something for a backend to do.
#[derive(Clone, Copy, Debug)]
pub enum Op<'a> {
    /// Copies a box to another of the same shape.
    Copy {
        /// What is read.
        from: Binding,
        /// What is overwritten.
        to: Binding,
    },
    /// Fills a box with zeros.
    Zero(Binding),
    /// Runs what [`Backend::record`](super::Backend::record) has stored.
    Replay {
        /// What to run.
        recording: Program,
        /// New arguments for all its kernels, one after another. Array ops keep their scalars.
        args: &'a [u8],
    },
    /// Runs a prepared program.
    Launch {
        /// What to run.
        program: Program,
        /// The part of its index space to run it on.
        chunk: Rect,
        /// Its data, in the order that the program expects.
        bindings: &'a [Binding],
        /// Its scalar arguments.
        args: &'a [u8],
    },
}

/// One step of a bulk.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    /// What to do.
    pub op: Op<'a>,
    /// Whether it must wait for the instructions before it in its bulk.
    pub barrier: bool,
}
