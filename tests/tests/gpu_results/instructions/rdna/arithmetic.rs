//! The arithmetic that RDNA adds, and its halves of registers.

use crate::instructions::Cases;
use crate::instructions::row::Trait::Packed;
use crate::instructions::row::Value::{Any, Float, Integer, Near};
use crate::instructions::row::{Lane, Rows};
use crate::instructions::scalar::{LOGIC, Logic};
use crate::instructions::wave::{EXEC, SCC};
use crate::number::Kind::{Signed, Unsigned};
use crate::number::{F16, F32, Rounding, is_signalling};

type Pick = fn(f64, f64) -> f64;

pub(super) fn rows(generation: u8) -> Rows {
    let mut rows = Rows::default();
    integers(&mut rows);
    floats(&mut rows);
    extremes(&mut rows, generation);
    scalar_floats(&mut rows);
    rows
}

fn integers(rows: &mut Rows) {
    rows.add("v_xor3_b32 =u32, u32, u32, u32", |l| l.a ^ l.b ^ l.c);
    rows.add("v_not_b16 =u16, u16", |l| !l.a);
    for (name, logic) in &LOGIC[..3] {
        rows.add(format!("v_{name}_b16 =u16, u16, u16"), |l| logic(l.a, l.b));
    }
    rows.add("v_cndmask_b16 =u16, u16, u16, vcc", |l| if l.flag { l.b } else { l.a });
    rows.add("v_cvt_i32_i16 =i32, i16", |l| l.a);
    rows.add("v_cvt_u32_u16 =u32, u16", |l| l.a);
    for t in ["i32", "u32"] {
        rows.add(format!("v_maxmin_{t} ={t}, {t}, {t}, {t}"), |l| l.a.max(l.b).min(l.c));
        rows.add(format!("v_minmax_{t} ={t}, {t}, {t}, {t}"), |l| l.a.min(l.b).max(l.c));
    }
    for (name, width) in [("dot4_i32_iu8", 8), ("dot8_i32_iu4", 4)] {
        for signs in [[0, 0], [0, 1], [1, 0], [1, 1]] {
            let kinds = signs.map(|it| if it == 1 { Signed(width) } else { Unsigned(width) });
            rows.add(
                format!("v_{name} =i32, u32, u32, i32 neg_lo:[{},{},0]", signs[0], signs[1]),
                move |l| {
                    let product = |at: u32| kinds[0].wrap(l.a >> at) * kinds[1].wrap(l.b >> at);
                    l.c + (0..32).step_by(width as usize).map(product).sum::<i128>()
                },
            );
        }
    }
    rows.add("s_pack_hl_b32_b16 =u32, u32, u32", |l| l.a >> 16 | l.b << 16);
    rows.add("s_add_nc_u64 =u64, u64, u64", |l| l.a + l.b);
    rows.add("s_sub_nc_u64 =u64, u64, u64", |l| l.a - l.b);
    rows.add("s_mul_u64 =u64, u64, u64", |l| l.a.wrapping_mul(l.b));
}

