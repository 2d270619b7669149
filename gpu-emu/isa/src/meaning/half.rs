//! Arithmetic on `f16` values, which is done in `f32`.
//!
//! An `f32` has more than twice the precision of an `f16`, so a sum, product or quotient is correct
//! even though it is rounded twice.

use offlane_arch::VectorOp;

use super::row::{Meaning, vector};
use super::types::f16;
use crate::real::{
    LEAST_NORMAL_HALF, Real, fraction, max, maximum, median, min, minimum, narrow, split, widen,
};

pub(super) const ROWS: &[Meaning<VectorOp>] = vector! {
    v_add_f16(a: f16, b: f16) -> f16 { a + b }
    v_sub_f16(a: f16, b: f16) -> f16 { a - b }
    v_subrev_f16(a: f16, b: f16) -> f16 { b - a }
    v_mul_f16(a: f16, b: f16) -> f16 { a * b }
    v_fma_f16(a: f16, b: f16, c: f16) -> f16 { fused(a, b, c) }
    v_mad_f16(a: f16, b: f16, c: f16) -> f16 { unfused(a, b, c) }

    v_min_f16(a: f16, b: f16) -> f16 { min(a, b) }
    v_max_f16(a: f16, b: f16) -> f16 { max(a, b) }
    v_minimum_f16(a: f16, b: f16) -> f16 [BY_LANE] { minimum(a, b) }
    v_maximum_f16(a: f16, b: f16) -> f16 [BY_LANE] { maximum(a, b) }
    v_minimummaximum_f16(a: f16, b: f16, c: f16) -> f16 [BY_LANE] { maximum(minimum(a, b), c) }
    v_maximumminimum_f16(a: f16, b: f16, c: f16) -> f16 [BY_LANE] { minimum(maximum(a, b), c) }
    v_minimum3_f16(a: f16, b: f16, c: f16) -> f16 { minimum(minimum(a, b), c) }
    v_maximum3_f16(a: f16, b: f16, c: f16) -> f16 { maximum(maximum(a, b), c) }
    v_min3_f16(a: f16, b: f16, c: f16) -> f16 { min(min(a, b), c) }
    v_max3_f16(a: f16, b: f16, c: f16) -> f16 { max(max(a, b), c) }
    v_maxmin_f16(a: f16, b: f16, c: f16) -> f16 [BY_LANE] { min(max(a, b), c) }
    v_minmax_f16(a: f16, b: f16, c: f16) -> f16 [BY_LANE] { max(min(a, b), c) }
    v_med3_f16(a: f16, b: f16, c: f16) -> f16 { median(a, b, c) }

    v_floor_f16(a: f16) -> f16 { a.floor() }
    v_ceil_f16(a: f16) -> f16 { a.ceil() }
    v_trunc_f16(a: f16) -> f16 { a.trunc() }
    v_rndne_f16(a: f16) -> f16 { a.round_ties_even() }
    v_fract_f16(a: f16) -> f16 { fraction(a, 2047.0 / 2048.0) }
    v_frexp_mant_f16(a: f16) -> f16 { split(a).0 }
    v_frexp_exp_i16_f16(a: f16) -> i16 { split(a).1 as i16 }
    v_ldexp_f16(a: f16, b: i32) -> f16 { a * f32::power_of_two((b as i16).clamp(-64, 64).into()) }
};

/// A fused multiply-add. The sum is rounded to odd, so that the later rounding to `f16` is correct.
#[inline(always)]
fn fused(a: f32, b: f32, c: f32) -> f32 {
    let product = a * b;
    let sum = product + c;
    let share = sum - product;
    let error = (product - (sum - share)) + (c - share);
    let must_move = (error.abs() > 0.0) & (sum.to_bits() & 1 == 0);
    if must_move { sum.adjacent(error.has_sign() == sum.has_sign()) } else { sum }
}

/// Rounds to the nearest `f16`, and flushes a denormal to zero.
#[inline(always)]
fn flushed(a: f32) -> f32 {
    let a = widen(narrow(a));
    if a.abs() < LEAST_NORMAL_HALF { 0f32.copysign(a) } else { a }
}

#[inline(always)]
fn unfused(a: f32, b: f32, c: f32) -> f32 {
    flushed(flushed(flushed(a) * flushed(b)) + flushed(c))
}
