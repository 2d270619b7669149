//! What the vector unit's floating-point instructions and comparisons mean, in IEEE mode.

use std::cmp::Ordering;
use std::f64::consts::TAU;

use super::integer::element;
use super::row::Trait::{Approximate, Flushes, LooseTop, Packed, Unmodified};
use super::row::Value::{Any, Float, Integer, Near};
use super::row::{Lane, Rows, Value};
use crate::libm::frexp;
use crate::number::Kind::{self, Signed, Unsigned};
use crate::number::{F16, F32, F64, Rounding, is_signalling};

const FORMATS: [(&str, Kind); 3] = [("f16", F16), ("f32", F32), ("f64", F64)];

pub(super) fn rows() -> Rows {
    let mut rows = Rows::default();
    let families = [arithmetic, multiply_adds, mixed, extremes, parts, approximations, conversions];
    for family in families.into_iter().chain([packings, cubes] as [fn(&mut Rows); 2]) {
        family(&mut rows);
    }
    rows
}

/// A sum or product of two narrower floats, rounded to `f64` first, still rounds correctly.
fn arithmetic(rows: &mut Rows) {
    for (t, kind) in FORMATS {
        rows.add(format!("v_add_{t} ={t}, {t}, {t}"), |l| l.rounding.sum(l.x, l.y)).with(Flushes);
        rows.add(format!("v_mul_{t} ={t}, {t}, {t}"), |l| l.rounding.product(l.x, l.y))
            .with(Flushes);
        if kind != F64 {
            rows.add(format!("v_sub_{t} ={t}, {t}, {t}"), |l| l.rounding.sum(l.x, -l.y))
                .with(Flushes);
            rows.add(format!("v_subrev_{t} ={t}, {t}, {t}"), |l| l.rounding.sum(l.y, -l.x))
                .with(Flushes);
        }
        let half = if kind == F16 { ".lo" } else { "" };
        rows.add(format!("v_div_fixup_{t} ={t}{half}, {t}, {t}, {t}"), move |l| fix_up(kind, l));
    }
    rows.add("v_div_fixup_legacy_f16 =f16, f16, f16, f16", |l| fix_up(F16, l)).with(LooseTop);
    rows.add("v_pk_add_f16 =f16, f16, f16", |l| l.rounding.sum(l.x, l.y))
        .with(Packed)
        .with(Flushes);
    rows.add("v_pk_mul_f16 =f16, f16, f16", |l| l.rounding.product(l.x, l.y))
        .with(Packed)
        .with(Flushes);
    rows.add("v_mul_legacy_f32 =f32, f32, f32", |l| {
        if l.x == 0.0 || l.y == 0.0 { Near(0.0, 0.0) } else { Float(l.x * l.y) }
    });
}

/// `x` is an estimate of `z / y`. Whole divisions are left to the compiled programs.
fn fix_up(kind: Kind, Lane { x, y, z, .. }: Lane) -> Value {
    let is_special = |value: f64| value == 0.0 || !value.is_finite();
    match z / y {
        quotient if is_special(y) || is_special(z) => Float(quotient),
        quotient if x.is_finite() && kind.flush(kind.round(quotient)).is_normal() => {
            Float(x.copysign(quotient))
        }
        _ => Any,
    }
}

/// Rounding twice does no harm in one direction, nor to halves.
fn fused(kind: Kind, rounding: Rounding, x: f64, y: f64, z: f64) -> f64 {
    match (kind, rounding) {
        (F32, Rounding::Nearest) => (x as f32).mul_add(y as f32, z as f32).into(),
        _ => rounding.fused(x, y, z),
    }
}

/// Rounds twice and knows no denormals. For halves the manual is not clear about those.
fn unfused(kind: Kind, rounding: Rounding, x: f64, y: f64, z: f64) -> Value {
    let round = |value| kind.decode(kind.encode(value, rounding));
    let product = round(kind.flush(x) * kind.flush(y));
    let sum = round(rounding.sum(kind.flush(product), kind.flush(z)));
    let has_denormal = [x, y, z, product, sum].into_iter().any(|it| kind.is_denormal(it));
    if kind == F16 && has_denormal || product.abs() == kind.smallest_normal() {
        Any
    } else {
        Float(kind.flush(sum))
    }
}

