//! From a tape to segments. Nothing here knows a backend or touches data.
//!
//! 1. `dataflow` resolves gets against `sets`, and folds every view into the edge that uses it.
//! 2. `fuse` decides what is kept in memory; `registers` turns each fused group into steps.
//! 3. `schedule` protects inputs from outputs, assigns stages, and packs the temporaries.
//! 4. `accesses` lists what the block reads and writes, and which write depends on which read.

mod accesses;
mod affine;
mod dataflow;
mod fuse;
mod panels;
mod registers;
mod schedule;
mod sets;

pub(super) use {accesses::Accesses, panels::Panels};

use super::{
    shape::{Mistake, infer},
    tape::Tape,
};
use dataflow::Dataflow;
use hairspring_core::ops::{Precision, Routine, Segment, Step};

/// A backend's [`panel`](hairspring_core::backend::Backend::panel).
type Preference<'a> = &'a dyn Fn(Precision, [usize; 3]) -> Option<usize>;

/// A block, cut into segments.
#[derive(Debug)]
pub(super) struct Compiled {
    segments: Vec<Segment>,
    steps: Vec<Step>,
    bindings: usize,
    /// `usize::MAX` if it would be more.
    scratch: usize,
    pub accesses: Accesses,
    /// The layouts of frozen buffers that it uses. Their bindings follow those of the tape's slots.
    pub layouts: Vec<(usize, Panels)>,
}

impl Compiled {
    pub fn new(tape: &Tape, preference: Preference<'_>) -> Result<Self, Mistake> {
        let mut dims = Vec::with_capacity(tape.nodes.len());
        infer(tape, &mut dims)?;
        let flow = Dataflow::new(tape, &dims, preference);
        let (segments, steps, scratch) = schedule::schedule(&flow, fuse::fuse(&flow));
        let bindings = tape.slots.len() + flow.layouts.len();
        Ok(Self {
            segments,
            steps,
            bindings,
            scratch,
            accesses: Accesses::new(&flow),
            layouts: flow.layouts,
        })
    }

    pub fn routine(&self) -> Routine<'_> {
        Routine {
            segments: &self.segments,
            steps: &self.steps,
            bindings: self.bindings,
            scratch: self.scratch,
        }
    }
}
