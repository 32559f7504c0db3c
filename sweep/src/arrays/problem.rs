//! One op on arrays, as plain data that any library can be asked to run.

use ndarray::NdFloat;
use std::fmt;

/// An element type.
pub trait Number: hairspring::ops::Float + NdFloat + Into<f64> {
    fn of(value: f64) -> Self;
    fn erf(self) -> Self;
    fn round_ties_even(self) -> Self;
}

macro_rules! numbers {
    ($($float:ident $erf:ident),*) => {$(
        impl Number for $float {
            fn of(value: f64) -> Self {
                value as Self
            }

            fn erf(self) -> Self {
                libm::$erf(self)
            }

            fn round_ties_even(self) -> Self {
                self.round_ties_even()
            }
        }
    )*};
}
numbers!(f32 erff, f64 erf);

/// Hands the elementwise functions to the macro `$reader`: each one's name, its operands, and its
/// code on arrays and on numbers.
macro_rules! functions {
    ($reader:ident) => {
        $reader! {
            Sub(x, y) x - y, x - y;
            Mul(x, y) x * y, x * y;
            Div(x, y) x / y, x / y;
            Neg(x) -x, -x;
            Scale(x) x * T::of(1.5), x * T::of(1.5);
            Polynomial(x, y) (x * y + x) * y - x * x, (x * y + x) * y - x * x;
            Abs(x) x.abs(), x.abs();
            Square(x) x.square(), x * x;
            Sqrt(x) x.sqrt(), x.sqrt();
            Recip(x) x.recip(), x.recip();
            Floor(x) x.floor(), x.floor();
            Ceil(x) x.ceil(), x.ceil();
            Round(x) x.round_ties_even(), x.round_ties_even();
            Exp(x) x.exp(), x.exp();
            ExpM1(x) x.exp_m1(), x.exp_m1();
            Ln(x) x.ln(), x.ln();
            Ln1p(x) x.ln_1p(), x.ln_1p();
            Powf(x, y) x.powf(y), x.powf(y);
            Sin(x) x.sin(), x.sin();
            Cos(x) x.cos(), x.cos();
            FarSin(x) (x * T::of(1e9)).sin(), (x * T::of(1e9)).sin();
            Tanh(x) x.tanh(), x.tanh();
            Erf(x) (x * T::of(3.0)).erf(), (x * T::of(3.0)).erf();
            Sigmoid(x) x.sigmoid(), (T::one() + (-x).exp()).recip();
            Relu(x) x.relu(), x.max(T::zero());
            Minimum(x, y) x.minimum(y), x.min(y);
            Maximum(x, y) x.maximum(y), x.max(y);
            Lt(x, y) x.lt(y), if x < y { T::one() } else { T::zero() };
            Le(x, y) x.le(y), if x <= y { T::one() } else { T::zero() };
            Gt(x, y) x.gt(y), if x > y { T::one() } else { T::zero() };
            Ge(x, y) x.ge(y), if x >= y { T::one() } else { T::zero() };
            Eq(x, y) x.eq(y), if x == y { T::one() } else { T::zero() };
            Ne(x, y) x.ne(y), if x != y { T::one() } else { T::zero() };
            Select(x, y) x.gt(y).select(x, -y), if x > y { x } else { -y };
        }
    };
}
pub(super) use functions;

macro_rules! define_function {
    ($($name:ident($($operand:ident),*) $_ours:expr, $_theirs:expr;)*) => {
        /// An elementwise function of arrays with two axes.
        #[derive(Clone, Copy, Debug)]
        pub enum Function {
            $($name,)*
        }

        impl Function {
            /// Each, with the number of its operands.
            pub const ALL: &[(Self, usize)] =
                &[$((Self::$name, [$(stringify!($operand)),*].len()),)*];
        }
    };
}
functions!(define_function);

/// What `Op::Pad` adds before and after.
pub const PADDING: [usize; 2] = [1, 2];

/// What is done to the operands. A number is an axis.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Copy,
    Add,
    Apply(Function),
    Sum(usize),
    Min(usize),
    Max(usize),
    Softmax(usize),
    Pad(usize),
    Concat(usize),
    Matmul,
}

/// How an op sees an array. A number is an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Whole,
    /// Whole, and known never to change.
    Frozen,
    /// With the axis and the last one exchanged.
    Swapped(usize),
    Flipped(usize),
    /// Every other index.
    Stepped(usize),
    /// Without the first and last index.
    Sliced(usize),
    /// Stretched from a length of one.
    Broadcast(usize),
    /// The last two axes are windows, one apart, of one axis.
    Windows,
}

/// An array, with the shape that the op sees.
#[derive(Clone, Debug)]
pub struct Operand {
    pub shape: Vec<usize>,
    pub view: View,
}

impl Operand {
    /// The shape of the array behind the view.
    pub fn stored_shape(&self) -> Vec<usize> {
        let (mut shape, last) = (self.shape.clone(), self.shape.len() - 1);
        match self.view {
            View::Whole | View::Frozen | View::Flipped(_) => {}
            View::Swapped(axis) => shape.swap(axis, last),
            View::Stepped(axis) => shape[axis] *= 2,
            View::Sliced(axis) => shape[axis] += 2,
            View::Broadcast(axis) => shape[axis] = 1,
            View::Windows => shape[last - 1] += shape.remove(last) - 1,
        }
        shape
    }
}

/// An op and its operands, which all have the same number of axes.
#[derive(Clone, Debug)]
pub struct Problem {
    pub op: Op,
    pub operands: Vec<Operand>,
    /// Whether the result goes into the middle of an array whose last axis is longer by two.
    pub is_inset: bool,
}

impl Problem {
    pub fn new<'a>(op: Op, operands: impl IntoIterator<Item = (&'a [usize], View)>) -> Self {
        let operand = |(shape, view): (&[usize], _)| Operand { shape: shape.to_vec(), view };
        Self { op, operands: operands.into_iter().map(operand).collect(), is_inset: false }
    }

    /// The array that takes the result.
    pub fn output(&self) -> Operand {
        let mut shape = self.operands[0].shape.clone();
        let last = shape.len() - 1;
        match self.op {
            Op::Copy | Op::Add | Op::Apply(_) | Op::Softmax(_) => {}
            Op::Sum(axis) | Op::Min(axis) | Op::Max(axis) => shape[axis] = 1,
            Op::Pad(axis) => shape[axis] += PADDING[0] + PADDING[1],
            Op::Concat(axis) => shape[axis] += self.operands[1].shape[axis],
            Op::Matmul => shape[last] = self.operands[1].shape[last],
        }
        Operand { shape, view: if self.is_inset { View::Sliced(last) } else { View::Whole } }
    }

    /// The number of elements read, or of terms in a product.
    pub fn size(&self) -> usize {
        let (left, right) = (&self.operands[0].shape, &self.operands[self.operands.len() - 1]);
        let columns = if let Op::Matmul = self.op { right.shape[left.len() - 1] } else { 1 };
        left.iter().product::<usize>() * columns
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = match self.op {
            Op::Apply(function) => format!("{function:?}"),
            op => format!("{op:?}"),
        };
        let mut last_shape = None;
        for Operand { shape, view } in &self.operands {
            if last_shape.replace(shape) != Some(shape) {
                let lengths = Vec::from_iter(shape.iter().map(usize::to_string));
                name += &format!(" {}", lengths.join("x"));
            } else if *view != View::Whole {
                name += " and";
            }
            if *view != View::Whole {
                name += &format!(" {view:?}");
            }
        }
        write!(f, "{}{}", name.to_lowercase(), if self.is_inset { " inset" } else { "" })
    }
}
