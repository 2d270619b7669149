//! Arithmetic on halves, which are computed as floats.
//!
//! A float has more than twice a half's digits, so rounding a sum, product or quotient twice is safe.

use super::real::{Real, fraction, max, median, min, split};
use super::vector;
use crate::lane::f16;
use crate::opcode::Opcode;

pub(super) const ROWS: &[Opcode] = vector! {
    Vop2 31 v_add_f16(a: f16, b: f16) -> f16 { a + b }
    Vop2 32 v_sub_f16(a: f16, b: f16) -> f16 { a - b }
    Vop2 33 v_subrev_f16(a: f16, b: f16) -> f16 { b - a }
    Vop2 34 v_mul_f16(a: f16, b: f16) -> f16 { a * b }
    Vop3 518 v_fma_f16(a: f16, b: f16, c: f16) -> f16 [SELECTS] { fused(a, b, c) }
    Vop3 494 v_fma_legacy_f16(a: f16, b: f16, c: f16) -> f16 { fused(a, b, c) }
    Vop3 515 v_mad_f16(a: f16, b: f16, c: f16) -> f16 [SELECTS] { unfused(a, b, c) }
    Vop3 490 v_mad_legacy_f16(a: f16, b: f16, c: f16) -> f16 { unfused(a, b, c) }
    Vop2 35 v_mac_f16(a: f16, b: f16, c: f16) -> f16 [ACCUMULATES PRESERVES] { unfused(a, b, c) }
    Vop2 36 v_madmk_f16(a: f16, b: f16, c: f16) -> f16 [LITERAL_FACTOR ONE_FORM PRESERVES] { unfused(a, b, c) }
    Vop2 37 v_madak_f16(a: f16, b: f16, c: f16) -> f16 [LITERAL_ADDEND ONE_FORM PRESERVES] { unfused(a, b, c) }

    Vop2 46 v_min_f16(a: f16, b: f16) -> f16 [ORDERS] { min(a, b) }
    Vop2 45 v_max_f16(a: f16, b: f16) -> f16 [ORDERS] { max(a, b) }
    Vop3 500 v_min3_f16(a: f16, b: f16, c: f16) -> f16 [ORDERS SELECTS] { min(min(a, b), c) }
    Vop3 503 v_max3_f16(a: f16, b: f16, c: f16) -> f16 [ORDERS SELECTS] { max(max(a, b), c) }
    Vop3 506 v_med3_f16(a: f16, b: f16, c: f16) -> f16 [ORDERS SELECTS] { median(a, b, c) }

    Vop1 68 v_floor_f16(a: f16) -> f16 [EXACT] { a.floor() }
    Vop1 69 v_ceil_f16(a: f16) -> f16 [EXACT] { a.ceil() }
    Vop1 70 v_trunc_f16(a: f16) -> f16 [EXACT] { a.trunc() }
    Vop1 71 v_rndne_f16(a: f16) -> f16 [EXACT] { a.round_ties_even() }
    Vop1 72 v_fract_f16(a: f16) -> f16 { fraction(a, 2047.0 / 2048.0) }
    Vop1 66 v_frexp_mant_f16(a: f16) -> f16 [EXACT] { split(a).0 }
    Vop1 67 v_frexp_exp_i16_f16(a: f16) -> i16 [TAKES_SCALE] { split(a).1 as i16 }
    Vop2 51 v_ldexp_f16(a: f16, b: i32) -> f16 { a * f32::power_of_two((b as i16).clamp(-64, 64).into()) }
};

pub(super) const LEAST_NORMAL: f32 = 1.0 / 16384.0;
/// What to add to a half's exponent to get a float's, in its place in the float.
const REBIAS: u32 = (127 - 15) << 23;

/// The half in the low bits of `bits`. A signalling NaN stays one.
#[inline(always)]
pub(crate) fn widen(bits: u32) -> f32 {
    let (size, sign) = (bits & 0x7fff, (bits & 0x8000) << 16);
    let denormal = (size as i32 as f32 * (LEAST_NORMAL / 1024.0)).to_bits();
    let normal = (size << 13) + if size >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    f32::from_bits(sign | if size < 0x400 { denormal } else { normal })
}

/// The nearest half, or the even one of two.
#[inline(always)]
pub(crate) fn narrow(a: f32) -> u32 {
    let size = a.abs().to_bits();
    // Beside one half, a float's last place is worth the least denormal.
    let denormal = (a.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = (size + 0xfff + (size >> 13 & 1)).wrapping_sub(REBIAS) >> 13;
    let number = if a.abs() < LEAST_NORMAL { denormal } else { normal.min(0x7c00) };
    a.to_bits() >> 16 & 0x8000 | if a.is_nan() { 0x7e00 | size >> 13 & 0x3ff } else { number }
}

/// The sum is rounded to odd, which keeps what the second rounding needs to know.
#[inline(always)]
pub(super) fn fused(a: f32, b: f32, c: f32) -> f32 {
    let product = a * b;
    let sum = product + c;
    let share = sum - product;
    let error = (product - (sum - share)) + (c - share);
    let must_move = (error.abs() > 0.0) & (sum.to_bits() & 1 == 0);
    if must_move { sum.nudged(error.has_sign() == sum.has_sign()) } else { sum }
}

/// The nearest half, or zero in place of a denormal.
#[inline(always)]
pub(super) fn flushed(a: f32) -> f32 {
    let a = widen(narrow(a));
    if a.abs() < LEAST_NORMAL { 0f32.copysign(a) } else { a }
}

#[inline(always)]
fn unfused(a: f32, b: f32, c: f32) -> f32 {
    flushed(flushed(flushed(a) * flushed(b)) + flushed(c))
}
