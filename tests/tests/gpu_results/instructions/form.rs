//! A row in one encoding, with particular operands and modifiers: its text and its effect.

use super::lanes::Dpp;
use super::row::{Lane, Outcome, Row, Trait, Value};
use super::wave::{EXEC, RESULT, SCC, VCC, Wave};
use crate::number::{F32, Kind, Rounding, ones};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Vector(usize),
    Scalar(usize),
    /// Its text and its bits.
    Constant(&'static str, u64),
}

/// What becomes of the rest of a register when a field of it is written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rest {
    Zeroed,
    SignExtended,
    Preserved,
    Unspecified,
}

#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub(super) kind: Kind,
    pub(super) origin: Origin,
    /// The first bit and the width of the field that is used.
    pub(super) field: (u32, u32),
    pub(super) rest: Rest,
    pub(super) absolute: bool,
    pub(super) negated: bool,
}

/// The operands of one computation. A packed instruction makes two.
#[derive(Clone)]
pub(super) struct Pass {
    pub(super) sources: Vec<Operand>,
    pub(super) result: Option<Operand>,
}

#[derive(Clone)]
pub(super) struct Form {
    pub(super) row: Row,
    pub(super) passes: Vec<Pass>,
    /// What follows the mnemonic, such as `_e64`.
    pub(super) encoding: &'static str,
    /// What follows the operands.
    pub(super) modifiers: String,
    /// The scalar registers that stand in for VCC.
    pub(super) mask: usize,
    pub(super) dpp: Option<Dpp>,
    pub(super) clamp: bool,
    /// Denormals are flushed, IEEE mode is off, and the result is multiplied by this.
    pub(super) flushed_scale: Option<f64>,
    pub(super) rounding: Rounding,
}

impl Operand {
    fn parse(word: &str, origin: Origin) -> Option<Self> {
        let (name, half) = word.split_once('.').unwrap_or((word, ""));
        let kind = Kind::named(name)?;
        let (field, rest) = match half {
            "" => ((0, kind.bits()), Rest::Zeroed),
            _ => ((if half == "hi" { 16 } else { 0 }, 16), Rest::Preserved),
        };
        Some(Self { kind, origin, field, rest, absolute: false, negated: false })
    }

    fn text(&self, with_modifiers: bool) -> String {
        let register = |file, first: usize| match self.kind.bits() {
            64 => format!("{file}[{first}:{}]", first + 1),
            _ => format!("{file}{first}"),
        };
        let text = match self.origin {
            Origin::Vector(first) => register('v', first),
            Origin::Scalar(first) => register('s', first),
            Origin::Constant(text, _) => text.into(),
        };
        match (self.negated, self.absolute) {
            _ if !with_modifiers => text,
            _ if self.rest == Rest::SignExtended => format!("sext({text})"),
            (true, true) => format!("-|{text}|"),
            (true, false) => format!("-{text}"),
            (false, true) => format!("|{text}|"),
            (false, false) => text,
        }
    }

    fn register(&self, wave: &Wave, lane: usize) -> u64 {
        match self.origin {
            Origin::Vector(first) => wave.vector(first, lane),
            Origin::Scalar(first) => wave.scalar(first),
            Origin::Constant(_, bits) => bits,
        }
    }

    /// The operand that `register` holds, after its modifiers.
    fn read(&self, register: u64) -> u64 {
        let (mut bits, sign) =
            (register >> self.field.0 & ones(self.field.1), 1 << (self.kind.bits() - 1));
        if self.rest == Rest::SignExtended {
            bits = Kind::Signed(self.field.1).wrap(bits.into()) as u64;
        }
        (if self.absolute { bits & !sign } else { bits }) ^ if self.negated { sign } else { 0 }
    }

