//! The other ways to write a row: encodings, kinds of operand, modifiers and modes.
//!
//! Not every instruction has every one of them. LLVM's assembler decides which exist.

use fastrand::Rng;

use super::form::{Form, Operand, Origin, Rest};
use super::lanes::Dpp;
use super::row::Trait;
use crate::number::{Kind, Rounding};

const FIELDS: [(&str, (u32, u32)); 7] = [
    ("DWORD", (0, 32)),
    ("WORD_0", (0, 16)),
    ("WORD_1", (16, 16)),
    ("BYTE_0", (0, 8)),
    ("BYTE_1", (8, 8)),
    ("BYTE_2", (16, 8)),
    ("BYTE_3", (24, 8)),
];

pub(super) fn of(plain: &Form, random: &mut Rng) -> Vec<Form> {
    let (row, result) = (&plain.row, plain.passes[0].result);
    let (count, is_packed) = (plain.passes[0].sources.len(), row.has(Trait::Packed));
    let mut forms = Vec::new();
    if count == 0 {
        return forms;
    }
    let mut vary = |change: &mut dyn FnMut(&mut Form)| change(forms.push_mut(plain.clone()));

    let source = random.usize(..count);
    if result.is_some() && !row.text.contains("sad_pk") {
        let shared = plain.passes[0].sources[source].origin;
        vary(&mut |form| each(form, None, |result| result.origin = shared));
    }
    if is_packed {
        // An integer is extended into the upper half, and a float leaves that zero.
        let mut inline = vec![Origin::Constant("5", 5), Origin::Constant("-3", !2)];
        inline.extend(plain.kinds()[0].is_float().then_some(Origin::Constant("-2.0", 0xc000)));
        for constant in inline {
            vary(&mut |form| each(form, Some(source), |source| source.origin = constant));
        }
    } else if !row.text.contains("op_sel") && !row.text.starts_with("v_dot2") {
        let [inline, literal] = constants(plain.kinds()[0], random);
        vary(&mut |form| each(form, Some(0), |source| source.origin = literal));
        vary(&mut |form| each(form, Some(0), |source| source.origin = inline));
    }
    if plain.is_scalar() {
        return forms;
    }
    vary(&mut |form| each(form, Some(source), |it| it.origin = Origin::Scalar(2 * source)));
    if row.text.contains("vcc") && !row.text.starts_with("v_div_fmas") {
        vary(&mut |form| form.mask = 8);
    }
    if result.is_some_and(|result| result.kind.is_float()) {
        for rounding in [Rounding::Up, Rounding::Down, Rounding::TowardZero] {
            vary(&mut |form| form.rounding = rounding);
        }
    }
    if row.has(Trait::Unmodified) {
        return forms;
    }
    if result.is_some() && !row.has(Trait::Wraps) {
        vary(&mut |form| (form.clamp, form.modifiers) = (true, "clamp".into()));
    }
    if row.has(Trait::Flushes) {
        vary(&mut |form| form.flushed_scale = Some(1.0));
        for (text, scale) in [("mul:2", 2.0), ("mul:4", 4.0), ("div:2", 0.5)] {
            vary(&mut |form| (form.flushed_scale, form.modifiers) = (Some(scale), text.into()));
        }
    }
    if is_packed {
        (0..4).for_each(|_| vary(&mut |form| shuffle_halves(form, random)));
        return forms;
    }
    vary(&mut |form| {
        form.encoding = "_e64";
        change_signs(form, random);
    });
    vary(&mut |form| select_fields(form, random));
    if !row.text.contains("op_sel") && plain.kinds()[0].bits() == 16 {
        (0..2).for_each(|_| vary(&mut |form| select_halves(form, random)));
    }
    if !row.text.contains(" vcc,") {
        vary(&mut |form| {
            let dpp = random.choice(Dpp::all(&mut random.clone())).unwrap();
            (form.encoding, form.modifiers) = ("_dpp", dpp.text());
            form.dpp = Some(dpp);
            change_signs(form, random);
        });
    }
    forms
}

/// Changes a source, or with `None` the result, in every pass.
fn each(form: &mut Form, source: Option<usize>, change: impl Fn(&mut Operand)) {
    for pass in &mut form.passes {
        change(source.map_or(pass.result.as_mut(), |at| pass.sources.get_mut(at)).unwrap());
    }
}

