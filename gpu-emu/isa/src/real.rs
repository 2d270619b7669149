//! Floating-point helpers that are generic over `f32` and `f64`, so that a meaning is written once
//! for both, and conversions between `f16` and `f32`.

use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) trait Real:
    Copy
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    const NAN: Self;
    const INFINITY: Self;
    const LEAST_NORMAL: Self;
    const BIAS: i32;
    const FRACTION_BITS: i32;

    fn magnitude(self) -> Self;
    fn is_not_a_number(self) -> bool;
    fn is_signalling(self) -> bool;
    fn has_sign(self) -> bool;
    fn with_sign(self, negative: bool) -> Self;
    fn times_sign_of(self, other: Self) -> Self;
    /// Returns `self` if `condition` holds, and a NaN otherwise.
    fn valid_if(self, condition: bool) -> Self;
    fn fused(self, factor: Self, addend: Self) -> Self;
    fn rounded_down(self) -> Self;
    /// The exponent's field, which is biased.
    fn exponent(self) -> i32;
    fn with_exponent(self, field: i32) -> Self;
    /// The adjacent number: away from zero if `outwards` is set, and otherwise towards zero.
    fn adjacent(self, outwards: bool) -> Self;

    /// Two to the power `exponent`, which must be in the normal range.
    #[inline(always)]
    fn power_of_two(exponent: i32) -> Self {
        Self::ONE.with_exponent(exponent.wrapping_add(Self::BIAS))
    }

    /// Flushes a denormal to zero, keeping its sign.
    #[inline(always)]
    fn flushed(self) -> Self {
        let zero = Self::ZERO.with_sign(self.has_sign());
        if self.magnitude() < Self::LEAST_NORMAL { zero } else { self }
    }
}

macro_rules! reals {
    ($($real:ident in $bits:ident;)*) => {$(
        impl Real for $real {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const NAN: Self = $real::NAN;
            const INFINITY: Self = $real::INFINITY;
            const LEAST_NORMAL: Self = $real::MIN_POSITIVE;
            const BIAS: i32 = $real::MAX_EXP - 1;
            const FRACTION_BITS: i32 = $real::MANTISSA_DIGITS as i32 - 1;

            #[inline(always)]
            fn magnitude(self) -> Self { self.abs() }
            #[inline(always)]
            fn is_not_a_number(self) -> bool { self.is_nan() }
            #[inline(always)]
            fn is_signalling(self) -> bool {
                self.is_nan() & (self.to_bits() >> (Self::FRACTION_BITS - 1) & 1 == 0)
            }
            #[inline(always)]
            fn has_sign(self) -> bool { self.is_sign_negative() }
            #[inline(always)]
            fn with_sign(self, negative: bool) -> Self {
                if negative { -self.abs() } else { self.abs() }
            }
            #[inline(always)]
            fn times_sign_of(self, other: Self) -> Self {
                Self::from_bits(self.to_bits() ^ other.to_bits() & (-Self::ZERO).to_bits())
            }
            #[inline(always)]
            fn valid_if(self, condition: bool) -> Self {
                Self::from_bits(self.to_bits() | if condition { 0 } else { $bits::MAX })
            }
            #[inline(always)]
            fn fused(self, factor: Self, addend: Self) -> Self { self.mul_add(factor, addend) }
            #[inline(always)]
            fn rounded_down(self) -> Self { self.floor() }
            #[inline(always)]
            fn exponent(self) -> i32 { (self.abs().to_bits() >> Self::FRACTION_BITS) as i32 }
            #[inline(always)]
            fn with_exponent(self, field: i32) -> Self {
                let mask = $real::INFINITY.to_bits();
                Self::from_bits(self.to_bits() & !mask | (field as $bits) << Self::FRACTION_BITS & mask)
            }
            #[inline(always)]
            fn adjacent(self, outwards: bool) -> Self {
                Self::from_bits(self.to_bits().wrapping_add_signed(if outwards { 1 } else { -1 }))
            }
        }
    )*};
}

reals! {
    f32 in u32;
    f64 in u64;
}

/// The lesser of two numbers, where -0 is less than +0. A quiet NaN is ignored, but a signalling
/// NaN makes the result a NaN.
#[inline(always)]
pub(crate) fn min<T: Real>(a: T, b: T) -> T {
    choose(a, b, (a < b) | (a == b) & a.has_sign())
}

#[inline(always)]
pub(crate) fn max<T: Real>(a: T, b: T) -> T {
    choose(a, b, (a > b) | (a == b) & b.has_sign())
}

#[inline(always)]
fn choose<T: Real>(a: T, b: T, first: bool) -> T {
    let chosen = if first | b.is_not_a_number() { a } else { b };
    if a.is_signalling() | b.is_signalling() { T::NAN } else { chosen }
}

/// Like `min`, but any NaN makes the result a NaN.
#[inline(always)]
pub(crate) fn minimum<T: Real>(a: T, b: T) -> T {
    min(a, b).valid_if(!a.is_not_a_number() & !b.is_not_a_number())
}

