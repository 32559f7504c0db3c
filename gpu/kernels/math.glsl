// The primitives of `Real`. GLSL's own functions are too loose for `f32`, and absent for `f64`.
// Nothing here needs `fma` to round only once, which Vulkan does not promise.
//
// Series are lists in macros: glslang copies a whole array wherever a variable indexes it, and a
// driver may do that in memory.

#define real_abs abs
#define real_sqrt sqrt
#define real_floor floor

#if REAL_WORDS == 1
const int DIGITS = 24, LN_TERMS = 5, LIMBS = 3;
// The divisors of Taylor series, highest power first. The second has the cosine's and the sine's.
#define EXP_FACTORIALS(TERM) TERM(5040.0LF) TERM(720.0LF) TERM(120.0LF) TERM(24.0LF) TERM(6.0LF) \
    TERM(2.0LF)
#define SINE_FACTORIALS(TERM) TERM(3628800.0LF, 39916800.0LF) TERM(40320.0LF, 362880.0LF) \
    TERM(720.0LF, 5040.0LF) TERM(24.0LF, 120.0LF) TERM(2.0LF, 6.0LF)
// Beyond this, `exp` is zero or infinite.
const real EXP_LIMIT = 105.0;
// Two parts of ln 2. The first times any exponent is exact.
const real LN_2[] = {0.693145751953125, 1.42860682e-6};
// Chebyshev fits, highest power first: erf(x) / x - 1 in x^2 up to one, and from there
// erfc(x) exp(x^2) in 1 / (x + 2) - 1 / 4, up to where erf rounds to one.
const real ERF_LIMIT = 4.0;
#define ERF_NEAR(TERM) TERM(7.87587506e-5) TERM(-0.000801686429) TERM(0.00518908742) \
    TERM(-0.026854212) TERM(0.112835947) TERM(-0.376126267) TERM(0.128379166)
#define ERF_FAR(TERM) TERM(-3.4323474) TERM(-6.97460749) TERM(0.95548717) TERM(5.05397159) \
    TERM(3.86653122) TERM(1.70874396) TERM(0.255395676)

real power_of_two(int n) { return intBitsToFloat((n + 127) << 23); }
bool is_negative(real x) { return floatBitsToInt(x) < 0; }
// The leading half of the digits. The product of two such numbers is exact.
real head(real x) { return uintBitsToFloat(floatBitsToUint(x) & 0xFFFFF000u); }
#else
const int DIGITS = 53, LN_TERMS = 11, LIMBS = 6;
#define EXP_FACTORIALS(TERM) TERM(6227020800.0LF) TERM(479001600.0LF) TERM(39916800.0LF) \
    TERM(3628800.0LF) TERM(362880.0LF) TERM(40320.0LF) TERM(5040.0LF) TERM(720.0LF) TERM(120.0LF) \
    TERM(24.0LF) TERM(6.0LF) TERM(2.0LF)
#define SINE_FACTORIALS(TERM) TERM(6402373705728000.0LF, 121645100408832000.0LF) \
    TERM(20922789888000.0LF, 355687428096000.0LF) TERM(87178291200.0LF, 1307674368000.0LF) \
    TERM(479001600.0LF, 6227020800.0LF) TERM(3628800.0LF, 39916800.0LF) \
    TERM(40320.0LF, 362880.0LF) TERM(720.0LF, 5040.0LF) TERM(24.0LF, 120.0LF) TERM(2.0LF, 6.0LF)
const real EXP_LIMIT = 746.0;
const real LN_2[] = {0.6931471805592082091607153415679931640625LF, 7.3710025651677989e-13LF};
const real ERF_LIMIT = 6.0;
#define ERF_NEAR(TERM) TERM(5.9571761477489114e-11LF) TERM(-1.1372848856791674e-9LF) \
    TERM(1.4659775274047436e-8LF) TERM(-1.6350312701054695e-7LF) TERM(1.6461000484121368e-6LF) \
    TERM(-1.4925595266831182e-5LF) TERM(0.00012055331111642711LF) TERM(-0.00085483269808337899LF) \
    TERM(0.0052239776248180145LF) TERM(-0.026866170645076793LF) TERM(0.11283791670954879LF) \
    TERM(-0.37612638903183748LF) TERM(0.12837916709551257LF)
#define ERF_FAR(TERM) TERM(-4875.8923220392633LF) TERM(-1366.4091223877416LF) \
    TERM(1076.8958459375435LF) TERM(-87.634627613246678LF) TERM(-234.85223048530848LF) \
    TERM(115.60428413336149LF) TERM(28.864335637095118LF) TERM(-45.707289952793808LF) \
    TERM(2.8544589408341076LF) TERM(16.088710203045712LF) TERM(-3.4698987642550274LF) \
    TERM(-7.1654008186588966LF) TERM(0.95562045552584545LF) TERM(5.0546291850051907LF) \
    TERM(3.8665311078794535LF) TERM(1.7087433896558339LF) TERM(0.25539567631050574LF)

