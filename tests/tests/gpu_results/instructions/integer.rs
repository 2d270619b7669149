//! What the vector unit's integer instructions mean.

use super::row::Trait::{Packed, Saturates, Unmodified, Wraps};
use super::row::{Lane, Rows, Value};
use crate::number::Kind::{self, Signed, Unsigned};

pub(super) fn rows() -> Rows {
    let mut rows = Rows::default();
    for family in [sums, products, choices, bits, fields, differences] {
        family(&mut rows);
    }
    rows
}

/// Element `index` of a register that holds several of one kind.
pub(super) fn element(kind: Kind, register: i128, index: u32) -> i128 {
    kind.wrap(register >> (kind.bits() * index))
}

/// The position of the first set bit, counted from the top of `bits`, or -1.
pub(super) fn first_from_top(value: i128, bits: u32) -> i128 {
    (0..bits).find(|at| value >> (bits - 1 - at) & 1 == 1).map_or(-1, i128::from)
}

/// The position of the first set bit, or -1.
pub(super) fn first_from_bottom(value: i128, bits: u32) -> i128 {
    (0..bits).find(|at| value >> at & 1 == 1).map_or(-1, i128::from)
}

/// `width` bits from `offset` on, extended as `kind` is.
pub(super) fn extract(kind: Kind, value: i128, offset: i128, width: i128) -> i128 {
    match (kind, width.min(64) as u32) {
        (_, 0) => 0,
        (Signed(_), width) => Signed(width).wrap(value >> offset),
        (_, width) => Unsigned(width).wrap(value >> offset),
    }
}

fn sums(rows: &mut Rows) {
    for t in ["u32", "u16", "i32", "i16.lo"] {
        let name = &t[..3];
        rows.add(format!("v_add_{name} ={t}, {name}, {name}"), |l| l.a + l.b).with(Saturates);
        rows.add(format!("v_sub_{name} ={t}, {name}, {name}"), |l| l.a - l.b).with(Saturates);
    }
    for t in ["u32", "u16"] {
        rows.add(format!("v_subrev_{t} ={t}, {t}, {t}"), |l| l.b - l.a).with(Saturates);
    }
    for t in ["u16", "i16"] {
        rows.add(format!("v_pk_add_{t} ={t}, {t}, {t}"), |l| l.a + l.b)
            .with(Packed)
            .with(Saturates);
        rows.add(format!("v_pk_sub_{t} ={t}, {t}, {t}"), |l| l.a - l.b)
            .with(Packed)
            .with(Saturates);
    }
    let carry = |sum: i128| (sum, sum >> 32 != 0);
    let operands = "=u32, vcc, u32, u32";
    rows.add(format!("v_add_co_u32 {operands}"), move |l| carry(l.a + l.b)).with(Saturates);
    rows.add(format!("v_sub_co_u32 {operands}"), move |l| carry(l.a - l.b)).with(Saturates);
    rows.add(format!("v_subrev_co_u32 {operands}"), move |l| carry(l.b - l.a)).with(Saturates);
    let one = |l: Lane| i128::from(l.flag);
    rows.add(format!("v_addc_co_u32 {operands}, vcc"), move |l| carry(l.a + l.b + one(l)))
        .with(Saturates);
    rows.add(format!("v_subb_co_u32 {operands}, vcc"), move |l| carry(l.a - l.b - one(l)))
        .with(Saturates);
    rows.add(format!("v_subbrev_co_u32 {operands}, vcc"), move |l| carry(l.b - l.a - one(l)))
        .with(Saturates);
    rows.add("v_add3_u32 =u32, u32, u32, u32", |l| l.a + l.b + l.c);
    rows.add("v_xad_u32 =u32, u32, u32, u32", |l| (l.a ^ l.b) + l.c);
    rows.add("v_lshl_add_u32 =u32, u32, u32, u32", |l| (l.a << (l.b & 31)) + l.c);
    rows.add("v_add_lshl_u32 =u32, u32, u32, u32", |l| (l.a + l.b) << (l.c & 31));
}

