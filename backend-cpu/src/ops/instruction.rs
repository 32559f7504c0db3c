//! Steps, with the copies to and from registers left out where that is safe.

use hairspring_core::ops::{Elementwise, REGISTERS, Register, Step, View};

/// A [`Step`] as the interpreter runs it.
pub(super) enum Instruction {
    Scalar {
        index: usize,
        to: Register,
    },
    /// A load of one element that stands for the whole block.
    Splat {
        from: View,
        to: Register,
    },
    Load {
        from: View,
        to: Register,
        /// Whether `from` may serve as the register.
        may_stay: bool,
    },
    Apply {
        op: Elementwise,
        operands: [Register; 3],
        to: Register,
        /// Where the result will be stored, if that may serve as the register.
        home: Option<View>,
    },
    Store {
        from: Register,
        to: View,
        /// Whether `to` is the home of the op that made the value.
        is_home: bool,
    },
    /// A load and a store in one.
    Move {
        from: View,
        to: View,
    },
}

/// How the blocks of a view lie in memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// As a register's block may.
    Register,
    /// All in one element.
    Uniform,
    Other,
}

/// What becomes of the value that a step makes.
#[derive(Clone, Copy, Default)]
struct Fate {
    /// The position of the last step that reads it.
    last_read: usize,
    is_operand: bool,
    stored_to: Option<View>,
}

impl Instruction {
    pub fn list(steps: &[Step], layout: impl Fn(&View) -> Layout) -> Box<[Self]> {
        let mut fates = vec![Fate::default(); steps.len()];
        let mut makers = [0; REGISTERS];
        // The position of each store, the view that it writes, and the step that made its value.
        let mut stores = Vec::new();
        for (at, &step) in steps.iter().enumerate() {
            match step {
                Step::Load { to, .. } | Step::Scalar { to, .. } => makers[usize::from(to)] = at,
                Step::Apply { operands, to, .. } => {
                    for operand in operands {
                        let fate = &mut fates[makers[usize::from(operand)]];
                        (fate.last_read, fate.is_operand) = (at, true);
                    }
                    makers[usize::from(to)] = at;
                }
                Step::Store { from, to } => {
                    let maker = makers[usize::from(from)];
                    fates[maker].last_read = at;
                    fates[maker].stored_to.get_or_insert(to);
                    stores.push((at, to, maker));
                }
            }
        }
        let is_written = |view: &View| stores.iter().any(|(_, to, _)| to.memory == view.memory);
        let is_read_after = |at: usize, view: &View| {
            steps.iter().zip(&fates).any(|(step, fate)| {
                matches!(step, Step::Load { from, .. } if from.memory == view.memory)
                    && fate.last_read > at
            })
        };
        // What a step loads, if that can go straight to where it is stored.
        let moved = |at: usize| match (steps[at], fates[at]) {
            (Step::Load { from, .. }, Fate { is_operand: false, stored_to: Some(_), .. }) => {
                Some(from).filter(|from| !is_written(from))
            }
            _ => None,
        };
        let home = |at: usize| {
            let stored_to = fates[at].stored_to.filter(|_| matches!(steps[at], Step::Apply { .. }));
            stored_to.filter(|to| layout(to) == Layout::Register && !is_read_after(at, to))
        };
        let instruction = |(at, (&step, fate)): (usize, (&Step, &Fate))| match step {
            Step::Scalar { index, to } => Some(Self::Scalar { index, to }),
            Step::Load { .. } if moved(at).is_some() => None,
            Step::Load { from, to } if layout(&from) == Layout::Uniform => {
                Some(Self::Splat { from, to })
            }
            // A store must not change what a later store has still to read.
            Step::Load { from, to } => {
                let lasts = fate.stored_to.is_none() || !is_written(&from);
                Some(Self::Load { from, to, may_stay: lasts && layout(&from) == Layout::Register })
            }
            Step::Apply { op, operands, to } => {
                Some(Self::Apply { op, operands, to, home: home(at) })
            }
            Step::Store { from, to } => {
                let &(.., maker) = stores.iter().find(|store| store.0 == at)?;
                let store = Self::Store { from, to, is_home: home(maker) == Some(to) };
                Some(moved(maker).map_or(store, |from| Self::Move { from, to }))
            }
        };
        steps.iter().zip(&fates).enumerate().filter_map(instruction).collect()
    }
}
