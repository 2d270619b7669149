//! The VOP3P encoding: pairs of 16-bit operations, mixed precision, and dot products.
//!
//! A `PACKED` row gives the meaning for one half. Translation applies it to both.

use super::float::unfused;
use super::real::{Real, max, min};
use super::{half, vector};
use crate::lane::{I16, I32, U16, U32, f16};
use crate::opcode::Opcode;

pub(super) const ROWS: &[Opcode] = vector! {
    Vop3p 2 v_pk_add_i16(a: I16, b: I16) -> I16 [PACKED] { a + b }
    Vop3p 3 v_pk_sub_i16(a: I16, b: I16) -> I16 [PACKED] { a - b }
    Vop3p 10 v_pk_add_u16(a: U16, b: U16) -> U16 [PACKED] { a + b }
    Vop3p 11 v_pk_sub_u16(a: U16, b: U16) -> U16 [PACKED] { a - b }
    Vop3p 1 v_pk_mul_lo_u16(a: u16, b: u16) -> u16 [PACKED WRAPS] { a.wrapping_mul(b) }
    Vop3p 0 v_pk_mad_i16(a: I16, b: I16, c: I16) -> I16 [PACKED] { a * b + c }
    Vop3p 9 v_pk_mad_u16(a: U16, b: U16, c: U16) -> U16 [PACKED] { a * b + c }
    Vop3p 4 v_pk_lshlrev_b16(a: u16, b: u16) -> u16 [PACKED] { b << (a & 15) }
    Vop3p 5 v_pk_lshrrev_b16(a: u16, b: u16) -> u16 [PACKED] { b >> (a & 15) }
    Vop3p 6 v_pk_ashrrev_i16(a: u16, b: i16) -> i16 [PACKED] { b >> (a & 15) }
    Vop3p 7 v_pk_max_i16(a: i16, b: i16) -> i16 [PACKED] { a.max(b) }
    Vop3p 8 v_pk_min_i16(a: i16, b: i16) -> i16 [PACKED] { a.min(b) }
    Vop3p 12 v_pk_max_u16(a: u16, b: u16) -> u16 [PACKED] { a.max(b) }
    Vop3p 13 v_pk_min_u16(a: u16, b: u16) -> u16 [PACKED] { a.min(b) }

    Vop3p 15 v_pk_add_f16(a: f16, b: f16) -> f16 [PACKED] { a + b }
    Vop3p 16 v_pk_mul_f16(a: f16, b: f16) -> f16 [PACKED] { a * b }
    Vop3p 14 v_pk_fma_f16(a: f16, b: f16, c: f16) -> f16 [PACKED] { half::fused(a, b, c) }
    Vop3p 17 v_pk_min_f16(a: f16, b: f16) -> f16 [PACKED ORDERS] { min(a, b) }
    Vop3p 18 v_pk_max_f16(a: f16, b: f16) -> f16 [PACKED ORDERS] { max(a, b) }

    Vop3p 32 v_fma_mix_f32(a: f32, b: f32, c: f32) -> f32 [MIXED GFX906_ONLY] { a.mul_add(b, c) }
    Vop3p 33 v_fma_mixlo_f16(a: f32, b: f32, c: f32) -> f16 [MIXED GFX906_ONLY PRESERVES] { a.mul_add(b, c) }
    Vop3p 34 v_fma_mixhi_f16(a: f32, b: f32, c: f32) -> f16 [MIXED GFX906_ONLY HIGH_RESULT] { a.mul_add(b, c) }
    Vop3p 32 v_mad_mix_f32(a: f32, b: f32, c: f32) -> f32 [MIXED GFX900_ONLY] { unfused(a, b, c) }
    Vop3p 33 v_mad_mixlo_f16(a: f32, b: f32, c: f32) -> f16 [MIXED GFX900_ONLY PRESERVES] { unfused(a, b, c) }
    Vop3p 34 v_mad_mixhi_f16(a: f32, b: f32, c: f32) -> f16 [MIXED GFX900_ONLY HIGH_RESULT] { unfused(a, b, c) }

    Vop3p 35 v_dot2_f32_f16(a: [f16; 2], b: [f16; 2], c: f32) -> f32 [EXACT GFX906_ONLY] {
        ((f64::from(a[0] * b[0]) + f64::from(a[1] * b[1]) + f64::from(c.flushed())) as f32).flushed()
    }
    Vop3p 38 v_dot2_i32_i16(a: [I16; 2], b: [I16; 2], c: I32) -> I32 [GFX906_ONLY] { a[0] * b[0] + a[1] * b[1] + c }
    Vop3p 39 v_dot2_u32_u16(a: [U16; 2], b: [U16; 2], c: U32) -> U32 [GFX906_ONLY] { a[0] * b[0] + a[1] * b[1] + c }
    Vop3p 40 v_dot4_i32_i8(a: u32, b: u32, c: I32) -> I32 [GFX906_ONLY] { dot::<8, true>(a, b) + c }
    Vop3p 41 v_dot4_u32_u8(a: u32, b: u32, c: U32) -> U32 [GFX906_ONLY] { dot::<8, false>(a, b) + c }
    Vop3p 42 v_dot8_i32_i4(a: u32, b: u32, c: I32) -> I32 [GFX906_ONLY] { dot::<4, true>(a, b) + c }
    Vop3p 43 v_dot8_u32_u4(a: u32, b: u32, c: U32) -> U32 [GFX906_ONLY] { dot::<4, false>(a, b) + c }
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
