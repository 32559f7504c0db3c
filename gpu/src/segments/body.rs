//! The views and instructions of one pass, to which further maps can be added.
//!
//! A thread runs all the maps for its own indices, so they need no barrier as long as any two views
//! are either the same or, if one is written, apart. Each view has one register. It is loaded once,
//! if it is read before it is written, and stored once, with the last value that it was given.

use super::{
    code::{Instruction, SLOTS},
    format::{IMMEDIATE, LAST, LIST_WORDS, OPERAND_BITS, OPERAND_MASK, REGISTERS, VIEW_WORDS},
    view::{Access, INNER, Strides},
};
use hairspring_core::ops::{Precision, SCALAR_BYTES};
use std::array;

const TARGET_SHIFT: u32 = 4 * OPERAND_BITS;
/// Every operand, as itself.
const UNCHANGED: [u8; OPERAND_MASK as usize + 1] = {
    let mut names = [0; _];
    let mut name = 0;
    while name < names.len() {
        names[name] = name as u8;
        name += 1;
    }
    names
};

#[derive(Debug)]
pub struct Body {
    slots: Vec<Access>,
    /// What each operand of the next instructions is called here. Only those of views change.
    names: [u8; UNCHANGED.len()],
    code: Vec<u32>,
    instructions: u32,
    /// The register that the last instruction wrote.
    last: u8,
    /// For each register, where the instruction is that wrote it, until another reads it.
    unread: [Option<u16>; REGISTERS],
}

impl Body {
    pub fn new() -> Self {
        Self {
            slots: Vec::with_capacity(SLOTS + 1),
            names: UNCHANGED,
            code: Vec::with_capacity(LIST_WORDS),
            instructions: 0,
            last: LAST,
            unread: [None; _],
        }
    }

    pub fn clear(&mut self) {
        self.slots.clear();
        self.code.clear();
        (self.instructions, self.last, self.unread) = (0, LAST, [None; _]);
    }

    pub fn views(&self) -> &[Access] {
        &self.slots
    }

    /// The most words that some views and instructions take in a list.
    #[inline]
    pub fn words_for(views: usize, instructions: usize, precision: Precision) -> usize {
        2 * views * VIEW_WORDS + instructions * (1 + precision.bytes() / 4) + 3
    }

    /// The words that it has so far, as [`words_for`](Self::words_for) counts them.
    #[inline]
    pub fn words(&self) -> usize {
        2 * self.slots.len() * VIEW_WORDS + self.code.len()
    }

    #[inline]
    pub fn instructions(&self) -> usize {
        self.instructions as usize
    }

    /// Whether a map with these views can be added. `is_free` is asked about each access that goes
    /// beyond those that the body already makes.
    #[inline]
    pub fn admits(&self, views: &[Access], is_free: impl Fn(&Access) -> bool) -> bool {
        let mut slots = self.slots.len();
        for access in views {
            let mut same = None;
            for slot in &self.slots {
                if slot.view.is(&access.view) {
                    same = Some(slot);
                } else if slot.clashes(access) {
                    return false;
                }
            }
            slots += usize::from(same.is_none());
            if same.is_none_or(|slot| access.writes && !slot.writes) && !is_free(access) {
                return false;
            }
        }
        slots <= SLOTS
    }

    /// Turns views of one axis into views of a shape that `flat` walks in the same order.
    pub fn unflatten(&mut self, flat: Strides) {
        unflatten(&mut self.slots, flat);
    }

    /// As [`take`](Self::take), if it already makes all of these accesses. Says whether it does.
    #[inline]
    pub fn knows(&mut self, views: impl Iterator<Item = Access>) -> bool {
        views.zip(&mut self.names).all(|(Access { view, writes, .. }, name)| {
            let covers = |slot: &Access| slot.view.is(&view) && (slot.writes || !writes);
            self.slots.iter().position(covers).map(|slot| *name = slot as u8).is_some()
        })
    }

    /// Adds views that it admits, and lets register `n` of the next instructions stand for
    /// `views[n]`.
    #[inline]
    pub fn take(&mut self, views: &[Access]) {
        let known = self.slots.len();
        for (name, access) in self.names.iter_mut().zip(views) {
            let slot = self.slots.iter().position(|slot| slot.view.is(&access.view));
            let slot = slot.unwrap_or_else(|| {
                self.slots.push(*access);
                self.slots.len() - 1
            });
            self.slots[slot].reads |= access.reads && slot >= known;
            self.slots[slot].writes |= access.writes;
            *name = slot as u8;
        }
    }

    #[inline(always)]
    pub fn append(&mut self, instructions: &[Instruction], args: &[u8], precision: Precision) {
        for &Instruction { op, operands, target, scalar } in instructions {
            let fields: [u8; 3] = array::from_fn(|n| self.read(self.name(operands[n]), n == 0));
            let target = self.name(target);
            self.overwrite(target, Some(self.code.len() as u16));
            self.last = target;

            let fields = [op, fields[0], fields[1], fields[2], target];
            let word =
                fields.iter().rfold(0, |word, &field| word << OPERAND_BITS | u32::from(field));
            let bytes =
                scalar.map_or([0; SCALAR_BYTES], |index| args.as_chunks().0[index as usize]);
            let [low, high]: [u32; 2] = bytemuck::cast(bytes);
            match precision {
                Precision::Single => self.code.extend_from_slice(&[word, low]),
                Precision::Double => self.code.extend_from_slice(&[word, low, high]),
            }
        }
        self.instructions += instructions.len() as u32;
    }

    #[inline]
    fn name(&self, operand: u8) -> u8 {
        self.names[usize::from(operand & OPERAND_MASK)]
    }

    #[inline]
    fn read(&mut self, operand: u8, can_forward: bool) -> u8 {
        if operand == self.last && can_forward {
            return LAST;
        }
        if operand != IMMEDIATE {
            self.unread[usize::from(operand)] = None;
        }
        operand
    }

    /// Ends the life of a register's value. If nothing read it from there, it is never put there.
    #[inline]
    fn overwrite(&mut self, register: u8, writer: Option<u16>) {
        let Some(unread) = self.unread.get_mut(usize::from(register)) else { return };
        if let Some(dead) = std::mem::replace(unread, writer) {
            let word = &mut self.code[usize::from(dead)];
            *word = *word & ((1 << TARGET_SHIFT) - 1) | u32::from(LAST) << TARGET_SHIFT;
        }
    }

    /// Makes it a reduction, whose totals go to this view. Nothing can be added afterwards.
    pub fn end_with(&mut self, totals: Access) {
        self.slots.push(totals);
    }

    /// Appends it to a list, and gives the two counts for its header.
    pub fn write(&mut self, list: &mut Vec<u32>) -> [u32; 2] {
        (SLOTS..REGISTERS).for_each(|register| self.overwrite(register as u8, None));
        let mut write = |chosen: fn(&Access) -> bool| {
            let slots = (0..).zip(&self.slots).filter(|(_, slot)| chosen(slot));
            slots.fold(0, |count, (register, slot)| {
                list.extend(slot.view.words(register));
                count + 1
            })
        };
        let (loads, stores) = (write(|slot| slot.reads), write(|slot| slot.writes));
        list.extend(&self.code);
        list.resize(list.len().next_multiple_of(4), 0);
        [loads | stores << 16, self.instructions]
    }
}

/// As [`Body::unflatten`], for any views.
pub fn unflatten(views: &mut [Access], flat: Strides) {
    for Access { view, .. } in views {
        view.strides = flat.map(|step| step * view.strides[INNER]);
    }
}
