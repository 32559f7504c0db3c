//! The interpreter of elementwise steps.
//!
//! Each step runs over a whole tile before the next starts, so its dispatch is shared by many
//! vectors while the tile stays in the first-level cache. A register is a pointer: a load of packed
//! elements copies nothing, and an op whose result is stored writes it straight to its place.

use super::{
    float::Float,
    lanes::{Lanes, WIDEST},
    pass::Frame,
    tile::{Room, Tile},
};
use fearless_simd::{Level, dispatch, prelude::*};
use hairspring_core::{
    elementwise_table,
    ops::{AXES, Elementwise, REGISTERS, Register, Step, View, formula},
};
use std::ptr;

/// The size of a tile.
pub(super) const TILE_BYTES: usize = 2048;

/// Room for every register's tile, then for one vector each.
pub(super) type Registers = Room<{ REGISTERS * (TILE_BYTES + WIDEST) }>;

/// The elements of a tile in row-major order, or one vector that stands for all of them.
#[derive(Clone, Copy)]
pub(super) struct Operand<T> {
    start: *mut T,
    /// All ones, or zero for the single vector.
    mask: usize,
}

impl<T: Float> Operand<T> {
    #[inline(always)]
    pub fn packed(start: *mut T) -> Self {
        Self { start, mask: !0 }
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> *mut T {
        self.start.wrapping_add(index & self.mask)
    }

    /// The elements from `index` on.
    #[inline(always)]
    pub fn from(self, index: usize) -> Self {
        Self { start: self.at(index), ..self }
    }

    #[inline(always)]
    pub fn tile(self, columns: usize) -> Tile<T> {
        let strides = [columns, 1].map(|stride| (stride & self.mask).cast_signed());
        Tile { start: self.start, strides }
    }
}

/// A step, and the memory that may serve as its register if the tile is packed there.
struct Instruction {
    step: Step,
    home: Option<View>,
}

/// The steps of a segment.
pub(super) struct Steps(Box<[Instruction]>);

impl Steps {
    pub fn new(steps: &[Step]) -> Self {
        let home = |at: usize| match steps[at] {
            // A store must not change what a later store has still to read.
            Step::Load { from, to } => {
                let stored = readers(steps, at, to)
                    .any(|reader| matches!(steps[reader], Step::Store { .. }));
                let written = |step: &Step| matches!(step, Step::Store { to, .. } if to.memory == from.memory);
                (!(stored && steps.iter().any(written))).then_some(from)
            }
            Step::Apply { to, .. } => {
                readers(steps, at, to).find_map(|reader| match steps[reader] {
                    Step::Store { to, .. } if !is_read_after(steps, at, &to) => Some(to),
                    _ => None,
                })
            }
            Step::Scalar { .. } | Step::Store { .. } => None,
        };
        let instruction = |(at, &step)| Instruction { step, home: home(at) };
        Self(steps.iter().enumerate().map(instruction).collect())
    }

    /// What is loaded, if that is all that the steps do.
    pub fn only_load(&self) -> Option<&View> {
        match &*self.0 {
            [Instruction { step: Step::Load { from, .. }, .. }] => Some(from),
            _ => None,
        }
    }

    /// Roughly how many cycles one vector of elements takes.
    pub fn cycles(&self) -> f64 {
        let cost = |instruction: &Instruction| match instruction.step {
            Step::Apply { op, .. } => op.cost() as f64,
            Step::Load { from: view, .. } | Step::Store { to: view, .. }
                if view.strides[3].abs() > 1 =>
            {
                4.0
            }
            Step::Load { .. } | Step::Store { .. } => 0.25,
            Step::Scalar { .. } => 0.0,
        };
        self.0.iter().map(cost).sum()
    }

