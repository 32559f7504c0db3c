//! Programs of array ops as data, which both a block and the reference can run.

use crate::reference::{Array, maximum, minimum};
use hairspring::{
    Part,
    ops::{Float, Graph, Value},
};
use hairspring_core::{elementwise_table, ops::Elementwise};
use std::ops::{Add, Div, Mul, Neg, Range, Sub};

pub trait Number: Float + Into<f64> {
    const EPSILON: f64;
    fn nearest(value: f64) -> Self;
    fn scalar<'g>(g: &Graph<'g, '_>, value: f64) -> Value<'g, Self>;
}

macro_rules! numbers {
    ($($float:ty),*) => {$(
        impl Number for $float {
            const EPSILON: f64 = <$float>::EPSILON as f64;

            fn nearest(value: f64) -> Self {
                value as Self
            }

            fn scalar<'g>(g: &Graph<'g, '_>, value: f64) -> Value<'g, Self> {
                g.get(Self::nearest(value))
            }
        }
    )*};
}
numbers!(f32, f64);

pub type Box3 = [Range<usize>; 3];

#[derive(Clone, Debug)]
pub enum Op {
    Get(usize, Box3),
    Set(usize, Box3),
    Scalar(f64),
    Apply(Elementwise),
    Slice(usize, Range<usize>),
    SecondHalf(usize),
    StepBy(usize, usize),
    Flip(usize),
    SwapAxes(usize, usize),
    Transpose,
    Windows(usize, usize, usize),
    Reshape(Vec<usize>),
    Flatten(usize),
    Broadcast(Vec<usize>),
    Pad(usize, [usize; 2], f64),
    Concat(usize),
    Matmul,
    Sum(usize),
    Min(usize),
    Max(usize),
    Softmax(usize),
}

#[derive(Debug, Default)]
pub struct Program {
    /// What each buffer starts with, and whether it is frozen.
    pub buffers: Vec<(Array, bool)>,
    /// Each op, and the earlier ones whose results it takes.
    pub ops: Vec<(Op, Vec<usize>)>,
}

macro_rules! define_apply {
    ($($kind:ident { $($(#[$doc:meta])* $op:ident $name:ident($($arg:ident),+) costs $cost:literal => $formula:expr;)* })*) => {
        fn apply<'g, T: Float>(op: Elementwise, operands: &[Value<'g, T>]) -> Value<'g, T> {
            match (op, operands) {
                $($((Elementwise::$op, &[$($arg),+]) => Value::$name($($arg),+),)*)*
                _ => panic!("{op:?} has the wrong number of operands"),
            }
        }
    };
}
elementwise_table!(define_apply);

macro_rules! with_shape {
    ($value:expr, $method:ident, $shape:expr) => {
        match $shape[..] {
            [] => $value.$method([]),
            [a] => $value.$method([a]),
            [a, b] => $value.$method([a, b]),
            [a, b, c] => $value.$method([a, b, c]),
            _ => $value.$method::<4>($shape[..].try_into().unwrap()),
        }
    };
}

impl Op {
    /// Adds it to a block. A `Set` gives back its operand.
    pub fn record<'g, T: Number>(
        &self,
        g: &Graph<'g, '_>,
        part: impl Fn(usize, Box3) -> Part<'g, T, 3>,
        x: &[Value<'g, T>],
    ) -> Value<'g, T> {
        match self.clone() {
            Self::Get(buffer, rect) => g.get(part(buffer, rect)),
            Self::Set(buffer, rect) => {
                g.set(part(buffer, rect), x[0]);
                x[0]
            }
            Self::Scalar(value) => T::scalar(g, value),
            Self::Apply(op) => apply(op, x),
            Self::Slice(axis, range) => x[0].slice(axis, range),
            Self::SecondHalf(axis) => x[0].split::<2>(axis)[1],
            Self::StepBy(axis, step) => x[0].step_by(axis, step),
            Self::Flip(axis) => x[0].flip(axis),
            Self::SwapAxes(a, b) => x[0].swap_axes(a, b),
            Self::Transpose => x[0].transpose(),
            Self::Windows(axis, size, step) => x[0].windows(axis, size, step),
            Self::Reshape(shape) => with_shape!(x[0], reshape, shape),
            Self::Flatten(axis) => x[0].flatten(axis),
            Self::Broadcast(shape) => with_shape!(x[0], broadcast, shape),
            Self::Pad(axis, ends, fill) => x[0].pad(axis, ends, T::nearest(fill)),
            Self::Concat(axis) => x[0].concat(axis, x[1]),
            Self::Matmul => x[0].matmul(x[1]),
            Self::Sum(axis) => x[0].sum(axis),
            Self::Min(axis) => x[0].min(axis),
            Self::Max(axis) => x[0].max(axis),
            Self::Softmax(axis) => x[0].softmax(axis),
        }
    }

    /// Its result by the reference.
    pub fn expected(&self, buffers: &mut [Array], x: &[&Array]) -> Array {
        match self.clone() {
            Self::Get(buffer, rect) => buffers[buffer].part(&rect),
            Self::Set(buffer, rect) => {
                buffers[buffer].set(&rect, x[0]);
                x[0].clone()
            }
            Self::Scalar(value) => Array::from_fn(Vec::new(), |_| value),
            Self::Apply(op) => Array::apply(op, x),
            Self::Slice(axis, range) => x[0].take(axis, range),
            Self::SecondHalf(axis) => x[0].take(axis, x[0].shape[axis] / 2..x[0].shape[axis]),
            Self::StepBy(axis, step) => x[0].take(axis, (0..x[0].shape[axis]).step_by(step)),
            Self::Flip(axis) => x[0].take(axis, (0..x[0].shape[axis]).rev()),
            Self::SwapAxes(a, b) => x[0].swap_axes(a, b),
            Self::Transpose => x[0].swap_axes(x[0].shape.len() - 2, x[0].shape.len() - 1),
            Self::Windows(axis, size, step) => x[0].windows(axis, size, step),
            Self::Reshape(shape) => x[0].reshape(&shape),
            Self::Flatten(axis) => {
                let (kept, merged) = x[0].shape.split_at(axis);
                x[0].reshape(&[kept, &[merged.iter().product()]].concat())
            }
            Self::Broadcast(shape) => Array::from_fn(shape, |index| x[0].at(index)),
            Self::Pad(axis, ends, fill) => x[0].pad(axis, ends, fill),
            Self::Concat(axis) => x[0].concat(axis, x[1]),
            Self::Matmul => x[0].matmul(x[1]),
            Self::Sum(axis) => x[0].fold(axis, 0.0, f64::add),
            Self::Min(axis) => x[0].fold(axis, f64::INFINITY, minimum),
            Self::Max(axis) => x[0].fold(axis, f64::NEG_INFINITY, maximum),
            Self::Softmax(axis) => x[0].softmax(axis),
        }
    }
}
