//! A block being recorded: its tape, and what is particular to this one submission of it.

use super::{
    shape::{Dims, Mistake, infer},
    tape::{Id, Node, Slot, Tape, relative},
};
use crate::{
    Error, ErrorKind, Result,
    data::{ResourceRef, Use},
};
use hairspring_core::{
    Rect,
    ops::{Precision, SCALAR_BYTES},
};
use std::{cell::Cell, panic::Location};

/// Where in the user's code an op was called.
pub(super) type Line = &'static Location<'static>;

thread_local! {
    /// The storage of this thread's last trace. It is not the queue's, so that queues stay small.
    static SPARE: Cell<Option<Box<Trace>>> = const { Cell::new(None) };
}

#[derive(Debug, Default)]
pub(super) struct Trace {
    pub tape: Tape,
    /// For each slot, its buffer and the smallest box that covers all that the block names of it.
    pub buffers: Vec<(ResourceRef, Rect)>,
    pub scalars: Vec<[u8; SCALAR_BYTES]>,
    /// What the block reads and writes, once its plan is known.
    pub uses: Vec<Use>,
    /// For each node.
    lines: Vec<Line>,
    /// The shapes of the first nodes, as far as the user has asked for them.
    dims: Vec<Dims>,
    /// Whether some box does not start at its buffer's corner.
    is_offset: bool,
    out_of_bounds: Option<Error>,
}

impl Trace {
    #[inline]
    pub fn begin() -> Box<Self> {
        SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default()
    }

    #[inline]
    pub fn recycle(mut self: Box<Self>) {
        let Self {
            tape: Tape { nodes, slots },
            buffers,
            scalars,
            uses,
            lines,
            dims,
            is_offset,
            out_of_bounds,
        } = &mut *self;
        nodes.clear();
        slots.clear();
        buffers.clear();
        scalars.clear();
        uses.clear();
        lines.clear();
        dims.clear();
        (*is_offset, *out_of_bounds) = (false, None);
        // A thread that is ending has no more use for it.
        let _ = SPARE.try_with(|spare| spare.set(Some(self)));
    }

    #[inline(always)]
    pub fn push(&mut self, node: Node, line: Line) -> Id {
        self.lines.push(line);
        self.tape.push(node)
    }

    /// The slot of a buffer with `D` axes, widened to cover `rect`.
    ///
    /// This and `push` are always inlined: copying an argument that was just built on the stack
    /// stalls for longer than all the rest takes.
    #[inline(always)]
    pub fn slot<const D: usize>(
        &mut self,
        resource: ResourceRef,
        rect: Rect,
        precision: Precision,
        line: Line,
    ) -> usize {
        let is_ordered = (0..3).all(|axis| rect.start[axis] <= rect.end[axis]);
        if !(is_ordered && resource.rect().covers(&rect)) {
            self.refuse(resource, rect, line);
        }
        self.is_offset |= rect.start != [0; 3];
        if let Some(slot) = self.buffers.iter().position(|&(known, _)| known == resource) {
            let hull = &mut self.buffers[slot].1;
            *hull = hull.hull(&rect);
            self.tape.slots[slot].shape = hull.shape();
            return slot;
        }
        let (buffer, frozen) = (Dims::new(&resource.shape::<D>()), resource.is_frozen());
        self.tape.slots.push(Slot { shape: rect.shape(), buffer, precision, frozen });
        self.buffers.push((resource, rect));
        self.buffers.len() - 1
    }

    #[cold]
    fn refuse(&mut self, resource: ResourceRef, rect: Rect, line: Line) {
        let message = format_args!(
            "the op at {line} names {}, which is out of bounds",
            resource.describe(rect)
        );
        self.out_of_bounds.get_or_insert(Error::new(ErrorKind::OutOfBounds, message));
    }

    /// The shape of a node, unless there is a mistake at or before it.
    pub fn dims(&mut self, id: Id) -> Option<Dims> {
        // The mistake will be found again when the block is planned.
        let _ = infer(&self.tape, &mut self.dims);
        self.dims.get(id).copied()
    }

    /// Ends the recording: from now on boxes are counted from the corners of their slots.
    #[inline]
    pub fn finish(&mut self) -> Result {
        if let Some(error) = self.out_of_bounds.take() {
            return Err(error);
        }
        if self.is_offset {
            for node in &mut self.tape.nodes {
                if let Node::Get { slot, rect } | Node::Set { slot, rect, .. } = node {
                    *rect = relative(*rect, self.buffers[*slot].1.start);
                }
            }
        }
        Ok(())
    }

    #[cold]
    pub fn explain(&self, Mistake { node, kind, problem }: Mistake) -> Error {
        Error::new(kind, format_args!("the op at {}: {problem}", self.lines[node]))
    }
}
