//! The scalar ALU.

use offlane_arch::ScalarOp;

use super::row::{Meaning, scalar};
use super::types::{Exec, ExecLo, SaveExec, Scc, Tested};

pub(super) const ROWS: &[Meaning<ScalarOp>] = scalar! {
    s_mov_b32(a: u32) -> u32 { a }
    s_mov_b64(a: u64) -> u64 { a }
    s_cselect_b32(a: u32, b: u32, scc: Scc) -> u32 { if scc { a } else { b } }
    s_cselect_b64(a: u64, b: u64, scc: Scc) -> u64 { if scc { a } else { b } }

    s_add_u32(a: u32, b: u32) -> (u32, bool) { a.overflowing_add(b) }
    s_sub_u32(a: u32, b: u32) -> (u32, bool) { a.overflowing_sub(b) }
    s_add_i32(a: i32, b: i32) -> (i32, bool) { a.overflowing_add(b) }
    s_sub_i32(a: i32, b: i32) -> (i32, bool) { a.overflowing_sub(b) }
    s_addc_u32(a: u32, b: u32, scc: Scc) -> (u32, bool) { a.carrying_add(b, scc) }
    s_subb_u32(a: u32, b: u32, scc: Scc) -> (u32, bool) { a.borrowing_sub(b, scc) }
    s_lshl1_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 1, b) }
    s_lshl2_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 2, b) }
    s_lshl3_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 3, b) }
    s_lshl4_add_u32(a: u32, b: u32) -> (u32, bool) { shift_and_add(a, 4, b) }
    s_add_nc_u64(a: u64, b: u64) -> u64 { a.wrapping_add(b) }
    s_sub_nc_u64(a: u64, b: u64) -> u64 { a.wrapping_sub(b) }
    s_mul_u64(a: u64, b: u64) -> u64 { a.wrapping_mul(b) }
    s_mul_i32(a: i32, b: i32) -> i32 { a.wrapping_mul(b) }
    s_mul_hi_u32(a: u32, b: u32) -> u32 { a.carrying_mul(b, 0).1 }
    s_mul_hi_i32(a: i32, b: i32) -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 }
    s_abs_i32(a: i32) -> Tested<i32> { a.wrapping_abs() }
    s_absdiff_i32(a: i32, b: i32) -> Tested<i32> { a.wrapping_sub(b).wrapping_abs() }
    s_min_i32(a: i32, b: i32) -> (i32, bool) { (a.min(b), a < b) }
    s_min_u32(a: u32, b: u32) -> (u32, bool) { (a.min(b), a < b) }
    s_max_i32(a: i32, b: i32) -> (i32, bool) { (a.max(b), a > b) }
    s_max_u32(a: u32, b: u32) -> (u32, bool) { (a.max(b), a > b) }

    s_not_b32(a: u32) -> Tested<u32> { !a }
    s_not_b64(a: u64) -> Tested<u64> { !a }
    s_and_b32(a: u32, b: u32) -> Tested<u32> { a & b }
    s_and_b64(a: u64, b: u64) -> Tested<u64> { a & b }
    s_or_b32(a: u32, b: u32) -> Tested<u32> { a | b }
    s_or_b64(a: u64, b: u64) -> Tested<u64> { a | b }
    s_xor_b32(a: u32, b: u32) -> Tested<u32> { a ^ b }
    s_xor_b64(a: u64, b: u64) -> Tested<u64> { a ^ b }
    s_andn2_b32(a: u32, b: u32) -> Tested<u32> { a & !b }
    s_andn2_b64(a: u64, b: u64) -> Tested<u64> { a & !b }
    s_orn2_b32(a: u32, b: u32) -> Tested<u32> { a | !b }
    s_orn2_b64(a: u64, b: u64) -> Tested<u64> { a | !b }
    s_nand_b32(a: u32, b: u32) -> Tested<u32> { !(a & b) }
    s_nand_b64(a: u64, b: u64) -> Tested<u64> { !(a & b) }
    s_nor_b32(a: u32, b: u32) -> Tested<u32> { !(a | b) }
    s_nor_b64(a: u64, b: u64) -> Tested<u64> { !(a | b) }
    s_xnor_b32(a: u32, b: u32) -> Tested<u32> { !(a ^ b) }
    s_xnor_b64(a: u64, b: u64) -> Tested<u64> { !(a ^ b) }

    s_and_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, a & exec) }
    s_or_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, a | exec) }
    s_xor_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, a ^ exec) }
    s_andn2_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, a & !exec) }
    s_orn2_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, a | !exec) }
    s_nand_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, !(a & exec)) }
    s_nor_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, !(a | exec)) }
    s_xnor_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, !(a ^ exec)) }
    s_andn1_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, !a & exec) }
    s_orn1_saveexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (exec, !a | exec) }
    s_andn1_wrexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (!a & exec, !a & exec) }
    s_andn2_wrexec_b64(a: u64, exec: Exec) -> SaveExec<u64> { (a & !exec, a & !exec) }

    s_and_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, a & exec) }
    s_or_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, a | exec) }
    s_xor_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, a ^ exec) }
    s_andn2_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, a & !exec) }
    s_orn2_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, a | !exec) }
    s_nand_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, !(a & exec)) }
    s_nor_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, !(a | exec)) }
    s_xnor_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, !(a ^ exec)) }
    s_andn1_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, !a & exec) }
    s_orn1_saveexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (exec, !a | exec) }
    s_andn1_wrexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (!a & exec, !a & exec) }
    s_andn2_wrexec_b32(a: u32, exec: ExecLo) -> SaveExec<u32> { (a & !exec, a & !exec) }

    s_lshl_b32(a: u32, b: u32) -> Tested<u32> { a.wrapping_shl(b) }
    s_lshl_b64(a: u64, b: u32) -> Tested<u64> { a.wrapping_shl(b) }
    s_lshr_b32(a: u32, b: u32) -> Tested<u32> { a.wrapping_shr(b) }
    s_lshr_b64(a: u64, b: u32) -> Tested<u64> { a.wrapping_shr(b) }
    s_ashr_i32(a: i32, b: u32) -> Tested<i32> { a.wrapping_shr(b) }
    s_ashr_i64(a: i64, b: u32) -> Tested<i64> { a.wrapping_shr(b) }
    s_bfm_b32(a: u32, b: u32) -> u32 { (!u32::MAX.wrapping_shl(a)).wrapping_shl(b) }
    s_bfm_b64(a: u32, b: u32) -> u64 { (!u64::MAX.wrapping_shl(a)).wrapping_shl(b) }
    s_bfe_u32(a: u32, b: u32) -> Tested<u32> { field(a.wrapping_shr(b).into(), b, false) as u32 }
    s_bfe_i32(a: i32, b: u32) -> Tested<u32> { field(a.wrapping_shr(b) as u64, b, true) as u32 }
    s_bfe_u64(a: u64, b: u32) -> Tested<u64> { field(a.wrapping_shr(b), b, false) }
    s_bfe_i64(a: i64, b: u32) -> Tested<u64> { field(a.wrapping_shr(b) as u64, b, true) }
    s_sext_i32_i8(a: u32) -> i32 { (a as i8).into() }
    s_sext_i32_i16(a: u32) -> i32 { (a as i16).into() }
    s_pack_ll_b32_b16(a: u32, b: u32) -> u32 { a & 0xffff | b << 16 }
    s_pack_lh_b32_b16(a: u32, b: u32) -> u32 { a & 0xffff | b >> 16 << 16 }
    s_pack_hl_b32_b16(a: u32, b: u32) -> u32 { a >> 16 | b << 16 }
    s_pack_hh_b32_b16(a: u32, b: u32) -> u32 { a >> 16 | b >> 16 << 16 }
    s_bitset0_b32(a: u32, old: u32) -> u32 { old & !1u32.wrapping_shl(a) }
    s_bitset0_b64(a: u32, old: u64) -> u64 { old & !1u64.wrapping_shl(a) }
    s_bitset1_b32(a: u32, old: u32) -> u32 { old | 1u32.wrapping_shl(a) }
    s_bitset1_b64(a: u32, old: u64) -> u64 { old | 1u64.wrapping_shl(a) }
    s_brev_b32(a: u32) -> u32 { a.reverse_bits() }
    s_brev_b64(a: u64) -> u64 { a.reverse_bits() }
    s_wqm_b32(a: u32) -> Tested<u32> { regroup(a.into(), 4, 4) as u32 }
    s_wqm_b64(a: u64) -> Tested<u64> { regroup(a, 4, 4) }
    s_quadmask_b32(a: u32) -> Tested<u32> { regroup(a.into(), 4, 1) as u32 }
    s_quadmask_b64(a: u64) -> Tested<u64> { regroup(a, 4, 1) }
    s_bitreplicate_b64_b32(a: u32) -> u64 { regroup(a.into(), 1, 2) }

    s_bcnt0_i32_b32(a: u32) -> Tested<u32> { a.count_zeros() }
    s_bcnt0_i32_b64(a: u64) -> Tested<u32> { a.count_zeros() }
    s_bcnt1_i32_b32(a: u32) -> Tested<u32> { a.count_ones() }
    s_bcnt1_i32_b64(a: u64) -> Tested<u32> { a.count_ones() }
    s_ff0_i32_b32(a: u32) -> u32 { found(a.trailing_ones(), 32) }
    s_ff0_i32_b64(a: u64) -> u32 { found(a.trailing_ones(), 64) }
    s_ff1_i32_b32(a: u32) -> u32 { found(a.trailing_zeros(), 32) }
    s_ff1_i32_b64(a: u64) -> u32 { found(a.trailing_zeros(), 64) }
    s_flbit_i32_b32(a: u32) -> u32 { found(a.leading_zeros(), 32) }
    s_flbit_i32_b64(a: u64) -> u32 { found(a.leading_zeros(), 64) }
    s_flbit_i32(a: i32) -> u32 { found((a ^ a >> 31).leading_zeros(), 32) }
    s_flbit_i32_i64(a: i64) -> u32 { found((a ^ a >> 63).leading_zeros(), 64) }

    s_cmp_eq_i32(a: i32, b: i32) -> bool { a == b }
    s_cmp_lg_i32(a: i32, b: i32) -> bool { a != b }
    s_cmp_gt_i32(a: i32, b: i32) -> bool { a > b }
    s_cmp_ge_i32(a: i32, b: i32) -> bool { a >= b }
    s_cmp_lt_i32(a: i32, b: i32) -> bool { a < b }
    s_cmp_le_i32(a: i32, b: i32) -> bool { a <= b }
    s_cmp_eq_u32(a: u32, b: u32) -> bool { a == b }
    s_cmp_lg_u32(a: u32, b: u32) -> bool { a != b }
    s_cmp_gt_u32(a: u32, b: u32) -> bool { a > b }
    s_cmp_ge_u32(a: u32, b: u32) -> bool { a >= b }
    s_cmp_lt_u32(a: u32, b: u32) -> bool { a < b }
    s_cmp_le_u32(a: u32, b: u32) -> bool { a <= b }
    s_cmp_eq_u64(a: u64, b: u64) -> bool { a == b }
    s_cmp_lg_u64(a: u64, b: u64) -> bool { a != b }
    s_bitcmp0_b32(a: u32, b: u32) -> bool { a.wrapping_shr(b) & 1 == 0 }
    s_bitcmp1_b32(a: u32, b: u32) -> bool { a.wrapping_shr(b) & 1 != 0 }
    s_bitcmp0_b64(a: u64, b: u32) -> bool { a.wrapping_shr(b) & 1 == 0 }
    s_bitcmp1_b64(a: u64, b: u32) -> bool { a.wrapping_shr(b) & 1 != 0 }
};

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
