//! An operand of a decoded instruction: where its value is, its type and its modifiers.

use crate::op::Half;
use crate::register::Register;
use crate::types::{Field, Type};

/// A source or a destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operand {
    /// Where its value is.
    pub source: Source,
    /// What it holds.
    pub kind: Type,
    /// How many registers it takes, or would take if it were not a constant.
    pub words: u8,
    /// Its sign is cleared.
    pub abs: bool,
    /// Its sign is flipped, after `abs`.
    pub neg: bool,
    /// The part of it that SDWA selects is sign-extended.
    pub sext: bool,
    /// Which half of its register the operand is, if the encoding names halves of registers.
    pub half: Option<Half>,
}

/// Where an operand's value is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The instruction has no such operand.
    #[default]
    None,
    /// In registers, from this one on.
    Register(Register),
    /// In a read-only value of the hardware's.
    Special(Special),
    /// In an inline constant from -16 to 64.
    Integer(i8),
    /// In an inline float.
    Float(&'static InlineFloat),
    /// In the word after the instruction, or in a field of its own.
    Literal(u32),
}

/// The sources that the assembler calls `src_shared_base` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Special {
    SharedBase,
    SharedLimit,
    PrivateBase,
    PrivateLimit,
    PopsExitingWaveId,
    Vccz,
    Execz,
    Scc,
    /// It reads as zero, and discards what is written to it.
    Null,
}

/// A float that needs no literal, with its bits in each size.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct InlineFloat {
    pub text: &'static str,
    pub f16: u16,
    pub f32: u32,
    pub f64: u64,
}

const fn inline(text: &'static str, f16: u16, value: f64) -> InlineFloat {
    InlineFloat { text, f16, f32: (value as f32).to_bits(), f64: value.to_bits() }
}

/// The inline floats, in the order of their operand codes. The last is 1/2π, which the hardware
/// rounds down.
pub const INLINE_FLOATS: &[InlineFloat; 9] = &[
    inline("0.5", 0x3800, 0.5),
    inline("-0.5", 0xb800, -0.5),
    inline("1.0", 0x3c00, 1.0),
    inline("-1.0", 0xbc00, -1.0),
    inline("2.0", 0x4000, 2.0),
    inline("-2.0", 0xc000, -2.0),
    inline("4.0", 0x4400, 4.0),
    inline("-4.0", 0xc400, -4.0),
    inline("0.15915494", 0x3118, f64::from_bits(0x3fc4_5f30_6dc9_c882)),
];

impl Operand {
    /// An operand without modifiers.
    pub fn new(source: Source, kind: Type) -> Self {
        Self { source, kind, words: kind.words(), ..Self::default() }
    }

    /// Whether the instruction has it.
    pub fn is_present(self) -> bool {
        self.source != Source::None
    }

    /// Its first register, if it is in registers.
    pub fn register(self) -> Option<Register> {
        if let Source::Register(first) = self.source { Some(first) } else { None }
    }

    /// Whether it is in vector registers.
    pub fn is_vector(self) -> bool {
        self.register().is_some_and(Register::is_vector)
    }

    /// Its bits if it is a constant, as wide as its registers would be.
    pub fn constant(self) -> Option<u64> {
        let bits = match (self.source, self.kind) {
            (source, Type::B32x2 | Type::F32x2) => {
                Self::new(source, Type::B32).constant()? * 0x1_0000_0001
            }
            (Source::Float(float), Type::Bf16 | Type::Bf16x2) => (float.f32 >> 16).into(),
            (Source::Integer(value), _) => i64::from(value) as u64,
            (Source::Float(float), Type::F16 | Type::F16x2) => float.f16.into(),
            (Source::Float(float), _) if self.words == 1 => float.f32.into(),
            (Source::Float(float), _) => float.f64,
            (Source::Literal(word), Type::F64) => u64::from(word) << 32,
            (Source::Literal(word), Type::I64) => word as i32 as u64,
            (Source::Literal(field), Type::Field(Field::Simm16)) => (field as i16 as u32).into(),
            (Source::Literal(word), _) => word.into(),
            _ => return None,
        };
        Some(if self.words == 1 { bits & 0xffff_ffff } else { bits })
    }

    /// The operand's bits if it is a literal or a field of the instruction, and otherwise zero.
    pub fn field(self) -> u32 {
        if let Source::Literal(field) = self.source { field } else { 0 }
    }
}
