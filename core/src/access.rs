//! What a piece of work declares that it touches.

use crate::Rect;

/// What work does to the elements of a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// A whole word: an access that ends in padding is copied in pieces, which stalls the core.
#[repr(usize)]
pub enum Mode {
    /// Looks at them.
    Read,
    /// Looks at them and changes any; the others keep their values.
    Write,
    /// Gives all of them new values that do not depend on the old ones.
    Overwrite,
}

impl Mode {
    /// Whether the elements may change.
    #[inline]
    pub const fn writes(self) -> bool {
        !matches!(self, Self::Read)
    }

    /// Whether the work depends on what the elements held before.
    #[inline]
    pub const fn reads(self) -> bool {
        !matches!(self, Self::Overwrite)
    }
}

/// A box of a resource, and what is done to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access<R = usize> {
    /// Which buffer or object. To a window it is any number that tells it from the others in use.
    pub resource: R,
    /// Which of its elements.
    pub rect: Rect,
    /// What is done to them.
    pub mode: Mode,
}

impl<R: PartialEq> Access<R> {
    /// Whether the two must not happen at the same time.
    #[inline]
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.mode.writes() || other.mode.writes())
            && self.resource == other.resource
            && self.rect.overlaps(&other.rect)
    }
}
