//! Random routines that keep the rules.
//!
//! Backends may sum in any order, so a program that is to match the reference exactly has only
//! integers, and keeps every sum far below 2^24. Each array has a bound on its elements, and a value
//! that would pass one is first brought back by [`wrap`].

use super::{
    Checked, Rig,
    draft::Draft,
    rig::Job,
    values::{element, encode, row},
};
use crate::reference::with;
use fastrand::Rng;
use hairspring_core::{
    backend::Block,
    ops::{
        AXES, Elementwise as Op, Memory, Precision, REGISTERS, Reduction, Register, Shape, View,
    },
};

/// The bounds on the elements of the two kinds of array.
pub(super) const SMALL: f64 = 16.0;
const LARGE: f64 = (1 << 22) as f64;

pub(super) const REDUCTIONS: [Reduction; 3] = [Reduction::Sum, Reduction::Min, Reduction::Max];

/// Ops that every device rounds alike, and that give integers for integers.
const EXACT: &[Op] = &[
    Op::Add,
    Op::Add,
    Op::Sub,
    Op::Sub,
    Op::Mul,
    Op::Mul,
    Op::Neg,
    Op::Abs,
    Op::Square,
    Op::Relu,
    Op::Minimum,
    Op::Maximum,
    Op::Lt,
    Op::Ge,
    Op::Ne,
    Op::Select,
];
/// Ops that devices round differently, with results of at most one.
const INEXACT: &[Op] = &[Op::Tanh, Op::Sin, Op::Cos, Op::Erf, Op::Sigmoid];

/// A random view of `shape` within `len` elements. If it is to be written, no two indices share an
/// element, and so `len` must be enough for that.
pub(super) fn view(rng: &mut Rng, memory: Memory, len: usize, shape: Shape, reads: bool) -> View {
    let count: usize = shape.iter().product();
    let mut view = View::dense(memory, shape);
    if count > len || rng.bool() {
        let mut order = [3, 2, 1, 0];
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        // The elements that the axes so far reach over, and how many more there are to lay out.
        let (mut reach, mut left) = (1, count);
        for axis in order.into_iter().filter(|&axis| shape[axis] > 1) {
            let wanted = match rng.u8(..8) {
                0 if reads => 0,
                1 if reads => 1,
                2 => reach + 1,
                3 => reach * 2,
                _ => reach,
            };
            let needs = |stride: usize| {
                if reads { reach + stride * (shape[axis] - 1) } else { stride * left }
            };
            let stride = [wanted, reach].into_iter().find(|&it| needs(it) <= len).unwrap_or(0);
            assert!(reads || stride > 0, "{shape:?} does not fit in {len} elements");
            reach += stride * (shape[axis] - 1);
            left /= shape[axis];
            view.strides[axis] = stride.cast_signed();
            if rng.u8(..4) == 0 {
                view.strides[axis] = -view.strides[axis];
                view.offset += stride * (shape[axis] - 1);
            }
        }
    }
    if rng.u8(..3) == 0 {
        view.offset += rng.usize(..=len - view.span(shape).end);
    }
    view
}

/// Memory that a routine can name.
#[derive(Clone, Copy, PartialEq)]
struct Array {
    place: Place,
    len: usize,
    bound: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Block(Block),
    Scratch(Memory),
}

/// Makes launches that share a few arrays.
pub(super) struct Generator {
    rng: Rng,
    precision: Precision,
    is_exact: bool,
    /// The shape of most segments, so that they have reason to be fused.
    shape: Shape,
    arrays: Vec<Array>,
    /// Staging that is copied in, and staging that is copied out to.
    host: [Block; 2],
    /// The arrays that this stage touches, and whether it writes them.
    touched: Vec<(Place, bool)>,
    /// Likewise for the segment being made.
    touching: Vec<(Place, bool)>,
}

impl Generator {
    /// Segments have up to `size` indices. If `is_exact`, results are the same on every backend.
    pub fn new(
        rig: &mut Rig<'_>,
        precision: Precision,
        size: usize,
        is_exact: bool,
    ) -> Checked<Self> {
        let (mut rng, len) = (rig.rng.fork(), 2 * size + 3);
        let shape = shape_of(&mut rng, size);
        let mut contents = || {
            let value = |_| (rng.f64() - 0.5) * 2.0 * SMALL;
            let values = (0..len).map(value).map(|it| if is_exact { it.round() } else { it });
            encode(element(precision), values)
        };
        let mut arrays = Vec::new();
        for bound in [SMALL, SMALL, SMALL, SMALL, LARGE, LARGE] {
            arrays.push(Array { place: Place::Block(rig.device(contents())?), len, bound });
        }
        let host = [rig.host(contents())?, rig.host(contents())?];
        let (touched, touching) = Default::default();
        Ok(Self { rng, precision, is_exact, shape, arrays, host, touched, touching })
    }

