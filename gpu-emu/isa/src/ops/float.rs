//! Arithmetic on floats and doubles.

use super::real::{Real, fraction, max, median, min, scale, scale_once, split};
use super::vector;
use crate::opcode::Opcode;

pub(super) const ROWS: &[Opcode] = vector! {
    Vop2 1 v_add_f32(a: f32, b: f32) -> f32 { a + b }
    Vop2 2 v_sub_f32(a: f32, b: f32) -> f32 { a - b }
    Vop2 3 v_subrev_f32(a: f32, b: f32) -> f32 { b - a }
    Vop2 5 v_mul_f32(a: f32, b: f32) -> f32 { a * b }
    Vop2 4 v_mul_legacy_f32(a: f32, b: f32) -> f32 { legacy_product(a, b) }
    Vop3 459 v_fma_f32(a: f32, b: f32, c: f32) -> f32 { a.mul_add(b, c) }
    Vop2 59 v_fmac_f32(a: f32, b: f32, c: f32) -> f32 [ACCUMULATES GFX906_ONLY] { a.mul_add(b, c) }
    Vop3 449 v_mad_f32(a: f32, b: f32, c: f32) -> f32 { unfused(a, b, c) }
    Vop2 22 v_mac_f32(a: f32, b: f32, c: f32) -> f32 [ACCUMULATES] { unfused(a, b, c) }
    Vop2 23 v_madmk_f32(a: f32, b: f32, c: f32) -> f32 [LITERAL_FACTOR ONE_FORM] { unfused(a, b, c) }
    Vop2 24 v_madak_f32(a: f32, b: f32, c: f32) -> f32 [LITERAL_ADDEND ONE_FORM] { unfused(a, b, c) }
    Vop3 448 v_mad_legacy_f32(a: f32, b: f32, c: f32) -> f32 {
        (legacy_product(a.flushed(), b.flushed()).flushed() + c.flushed()).flushed()
    }
    Vop3 640 v_add_f64(a: f64, b: f64) -> f64 { a + b }
    Vop3 641 v_mul_f64(a: f64, b: f64) -> f64 { a * b }
    Vop3 460 v_fma_f64(a: f64, b: f64, c: f64) -> f64 { a.mul_add(b, c) }

    Vop2 10 v_min_f32(a: f32, b: f32) -> f32 [ORDERS] { min(a, b) }
    Vop2 11 v_max_f32(a: f32, b: f32) -> f32 [ORDERS] { max(a, b) }
    Vop3 464 v_min3_f32(a: f32, b: f32, c: f32) -> f32 [ORDERS] { min(min(a, b), c) }
    Vop3 467 v_max3_f32(a: f32, b: f32, c: f32) -> f32 [ORDERS] { max(max(a, b), c) }
    Vop3 470 v_med3_f32(a: f32, b: f32, c: f32) -> f32 [ORDERS] { median(a, b, c) }
    Vop3 642 v_min_f64(a: f64, b: f64) -> f64 [ORDERS] { min(a, b) }
    Vop3 643 v_max_f64(a: f64, b: f64) -> f64 [ORDERS] { max(a, b) }

    Vop1 28 v_trunc_f32(a: f32) -> f32 [EXACT] { a.trunc() }
    Vop1 29 v_ceil_f32(a: f32) -> f32 [EXACT] { a.ceil() }
    Vop1 30 v_rndne_f32(a: f32) -> f32 [EXACT] { a.round_ties_even() }
    Vop1 31 v_floor_f32(a: f32) -> f32 [EXACT] { a.floor() }
    Vop1 27 v_fract_f32(a: f32) -> f32 { fraction(a, const { 1f32.next_down() }) }
    Vop1 23 v_trunc_f64(a: f64) -> f64 [EXACT] { a.trunc() }
    Vop1 24 v_ceil_f64(a: f64) -> f64 [EXACT] { a.ceil() }
    Vop1 25 v_rndne_f64(a: f64) -> f64 [EXACT] { a.round_ties_even() }
    Vop1 26 v_floor_f64(a: f64) -> f64 [EXACT] { a.floor() }
    Vop1 50 v_fract_f64(a: f64) -> f64 { fraction(a, const { 1f64.next_down() }) }

    Vop1 52 v_frexp_mant_f32(a: f32) -> f32 [EXACT] { split(a).0 }
    Vop1 51 v_frexp_exp_i32_f32(a: f32) -> i32 { split(a).1 }
    Vop3 648 v_ldexp_f32(a: f32, b: i32) -> f32 { scale(a, b) }, usually { scale_once(a, b) }
    Vop1 49 v_frexp_mant_f64(a: f64) -> f64 [EXACT] { split(a).0 }
    Vop1 48 v_frexp_exp_i32_f64(a: f64) -> i32 [TAKES_SCALE] { split(a).1 }
    Vop3 644 v_ldexp_f64(a: f64, b: i32) -> f64 { scale(a, b) }, usually { scale_once(a, b) }

    Vop3 452 v_cubeid_f32(x: f32, y: f32, z: f32) -> f32 [EXACT BY_LANE] { cube(x, y, z)[0] }
    Vop3 453 v_cubesc_f32(x: f32, y: f32, z: f32) -> f32 [EXACT BY_LANE] { cube(x, y, z)[1] }
    Vop3 454 v_cubetc_f32(x: f32, y: f32, z: f32) -> f32 [EXACT BY_LANE] { cube(x, y, z)[2] }
    Vop3 455 v_cubema_f32(x: f32, y: f32, z: f32) -> f32 [EXACT BY_LANE] { cube(x, y, z)[3] }
};

/// Rounds twice, and knows no denormals in any mode.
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
