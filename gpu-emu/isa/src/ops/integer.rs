//! Vector arithmetic on integers and bits.

use super::{translated, vector};
use crate::cpu::handler;
use crate::instruction::Instruction;
use crate::lane::{Borrow, Carry, Float, I16, I24, I32, LaneId, Quad, U16, U24, U32, i24, u24};
use crate::opcode::Opcode;
use crate::registers::each_lane;
use crate::translate::Builder;

pub(super) const ROWS: &[Opcode] = vector! {
    Vop1 1 v_mov_b32(a: u32) -> u32 [COPIES] { a }
    Vop2 0 v_cndmask_b32(a: Float<u32>, b: Float<u32>, second: bool) -> u32 [KEEPS_DENORMALS] {
        if second { b } else { a }
    }

    Vop2 52 v_add_u32(a: U32, b: U32) -> U32 { a + b }
    Vop2 53 v_sub_u32(a: U32, b: U32) -> U32 { a - b }
    Vop2 54 v_subrev_u32(a: U32, b: U32) -> U32 { b - a }
    Vop3 668 v_add_i32(a: I32, b: I32) -> I32 { a + b }
    Vop3 669 v_sub_i32(a: I32, b: I32) -> I32 { a - b }
    Vop2 25 v_add_co_u32(a: u32, b: u32) -> Carry<u32> { add(a, b, false) }
    Vop2 26 v_sub_co_u32(a: u32, b: u32) -> Borrow { subtract(a, b, false) }
    Vop2 27 v_subrev_co_u32(a: u32, b: u32) -> Borrow { subtract(b, a, false) }
    Vop2 28 v_addc_co_u32(a: u32, b: u32, carry: bool) -> Carry<u32> { add(a, b, carry) }
    Vop2 29 v_subb_co_u32(a: u32, b: u32, borrow: bool) -> Borrow { subtract(a, b, borrow) }
    Vop2 30 v_subbrev_co_u32(a: u32, b: u32, borrow: bool) -> Borrow { subtract(b, a, borrow) }
    Vop3 511 v_add3_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_add(b).wrapping_add(c) }
    Vop3 499 v_xad_u32(a: u32, b: u32, c: u32) -> u32 { (a ^ b).wrapping_add(c) }
    Vop3 509 v_lshl_add_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_shl(b).wrapping_add(c) }
    Vop3 510 v_add_lshl_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_add(b).wrapping_shl(c) }

    Vop3 645 v_mul_lo_u32(a: u32, b: u32) -> u32 { a.wrapping_mul(b) }
    Vop3 646 v_mul_hi_u32(a: u32, b: u32) -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 }
    Vop3 647 v_mul_hi_i32(a: I32, b: I32) -> i32 { ((a * b) >> 32) as i32 }
    Vop2 6 v_mul_i32_i24(a: I24, b: I24) -> I32 { a * b }
    Vop2 8 v_mul_u32_u24(a: U24, b: U24) -> U32 { a * b }
    Vop2 7 v_mul_hi_i32_i24(a: i24, b: i24) -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 }
    Vop2 9 v_mul_hi_u32_u24(a: u24, b: u24) -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 }
    Vop3 450 v_mad_i32_i24(a: I24, b: I24, c: I32) -> I32 { a * b + c }
    Vop3 451 v_mad_u32_u24(a: U24, b: U24, c: U32) -> U32 { a * b + c }
    Vop3 497 v_mad_u32_u16(a: U16, b: U16, c: U32) -> U32 [SELECTS] { a * b + c }
    Vop3 498 v_mad_i32_i16(a: I16, b: I16, c: I32) -> I32 [SELECTS] { a * b + c }
    Vop3 488 v_mad_u64_u32(a: u32, b: u32, c: u64) -> Carry<u64> {
        let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
        (sum, sum < c)
    }
    Vop3 489 v_mad_i64_i32(a: I32, b: I32, c: i64) -> Carry<i64> {
        let sum = (a * b).wrapping_add(c);
        (sum, (a * b) & c | ((a * b) ^ c) & sum < 0)
    }

    Vop2 12 v_min_i32(a: i32, b: i32) -> i32 { a.min(b) }
    Vop2 13 v_max_i32(a: i32, b: i32) -> i32 { a.max(b) }
    Vop2 14 v_min_u32(a: u32, b: u32) -> u32 { a.min(b) }
    Vop2 15 v_max_u32(a: u32, b: u32) -> u32 { a.max(b) }
    Vop3 465 v_min3_i32(a: i32, b: i32, c: i32) -> i32 { a.min(b).min(c) }
    Vop3 466 v_min3_u32(a: u32, b: u32, c: u32) -> u32 { a.min(b).min(c) }
    Vop3 468 v_max3_i32(a: i32, b: i32, c: i32) -> i32 { a.max(b).max(c) }
    Vop3 469 v_max3_u32(a: u32, b: u32, c: u32) -> u32 { a.max(b).max(c) }
    Vop3 471 v_med3_i32(a: i32, b: i32, c: i32) -> i32 { median(a, b, c) }
    Vop3 472 v_med3_u32(a: u32, b: u32, c: u32) -> u32 { median(a, b, c) }

    Vop1 43 v_not_b32(a: u32) -> u32 { !a }
    Vop2 19 v_and_b32(a: u32, b: u32) -> u32 { a & b }
    Vop2 20 v_or_b32(a: u32, b: u32) -> u32 { a | b }
    Vop2 21 v_xor_b32(a: u32, b: u32) -> u32 { a ^ b }
    Vop2 61 v_xnor_b32(a: u32, b: u32) -> u32 [GFX906_ONLY] { !(a ^ b) }
    Vop3 513 v_and_or_b32(a: u32, b: u32, c: u32) -> u32 { a & b | c }
    Vop3 514 v_or3_b32(a: u32, b: u32, c: u32) -> u32 { a | b | c }
    Vop3 458 v_bfi_b32(a: u32, b: u32, c: u32) -> u32 { a & b | !a & c }
    Vop2 18 v_lshlrev_b32(a: u32, b: u32) -> u32 { b.wrapping_shl(a) }
    Vop2 16 v_lshrrev_b32(a: u32, b: u32) -> u32 { b.wrapping_shr(a) }
    Vop2 17 v_ashrrev_i32(a: u32, b: i32) -> i32 { b.wrapping_shr(a) }
    Vop3 655 v_lshlrev_b64(a: u32, b: u64) -> u64 { b.wrapping_shl(a) }
    Vop3 656 v_lshrrev_b64(a: u32, b: u64) -> u64 { b.wrapping_shr(a) }
    Vop3 657 v_ashrrev_i64(a: u32, b: i64) -> i64 { b.wrapping_shr(a) }
    Vop3 512 v_lshl_or_b32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_shl(b) | c }
    Vop3 462 v_alignbit_b32(a: u32, b: u32, c: u32) -> u32 { funnel(a, b, c) }
    Vop3 463 v_alignbyte_b32(a: u32, b: u32, c: u32) -> u32 { funnel(a, b, c << 3) }
    Vop3 659 v_bfm_b32(a: u32, b: u32) -> u32 { ones(a).wrapping_shl(b) }
    Vop3 456 v_bfe_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_shr(b) & ones(c) }
    Vop3 457 v_bfe_i32(a: i32, b: u32, c: u32) -> i32 {
        let spare = c.wrapping_neg();
        if c & 31 == 0 { 0 } else { a.wrapping_shr(b).wrapping_shl(spare).wrapping_shr(spare) }
    }
    Vop3 493 v_perm_b32(a: u32, b: u32, c: u32) -> u32 { bytewise(|shift| pick(a, b, c >> shift & 0xff)) }
    Vop1 44 v_bfrev_b32(a: u32) -> u32 { a.reverse_bits() }
    Vop1 45 v_ffbh_u32(a: u32) -> u32 { if a == 0 { u32::MAX } else { a.leading_zeros() } }
    Vop1 46 v_ffbl_b32(a: u32) -> u32 { if a == 0 { u32::MAX } else { a.trailing_zeros() } }
    Vop1 47 v_ffbh_i32(a: i32) -> u32 { if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() } }
    Vop3 651 v_bcnt_u32_b32(a: u32, b: u32) -> u32 { a.count_ones().wrapping_add(b) }
    Vop3 652 v_mbcnt_lo_u32_b32(a: u32, b: u32, lane: LaneId) -> u32 {
        (if lane < 32 { a & ones(lane) } else { a }).count_ones().wrapping_add(b)
    }
    Vop3 653 v_mbcnt_hi_u32_b32(a: u32, b: u32, lane: LaneId) -> u32 {
        (if lane < 32 { 0 } else { a & ones(lane) }).count_ones().wrapping_add(b)
    }

    Vop2 38 v_add_u16(a: U16, b: U16) -> U16 { a + b }
    Vop2 39 v_sub_u16(a: U16, b: U16) -> U16 { a - b }
    Vop2 40 v_subrev_u16(a: U16, b: U16) -> U16 { b - a }
    Vop3 670 v_add_i16(a: I16, b: I16) -> I16 [SELECTS] { a + b }
    Vop3 671 v_sub_i16(a: I16, b: I16) -> I16 [SELECTS] { a - b }
    Vop2 41 v_mul_lo_u16(a: u16, b: u16) -> u16 [WRAPS] { a.wrapping_mul(b) }
    Vop3 516 v_mad_u16(a: U16, b: U16, c: U16) -> U16 [SELECTS] { a * b + c }
    Vop3 517 v_mad_i16(a: I16, b: I16, c: I16) -> I16 [SELECTS] { a * b + c }
    Vop3 491 v_mad_legacy_u16(a: U16, b: U16, c: U16) -> U16 { a * b + c }
    Vop3 492 v_mad_legacy_i16(a: I16, b: I16, c: I16) -> I16 { a * b + c }
    Vop2 42 v_lshlrev_b16(a: u16, b: u16) -> u16 { b << (a & 15) }
    Vop2 43 v_lshrrev_b16(a: u16, b: u16) -> u16 { b >> (a & 15) }
    Vop2 44 v_ashrrev_i16(a: u16, b: i16) -> i16 { b >> (a & 15) }
    Vop2 47 v_max_u16(a: u16, b: u16) -> u16 { a.max(b) }
    Vop2 48 v_max_i16(a: i16, b: i16) -> i16 { a.max(b) }
    Vop2 49 v_min_u16(a: u16, b: u16) -> u16 { a.min(b) }
    Vop2 50 v_min_i16(a: i16, b: i16) -> i16 { a.min(b) }
    Vop3 501 v_min3_i16(a: i16, b: i16, c: i16) -> i16 [SELECTS] { a.min(b).min(c) }
    Vop3 502 v_min3_u16(a: u16, b: u16, c: u16) -> u16 [SELECTS] { a.min(b).min(c) }
    Vop3 504 v_max3_i16(a: i16, b: i16, c: i16) -> i16 [SELECTS] { a.max(b).max(c) }
    Vop3 505 v_max3_u16(a: u16, b: u16, c: u16) -> u16 [SELECTS] { a.max(b).max(c) }
    Vop3 507 v_med3_i16(a: i16, b: i16, c: i16) -> i16 [SELECTS] { median(a, b, c) }
    Vop3 508 v_med3_u16(a: u16, b: u16, c: u16) -> u16 [SELECTS] { median(a, b, c) }

    Vop3 461 v_lerp_u8(a: u32, b: u32, c: u32) -> u32 {
        bytewise(|shift| ((a >> shift & 0xff) + (b >> shift & 0xff) + (c >> shift & 1)) >> 1)
    }
    Vop3 473 v_sad_u8(a: u32, b: u32, c: U32) -> U32 { i64::from(distance(a, b, false)) + c }
    Vop3 474 v_sad_hi_u8(a: u32, b: u32, c: U32) -> U32 { i64::from(distance(a, b, false) << 16) + c }
    Vop3 484 v_msad_u8(a: u32, b: u32, c: U32) -> U32 { i64::from(distance(a, b, true)) + c }
    Vop3 475 v_sad_u16(a: u32, b: u32, c: U32) -> U32 {
        i64::from((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)) + c
    }
    Vop3 476 v_sad_u32(a: u32, b: u32, c: U32) -> U32 { i64::from(a.abs_diff(b)) + c }
    Vop3 485 v_qsad_pk_u16_u8(a: u64, b: u32, c: u64) -> u64 [BY_LANE TAKES_CLAMP WRAPS] {
        distances(a, b, c, false)
    }
    Vop3 486 v_mqsad_pk_u16_u8(a: u64, b: u32, c: u64) -> u64 [BY_LANE TAKES_CLAMP WRAPS] {
        distances(a, b, c, true)
    }
};

