//! A block of ops as the planner sees it.

use super::{
    compile::{Compiled, Preferences},
    job::UseList,
    plan::Plan,
};
use crate::{
    chain::Chain,
    data::Use,
    device::{Device, Loaded, Loading, Refusal},
    engine::{Bytes, Count, Gauge},
    plan::{Cut, Effort, Operand, Portable, Portion, Seating},
};
use hairspring_core::{
    Rect,
    backend::Fault,
    ops::{Routine, Segment, Step, Work},
};
use std::{fmt, ops::Range, sync::Arc};

/// What a stage with no product costs, in launches: it shares one with its neighbours.
const FUSED_STAGE: f32 = 0.1;
/// An operation takes at most two of the widest elements, however large a box they are spread over.
const BYTES_TO_AN_OPERATION: f32 = 16.0;

/// What a plan knows for the sake of devices.
#[derive(Debug)]
pub(super) struct Portability {
    pub(super) effort: Effort,
    segments: usize,
    stages: usize,
    loadings: Chain<Loading>,
    gauge: Gauge,
}

impl Portability {
    pub(super) fn new(routine: &Routine<'_>, bytes: f32) -> Self {
        let launches = routine.stages().map(|stage| {
            let has_product =
                stage.iter().any(|segment| matches!(segment.work, Work::Product { .. }));
            if has_product { 2.0 - FUSED_STAGE } else { FUSED_STAGE }
        });
        let operations: f32 = routine.segments.iter().map(|it| operations(routine, it)).sum();
        let (bytes, launches) = (bytes.min(BYTES_TO_AN_OPERATION * operations), launches.sum());
        Self {
            effort: Effort { operations, bytes, launches, compiling: 0.0 },
            segments: routine.segments.len(),
            stages: routine.stages().count(),
            loadings: Chain::default(),
            gauge: Gauge::default(),
        }
    }
}

/// What a segment is worth in multiply-adds.
fn operations(routine: &Routine<'_>, segment: &Segment) -> f32 {
    let cost = |step: &Step| if let Step::Apply { op, .. } = step { op.cost() } else { 1 };
    let each = match &segment.work {
        Work::Map { steps } | Work::Reduce { steps, .. } => {
            routine.steps[steps.clone()].iter().map(cost).sum()
        }
        Work::Product { depth, .. } => *depth,
    };
    // A segment over no indices may still have to write what a sum of nothing is.
    segment.shape.into_iter().fold(each, usize::saturating_mul).max(1) as f32
}

/// A plan, and one submission's uses.
pub(crate) struct OpsTask<'a, U> {
    plan: &'a Plan,
    uses: U,
}

impl Plan {
    #[inline]
    pub(crate) fn on<U: UseList>(&self, uses: U) -> OpsTask<'_, U> {
        OpsTask { plan: self, uses }
    }

    #[inline]
    pub(crate) fn effort(&self) -> Effort {
        self.portability.effort
    }

    #[inline]
    pub(crate) fn gauge(&self) -> &Gauge {
        &self.portability.gauge
    }

    /// Devices take frozen operands as they lie, so the block is cut again with no layouts.
    #[cold]
    fn prepare_for(&self, device: &Device) -> Result<Loading, Refusal> {
        let prepare = |log: &mut String| {
            let compiled =
                Compiled::new(&self.tape, Preferences::NONE).map_err(|_| Fault::OutOfMemory)?;
            // SAFETY: the compiler keeps a routine's rules, and `cut` binds the tape's slots.
            let prepared = unsafe { device.driver().prepare_ops(&compiled.routine()) };
            if prepared == Err(Fault::Unsupported) {
                log.push_str("it has no array ops, lacks one of these for this element type, or a shape is past its limits");
            }
            prepared
        };
        // SAFETY: the program is new.
        unsafe { Loading::new(device, prepare) }
    }
}

impl<U: UseList> OpsTask<'_, U> {
    #[inline(always)]
    fn whole(&self) -> Portion<impl Iterator<Item = Operand>, impl Iterator<Item = Use>> {
        let operand = |(resource, rect)| Operand { resource, rect, is_for_kernel: false };
        Portion {
            chunk: Rect::of_shape([1; 3]),
            operands: self.plan.slots(&self.uses).map(operand),
            uses: (0..self.plan.accesses.list.len()).map(|position| self.uses.get(position)),
        }
    }
}

impl<U: UseList> Portable for OpsTask<'_, U> {
    fn can_split(&self) -> bool {
        false
    }

    fn cut(&self, devices: Range<usize>, cut: &mut Cut) {
        cut.add_share(devices.start, self.whole());
    }

    fn launch_seated(&self, seating: Seating<'_>) -> bool {
        seating.launch(self, self.whole())
    }

    #[inline]
    fn load(&self, device: &Device, _: bool) -> Result<&Arc<Loaded>, Refusal> {
        let loadings = &self.plan.portability.loadings;
        loadings.find_or_make(|it| it.is_for(device), || self.plan.prepare_for(device))?.program()
    }

    fn effort(&self) -> Effort {
        self.plan.effort()
    }

    fn gauge(&self) -> Option<&Gauge> {
        Some(self.plan.gauge())
    }

    fn describe(&self, on_cpu: bool, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Portability { segments, stages, .. } = self.plan.portability;
        let (segments, stages) = (Count(segments, "segment"), Count(stages, "stage"));
        match self.plan.tape.ops() {
            0 => write!(f, "a copy or a fill, as {segments} in {stages}")?,
            ops => write!(f, "{} fused into {segments} in {stages}", Count(ops, "op"))?,
        }
        match self.plan.rearranged_bytes() {
            bytes if on_cpu && bytes > 0 => {
                write!(f, "; {} of weights rearranged for the CPU, once", Bytes(bytes as u64))
            }
            _ => Ok(()),
        }
    }
}