real power_of_two(int n) { return from_words(0u, uint(n + 1023) << 20); }
bool is_negative(real x) { return int(unpackDouble2x32(x).y) < 0; }
real head(real x) { return packDouble2x32(unpackDouble2x32(x) & uvec2(0xF8000000u, ~0u)); }
#endif

#define NOT_A_NUMBER from_words(0x7FC00000u, 0x7FF80000u)

real with_sign_of(real x, real magnitude) { return is_negative(x) ? -magnitude : magnitude; }

// Without AVX-512, lavapipe's `roundEven` of an `f64` loses ties, and leaves all over 2^24 as it is.
precise real real_round_ties_even(real x) {
    if (REAL_WORDS == 1) return roundEven(x);
    real whole = floor(abs(x)), rest = abs(x) - whole;
    bool is_odd = floor(0.5 * whole) != 0.5 * whole;
    return with_sign_of(x, rest > 0.5 || rest == 0.5 && is_odd ? whole + 1.0 : whole);
}

// Vulkan promises nothing for a divisor whose reciprocal is subnormal.
precise real real_div(real x, real y) {
    real scale = REAL_WORDS == 1 && abs(y) > 8.5e37 ? 0.25 : 1.0;
    return REAL_WORDS == 1 ? (x * scale) / (y * scale) : x / y;
}

// exp(high + low) = 2^exponent (1 + excess)
struct Exponential {
    int exponent;
    real excess;
};

Exponential exponential(real high, real low) {
    precise real n = roundEven((high + low) * real(1.4426950408889634LF));
    precise real r = fma(-n, LN_2[0], high) + fma(-n, LN_2[1], low);
    precise real series = 0.0;
#define EXP_TERM(divisor) series = fma(series, r, real(1 / divisor));
    EXP_FACTORIALS(EXP_TERM)
    precise real excess = fma(series, r * r, r);
    return Exponential(int(n), excess);
}

precise real value_of(Exponential e) {
    int part = e.exponent >> 1;
    return (1.0 + e.excess) * power_of_two(part) * power_of_two(e.exponent - part);
}

real real_exp(real x) {
    return isnan(x) ? x : value_of(exponential(clamp(x, -EXP_LIMIT, EXP_LIMIT), 0.0));
}

precise real real_exp_m1(real x) {
    Exponential e = exponential(clamp(x, real(-DIGITS), EXP_LIMIT), 0.0);
    real scale = power_of_two(min(e.exponent, 2 * DIGITS));
    real result = e.exponent > 2 * DIGITS ? value_of(e) : fma(scale, e.excess, scale - 1.0);
    return isnan(x) || x == 0.0 ? x : result;
}

precise real real_tanh(real x) {
    real excess = real_exp_m1(2.0 * min(abs(x), real(20.0)));
    real result = abs(x) < 1.0 ? excess / (excess + 2.0) : 1.0 - 2.0 / (excess + 2.0);
    return isnan(x) ? x : with_sign_of(x, result);
}

// For positive x = 2^exponent (1 + f): ln(1 + f) = s (2 + series), where s = f / (2 + f).
struct Logarithm {
    real exponent, f, s, series;
};

Logarithm logarithm(real x) {
    // `frexp` may take a subnormal number for zero.
    int exponent, boost = x < 1.0 ? DIGITS : 0;
    real mantissa = frexp(x * power_of_two(boost), exponent);
    bool is_low = mantissa < 0.70710678;
    precise real f = (is_low ? 2.0 * mantissa : mantissa) - 1.0;
    precise real s = f / (2.0 + f), series = 0.0;
    UNROLL for (int k = LN_TERMS; k > 0; k--) series = (series + 2.0 / real(2 * k + 1)) * (s * s);
    return Logarithm(real(exponent - boost - int(is_low)), f, s, series);
}

// ln(x) + small
precise real ln_plus(real x, real small) {
    if (!(x > 0.0 && x < INFINITE)) return x == 0.0 ? -INFINITE : x > 0.0 ? x : NOT_A_NUMBER;
    Logarithm l = logarithm(x);
    real rest = l.s * (l.f - l.series) - fma(l.exponent, LN_2[1], small);
    return fma(l.exponent, LN_2[0], l.f - rest);
}

real real_ln(real x) { return ln_plus(x, 0.0); }

precise real real_ln_1p(real x) {
    precise real sum = 1.0 + x;
    return sum == 1.0 ? x : ln_plus(sum, (x - (sum - 1.0)) / sum);
}

