//! All that is decided once for a block, and how it runs on one submission's buffers.

use super::{
    compile::{Accesses, Compiled, Panels},
    layouts,
    prepared::Prepared,
    tape::{Tape, relative},
    trace::Trace,
};
use crate::{Error, ErrorKind, Result, backends::HOST, data::Use, name::Name, queue::job};
use hairspring_core::{
    Rect,
    backend::{Binding, Fault, Team},
};
use std::array;

/// The most buffers and layouts in one block.
const MAX_BINDINGS: usize = 512;
/// Most blocks have no more than this, and get by with less stack.
const FEW_BINDINGS: usize = 32;

/// Aligned so that its `Arc`'s counts, which every submission changes, have a line to themselves.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct Plan {
    pub(super) tape: Tape,
    program: Prepared,
    accesses: Accesses,
    /// For each slot, the position of one of its accesses.
    anchors: Vec<usize>,
    layouts: Vec<(usize, Panels)>,
    operations: usize,
}

impl Plan {
    #[cold]
    pub(super) fn new(trace: &Trace, name: Name) -> Result<Self> {
        let tape = trace.tape.clone();
        let compiled = Compiled::new(&tape, &|precision, size| HOST.panel(precision, size))
            .map_err(|mistake| trace.explain(mistake))?;
        if compiled.routine().bindings > MAX_BINDINGS {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format_args!("{name} uses more than {MAX_BINDINGS} buffers"),
            ));
        }
        let program = Prepared::new(&compiled)
            .map_err(|fault| refuse(name, "its temporary arrays", fault))?;
        let operations = compiled.routine().operations();
        let Compiled {
            accesses, layouts, ..
        } = compiled;
        let mut anchors = vec![0; tape.slots.len()];
        for (position, access) in accesses.list.iter().enumerate() {
            anchors[access.resource] = position;
        }
        Ok(Self {
            tape,
            program,
            accesses,
            anchors,
            layouts,
            operations,
        })
    }

    /// Lists what a trace with this plan's tape reads and writes, and makes the layouts it lacks.
    #[inline]
    pub(super) fn bind(&self, trace: &mut Trace, name: Name) -> Result {
        for (slot, panels) in &self.layouts {
            let (frozen, _) = trace.buffers[*slot];
            if frozen.layouts.find(panels).is_none() {
                // SAFETY: the tape describes the trace's buffers, and only frozen ones get layouts.
                let made = unsafe { layouts::make(&frozen, self.tape.slots[*slot], panels) };
                made.map_err(|fault| {
                    refuse(
                        name,
                        format_args!("a rearranged copy of {}", *frozen),
                        fault,
                    )
                })?;
            }
        }
        trace.uses.extend(self.accesses.list.iter().map(|access| {
            let (resource, slot) = trace.buffers[access.resource];
            let shifted = |index: [usize; 3]| array::from_fn(|axis| slot.start[axis] + index[axis]);
            let rect = Rect {
                start: shifted(access.rect.start),
                end: shifted(access.rect.end),
            };
            Use {
                resource,
                rect,
                mode: access.mode,
            }
        }));
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`job::Plan::run`].
    #[inline(never)]
    unsafe fn run_with_room<const N: usize>(
        &self,
        uses: &[Use],
        args: &[u8],
        team: &dyn Team,
    ) -> Result<(), Fault> {
        let mut bindings = heapless::Vec::<Binding, N>::new();
        for (slot, &position) in self.tape.slots.iter().zip(&self.anchors) {
            let Use { resource, rect, .. } = uses[position];
            let start = relative(rect, self.accesses.list[position].rect.start).start;
            let end = array::from_fn(|axis| start[axis] + slot.shape[axis]);
            bindings.extend([resource.binding(Rect { start, end })]);
        }
        for (slot, panels) in &self.layouts {
            let frozen = uses[self.anchors[*slot]].resource;
            bindings.extend([frozen
                .layouts
                .find(panels)
                .expect("`bind` has made the layouts")]);
        }
        // SAFETY: the routine touches only the uses, and it is the caller's turn at those.
        unsafe { self.program.run(&bindings, args, team) }
    }
}

impl job::Plan for Plan {
    unsafe fn run(&self, uses: &[Use], args: &[u8], team: &dyn Team) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.tape.slots.len() + self.layouts.len() <= FEW_BINDINGS {
                self.run_with_room::<FEW_BINDINGS>(uses, args, team)
            } else {
                self.run_with_room::<MAX_BINDINGS>(uses, args, team)
            }
        }
    }

    fn operations(&self) -> usize {
        self.operations
    }

    fn depends(&self, output: usize, input: usize) -> bool {
        self.accesses.depends(output, input)
    }
}

#[cold]
fn refuse(name: Name, what: impl std::fmt::Display, fault: Fault) -> Error {
    let kind = if fault == Fault::OutOfMemory {
        ErrorKind::OutOfMemory
    } else {
        ErrorKind::Unsupported
    };
    Error::new(kind, format_args!("{name} cannot have {what}: {fault}"))
}