    fn write(&self, wave: &mut Wave, lane: usize, bits: u64, actual: u64) {
        let (first, width) = self.field;
        let (mask, field) = (ones(width) << first, (bits & ones(width)) << first);
        let register = match self.rest {
            Rest::Zeroed => field,
            Rest::SignExtended => (Kind::Signed(width).wrap(bits.into()) as u64) << first,
            Rest::Preserved => field | self.register(wave, lane) & !mask,
            Rest::Unspecified => field | actual & !mask,
        };
        match self.origin {
            Origin::Vector(first) => wave.set_vector(first, lane, self.kind.bits(), register),
            Origin::Scalar(first) => wave.set_scalar(first, self.kind.bits(), register),
            Origin::Constant(..) => unreachable!("a constant is no result"),
        }
    }
}

impl Form {
    /// The row with registers for operands, in whichever encoding the assembler likes.
    pub(super) fn plain(row: Row) -> Self {
        let origin = if row.text.starts_with("s_") { Origin::Scalar } else { Origin::Vector };
        let mut pass = Pass { sources: Vec::new(), result: None };
        for word in row.text.split([' ', ',']) {
            match word.strip_prefix('=') {
                Some(word) => pass.result = Operand::parse(word, origin(RESULT)),
                None => pass.sources.extend(Operand::parse(word, origin(2 * pass.sources.len()))),
            }
        }
        if let Some(result) = pass.result.as_mut().filter(|_| row.has(Trait::LooseTop)) {
            result.rest = Rest::Unspecified;
        }
        let mut passes = vec![pass; if row.has(Trait::Packed) { 2 } else { 1 }];
        if let [_, upper] = &mut passes[..] {
            upper.sources.iter_mut().chain(&mut upper.result).for_each(|it| it.field.0 = 16);
            upper.result.iter_mut().for_each(|result| result.rest = Rest::Preserved);
        }
        Self {
            row,
            passes,
            encoding: "",
            modifiers: String::new(),
            mask: VCC,
            dpp: None,
            clamp: false,
            flushed_scale: None,
            rounding: Rounding::Nearest,
        }
    }

    pub(super) fn is_scalar(&self) -> bool {
        self.row.text.starts_with("s_")
    }

    /// The types of the sources. An accumulator counts as the third.
    pub(super) fn kinds(&self) -> [Kind; 3] {
        let Pass { sources, result } = &self.passes[0];
        [0, 1, 2].map(|at| {
            sources
                .get(at)
                .or(result.as_ref())
                .or(sources.first())
                .map_or(Kind::Unsigned(32), |it| it.kind)
        })
    }

    pub(super) fn assembly(&self) -> String {
        let (mnemonic, operands) = self.row.text.split_once(' ').unwrap_or((&self.row.text, ""));
        let (pass, is_packed) = (&self.passes[0], self.passes.len() == 2);
        let mut sources = pass.sources.iter();
        let words = operands.split(' ').map(|word| {
            let (name, comma) = word.strip_suffix(',').map_or((word, ""), |name| (name, ","));
            let text = match name {
                "vcc" if self.mask != VCC => format!("s[{}:{}]", self.mask, self.mask + 1),
                _ if name.starts_with('=') => pass.result.unwrap().text(false),
                _ if Operand::parse(name, Origin::Vector(0)).is_none() => name.into(),
                _ => sources.next().unwrap().text(!is_packed),
            };
            text + comma
        });
        let operands = words.collect::<Vec<_>>().join(" ");
        let mode = if self.flushed_scale.is_some() { 0x100 } else { 0x3f0 | self.rounding_bits() };
        let setting = format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 10), {mode:#x}\n");
        let setting = if mode == 0x3f0 { "" } else { &setting };
        format!("{setting}{mnemonic}{} {operands} {}", self.encoding, self.modifiers)
    }

    /// Floats have one field of MODE, and the other formats share the next. Only its own is set.
    fn rounding_bits(&self) -> u32 {
        let (pass, direction) = (&self.passes[0], self.rounding as u32);
        let floats = pass.sources.iter().chain(&pass.result).filter(|it| it.kind.is_float());
        floats.fold(0, |bits, it| bits | direction << if it.kind == F32 { 0 } else { 2 })
    }