fn multiply_adds(rows: &mut Rows) {
    rows.add("v_fma_f16 =f16.lo, f16, f16, f16", |l| fused(F16, l.rounding, l.x, l.y, l.z))
        .with(Flushes);
    rows.add("v_fma_legacy_f16 =f16, f16, f16, f16", |l| fused(F16, l.rounding, l.x, l.y, l.z))
        .with(LooseTop);
    rows.add("v_pk_fma_f16 =f16, f16, f16, f16", |l| fused(F16, l.rounding, l.x, l.y, l.z))
        .with(Packed)
        .with(Flushes);
    rows.add("v_fmac_f32 =f32, f32, f32", |l| fused(F32, l.rounding, l.x, l.y, F32.decode(l.old)));
    for (t, kind) in [("f32", F32), ("f64", F64)] {
        let meaning = move |l: Lane| fused(kind, l.rounding, l.x, l.y, l.z);
        rows.add(format!("v_fma_{t} ={t}, {t}, {t}, {t}"), meaning).with(Flushes);
        let unscaled = move |l: Lane| if l.flag { Any } else { Float(meaning(l)) };
        rows.add(format!("v_div_fmas_{t} ={t}, {t}, {t}, {t}"), unscaled);
    }
    for (t, kind, constant) in [("f16", F16, "0x4248"), ("f32", F32, "0x40490000")] {
        let half = if kind == F16 { ".lo" } else { "" };
        rows.add(format!("v_mad_{t} ={t}{half}, {t}, {t}, {t}"), move |l| {
            unfused(kind, l.rounding, l.x, l.y, l.z)
        });
        let first = rows.0.len();
        rows.add(format!("v_mac_{t} ={t}, {t}, {t}"), move |l| {
            unfused(kind, l.rounding, l.x, l.y, kind.decode(l.old))
        });
        let k = 3.140625;
        rows.add(format!("v_madak_{t} ={t}, {t}, {t}, {constant}"), move |l| {
            unfused(kind, l.rounding, l.x, l.y, k)
        });
        rows.add(format!("v_madmk_{t} ={t}, {t}, {constant}, {t}"), move |l| {
            unfused(kind, l.rounding, l.x, k, l.y)
        });
        rows.0[first..]
            .iter_mut()
            .for_each(|row| row.traits.extend((kind == F16).then_some(LooseTop)));
    }
    rows.add("v_mad_legacy_f16 =f16, f16, f16, f16", |l| unfused(F16, l.rounding, l.x, l.y, l.z));
    rows.add("v_mad_legacy_f32 =f32, f32, f32, f32", |l| {
        match F32.flush(l.x) == 0.0 || F32.flush(l.y) == 0.0 {
            true => Near(F32.flush(l.z), 0.0),
            false => unfused(F32, l.rounding, l.x, l.y, l.z),
        }
    });
}

/// Mixed precision, with each source in each of its three guises.
fn mixes(rows: &mut Rows, family: &str, meaning: fn(Lane) -> Value) {
    for guises in [[0, 1, 2], [1, 2, 0], [2, 0, 1], [1, 1, 1]] {
        let sources = guises.map(|guise| ["f32", "f16.lo", "f16.hi"][guise]).join(", ");
        let (upper, is_half) = (guises.map(|it| it / 2), guises.map(|it| it.min(1)));
        let selectors = format!("op_sel:{upper:?} op_sel_hi:{is_half:?}");
        for (name, result) in [("mix_f32", "f32"), ("mixlo_f16", "f16.lo"), ("mixhi_f16", "f16.hi")]
        {
            rows.add(format!("v_{family}_{name} ={result}, {sources} {selectors}"), meaning);
        }
    }
}

/// What gfx900 has in place of the fused ones.
pub(super) fn unfused_mixes() -> Rows {
    let mut rows = Rows::default();
    mixes(&mut rows, "mad", |l| unfused(F32, l.rounding, l.x, l.y, l.z));
    rows
}

