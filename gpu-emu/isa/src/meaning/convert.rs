//! Conversions between formats.

use offlane_arch::VectorOp;

use super::row::{Meaning, vector};
use super::types::{Float, I16, I32, U16, U32, bf16, f16};
use crate::real::{narrow, to_integer, widen};

pub(super) const ROWS: &[Meaning<VectorOp>] = vector! {
    v_cvt_f16_f32(a: f32) -> f16 { a }
    v_cvt_f32_f16(a: f16) -> f32 { a }
    v_cvt_f32_bf16(a: bf16) -> f32 { a }
    v_cvt_f32_f64(a: f64) -> f32 { a as f32 }
    v_cvt_f64_f32(a: f32) -> f64 { a.into() }

    v_cvt_f16_u16(a: u16) -> f16 { a.into() }
    v_cvt_f16_i16(a: i16) -> f16 { a.into() }
    v_cvt_f32_i32(a: i32) -> f32 { a as f32 }
    v_cvt_f32_u32(a: u32) -> f32 { a as f32 }
    v_cvt_f64_i32(a: i32) -> f64 { a.into() }
    v_cvt_f64_u32(a: u32) -> f64 { a.into() }
    v_cvt_f32_ubyte0(a: u32) -> f32 { (a & 0xff) as f32 }
    v_cvt_f32_ubyte1(a: u32) -> f32 { (a >> 8 & 0xff) as f32 }
    v_cvt_f32_ubyte2(a: u32) -> f32 { (a >> 16 & 0xff) as f32 }
    v_cvt_f32_ubyte3(a: u32) -> f32 { (a >> 24) as f32 }
    v_cvt_off_f32_i4(a: i32) -> f32 { (a << 28 >> 28) as f32 / 16.0 }

    v_cvt_u16_f16(a: f16) -> u16 { to_integer(a.into(), 0, u16::MAX) as u16 }
    v_cvt_i16_f16(a: f16) -> u16 { to_integer(a.into(), i16::MIN, i16::MAX) as u16 }
    v_cvt_u32_f32(a: f32) -> u32 { to_integer(a.into(), 0, u32::MAX) }
    v_cvt_i32_f32(a: f32) -> u32 { signed(a.into()) }
    v_cvt_u32_f64(a: f64) -> u32 { to_integer(a, 0, u32::MAX) }
    v_cvt_i32_f64(a: f64) -> u32 { signed(a) }
    v_cvt_rpi_i32_f32(a: f32) -> u32 { signed((f64::from(a) + 0.5).floor()) }
    v_cvt_flr_i32_f32(a: f32) -> u32 { signed(a.floor().into()) }
    v_cvt_norm_i16_f16(a: f16) -> u16 { signed_norm(a) }
    v_cvt_norm_u16_f16(a: f16) -> u16 { unsigned_norm(a) }

    v_cvt_pknorm_i16_f32(a: f32, b: f32) -> [u16; 2] { [signed_norm(a), signed_norm(b)] }
    v_cvt_pknorm_u16_f32(a: f32, b: f32) -> [u16; 2] { [unsigned_norm(a), unsigned_norm(b)] }
    v_cvt_pknorm_i16_f16(a: f16, b: f16) -> [u16; 2] { [signed_norm(a), signed_norm(b)] }
    v_cvt_pknorm_u16_f16(a: f16, b: f16) -> [u16; 2] { [unsigned_norm(a), unsigned_norm(b)] }
    v_cvt_pkrtz_f16_f32(a: f32, b: f32) -> [u16; 2] { [truncated(a), truncated(b)] }
    v_cvt_pk_f16_f32(a: f32, b: f32) -> [f16; 2] { [a, b] }
    v_cvt_pk_bf16_f32(a: f32, b: f32) -> [bf16; 2] { [a, b] }
    v_ashr_pk_i8_i32(a: i32, b: i32, c: u32) -> u16 { shifted_bytes([a, b], c, -128) }
    v_ashr_pk_u8_i32(a: i32, b: i32, c: u32) -> u16 { shifted_bytes([a, b], c, 0) }
    v_pack_b32_f16(a: Float<u16>, b: Float<u16>) -> [u16; 2] { [a, b] }
    v_cvt_i32_i16(a: i16) -> i32 { a.into() }
    v_cvt_u32_u16(a: u16) -> u32 { a.into() }
    v_cvt_pk_i16_f32(a: f32, b: f32) -> [i16; 2] [BY_LANE] { [a as i16, b as i16] }
    v_cvt_pk_u16_f32(a: f32, b: f32) -> [u16; 2] [BY_LANE] { [a as u16, b as u16] }
    v_cvt_pk_u16_u32(a: U32, b: U32) -> [U16; 2] { [a, b] }
    v_cvt_pk_i16_i32(a: I32, b: I32) -> [I16; 2] { [a, b] }
    v_cvt_pk_u8_f32(a: f32, b: u32, c: u32) -> u32 { with_byte(a, b, c) }
    v_sat_pk_u8_i16(a: i32) -> u16 {
        ((a << 16 >> 16).clamp(0, 255) | (a >> 16).clamp(0, 255) << 8) as u16
    }
};

#[inline(always)]
fn signed(a: f64) -> u32 {
    to_integer(a, i32::MIN, i32::MAX)
}

#[inline(always)]
fn signed_norm(a: f32) -> u16 {
    to_integer((f64::from(a) * 32767.0).round_ties_even(), -i16::MAX, i16::MAX) as u16
}

#[inline(always)]
fn unsigned_norm(a: f32) -> u16 {
    to_integer((f64::from(a) * 65535.0).round_ties_even(), 0, u16::MAX) as u16
}

/// Converts to an `f16`, rounding towards zero.
#[inline(always)]
fn truncated(a: f32) -> u16 {
    let nearest = narrow(a);
    nearest.wrapping_sub((widen(nearest).abs() > a.abs()).into()) as u16
}

/// Shifts each value right, clamps it to `least..=least + 255`, and packs the two bytes.
#[inline(always)]
fn shifted_bytes([a, b]: [i32; 2], count: u32, least: i32) -> u16 {
    let byte = |word: i32| word.wrapping_shr(count).clamp(least, least + 255) as u16 & 0xff;
    byte(a) | byte(b) << 8
}

#[inline(always)]
fn with_byte(a: f32, index: u32, word: u32) -> u32 {
    let shift = 8 * (index & 3);
    word & !(0xff << shift) | to_integer(a.round_ties_even().into(), 0, u8::MAX) << shift
}
