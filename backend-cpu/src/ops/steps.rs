//! The interpreter of elementwise steps.
//!
//! Each step runs over a whole block before the next starts, so its dispatch is shared by many
//! vectors while the block stays in the first-level cache. A register is a pointer: a load of
//! contiguous rows copies nothing, and an op whose result is stored writes it straight to its place.

use super::{
    float::Float,
    instruction::Instruction,
    lanes::{Lanes, WIDEST, lanes},
    pass::Frame,
    tile::{Brick, Room, Tile},
};
use fearless_simd::{Level, dispatch, prelude::*};
use hairspring_core::{
    elementwise_table,
    ops::{AXES, Elementwise, REGISTERS, Register, Shape, Step, View, formula},
};
use std::{marker::PhantomData, ptr};

/// The size of a block when the steps use many registers.
const SMALL_BLOCK_BYTES: usize = 2 << 10;
/// With fewer, blocks grow until all the registers together take this much.
const WORKING_BYTES: usize = 16 << 10;
/// They stop growing at this many cycles, so that threads have some to share.
const BLOCK_CYCLES: usize = 1000;

/// The vectors that the loop of a cheap op takes at a time.
const STRIP: usize = 4;

/// Room for each register's block, and behind that for one strip.
pub(super) type Registers = Room<{ REGISTERS * (SMALL_BLOCK_BYTES + STRIP * WIDEST) }>;

/// The elements of a block as contiguous rows, or one strip that stands for all of them.
#[derive(Clone, Copy)]
struct Operand<T> {
    start: *mut T,
    /// The distance between rows.
    down: isize,
    /// All ones, or zero for the single strip.
    mask: usize,
}

impl<T: Float> Operand<T> {
    #[inline(always)]
    fn row(self, row: usize) -> Self {
        Self { start: self.start.wrapping_offset(row.cast_signed() * self.down), ..self }
    }

    #[inline(always)]
    fn brick(self, size: Shape) -> Brick<T> {
        let mut brick = Brick::of_rows(self.start, self.down, size);
        brick.strides[3] &= self.mask.cast_signed();
        brick
    }
}

/// The steps of a segment.
pub(super) struct Steps<T> {
    level: Level,
    instructions: Box<[Instruction]>,
    /// The most elements in a block.
    capacity: usize,
    /// Whether ops go a row at a time, which spares packing the rows that lie apart.
    by_rows: bool,
    cycles: f64,
    element: PhantomData<T>,
}

impl<T: Float> Steps<T> {
    /// The most elements in a block of these steps.
    pub fn capacity(steps: &[Step]) -> usize {
        let registers = steps.iter().map(|step| match *step {
            Step::Load { to, .. } | Step::Scalar { to, .. } | Step::Apply { to, .. } => to + 1,
            Step::Store { .. } => 1,
        });
        let fitting = WORKING_BYTES / WIDEST / usize::from(registers.max().unwrap_or(1));
        let affordable = BLOCK_CYCLES / arithmetic(steps).max(1);
        fitting.min(affordable).max(SMALL_BLOCK_BYTES / WIDEST) * WIDEST / size_of::<T>()
    }

    /// For blocks that are at most `block`.
    pub fn new(level: Level, steps: &[Step], [a, b, rows, columns]: Shape) -> Self {
        let (instructions, lanes) = (Instruction::list(steps), lanes::<T>(level));
        let views = || instructions.iter().flat_map(Instruction::views);
        let is_packed = |view: &View| view.strides[2] == columns.cast_signed();
        let apart = views().filter(|view| view.strides[3] == 1 && !is_packed(view)).count() as f64;
        let moving = |view: &View| match view.strides[3] {
            -1..=1 if columns >= lanes || is_packed(view) => 0.75,
            _ => 0.4 * lanes as f64,
        };
        // Both are for a row, which costs about as much to start as one more vector.
        let (vectors, arithmetic) = (columns as f64 / lanes as f64, arithmetic(steps) as f64);
        let waste = arithmetic * (vectors.ceil() + 1.0 - vectors);
        let packing = 2.0 * apart * (vectors.ceil() + 1.0);
        Self {
            level,
            capacity: Self::capacity(steps),
            by_rows: a * b == 1 && rows > 1 && waste < packing,
            cycles: (arithmetic + views().map(moving).sum::<f64>()) / lanes as f64,
            instructions,
            element: PhantomData,
        }
    }