// x^y for positive, finite x. The logarithm and its product with y are each kept in two parts.
precise real positive_power(real x, real y) {
    Logarithm l = logarithm(x);
    precise real s = head(l.s), divisor = head(2.0 + l.f);
    real s_rest = (l.f - s * divisor - s * (l.f - (divisor - 2.0))) / (2.0 + l.f);
    real whole = l.exponent * LN_2[0];
    real rest = 2.0 * s_rest + l.s * l.series + l.exponent * LN_2[1];
    precise real high = head(whole + 2.0 * s + rest);
    real low = whole - high + 2.0 * s + rest;
    if (abs(y * high) > EXP_LIMIT) return y * high > 0.0 ? INFINITE : real(0.0);
    return value_of(exponential(head(y) * high, (y - head(y)) * high + y * low));
}

real real_powf(real x, real y) {
    if (x == 1.0 || y == 0.0) return 1.0;
    if (isnan(x) || isnan(y)) return NOT_A_NUMBER;
    real size = abs(x), result;
    bool is_whole = floor(y) == y, is_odd = is_whole && floor(0.5 * y) != 0.5 * y;
    if (size == 0.0 || isinf(size) || isinf(y)) {
        result = size == 1.0 ? size : (size > 1.0) == (y > 0.0) ? INFINITE : real(0.0);
    } else {
        result = x < 0.0 && !is_whole ? NOT_A_NUMBER : positive_power(size, y);
    }
    return is_odd ? with_sign_of(x, result) : result;
}

// The binary digits of 2 / pi, after 64 zeros.
const uint TWO_OVER_PI[] = {0u, 0u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u,
    0xDB629599u, 0x3C439041u, 0xFE5163ABu, 0xDEBBC561u,
#if REAL_WORDS == 2
    0xB7246E3Au, 0x424DD2E0u, 0x06492EEAu, 0x09D1921Cu, 0xFE1DEB1Cu, 0xB129A73Eu, 0xE88235F5u,
    0x2EBB4484u, 0xE99C7026u, 0xB45F7E41u, 0x3991D639u, 0x835339F4u, 0x9C845F8Bu, 0xBDF9283Bu,
    0x1FF897FFu, 0xDE05980Fu, 0xEF2F118Bu, 0x5A0A6D1Fu, 0x6D367ECFu, 0x27CB09B7u, 0x4F463F66u,
    0x9E5FEA2Du, 0x7527BAC7u, 0xEBE5F17Bu, 0x3D0739F7u, 0x8A5292EAu, 0x6BFB5FB1u, 0x1F8D5D08u,
    0x56033046u,
#endif
};

// The sine of x plus some quarter turns, for x that is not negative.
precise real sine(real x, uint quarters) {
    if (!(x < INFINITE)) return NOT_A_NUMBER;
    if (x > 0.785) {
        // Multiplies the mantissa by just those digits of 2 / pi that matter modulo four.
        int exponent;
        uint64_t mantissa = uint64_t(frexp(x, exponent) * power_of_two(DIGITS)), carry = 0;
        uint first = uint(exponent - DIGITS + 62), limbs[LIMBS], table[] = TWO_OVER_PI;
        UNROLL for (int limb = LIMBS - 1; limb >= 0; limb--) {
            uint word = first / 32 + limb;
            uint64_t pair = packUint2x32(uvec2(table[word + 1], table[word]));
            uint64_t digits = pair << first % 32 >> 32;
            uint64_t low = uint(mantissa) * digits + uint(carry);
            limbs[limb] = uint(low);
            carry = (carry >> 32) + (low >> 32) + (mantissa >> 32) * digits;
        }
        uint nearest = (limbs[0] + (1u << 29)) >> 30;
        limbs[0] -= nearest << 30;
        quarters += nearest;
        uint flip = uint(int(limbs[0]) >> 31);
        x = 0.0;
        UNROLL for (int limb = LIMBS - 1; limb >= 0; limb--) {
            x = fma(x, power_of_two(-32), real(limbs[limb] ^ flip));
        }
        x *= real(1.5707963267948966LF) * power_of_two(-30);
        x = flip == 0 ? x : -x;
    }
    bool is_cosine = (quarters & 1) != 0;
    real series = 0.0, lead = is_cosine ? real(1.0) : x;
#define SINE_TERM(even, odd) \
    series = (series + (is_cosine ? real(1 / even) : real(1 / odd))) * -(x * x);
    SINE_FACTORIALS(SINE_TERM)
    real result = fma(lead, series, lead);
    return (quarters & 2) == 0 ? result : -result;
}

real real_sin(real x) { return with_sign_of(x, sine(abs(x), 0)); }
real real_cos(real x) { return sine(abs(x), 1); }

precise real real_erf(real x) {
    real series = 0.0;
    if (!(abs(x) > 1.0)) {
#define NEAR_TERM(factor) series = fma(series, x * x, factor);
        ERF_NEAR(NEAR_TERM)
        return fma(x, series, x);
    }
    real size = min(abs(x), ERF_LIMIT), t = 1.0 / (size + 2.0) - 0.25;
#define FAR_TERM(factor) series = fma(series, t, factor);
    ERF_FAR(FAR_TERM)
    return with_sign_of(x, 1.0 - real_exp(-(size * size)) * series);
}