    /// Runs the steps on the tile of `size` at `index`, and returns the last result.
    ///
    /// # Safety
    ///
    /// The tile lies in the segment's shape, is not empty, and fits in [`TILE_BYTES`]. `frame` holds
    /// what the steps name, and no other thread touches what this tile stores.
    #[inline(never)]
    pub unsafe fn run<T: Float>(
        &self,
        level: Level,
        frame: &Frame<'_>,
        registers: &mut Registers,
        index: [usize; AXES],
        size: [usize; 2],
    ) -> Operand<T> {
        // SAFETY: the caller's promise.
        dispatch!(level, simd => unsafe { self.interpret(simd, frame, registers.start(), index, size) })
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), with `room` the start of its registers.
    #[inline(always)]
    unsafe fn interpret<S: Simd, T: Float>(
        &self,
        simd: S,
        frame: &Frame<'_>,
        room: *mut T,
        index: [usize; AXES],
        size @ [rows, columns]: [usize; 2],
    ) -> Operand<T> {
        // Ops work on whole vectors, so a tile shorter than one is padded, in registers only.
        let (len, lanes) = (rows * columns, Lanes::<S, T>::LEN);
        let own = |register: Register| {
            room.wrapping_byte_add(usize::from(register) * (TILE_BYTES + WIDEST))
        };
        let mut values = [Operand::packed(ptr::null_mut()); REGISTERS];
        let mut last = values[0];
        for Instruction { step, home } in &self.0 {
            let home = home.as_ref().map(|view| frame.tile::<T>(view, index));
            let home =
                home.filter(|tile| len >= lanes && tile.is_packed(size)).map(|tile| tile.start);
            // SAFETY: the tile of each view is in the frame. A register has room for a tile and one
            // vector behind it, and is written before it is read. The one vector is kept apart
            // from the tile, so an op can write the register that it reads.
            unsafe {
                macro_rules! uniform {
                    ($to:expr, $value:expr) => {{
                        let start = own($to).byte_add(TILE_BYTES);
                        Lanes::splat(simd, $value).store(start);
                        Operand { start, mask: 0 }
                    }};
                }
                let to;
                (to, last) = match *step {
                    Step::Scalar { index, to } => (to, uniform!(to, frame.scalar::<T>(index))),
                    Step::Load { to, .. } if let Some(start) = home => (to, Operand::packed(start)),
                    Step::Load { ref from, to } => {
                        let from = frame.tile::<T>(from, index);
                        if from.is_uniform(size) {
                            (to, uniform!(to, *from.start))
                        } else {
                            Lanes::splat(simd, T::default()).store(own(to));
                            from.copy_to(simd, Tile::packed(own(to), columns), size);
                            (to, Operand::packed(own(to)))
                        }
                    }
                    Step::Apply { op, operands, to } => {
                        let target = home.unwrap_or(own(to));
                        let operands = operands.map(|register| values[usize::from(register)]);
                        apply(simd, op, operands, target, len.max(lanes));
                        (to, Operand::packed(target))
                    }
                    Step::Store { from, ref to } => {
                        let (from, to) = (values[usize::from(from)], frame.tile(to, index));
                        if from.start != to.start {
                            from.tile(columns).copy_to(simd, to, size);
                        }
                        continue;
                    }
                };
                values[usize::from(to)] = last;
            }
        }
        last
    }
}

/// The positions of the steps that read what the step at `at` puts in `register`.
fn readers(steps: &[Step], at: usize, register: Register) -> impl Iterator<Item = usize> {
    let overwrites = |step: &Step| matches!(*step, Step::Load { to, .. } | Step::Scalar { to, .. } | Step::Apply { to, .. } if to == register);
    let end = steps[at + 1..].iter().position(overwrites).map_or(steps.len(), |gap| at + gap + 2);
    (at + 1..end).filter(move |&reader| match steps[reader] {
        Step::Apply { operands, .. } => operands.contains(&register),
        Step::Store { from, .. } => from == register,
        Step::Load { .. } | Step::Scalar { .. } => false,
    })
}

/// Whether a step after `at` uses something that is loaded from `view`'s memory.
fn is_read_after(steps: &[Step], at: usize, view: &View) -> bool {
    steps.iter().enumerate().any(|(load, step)| match *step {
        Step::Load { from, to } if from.memory == view.memory => {
            readers(steps, load, to).any(|reader| reader > at)
        }
        _ => false,
    })
}

macro_rules! define_apply {
    ($($kind:ident {
        $($(#[$doc:meta])* $op:ident $name:ident($($arg:ident),+) costs $cost:literal => $formula:expr;)*
    })*) => {
        /// Applies `op` to `len` elements.
        ///
        /// The last vector is moved back so as to end with the elements, which gives a tail the
        /// same arithmetic as the body. Each result is stored only after the next operands are
        /// loaded, so that this is right in place too.
        ///
        /// # Safety
        ///
        /// `len` is at least a vector. The operands can be read and `to` written that far, and
        /// `to` is the same as any operand that it overlaps.
        #[inline(always)]
        unsafe fn apply<S: Simd, T: Float>(simd: S, op: Elementwise, operands: [Operand<T>; 3], to: *mut T, len: usize) {
            let lanes = Lanes::<S, T>::LEN;
            let mut nowhere = Room::<WIDEST>::new();
            let (mut result, mut place) = (Lanes::splat(simd, T::default()), nowhere.start());
            let mut next = 0;
            // SAFETY: every vector starts at or before `len - lanes`.
            unsafe {
                match op {
                    $($(Elementwise::$op => while next < len {
                        let at = next.min(len - lanes);
                        let [$($arg,)+ ..] = operands;
                        $(let $arg = Lanes::<S, T>::load(simd, $arg.at(at));)+
                        result.store(place);
                        (result, place) = (formula::$name($($arg),+), to.add(at));
                        next += lanes;
                    },)*)*
                }
                result.store(place);
            }
        }
    };
}
elementwise_table!(define_apply);

/// The views of some steps.
pub(super) fn views(steps: &mut [Step]) -> impl Iterator<Item = &mut View> {
    steps.iter_mut().filter_map(|step| match step {
        Step::Load { from: view, .. } | Step::Store { to: view, .. } => Some(view),
        Step::Scalar { .. } | Step::Apply { .. } => None,
    })
}