fn mixed(rows: &mut Rows) {
    mixes(rows, "fma", |l| Float(fused(F32, l.rounding, l.x, l.y, l.z)));
    // Neither the order of the sums nor the fate of denormals is specified.
    rows.add("v_dot2_f32_f16 =f32, b32, b32, f32", |l| {
        let half = |register, at| F16.decode(element(Unsigned(16), register, at) as u64);
        let halves = [half(l.a, 0), half(l.b, 0), half(l.a, 1), half(l.b, 1)];
        let terms = [halves[0] * halves[1], halves[2] * halves[3], l.z];
        let size: f64 = terms.map(f64::abs).iter().sum();
        let has_denormal = halves.into_iter().any(|it| F16.is_denormal(it)) || F32.is_denormal(l.z);
        let error = if size.is_finite() { 2.0 * F32.ulp(size) } else { 0.0 };
        if has_denormal { Any } else { Near(terms.iter().sum(), error) }
    })
    .with(Unmodified)
    .with(Approximate);
}

/// The lesser or the greater, with -0 below 0. A quiet NaN gives way, unlike a signalling one.
fn extreme(wanted: Ordering, x: f64, y: f64) -> f64 {
    match (x.is_nan(), y.is_nan()) {
        _ if is_signalling(x) || is_signalling(y) => f64::NAN,
        (true, _) => y,
        (false, false) if y.total_cmp(&x) == wanted => y,
        _ => x,
    }
}

fn extremes(rows: &mut Rows) {
    for (name, wanted) in [("min", Ordering::Less), ("max", Ordering::Greater)] {
        let meaning = move |l: Lane| extreme(wanted, l.x, l.y);
        for (t, _) in FORMATS {
            rows.add(format!("v_{name}_{t} ={t}, {t}, {t}"), meaning);
        }
        rows.add(format!("v_pk_{name}_f16 =f16, f16, f16"), meaning).with(Packed);
        for text in ["f32 =f32, f32, f32, f32", "f16 =f16.lo, f16, f16, f16"] {
            rows.add(format!("v_{name}3_{text}"), move |l| extreme(wanted, meaning(l), l.z));
        }
    }
    for text in ["v_med3_f32 =f32, f32, f32, f32", "v_med3_f16 =f16.lo, f16, f16, f16"] {
        rows.add(text, |Lane { x, y, z, .. }| match x.is_nan() || y.is_nan() || z.is_nan() {
            true => Float(extreme(Ordering::Less, extreme(Ordering::Less, x, y), z)),
            false => Near(z.clamp(x.min(y), x.max(y)), 0.0),
        });
    }
}

fn parts(rows: &mut Rows) {
    for (t, kind) in FORMATS {
        rows.add(format!("v_trunc_{t} ={t}, {t}"), |l| l.x.trunc());
        rows.add(format!("v_floor_{t} ={t}, {t}"), |l| l.x.floor());
        rows.add(format!("v_ceil_{t} ={t}, {t}"), |l| l.x.ceil());
        rows.add(format!("v_rndne_{t} ={t}, {t}"), |l| l.x.round_ties_even());
        let below_one = 1.0 - kind.ulp(0.5);
        rows.add(format!("v_fract_{t} ={t}, {t}"), move |l| {
            l.rounding.sum(l.x, -l.x.floor()).clamp(0.0, below_one)
        });
        rows.add(format!("v_frexp_mant_{t} ={t}, {t}"), |l| frexp(l.x, &mut 0));
        let int = if kind == F16 { "i16" } else { "i32" };
        rows.add(format!("v_frexp_exp_{int}_{t} ={int}, {t}"), |l| {
            let mut exponent = 0;
            frexp(l.x, &mut exponent);
            i128::from(if l.x.is_finite() { exponent } else { 0 })
        });
        rows.add(format!("v_ldexp_{t} ={t}, {t}, {int}"), |l| l.rounding.scaled(l.x, l.b as i32))
            .with(Flushes);
    }
}