/// An inline constant and a literal.
fn constants(kind: Kind, random: &mut Rng) -> [Origin; 2] {
    let format = Kind::Float(if kind.bits() == 24 { 32 } else { kind.bits() });
    let float =
        |text: &'static str| (text, format.encode(text.parse().unwrap(), Rounding::Nearest));
    let mut inline = vec![("0", 0), ("3", 3), ("64", 64), ("-1", u64::MAX), ("-16", !15)];
    if kind.is_float() || kind.bits() > 16 {
        inline.extend(["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0"].map(float));
        inline.push(float("0.15915494309189532"));
    }
    let literal = match kind {
        Kind::Float(_) => float("-12.25"),
        _ if kind.bits() <= 16 => ("0x9234", 0x9234),
        _ if kind.bits() == 64 => ("0x12345678", 0x1234_5678),
        _ => ("0x92b45678", 0x92b4_5678),
    };
    [random.choice(inline).unwrap(), literal].map(|(text, bits)| Origin::Constant(text, bits))
}

fn change_signs(form: &mut Form, random: &mut Rng) {
    for source in form.passes[0].sources.iter_mut().filter(|source| source.kind.is_float()) {
        (source.absolute, source.negated) = (random.bool(), random.bool());
    }
}

/// SDWA. A float is never cut, but a half may lie in either word.
fn select_fields(form: &mut Form, random: &mut Rng) {
    change_signs(form, random);
    let mut choose = |operand: &mut Operand| {
        let (name, field) = FIELDS[match operand.kind {
            Kind::Float(16) => random.usize(1..3),
            Kind::Float(_) => 0,
            _ => random.usize(..FIELDS.len()),
        }];
        operand.field = field;
        (name, random.usize(..3))
    };
    form.encoding = "_sdwa";
    let pass = &mut form.passes[0];
    if let Some(result) = &mut pass.result {
        let (mut name, rest) = choose(result);
        // The manual does not say what lies above a 16-bit result before it is placed.
        if result.kind.bits() == 16 && name == "DWORD" {
            (name, result.field) = FIELDS[1];
        }
        let rests =
            [("PAD", Rest::Zeroed), ("SEXT", Rest::SignExtended), ("PRESERVE", Rest::Preserved)];
        result.rest = rests[rest].1;
        form.modifiers += &format!("dst_sel:{name} dst_unused:UNUSED_{} ", rests[rest].0);
    }
    for (index, source) in pass.sources.iter_mut().enumerate() {
        let (name, extension) = choose(source);
        if extension == 0 && !source.kind.is_float() {
            source.rest = Rest::SignExtended;
        }
        form.modifiers += &format!("src{index}_sel:{name} ");
    }
}

fn list(name: &str, bits: impl Iterator<Item = bool>) -> String {
    format!("{name}:{:?} ", bits.map(u8::from).collect::<Vec<_>>())
}

/// VOP3's `op_sel`.
fn select_halves(form: &mut Form, random: &mut Rng) {
    let pass = &mut form.passes[0];
    let upper = pass.sources.iter_mut().chain(&mut pass.result).map(|operand| {
        let is_upper = operand.kind.bits() == 16 && random.bool();
        if is_upper {
            (operand.field.0, operand.rest) = (16, Rest::Preserved);
        }
        is_upper
    });
    form.modifiers = list("op_sel", upper);
}

/// VOP3P's `op_sel` and `neg`, for each half of the result.
fn shuffle_halves(form: &mut Form, random: &mut Rng) {
    for (pass, name) in form.passes.iter_mut().zip(["op_sel", "op_sel_hi"]) {
        for source in &mut pass.sources {
            source.field.0 = 16 * random.u32(..2);
            source.negated = source.kind.is_float() && random.bool();
        }
        form.modifiers += &list(name, pass.sources.iter().map(|source| source.field.0 == 16));
    }
    for (pass, name) in form.passes.iter().zip(["neg_lo", "neg_hi"]) {
        if pass.sources[0].kind.is_float() {
            form.modifiers += &list(name, pass.sources.iter().map(|source| source.negated));
        }
    }
}
