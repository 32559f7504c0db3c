//! All that is decided once for a block, and how it runs on one submission's buffers.

use super::{
    compile::{Accesses, Compiled, Panels},
    layouts,
    portable::Portability,
    prepared::Prepared,
    tape::{Tape, relative},
    trace::Trace,
};
use crate::{
    Error, ErrorKind, Result,
    backends::HOST,
    data::{ResourceRef, Use},
    name::Name,
};
use hairspring_core::{
    Rect,
    backend::{Alone, Binding, Block, Fault, Team},
};
use std::{array, ptr::NonNull, slice};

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
    /// The bytes that the program needs to run in real time, if it can.
    workspace: Option<usize>,
    pub(super) portability: Portability,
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
        let bytes =
            tape.slots.iter().map(|slot| Rect::of_shape(slot.shape).len() * slot.precision.bytes());
        let portability =
            Portability::new(&compiled.routine(), bytes.fold(0, usize::saturating_add));
        let Compiled { accesses, layouts, .. } = compiled;
        let mut anchors = vec![0; tape.slots.len()];
        for (position, access) in accesses.list.iter().enumerate() {
            anchors[access.resource] = position;
        }
        Ok(Self {
            tape,
            workspace: program.workspace(),
            program,
            accesses,
            anchors,
            layouts,
            operations,
            portability,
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
                    refuse(name, format_args!("a rearranged copy of {}", *frozen), fault)
                })?;
            }
        }
        for access in &self.accesses.list {
            let (resource, slot) = trace.buffers[access.resource];
            let shifted = |index: [usize; 3]| array::from_fn(|axis| slot.start[axis] + index[axis]);
            let rect = Rect { start: shifted(access.rect.start), end: shifted(access.rect.end) };
            trace.uses.push(Use { resource, rect, mode: access.mode });
        }
        Ok(())
    }

    /// How many bindings the routine has.
    fn bindings(&self) -> usize {
        self.tape.slots.len() + self.layouts.len()
    }

    /// The room at the start of a workspace for the routine's bindings and the rest's own.
    fn table_bytes(&self) -> usize {
        ((self.bindings() + 1) * size_of::<Binding>()).next_multiple_of(64)
    }

    /// The bytes of the frozen operands that it takes in the CPU's own layouts.
    pub(super) fn rearranged_bytes(&self) -> usize {
        let bytes = |(slot, panels): &(usize, Panels)| {
            Rect::of_shape(panels.shape).len() * self.tape.slots[*slot].precision.bytes()
        };
        self.layouts.iter().map(bytes).sum()
    }

    /// The buffer and the box of each of the tape's slots, for one submission's uses.
    #[inline(always)]
    pub(super) fn slots(&self, uses: &[Use]) -> impl Iterator<Item = (ResourceRef, Rect)> {
        (0..self.tape.slots.len()).map(|slot| self.slot(slot, uses))
    }

    #[inline(always)]
    fn slot(&self, slot: usize, uses: &[Use]) -> (ResourceRef, Rect) {
        let (position, shape) = (self.anchors[slot], self.tape.slots[slot].shape);
        let Use { resource, rect, .. } = uses[position];
        let start = relative(rect, self.accesses.list[position].rect.start).start;
        (resource, Rect { start, end: array::from_fn(|axis| start[axis] + shape[axis]) })
    }

    /// Visits the routine's bindings for one submission's uses.
    #[inline(always)]
    fn each_binding(&self, uses: &[Use], mut visit: impl FnMut(Binding)) {
        for slot in 0..self.tape.slots.len() {
            let (resource, rect) = self.slot(slot, uses);
            visit(resource.binding(rect));
        }
        for (slot, panels) in &self.layouts {
            let frozen = uses[self.anchors[*slot]].resource;
            visit(frozen.layouts.find(panels).expect("`bind` has made the layouts"));
        }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_with_room<const N: usize>(
        &self,
        uses: &[Use],
        args: &[u8],
        team: &dyn Team,
    ) -> Result<(), Fault> {
        let mut bindings = heapless::Vec::<Binding, N>::new();
        self.each_binding(uses, |binding| bindings.extend([binding]));
        // SAFETY: the routine touches only the uses, and it is the caller's turn at those.
        unsafe { self.program.run(&bindings, args, team) }
    }

    /// Runs it on the CPU.
    ///
    /// # Safety
    ///
    /// The uses and arguments are of the kind that the plan was made for, the uses have been
    /// checked, and it is the caller's turn at them.
    pub(crate) unsafe fn run(
        &self,
        uses: &[Use],
        args: &[u8],
        team: &dyn Team,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.bindings() <= FEW_BINDINGS {
                self.run_with_room::<FEW_BINDINGS>(uses, args, team)
            } else {
                self.run_with_room::<MAX_BINDINGS>(uses, args, team)
            }
        }
    }

    /// A rough count of the operations in one run.
    #[inline]
    pub(crate) fn operations(&self) -> usize {
        self.operations
    }

    /// Whether what it writes to `uses[output]` depends on what `uses[input]` held.
    pub(crate) fn depends(&self, output: usize, input: usize) -> bool {
        self.accesses.depends(output, input)
    }

    /// The bytes that [`run_in`](Self::run_in) needs, or why the plan cannot run in real time.
    pub(crate) fn workspace(&self) -> Result<usize, &'static str> {
        self.workspace.map(|bytes| self.table_bytes() + bytes).ok_or(
            "it has a matrix product so large that it goes to a library which allocates; \
             multiply at most 64 rows at a time",
        )
    }

    /// Runs it on the calling thread, with little stack and no allocation, lock or system call.
    ///
    /// # Safety
    ///
    /// As for [`run`](Self::run). `workspace` is aligned to 64, is as large as
    /// [`workspace`](Self::workspace) asks for, and is not otherwise used meanwhile.
    pub(crate) unsafe fn run_in(
        &self,
        workspace: NonNull<u8>,
        uses: &[Use],
        args: &[u8],
    ) -> Result<(), Fault> {
        let bytes = self.workspace.ok_or(Fault::Unsupported)?;
        let (table, mut len) = (workspace.cast::<Binding>(), 0);
        let mut push = |binding| {
            // SAFETY: the table has room for the routine's bindings and one more.
            unsafe { table.add(len).write(binding) };
            len += 1;
        };
        self.each_binding(uses, &mut push);
        // SAFETY: the program's bytes follow the table.
        let rest = unsafe { workspace.add(self.table_bytes()) };
        push(Binding {
            block: Block::Host(NonNull::slice_from_raw_parts(rest, bytes)),
            origin: [0; 3],
            strides: [bytes, bytes, 1],
            rect: Rect::of_shape([1, 1, bytes]),
        });
        // SAFETY: the caller's promise, and that many bindings have been written.
        unsafe { self.program.run(slice::from_raw_parts(table.as_ptr(), len), args, &Alone) }
    }
}

#[cold]
fn refuse(name: Name, what: impl std::fmt::Display, fault: Fault) -> Error {
    let kind =
        if fault == Fault::OutOfMemory { ErrorKind::OutOfMemory } else { ErrorKind::Unsupported };
    Error::new(kind, format_args!("{name} cannot have {what}: {fault}"))
}
