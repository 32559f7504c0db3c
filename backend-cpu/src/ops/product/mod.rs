//! Matrix products. On one processor, their size alone picks one of three methods, and with it the
//! order of summing.

mod dots;
mod library;
mod panels;

use super::{
    float::Float,
    lanes::register_bytes,
    pass::{Frame, Pass},
    tile::Tile,
};
use fearless_simd::Level;
use hairspring_core::ops::{AXES, Precision, Shape, View};

enum Method {
    /// Few columns: vectors run along the depth.
    Dots,
    /// Few rows, or small: vectors run along the columns.
    Panels,
    /// Large in every direction.
    Library,
}

impl Method {
    fn of(level: Level, [rows, depth, columns]: [usize; 3]) -> Self {
        if columns <= dots::COLUMNS && depth >= 16 * columns {
            Self::Dots
        } else if rows > 64
            && columns >= 64
            && depth >= 64
            && rows.saturating_mul(columns).saturating_mul(depth) > 1 << 22
            && library::keeps_workspace(level)
        {
            Self::Library
        } else {
            Self::Panels
        }
    }
}

/// The width of the panels in which a constant right factor should be kept, if it should.
pub(crate) fn panel(level: Level, precision: Precision, size: [usize; 3]) -> Option<usize> {
    let lanes = register_bytes(level) / precision.bytes();
    let width = lanes * size[2].div_ceil(lanes).min(panels::VECTORS);
    matches!(Method::of(level, size), Method::Panels).then_some(width)
}

/// The arrays of a product.
pub(super) struct Factors {
    pub depth: usize,
    pub left: View,
    pub right: View,
    /// Whether `right` is kept in panels.
    pub in_panels: bool,
    pub to: View,
}

impl Factors {
    /// The factors that must be copied first, with their shapes. The library would sum backwards
    /// along an axis that lies backwards.
    pub fn backward(
        &mut self,
        level: Level,
        [a, b, rows, columns]: Shape,
    ) -> impl Iterator<Item = (&mut View, Shape)> {
        let depth = self.depth;
        let matters = matches!(Method::of(level, [rows, depth, columns]), Method::Library);
        let factors = [
            (3, &mut self.left, [a, b, rows, depth]),
            (2, &mut self.right, [a, b, depth, columns]),
        ];
        factors.into_iter().filter_map(move |(axis, view, shape)| {
            (matters && view.strides[axis] < 0).then_some((view, shape))
        })
    }

    /// The pass that computes a product of this shape.
    pub fn pass<T: Float>(self, level: Level, shape: Shape) -> Box<dyn Pass> {
        match Method::of(level, [shape[2], self.depth, shape[3]]) {
            Method::Dots => Box::new(dots::Dots::<T>::new(level, shape, self)),
            Method::Panels => Box::new(panels::Panels::<T>::new(level, shape, self)),
            Method::Library => Box::new(library::Library::<T>::new(shape, self)),
        }
    }

    /// How far along the last axis of `right` the panel at `column` starts.
    #[inline(always)]
    fn skip(&self, column: usize) -> usize {
        if self.in_panels { column * self.depth } else { column }
    }

    /// The rows of `left`, the columns of `right`, and the part of `to`, from `index` on.
    #[inline(always)]
    fn tiles<T>(
        &self,
        frame: &Frame<'_>,
        index @ [a, b, row, column]: [usize; AXES],
    ) -> [Tile<T>; 3] {
        [
            frame.tile(&self.left, [a, b, row, 0]),
            frame.tile(&self.right, [a, b, 0, self.skip(column)]),
            frame.tile(&self.to, index),
        ]
    }
}
