//! The usual functions on vectors: reduce the argument to a small range, then sum a power series.
//!
//! A lane's result never depends on its neighbours, so vector bodies and tails agree.

use super::{float::Float, lanes::Lanes};
use fearless_simd::prelude::*;
use hairspring_core::ops::Real;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};

/// `sign^i / (first + step * i)!` for each `i`.
const fn inverse_factorials(first: usize, step: usize, sign: f64) -> [f64; 12] {
    let mut terms = [0.0; 12];
    let (mut term, mut n, mut i) = (1.0, 0, 0);
    while i < terms.len() {
        while n < first + step * i {
            n += 1;
            term /= n as f64;
        }
        terms[i] = term;
        term *= sign;
        i += 1;
    }
    terms
}

/// `(exp(r) - 1 - r) / r^2` in powers of `r`.
const EXP: [f64; 12] = inverse_factorials(2, 1, 1.0);
/// `(r - sin(r)) / r^3` in powers of `r^2`.
const SIN: [f64; 12] = inverse_factorials(3, 2, -1.0);
/// `(1 - cos(r)) / r^2` in powers of `r^2`.
const COS: [f64; 12] = inverse_factorials(2, 2, -1.0);
/// `(2 atanh(s) - 2s) / s^3` in powers of `s^2`.
const ATANH: [f64; 10] = {
    let (mut terms, mut i) = ([0.0; 10], 0);
    while i < terms.len() {
        terms[i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    terms
};

#[inline(always)]
fn polynomial<S: Simd, T: Float>(x: Lanes<S, T>, terms: &[f64]) -> Lanes<S, T> {
    let mut sum = x.constant(terms[terms.len() - 1]);
    for i in (0..terms.len() - 1).rev() {
        sum = sum.mul_add(x, x.constant(terms[i]));
    }
    sum
}

/// The least number whose neighbours are a whole unit away.
#[inline(always)]
fn unit_spacing<T: Float>() -> f64 {
    (1_u64 << T::FRACTION_BITS) as f64
}

/// The integer nearest to `x * factor`, which is small: adding a large number drops the fraction.
#[inline(always)]
fn nearest_integer<S: Simd, T: Float>(x: Lanes<S, T>, factor: f64) -> Lanes<S, T> {
    let large = x.constant(1.5 * unit_spacing::<T>());
    x.mul_add(x.constant(factor), large) - large
}

/// `2^n`, for an integer that is a normal exponent.
#[inline(always)]
fn power_of_two<S: Simd, T: Float>(n: Lanes<S, T>) -> Lanes<S, T> {
    let biased = n + n.constant(unit_spacing::<T>() + T::BIAS);
    Lanes(SimdFloat::from_bits(biased.0.to_bits() << T::FRACTION_BITS))
}

/// Limits `x` to `-bound..=bound`. NaN stays NaN.
#[inline(always)]
fn limit<S: Simd, T: Float>(x: Lanes<S, T>, bound: f64) -> Lanes<S, T> {
    let (low, high) = (x.constant(-bound), x.constant(bound));
    Real::select(x.lt(low), low, Real::select(high.lt(x), high, x))
}

/// `n` and `q` such that `exp(x) = 2^n (1 + q)`.
#[inline(always)]
fn exp_parts<S: Simd, T: Float>(x: Lanes<S, T>) -> [Lanes<S, T>; 2] {
    let n = nearest_integer(x, LOG2_E);
    let r = n.mul_add(x.constant(-T::LN_2[0]), x);
    let r = n.mul_add(x.constant(-T::LN_2[1]), r);
    [n, (r * r).mul_add(polynomial(r, &EXP[..T::EXP_TERMS]), r)]
}

/// `2^n` as two factors, so that a product with it can overflow or become subnormal.
#[inline(always)]
fn wide_power_of_two<S: Simd, T: Float>(n: Lanes<S, T>) -> [Lanes<S, T>; 2] {
    let half = nearest_integer(n, 0.5);
    [power_of_two(half), power_of_two(n - half)]
}

#[inline(always)]
pub(super) fn exp<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    let [n, q] = exp_parts(limit(x, T::EXP_RANGE));
    let [first, second] = wide_power_of_two(n);
    q.mul_add(first, first) * second
}

/// Beyond this magnitude, the smaller of `exp(x)` and one is lost beside the other.
const SATURATION: f64 = 40.0;

/// `exp(x) - 1` within `SATURATION`.
#[inline(always)]
fn moderate_exp_m1<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    let [n, q] = exp_parts(limit(x, SATURATION));
    let scale = power_of_two(n);
    q.mul_add(scale, scale - x.constant(1.0))
}

#[inline(always)]
pub(super) fn exp_m1<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    let moderate = Lanes(moderate_exp_m1(x).0.copysign(x.0));
    Real::select(x.constant(SATURATION).lt(x), exp(x), moderate)
}

#[inline(always)]
pub(super) fn tanh<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    let e = moderate_exp_m1((x + x).abs());
    Lanes((e / (e + x.constant(2.0))).0.copysign(x.0))
}