fn products(rows: &mut Rows) {
    let mad = |l: Lane| l.a * l.b + l.c;
    for s in ["u", "i"] {
        rows.add(format!("v_mul_{s}32_{s}24 ={s}32, {s}24, {s}24"), |l| l.a * l.b).with(Saturates);
        rows.add(format!("v_mul_hi_{s}32_{s}24 ={s}32, {s}24, {s}24"), |l| (l.a * l.b) >> 32);
        rows.add(format!("v_mul_hi_{s}32 ={s}32, {s}32, {s}32"), |l| (l.a * l.b) >> 32);
        rows.add(format!("v_mad_{s}32_{s}24 ={s}32, {s}24, {s}24, {s}32"), mad).with(Saturates);
        rows.add(format!("v_mad_{s}32_{s}16 ={s}32, {s}16, {s}16, {s}32"), mad).with(Saturates);
        let halves = format!("{s}16, {s}16, {s}16");
        rows.add(format!("v_mad_{s}16 ={s}16.lo, {halves}"), mad).with(Saturates);
        rows.add(format!("v_mad_legacy_{s}16 ={s}16, {halves}"), mad).with(Saturates);
        rows.add(format!("v_pk_mad_{s}16 ={s}16, {halves}"), mad).with(Packed).with(Saturates);
        for (count, bits) in [(2, 16), (4, 8), (8, 4)] {
            let kind = if s == "u" { Unsigned(bits) } else { Signed(bits) };
            rows.add(format!("v_dot{count}_{s}32_{s}{bits} ={s}32, b32, b32, {s}32"), move |l| {
                (0..count).map(|at| element(kind, l.a, at) * element(kind, l.b, at)).sum::<i128>()
                    + l.c
            })
            .with(Saturates);
        }
        // The mask gets bit 64 of the sum.
        let text = format!("v_mad_{s}64_{s}32 ={s}64, vcc, {s}32, {s}32, {s}64");
        rows.add(text, move |l| (mad(l), mad(l) >> 64 & 1 == 1)).with(Saturates);
    }
    rows.add("v_mul_lo_u32 =u32, u32, u32", |l| l.a * l.b);
    rows.add("v_mul_lo_u16 =u16, u16, u16", |l| l.a * l.b).with(Wraps);
    rows.add("v_pk_mul_lo_u16 =u16, u16, u16", |l| l.a * l.b).with(Packed).with(Wraps);
}

fn choices(rows: &mut Rows) {
    for t in ["u32", "i32", "u16", "i16"] {
        rows.add(format!("v_min_{t} ={t}, {t}, {t}"), |l| l.a.min(l.b));
        rows.add(format!("v_max_{t} ={t}, {t}, {t}"), |l| l.a.max(l.b));
        let half = if t.ends_with("16") { ".lo" } else { "" };
        let operands = format!("={t}{half}, {t}, {t}, {t}");
        rows.add(format!("v_min3_{t} {operands}"), |l| l.a.min(l.b).min(l.c));
        rows.add(format!("v_max3_{t} {operands}"), |l| l.a.max(l.b).max(l.c));
        rows.add(format!("v_med3_{t} {operands}"), |l| l.c.clamp(l.a.min(l.b), l.a.max(l.b)));
    }
    for t in ["u16", "i16"] {
        rows.add(format!("v_pk_min_{t} ={t}, {t}, {t}"), |l| l.a.min(l.b)).with(Packed);
        rows.add(format!("v_pk_max_{t} ={t}, {t}, {t}"), |l| l.a.max(l.b)).with(Packed);
    }
    rows.add("v_cndmask_b32 =b32, b32, b32, vcc", |l| if l.flag { l.b } else { l.a });
    rows.add("v_cndmask_b32 =b32, f32, f32, vcc", |l| if l.flag { l.b } else { l.a });
}

fn bits(rows: &mut Rows) {
    rows.add("v_mov_b32 =b32, b32", |l| l.a);
    rows.add("v_not_b32 =b32, b32", |l| !l.a);
    rows.add("v_and_b32 =b32, b32, b32", |l| l.a & l.b);
    rows.add("v_or_b32 =b32, b32, b32", |l| l.a | l.b);
    rows.add("v_xor_b32 =b32, b32, b32", |l| l.a ^ l.b);
    rows.add("v_xnor_b32 =b32, b32, b32", |l| !(l.a ^ l.b));
    rows.add("v_or3_b32 =b32, b32, b32, b32", |l| l.a | l.b | l.c);
    rows.add("v_and_or_b32 =b32, b32, b32, b32", |l| l.a & l.b | l.c);
    rows.add("v_lshl_or_b32 =b32, b32, u32, b32", |l| l.a << (l.b & 31) | l.c);
    rows.add("v_bfi_b32 =b32, b32, b32, b32", |l| l.a & l.b | !l.a & l.c);
    for (prefix, n) in [("v", 16), ("v", 32), ("v", 64), ("v_pk", 16)] {
        let count = format!("u{}", n.min(32));
        let left = format!("{prefix}_lshlrev_b{n} =b{n}, {count}, b{n}");
        rows.add(left, move |l| l.b << (l.a % n))
            .traits
            .extend((prefix == "v_pk").then_some(Packed));
        for (name, t) in [("lshrrev", 'b'), ("ashrrev", 'i')] {
            let right = format!("{prefix}_{name}_{t}{n} ={t}{n}, {count}, {t}{n}");
            rows.add(right, move |l| l.b >> (l.a % n))
                .traits
                .extend((prefix == "v_pk").then_some(Packed));
        }
    }
    rows.add("v_bfrev_b32 =b32, b32", |l| i128::from((l.a as u32).reverse_bits()));
    rows.add("v_bcnt_u32_b32 =u32, b32, u32", |l| i128::from(l.a.count_ones()) + l.b);
    rows.add("v_ffbh_u32 =i32, u32", |l| first_from_top(l.a, 32));
    rows.add("v_ffbh_i32 =i32, i32", |l| first_from_top(l.a ^ l.a >> 31, 32));
    rows.add("v_ffbl_b32 =i32, b32", |l| first_from_bottom(l.a, 32));
    let below = |mask: i128, l: Lane| i128::from((mask & ((1 << l.index) - 1)).count_ones()) + l.b;
    rows.add("v_mbcnt_lo_u32_b32 =u32, b32, u32", move |l| below(l.a, l));
    rows.add("v_mbcnt_hi_u32_b32 =u32, b32, u32", move |l| below(l.a << 32, l));
}

