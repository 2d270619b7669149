//! Registers and constants as text.

use std::fmt::{self, Display, Formatter};

use super::immediate;
use crate::instruction::{INLINE_FLOATS, Operand, Place};
use crate::opcode::{Immediate, Type};

impl Display for Operand {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let bar = if self.absolute { "|" } else { "" };
        let (before, after) = match (self.sign_extended, self.negated) {
            (true, _) => ("sext(", ")"),
            // A minus sign would read as part of the number.
            (_, true) if !self.absolute && self.constant().is_some() => ("neg(", ")"),
            (_, true) => ("-", ""),
            _ => ("", ""),
        };
        write!(out, "{before}{bar}")?;
        let words = self.kind.words();
        match (self.place, self.kind) {
            (Place::None, _) => Ok(()),
            (Place::Vector(number), _) => registers(out, "v", number, words),
            (Place::Scalar(code), _) => scalar(out, code, words),
            (Place::Special(code), _) => out.write_str(special(code)),
            (Place::Literal(word), Type::Immediate(Immediate::Literal)) => {
                constant(out, word.into(), Type::B32)
            }
            (Place::Literal(field), Type::Immediate(kind)) => immediate::write(out, kind, field),
            (Place::Literal(word), Type::I64) => constant(out, word.into(), Type::B64),
            // LLVM shows the half here, although the hardware reads the float's low bits.
            (Place::Float(index), Type::B16) => {
                write!(out, "{:#x}", INLINE_FLOATS[usize::from(index)].1)
            }
            _ => constant(out, self.constant().unwrap_or_default(), self.kind),
        }?;
        write!(out, "{bar}{after}")
    }
}

fn registers(out: &mut Formatter<'_>, file: &str, first: u8, words: u8) -> fmt::Result {
    match words {
        1 => write!(out, "{file}{first}"),
        _ => write!(out, "{file}[{first}:{}]", first + (words - 1)),
    }
}

fn scalar(out: &mut Formatter<'_>, code: u8, words: u8) -> fmt::Result {
    let pair = match code {
        0..=101 => return registers(out, "s", code, words),
        108..=123 => return registers(out, "ttmp", code - 108, words),
        124 => return out.write_str("m0"),
        102 | 103 => "flat_scratch",
        104 | 105 => "xnack_mask",
        106 | 107 => "vcc",
        _ => "exec",
    };
    let half = if words == 2 { "" } else { ["_lo", "_hi"][usize::from(code & 1)] };
    write!(out, "{pair}{half}")
}

fn special(code: u8) -> &'static str {
    match code {
        235 => "src_shared_base",
        236 => "src_shared_limit",
        237 => "src_private_base",
        238 => "src_private_limit",
        239 => "src_pops_exiting_wave_id",
        251 => "src_vccz",
        252 => "src_execz",
        _ => "src_scc",
    }
}

/// A value that could be inline prints as if it were, even from a literal.
fn constant(out: &mut Formatter<'_>, bits: u64, kind: Type) -> fmt::Result {
    let integer = match kind {
        Type::F16 => (bits as i16).into(),
        _ if kind.words() == 1 => (bits as i32).into(),
        _ => bits as i64,
    };
    let float = INLINE_FLOATS.iter().find(|&&(_, half, float, double)| match kind {
        Type::F16 => bits as u16 == half,
        Type::F16x2 => bits == half.into(),
        _ if kind.words() == 1 => bits == float.into(),
        _ => bits == double,
    });
    match float {
        _ if (-16..=64).contains(&integer) => write!(out, "{integer}"),
        Some((text, ..)) if kind.words() == 2 && text.len() > 4 => {
            out.write_str("0.15915494309189532")
        }
        Some((text, ..)) => out.write_str(text),
        None if kind == Type::F64 => write!(out, "{:#x}", bits >> 32),
        None if kind.is_half_word() => write!(out, "{:#x}", bits as u16),
        None => write!(out, "{bits:#x}"),
    }
}