    /// A copy in, out or across, or a zero-fill.
    pub fn transfer(&mut self) -> Job {
        let (bytes, room) = (self.precision.bytes(), self.arrays[0].len);
        let is_whole = self.rng.bool();
        let len = if is_whole { self.shape.iter().product() } else { self.rng.usize(1..=room / 2) };
        let [small, any] = [self.rng.usize(..4), self.rng.usize(..self.arrays.len())];
        let kind = self.rng.u8(..8);
        let mut part = |block| {
            row(block, bytes, if is_whole { 0 } else { self.rng.usize(..=room - len) }, len)
        };
        let block = |number: usize| match self.arrays[number].place {
            Place::Block(block) => block,
            Place::Scratch(_) => unreachable!("a launch forgets its scratch"),
        };
        match kind {
            0 => Job::zero(part(block(any))),
            1..3 if small != any => Job::copy(part(block(small)), part(block(any))),
            1..6 => Job::copy(part(self.host[0]), part(block(any))),
            _ => Job::copy(part(block(any)), part(self.host[1])),
        }
    }

    pub fn launch(&mut self, rig: &mut Rig<'_>) -> Checked<Job> {
        let (mut draft, lasting) = (Draft::new(self.precision), self.arrays.len());
        let segments = [1, 1, 2, 3, 5][self.rng.usize(..5)];
        for left in (0..segments).rev() {
            let size = self.shape.iter().product();
            let other = self.rng.usize(1..=size);
            let shape =
                if self.rng.u8(..3) > 0 { self.shape } else { shape_of(&mut self.rng, other) };
            let made = match self.rng.u8(..8) {
                0 => self.product(&mut draft, shape, left > 0),
                1 | 2 => self.reduction(&mut draft, shape, left > 0),
                _ => self.map(&mut draft, shape, left > 0),
            };
            self.arrays.extend(made);
        }
        self.arrays.truncate(lasting);
        self.touched.clear();
        draft.finish(rig)
    }

    /// Begins a new stage for the segment being made, if it needs one.
    fn settle(&mut self, draft: &mut Draft) {
        let conflicts = |&(place, writes): &(Place, bool)| {
            self.touched.iter().any(|&(other, is_written)| other == place && (writes || is_written))
        };
        if self.touching.iter().any(conflicts) {
            draft.next_stage(self.rng.u64(1..4));
            self.touched.clear();
        }
        self.touched.append(&mut self.touching);
    }

    fn view(&mut self, draft: &mut Draft, array: Array, shape: Shape, reads: bool) -> View {
        self.touching.push((array.place, !reads));
        let memory = match array.place {
            Place::Block(block) => draft.memory(block),
            Place::Scratch(memory) => memory,
        };
        view(&mut self.rng, memory, array.len, shape, reads)
    }

    /// An array of at most this bound that the segment does not write. The newest is likeliest.
    fn source(&mut self, bound: f64) -> Array {
        let suits = |it: &&Array| it.bound <= bound && !self.touching.contains(&(it.place, true));
        let choices: Vec<Array> = self.arrays.iter().filter(suits).copied().collect();
        choices[self.rng.usize(..choices.len() + 2).min(choices.len() - 1)]
    }

    /// An array of at least this bound that the segment has not touched, and where to write in it.
    /// It may be new scratch, all of which is then written.
    fn target(
        &mut self,
        draft: &mut Draft,
        shape: Shape,
        bound: f64,
        may_be_new: bool,
    ) -> (Array, View) {
        let len = shape.iter().product();
        let array = if may_be_new && self.rng.bool() {
            Array { place: Place::Scratch(draft.temporary(len)), len, bound }
        } else {
            let is_free = |it: &Array| self.touching.iter().all(|&(place, _)| place != it.place);
            let suits = |it: &&Array| it.bound >= bound && it.len >= len && is_free(it);
            let choices: Vec<Array> = self.arrays.iter().filter(suits).copied().collect();
            choices[self.rng.usize(..choices.len())]
        };
        (array, self.view(draft, array, shape, false))
    }

