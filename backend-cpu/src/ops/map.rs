//! Elementwise segments.

use super::{
    float::Float,
    grid::{Grid, Walk},
    lanes::{WIDEST, register_bytes},
    pass::{Frame, Pass},
    steps::{Steps, TILE_BYTES, views},
};
use fearless_simd::Level;
use hairspring_core::ops::{AXES, Shape, Step};
use std::{marker::PhantomData, ops::Range};

/// A pass whose units are tiles.
pub(super) struct Map<T> {
    level: Level,
    grid: Grid,
    steps: Steps,
    element: PhantomData<T>,
}

impl<T: Float> Map<T> {
    pub fn new(level: Level, shape: Shape, mut steps: Vec<Step>) -> Self {
        let mut walk = Walk { shape, views: views(&mut steps).collect() };
        walk.merge(AXES);
        let elements = TILE_BYTES / size_of::<T>();
        let mut widest = elements;
        if let Some(axis) = walk.transposed_axis() {
            // With a cache line's worth of rows, a tile uses all of each line that it touches.
            walk.move_axis(axis, 2);
            widest /= walk.shape[2].min(WIDEST / size_of::<T>());
        }
        let columns = walk.shape[3].min(widest);
        Self {
            level,
            grid: Grid::new(walk.shape, [elements / columns, columns]),
            steps: Steps::new(&steps),
            element: PhantomData,
        }
    }
}

impl<T: Float> Pass for Map<T> {
    fn units(&self) -> usize {
        self.grid.blocks()
    }

    fn cycles(&self) -> f64 {
        self.steps.cycles() * self.grid.elements()
            / (register_bytes(self.level) / size_of::<T>()) as f64
    }

    unsafe fn run(&self, frame: &Frame<'_>, units: Range<usize>) {
        frame.with_room(|registers| {
            for (index, size) in self.grid.visit(units) {
                // SAFETY: the grid's blocks are tiles of the shape, and these are the caller's alone.
                unsafe { self.steps.run::<T>(self.level, frame, registers, index, size) };
            }
        });
    }
}