/// These are good to one ulp, or for doubles to a float's. On floats they know no denormals.
fn approximations(rows: &mut Rows) {
    let mut add = |name: &str, formats: &[(&str, Kind)], function: fn(f64) -> f64| {
        for &(t, kind) in formats {
            let flush = move |value| if kind == F32 { kind.flush(value) } else { value };
            let ulps = if kind == F64 { f64::from(1 << 29) } else { 1.0 };
            rows.add(format!("v_{name}_{t} ={t}, {t}"), move |l| {
                match flush(function(flush(l.x))) {
                    value if value == 0.0 || !value.is_finite() => Float(value),
                    value => Near(value, ulps * kind.ulp(value)),
                }
            })
            .with(Approximate);
        }
    };
    add("rcp", &FORMATS, f64::recip);
    add("rcp_iflag", &FORMATS[1..2], f64::recip);
    add("sqrt", &FORMATS, f64::sqrt);
    add("rsq", &FORMATS, |x| x.sqrt().recip());
    add("exp", &FORMATS[..2], f64::exp2);
    add("log", &FORMATS[..2], f64::log2);
    add("exp_legacy", &FORMATS[1..2], f64::exp2);
    add("log_legacy", &FORMATS[1..2], f64::log2);
    // In turns, of which compilers never pass more than 256.
    for (name, function) in [("sin", f64::sin as fn(f64) -> f64), ("cos", f64::cos)] {
        for &(t, kind) in &FORMATS[..2] {
            rows.add(format!("v_{name}_{t} ={t}, {t}"), move |l| match l.x.abs() {
                256.0..f64::INFINITY => Any,
                _ => Near(function(l.x % 1.0 * TAU), kind.ulp(1.0)),
            })
            .with(Approximate);
        }
    }
}

/// Towards zero, saturating, with NaN as 0.
fn to_integer(kind: Kind, value: f64) -> i128 {
    kind.saturate(value as i128)
}

/// `value` as a fraction of the largest integer.
fn normalised(kind: Kind, value: f64) -> i128 {
    let largest = kind.saturate(i128::MAX) as f64;
    to_integer(kind, (value.clamp(-1.0, 1.0) * largest).round_ties_even())
}

fn conversions(rows: &mut Rows) {
    rows.add("v_cvt_f16_f32 =f16, f32", |l| l.x);
    rows.add("v_cvt_f32_f64 =f32, f64", |l| l.x).with(Flushes);
    rows.add("v_cvt_f32_f16 =f32, f16", |l| l.x);
    rows.add("v_cvt_f64_f32 =f64, f32", |l| l.x).with(Flushes);
    for (t, format) in FORMATS {
        let bits = format.bits().min(32);
        for (int, kind) in
            [(format!("u{bits}"), Unsigned(bits)), (format!("i{bits}"), Signed(bits))]
        {
            rows.add(format!("v_cvt_{t}_{int} ={t}, {int}"), |l| l.a as f64);
            rows.add(format!("v_cvt_{int}_{t} ={int}, {t}"), move |l| to_integer(kind, l.x));
            if format == F16 {
                let text = format!("v_cvt_norm_{int}_f16 ={int}, f16");
                rows.add(text, move |l| normalised(kind, l.x)).with(LooseTop);
            }
        }
    }
    for (name, bias) in [("flr", 0.0), ("rpi", 0.5)] {
        rows.add(format!("v_cvt_{name}_i32_f32 =i32, f32"), move |l| match l.x + bias {
            // LLVM uses these only where there is no NaN, and adds the half in single precision.
            sum if sum.is_nan() || F32.round(sum).floor() != sum.floor() => Any,
            sum => Integer(to_integer(Signed(32), sum.floor())),
        });
    }
    for at in 0..4 {
        rows.add(format!("v_cvt_f32_ubyte{at} =f32, b32"), move |l| {
            element(Unsigned(8), l.a, at) as f64
        });
    }
    rows.add("v_cvt_off_f32_i4 =f32, b32", |l| Signed(4).wrap(l.a) as f64 / 16.0);
}

