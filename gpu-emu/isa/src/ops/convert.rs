//! Conversions between formats.

use super::half::{narrow, widen};
use super::real::to_integer;
use super::vector;
use crate::lane::{Float, I16, I32, U16, U32, f16};
use crate::opcode::Opcode;

pub(super) const ROWS: &[Opcode] = vector! {
    Vop1 10 v_cvt_f16_f32(a: f32) -> f16 { a }
    Vop1 11 v_cvt_f32_f16(a: f16) -> f32 [EXACT] { a }
    Vop1 15 v_cvt_f32_f64(a: f64) -> f32 { a as f32 }
    Vop1 16 v_cvt_f64_f32(a: f32) -> f64 [EXACT] { a.into() }

    Vop1 57 v_cvt_f16_u16(a: u16) -> f16 { a.into() }
    Vop1 58 v_cvt_f16_i16(a: i16) -> f16 { a.into() }
    Vop1 5 v_cvt_f32_i32(a: i32) -> f32 { a as f32 }
    Vop1 6 v_cvt_f32_u32(a: u32) -> f32 { a as f32 }
    Vop1 4 v_cvt_f64_i32(a: i32) -> f64 [EXACT] { a.into() }
    Vop1 22 v_cvt_f64_u32(a: u32) -> f64 [EXACT] { a.into() }
    Vop1 17 v_cvt_f32_ubyte0(a: u32) -> f32 [EXACT] { (a & 0xff) as f32 }
    Vop1 18 v_cvt_f32_ubyte1(a: u32) -> f32 [EXACT] { (a >> 8 & 0xff) as f32 }
    Vop1 19 v_cvt_f32_ubyte2(a: u32) -> f32 [EXACT] { (a >> 16 & 0xff) as f32 }
    Vop1 20 v_cvt_f32_ubyte3(a: u32) -> f32 [EXACT] { (a >> 24) as f32 }
    Vop1 14 v_cvt_off_f32_i4(a: i32) -> f32 [EXACT] { (a << 28 >> 28) as f32 / 16.0 }

    Vop1 59 v_cvt_u16_f16(a: f16) -> u16 [TAKES_SCALE] { to_integer(a.into(), 0, u16::MAX) as u16 }
    Vop1 60 v_cvt_i16_f16(a: f16) -> u16 [TAKES_SCALE] { to_integer(a.into(), i16::MIN, i16::MAX) as u16 }
    Vop1 7 v_cvt_u32_f32(a: f32) -> u32 [TAKES_SCALE] { to_integer(a.into(), 0, u32::MAX) }
    Vop1 8 v_cvt_i32_f32(a: f32) -> u32 [TAKES_SCALE] { signed(a.into()) }
    Vop1 21 v_cvt_u32_f64(a: f64) -> u32 [TAKES_SCALE] { to_integer(a, 0, u32::MAX) }
    Vop1 3 v_cvt_i32_f64(a: f64) -> u32 [TAKES_SCALE] { signed(a) }
    Vop1 12 v_cvt_rpi_i32_f32(a: f32) -> u32 { signed((f64::from(a) + 0.5).floor()) }
    Vop1 13 v_cvt_flr_i32_f32(a: f32) -> u32 { signed(a.floor().into()) }
    Vop1 77 v_cvt_norm_i16_f16(a: f16) -> u16 [TAKES_SCALE] { signed_norm(a) }
    Vop1 78 v_cvt_norm_u16_f16(a: f16) -> u16 [TAKES_SCALE] { unsigned_norm(a) }

    Vop3 660 v_cvt_pknorm_i16_f32(a: f32, b: f32) -> [u16; 2] { [signed_norm(a), signed_norm(b)] }
    Vop3 661 v_cvt_pknorm_u16_f32(a: f32, b: f32) -> [u16; 2] { [unsigned_norm(a), unsigned_norm(b)] }
    Vop3 665 v_cvt_pknorm_i16_f16(a: f16, b: f16) -> [u16; 2] [SELECTS] { [signed_norm(a), signed_norm(b)] }
    Vop3 666 v_cvt_pknorm_u16_f16(a: f16, b: f16) -> [u16; 2] [SELECTS] { [unsigned_norm(a), unsigned_norm(b)] }
    Vop3 662 v_cvt_pkrtz_f16_f32(a: f32, b: f32) -> [u16; 2] [TAKES_SCALE] { [truncated(a), truncated(b)] }
    Vop3 672 v_pack_b32_f16(a: Float<u16>, b: Float<u16>) -> [u16; 2] [SELECTS] { [a, b] }
    Vop3 663 v_cvt_pk_u16_u32(a: U32, b: U32) -> [U16; 2] { [a, b] }
    Vop3 664 v_cvt_pk_i16_i32(a: I32, b: I32) -> [I16; 2] { [a, b] }
    Vop3 477 v_cvt_pk_u8_f32(a: f32, b: u32, c: u32) -> u32 { with_byte(a, b, c) }
    Vop3 496 v_cvt_pkaccum_u8_f32(a: f32, b: u32, c: u32) -> u32 [ACCUMULATES] { with_byte(a, b, c) }
    Vop1 79 v_sat_pk_u8_i16(a: i32) -> u16 {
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

/// The next half towards zero.
#[inline(always)]
fn truncated(a: f32) -> u16 {
    let nearest = narrow(a);
    nearest.wrapping_sub((widen(nearest).abs() > a.abs()).into()) as u16
}

#[inline(always)]
fn with_byte(a: f32, index: u32, word: u32) -> u32 {
    let shift = 8 * (index & 3);
    word & !(0xff << shift) | to_integer(a.round_ties_even().into(), 0, u8::MAX) << shift
}