    /// With results that are always packed.
    pub fn packing(self) -> Self {
        Self { by_rows: false, ..self }
    }

    /// What is loaded, if that is all that the steps do.
    pub fn only_load(&self) -> Option<&View> {
        match &*self.instructions {
            [Instruction::Load { from, .. }] => Some(from),
            _ => None,
        }
    }

    /// Roughly how many cycles an element takes.
    pub fn cycles(&self) -> f64 {
        self.cycles
    }

    /// Runs the steps on the block of `size` at `index`. If the last of them stores nothing, this
    /// returns its result as contiguous rows, which may lie apart if the block has two axes.
    ///
    /// # Safety
    ///
    /// The block lies in the segment's shape, is not empty, and is within the capacity. `frame`
    /// holds what the steps name, and no other thread touches what this block stores.
    #[inline(never)]
    pub unsafe fn run(
        &self,
        frame: &Frame<'_>,
        registers: &mut Registers,
        index: [usize; AXES],
        size: Shape,
    ) -> Tile<T> {
        let room = registers.start();
        // SAFETY: the caller's promise.
        dispatch!(self.level, simd => unsafe { self.interpret(simd, frame, room, index, size) })
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), with `room` the start of its registers.
    #[inline(always)]
    unsafe fn interpret<S: Simd>(
        &self,
        simd: S,
        frame: &Frame<'_>,
        room: *mut T,
        index: [usize; AXES],
        size @ [a, b, rows, columns]: Shape,
    ) -> Tile<T> {
        // Ops work on whole vectors, so a block shorter than one is padded, in registers only.
        let (len, lanes) = (a * b * rows * columns, Lanes::<S, T>::LEN);
        let by_rows = self.by_rows && columns >= lanes;
        let extent = if by_rows { [rows, columns] } else { [1, len.max(lanes)] };
        let packed = |start| Operand { start, down: columns.cast_signed(), mask: !0 };
        let own = |register: Register| {
            packed(room.wrapping_add(usize::from(register) * (self.capacity + STRIP * lanes)))
        };
        let in_place = |brick @ Brick { start, strides }: Brick<T>| {
            if by_rows {
                (strides[3] == 1).then_some(Operand { start, down: strides[2], mask: !0 })
            } else {
                let is_packed = brick.has_strides(Brick::packed(start, size).strides, size);
                (is_packed && len >= lanes).then(|| packed(start))
            }
        };
        let mut values = [packed(ptr::null_mut()); REGISTERS];
        let (mut to, mut last) = (0, values[0]);
        // SAFETY: the block of each view is in the frame. A register has room for a block and one
        // strip behind it, and is written before it is read. The one strip is kept apart from
        // the block, so an op can write the register that it reads.
        unsafe {
            macro_rules! uniform {
                ($to:expr, $value:expr) => {{
                    let start = own($to).start.add(self.capacity);
                    let value = Lanes::splat(simd, $value);
                    (0..STRIP).for_each(|vector| value.store(start.add(vector * lanes)));
                    Operand { start, down: 0, mask: 0 }
                }};
            }
            for instruction in &self.instructions {
                (to, last) = match *instruction {
                    Instruction::Scalar { index, to } => {
                        (to, uniform!(to, frame.scalar::<T>(index)))
                    }
                    Instruction::Load { ref from, to, may_stay } => {
                        let from = frame.brick::<T>(from, index);
                        if may_stay && let Some(operand) = in_place(from) {
                            (to, operand)
                        } else if from.has_strides([0; AXES], size) {
                            (to, uniform!(to, *from.start))
                        } else {
                            Lanes::splat(simd, T::default()).store(own(to).start);
                            from.copy_to(simd, own(to).brick(size), size);
                            (to, own(to))
                        }
                    }
                    Instruction::Apply { op, operands, to, ref home } => {
                        let home = home.as_ref().and_then(|it| in_place(frame.brick(it, index)));
                        let target = home.unwrap_or(own(to));
                        let operands = operands.map(|register| values[usize::from(register)]);
                        apply(simd, op, operands, target, extent);
                        (to, target)
                    }
                    Instruction::Store { from, ref to } => {
                        let (from, to) = (values[usize::from(from)], frame.brick(to, index));
                        if from.start != to.start {
                            from.brick(size).copy_to(simd, to, size);
                        }
                        last = packed(to.start);
                        continue;
                    }
                    Instruction::Move { ref from, ref to } => {
                        frame.brick::<T>(from, index).copy_to(simd, frame.brick(to, index), size);
                        continue;
                    }
                };
                values[usize::from(to)] = last;
            }
            if last.mask == 0 {
                last.brick(size).copy_to(simd, own(to).brick(size), size);
                last = own(to);
            }
        }
        last.brick(size).tile()
    }
}