    /// Adds steps that compute a value of at most `bound`, leaving it in the last step's register.
    /// They also read `own`, if the segment is to update an array in place.
    fn expression(
        &mut self,
        draft: &mut Draft,
        shape: Shape,
        own: Option<(Array, View)>,
        bound: f64,
    ) -> Register {
        let mut free: Vec<Register> = (0..REGISTERS as Register - 2).collect();
        self.rng.shuffle(&mut free);
        let mut live: Vec<(Register, f64)> = Vec::new();
        let tamed = |draft: &mut Draft, register, found: f64, bound: f64| {
            if found > bound {
                wrap(draft, register);
            }
            (register, if found > bound { SMALL } else { found })
        };
        let leaves = [1, 1, 2, 2, 3, 4, 12][self.rng.usize(..7)];
        for (leaf, &register) in free[..leaves].iter().enumerate() {
            let (array, from) = match own {
                Some(own) if leaf == 0 => own,
                _ if leaf > 0 && self.rng.u8(..4) == 0 => {
                    draft.scalar(self.rng.i8(-3..=3).into(), register);
                    live.push((register, 3.0));
                    continue;
                }
                _ => {
                    let array = self.source(LARGE);
                    (array, self.view(draft, array, shape, true))
                }
            };
            draft.load(from, register);
            live.push(tamed(draft, register, array.bound, SMALL));
        }
        let mut value = live[leaves - 1];
        for turn in 0..leaves - 1 + self.rng.usize(..3) {
            let ops = if self.is_exact || self.rng.u8(..4) > 0 { EXACT } else { INEXACT };
            let op = ops[self.rng.usize(..ops.len())];
            let given = [value, live[turn % leaves], live[self.rng.usize(..leaves)]];
            let [x, y, z] = given.map(|(_, bound)| bound);
            let found = match op {
                Op::Add | Op::Sub => x + y,
                Op::Mul => x * y,
                Op::Square => x * x,
                _ => x.max(y).max(z),
            };
            let to = free[leaves + self.rng.usize(..2)];
            draft.apply(op, &given.map(|(register, _)| register), to);
            value = tamed(draft, to, found, LARGE.sqrt());
            // Such an op loses most of what it is given, so that is added back.
            if !matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Neg) {
                draft.apply(Op::Sub, &[given[1].0, to], to);
                value = tamed(draft, to, value.1 + y, LARGE.sqrt());
            }
        }
        tamed(draft, value.0, value.1, bound).0
    }

    fn map(&mut self, draft: &mut Draft, shape: Shape, may_be_new: bool) -> Option<Array> {
        let (array, to) = self.target(draft, shape, SMALL, may_be_new);
        let is_new = !self.arrays.contains(&array);
        let second = (self.rng.u8(..4) == 0).then(|| self.target(draft, shape, SMALL, false));
        let own = (!is_new && self.rng.bool()).then_some((array, to));
        let bound = second.map_or(array.bound, |(other, _)| other.bound.min(array.bound));
        let value = self.expression(draft, shape, own, bound);
        let mut stores = vec![(value, to)];
        if let Some((_, to)) = second {
            let negated = REGISTERS as Register - 1;
            draft.apply(Op::Neg, &[value], negated);
            stores.push((negated, to));
        }
        self.settle(draft);
        draft.map(shape, &stores);
        is_new.then_some(array)
    }

    fn reduction(&mut self, draft: &mut Draft, shape: Shape, may_be_new: bool) -> Option<Array> {
        let axis = self.rng.usize(..AXES).max(self.rng.usize(..AXES));
        let (array, to) = self.target(draft, with(shape, axis, 1), LARGE, may_be_new);
        self.expression(draft, shape, None, LARGE / shape[axis] as f64);
        self.settle(draft);
        draft.reduce(shape, REDUCTIONS[self.rng.usize(..5) % 4 % 3], axis, to);
        (!self.arrays.contains(&array)).then_some(array)
    }

    fn product(&mut self, draft: &mut Draft, shape: Shape, may_be_new: bool) -> Option<Array> {
        let deepest = ((1 << 19) / shape.iter().product::<usize>()).clamp(1, 70);
        let depth = self.rng.usize(1..=deepest);
        let (array, to) = self.target(draft, shape, LARGE, may_be_new);
        let [left, right] = [3, 2].map(|axis| {
            let factor = self.source(SMALL);
            self.view(draft, factor, with(shape, axis, depth), true)
        });
        self.settle(draft);
        draft.product(shape, depth, [left, right, to]);
        (!self.arrays.contains(&array)).then_some(array)
    }
}

/// Brings a value below `LARGE` to a small one, in which all its digits count.
fn wrap(draft: &mut Draft, value: Register) {
    let [x, y] = [1, 2].map(|it| (REGISTERS - it) as Register);
    draft.scalar(1.0 / 15.0, x);
    draft.apply(Op::Mul, &[value, x], x);
    draft.apply(Op::RoundTiesEven, &[x], x);
    draft.scalar(15.0, y);
    draft.apply(Op::Mul, &[x, y], x);
    draft.apply(Op::Sub, &[value, x], value);
}

/// A shape with at most `size` indices, and more than half as many.
fn shape_of(rng: &mut Rng, size: usize) -> Shape {
    let (mut shape, mut left) = ([1; AXES], size);
    for len in &mut shape[rng.usize(..AXES)..AXES - 1] {
        *len = rng.usize(1..=left.isqrt());
        left /= *len;
    }
    with(shape, AXES - 1, left)
}
