//! The scalar ALU.

use super::scalar_unit;
use crate::lane::{Signed, Tested, Unsigned};
use crate::opcode::Opcode;
use crate::step::Step;
use crate::wave::{EXEC, M0, NAMED_SCALARS, Wave};

pub(super) const ROWS: &[Opcode] = scalar_unit! { |wave, step, _bus|
    Sop1 0 s_mov_b32(a: u32) -> u32 { a }
    Sop1 1 s_mov_b64(a: u64) -> u64 { a }
    Sopk 0 s_movk_i32(a: Signed) -> i32 { a }
    Sop1 2 s_cmov_b32(a: u32) -> u32 { if wave.scc() { a } else { old(wave, step) as u32 } }
    Sop1 3 s_cmov_b64(a: u64) -> u64 { if wave.scc() { a } else { old(wave, step) } }
    Sopk 1 s_cmovk_i32(a: Signed) -> i32 { if wave.scc() { a } else { old(wave, step) as i32 } }
    Sop2 10 s_cselect_b32(a: u32, b: u32) -> u32 { if wave.scc() { a } else { b } }
    Sop2 11 s_cselect_b64(a: u64, b: u64) -> u64 { if wave.scc() { a } else { b } }
    Sop1 42 s_movrels_b32(_: u32) -> u32 [NAMES_REGISTER] { wave.word(relative(wave, step.scalars[0].register, 1).unwrap_or(0)) }
    Sop1 43 s_movrels_b64(_: u64) -> u64 [NAMES_REGISTER] { wave.pair(relative(wave, step.scalars[0].register, 2).unwrap_or(0)) }
    Sop1 44 s_movreld_b32(a: u32) -> u32 { move_relative(wave, step, 1, a.into()) as u32 }
    Sop1 45 s_movreld_b64(a: u64) -> u64 { move_relative(wave, step, 2, a) }

    Sop2 0 s_add_u32(a: u32, b: u32) -> (u32, bool) { a.overflowing_add(b) }
    Sop2 1 s_sub_u32(a: u32, b: u32) -> (u32, bool) { a.overflowing_sub(b) }
    Sop2 2 s_add_i32(a: i32, b: i32) -> (i32, bool) { a.overflowing_add(b) }
    Sop2 3 s_sub_i32(a: i32, b: i32) -> (i32, bool) { a.overflowing_sub(b) }
    Sop2 4 s_addc_u32(a: u32, b: u32) -> (u32, bool) { a.carrying_add(b, wave.scc()) }
    Sop2 5 s_subb_u32(a: u32, b: u32) -> (u32, bool) { a.borrowing_sub(b, wave.scc()) }
    Sopk 14 s_addk_i32(a: i32, b: Signed) -> (i32, bool) { a.overflowing_add(b) }
    Sop2 46 s_lshl1_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 1, b) }
    Sop2 47 s_lshl2_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 2, b) }
    Sop2 48 s_lshl3_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 3, b) }
    Sop2 49 s_lshl4_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 4, b) }
    Sop2 36 s_mul_i32(a: i32, b: i32) -> i32 { a.wrapping_mul(b) }
    Sopk 15 s_mulk_i32(a: i32, b: Signed) -> i32 { a.wrapping_mul(b) }
    Sop2 44 s_mul_hi_u32(a: u32, b: u32) -> u32 { a.carrying_mul(b, 0).1 }
    Sop2 45 s_mul_hi_i32(a: i32, b: i32) -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 }
    Sop1 48 s_abs_i32(a: i32) -> Tested<i32> { a.wrapping_abs() }
    Sop2 42 s_absdiff_i32(a: i32, b: i32) -> Tested<i32> { a.wrapping_sub(b).wrapping_abs() }
    Sop2 6 s_min_i32(a: i32, b: i32) -> (i32, bool) { (a.min(b), a < b) }
    Sop2 7 s_min_u32(a: u32, b: u32) -> (u32, bool) { (a.min(b), a < b) }
    Sop2 8 s_max_i32(a: i32, b: i32) -> (i32, bool) { (a.max(b), a > b) }
    Sop2 9 s_max_u32(a: u32, b: u32) -> (u32, bool) { (a.max(b), a > b) }

    Sop1 4 s_not_b32(a: u32) -> Tested<u32> { !a }
    Sop1 5 s_not_b64(a: u64) -> Tested<u64> { !a }
    Sop2 12 s_and_b32(a: u32, b: u32) -> Tested<u32> { a & b }
    Sop2 13 s_and_b64(a: u64, b: u64) -> Tested<u64> { a & b }
    Sop2 14 s_or_b32(a: u32, b: u32) -> Tested<u32> { a | b }
    Sop2 15 s_or_b64(a: u64, b: u64) -> Tested<u64> { a | b }
    Sop2 16 s_xor_b32(a: u32, b: u32) -> Tested<u32> { a ^ b }
    Sop2 17 s_xor_b64(a: u64, b: u64) -> Tested<u64> { a ^ b }
    Sop2 18 s_andn2_b32(a: u32, b: u32) -> Tested<u32> { a & !b }
    Sop2 19 s_andn2_b64(a: u64, b: u64) -> Tested<u64> { a & !b }
    Sop2 20 s_orn2_b32(a: u32, b: u32) -> Tested<u32> { a | !b }
    Sop2 21 s_orn2_b64(a: u64, b: u64) -> Tested<u64> { a | !b }
    Sop2 22 s_nand_b32(a: u32, b: u32) -> Tested<u32> { !(a & b) }
    Sop2 23 s_nand_b64(a: u64, b: u64) -> Tested<u64> { !(a & b) }
    Sop2 24 s_nor_b32(a: u32, b: u32) -> Tested<u32> { !(a | b) }
    Sop2 25 s_nor_b64(a: u64, b: u64) -> Tested<u64> { !(a | b) }
    Sop2 26 s_xnor_b32(a: u32, b: u32) -> Tested<u32> { !(a ^ b) }
    Sop2 27 s_xnor_b64(a: u64, b: u64) -> Tested<u64> { !(a ^ b) }

    Sop1 32 s_and_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| a & exec) }
    Sop1 33 s_or_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| a | exec) }
    Sop1 34 s_xor_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| a ^ exec) }
    Sop1 35 s_andn2_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| a & !exec) }
    Sop1 36 s_orn2_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| a | !exec) }
    Sop1 37 s_nand_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| !(a & exec)) }
    Sop1 38 s_nor_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| !(a | exec)) }
    Sop1 39 s_xnor_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| !(a ^ exec)) }
    Sop1 51 s_andn1_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| !a & exec) }
    Sop1 52 s_orn1_saveexec_b64(a: u64) -> (u64, bool) { save_exec(wave, |exec| !a | exec) }
    Sop1 53 s_andn1_wrexec_b64(a: u64) -> Tested<u64> { save_exec(wave, |exec| !a & exec); wave.exec() }
    Sop1 54 s_andn2_wrexec_b64(a: u64) -> Tested<u64> { save_exec(wave, |exec| a & !exec); wave.exec() }

    Sop2 28 s_lshl_b32(a: u32, b: u32) -> Tested<u32> { a.wrapping_shl(b) }
    Sop2 29 s_lshl_b64(a: u64, b: u32) -> Tested<u64> { a.wrapping_shl(b) }
    Sop2 30 s_lshr_b32(a: u32, b: u32) -> Tested<u32> { a.wrapping_shr(b) }
    Sop2 31 s_lshr_b64(a: u64, b: u32) -> Tested<u64> { a.wrapping_shr(b) }
    Sop2 32 s_ashr_i32(a: i32, b: u32) -> Tested<i32> { a.wrapping_shr(b) }
    Sop2 33 s_ashr_i64(a: i64, b: u32) -> Tested<i64> { a.wrapping_shr(b) }
    Sop2 34 s_bfm_b32(a: u32, b: u32) -> u32 { (!u32::MAX.wrapping_shl(a)).wrapping_shl(b) }
    Sop2 35 s_bfm_b64(a: u32, b: u32) -> u64 { (!u64::MAX.wrapping_shl(a)).wrapping_shl(b) }
    Sop2 37 s_bfe_u32(a: u32, b: u32) -> Tested<u32> { field(a.wrapping_shr(b).into(), b, false) as u32 }
    Sop2 38 s_bfe_i32(a: i32, b: u32) -> Tested<u32> { field(a.wrapping_shr(b) as u64, b, true) as u32 }
    Sop2 39 s_bfe_u64(a: u64, b: u32) -> Tested<u64> { field(a.wrapping_shr(b), b, false) }
    Sop2 40 s_bfe_i64(a: i64, b: u32) -> Tested<u64> { field(a.wrapping_shr(b) as u64, b, true) }
    Sop1 22 s_sext_i32_i8(a: u32) -> i32 { (a as i8).into() }
    Sop1 23 s_sext_i32_i16(a: u32) -> i32 { (a as i16).into() }
    Sop2 50 s_pack_ll_b32_b16(a: u32, b: u32) -> u32 { a & 0xffff | b << 16 }
    Sop2 51 s_pack_lh_b32_b16(a: u32, b: u32) -> u32 { a & 0xffff | b >> 16 << 16 }
    Sop2 52 s_pack_hh_b32_b16(a: u32, b: u32) -> u32 { a >> 16 | b >> 16 << 16 }
    Sop1 24 s_bitset0_b32(a: u32) -> u32 { old(wave, step) as u32 & !1u32.wrapping_shl(a) }
    Sop1 25 s_bitset0_b64(a: u32) -> u64 { old(wave, step) & !1u64.wrapping_shl(a) }
    Sop1 26 s_bitset1_b32(a: u32) -> u32 { old(wave, step) as u32 | 1u32.wrapping_shl(a) }
    Sop1 27 s_bitset1_b64(a: u32) -> u64 { old(wave, step) | 1u64.wrapping_shl(a) }
    Sop1 8 s_brev_b32(a: u32) -> u32 { a.reverse_bits() }
    Sop1 9 s_brev_b64(a: u64) -> u64 { a.reverse_bits() }
    Sop1 6 s_wqm_b32(a: u32) -> Tested<u32> { regroup(a.into(), 4, 4) as u32 }
    Sop1 7 s_wqm_b64(a: u64) -> Tested<u64> { regroup(a, 4, 4) }
    Sop1 40 s_quadmask_b32(a: u32) -> Tested<u32> { regroup(a.into(), 4, 1) as u32 }
    Sop1 41 s_quadmask_b64(a: u64) -> Tested<u64> { regroup(a, 4, 1) }
    Sop1 55 s_bitreplicate_b64_b32(a: u32) -> u64 { regroup(a.into(), 1, 2) }

    Sop1 10 s_bcnt0_i32_b32(a: u32) -> Tested<u32> { a.count_zeros() }
    Sop1 11 s_bcnt0_i32_b64(a: u64) -> Tested<u32> { a.count_zeros() }
    Sop1 12 s_bcnt1_i32_b32(a: u32) -> Tested<u32> { a.count_ones() }
    Sop1 13 s_bcnt1_i32_b64(a: u64) -> Tested<u32> { a.count_ones() }
    Sop1 14 s_ff0_i32_b32(a: u32) -> u32 { found(a.trailing_ones(), 32) }
    Sop1 15 s_ff0_i32_b64(a: u64) -> u32 { found(a.trailing_ones(), 64) }
    Sop1 16 s_ff1_i32_b32(a: u32) -> u32 { found(a.trailing_zeros(), 32) }
    Sop1 17 s_ff1_i32_b64(a: u64) -> u32 { found(a.trailing_zeros(), 64) }
    Sop1 18 s_flbit_i32_b32(a: u32) -> u32 { found(a.leading_zeros(), 32) }
    Sop1 19 s_flbit_i32_b64(a: u64) -> u32 { found(a.leading_zeros(), 64) }
    Sop1 20 s_flbit_i32(a: i32) -> u32 { found((a ^ a >> 31).leading_zeros(), 32) }
    Sop1 21 s_flbit_i32_i64(a: i64) -> u32 { found((a ^ a >> 63).leading_zeros(), 64) }

    Sopc 0 s_cmp_eq_i32(a: i32, b: i32) -> bool { a == b }
    Sopc 1 s_cmp_lg_i32(a: i32, b: i32) -> bool { a != b }
    Sopc 2 s_cmp_gt_i32(a: i32, b: i32) -> bool { a > b }
    Sopc 3 s_cmp_ge_i32(a: i32, b: i32) -> bool { a >= b }
    Sopc 4 s_cmp_lt_i32(a: i32, b: i32) -> bool { a < b }
    Sopc 5 s_cmp_le_i32(a: i32, b: i32) -> bool { a <= b }
    Sopc 6 s_cmp_eq_u32(a: u32, b: u32) -> bool { a == b }
    Sopc 7 s_cmp_lg_u32(a: u32, b: u32) -> bool { a != b }
    Sopc 8 s_cmp_gt_u32(a: u32, b: u32) -> bool { a > b }
    Sopc 9 s_cmp_ge_u32(a: u32, b: u32) -> bool { a >= b }
    Sopc 10 s_cmp_lt_u32(a: u32, b: u32) -> bool { a < b }
    Sopc 11 s_cmp_le_u32(a: u32, b: u32) -> bool { a <= b }
    Sopc 18 s_cmp_eq_u64(a: u64, b: u64) -> bool { a == b }
    Sopc 19 s_cmp_lg_u64(a: u64, b: u64) -> bool { a != b }
    Sopk 2 s_cmpk_eq_i32(a: i32, b: Signed) -> bool { a == b }
    Sopk 3 s_cmpk_lg_i32(a: i32, b: Signed) -> bool { a != b }
    Sopk 4 s_cmpk_gt_i32(a: i32, b: Signed) -> bool { a > b }
    Sopk 5 s_cmpk_ge_i32(a: i32, b: Signed) -> bool { a >= b }
    Sopk 6 s_cmpk_lt_i32(a: i32, b: Signed) -> bool { a < b }
    Sopk 7 s_cmpk_le_i32(a: i32, b: Signed) -> bool { a <= b }
    Sopk 8 s_cmpk_eq_u32(a: u32, b: Unsigned) -> bool { a == b }
    Sopk 9 s_cmpk_lg_u32(a: u32, b: Unsigned) -> bool { a != b }
    Sopk 10 s_cmpk_gt_u32(a: u32, b: Unsigned) -> bool { a > b }
    Sopk 11 s_cmpk_ge_u32(a: u32, b: Unsigned) -> bool { a >= b }
    Sopk 12 s_cmpk_lt_u32(a: u32, b: Unsigned) -> bool { a < b }
    Sopk 13 s_cmpk_le_u32(a: u32, b: Unsigned) -> bool { a <= b }
    Sopc 12 s_bitcmp0_b32(a: u32, b: u32) -> bool { a.wrapping_shr(b) & 1 == 0 }
    Sopc 13 s_bitcmp1_b32(a: u32, b: u32) -> bool { a.wrapping_shr(b) & 1 != 0 }
    Sopc 14 s_bitcmp0_b64(a: u64, b: u32) -> bool { a.wrapping_shr(b) & 1 == 0 }
    Sopc 15 s_bitcmp1_b64(a: u64, b: u32) -> bool { a.wrapping_shr(b) & 1 != 0 }
};

