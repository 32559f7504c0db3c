//! The two element types, and the constants that tell them apart.

use fearless_simd::{Simd, SimdBase, SimdFloatElement, f32x4, f64x4};

/// `f32` or `f64`.
pub(super) trait Float:
    SimdFloatElement + faer::traits::RealField + Into<f64> + Send + Sync + 'static
{
    /// A vector of four.
    type Four<S: Simd>: SimdBase<S, Element = Self>;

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
    /// Beyond this, `erf` is one.
    const ERF_RANGE: f64;
    /// A fit to `erf(x) / x - 1` up to one, in powers of `x^2`.
    const ERF: &[f64];
    /// A fit to `ln(1 - erf(x))` from there to `ERF_RANGE`, in powers of `x - 1`.
    const LN_ERFC: &[f64];

    /// The nearest number to `value`.
    fn nearest(value: f64) -> Self;
    fn sine(self) -> Self;
    fn cosine(self) -> Self;
}

impl Float for f32 {
    type Four<S: Simd> = f32x4<S>;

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
    const ERF_RANGE: f64 = 4.0;
    const ERF: &[f64] = &[
        0.128379166,
        -0.37612626,
        0.112835854,
        -0.026853811,
        5.18832542e-3,
        -8.01017333e-4,
        7.85378725e-5,
    ];
    const LN_ERFC: &[f64] = &[
        -1.84960556,
        -2.63896275,
        -0.843167126,
        -0.041304145,
        9.56707168e-3,
        -1.60284981e-3,
        1.33162073e-4,
    ];

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value as f32
    }

    fn sine(self) -> Self {
        self.sin()
    }

    fn cosine(self) -> Self {
        self.cos()
    }
}

impl Float for f64 {
    type Four<S: Simd> = f64x4<S>;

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
    const ERF_RANGE: f64 = 6.0;
    const ERF: &[f64] = &[
        0.12837916709551256,
        -0.37612638903183543,
        0.1128379167094513,
        -0.026866170643256995,
        0.005223977607269946,
        -0.0008548325982543225,
        0.00012055295112667001,
        -1.4924740785377576e-5,
        1.6447471190594618e-6,
        -1.6208829856810202e-7,
        1.3721520406351094e-8,
        -7.798543850549947e-10,
    ];
    const LN_ERFC: &[f64] = &[
        -1.8496055099332482,
        -2.638967514234774,
        -0.8431072563595189,
        -0.04156109802287847,
        0.010033825155789947,
        -0.001977901069819959,
        0.00023731584793460148,
        2.629792651342566e-5,
        -2.7202035714417133e-5,
        9.67559246935719e-6,
        -2.1361646031158678e-6,
        2.0790978816541078e-7,
        5.6356065411544016e-8,
        -3.2755559729380634e-8,
        8.348401073435297e-9,
        -1.2889226280990317e-9,
        1.1615723980043509e-10,
        -4.716010069607186e-12,
    ];

    #[inline(always)]
    fn nearest(value: f64) -> Self {
        value
    }

    fn sine(self) -> Self {
        self.sin()
    }

    fn cosine(self) -> Self {
        self.cos()
    }
}
