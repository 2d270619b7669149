//! Registers and constants as text.

use std::fmt::{self, Display, Formatter};

use super::field;
use crate::op::Half;
use crate::operand::{INLINE_FLOATS, Operand, Source, Special};
use crate::types::{Field, Type};

impl Display for Operand {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let bar = if self.abs { "|" } else { "" };
        let (before, after) = match (self.sext, self.neg) {
            (true, _) => ("sext(", ")"),
            // A minus sign would read as part of the number.
            (_, true) if !self.abs && self.constant().is_some() => ("neg(", ")"),
            (_, true) => ("-", ""),
            _ => ("", ""),
        };
        write!(out, "{before}{bar}")?;
        match (self.source, self.kind) {
            (Source::None, _) => Ok(()),
            (Source::Register(first), _)
                if first.is_vector()
                    && let Some(half) = self.half =>
            {
                write!(out, "{first}.{}", if half == Half::High { 'h' } else { 'l' })
            }
            (Source::Register(first), _) => first.tuple(self.words).fmt(out),
            (Source::Special(special), _) => special.fmt(out),
            (Source::Literal(word), Type::Field(Field::Imm32)) => {
                constant(out, word.into(), Type::B32)
            }
            (Source::Literal(bits), Type::Field(kind)) => field::write(out, kind, bits),
            (Source::Literal(word), Type::I64) => constant(out, word.into(), Type::B64),
            // LLVM prints the 16-bit float here, although the hardware reads the 32-bit float's low
            // bits.
            (Source::Float(float), Type::B16) => write!(out, "{:#x}", float.f16),
            (source, Type::B32x2 | Type::F32x2) => Operand::new(source, Type::B32).fmt(out),
            _ => constant(out, self.constant().unwrap_or_default(), self.kind),
        }?;
        write!(out, "{bar}{after}")
    }
}

impl Display for Special {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::SharedBase => "src_shared_base",
            Self::SharedLimit => "src_shared_limit",
            Self::PrivateBase => "src_private_base",
            Self::PrivateLimit => "src_private_limit",
            Self::PopsExitingWaveId => "src_pops_exiting_wave_id",
            Self::Vccz => "src_vccz",
            Self::Execz => "src_execz",
            Self::Scc => "src_scc",
            Self::Null => "null",
        })
    }
}

/// Prints a constant. A value that has an inline constant is printed as that, even if it was
/// encoded as a literal.
fn constant(out: &mut Formatter<'_>, bits: u64, kind: Type) -> fmt::Result {
    let integer = match kind {
        Type::F16 | Type::Bf16 => (bits as i16).into(),
        _ if kind.words() == 1 => (bits as i32).into(),
        _ => bits as i64,
    };
    let float = INLINE_FLOATS.iter().find(|float| match kind {
        Type::F16 => bits as u16 == float.f16,
        Type::Bf16 => bits as u16 == (float.f32 >> 16) as u16,
        Type::Bf16x2 => bits == (float.f32 >> 16).into(),
        Type::F16x2 => bits == float.f16.into(),
        _ if kind.words() == 1 => bits == float.f32.into(),
        _ => bits == float.f64,
    });
    match float {
        _ if (-16..=64).contains(&integer) => write!(out, "{integer}"),
        // A double's 1/2π has more digits.
        Some(float) if kind.words() == 2 && float.text.len() > 4 => {
            out.write_str("0.15915494309189532")
        }
        Some(float) => out.write_str(float.text),
        None if kind == Type::F64 => write!(out, "{:#x}", bits >> 32),
        None if kind.is_half_word() => write!(out, "{:#x}", bits as u16),
        None => write!(out, "{bits:#x}"),
    }
}