#[inline(always)]
pub(super) fn ln<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    let (zero, one) = (x.constant(0.0), x.constant(1.0));
    let spacing = x.constant(unit_spacing::<T>());
    let subnormal = x.lt(x.constant(T::LEAST_NORMAL));
    let normal = Real::select(subnormal, x * spacing, x);
    let bias = Real::select(
        subnormal,
        x.constant(T::BIAS + f64::from(T::FRACTION_BITS)),
        x.constant(T::BIAS),
    );

    // Split into `2^n m`, with `m` between the square roots of a half and of two.
    let (bits, one_bits) = (normal.0.to_bits(), one.0.to_bits());
    let exponent = (bits + one_bits - x.constant(FRAC_1_SQRT_2).0.to_bits()) >> T::FRACTION_BITS;
    let m = Lanes(SimdFloat::from_bits(bits + one_bits - (exponent << T::FRACTION_BITS)));
    let n = Lanes(SimdFloat::from_bits(exponent | spacing.0.to_bits())) - spacing - bias;

    // ln(1 + f) is 2 atanh(s), and 2s is f - sf, whose first term is exact.
    let f = m - one;
    let s = f / (f + x.constant(2.0));
    let rest = (s * s).mul_add(polynomial(s * s, &ATANH[..T::LN_TERMS]), -f);
    let small = s.mul_add(rest, n * x.constant(T::LN_2[1])) + f;
    let finite = n.mul_add(x.constant(T::LN_2[0]), small);

    let positive = Real::select(x.lt(x.constant(f64::INFINITY)), finite, x);
    let other = Real::select(x.eq(zero), x.constant(f64::NEG_INFINITY), x.constant(f64::NAN));
    Real::select(zero.lt(x), positive, other)
}

#[inline(always)]
pub(super) fn ln_1p<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    let one = x.constant(1.0);
    let sum = x + one;
    // The first-order effect of what rounding the sum lost; NaN where the logarithm is infinite.
    let lost = (x - (sum - one)) / sum;
    let lost = Real::select(lost.eq(lost), lost, x.constant(0.0));
    Real::select(sum.eq(one), x, ln(sum) + lost)
}

#[inline(always)]
pub(super) fn sin<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    Real::select(x.eq(x.constant(0.0)), x, turned_sine(x, 0.0, T::sine))
}

#[inline(always)]
pub(super) fn cos<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    turned_sine(x, 1.0, T::cosine)
}

/// The sine of `x` and some quarter turns. Huge angles go to `scalar`, the same function.
#[inline(always)]
fn turned_sine<S: Simd, T: Float>(
    x: Lanes<S, T>,
    quarters: f64,
    scalar: fn(T) -> T,
) -> Lanes<S, T> {
    let n = nearest_integer(x, FRAC_2_PI);
    let mut r = x;
    for part in T::HALF_PI {
        r = n.mul_add(x.constant(-part), r);
    }
    let square = r * r;
    let sine = (-r * square).mul_add(polynomial(square, &SIN[..T::ANGLE_TERMS]), r);
    let cosine = (-square).mul_add(polynomial(square, &COS[..=T::ANGLE_TERMS]), x.constant(1.0));

    // The last two bits of the quadrant say which of the two it is, and its sign.
    let quadrant = (n + x.constant(1.5 * unit_spacing::<T>() + quarters)).0.to_bits();
    let top = T::BITS as u32 - 1;
    let odd = (quadrant << top).simd_eq(x.constant(-0.0).0.to_bits());
    let unsigned = Real::select(odd, cosine, sine).0.to_bits();
    let result = Lanes(SimdFloat::from_bits(unsigned ^ ((quadrant >> 1) << top)));

    let huge = x.constant(T::ANGLE_RANGE).lt(x.abs());
    if huge.any_true() { Real::select(huge, x.by_lane(|_, x| scalar(x)), result) } else { result }
}

#[inline(always)]
pub(super) fn erf<S: Simd, T: Float>(x: Lanes<S, T>) -> Lanes<S, T> {
    let (one, size) = (x.constant(1.0), limit(x, T::ERF_RANGE).abs());
    let near = x.mul_add(polynomial(x * x, T::ERF), x);
    let [n, q] = exp_parts(polynomial(size - one, T::LN_ERFC));
    let far = (q + one).mul_add(-power_of_two(n), one);
    Real::select(one.lt(size), Lanes(far.0.copysign(x.0)), near)
}

/// A power of `f32` is worked out in `f64`, whose spare digits cover what `exp` magnifies.
#[inline(always)]
pub(super) fn powf<S: Simd, T: Float>(x: Lanes<S, T>, y: Lanes<S, T>) -> Lanes<S, T> {
    if size_of::<T>() == size_of::<f64>() {
        return x.by_lane(|lane, x| T::nearest(x.into().powf(y.0[lane].into())));
    }
    let (simd, lanes) = (x.0.token(), Lanes::<S, f64>::LEN);
    let (zero, one, mut size) = (x.constant(0.0), x.constant(1.0), x.abs());
    for first in [0, lanes] {
        let base = Lanes::<S, f64>(SimdBase::from_fn(simd, |lane| size.0[first + lane].into()));
        let power = Lanes(SimdBase::from_fn(simd, |lane| y.0[first + lane].into()));
        let wide = exp(power * ln(base));
        (0..lanes).for_each(|lane| size.0[first + lane] = T::nearest(wide.0[lane]));
    }
    // The logarithm cannot tell these: zero times infinity, or times NaN.
    let is_one = y.eq(zero) | x.eq(one) | (x.eq(-one) & y.eq(y));
    let size = Real::select(is_one, one, size);
    let (is_whole, half) = (y.eq(y.floor()), y * y.constant(0.5));
    let signed = Real::select(is_whole & !half.eq(half.floor()), Lanes(size.0.copysign(x.0)), size);
    let is_negative = x.lt(zero) & x.constant(f64::NEG_INFINITY).lt(x);
    Real::select(is_negative & !is_whole, x.constant(f64::NAN), signed)
}