pub(super) const TRANSLATED: &[Opcode] = translated! {
    Vop1 0 v_nop() = Builder::nothing;
    Vop1 53 v_clrexcp() = Builder::nothing;
    Vop3 487 v_mqsad_u32_u8(u64, u32, Quad) -> Quad [TAKES_CLAMP] = wide_distances;
};

#[inline(always)]
fn add(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b);
    (sum.wrapping_add(carry.into()), (sum < a) | carry & (sum == u32::MAX))
}

#[inline(always)]
fn subtract(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | borrow & (a == b))
}

#[inline(always)]
fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

/// Only five bits of a count are read, here and below.
#[inline(always)]
fn ones(count: u32) -> u32 {
    !u32::MAX.wrapping_shl(count)
}

#[inline(always)]
fn funnel(high: u32, low: u32, count: u32) -> u32 {
    (high << 1).wrapping_shl(!count) | low.wrapping_shr(count)
}

/// A word from the byte for each shift.
#[inline(always)]
fn bytewise(byte: impl Fn(u32) -> u32) -> u32 {
    byte(0) | byte(8) << 8 | byte(16) << 16 | byte(24) << 24
}

/// One of eight bytes, the sign of one of four halves, zero, or all ones.
#[inline(always)]
fn pick(high: u32, low: u32, selector: u32) -> u32 {
    let byte = if selector & 4 == 0 { low } else { high }.wrapping_shr(selector << 3);
    let half = if selector & 2 == 0 { low } else { high }.wrapping_shl(!selector << 4);
    let filler = if selector < 12 { (half as i32) < 0 } else { selector > 12 };
    0xff & if selector < 8 { byte } else { u32::from(filler).wrapping_neg() }
}

