//! Mixed precision, and dot products.

use offlane_arch::NumberFormat::{self, Bf8, Fp8};
use offlane_arch::VectorOp;

use super::float::unfused;
use super::row::{Meaning, vector};
use super::types::{I16, I32, U16, U32, Uniform, bf16, f16};
use crate::minifloat::Minifloat;
use crate::real::Real;

pub(super) const ROWS: &[Meaning<VectorOp>] = vector! {
    v_fma_mix_f16(a: f32, b: f32, c: f32) -> f16 { a.mul_add(b, c) }
    v_mad_mix_f16(a: f32, b: f32, c: f32) -> f16 { unfused(a, b, c) }

    v_dot2_f32_f16(a: [f16; 2], b: [f16; 2], c: f32) -> f32 {
        ((f64::from(a[0] * b[0]) + f64::from(a[1] * b[1]) + f64::from(c.flushed())) as f32).flushed()
    }
    v_dot4_f32_fp8_fp8(a: u32, b: u32, c: f32) -> f32 [BY_LANE] { narrow_dot((a, Fp8), (b, Fp8), c) }
    v_dot4_f32_fp8_bf8(a: u32, b: u32, c: f32) -> f32 [BY_LANE] { narrow_dot((a, Fp8), (b, Bf8), c) }
    v_dot4_f32_bf8_fp8(a: u32, b: u32, c: f32) -> f32 [BY_LANE] { narrow_dot((a, Bf8), (b, Fp8), c) }
    v_dot4_f32_bf8_bf8(a: u32, b: u32, c: f32) -> f32 [BY_LANE] { narrow_dot((a, Bf8), (b, Bf8), c) }
    v_dot2_bf16_bf16(a: [bf16; 2], b: [bf16; 2], c: bf16) -> bf16 [BY_LANE] {
        a[1].mul_add(b[1], a[0].mul_add(b[0], c))
    }
    v_dot2_f32_bf16(a: [bf16; 2], b: [bf16; 2], c: f32) -> f32 {
        (f64::from(a[0]) * f64::from(b[0]) + f64::from(a[1]) * f64::from(b[1]) + f64::from(c)) as f32
    }
    v_dot2_i32_i16(a: [I16; 2], b: [I16; 2], c: I32) -> I32 { a[0] * b[0] + a[1] * b[1] + c }
    v_dot2_u32_u16(a: [U16; 2], b: [U16; 2], c: U32) -> U32 { a[0] * b[0] + a[1] * b[1] + c }
    v_dot4_i32_i8(a: u32, b: u32, c: I32) -> I32 { dot::<8, true>(a, b) + c }
    v_dot4_u32_u8(a: u32, b: u32, c: U32) -> U32 { dot::<8, false>(a, b) + c }
    v_dot4_i32_iu8(a: u32, b: u32, c: I32, [signs, _]: Uniform) -> I32 { mixed_dot::<8>(a, b, signs) + c }
    v_dot8_i32_iu4(a: u32, b: u32, c: I32, [signs, _]: Uniform) -> I32 { mixed_dot::<4>(a, b, signs) + c }
    v_dot2_f16_f16(a: [f16; 2], b: [f16; 2], c: f16) -> f16 { a[0] * b[0] + a[1] * b[1] + c }
    v_dot8_i32_i4(a: u32, b: u32, c: I32) -> I32 { dot::<4, true>(a, b) + c }
    v_dot8_u32_u4(a: u32, b: u32, c: U32) -> U32 { dot::<4, false>(a, b) + c }
};

#[inline(always)]
fn dot<const WIDTH: u32, const SIGNED: bool>(a: u32, b: u32) -> i64 {
    let mut sum = 0i32;
    for index in 0..32 / WIDTH {
        let element = |word: u32| {
            let top = word << (index * WIDTH);
            if SIGNED { top as i32 >> (32 - WIDTH) } else { (top >> (32 - WIDTH)) as i32 }
        };
        sum = sum.wrapping_add(element(a) * element(b));
    }
    sum.into()
}

/// `signs` has a bit for each factor whose elements are signed.
#[inline(always)]
fn mixed_dot<const WIDTH: u32>(a: u32, b: u32, signs: u32) -> i64 {
    let mut sum = 0i32;
    for index in 0..32 / WIDTH {
        let element = |word: u32, signed: u32| {
            let (bits, sign) =
                (word >> (index * WIDTH) & ((1 << WIDTH) - 1), (signed & 1) << (WIDTH - 1));
            (bits ^ sign) as i32 - sign as i32
        };
        sum = sum.wrapping_add(element(a, signs) * element(b, signs >> 1));
    }
    sum.into()
}

/// Four products of 8-bit floats, added to `sum` and rounded once.
fn narrow_dot(a: (u32, NumberFormat), b: (u32, NumberFormat), sum: f32) -> f32 {
    let element = |(word, format): (u32, _), index: u32| {
        Minifloat::of(format).map_or(0.0, |it| it.value(word >> (8 * index) & 255))
    };
    (0..4).fold(f64::from(sum), |sum, index| sum + element(a, index) * element(b, index)) as f32
}
