//! The temporaries that the backend adds to a routine's own.

use super::*;
use crate::ops::builder::stages;
use fearless_simd::Level;

const SIDE: usize = 256;
const MATRIX: Shape = [1, 1, SIDE, SIDE];

/// A batch of products large enough for the library, with one right factor that lies backwards.
fn flipped(batch: usize) -> (Shape, Work) {
    let shape = [1, batch, 65, SIDE];
    let [left, to] = [0, 2].map(|slot| View::dense(Memory::Binding(slot), shape));
    let strides = [0, 0, -SIDE.cast_signed(), 1];
    let right = View { memory: Memory::Binding(1), offset: (SIDE - 1) * SIDE, strides };
    (shape, Work::Product { depth: SIDE, left, right, panel: None, to })
}

/// The bytes that copies of a segment take, one in each of these stages.
fn bytes((shape, work): (Shape, Work), at: impl IntoIterator<Item = u64>) -> usize {
    let segment =
        |stage| Segment { stage, precision: Precision::Single, shape, work: work.clone() };
    let segments = &Vec::from_iter(at.into_iter().map(segment));
    let steps = &[Step::Load { from: View::dense(Memory::Binding(0), shape), to: 0 }];
    stages(Level::new(), &Routine { segments, steps, bindings: 3, scratch: 0 }).unwrap().1
}

#[test]
fn later_segments_reuse_the_temporaries_of_earlier_ones() {
    let to = View::dense(Memory::Binding(2), [1; AXES]);
    let sum = Work::Reduce { steps: 0..1, reduction: Reduction::Sum, axis: 3, to };
    for segment in [flipped(1), ([1, 1, 1, 1 << 24], sum)] {
        assert_eq!(bytes(segment.clone(), 0..100), bytes(segment, [0]));
    }
    assert!(bytes(flipped(1), [0; 200]) <= 17 << 20);
}

#[test]
fn a_factor_that_is_broadcast_is_copied_once() {
    assert_eq!(bytes(flipped(50), [0]), bytes(flipped(1), [0]));

    let (shape, work) = flipped(2);
    let mut xs =
        Vec::from_iter(Rect::of_shape(shape).indices().map(|[_, b, i, k]| (b + i + k) as f32));
    let mut ys =
        Vec::from_iter(Rect::of_shape(MATRIX).indices().map(|[.., k, j]| f32::from(k == j)));
    let mut out = vec![0.0; xs.len()];
    let expected = Vec::from_iter(xs.chunks(SIDE).flat_map(|row| row.iter().rev().copied()));
    for cpu in Cpu::instruction_sets() {
        launch(cpu, shape, work.clone(), &[], &mut [&mut xs, &mut ys, &mut out]);
        assert!(out == expected, "{cpu:?}");
    }
}
