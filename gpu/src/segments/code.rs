//! Turns a segment's steps into instructions on views.
//!
//! A kernel loads all its views first and stores them last, and each has a register to itself. So a
//! load is no instruction at all, and a store is at most a move.

use super::{
    format::{self, IMMEDIATE, MOVE},
    view::Access,
};
use hairspring_core::ops::{REGISTERS, Register, Step, View};
use std::array;

/// The most views of one pass. Their registers come first, and then those of the segment.
pub const SLOTS: usize = format::REGISTERS - REGISTERS;
/// With this many instructions, any pass fits in a list.
const MOST_INSTRUCTIONS: usize = 192;
/// The steps in a piece of a long segment. Its spills need the rest of the instructions.
const PIECE_STEPS: usize = 128;
/// The views that those steps name. Spills need the rest of the slots.
const PIECE_VIEWS: usize = SLOTS - REGISTERS;

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub op: u8,
    /// Registers or [`IMMEDIATE`], which also stands for those that the op lacks.
    pub operands: [u8; 3],
    pub target: u8,
    /// The scalar that is its immediate, if an operand is.
    pub scalar: Option<u32>,
}

impl Instruction {
    pub const fn moving(operand: u8, target: u8, scalar: Option<u32>) -> Self {
        Self { op: MOVE, operands: [operand, IMMEDIATE, IMMEDIATE], target, scalar }
    }
}

/// What a segment's register stands for.
#[derive(Clone, Copy, PartialEq)]
enum Value {
    Register(u8),
    Scalar(u32),
}

#[derive(Default)]
pub struct Code {
    /// View `n` has register `n`.
    pub views: Vec<Access<View>>,
    pub instructions: Vec<Instruction>,
}

impl Code {
    /// The code for some steps, if one pass can hold it. If they store nothing, the last
    /// instruction's result is the last step's.
    pub fn new(steps: &[Step]) -> Option<Self> {
        let mut code = Self::default();
        let mut values: [_; REGISTERS] =
            array::from_fn(|number| Value::Register(own(number as u8)));
        let mut stores = Vec::new();
        for &step in steps {
            match step {
                Step::Load { from, to } => {
                    let slot = code.slot(from)?;
                    code.views[usize::from(slot)].reads = true;
                    values[usize::from(to)] = Value::Register(slot);
                }
                Step::Scalar { index, to } => values[usize::from(to)] = Value::Scalar(index as u32),
                Step::Apply { op, operands, to } => {
                    code.apply(op as u8, &operands[..op.arity()], own(to), &mut values);
                    values[usize::from(to)] = Value::Register(own(to));
                }
                Step::Store { from, to } => stores.push((from, code.slot(to)?)),
            }
        }
        if let Some(&(Step::Load { to, .. } | Step::Scalar { to, .. })) = steps.last() {
            code.apply(MOVE, &[to], own(to), &mut values);
        }
        code.store(&stores, &mut values);
        (code.instructions.len() <= MOST_INSTRUCTIONS).then_some(code)
    }

    /// For code that stores nothing: has it store its result, if it has room for another view.
    pub fn storing(mut self, to: View) -> Option<Self> {
        let slot = self.slot(to)?;
        self.views[usize::from(slot)].writes = true;
        self.instructions.last_mut()?.target = slot;
        Some(self)
    }

    fn slot(&mut self, view: View) -> Option<u8> {
        let slot = self.views.iter().position(|access| access.view == view).unwrap_or_else(|| {
            self.views.push(Access { view, reads: false, writes: false });
            self.views.len() - 1
        });
        (slot < SLOTS).then_some(slot as u8)
    }

    fn apply(&mut self, op: u8, registers: &[Register], target: u8, values: &mut [Value]) {
        let mut instruction = Instruction { op, operands: [IMMEDIATE; 3], target, scalar: None };
        for (operand, &register) in instruction.operands.iter_mut().zip(registers) {
            *operand = match values[usize::from(register)] {
                Value::Register(number) => number,
                Value::Scalar(index) if *instruction.scalar.get_or_insert(index) == index => {
                    IMMEDIATE
                }
                Value::Scalar(_) => self.settle(register, values),
            };
        }
        self.instructions.push(instruction);
    }

    /// Moves a register's value into the kernel's register for it.
    fn settle(&mut self, register: Register, values: &mut [Value]) -> u8 {
        self.apply(MOVE, &[register], own(register), values);
        values[usize::from(register)] = Value::Register(own(register));
        own(register)
    }

    fn store(&mut self, stores: &[(Register, u8)], values: &mut [Value]) {
        // Any two views may turn out to be one, so no store goes before another has read its view.
        for &(from, _) in stores.iter().filter(|_| stores.len() > 1) {
            if matches!(values[usize::from(from)], Value::Register(slot) if slot < own(0)) {
                self.settle(from, values);
            }
        }
        let last = self.instructions.len().checked_sub(1);
        let is_last = |&(from, _): &(Register, u8)| {
            last.is_some_and(|last| {
                values[usize::from(from)] == Value::Register(self.instructions[last].target)
            })
        };
        let direct = stores.iter().position(is_last);
        if let Some((direct, last)) = direct.zip(last) {
            let (from, slot) = stores[direct];
            self.instructions[last].target = slot;
            values[usize::from(from)] = Value::Register(slot);
        }
        for (number, &(from, slot)) in stores.iter().enumerate() {
            self.views[usize::from(slot)].writes = true;
            if Some(number) != direct {
                self.apply(MOVE, &[from], slot, values);
            }
        }
    }
}

/// The kernel's register for one of a segment's.
fn own(register: Register) -> u8 {
    SLOTS as u8 + register
}

/// Cuts steps that are too many for one pass into pieces, which hand on their registers through
/// the views that `spill` gives.
pub fn pieces(mut steps: &[Step], mut spill: impl FnMut(Register) -> View) -> Vec<Code> {
    let mut pieces = Vec::new();
    let mut live = [false; REGISTERS];
    while !steps.is_empty() {
        let mut views = 0;
        let has_room = |step: &&Step| {
            views += usize::from(matches!(step, Step::Load { .. } | Step::Store { .. }));
            views <= PIECE_VIEWS
        };
        let count = steps.iter().rev().take(PIECE_STEPS).take_while(has_room).count();
        let piece;
        (steps, piece) = steps.split_at(steps.len() - count);

        let (live_after, mut is_written) = (live, [false; REGISTERS]);
        live = [false; REGISTERS];
        for step in piece {
            let (read, written) = match step {
                Step::Load { to, .. } | Step::Scalar { to, .. } => (&[][..], Some(to)),
                Step::Apply { operands, to, .. } => (&operands[..], Some(to)),
                Step::Store { from, .. } => (std::slice::from_ref(from), None),
            };
            read.iter()
                .map(|&from| usize::from(from))
                .for_each(|from| live[from] |= !is_written[from]);
            written.into_iter().for_each(|&to| is_written[usize::from(to)] = true);
        }

        let mut whole = Vec::new();
        whole.extend(chosen(live).map(|to| Step::Load { from: spill(to), to }));
        whole.extend(piece);
        let saved = chosen(array::from_fn(|number| live_after[number] && is_written[number]));
        whole.extend(saved.map(|from| Step::Store { from, to: spill(from) }));
        pieces.push(Code::new(&whole).expect("a piece fits in a pass"));
        live = array::from_fn(|number| live[number] || live_after[number] && !is_written[number]);
    }
    pieces.reverse();
    pieces
}

fn chosen(set: [bool; REGISTERS]) -> impl Iterator<Item = Register> {
    (0..).zip(set).filter_map(|(register, is_in)| is_in.then_some(register))
}
