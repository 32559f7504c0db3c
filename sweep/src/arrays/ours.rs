//! A problem as a block of ops.

use super::problem::{Function, Number, Op, Operand, PADDING, Problem, View, functions};
use crate::harness::Side;
use anyhow::Result;
use hairspring::{
    Buffer, Frozen, Queue, Runtime,
    ops::{Graph, Value},
};
use ndarray::ArrayD;
use std::hint::black_box;

/// When the submitter waits.
#[derive(Clone, Copy, Debug)]
pub enum Wait {
    /// Once, after many blocks.
    AtEnd,
    /// For each block, until it is done.
    #[cfg(feature = "wgpu")]
    Done,
    /// For each block, until it can read the result.
    Each,
}

/// Evaluates `$body` with `$array` as a `[usize; N]` of the `$lengths`, for the `N` that fits.
macro_rules! with_array {
    ($lengths:expr, [$($n:literal),*], |$array:ident| $body:expr) => {
        match $lengths.len() {
            $($n => {
                let $array: [usize; $n] = std::array::from_fn(|axis| $lengths[axis]);
                $body
            })*
            axes => unreachable!("there are no arrays of {axes} axes"),
        }
    };
}

/// A buffer with any number of axes.
trait Array<T> {
    fn get<'g>(&'g self, g: &Graph<'g, '_>) -> Value<'g, T>;
}

/// One that takes a result.
trait Target<T> {
    fn set<'g>(&'g self, g: &Graph<'g, '_>, value: Value<'g, T>, is_inset: bool);
    fn read(&self, q: &mut Queue, reader: &mut dyn FnMut(&[T])) -> Result<()>;
}

impl<T: Number, const D: usize> Array<T> for Buffer<T, D> {
    fn get<'g>(&'g self, g: &Graph<'g, '_>) -> Value<'g, T> {
        g.get(self)
    }
}

impl<T: Number, const D: usize> Array<T> for Frozen<T, D> {
    fn get<'g>(&'g self, g: &Graph<'g, '_>) -> Value<'g, T> {
        g.get(self)
    }
}

impl<T: Number, const D: usize> Target<T> for Buffer<T, D> {
    fn set<'g>(&'g self, g: &Graph<'g, '_>, value: Value<'g, T>, is_inset: bool) {
        if is_inset {
            let mut ranges = self.shape().map(|length| 0..length);
            ranges[D - 1] = 1..ranges[D - 1].end - 1;
            g.set(self.at(ranges), value);
        } else {
            g.set(self, value);
        }
    }

    fn read(&self, q: &mut Queue, reader: &mut dyn FnMut(&[T])) -> Result<()> {
        Ok(q.call(self.read(), |elements| reader(elements))?)
    }
}

/// The shape of the buffer for an array. A buffer has three axes at most, so the first two of four
/// share one.
fn buffer_shape(shape: &[usize]) -> Vec<usize> {
    if let [a, b, c, d] = *shape { vec![a * b, c, d] } else { shape.to_vec() }
}

struct Input<'a, T> {
    array: Box<dyn Array<T>>,
    stored_shape: &'a [usize],
    operand: &'a Operand,
}

impl<'a, T: Number> Input<'a, T> {
    fn new(q: &Queue, operand: &'a Operand, data: &'a ArrayD<T>) -> Result<Self> {
        let elements = data.as_slice().expect("the data is stored row by row");
        let shape = buffer_shape(data.shape());
        let array: Box<dyn Array<T>> = with_array!(shape, [1, 2, 3], |shape| match operand.view {
            View::Frozen => Box::new(q.runtime().frozen(shape, elements)?),
            _ => Box::new(q.buffer_from(shape, elements)?),
        });
        Ok(Self { array, stored_shape: data.shape(), operand })
    }

    fn get<'g>(&'g self, g: &Graph<'g, '_>) -> Value<'g, T> {
        let (mut x, shape) = (self.array.get(g), &self.operand.shape);
        if let [a, b, c, d] = *self.stored_shape {
            x = x.reshape([a, b, c, d]);
        }
        let last = shape.len() - 1;
        match self.operand.view {
            View::Whole | View::Frozen => x,
            View::Swapped(axis) => x.swap_axes(axis, last),
            View::Flipped(axis) => x.flip(axis),
            View::Stepped(axis) => x.step_by(axis, 2),
            View::Sliced(axis) => x.slice(axis, 1..=shape[axis]),
            View::Broadcast(_) => with_array!(shape, [1, 2, 3, 4], |shape| x.broadcast(shape)),
            View::Windows => x.windows(last - 1, shape[last], 1),
        }
    }
}

macro_rules! define_apply {
    ($($name:ident($($operand:ident),*) $ours:expr, $_theirs:expr;)*) => {
        fn apply<'g, T: Number>(function: Function, operands: [Value<'g, T>; 2]) -> Value<'g, T> {
            match function {
                $(Function::$name => {
                    let [$($operand,)* ..] = operands;
                    $ours
                })*
            }
        }
    };
}
functions!(define_apply);

fn compute<'g, T: Number>(op: Op, [x, y]: [Value<'g, T>; 2]) -> Value<'g, T> {
    match op {
        Op::Copy => x,
        Op::Add => x + y,
        Op::Apply(function) => apply(function, [x, y]),
        Op::Sum(axis) => x.sum(axis),
        Op::Min(axis) => x.min(axis),
        Op::Max(axis) => x.max(axis),
        Op::Softmax(axis) => x.softmax(axis),
        Op::Pad(axis) => x.pad(axis, PADDING, T::zero()),
        Op::Concat(axis) => x.concat(axis, y),
        Op::Matmul => x.matmul(y),
    }
}

/// Submits the problem as one block, on buffers that hold `data`.
pub fn side<'a, T: Number>(
    runtime: &Runtime,
    problem: &'a Problem,
    data: &'a [ArrayD<T>],
    wait: Wait,
) -> Result<Side<'a>> {
    let (q, output) = (runtime.queue(), problem.output());
    let inputs = problem.operands.iter().zip(data).map(|(x, data)| Input::new(&q, x, data));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let shape = buffer_shape(&output.stored_shape());
    let target: Box<dyn Target<T>> =
        with_array!(shape, [1, 2, 3], |shape| Box::new(q.buffer(shape)?));
    let run = move |(q, target): &mut (Queue, Box<dyn Target<T>>), count| {
        for _ in 0..count {
            q.ops(|g| {
                let x = inputs[0].get(g);
                let mut value = compute(problem.op, [x, inputs.get(1).map_or(x, |y| y.get(g))]);
                if let [a, b, c, d] = *output.shape {
                    value = value.reshape([a * b, c, d]);
                }
                target.set(g, value, problem.is_inset);
            })?;
            match wait {
                Wait::AtEnd => {}
                #[cfg(feature = "wgpu")]
                Wait::Done => q.finish()?,
                Wait::Each => target.read(q, &mut |elements| _ = black_box(elements))?,
            }
        }
        Ok(q.finish()?)
    };
    Ok(Side::new("hairspring", (q, target), run, |(q, target)| {
        let mut results = Vec::new();
        target.read(q, &mut |elements| results.extend(elements.iter().map(|&x| x.into())))?;
        Ok(results)
    }))
}