fn packings(rows: &mut Rows) {
    let pair = |l: Lane, half: &dyn Fn(f64) -> i128| half(l.y) << 16 | half(l.x) & 0xffff;
    let unless_nan =
        |l: Lane, value| if l.x.is_nan() || l.y.is_nan() { Any } else { Integer(value) };
    rows.add("v_pack_b32_f16 =b32, f16, f16", move |l| unless_nan(l, l.b << 16 | l.a));
    rows.add("v_cvt_pkrtz_f16_f32 =b32, f32, f32", move |l| {
        unless_nan(l, pair(l, &|value| F16.encode(value, Rounding::TowardZero).into()))
    });
    for (int, kind) in [("u16", Unsigned(16)), ("i16", Signed(16))] {
        for t in ["f16", "f32"] {
            let text = format!("v_cvt_pknorm_{int}_{t} =b32, {t}, {t}");
            rows.add(text, move |l| pair(l, &|value| normalised(kind, value)));
        }
    }
    // How a fraction is rounded is not specified.
    let insert = |l: Lane, into: i128| match (to_integer(Unsigned(8), l.x), 8 * (l.b & 3)) {
        _ if (0.0..255.0).contains(&l.x) && l.x.fract() >= 0.5 => Any,
        (byte, shift) => Integer(into & !(0xff << shift) | byte << shift),
    };
    rows.add("v_cvt_pk_u8_f32 =b32, f32, u32, b32", move |l| insert(l, l.c));
    rows.add("v_cvt_pkaccum_u8_f32 =b32, f32, u32", move |l| insert(l, l.old.into()));
}

/// The face of a cube map, twice the major axis, and the two coordinates, as LLVM folds them.
fn cubes(rows: &mut Rows) {
    for (index, name) in ["id", "ma", "sc", "tc"].into_iter().enumerate() {
        rows.add(
            format!("v_cube{name}_f32 =f32, f32, f32, f32"),
            move |Lane { x, y, z, .. }| {
                let results = if z.abs() >= x.abs() && z.abs() >= y.abs() {
                    if z < 0.0 { [5.0, z + z, -x, -y] } else { [4.0, z + z, x, -y] }
                } else if y.abs() >= x.abs() {
                    if y < 0.0 { [3.0, y + y, x, -z] } else { [2.0, y + y, x, z] }
                } else if x < 0.0 {
                    [1.0, x + x, z, -y]
                } else {
                    [0.0, x + x, -z, -y]
                };
                let is_odd = [x, y, z].into_iter().any(|it| it.is_nan() || F32.is_denormal(it));
                if is_odd { Any } else { Float(results[index]) }
            },
        )
        .with(Approximate);
    }
}

pub(super) fn comparisons() -> Rows {
    // A condition's place is its truth table for less, equal, greater and unordered.
    const FLOAT: &str = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru";
    const INTEGER: &str = "f lt eq le gt ne ge t";
    let holds = |table: usize, order: Option<Ordering>| {
        table >> order.map_or(3, |it| it as i8 + 1) & 1 == 1
    };
    let mut rows = Rows::default();
    for cmp in ["v_cmp", "v_cmpx"] {
        for (t, kind) in FORMATS {
            for (table, name) in FLOAT.split(' ').enumerate() {
                rows.add(format!("{cmp}_{name}_{t} vcc, {t}, {t}"), move |l| {
                    holds(table, l.x.partial_cmp(&l.y))
                });
            }
            let classes = if kind == F16 { "b16" } else { "b32" };
            rows.add(format!("{cmp}_class_{t} vcc, {t}, {classes}"), move |l| {
                l.b >> class(kind, l.x) & 1 == 1
            });
        }
        for t in ["u16", "i16", "u32", "i32", "u64", "i64"] {
            for (table, name) in INTEGER.split(' ').enumerate() {
                rows.add(format!("{cmp}_{name}_{t} vcc, {t}, {t}"), move |l| {
                    holds(table, Some(l.a.cmp(&l.b)))
                });
            }
        }
    }
    rows
}

/// Signalling and quiet NaNs, and then the classes from minus infinity up.
fn class(kind: Kind, value: f64) -> u32 {
    let size = match value.abs() {
        _ if value.is_nan() => return u32::from(!is_signalling(value)),
        0.0 => 0,
        f64::INFINITY => 3,
        size => 2 - u32::from(kind.is_denormal(size)),
    };
    if value.is_sign_negative() { 5 - size } else { 6 + size }
}
