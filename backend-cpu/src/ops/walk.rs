//! Rearranging the axes of a segment, so that its blocks lie well in memory.

use super::{grid::even_step, lanes::WIDEST};
use hairspring_core::ops::{AXES, Shape, Step, View};

/// How much of a transposed array a block takes in one piece: enough to use whole cache lines.
const RUN_BYTES: usize = 2 * WIDEST;

/// The contiguous runs that make a block worth starting.
const LEAST_RUNS: usize = 256;

/// A shape, and the views that are walked over it together.
pub(super) struct Walk<'a> {
    pub shape: Shape,
    pub views: Vec<&'a mut View>,
}

impl<'a> Walk<'a> {
    /// Over the views of some steps, and another if there is one.
    pub fn new(shape: Shape, steps: &'a mut [Step], other: Option<&'a mut View>) -> Self {
        let views = steps.iter_mut().filter_map(|step| match step {
            Step::Load { from: view, .. } | Step::Store { to: view, .. } => Some(view),
            Step::Scalar { .. } | Step::Apply { .. } => None,
        });
        Self { shape, views: views.chain(other).collect() }
    }

    /// Moves an axis to another position, keeping the order of the rest.
    pub fn move_axis(&mut self, from: usize, to: usize) {
        fn shift<T>(axes: &mut [T; AXES], from: usize, to: usize) {
            (from..to).for_each(|axis| axes.swap(axis, axis + 1));
            (to..from).rev().for_each(|axis| axes.swap(axis, axis + 1));
        }
        shift(&mut self.shape, from, to);
        self.views.iter_mut().for_each(|view| shift(&mut view.strides, from, to));
    }

    /// Orders and turns the first `axes` axes so that the view `guide` walks forward through memory.
    pub fn follow(&mut self, guide: usize, axes: usize) {
        for end in (0..axes).rev() {
            let strides = self.views[guide].strides;
            let axis = (0..=end).rev().min_by_key(|&axis| spacing(strides[axis])).unwrap_or(end);
            self.move_axis(axis, end);
            if strides[axis] < 0 {
                let mut last = [0; AXES];
                last[end] = self.shape[end] - 1;
                for view in &mut self.views {
                    (view.offset, view.strides[end]) = (view.place(last), -view.strides[end]);
                }
            }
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

    /// `capacity`, or less if the last view has gaps, so that a block spans no more of its memory.
    pub fn thinned(&self, capacity: usize) -> usize {
        let Some(view) = self.views.last() else { return capacity };
        let spread = view.span(self.shape).len() / self.shape.iter().product::<usize>();
        let run = if view.strides[3] == 1 { self.shape[3] } else { 1 };
        (capacity / spread.max(1)).max(LEAST_RUNS.saturating_mul(run)).min(capacity)
    }

    /// A block of at most `capacity` elements. It first reaches along the axes on which some view
    /// is more compact than on the last, and then takes as much of the last axes as it can.
    pub fn block<T>(&self, capacity: usize, lanes: usize) -> Shape {
        let mut block = [1; AXES];
        let room =
            |block: &Shape, axis: usize| capacity / (block.iter().product::<usize>() / block[axis]);
        for View { strides, .. } in self.views.iter().map(|view| **view) {
            let mut axes = [0, 1, 2];
            axes.sort_unstable_by_key(|&axis| spacing(strides[axis]));
            let mut wanted = RUN_BYTES / size_of::<T>();
            for axis in axes {
                if spacing(strides[axis]) < strides[3].unsigned_abs() {
                    let len = wanted.min(self.shape[axis]).min(room(&block, axis) / lanes).max(1);
                    (block[axis], wanted) = (block[axis].max(len), wanted.div_ceil(len));
                }
            }
        }
        for axis in (0..AXES).rev() {
            block[axis] = even_step(self.shape[axis], room(&block, axis), lanes);
        }
        block
    }
}

/// How far apart the elements along an axis are. One that stays in place counts as the farthest.
pub(super) fn spacing(stride: isize) -> usize {
    if stride == 0 { usize::MAX } else { stride.unsigned_abs() }
}