    /// Does to `wave` what the instruction should. Where there is a choice, it follows `actual`.
    pub(super) fn apply(&self, wave: &mut Wave, actual: &Wave) {
        let before = *wave;
        if self.is_scalar() {
            let flag = self.compute(&self.passes[0], &before, wave, actual, 0, before.s[SCC] == 1);
            wave.s[SCC] = flag.map_or(before.s[SCC], u32::from);
            return;
        }
        let mut mask = 0;
        for lane in before.lanes() {
            for pass in &self.passes {
                let flag = before.scalar(self.mask) >> lane & 1 == 1;
                let flag = self.compute(pass, &before, wave, actual, lane, flag);
                mask |= u64::from(flag == Some(true)) << lane;
            }
        }
        if self.row.text.contains(" vcc,") {
            wave.set_scalar(self.mask, 64, mask);
        }
        if self.row.text.starts_with("v_cmpx") {
            wave.set_scalar(EXEC, 64, mask);
        }
    }

    fn compute(
        &self,
        pass: &Pass,
        before: &Wave,
        wave: &mut Wave,
        actual: &Wave,
        index: usize,
        flag: bool,
    ) -> Option<bool> {
        let (mut integers, mut floats) = ([0; 3], [0.0; 3]);
        for (at, source) in pass.sources.iter().enumerate() {
            let bits = source.read(match &self.dpp {
                Some(dpp) if at == 0 => dpp.fetch(before, index)?.into(),
                _ => source.register(before, index),
            });
            integers[at] = source.kind.wrap(bits.into());
            if source.kind.is_float() {
                floats[at] = self.flush(source.kind, source.kind.decode(bits));
            }
        }
        let ([a, b, c], [x, y, z]) = (integers, floats);
        let old = pass.result.map_or(0, |result| result.register(before, index));
        let lane = Lane { a, b, c, x, y, z, old, flag, index, rounding: self.rounding };
        let Outcome(value, flag) = (self.row.meaning)(lane);
        if let (Some(value), Some(result)) = (value, pass.result) {
            let actual = result.register(actual, index);
            let found = actual >> result.field.0 & ones(result.field.1);
            let rounding =
                if self.row.has(Trait::Approximate) { Rounding::Nearest } else { self.rounding };
            let bits = self.modify(value, result.kind).settle(result.kind, rounding, found);
            result.write(wave, index, bits, actual);
        }
        flag
    }

    fn flush(&self, kind: Kind, value: f64) -> f64 {
        if self.flushed_scale.is_some() { kind.flush(value) } else { value }
    }

    /// Applies the output modifiers. The manual does not give the sign of a zero that they make.
    fn modify(&self, value: Value, kind: Kind) -> Value {
        let clamp = |value: f64| if value > 0.0 { value.min(1.0) } else { 0.0 };
        match (value, self.flushed_scale) {
            (Value::Integer(value), _) if self.clamp && self.row.has(Trait::Saturates) => {
                Value::Integer(kind.saturate(value))
            }
            (Value::Float(value), _) if self.clamp => Value::Near(kind.round(clamp(value)), 0.0),
            (Value::Near(value, error), _) if self.clamp => Value::Near(clamp(value), error),
            // Nor does it say whether they precede rounding, which shows at the range's ends.
            (Value::Float(value), Some(scale)) if scale != 1.0 => {
                let is_extreme =
                    value.abs() < 4.0 * kind.smallest_normal() || kind.round(value).is_infinite();
                if is_extreme { Value::Any } else { Value::Float(value * scale) }
            }
            (Value::Float(value), Some(_)) if kind.is_denormal(value) => {
                if kind.round(value).abs() == kind.smallest_normal() {
                    Value::Any
                } else {
                    Value::Float(kind.flush(value))
                }
            }
            _ => value,
        }
    }
}