fn floats(rows: &mut Rows) {
    let fused = |l: Lane| Float((l.x as f32).mul_add(l.y as f32, l.z as f32).into());
    rows.add("v_fma_dx9_zero_f32 =f32, f32, f32, f32", move |l| {
        if l.x == 0.0 || l.y == 0.0 { Float(l.z) } else { fused(l) }
    });
    rows.add("v_mullit_f32 =f32, f32, f32, f32", |l| match f64::from(f32::MIN) {
        least if l.y <= least || l.y.is_nan() || l.z <= 0.0 || l.z.is_nan() => Float(least),
        _ if l.x == 0.0 || l.y == 0.0 => Near(0.0, 0.0),
        _ => Float(l.x * l.y),
    });
    for (t, kind) in [("i16", Signed(16)), ("u16", Unsigned(16))] {
        let half = move |value: f64| kind.saturate(value as i128) & 0xffff;
        rows.add(format!("v_cvt_pk_{t}_f32 =u32, f32, f32"), move |l| half(l.x) | half(l.y) << 16);
    }
    rows.add("v_dot2_f16_f16 =f16, u32, u32, f16", |l| {
        let product = |at: u32| {
            F16.decode((l.a >> at) as u64 & 0xffff) * F16.decode((l.b >> at) as u64 & 0xffff)
        };
        let size = product(0).abs() + product(16).abs() + l.z.abs();
        if size < 6e4 { Near(product(0) + product(16) + l.z, F16.ulp(size)) } else { Any }
    });
    rows.add("v_dot2_bf16_bf16 =u16, u32, u32, u16", |l| {
        let float = |bits: i128| f64::from(f32::from_bits((bits as u32) << 16));
        let (low, high) =
            (float(l.a) * float(l.b) + float(l.c), float(l.a >> 16) * float(l.b >> 16));
        let bits = ((f64::from(low as f32) + high) as f32).to_bits();
        let nearest = (u64::from(bits) + 0x7fff + u64::from(bits >> 16 & 1)) >> 16;
        if (low + high).is_finite() && (low as f32).is_finite() {
            Integer(nearest.into())
        } else {
            Any
        }
    });
    let fp8: fn(i128) -> f64 = |code| match code & 0x7f {
        0x7f => f64::NAN,
        _ => 256.0 * F16.decode(((code & 0x80) << 8 | (code & 0x7f) << 7) as u64),
    };
    let formats = [("fp8", fp8), ("bf8", |code| F16.decode((code as u64 & 255) << 8))];
    for (a, first) in formats {
        for (b, second) in formats {
            rows.add(format!("v_dot4_f32_{a}_{b} =f32, u32, u32, f32"), move |l| {
                (0..4).fold(l.z, |sum, at| sum + first(l.a >> (8 * at)) * second(l.b >> (8 * at)))
            });
        }
        for byte in 0..4 {
            rows.add(format!("v_cvt_f32_{a} =f32, u32 byte_sel:{byte}"), move |l| {
                first(l.a >> (8 * byte))
            });
        }
    }
}

fn extremes(rows: &mut Rows, generation: u8) {
    // Rust's own leave the sign of a zero open.
    let least: Pick =
        |a, b| if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_le() { a } else { b };
    let greatest: Pick =
        |a, b| if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_ge() { a } else { b };
    let (suffix, spreads) = if generation < 12 {
        ("", is_signalling as fn(f64) -> bool)
    } else {
        ("_num", (|_| false) as _)
    };
    for ([min, max], suffix, spreads) in
        [(["min", "max"], suffix, spreads), (["minimum", "maximum"], "", f64::is_nan)]
    {
        let with = move |pick: Pick| {
            move |a, b| if spreads(a) || spreads(b) { f64::NAN } else { pick(a, b) }
        };
        for (name, pick, other, opposite) in
            [(min, with(least), max, with(greatest)), (max, with(greatest), min, with(least))]
        {
            for t in ["f16", "f32", "f64"] {
                rows.add(format!("v_{name}{suffix}_{t} ={t}, {t}, {t}"), move |l| pick(l.x, l.y));
                rows.add(format!("s_{name}{suffix}_{t} ={t}, {t}, {t}"), move |l| pick(l.x, l.y));
                rows.add(format!("v_{name}3{suffix}_{t} ={t}, {t}, {t}, {t}"), move |l| {
                    pick(pick(l.x, l.y), l.z)
                });
                rows.add(format!("v_{name}{other}{suffix}_{t} ={t}, {t}, {t}, {t}"), move |l| {
                    opposite(pick(l.x, l.y), l.z)
                });
            }
            rows.add(format!("v_pk_{name}{suffix}_f16 =f16, f16, f16"), move |l| pick(l.x, l.y))
                .with(Packed);
        }
    }
}