/// The cycles that the ops of some steps take on a vector.
fn arithmetic(steps: &[Step]) -> usize {
    steps.iter().map(|step| if let Step::Apply { op, .. } = step { op.cost() } else { 0 }).sum()
}

macro_rules! define_apply {
    ($($kind:ident {
        $($(#[$doc:meta])* $op:ident $name:ident($($arg:ident),+) costs $cost:literal => $formula:expr;)*
    })*) => {
        /// Applies `op` to `rows` rows of `len` elements.
        ///
        /// The last vector is moved back so as to end with its row, which gives a tail the
        /// same arithmetic as the body. Each result is stored only after the next operands are
        /// loaded, so that this is right in place too.
        ///
        /// # Safety
        ///
        /// `len` is at least a vector. The operands can be read and `to` written that far, and
        /// `to` is the same as any operand that it overlaps.
        #[inline(always)]
        unsafe fn apply<S: Simd, T: Float>(simd: S, op: Elementwise, operands: [Operand<T>; 3], to: Operand<T>, [rows, len]: [usize; 2]) {
            let lanes = Lanes::<S, T>::LEN;
            // What a last vector that is moved back does not overlap.
            let body = if len % lanes == 0 { len } else { len - lanes };
            let mut nowhere = Room::<WIDEST>::new();
            let (mut result, mut place) = (Lanes::splat(simd, T::default()), nowhere.start());
            // SAFETY: every vector starts at or before `len - lanes`.
            unsafe {
                match op {
                    $($(Elementwise::$op => for row in 0..rows {
                        let ([$($arg,)+ ..], to) = (operands, to.row(row));
                        $(let $arg = $arg.row(row);)+
                        let mut next = 0;
                        while $cost == 1 && next + STRIP * lanes <= body {
                            $(let $arg = $arg.start.add(next & $arg.mask);)+
                            let mut results = [result; STRIP];
                            for (vector, result) in results.iter_mut().enumerate() {
                                *result = formula::$name($(Lanes::load(simd, $arg.add(vector * lanes))),+);
                            }
                            for result in results {
                                result.store(to.start.add(next));
                                next += lanes;
                            }
                        }
                        while next < len {
                            let at = next.min(len - lanes);
                            $(let $arg = Lanes::<S, T>::load(simd, $arg.start.add(at & $arg.mask));)+
                            result.store(place);
                            (result, place) = (formula::$name($($arg),+), to.start.add(at));
                            next += lanes;
                        }
                    },)*)*
                }
                result.store(place);
            }
        }
    };
}
elementwise_table!(define_apply);