/// What the destination holds now.
fn old(wave: &Wave, step: &Step) -> u64 {
    wave.pair(step.scalar_result)
}

/// The register M0 places after `register`, if there is one.
fn relative(wave: &Wave, register: u8, words: u8) -> Option<u8> {
    let register = u8::try_from(wave.word(M0)).ok()?.checked_add(register)?;
    (register <= NAMED_SCALARS - words).then_some(register)
}

/// Returns what the named destination is left with.
fn move_relative(wave: &mut Wave, step: &Step, words: u8, value: u64) -> u64 {
    if let Some(register) = relative(wave, step.scalar_result, words) {
        wave.write(register, words, value);
    }
    old(wave, step)
}

/// Returns the old EXEC, and whether the new one has a lane.
#[inline(always)]
fn save_exec(wave: &mut Wave, change: impl Fn(u64) -> u64) -> (u64, bool) {
    let old = wave.exec();
    wave.set_pair(EXEC, change(old));
    (old, change(old) != 0)
}

fn shift_and_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let sum = (u64::from(a) << shift) + u64::from(b);
    (sum as u32, sum >> 32 != 0)
}

/// The low bits of `value`. Their count is in the upper half of `control`.
fn field(value: u64, control: u32, signed: bool) -> u64 {
    match 64 - (control >> 16 & 0x7f).min(64) {
        64 => 0,
        spare if signed => ((value << spare) as i64 >> spare) as u64,
        spare => value << spare >> spare,
    }
}

/// Each group of `from` bits becomes `to` bits, which are set if any of those was.
fn regroup(bits: u64, from: u32, to: u32) -> u64 {
    let groups =
        (0..64 / from.max(to)).filter(|group| bits >> (group * from) & ((1 << from) - 1) != 0);
    groups.fold(0, |all, group| all | ((1 << to) - 1) << (group * to))
}

fn found(position: u32, width: u32) -> u32 {
    if position == width { u32::MAX } else { position }
}
