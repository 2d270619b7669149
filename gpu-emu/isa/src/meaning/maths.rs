//! The approximate instructions.
//!
//! They are computed as doubles and rounded once, so they are closer than the hardware's one unit
//! in the last place. The series need no library, and so give the same bits on every host.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, TAU};

use offlane_arch::VectorOp;

use super::row::{Meaning, vector};
use super::types::f16;
use crate::real::{Real, limit, scale};

pub(super) const ROWS: &[Meaning<VectorOp>] = vector! {
    v_rcp_f32(a: f32) -> f32 { (1.0 / a.flushed()).flushed() }
    v_sqrt_f32(a: f32) -> f32 { a.flushed().sqrt() }
    v_rsq_f32(a: f32) -> f32 { (1.0 / f64::from(a.flushed()).sqrt()) as f32 }
    v_exp_f32(a: f32) -> f32 { exp2(a).flushed() }, usually { near_exp2(a).valid_if(a.abs() < 126.0) }
    v_log_f32(a: f32) -> f32 { log2(a.flushed()) }, usually {
        normal_log2(a).valid_if((f32::MIN_POSITIVE..f32::INFINITY).contains(&a))
    }
    v_sin_f32(turns: f32) -> f32 { sine(turns) }
    v_cos_f32(turns: f32) -> f32 { cosine(turns) }

    v_rcp_f64(a: f64) -> f64 { 1.0 / a }
    v_sqrt_f64(a: f64) -> f64 { a.sqrt() }
    v_rsq_f64(a: f64) -> f64 { 1.0 / a.sqrt() }
    v_trig_preop_f64(a: f64, b: u32) -> f64 [BY_LANE] { two_over_pi(a, b) }

    v_rcp_f16(a: f16) -> f16 { 1.0 / a }
    v_sqrt_f16(a: f16) -> f16 { a.sqrt() }
    v_rsq_f16(a: f16) -> f16 { 1.0 / a.sqrt() }
    v_exp_f16(a: f16) -> f16 { exp2(a) }
    v_log_f16(a: f16) -> f16 { log2(a) }
    v_sin_f16(turns: f16) -> f16 { sine(turns) }
    v_cos_f16(turns: f16) -> f16 { cosine(turns) }
};

/// The reciprocals of `first!`, `(first + step)!` and so on.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut terms, mut term, mut n) = ([0.0; N], 1.0, 0);
    while n <= first + step * (N - 1) {
        if n >= first && (n - first).is_multiple_of(step) {
            terms[(n - first) / step] = term;
        }
        n += 1;
        term /= n as f64;
    }
    terms
}

/// Evaluates a polynomial by Estrin's scheme, whose steps can run in parallel, unlike those of
/// Horner's.
#[inline(always)]
fn series<const N: usize>(mut x: f64, mut terms: [f64; N]) -> f64 {
    for level in 0..N.next_power_of_two().ilog2() {
        for low in 0..N {
            let high = low + (1 << level);
            if low % (2 << level) == 0 && high < N {
                terms[low] = terms[high].mul_add(x, terms[low]);
            }
        }
        x *= x;
    }
    terms[0]
}

#[inline(always)]
fn exp2(a: f32) -> f32 {
    near_exp2(limit(a, -200.0, 200.0))
}

/// Two to the power `a`. The result must be in the range of a double.
#[inline(always)]
fn near_exp2(a: f32) -> f32 {
    // Adding this rounds to an integer, and leaves that in the low bits.
    const SHIFTER: f64 = (3u64 << 51) as f64;
    let a = f64::from(a);
    let shifted = a + SHIFTER;
    let rest = series((a - (shifted - SHIFTER)) * LN_2, const { inverse_factorials::<10>(0, 1) });
    (rest * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)) as f32
}

#[inline(always)]
fn log2(a: f32) -> f32 {
    let (log, special) = (normal_log2(a), if a == 0.0 { f32::NEG_INFINITY } else { a.sqrt() });
    if (a > 0.0) & (a < f32::INFINITY) { log } else { special }
}

#[inline(always)]
fn normal_log2(a: f32) -> f32 {
    // The mantissa lies between the square roots of a half and of two.
    let whole = a.to_bits().wrapping_sub((FRAC_1_SQRT_2 as f32).to_bits()) as i32 >> 23;
    let mantissa = f64::from(f32::from_bits(a.to_bits().wrapping_sub((whole << 23) as u32)));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let odd = [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0, 1.0 / 11.0, 1.0 / 13.0];
    (f64::from(whole) + 2.0 * LOG2_E * ratio * series(ratio * ratio, odd)) as f32
}

/// The sine of an angle of at most a quarter turn.
#[inline(always)]
fn near_sine(turns: f64) -> f32 {
    let angle = TAU * turns;
    (angle * series(-angle * angle, const { inverse_factorials::<8>(1, 2) })) as f32
}

#[inline(always)]
fn sine(turns: f32) -> f32 {
    let rest = turns - turns.round_ties_even();
    let folded = if rest.abs() > 0.25 { 0.5f32.copysign(rest) - rest } else { rest };
    near_sine(if turns == 0.0 { turns } else { folded }.into())
}

#[inline(always)]
fn cosine(turns: f32) -> f32 {
    near_sine(0.25 - f64::from((turns - turns.round_ties_even()).abs()))
}

/// The binary digits of 2/π after the point.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// 53 digits of 2/π, counted from the first that matters when it is multiplied by `a`.
fn two_over_pi(a: f64, segment: u32) -> f64 {
    let skipped = 53 * (segment & 31) as i32 + (a.exponent() - 1077).max(0);
    let word = |index: i32| u128::from(*TWO_OVER_PI.get(index as usize).unwrap_or(&0));
    let digits =
        (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> (128 - 53);
    scale(digits as f64, if a.exponent() >= 1968 { 128 } else { 0 } - 53 - skipped)
}
