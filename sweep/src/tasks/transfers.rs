//! Copies into and out of whole buffers, boxes and columns, beside `ndarray`'s own.

use super::{OURS, changing, numbers, queued, results};
use crate::{
    harness::{Case, Side, Sweep},
    report::Row,
};
use anyhow::Result;
use hairspring::{Part, Queue, Rect};
use ndarray::{Array3, ArrayView3, ArrayViewMut3, Ix3, SliceInfo, SliceInfoElem, s};
use std::hint::black_box;

/// The shape of a buffer, and that of a box in its far corner.
const BOXES: [([usize; 3], [usize; 3]); 12] = [
    ([1, 1, 3], [1, 1, 3]),
    ([1, 37, 129], [1, 37, 129]),
    ([1, 1000, 1001], [1, 1000, 1001]),
    ([1, 37, 129], [1, 5, 7]),
    ([1, 1000, 1001], [1, 301, 299]),
    ([1, 1000, 1001], [1, 1, 1001]),
    ([1, 37, 129], [1, 37, 1]),
    ([1, 1000, 1001], [1, 1000, 1]),
    ([1, 50_021, 4], [1, 50_021, 1]),
    ([1, 50_021, 4], [1, 50_021, 3]),
    ([100, 101, 3], [50, 101, 1]),
    ([1013, 33, 3], [1013, 17, 3]),
];

type Reader = fn(&mut Queue, Part<'_, u32, 3>, &mut Vec<u32>) -> hairspring::Result;

const READERS: [(&str, Reader); 3] = [
    ("read_into", |q, part, out| q.read_into(part, out)),
    ("read", |q, part, out| q.read(part).map(|copy| *out = copy)),
    ("fence", |q, part, out| q.fence(part)?.wait().map(|copy| out.copy_from_slice(&copy))),
];

pub fn sweep(sweep: &mut Sweep) -> Result<()> {
    for (whole, shape) in BOXES {
        let rect = Rect { start: [0, 1, 2].map(|axis| whole[axis] - shape[axis]), end: whole };
        let name = |call| format!("{call}, {shape:?} of {whole:?}");
        for (call, is_transposed) in [("upload", false), ("upload_array, transposed", true)] {
            sweep.case("transfers", name(call), |case| upload(case, rect, is_transposed))?;
        }
        for (call, reader) in READERS {
            sweep.case("transfers", name(call), |case| read(case, rect, call, reader))?;
        }
    }
    Ok(())
}

fn slices(rect: Rect) -> SliceInfo<[SliceInfoElem; 3], Ix3, Ix3> {
    s![rect.range(0), rect.range(1), rect.range(2)]
}

fn upload(case: Case<'_>, rect: Rect, is_transposed: bool) -> Result<Row> {
    let (q, given, [z, y, x]) = (case.runtime.queue(), numbers(rect.len()), rect.shape());
    let view = match is_transposed {
        true => ArrayView3::from_shape([x, y, z], &given)?.reversed_axes(),
        false => ArrayView3::from_shape([z, y, x], &given)?,
    };
    let buffer = q.buffer(rect.end)?;
    let ours = queued(q, buffer, |q, buffer| match is_transposed {
        true => q.upload_array(buffer.at(rect), &view),
        false => q.upload(buffer.at(rect), &given),
    });
    let part = slices(rect);
    let theirs = Side::new(
        "ndarray",
        Array3::zeros(rect.end),
        |all, count| {
            (0..count).for_each(|_| black_box(all.slice_mut(part)).assign(&view));
            Ok(())
        },
        |all| results(&Vec::from_iter(all.iter().copied())),
    );
    case.compare(ours, [theirs])
}

fn read(case: Case<'_>, rect: Rect, call: &str, reader: Reader) -> Result<Row> {
    let mut q = case.runtime.queue();
    let all = Array3::from_shape_vec(rect.end, numbers(rect.end.iter().product()))?;
    let buffer = q.buffer_from_array(&all)?;
    let ours = changing(OURS, vec![0; rect.len()], |out| Ok(reader(&mut q, buffer.at(rect), out)?));
    let part = slices(rect);
    let (is_fence, is_new) = (call == "fence", call == "read");
    let theirs = changing("ndarray", vec![0; rect.len()], |out| {
        let part = all.slice(part);
        if is_fence || is_new {
            let copy = part.to_owned().into_raw_vec_and_offset().0;
            if is_new { *out = copy } else { out.copy_from_slice(&copy) }
        } else {
            ArrayViewMut3::from_shape(rect.shape(), out)?.assign(&part);
        }
        Ok(())
    });
    case.compare(ours, [theirs])
}