fn fields(rows: &mut Rows) {
    rows.add("v_bfe_u32 =u32, u32, u32, u32", |l| extract(Unsigned(32), l.a, l.b & 31, l.c & 31));
    rows.add("v_bfe_i32 =i32, i32, u32, u32", |l| extract(Signed(32), l.a, l.b & 31, l.c & 31));
    rows.add("v_bfm_b32 =b32, u32, u32", |l| ((1_i128 << (l.a & 31)) - 1) << (l.b & 31));
    rows.add("v_alignbit_b32 =b32, b32, b32, u32", |l| (l.a << 32 | l.b) >> (l.c & 31));
    // The manual uses five bits of the count, but amd_bytealign, which this implements, uses two.
    rows.add("v_alignbyte_b32 =b32, b32, b32, u32", |l| match l.c & 31 {
        count @ 0..4 => Value::Integer((l.a << 32 | l.b) >> (8 * count)),
        _ => Value::Any,
    });
    let permute = |l: Lane, selectors: i128| -> i128 {
        let bytes = l.a << 32 | l.b;
        let byte = |at: u32| match element(Unsigned(8), selectors, at) {
            from @ 0..8 => bytes >> (8 * from) & 0xff,
            sign @ 8..12 => (bytes >> (16 * (sign - 8) + 15) & 1) * 0xff,
            12 => 0,
            _ => 0xff,
        };
        (0..4).map(|at| byte(at) << (8 * at)).sum()
    };
    rows.add("v_perm_b32 =b32, b32, b32, b32", move |l| permute(l, l.c));
    for (s, kind) in [("u", Unsigned(16)), ("i", Signed(16))] {
        rows.add(format!("v_cvt_pk_{s}16_{s}32 =b32, {s}32, {s}32"), move |l| {
            kind.saturate(l.b) << 16 | kind.saturate(l.a) & 0xffff
        });
    }
    let byte = |register, at| Unsigned(8).saturate(element(Signed(16), register, at));
    rows.add("v_sat_pk_u8_i16 =b16, b32", move |l| byte(l.a, 1) << 8 | byte(l.a, 0));
    rows.add("v_lerp_u8 =b32, b32, b32, b32", |l| {
        let mean = |[a, b, c]: [i128; 3]| (a + b + (c & 1)) >> 1;
        let byte = |at| mean([l.a, l.b, l.c].map(|it| element(Unsigned(8), it, at)));
        (0..4).map(|at| byte(at) << (8 * at)).sum::<i128>()
    });
}

/// The sum of the absolute differences of the elements. If `masked`, zeros in `b` do not count.
pub(super) fn sad(a: i128, b: i128, bits: u32, masked: bool) -> i128 {
    let pairs = (0..32 / bits).map(|at| [a, b].map(|it| element(Unsigned(bits), it, at)));
    pairs.filter(|[_, b]| !masked || *b != 0).map(|[a, b]| (a - b).abs()).sum()
}

fn differences(rows: &mut Rows) {
    for (name, bits, masked, shift) in [
        ("sad_u8", 8, false, 0),
        ("sad_hi_u8", 8, false, 16),
        ("sad_u16", 16, false, 0),
        ("sad_u32", 32, false, 0),
        ("msad_u8", 8, true, 0),
    ] {
        let meaning = move |l: Lane| (sad(l.a, l.b, bits, masked) << shift) + l.c;
        rows.add(format!("v_{name} =u32, b32, b32, u32"), meaning).with(Saturates);
    }
    for (name, masked) in [("qsad", false), ("mqsad", true)] {
        rows.add(format!("v_{name}_pk_u16_u8 =b64, b64, b32, b64"), move |l| {
            let sum = |at| sad(l.a >> (8 * at), l.b, 8, masked) + element(Unsigned(16), l.c, at);
            (0..4).map(|at| (sum(at) & 0xffff) << (16 * at)).sum::<i128>()
        })
        .with(Unmodified);
    }
}
