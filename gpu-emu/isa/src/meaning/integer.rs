//! Vector arithmetic on integers and bits.

use offlane_arch::VectorOp;

use super::narrow::next_seed;
use super::row::{Meaning, vector};
use super::types::{
    Borrow, Carry, Chosen, Float, I16, I24, I32, LaneId, U16, U24, U32, Uniform, Wide, i24, u24,
};
use crate::lanes::each_lane;
use crate::step::{Handler, handler};

pub(super) const ROWS: &[Meaning<VectorOp>] = vector! {
    v_mov_b32(a: u32) -> u32 { a }
    v_mov_b64(a: Wide) -> Wide { a }
    v_pk_mov_b32(a: Chosen, b: Chosen) -> Wide { [a, b] }
    v_cndmask_b32(a: Float<u32>, b: Float<u32>, second: bool) -> u32 {
        if second { b } else { a }
    }

    v_mov_b16(a: u16) -> u16 { a }
    v_cndmask_b16(a: Float<u16>, b: Float<u16>, second: bool) -> u16 { if second { b } else { a } }

    v_add_u32(a: U32, b: U32) -> U32 { a + b }
    v_sub_u32(a: U32, b: U32) -> U32 { a - b }
    v_subrev_u32(a: U32, b: U32) -> U32 { b - a }
    v_add_i32(a: I32, b: I32) -> I32 { a + b }
    v_sub_i32(a: I32, b: I32) -> I32 { a - b }
    v_add_co_u32(a: u32, b: u32) -> Carry<u32> { add(a, b, false) }
    v_sub_co_u32(a: u32, b: u32) -> Borrow { subtract(a, b, false) }
    v_subrev_co_u32(a: u32, b: u32) -> Borrow { subtract(b, a, false) }
    v_addc_co_u32(a: u32, b: u32, carry: bool) -> Carry<u32> { add(a, b, carry) }
    v_subb_co_u32(a: u32, b: u32, borrow: bool) -> Borrow { subtract(a, b, borrow) }
    v_subbrev_co_u32(a: u32, b: u32, borrow: bool) -> Borrow { subtract(b, a, borrow) }
    v_add3_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_add(b).wrapping_add(c) }
    v_xad_u32(a: u32, b: u32, c: u32) -> u32 { (a ^ b).wrapping_add(c) }
    v_lshl_add_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_shl(b).wrapping_add(c) }
    v_lshl_add_u64(a: u64, b: u32, c: u64) -> u64 { (a << (b & 7)).wrapping_add(c) }
    v_add_lshl_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_add(b).wrapping_shl(c) }

    v_mul_lo_u32(a: u32, b: u32) -> u32 { a.wrapping_mul(b) }
    v_mul_hi_u32(a: u32, b: u32) -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 }
    v_mul_hi_i32(a: I32, b: I32) -> i32 { ((a * b) >> 32) as i32 }
    v_mul_i32_i24(a: I24, b: I24) -> I32 { a * b }
    v_mul_u32_u24(a: U24, b: U24) -> U32 { a * b }
    v_mul_hi_i32_i24(a: i24, b: i24) -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 }
    v_mul_hi_u32_u24(a: u24, b: u24) -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 }
    v_mad_i32_i24(a: I24, b: I24, c: I32) -> I32 { a * b + c }
    v_mad_u32_u24(a: U24, b: U24, c: U32) -> U32 { a * b + c }
    v_mad_u32_u16(a: U16, b: U16, c: U32) -> U32 { a * b + c }
    v_mad_i32_i16(a: I16, b: I16, c: I32) -> I32 { a * b + c }
    v_mad_u64_u32(a: u32, b: u32, c: u64) -> Carry<u64> {
        let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
        (sum, sum < c)
    }
    v_mad_i64_i32(a: I32, b: I32, c: i64) -> Carry<i64> {
        let sum = (a * b).wrapping_add(c);
        (sum, (a * b) & c | ((a * b) ^ c) & sum < 0)
    }

    v_min_i32(a: i32, b: i32) -> i32 { a.min(b) }
    v_max_i32(a: i32, b: i32) -> i32 { a.max(b) }
    v_min_u32(a: u32, b: u32) -> u32 { a.min(b) }
    v_max_u32(a: u32, b: u32) -> u32 { a.max(b) }
    v_min3_i32(a: i32, b: i32, c: i32) -> i32 { a.min(b).min(c) }
    v_min3_u32(a: u32, b: u32, c: u32) -> u32 { a.min(b).min(c) }
    v_max3_i32(a: i32, b: i32, c: i32) -> i32 { a.max(b).max(c) }
    v_max3_u32(a: u32, b: u32, c: u32) -> u32 { a.max(b).max(c) }
    v_maxmin_i32(a: i32, b: i32, c: i32) -> i32 { a.max(b).min(c) }
    v_maxmin_u32(a: u32, b: u32, c: u32) -> u32 { a.max(b).min(c) }
    v_minmax_i32(a: i32, b: i32, c: i32) -> i32 { a.min(b).max(c) }
    v_minmax_u32(a: u32, b: u32, c: u32) -> u32 { a.min(b).max(c) }
    v_med3_i32(a: i32, b: i32, c: i32) -> i32 { median(a, b, c) }
    v_med3_u32(a: u32, b: u32, c: u32) -> u32 { median(a, b, c) }

    v_not_b32(a: u32) -> u32 { !a }
    v_and_b32(a: u32, b: u32) -> u32 { a & b }
    v_or_b32(a: u32, b: u32) -> u32 { a | b }
    v_xor_b32(a: u32, b: u32) -> u32 { a ^ b }
    v_xnor_b32(a: u32, b: u32) -> u32 { !(a ^ b) }
    v_xor3_b32(a: u32, b: u32, c: u32) -> u32 { a ^ b ^ c }
    v_not_b16(a: u16) -> u16 { !a }
    v_and_b16(a: u16, b: u16) -> u16 { a & b }
    v_or_b16(a: u16, b: u16) -> u16 { a | b }
    v_xor_b16(a: u16, b: u16) -> u16 { a ^ b }
    v_and_or_b32(a: u32, b: u32, c: u32) -> u32 { a & b | c }
    v_or3_b32(a: u32, b: u32, c: u32) -> u32 { a | b | c }
    v_bitop3_b16(a: u16, b: u16, c: u16, [table, _]: Uniform) -> u16 { look_up(table, a.into(), b.into(), c.into()) as u16 }
    v_bitop3_b32(a: u32, b: u32, c: u32, [table, _]: Uniform) -> u32 { look_up(table, a, b, c) }
    v_prng_b32(a: u32) -> u32 { next_seed(a) }
    v_bfi_b32(a: u32, b: u32, c: u32) -> u32 { a & b | !a & c }
    v_lshlrev_b32(a: u32, b: u32) -> u32 { b.wrapping_shl(a) }
    v_lshrrev_b32(a: u32, b: u32) -> u32 { b.wrapping_shr(a) }
    v_ashrrev_i32(a: u32, b: i32) -> i32 { b.wrapping_shr(a) }
    v_lshlrev_b64(a: u32, b: u64) -> u64 { b.wrapping_shl(a) }
    v_lshrrev_b64(a: u32, b: u64) -> u64 { b.wrapping_shr(a) }
    v_ashrrev_i64(a: u32, b: i64) -> i64 { b.wrapping_shr(a) }
    v_lshl_or_b32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_shl(b) | c }
    v_alignbit_b32(a: u32, b: u32, c: u32) -> u32 { funnel(a, b, c) }
    v_alignbyte_b32(a: u32, b: u32, c: u32) -> u32 { funnel(a, b, c << 3) }
    v_bfm_b32(a: u32, b: u32) -> u32 { ones(a).wrapping_shl(b) }
    v_bfe_u32(a: u32, b: u32, c: u32) -> u32 { a.wrapping_shr(b) & ones(c) }
    v_bfe_i32(a: i32, b: u32, c: u32) -> i32 {
        let spare = c.wrapping_neg();
        if c & 31 == 0 { 0 } else { a.wrapping_shr(b).wrapping_shl(spare).wrapping_shr(spare) }
    }
    v_perm_b32(a: u32, b: u32, c: u32) -> u32 { bytewise(|shift| pick(a, b, c >> shift & 0xff)) }
    v_bfrev_b32(a: u32) -> u32 { a.reverse_bits() }
    v_ffbh_u32(a: u32) -> u32 { if a == 0 { u32::MAX } else { a.leading_zeros() } }
    v_ffbl_b32(a: u32) -> u32 { if a == 0 { u32::MAX } else { a.trailing_zeros() } }
    v_ffbh_i32(a: i32) -> u32 { if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() } }
    v_bcnt_u32_b32(a: u32, b: u32) -> u32 { a.count_ones().wrapping_add(b) }
    v_mbcnt_lo_u32_b32(a: u32, b: u32, lane: LaneId) -> u32 {
        (if lane < 32 { a & ones(lane) } else { a }).count_ones().wrapping_add(b)
    }
    v_mbcnt_hi_u32_b32(a: u32, b: u32, lane: LaneId) -> u32 {
        (if lane < 32 { 0 } else { a & ones(lane) }).count_ones().wrapping_add(b)
    }

    v_add_u16(a: U16, b: U16) -> U16 { a + b }
    v_sub_u16(a: U16, b: U16) -> U16 { a - b }
    v_subrev_u16(a: U16, b: U16) -> U16 { b - a }
    v_add_i16(a: I16, b: I16) -> I16 { a + b }
    v_sub_i16(a: I16, b: I16) -> I16 { a - b }
    v_mul_lo_u16(a: u16, b: u16) -> u16 { a.wrapping_mul(b) }
    v_mad_u16(a: U16, b: U16, c: U16) -> U16 { a * b + c }
    v_mad_i16(a: I16, b: I16, c: I16) -> I16 { a * b + c }
    v_lshlrev_b16(a: u16, b: u16) -> u16 { b << (a & 15) }
    v_lshrrev_b16(a: u16, b: u16) -> u16 { b >> (a & 15) }
    v_ashrrev_i16(a: u16, b: i16) -> i16 { b >> (a & 15) }
    v_max_u16(a: u16, b: u16) -> u16 { a.max(b) }
    v_max_i16(a: i16, b: i16) -> i16 { a.max(b) }
    v_min_u16(a: u16, b: u16) -> u16 { a.min(b) }
    v_min_i16(a: i16, b: i16) -> i16 { a.min(b) }
    v_min3_i16(a: i16, b: i16, c: i16) -> i16 { a.min(b).min(c) }
    v_min3_u16(a: u16, b: u16, c: u16) -> u16 { a.min(b).min(c) }
    v_max3_i16(a: i16, b: i16, c: i16) -> i16 { a.max(b).max(c) }
    v_max3_u16(a: u16, b: u16, c: u16) -> u16 { a.max(b).max(c) }
    v_med3_i16(a: i16, b: i16, c: i16) -> i16 { median(a, b, c) }
    v_med3_u16(a: u16, b: u16, c: u16) -> u16 { median(a, b, c) }

    v_lerp_u8(a: u32, b: u32, c: u32) -> u32 {
        bytewise(|shift| ((a >> shift & 0xff) + (b >> shift & 0xff) + (c >> shift & 1)) >> 1)
    }
    v_sad_u8(a: u32, b: u32, c: U32) -> U32 { i64::from(distance(a, b, false)) + c }
    v_sad_hi_u8(a: u32, b: u32, c: U32) -> U32 { i64::from(distance(a, b, false) << 16) + c }
    v_msad_u8(a: u32, b: u32, c: U32) -> U32 { i64::from(distance(a, b, true)) + c }
    v_sad_u16(a: u32, b: u32, c: U32) -> U32 {
        i64::from((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16)) + c
    }
    v_sad_u32(a: u32, b: u32, c: U32) -> U32 { i64::from(a.abs_diff(b)) + c }
    v_qsad_pk_u16_u8(a: u64, b: u32, c: u64) -> u64 [BY_LANE] {
        distances(a, b, c, false)
    }
    v_mqsad_pk_u16_u8(a: u64, b: u32, c: u64) -> u64 [BY_LANE] {
        distances(a, b, c, true)
    }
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

