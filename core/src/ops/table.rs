//! The table of elementwise ops, and the primitives that its formulas are written in.

use core::ops::{Add, Div, Mul, Neg, Sub};

/// Hands the table of elementwise ops to the macro `$reader`.
///
/// A row gives the op's documentation, its variant of [`Elementwise`], its method on array values,
/// a rough cost in additions, and its formula over [`Real`]. Adding a row adds the op everywhere.
/// The rows under `operators` are named after the traits of [`core::ops`].
#[macro_export]
macro_rules! elementwise_table {
    ($reader:ident) => {
        $reader! {
            operators {
                /// The sum.
                Add add(x, y) costs 1 => x + y;
                /// The difference.
                Sub sub(x, y) costs 1 => x - y;
                /// The product.
                Mul mul(x, y) costs 1 => x * y;
                /// The quotient.
                Div div(x, y) costs 3 => x / y;
                /// The negation.
                Neg neg(x) costs 1 => -x;
            }
            methods {
                /// The absolute value.
                Abs abs(x) costs 1 => x.abs();
                /// The square.
                Square square(x) costs 1 => x * x;
                /// The square root.
                Sqrt sqrt(x) costs 4 => x.sqrt();
                /// One over the value.
                Recip recip(x) costs 3 => x.constant(1.0) / x;
                /// The greatest integer that is not above the value.
                Floor floor(x) costs 1 => x.floor();
                /// The least integer that is not below the value.
                Ceil ceil(x) costs 1 => -(-x).floor();
                /// The nearest integer, and the even one of two that are as near.
                RoundTiesEven round_ties_even(x) costs 1 => x.round_ties_even();
                /// e to the power of the value.
                Exp exp(x) costs 6 => x.exp();
                /// `exp(x) - 1`, accurate near zero too.
                ExpM1 exp_m1(x) costs 7 => x.exp_m1();
                /// The natural logarithm.
                Ln ln(x) costs 8 => x.ln();
                /// `ln(1 + x)`, accurate near zero too.
                Ln1p ln_1p(x) costs 10 => x.ln_1p();
                /// The value to the power of `y`.
                Powf powf(x, y) costs 200 => x.powf(y);
                /// The sine of an angle in radians.
                Sin sin(x) costs 8 => x.sin();
                /// The cosine of an angle in radians.
                Cos cos(x) costs 8 => x.cos();
                /// The hyperbolic tangent.
                Tanh tanh(x) costs 8 => x.tanh();
                /// The error function.
                Erf erf(x) costs 20 => x.erf();
                /// The logistic function, `1 / (1 + exp(-x))`.
                Sigmoid sigmoid(x) costs 8 => x.constant(1.0) / (x.constant(1.0) + (-x).exp());
                /// Zero in place of a negative value. NaN stays NaN.
                Relu relu(x) costs 1 => Real::select(x.lt(x.constant(0.0)), x.constant(0.0), x);
                /// The lesser of the value and `y`, or NaN if either is.
                Minimum minimum(x, y) costs 1 => Real::select(y.lt(x), y, x).or_nan(y);
                /// The greater of the value and `y`, or NaN if either is.
                Maximum maximum(x, y) costs 1 => Real::select(x.lt(y), y, x).or_nan(y);
                /// One where the value is less than `y`, and zero elsewhere.
                Lt lt(x, y) costs 1 => x.indicator(x.lt(y));
                /// One where the value is less than or equal to `y`, and zero elsewhere.
                Le le(x, y) costs 1 => x.indicator(x.le(y));
                /// One where the value is greater than `y`, and zero elsewhere.
                Gt gt(x, y) costs 1 => x.indicator(y.lt(x));
                /// One where the value is greater than or equal to `y`, and zero elsewhere.
                Ge ge(x, y) costs 1 => x.indicator(y.le(x));
                /// One where the value equals `y`, and zero elsewhere. NaN equals nothing.
                Eq eq(x, y) costs 1 => x.indicator(x.eq(y));
                /// Zero where the value equals `y`, and one elsewhere.
                Ne ne(x, y) costs 1 => x.constant(1.0) - x.indicator(x.eq(y));
                /// `no` where the value is zero, and `yes` elsewhere.
                Select select(x, yes, no) costs 1 => Real::select(x.eq(x.constant(0.0)), no, yes);
            }
        }
    };
}

macro_rules! define_elementwise {
    ($($kind:ident {
        $($(#[$doc:meta])* $op:ident $name:ident($($arg:ident),+) costs $cost:literal => $formula:expr;)*
    })*) => {
        /// An op that computes each element from the elements at the same index.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Elementwise {
            $($($(#[$doc])* $op,)*)*
        }

        impl Elementwise {
            /// Every op, in the order of the table.
            pub const ALL: &[Self] = &[$($(Self::$op,)*)*];

            /// The name of its method.
            pub const fn name(self) -> &'static str {
                match self {
                    $($(Self::$op => stringify!($name),)*)*
                }
            }

            /// The number of its operands, from one to three.
            #[inline]
            pub const fn arity(self) -> usize {
                match self {
                    $($(Self::$op => [$(stringify!($arg)),+].len(),)*)*
                }
            }

            /// Roughly how many additions it is worth.
            pub const fn cost(self) -> usize {
                match self {
                    $($(Self::$op => $cost,)*)*
                }
            }
        }

        /// The formula of each elementwise op, from which a backend gets its code.
        pub mod formula {
            use super::Real;
            $($(
                $(#[$doc])*
                #[inline(always)]
                pub fn $name<R: Real>($($arg: R),+) -> R {
                    $formula
                }
            )*)*
        }
    };
}
elementwise_table!(define_elementwise);

/// What a backend computes with: a vector register, say, or an expression in a shader.
///
/// Arithmetic follows IEEE 754 and is never contracted. The functions are those of `f64` with the
/// same names, to a few units in the last place, with the same results for NaN and the infinities.
#[expect(missing_docs, reason = "the functions are named after those of `f64`")]
pub trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The result of a comparison.
    type Mask;

    /// `value` in the form of `self`.
    fn constant(self, value: f64) -> Self;
    /// `yes` where `mask` holds, and `no` elsewhere.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    fn ln(self) -> Self;
    fn ln_1p(self) -> Self;
    fn powf(self, power: Self) -> Self;
    fn sin(self) -> Self;
    fn cos(self) -> Self;
    fn tanh(self) -> Self;
    fn erf(self) -> Self;

    /// One where `mask` holds and zero elsewhere, in the form of `self`.
    #[inline(always)]
    fn indicator(self, mask: Self::Mask) -> Self {
        Self::select(mask, self.constant(1.0), self.constant(0.0))
    }

    /// `other` where that is NaN, and `self` elsewhere.
    #[inline(always)]
    fn or_nan(self, other: Self) -> Self {
        Self::select(other.eq(other), self, other)
    }
}