fn scalar_floats(rows: &mut Rows) {
    for (t, kind) in [("f16", F16), ("f32", F32)] {
        let binary: [(&str, Pick); 3] =
            [("add", |a, b| a + b), ("sub", |a, b| a - b), ("mul", |a, b| a * b)];
        for (name, meaning) in binary {
            rows.add(format!("s_{name}_{t} ={t}, {t}, {t}"), move |l| meaning(l.x, l.y));
        }
        for (name, meaning) in [
            ("ceil", f64::ceil as fn(f64) -> f64),
            ("floor", f64::floor),
            ("trunc", f64::trunc),
            ("rndne", f64::round_ties_even),
        ] {
            rows.add(format!("s_{name}_{t} ={t}, {t}"), move |l| meaning(l.x));
        }
        rows.add(format!("s_fmac_{t} ={t}, {t}, {t}"), move |l| {
            let old = kind.decode(l.old & crate::number::ones(kind.bits()));
            if kind == F32 {
                (l.x as f32).mul_add(l.y as f32, old as f32).into()
            } else {
                l.x.mul_add(l.y, old)
            }
        });
        // Each relation's number has a bit for less, equal, greater and unordered.
        for (number, name) in (1..).zip("lt eq le gt lg ge o u nge nlg ngt nle neq nlt".split(' '))
        {
            rows.add(format!("s_cmp_{name}_{t} {t}, {t}"), move |l| {
                number >> l.x.partial_cmp(&l.y).map_or(3, |it| it as i32 + 1) & 1 == 1
            });
        }
    }
    rows.add("s_fmaak_f32 =f32, f32, f32, 0x40400000", |l| {
        f64::from((l.x as f32).mul_add(l.y as f32, 3.0))
    });
    rows.add("s_fmamk_f32 =f32, f32, 0x40400000, f32", |l| {
        f64::from((l.x as f32).mul_add(3.0, l.y as f32))
    });
    rows.add("s_cvt_f16_f32 =f16, f32", |l| l.x);
    rows.add("s_cvt_f32_f16 =f32, f16", |l| l.x);
    rows.add("s_cvt_hi_f32_f16 =f32, f16.hi", |l| l.x);
    for (t, kind) in [("i32", Signed(32)), ("u32", Unsigned(32))] {
        rows.add(format!("s_cvt_f32_{t} =f32, {t}"), |l| l.a as f64);
        rows.add(format!("s_cvt_{t}_f32 ={t}, f32"), move |l| kind.saturate(l.x as i128));
    }
}

/// What no row can say.
pub(super) fn cases(cases: &mut Cases) {
    // The harness names whole registers, so these are given as their words.
    for (text, words, [from, to]) in [
        ("v_mov_b16_e32 v6.h, v0.l", "0x7f0c3900", [0, 16]),
        ("v_mov_b16_e32 v6.l, v0.h", "0x7e0c3980", [16, 0]),
        ("v_mov_b16_e64 v6.h, v0.h", "0xd59c4806, 0x100", [16, 16]),
    ] {
        cases.add_lanewise(format!("// {text}\n.long {words}"), move |wave, lane| {
            wave.v[6][lane] & !(0xffff << to) | (wave.v[0][lane] >> from & 0xffff) << to
        });
    }
    cases.add("// v_swap_b16 v6.h, v0.l\n.long 0x7f0ccd00", |wave| {
        for lane in wave.lanes() {
            let (high, low) = (wave.v[6][lane], wave.v[0][lane]);
            (wave.v[6][lane], wave.v[0][lane]) =
                (high & 0xffff | low << 16, low & !0xffff | high >> 16);
        }
    });
    let inverted: [Logic; 2] = [("andn1", |a, b| !a & b), ("orn1", |a, b| !a | b)];
    for (name, logic) in LOGIC.into_iter().chain(inverted) {
        for kind in
            ["saveexec", "wrexec"].into_iter().take(if name.starts_with("andn") { 2 } else { 1 })
        {
            cases.add(format!("s_{name}_{kind}_b32 s6, s0"), move |wave| {
                let new = logic(wave.s[0].into(), wave.s[EXEC].into()) as u32;
                wave.s[6] = if kind == "wrexec" { new } else { wave.s[EXEC] };
                (wave.s[EXEC], wave.s[SCC]) = (new, (new != 0).into());
            });
        }
    }
    cases.add("s_add_i32 null, s0, null", |wave| wave.s[SCC] = 0);
    cases.add_lanewise("v_add_co_u32 v6, null, v0, 0x12345678", |wave, lane| {
        wave.v[0][lane].wrapping_add(0x1234_5678)
    });
    cases.add("s_round_mode 3\ns_cvt_f32_u32 s6, s0\ns_round_mode 0", |wave| {
        wave.s[6] = F32.encode(wave.s[0].into(), Rounding::TowardZero) as u32
    });
    cases.add(
        "s_denorm_mode 0\ns_and_b32 s6, s0, 0xffff\ns_mul_f32 s6, s6, 1.0\ns_denorm_mode 15",
        |wave| (wave.s[6], wave.s[SCC]) = (0, (wave.s[0] & 0xffff != 0).into()),
    );
    if cases.generation() >= 12 {
        cases.add("v_s_sqrt_f32 s6, 4.0\nv_s_rcp_f16 s7, -2.0", |wave| {
            [wave.s[6], wave.s[7]] = [2_f32.to_bits(), 0xb800]
        });
        cases.add("s_barrier_signal_isfirst -1\ns_barrier_wait -1\ns_barrier_signal -1\ns_barrier_wait -1", |wave| wave.s[SCC] = 1);
    }
}