#[inline(always)]
pub(crate) fn maximum<T: Real>(a: T, b: T) -> T {
    max(a, b).valid_if(!a.is_not_a_number() & !b.is_not_a_number())
}

#[inline(always)]
pub(crate) fn median(a: f32, b: f32, c: f32) -> f32 {
    let least = min(min(a, b), c);
    if a.is_nan() | b.is_nan() | c.is_nan() { least } else { max(min(a, b), min(max(a, b), c)) }
}

/// The fractional part of `a`. It never rounds up to 1, because it is limited to `most`, the
/// format's greatest number below 1.
#[inline(always)]
pub(crate) fn fraction<T: Real>(a: T, most: T) -> T {
    let fraction = a - a.rounded_down();
    if fraction > most { most } else { fraction }
}

/// Like C's `frexp`. An infinity or a NaN is returned unchanged as the mantissa.
#[inline(always)]
pub(crate) fn split<T: Real>(a: T) -> (T, i32) {
    let is_tiny = a.magnitude() < T::LEAST_NORMAL;
    let (normal, lift) = if is_tiny { (a * T::power_of_two(64), 64) } else { (a, 0) };
    let exponent = normal.exponent().wrapping_sub(T::BIAS - 1).wrapping_sub(lift);
    let is_regular = (a.magnitude() < T::INFINITY) & (a != T::ZERO);
    if is_regular { (normal.with_exponent(T::BIAS - 1), exponent) } else { (a, 0) }
}

/// Like C's `ldexp`, in three multiplications. The first two stay clear of the denormals, so only
/// the last can round.
#[inline(always)]
pub(crate) fn scale<T: Real>(mut a: T, exponent: i32) -> T {
    let (most, least) = (T::BIAS, 1 - T::BIAS);
    let mut left = exponent;
    for _ in 0..2 {
        let down = if left < least { least + T::FRACTION_BITS + 1 } else { 0 };
        let now = if left > most { most } else { down };
        (a, left) = (a * T::power_of_two(now), left.wrapping_sub(now));
    }
    a * T::power_of_two(left.max(least).min(most))
}

/// Like `scale`, in one multiplication. Returns a NaN if `exponent` is outside the normal range.
#[inline(always)]
pub(crate) fn scale_once<T: Real>(a: T, exponent: i32) -> T {
    let is_normal = (exponent > -T::BIAS) & (exponent <= T::BIAS);
    a * T::power_of_two(exponent).valid_if(is_normal)
}

/// Rounds towards zero, and saturates at `least` and `most`. NaN gives zero.
#[inline(always)]
pub(crate) fn to_integer(a: f64, least: impl Into<f64>, most: impl Into<f64>) -> u32 {
    // An `as` cast would give the same result, but is not vectorised.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    let a = if a.is_nan() { 0.0 } else { a.trunc() };
    (limit(a, least.into(), most.into()) + SHIFTER).to_bits() as u32
}

/// Clamps `a` to the range from `least` to `most`. A NaN is returned unchanged.
#[inline(always)]
pub(crate) fn limit<T: Real>(a: T, least: T, most: T) -> T {
    let a = if a < least { least } else { a };
    if a > most { most } else { a }
}

pub(crate) const LEAST_NORMAL_HALF: f32 = 1.0 / 16384.0;
/// The difference between the exponent biases of `f32` and `f16`, shifted to the exponent field of
/// an `f32`.
const REBIAS: u32 = (127 - 15) << 23;

/// Converts the `f16` in the low bits of `bits`. A signalling NaN stays signalling.
#[inline(always)]
pub(crate) fn widen(bits: u32) -> f32 {
    let (size, sign) = (bits & 0x7fff, (bits & 0x8000) << 16);
    let denormal = (size as i32 as f32 * (LEAST_NORMAL_HALF / 1024.0)).to_bits();
    let normal = (size << 13) + if size >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign | if size < 0x400 { denormal } else { normal })
}

/// Rounds to the nearest `f16`, with ties to even.
#[inline(always)]
pub(crate) fn narrow(a: f32) -> u32 {
    let size = a.abs().to_bits();
    // The last bit of an `f32` near 0.5 is worth the smallest `f16` denormal, so adding 0.5 does
    // the rounding.
    let denormal = (a.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (size + 0xfff + (size >> 13 & 1)).wrapping_sub(REBIAS) >> 13;
    let number = if a.abs() < LEAST_NORMAL_HALF { denormal } else { normal.min(0x7c00) };
    a.to_bits() >> 16 & 0x8000 | if a.is_nan() { 0x7e00 | size >> 13 & 0x3ff } else { number }
}

#[test]
fn one_step_scales_as_three_do_or_declines() {
    let numbers = [0.0, -1.5, f32::MAX, f32::MIN_POSITIVE, f32::from_bits(3), f32::INFINITY];
    for (a, exponent) in numbers.into_iter().flat_map(|a| (-400..400).map(move |it| (a, it))) {
        let once = scale_once(a, exponent);
        assert_eq!(once.is_nan(), !(-126..=127).contains(&exponent));
        assert!(once.is_nan() || once.to_bits() == scale(a, exponent).to_bits());
    }
}
