//! The two element types, and the constants that tell them apart.

use fearless_simd::SimdFloatElement;

/// `f32` or `f64`.
pub(super) trait Float:
    SimdFloatElement + faer::traits::RealField + Into<f64> + Send + Sync + 'static
{
    /// The bits after the binary point.
    const FRACTION_BITS: u32;
    /// The bias of the exponent.
    const BIAS: f64;
    /// The least normal number.
    const LEAST_NORMAL: f64;
    /// Beyond this magnitude, `exp` is zero or infinite.
    const EXP_RANGE: f64;
    /// ln 2 in two parts. The first is short enough that its product with an exponent is exact.
    const LN_2: [f64; 2];
    /// pi / 2 in parts, all but the last short enough to multiply exactly within `ANGLE_RANGE`.
    const HALF_PI: [f64; 4];
    /// The greatest angle that `HALF_PI` reduces accurately.
    const ANGLE_RANGE: f64;
    /// How many terms of the series for `exp` fill the precision.
    const EXP_TERMS: usize;
    /// The same for `ln`.
    const LN_TERMS: usize;
    /// The same for `sin` and `cos`.
    const ANGLE_TERMS: usize;

    /// The nearest number to `value`.
    fn nearest(value: f64) -> Self;
    fn pow(self, power: Self) -> Self;
    fn sine(self) -> Self;
    fn cosine(self) -> Self;
}

impl Float for f32 {
    const FRACTION_BITS: u32 = 23;
    const BIAS: f64 = 127.0;
    const LEAST_NORMAL: f64 = f32::MIN_POSITIVE as f64;
    const EXP_RANGE: f64 = 105.0;
    const LN_2: [f64; 2] = [0.693115234375, 3.194618329871446e-5];
    const HALF_PI: [f64; 4] =
        [1.5703125, 4.837512969970703e-4, 7.549533620476723e-8, 2.5633440682570896e-12];
    const ANGLE_RANGE: f64 = 8e3;
    const EXP_TERMS: usize = 6;
    const LN_TERMS: usize = 4;
    const ANGLE_TERMS: usize = 4;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }

    fn pow(self, power: Self) -> Self {
        self.powf(power)
    }

    fn sine(self) -> Self {
        self.sin()
    }

    fn cosine(self) -> Self {
        self.cos()
    }
}

impl Float for f64 {
    const FRACTION_BITS: u32 = 52;
    const BIAS: f64 = 1023.0;
    const LEAST_NORMAL: f64 = f64::MIN_POSITIVE;
    const EXP_RANGE: f64 = 746.0;
    const LN_2: [f64; 2] = [0.6931471806019545, -4.2009150726810846e-11];
    const HALF_PI: [f64; 4] =
        [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];
    const ANGLE_RANGE: f64 = 1e6;
    const EXP_TERMS: usize = 12;
    const LN_TERMS: usize = 10;
    const ANGLE_TERMS: usize = 8;

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }

    fn pow(self, power: Self) -> Self {
        self.powf(power)
    }

    fn sine(self) -> Self {
        self.sin()
    }

    fn cosine(self) -> Self {
        self.cos()
    }
}
