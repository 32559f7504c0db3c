//! The interpreter of elementwise steps.
//!
//! Each step runs over a whole block before the next starts, so its dispatch is shared by many
//! vectors while the block stays in the first-level cache. A register is a pointer: a load of
//! contiguous rows copies nothing, and an op whose result is stored writes it straight to its place.

use super::{
    float::Float,
    grid::Grid,
    instruction::{Instruction, Layout},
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

/// The most room that the registers take: a block each, and behind it one strip.
pub(super) const REGISTER_BYTES: usize = REGISTERS * (SMALL_BLOCK_BYTES + STRIP * WIDEST);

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
    /// The room for a block in a register, in elements, and the bytes that all the registers take.
    room: usize,
    bytes: usize,
    /// Whether ops go a row at a time, which spares packing the rows that lie apart.
    by_rows: bool,
    cycles: f64,
    element: PhantomData<T>,
}

impl<T: Float> Steps<T> {
    /// The most elements in a block of these steps.
    pub fn capacity(steps: &[Step]) -> usize {
        let fitting = WORKING_BYTES / WIDEST / registers(steps).max(1);
        let affordable = BLOCK_CYCLES / arithmetic(steps).max(1);
        fitting.min(affordable).max(SMALL_BLOCK_BYTES / WIDEST) * WIDEST / size_of::<T>()
    }

    /// For the blocks of a grid. `must_pack` asks for a last result whose rows are packed.
    pub fn new(level: Level, steps: &[Step], grid: &Grid, must_pack: bool) -> Self {
        let (block @ [a, b, rows, columns], lanes) = (grid.largest(), lanes::<T>(level));
        let views = || steps.iter().filter_map(view_of);
        let apart = views().filter(|view| view.strides[3] == 1 && !grid.is_packed(view)).count();
        // Both are for a row, which costs about as much to start as one more vector.
        let (vectors, arithmetic) = (columns as f64 / lanes as f64, arithmetic(steps) as f64);
        let waste = arithmetic * (vectors.ceil() + 1.0 - vectors);
        let packing = 2.0 * apart as f64 * (vectors.ceil() + 1.0);
        let by_rows = a * b == 1 && rows > 1 && columns >= lanes && waste < packing && !must_pack;

        let layout = |view: &View| {
            if grid.is_packed(view) || (by_rows && view.strides[3] == 1) {
                Layout::Register
            } else if (0..AXES).all(|axis| block[axis] == 1 || view.strides[axis] == 0) {
                Layout::Uniform
            } else {
                Layout::Other
            }
        };
        let moving = |view: &View| match view.strides[3] {
            -1..=1 if columns >= lanes || grid.is_packed(view) => 0.75,
            _ => 0.4 * lanes as f64,
        };
        let instructions = Instruction::list(steps, layout);
        let only_moves = instructions.iter().all(|it| matches!(it, Instruction::Move { .. }));
        let room = block.iter().product::<usize>().max(1).next_multiple_of(lanes);
        let each = if only_moves { 0 } else { (room + STRIP * lanes) * size_of::<T>() };
        Self {
            level,
            instructions,
            room,
            bytes: registers(steps) * each,
            by_rows,
            cycles: (arithmetic + views().map(moving).sum::<f64>()) / lanes as f64,
            element: PhantomData,
        }
    }

