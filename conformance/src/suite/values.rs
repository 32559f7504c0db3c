//! Numbers as bytes, and boxes to keep them in.

use bytemuck::pod_read_unaligned;
use hairspring_core::{
    Rect,
    backend::{Binding, Block, Element},
    ops::Precision,
};

pub(super) const PRECISIONS: [Precision; 2] = [Precision::Single, Precision::Double];

/// Enough elements that a device runs them in many groups, where a missing barrier shows.
pub(super) const WIDE: usize = 65_536;

pub(super) fn element(precision: Precision) -> Element {
    match precision {
        Precision::Single => Element::F32,
        Precision::Double => Element::F64,
    }
}

/// The values as elements of a numeric type. Negative ones wrap if it is unsigned.
pub(super) fn encode(element: Element, values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for value in values {
        match element {
            Element::F32 => bytes.extend((value as f32).to_ne_bytes()),
            Element::F64 => bytes.extend(value.to_ne_bytes()),
            Element::I32 | Element::U32 => bytes.extend((value as i32).to_ne_bytes()),
            Element::I64 | Element::U64 => bytes.extend((value as i64).to_ne_bytes()),
            Element::Opaque(_) => unreachable!("it is not numeric"),
        }
    }
    bytes
}

pub(super) fn decode(precision: Precision, bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.chunks_exact(precision.bytes()).map(move |it| match precision {
        Precision::Single => pod_read_unaligned::<f32>(it).into(),
        Precision::Double => pod_read_unaligned(it),
    })
}

/// Whether the two are equal, or both NaN.
pub(super) fn is_same(x: f64, y: f64) -> bool {
    x == y || (x.is_nan() && y.is_nan())
}

/// `len` elements from `start` on, of a block that is one row.
pub(super) fn row(block: Block, element: usize, start: usize, len: usize) -> Binding {
    let rect = Rect { start: [start], end: [start + len] }.to_3d();
    let stride = (start + len) * element;
    Binding { block, origin: [0; 3], strides: [stride, stride, element], rect }
}

/// A box of this shape, with `axes` axes, that starts at a random index.
pub(super) fn somewhere(rng: &mut fastrand::Rng, axes: usize, shape: [usize; 3]) -> Rect {
    let mut rect = Rect::of_shape(shape);
    for axis in 3 - axes..3 {
        rect.start[axis] = [0, rng.usize(..9), rng.usize(..1 << 30)][rng.usize(..3)];
        rect.end[axis] += rect.start[axis];
    }
    rect
}
