//! What the passes of a program have in common.

use super::{float::Float, tile::Tile};
use hairspring_core::ops::{AXES, Memory, SCALAR_BYTES, View};
use std::ops::Range;

/// A segment, or one round of it, as units that are independent of each other.
pub(super) trait Pass: Send + Sync {
    /// How many units it has.
    fn units(&self) -> usize;

    /// Roughly how many cycles all of them take.
    fn cycles(&self) -> f64;

    /// Runs some of the units.
    ///
    /// # Safety
    ///
    /// `frame` holds all that the segment's views and scalars name, the earlier stages have
    /// finished, and no other thread runs the same units.
    unsafe fn run(&self, frame: &Frame<'_>, units: Range<usize>);
}

/// The memory of one launch.
pub(super) struct Frame<'a> {
    /// The first element of each binding's box.
    pub bindings: &'a [*mut u8],
    pub args: &'a [u8],
    pub scratch: *mut u8,
}

// SAFETY: a frame only names memory. The units that threads run at once touch different elements.
unsafe impl Sync for Frame<'_> {}

impl Frame<'_> {
    /// The last two axes of `view`, from `index` on.
    #[inline(always)]
    pub fn tile<T>(&self, view: &View, index: [usize; AXES]) -> Tile<T> {
        let start = match view.memory {
            Memory::Scratch(byte) => self.scratch.wrapping_add(byte),
            Memory::Binding(slot) => self.bindings[slot],
        };
        Tile {
            start: start.cast::<T>().wrapping_add(view.place(index)),
            strides: [view.strides[2], view.strides[3]],
        }
    }

    #[inline(always)]
    pub fn scalar<T: Float>(&self, index: usize) -> T {
        let bytes = &self.args[index * SCALAR_BYTES..][..size_of::<T>()];
        // SAFETY: there are enough bytes, and any bits are a float.
        unsafe { bytes.as_ptr().cast::<T>().read_unaligned() }
    }
}
