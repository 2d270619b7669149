//! Arithmetic on floats and doubles.

use offlane_arch::VectorOp;

use super::row::{Meaning, vector};
use crate::real::{Real, fraction, max, maximum, median, min, minimum, scale, scale_once, split};

pub(super) const ROWS: &[Meaning<VectorOp>] = vector! {
    v_add_f32(a: f32, b: f32) -> f32 { a + b }
    v_sub_f32(a: f32, b: f32) -> f32 { a - b }
    v_subrev_f32(a: f32, b: f32) -> f32 { b - a }
    v_mul_f32(a: f32, b: f32) -> f32 { a * b }
    v_mul_legacy_f32(a: f32, b: f32) -> f32 { legacy_product(a, b) }
    v_fma_f32(a: f32, b: f32, c: f32) -> f32 { a.mul_add(b, c) }
    v_mad_f32(a: f32, b: f32, c: f32) -> f32 { unfused(a, b, c) }
    v_fma_legacy_f32(a: f32, b: f32, c: f32) -> f32 [BY_LANE] {
        if a == 0.0 || b == 0.0 { c } else { a.mul_add(b, c) }
    }
    v_mullit_f32(a: f32, b: f32, c: f32) -> f32 [BY_LANE] {
        if b > f32::MIN && c > 0.0 { legacy_product(a, b) } else { f32::MIN }
    }
    v_mad_legacy_f32(a: f32, b: f32, c: f32) -> f32 {
        (legacy_product(a.flushed(), b.flushed()).flushed() + c.flushed()).flushed()
    }
    v_add_f64(a: f64, b: f64) -> f64 { a + b }
    v_mul_f64(a: f64, b: f64) -> f64 { a * b }
    v_fma_f64(a: f64, b: f64, c: f64) -> f64 { a.mul_add(b, c) }

    v_min_f32(a: f32, b: f32) -> f32 { min(a, b) }
    v_max_f32(a: f32, b: f32) -> f32 { max(a, b) }
    v_minimum_f32(a: f32, b: f32) -> f32 { minimum(a, b) }
    v_maximum_f32(a: f32, b: f32) -> f32 { maximum(a, b) }
    v_minimummaximum_f32(a: f32, b: f32, c: f32) -> f32 [BY_LANE] { maximum(minimum(a, b), c) }
    v_maximumminimum_f32(a: f32, b: f32, c: f32) -> f32 [BY_LANE] { minimum(maximum(a, b), c) }
    v_minimum_f64(a: f64, b: f64) -> f64 [BY_LANE] { minimum(a, b) }
    v_maximum_f64(a: f64, b: f64) -> f64 [BY_LANE] { maximum(a, b) }
    v_minimum3_f32(a: f32, b: f32, c: f32) -> f32 { minimum(minimum(a, b), c) }
    v_maximum3_f32(a: f32, b: f32, c: f32) -> f32 { maximum(maximum(a, b), c) }
    v_min3_f32(a: f32, b: f32, c: f32) -> f32 { min(min(a, b), c) }
    v_max3_f32(a: f32, b: f32, c: f32) -> f32 { max(max(a, b), c) }
    v_maxmin_f32(a: f32, b: f32, c: f32) -> f32 { min(max(a, b), c) }
    v_minmax_f32(a: f32, b: f32, c: f32) -> f32 { max(min(a, b), c) }
    v_med3_f32(a: f32, b: f32, c: f32) -> f32 { median(a, b, c) }
    v_min_f64(a: f64, b: f64) -> f64 { min(a, b) }
    v_max_f64(a: f64, b: f64) -> f64 { max(a, b) }

    v_trunc_f32(a: f32) -> f32 { a.trunc() }
    v_ceil_f32(a: f32) -> f32 { a.ceil() }
    v_rndne_f32(a: f32) -> f32 { a.round_ties_even() }
    v_floor_f32(a: f32) -> f32 { a.floor() }
    v_fract_f32(a: f32) -> f32 { fraction(a, const { 1f32.next_down() }) }
    v_trunc_f64(a: f64) -> f64 { a.trunc() }
    v_ceil_f64(a: f64) -> f64 { a.ceil() }
    v_rndne_f64(a: f64) -> f64 { a.round_ties_even() }
    v_floor_f64(a: f64) -> f64 { a.floor() }
    v_fract_f64(a: f64) -> f64 { fraction(a, const { 1f64.next_down() }) }

    v_frexp_mant_f32(a: f32) -> f32 { split(a).0 }
    v_frexp_exp_i32_f32(a: f32) -> i32 { split(a).1 }
    v_ldexp_f32(a: f32, b: i32) -> f32 { scale(a, b) }, usually { scale_once(a, b) }
    v_frexp_mant_f64(a: f64) -> f64 { split(a).0 }
    v_frexp_exp_i32_f64(a: f64) -> i32 { split(a).1 }
    v_ldexp_f64(a: f64, b: i32) -> f64 { scale(a, b) }, usually { scale_once(a, b) }

    v_cubeid_f32(x: f32, y: f32, z: f32) -> f32 [BY_LANE] { cube(x, y, z)[0] }
    v_cubesc_f32(x: f32, y: f32, z: f32) -> f32 [BY_LANE] { cube(x, y, z)[1] }
    v_cubetc_f32(x: f32, y: f32, z: f32) -> f32 [BY_LANE] { cube(x, y, z)[2] }
    v_cubema_f32(x: f32, y: f32, z: f32) -> f32 [BY_LANE] { cube(x, y, z)[3] }
};

/// A multiply-add that rounds twice, and flushes denormals in every mode.
#[inline(always)]
pub(super) fn unfused(a: f32, b: f32, c: f32) -> f32 {
    ((a.flushed() * b.flushed()).flushed() + c.flushed()).flushed()
}

/// Zero times anything is zero.
#[inline(always)]
fn legacy_product(a: f32, b: f32) -> f32 {
    if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b }
}

/// The face of a cube that a direction meets, the two coordinates on it, and twice the major axis.
fn cube(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 { [5.0, -x, -y, 2.0 * z] } else { [4.0, x, -y, 2.0 * z] }
    } else if y.abs() >= x.abs() {
        if y < 0.0 { [3.0, x, -z, 2.0 * y] } else { [2.0, x, z, 2.0 * y] }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}