    /// The room that [`run`](Self::run) needs.
    pub fn bytes(&self) -> usize {
        self.bytes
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
    /// The block is no larger than the grid's, lies in its shape, and is not empty. `frame` holds
    /// what the steps name, no other thread touches what this block stores, and `room` has the
    /// [`bytes`](Self::bytes).
    #[inline(never)]
    pub unsafe fn run(
        &self,
        frame: &Frame<'_>,
        room: *mut T,
        index: &[usize; AXES],
        size: &Shape,
    ) -> Tile<T> {
        // SAFETY: the caller's promise.
        dispatch!(self.level, simd => unsafe { self.interpret(simd, frame, room, *index, *size) })
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    #[inline(always)]
    unsafe fn interpret<S: Simd>(
        &self,
        simd: S,
        frame: &Frame<'_>,
        room: *mut T,
        index: [usize; AXES],
        size @ [a, b, rows, columns]: Shape,
    ) -> Tile<T> {
        // Ops work on whole vectors, so a block too short for one is padded, in registers only.
        let (len, lanes) = (a * b * rows * columns, Lanes::<S, T>::LEN);
        let is_long = lanes <= if self.by_rows { columns } else { len };
        let extent = if self.by_rows && is_long { [rows, columns] } else { [1, len.max(lanes)] };
        let packed = |start| Operand { start, down: columns.cast_signed(), mask: !0 };
        let own = |register: Register| {
            packed(room.wrapping_add(usize::from(register) * (self.room + STRIP * lanes)))
        };
        let in_place = |view: &View| {
            let operand = packed(frame.brick(view, index).start);
            if self.by_rows { Operand { down: view.strides[2], ..operand } } else { operand }
        };
        let mut values = [packed(ptr::null_mut()); REGISTERS];
        let (mut to, mut last) = (0, values[0]);
        // SAFETY: the block of each view is in the frame. A register has room for a block and one
        // strip behind it, and is written before it is read. The one strip is kept apart from
        // the block, so an op can write the register that it reads.
        unsafe {
            macro_rules! uniform {
                ($to:expr, $value:expr) => {{
                    let (start, value) =
                        (own($to).start.add(self.room), Lanes::splat(simd, $value));
                    (0..STRIP).for_each(|vector| value.store(start.add(vector * lanes)));
                    ($to, Operand { start, down: 0, mask: 0 })
                }};
            }
            for instruction in &self.instructions {
                (to, last) = match *instruction {
                    Instruction::Scalar { index, to } => uniform!(to, frame.scalar::<T>(index)),
                    Instruction::Splat { ref from, to } => {
                        uniform!(to, *frame.brick::<T>(from, index).start)
                    }
                    Instruction::Load { ref from, to, may_stay } if may_stay && is_long => {
                        (to, in_place(from))
                    }
                    Instruction::Load { ref from, to, .. } => {
                        Lanes::splat(simd, T::default()).store(own(to).start);
                        frame.brick::<T>(from, index).copy_to(simd, own(to).brick(size), size);
                        (to, own(to))
                    }
                    Instruction::Apply { op, operands, to, ref home } => {
                        let target = home.as_ref().filter(|_| is_long).map_or(own(to), in_place);
                        let operands = operands.map(|register| values[usize::from(register)]);
                        apply(simd, op, operands, target, extent);
                        (to, target)
                    }
                    Instruction::Store { from, ref to, is_home } => {
                        if !(is_home && is_long) {
                            let from = values[usize::from(from)].brick(size);
                            from.copy_to(simd, frame.brick(to, index), size);
                        }
                        last.mask = !0;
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

fn view_of(step: &Step) -> Option<&View> {
    match step {
        Step::Load { from: view, .. } | Step::Store { to: view, .. } => Some(view),
        Step::Scalar { .. } | Step::Apply { .. } => None,
    }
}

/// How many registers some steps use.
fn registers(steps: &[Step]) -> usize {
    let count = |step: &Step| match *step {
        Step::Load { to, .. } | Step::Scalar { to, .. } | Step::Apply { to, .. } => to + 1,
        Step::Store { .. } => 0,
    };
    steps.iter().map(count).max().map_or(0, usize::from)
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
                            for at in (0..STRIP).map(|vector| vector * lanes) {
                                $(let $arg = Lanes::<S, T>::load(simd, $arg.add(at));)+
                                formula::$name($($arg),+).store(to.start.add(next + at));
                            }
                            next += STRIP * lanes;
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
