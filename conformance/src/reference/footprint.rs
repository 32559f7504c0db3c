//! Exact sets of bytes, for telling whether two instructions conflict.

use hairspring_core::{
    Rect,
    backend::Binding,
    ops::{AXES, Shape, View},
};
use std::{ops::Range, sync::Arc};

/// Some bytes of a block, as ascending runs with gaps between them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Footprint(Arc<[Range<usize>]>);

impl Footprint {
    pub fn of_box(binding: &Binding) -> Self {
        rows(binding).collect()
    }

    pub fn shifted(&self, by: usize) -> Self {
        Self(self.0.iter().map(|run| run.start + by..run.end + by).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(Range::len).sum()
    }

    /// From its first byte to just past its last.
    pub fn span(&self) -> Range<usize> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    pub fn covers(&self, other: &Self) -> bool {
        let is_within =
            |run: &Range<usize>, own: &Range<usize>| own.start <= run.start && run.end <= own.end;
        other.0.iter().all(|run| self.reaching(run.start).is_some_and(|own| is_within(run, own)))
    }

    /// The first byte that is in both.
    pub fn first_shared(&self, other: &Self) -> Option<usize> {
        other.0.iter().find_map(|run| {
            let own = self.reaching(run.start).filter(|own| own.start < run.end)?;
            Some(own.start.max(run.start))
        })
    }

    /// The first run that goes past `byte`.
    fn reaching(&self, byte: usize) -> Option<&Range<usize>> {
        self.0.get(self.0.partition_point(|run| run.end <= byte))
    }
}

impl FromIterator<Range<usize>> for Footprint {
    fn from_iter<I: IntoIterator<Item = Range<usize>>>(runs: I) -> Self {
        let mut runs: Vec<_> = runs.into_iter().filter(|run| !run.is_empty()).collect();
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        Self(runs.into())
    }
}

/// What an instruction does to a block.
#[derive(Clone, Debug, Default)]
pub(crate) struct Touch {
    /// What it reads or writes.
    pub all: Footprint,
    pub written: Footprint,
}

impl Touch {
    /// A byte that one of the two writes and the other touches.
    pub fn conflict(&self, other: &Self) -> Option<usize> {
        self.all.first_shared(&other.written).or_else(|| other.all.first_shared(&self.written))
    }
}

/// The bytes of each row of a binding's box.
pub(super) fn rows(binding: &Binding) -> impl Iterator<Item = Range<usize>> {
    let (mut firsts, bytes) = (binding.rect, binding.rect.shape()[2] * binding.strides[2]);
    firsts.end[2] = firsts.end[2].min(firsts.start[2] + 1);
    firsts.indices().map(|first| binding.offset(first)).map(move |start| start..start + bytes)
}

/// The bytes that a view reaches over a nonempty shape, in runs that may overlap.
pub(super) fn runs(view: View, shape: Shape, bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let first = view.span(shape).start;
    let strides = view.strides.map(isize::unsigned_abs);
    let (mut counts, mut run) = (shape, 1);
    for axis in 0..AXES {
        if strides[axis] <= 1 {
            run += strides[axis] * (shape[axis] - 1);
            counts[axis] = 1;
        }
    }
    Rect::of_shape(counts).indices().map(move |index| {
        let start = first + (0..AXES).map(|axis| index[axis] * strides[axis]).sum::<usize>();
        start * bytes..(start + run) * bytes
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use hairspring_core::ops::Memory;
    use std::{array, collections::BTreeSet};

    #[test]
    fn footprints_of_views_behave_as_sets_of_bytes() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut random = || {
            let shape: Shape = array::from_fn(|_| rng.usize(1..4));
            let strides = array::from_fn(|_| rng.isize(-4..=4));
            let view = View { memory: Memory::Binding(0), offset: rng.usize(32..60), strides };
            let places = Rect::of_shape(shape).indices().map(|index| view.place(index));
            let set: BTreeSet<usize> = places.flat_map(|at| [2 * at, 2 * at + 1]).collect();
            (runs(view, shape, 2).collect::<Footprint>(), set)
        };
        for _ in 0..2000 {
            let ((a, a_set), (b, b_set)) = (random(), random());
            assert_eq!(a.len(), a_set.len());
            assert_eq!(a.covers(&b), a_set.is_superset(&b_set));
            assert_eq!(a.first_shared(&b), a_set.intersection(&b_set).next().copied());
        }
    }
}