/// A mask of `count` low bits. Here and in `funnel`, only the low five bits of `count` are used.
#[inline(always)]
fn ones(count: u32) -> u32 {
    !u32::MAX.wrapping_shl(count)
}

#[inline(always)]
fn funnel(high: u32, low: u32, count: u32) -> u32 {
    (high << 1).wrapping_shl(!count) | low.wrapping_shr(count)
}

/// Builds a word from four bytes. `byte` is called with each byte's bit position.
#[inline(always)]
fn bytewise(byte: impl Fn(u32) -> u32) -> u32 {
    byte(0) | byte(8) << 8 | byte(16) << 16 | byte(24) << 24
}

/// The byte that a selector of `v_perm_b32` picks: one of the eight bytes, the sign of one of the
/// four 16-bit halves, zero, or all ones.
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

/// `v_mqsad_u32_u8`, whose operands are too wide for the table above.
pub(super) const WIDE_DISTANCES: Handler = handler!(|cpu, wave, step, _| {
    let ([bytes, reference, sums], exec) = (step.src, wave.exec());
    let (table, spares) = wave.vectors.split::<4>();
    for (index, spare) in spares.into_iter().enumerate() {
        for lane in each_lane(exec) {
            let bytes = funnel(table[bytes.word(1)][lane], table[bytes][lane], 8 * index as u32);
            let (more, sum) =
                (distance(bytes, table[reference][lane], true), table[sums.word(index)][lane]);
            spare[lane] =
                if step.saturate { sum.saturating_add(more) } else { sum.wrapping_add(more) };
        }
    }
    wave.vectors.commit(cpu, step.dst, 4, exec);
    Ok(())
});

/// Applies a truth table. Each bit of the result is the bit of `table` whose index is formed by the
/// corresponding bits of `a`, `b` and `c`.
#[inline(always)]
fn look_up(table: u32, a: u32, b: u32, c: u32) -> u32 {
    let select = |by: u32, clear: u32, set: u32| clear ^ (clear ^ set) & by;
    let entry = |index: u32| (table >> index & 1).wrapping_neg();
    let by_c = |first: u32| select(c, entry(first), entry(first + 1));
    select(a, select(b, by_c(0), by_c(2)), select(b, by_c(4), by_c(6)))
}
