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

/// How a backend likes its segments. None of this changes a result.
#[derive(Clone, Copy)]
pub(super) struct Preferences {
    /// Its [`panel`](hairspring_core::backend::Backend::panel).
    pub panel: fn(Precision, [usize; 3]) -> Option<usize>,
    /// The longest axis that it would rather reduce by elementwise ops.
    pub unrolled: usize,
}

impl Preferences {
    pub const NONE: Self = Self { panel: |_, _| None, unrolled: 0 };
}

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
    pub fn new(tape: &Tape, preferences: Preferences) -> Result<Self, Mistake> {
        let mut dims = Vec::with_capacity(tape.nodes.len());
        infer(tape, &mut dims)?;
        let cut = |flow: &Dataflow| schedule::schedule(flow, fuse::fuse(flow));
        // The accesses serve every backend, and so are those of the block as it was written.
        let flow = Dataflow::new(tape, &dims, Preferences { unrolled: 0, ..preferences });
        let (plain, has_short) = (cut(&flow), flow.reduces(2..=preferences.unrolled));
        let unrolled = has_short.then(|| cut(&Dataflow::new(tape, &dims, preferences)));
        // Unrolled ops may run out of registers, and then more is stored.
        let (segments, steps, scratch) = unrolled.filter(|it| it.2 <= plain.2).unwrap_or(plain);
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
