//! A prepared routine: its stages, and how threads share each.

use super::{
    float::Float,
    map::Map,
    pass::{Frame, Pass},
    product::Factors,
    reduce::Reduce,
    scratch::Scratch,
    stage::Stage,
};
use fearless_simd::Level;
use hairspring_core::{
    backend::{Binding, Block, Fault, Team},
    ops::{Memory, Precision, Routine, Segment, Shape, Step, View, Work},
};
use std::slice;

/// A routine, ready to launch on any thread.
pub(crate) struct Program {
    stages: Vec<Stage>,
    bindings: usize,
    scratch: Scratch,
}

impl Program {
    pub fn new(level: Level, routine: &Routine<'_>) -> Result<Self, Fault> {
        let mut builder = Builder {
            level,
            steps: routine.steps,
            scratch: routine.scratch,
        };
        let mut stages = Vec::new();
        for segments in routine.stages() {
            let first = stages.len();
            for segment in segments {
                let rounds = match segment.precision {
                    Precision::Single => builder.rounds::<f32>(segment),
                    Precision::Double => builder.rounds::<f64>(segment),
                }?;
                stages.resize_with(stages.len().max(first + rounds.len()), Stage::default);
                for (stage, pass) in stages[first..].iter_mut().zip(rounds) {
                    stage.push(pass);
                }
            }
        }
        Ok(Self {
            stages,
            bindings: routine.bindings,
            scratch: Scratch::reserve(
                builder
                    .scratch
                    .saturating_add(table_bytes(routine.bindings)),
            )?,
        })
    }

    /// Runs the routine to its end.
    ///
    /// # Safety
    ///
    /// The routine's views lie within the bindings, which no other work touches meanwhile.
    pub unsafe fn launch(
        &self,
        bindings: &[Binding],
        args: &[u8],
        team: &dyn Team,
    ) -> Result<(), Fault> {
        self.scratch.lend(|table| {
            let starts = table.cast::<*mut u8>();
            let bindings = &bindings[..self.bindings];
            for (slot, binding) in bindings.iter().enumerate() {
                let Block::Host(bytes) = binding.block else {
                    return Err(Fault::Unsupported);
                };
                let start = bytes
                    .as_ptr()
                    .cast::<u8>()
                    .wrapping_add(binding.offset(binding.rect.start));
                // SAFETY: the memory begins with room for the table.
                unsafe { starts.add(slot).write(start) };
            }
            // SAFETY: the table is filled in, and the routine's scratch follows it. So the frame
            // has all that the routine names, and the stages run in order.
            unsafe {
                let scratch = table.add(table_bytes(self.bindings));
                let frame = Frame {
                    bindings: slice::from_raw_parts(starts, self.bindings),
                    args,
                    scratch,
                };
                self.stages.iter().for_each(|stage| stage.run(&frame, team));
            }
            Ok(())
        })?
    }
}

/// The room for a pointer to each binding.
fn table_bytes(bindings: usize) -> usize {
    (bindings * size_of::<*mut u8>()).next_multiple_of(64)
}

struct Builder<'a> {
    level: Level,
    steps: &'a [Step],
    /// The routine's own scratch, and behind it what one round of a segment leaves to the next.
    scratch: usize,
}

impl Builder<'_> {
    /// The passes that compute a segment, one after another.
    fn rounds<T: Float>(&mut self, segment: &Segment) -> Result<Vec<Box<dyn Pass>>, Fault> {
        let (level, mut shape) = (self.level, segment.shape);
        let mut rounds = Vec::<Box<dyn Pass>>::new();
        let last = match segment.work.clone() {
            Work::Map { steps } => {
                Box::new(Map::<T>::new(level, shape, self.steps[steps].to_vec()))
            }
            Work::Product {
                depth,
                left,
                right,
                panel,
                to,
            } => {
                let mut factors = Factors {
                    depth,
                    left,
                    right,
                    in_panels: panel.is_some(),
                    to,
                };
                for (from, shape) in factors.backward(shape) {
                    let to = self.temporary::<T>(shape)?;
                    let steps = vec![
                        Step::Load { from: *from, to: 0 },
                        Step::Store { from: 0, to },
                    ];
                    rounds.push(Box::new(Map::<T>::new(level, shape, steps)));
                    *from = to;
                }
                factors.pass::<T>(level, shape)
            }
            Work::Reduce {
                steps,
                reduction,
                axis,
                to,
            } => {
                let mut steps = self.steps[steps].to_vec();
                while let chunks @ 2.. = Reduce::<T>::chunks(shape, axis) {
                    let mut totals = shape;
                    totals[axis] = chunks;
                    let view = self.temporary::<T>(totals)?;
                    rounds.push(Box::new(Reduce::<T>::new(
                        level, shape, steps, reduction, axis, view,
                    )));
                    (shape, steps) = (totals, vec![Step::Load { from: view, to: 0 }]);
                }
                Box::new(Reduce::<T>::new(level, shape, steps, reduction, axis, to))
            }
        };
        rounds.push(last);
        Ok(rounds)
    }

    fn temporary<T>(&mut self, shape: Shape) -> Result<View, Fault> {
        let bytes = shape
            .into_iter()
            .fold(size_of::<T>(), usize::saturating_mul);
        let start = self
            .scratch
            .checked_next_multiple_of(64)
            .ok_or(Fault::OutOfMemory)?;
        self.scratch = start.saturating_add(bytes);
        Ok(View::dense(Memory::Scratch(start), shape))
    }
}