/// The sum of the bytes' differences. With `masked`, a zero in `reference` matches anything.
#[inline(always)]
fn distance(bytes: u32, reference: u32, masked: bool) -> u32 {
    let at = |shift: u32| {
        let (a, b) = (bytes >> shift & 0xff, reference >> shift & 0xff);
        if masked & (b == 0) { 0 } else { a.abs_diff(b) }
    };
    at(0) + at(8) + at(16) + at(24)
}

/// The distance at each of four alignments, added to four 16-bit sums.
fn distances(bytes: u64, reference: u32, sums: u64, masked: bool) -> u64 {
    (0..4).fold(0, |all, index| {
        let distance = distance((bytes >> (8 * index)) as u32, reference, masked) as u16;
        all | u64::from(distance.wrapping_add((sums >> (16 * index)) as u16)) << (16 * index)
    })
}

fn wide_distances(builder: &mut Builder, instruction: &Instruction) {
    let handler = handler!(|cpu, wave, step, _| {
        let ([bytes, reference, sums], exec) = (step.sources, wave.exec());
        let (table, spares) = wave.vectors.split();
        for (index, spare) in spares.into_iter().enumerate() {
            for lane in each_lane(exec) {
                let bytes =
                    funnel(table[bytes.word(1)][lane], table[bytes][lane], 8 * index as u32);
                let (more, sum) =
                    (distance(bytes, table[reference][lane], true), table[sums.word(index)][lane]);
                spare[lane] =
                    if step.saturate { sum.saturating_add(more) } else { sum.wrapping_add(more) };
            }
        }
        wave.vectors.commit(cpu, step.result, 4, exec);
        Ok(())
    });
    let sources = [0, 1, 2].map(|index| builder.vector(instruction.sources[index]));
    let sums = builder.compute(handler, 4, &sources);
    builder.last().saturate = instruction.clamp;
    builder.deliver(sums, instruction.result);
}
