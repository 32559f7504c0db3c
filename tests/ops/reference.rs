//! Array ops by their definitions, one element at a time, in `f64`.

use hairspring_core::ops::Elementwise;
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    pub data: Vec<f64>,
}

pub fn broadcast(a: &[usize], b: &[usize]) -> Vec<usize> {
    let length = |shape: &[usize], back: usize| shape.iter().rev().nth(back).copied().unwrap_or(1);
    let both = |back| {
        if length(a, back) == 1 { length(b, back) } else { length(a, back) }
    };
    (0..a.len().max(b.len())).rev().map(both).collect()
}

impl Array {
    pub fn from_fn(shape: Vec<usize>, mut element: impl FnMut(&mut [usize]) -> f64) -> Self {
        let data = (0..shape.iter().product()).map(|mut rest: usize| {
            let mut index = [0; 4];
            for axis in (0..shape.len()).rev() {
                (rest, index[axis]) = (rest / shape[axis], rest % shape[axis]);
            }
            element(&mut index[..shape.len()])
        });
        Self { data: data.collect(), shape }
    }

    /// The element at an index of any shape that this one broadcasts to.
    pub fn at(&self, index: &[usize]) -> f64 {
        let axes = self.shape.iter().zip(&index[index.len() - self.shape.len()..]);
        self.data[axes
            .fold(0, |place, (&length, &at)| place * length + if length == 1 { 0 } else { at })]
    }

    fn with_length(&self, axis: usize, length: usize) -> Vec<usize> {
        let mut shape = self.shape.clone();
        shape[axis] = length;
        shape
    }

    pub fn reshape(&self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), data: self.data.clone() }
    }

    /// These indices of an axis.
    pub fn take(&self, axis: usize, indices: impl Iterator<Item = usize>) -> Self {
        let indices: Vec<_> = indices.collect();
        Self::from_fn(self.with_length(axis, indices.len()), |index| {
            index[axis] = indices[index[axis]];
            self.at(index)
        })
    }

    pub fn swap_axes(&self, a: usize, b: usize) -> Self {
        let mut shape = self.shape.clone();
        shape.swap(a, b);
        Self::from_fn(shape, |index| {
            index.swap(a, b);
            self.at(index)
        })
    }

    pub fn windows(&self, axis: usize, size: usize, step: usize) -> Self {
        let starts = (0..=self.shape[axis] - size).step_by(step);
        let mut shape = self.with_length(axis, size);
        shape.insert(axis, starts.clone().count());
        self.take(axis, starts.flat_map(|start| start..start + size)).reshape(&shape)
    }

    pub fn concat(&self, axis: usize, other: &Self) -> Self {
        let length = self.shape[axis];
        Self::from_fn(self.with_length(axis, length + other.shape[axis]), |index| {
            let side = if index[axis] < length { self } else { other };
            index[axis] -= if index[axis] < length { 0 } else { length };
            side.at(index)
        })
    }

    pub fn pad(&self, axis: usize, ends: [usize; 2], fill: f64) -> Self {
        let [before, after] =
            ends.map(|length| Self::from_fn(self.with_length(axis, length), |_| fill));
        before.concat(axis, self).concat(axis, &after)
    }

    pub fn fold(&self, axis: usize, start: f64, combine: fn(f64, f64) -> f64) -> Self {
        Self::from_fn(self.with_length(axis, 1), |index| {
            (0..self.shape[axis]).fold(start, |total, at| {
                index[axis] = at;
                combine(total, self.at(index))
            })
        })
    }

    pub fn apply(op: Elementwise, operands: &[&Self]) -> Self {
        let shape =
            operands.iter().fold(Vec::new(), |shape, operand| broadcast(&shape, &operand.shape));
        Self::from_fn(shape, |index| {
            scalar(
                op,
                [0, 1, 2].map(|at| operands.get(at).map_or(0.0, |operand| operand.at(index))),
            )
        })
    }

    pub fn softmax(&self, axis: usize) -> Self {
        let shifted =
            Self::apply(Elementwise::Sub, &[self, &self.fold(axis, f64::NEG_INFINITY, maximum)]);
        let weights = Self::apply(Elementwise::Exp, &[&shifted]);
        Self::apply(Elementwise::Div, &[&weights, &weights.fold(axis, 0.0, |x, y| x + y)])
    }

    pub fn matmul(&self, other: &Self) -> Self {
        if let [length] = self.shape[..] {
            let mut product = self.reshape(&[1, length]).matmul(other);
            product.shape.remove(product.shape.len().saturating_sub(2));
            return product;
        }
        if let [length] = other.shape[..] {
            let mut product = self.matmul(&other.reshape(&[length, 1]));
            product.shape.pop();
            return product;
        }
        let ((left, &[rows, depth]), (right, &[_, columns])) =
            (self.shape.split_last_chunk().unwrap(), other.shape.split_last_chunk().unwrap());
        let row_axis = left.len().max(right.len());
        Self::from_fn([broadcast(left, right), vec![rows, columns]].concat(), |index| {
            let (row, column) = (index[row_axis], index[row_axis + 1]);
            let mut at = |array: &Self, place: [usize; 2]| {
                index[row_axis..].copy_from_slice(&place);
                array.at(index)
            };
            (0..depth).map(|k| at(self, [row, k]) * at(other, [k, column])).sum()
        })
    }

    pub fn part(&self, rect: &[Range<usize>; 3]) -> Self {
        (0..3).fold(self.clone(), |array, axis| array.take(axis, rect[axis].clone()))
    }

    pub fn set(&mut self, rect: &[Range<usize>; 3], value: &Self) {
        *self = Self::from_fn(self.shape.clone(), |index| {
            if (0..3).all(|axis| rect[axis].contains(&index[axis])) {
                value.at(&[0, 1, 2].map(|axis| index[axis] - rect[axis].start))
            } else {
                self.at(index)
            }
        });
    }
}

pub fn minimum(x: f64, y: f64) -> f64 {
    -maximum(-x, -y)
}

pub fn maximum(x: f64, y: f64) -> f64 {
    if x.is_nan() || y.is_nan() { f64::NAN } else { x.max(y) }
}

fn scalar(op: Elementwise, [x, y, z]: [f64; 3]) -> f64 {
    use Elementwise::*;
    match op {
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        Neg => -x,
        Abs => x.abs(),
        Square => x.powi(2),
        Sqrt => x.sqrt(),
        Recip => x.recip(),
        Floor => x.floor(),
        Ceil => x.ceil(),
        RoundTiesEven => x.round_ties_even(),
        Exp => x.exp(),
        ExpM1 => x.exp_m1(),
        Ln => x.ln(),
        Ln1p => x.ln_1p(),
        Powf => x.powf(y),
        Sin => x.sin(),
        Cos => x.cos(),
        Tanh => x.tanh(),
        Erf => libm::erf(x),
        Sigmoid => 0.5 + 0.5 * (0.5 * x).tanh(),
        Relu => maximum(x, 0.0),
        Minimum => minimum(x, y),
        Maximum => maximum(x, y),
        Lt => f64::from(x < y),
        Le => f64::from(x <= y),
        Gt => f64::from(x > y),
        Ge => f64::from(x >= y),
        Eq => f64::from(x == y),
        Ne => f64::from(x != y),
        Select if x == 0.0 => z,
        Select => y,
    }
}
