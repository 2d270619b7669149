//! What the scalar unit's instructions mean.

use super::integer::{extract, first_from_bottom, first_from_top};
use super::row::{Lane, Rows};

use crate::number::Kind::{self, Signed, Unsigned};

pub(super) type Logic = (&'static str, fn(i128, i128) -> i128);

pub(super) const LOGIC: [Logic; 8] = [
    ("and", |a, b| a & b),
    ("or", |a, b| a | b),
    ("xor", |a, b| a ^ b),
    ("andn2", |a, b| a & !b),
    ("orn2", |a, b| a | !b),
    ("nand", |a, b| !(a & b)),
    ("nor", |a, b| !(a | b)),
    ("xnor", |a, b| !(a ^ b)),
];

/// Each with its truth table for less, equal and greater.
const CONDITIONS: [(&str, u8); 6] =
    [("lt", 1), ("eq", 2), ("le", 3), ("gt", 4), ("lg", 5), ("ge", 6)];

pub(super) fn rows() -> Rows {
    let mut rows = Rows::default();
    arithmetic(&mut rows);
    comparisons(&mut rows);
    bits(&mut rows, 32);
    bits(&mut rows, 64);
    rows
}

/// With SCC set if it is not zero.
fn tested(bits: u32, value: i128) -> (i128, bool) {
    (value, Unsigned(bits).wrap(value) != 0)
}

/// With SCC set if it does not fit.
fn checked(kind: Kind, value: i128) -> (i128, bool) {
    (value, kind.wrap(value) != value)
}

fn arithmetic(rows: &mut Rows) {
    for (t, kind) in [("u32", Unsigned(32)), ("i32", Signed(32))] {
        let operands = format!("{t} ={t}, {t}, {t}");
        rows.add(format!("s_add_{operands}"), move |l| checked(kind, l.a + l.b));
        rows.add(format!("s_sub_{operands}"), move |l| checked(kind, l.a - l.b));
        rows.add(format!("s_min_{operands}"), |l| (l.a.min(l.b), l.a < l.b));
        rows.add(format!("s_max_{operands}"), |l| (l.a.max(l.b), l.a > l.b));
        rows.add(format!("s_mul_hi_{operands}"), |l| (l.a * l.b) >> 32);
    }
    rows.add("s_addc_u32 =u32, u32, u32", |l| {
        checked(Unsigned(32), l.a + l.b + i128::from(l.flag))
    });
    rows.add("s_subb_u32 =u32, u32, u32", |l| {
        checked(Unsigned(32), l.a - l.b - i128::from(l.flag))
    });
    rows.add("s_mul_i32 =i32, i32, i32", |l| l.a * l.b);
    rows.add("s_abs_i32 =i32, i32", |l| tested(32, l.a.abs()));
    rows.add("s_absdiff_i32 =i32, i32, i32", |l| tested(32, Signed(32).wrap(l.a - l.b).abs()));
    for shift in 1..=4 {
        let text = format!("s_lshl{shift}_add_u32 =u32, u32, u32");
        rows.add(text, move |l| checked(Unsigned(32), (l.a << shift) + l.b));
    }
    for bits in [8, 16] {
        rows.add(format!("s_sext_i32_i{bits} =i32, b32"), move |l| Signed(bits).wrap(l.a));
    }
    rows.add("s_pack_ll_b32_b16 =b32, b32, b32", |l| l.b << 16 | l.a & 0xffff);
    rows.add("s_pack_lh_b32_b16 =b32, b32, b32", |l| l.b >> 16 << 16 | l.a & 0xffff);
    rows.add("s_pack_hh_b32_b16 =b32, b32, b32", |l| l.b >> 16 << 16 | l.a >> 16);
    rows.add("s_bitreplicate_b64_b32 =b64, b32", |l| {
        (0..64).map(|at| (l.a >> (at / 2) & 1) << at).sum::<i128>()
    });
    for k in [7, 0x7fff, -0x8000, -1] {
        let (old, text) =
            (|l: Lane| Signed(32).wrap(l.old.into()), format!("i32 =i32, {:#x}", k & 0xffff));
        rows.add(format!("s_movk_{text}"), move |_| k);
        rows.add(format!("s_cmovk_{text}"), move |l| if l.flag { k } else { old(l) });
        rows.add(format!("s_addk_{text}"), move |l| checked(Signed(32), old(l) + k));
        rows.add(format!("s_mulk_{text}"), move |l| old(l) * k);
    }
}

fn comparisons(rows: &mut Rows) {
    for (name, table) in CONDITIONS {
        let holds = move |a: i128, b: i128| table >> (a.cmp(&b) as i8 + 1) & 1 == 1;
        for (t, k) in [("u32", 0xffff), ("i32", -1)] {
            rows.add(format!("s_cmp_{name}_{t} {t}, {t}"), move |l| holds(l.a, l.b));
            rows.add(format!("s_cmpk_{name}_{t} {t}, 0xffff"), move |l| holds(l.a, k));
        }
        if ["eq", "lg"].contains(&name) {
            rows.add(format!("s_cmp_{name}_u64 u64, u64"), move |l| holds(l.a, l.b));
        }
    }
}

fn bits(rows: &mut Rows, n: u32) {
    let (t, i, place) =
        (format!("b{n}"), format!("i{n}"), move |count: i128| count % i128::from(n));
    rows.add(format!("s_mov_{t} ={t}, {t}"), |l| l.a);
    rows.add(format!("s_cmov_{t} ={t}, {t}"), |l| if l.flag { l.a } else { l.old.into() });
    rows.add(format!("s_cselect_{t} ={t}, {t}, {t}"), |l| if l.flag { l.a } else { l.b });
    rows.add(format!("s_not_{t} ={t}, {t}"), move |l| tested(n, !l.a));
    for (name, logic) in LOGIC {
        rows.add(format!("s_{name}_{t} ={t}, {t}, {t}"), move |l| tested(n, logic(l.a, l.b)));
    }
    rows.add(format!("s_lshl_{t} ={t}, {t}, u32"), move |l| tested(n, l.a << place(l.b)));
    rows.add(format!("s_lshr_{t} ={t}, {t}, u32"), move |l| tested(n, l.a >> place(l.b)));
    rows.add(format!("s_ashr_{i} ={i}, {i}, u32"), move |l| tested(n, l.a >> place(l.b)));
    rows.add(format!("s_bfm_{t} ={t}, u32, u32"), move |l| {
        ((1_i128 << place(l.a)) - 1) << place(l.b)
    });
    for (t, kind) in [(format!("u{n}"), Unsigned(n)), (i.clone(), Signed(n))] {
        let meaning = move |l: Lane| tested(n, extract(kind, l.a, place(l.b), l.b >> 16 & 127));
        rows.add(format!("s_bfe_{t} ={t}, {t}, u32"), meaning);
    }
    rows.add(format!("s_brev_{t} ={t}, {t}"), move |l| l.a.reverse_bits() >> (128 - n));
    for (bit, flip) in [(0, -1), (1, 0)] {
        let count = move |l: Lane| tested(32, Unsigned(n).wrap(l.a ^ flip).count_ones().into());
        rows.add(format!("s_bcnt{bit}_i32_{t} =i32, {t}"), count);
        rows.add(format!("s_ff{bit}_i32_{t} =i32, {t}"), move |l| first_from_bottom(l.a ^ flip, n));
        rows.add(format!("s_bitcmp{bit}_{t} {t}, u32"), move |l| l.a >> place(l.b) & 1 == bit);
        rows.add(format!("s_bitset{bit}_{t} ={t}, u32"), move |l| {
            i128::from(l.old) & !(1 << place(l.a)) | bit << place(l.a)
        });
    }
    rows.add(format!("s_flbit_i32_{t} =i32, {t}"), move |l| first_from_top(l.a, n));
    let signed = if n == 32 { "s_flbit_i32" } else { "s_flbit_i32_i64" };
    rows.add(format!("{signed} =i32, {i}"), move |l| first_from_top(l.a ^ l.a >> 64, n));
    let quads = move |l: Lane| (0..n / 4).filter(move |quad| l.a >> (4 * quad) & 15 != 0);
    rows.add(format!("s_wqm_{t} ={t}, {t}"), move |l| {
        tested(n, quads(l).map(|at| 15 << (4 * at)).sum())
    });
    rows.add(format!("s_quadmask_{t} ={t}, {t}"), move |l| {
        tested(n, quads(l).map(|at| 1 << at).sum())
    });
}
