//! The ways to write a box of a buffer.

use hairspring_core::Rect;
use std::{
    array,
    ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive},
};

/// Some indices along one axis: a range of any kind, or one index.
pub trait Span {
    /// Those indices, on an axis of this length. They may lie outside it.
    fn along(self, len: usize) -> Range<usize>;
}

/// A box of a buffer with `D` axes: a [`Rect`], or a [`Span`] for each axis.
///
/// | Written | Means |
/// | --- | --- |
/// | `2..5`, `2..`, `..=4`, `3` | Those elements, with one axis |
/// | `[0..4, 8..16]` | An array, of spans of one kind |
/// | `(y, ..)`, `(.., x)`, `(1.., ..8, 0)` | A tuple, of any kinds. An axis stays, even with one index. |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a box of a {D}-dimensional buffer",
    note = "give a range or an index for each axis, as in `[0..4, 8..16]` or `(y, ..)`"
)]
pub trait Bounds<const D: usize> {
    /// The box, in a buffer of this shape. It may lie outside the buffer.
    fn within(self, shape: [usize; D]) -> Rect<D>;
}

macro_rules! spans {
    ($($kind:ty: |$span:pat_param, $len:pat_param| $range:expr;)*) => {$(
        impl Span for $kind {
            #[inline]
            fn along(self, $len: usize) -> Range<usize> {
                let $span = self;
                $range
            }
        }

        impl Bounds<1> for $kind {
            #[inline]
            fn within(self, shape: [usize; 1]) -> Rect<1> {
                [self].within(shape)
            }
        }
    )*};
}
// No axis is so long that an end which saturates could be in bounds.
spans! {
    usize: |index, _| index..index.saturating_add(1);
    Range<usize>: |range, _| range;
    RangeFrom<usize>: |range, len| range.start..len;
    RangeFull: |_, len| 0..len;
    RangeInclusive<usize>: |range, _| *range.start()..range.end().saturating_add(1);
    RangeTo<usize>: |range, _| 0..range.end;
    RangeToInclusive<usize>: |range, _| 0..range.end.saturating_add(1);
}

impl<const D: usize> Bounds<D> for Rect<D> {
    #[inline]
    fn within(self, _: [usize; D]) -> Self {
        self
    }
}

impl<S: Span + Clone, const D: usize> Bounds<D> for [S; D] {
    #[inline]
    fn within(self, shape: [usize; D]) -> Rect<D> {
        array::from_fn(|axis| self[axis].clone().along(shape[axis])).into()
    }
}

impl<Y: Span, X: Span> Bounds<2> for (Y, X) {
    #[inline]
    fn within(self, [height, width]: [usize; 2]) -> Rect<2> {
        [self.0.along(height), self.1.along(width)].into()
    }
}

impl<Z: Span, Y: Span, X: Span> Bounds<3> for (Z, Y, X) {
    #[inline]
    fn within(self, [depth, height, width]: [usize; 3]) -> Rect<3> {
        [self.0.along(depth), self.1.along(height), self.2.along(width)].into()
    }
}
