//! Scalars that the table's formulas can compute with.

use hairspring_core::ops::{Elementwise, Real, formula};
use std::ops::{Add, Div, Mul, Neg, Sub};

/// A value of either precision. Every primitive is computed in `f64`, then rounded to it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scalar<const SINGLE: bool>(pub f64);

impl<const SINGLE: bool> Scalar<SINGLE> {
    pub fn rounded(value: f64) -> Self {
        Self(if SINGLE { f64::from(value as f32) } else { value })
    }

    /// # Safety
    ///
    /// A value of this precision can be read there.
    pub unsafe fn read(from: *const u8) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe {
            if SINGLE {
                from.cast::<f32>().read_unaligned().into()
            } else {
                from.cast::<f64>().read_unaligned()
            }
        })
    }

    /// # Safety
    ///
    /// A value of this precision can be written there.
    pub unsafe fn write(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if SINGLE {
                to.cast::<f32>().write_unaligned(self.0 as f32);
            } else {
                to.cast::<f64>().write_unaligned(self.0);
            }
        }
    }
}

macro_rules! operators {
    ($($trait:ident $name:ident),*) => {$(
        impl<const SINGLE: bool> $trait for Scalar<SINGLE> {
            type Output = Self;

            fn $name(self, other: Self) -> Self {
                Self::rounded(self.0.$name(other.0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<const SINGLE: bool> Neg for Scalar<SINGLE> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! functions {
    ($($name:ident)*) => {$(
        fn $name(self) -> Self {
            Self::rounded(self.0.$name())
        }
    )*};
}

impl<const SINGLE: bool> Real for Scalar<SINGLE> {
    type Mask = bool;

    functions!(abs sqrt floor round_ties_even exp exp_m1 ln ln_1p sin cos tanh);

    fn constant(self, value: f64) -> Self {
        Self::rounded(value)
    }

    fn select(mask: bool, yes: Self, no: Self) -> Self {
        if mask { yes } else { no }
    }

    fn lt(self, other: Self) -> bool {
        self.0 < other.0
    }

    fn le(self, other: Self) -> bool {
        self.0 <= other.0
    }

    fn eq(self, other: Self) -> bool {
        self.0 == other.0
    }

    fn powf(self, power: Self) -> Self {
        Self::rounded(self.0.powf(power.0))
    }

    fn erf(self) -> Self {
        Self::rounded(libm::erf(self.0))
    }
}

macro_rules! define_apply {
    ($($kind:ident {
        $($(#[$doc:meta])* $op:ident $name:ident($($arg:ident),+) costs $cost:literal => $formula:expr;)*
    })*) => {
        pub(super) fn apply<R: Real>(op: Elementwise, operands: [R; 3]) -> R {
            match op {
                $($(Elementwise::$op => {
                    let [$($arg,)+ ..] = operands;
                    formula::$name($($arg),+)
                })*)*
            }
        }
    };
}
hairspring_core::elementwise_table!(define_apply);
