//! Conversions to and from the narrow floats. These conversions differ only in their formats and
//! counts, so one type describes them all.

use super::signature::{Properties, Signature};
use crate::number::NumberFormat;
use crate::types::Type;

/// A conversion of a list of numbers in each lane. Its sources are the numbers, then any seed, and
/// then any scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conversion {
    /// The format of the sources.
    pub from: NumberFormat,
    /// The format of the results.
    pub to: NumberFormat,
    /// How many numbers each lane converts.
    pub count: u8,
    /// Whether the numbers come from two sources in turn.
    pub is_interleaved: bool,
    /// Whether a random seed decides the direction of rounding, instead of rounding to nearest.
    pub is_stochastic: bool,
    /// Whether the narrower format is scaled by a power of two, which is given as the exponent of a
    /// float.
    pub is_scaled: bool,
}

impl Conversion {
    /// The conversion of two 32-bit floats to a pair of 16-bit floats.
    pub const TWO_HALVES: Self = Self::new(2, NumberFormat::F32, NumberFormat::F16).interleaved();

    /// The bits of the numbers in one source.
    pub const fn source_bits(self) -> u32 {
        self.from.bits() * self.count as u32 / if self.is_interleaved { 2 } else { 1 }
    }

    /// The bits of its result.
    pub const fn result_bits(self) -> u32 {
        self.to.bits() * self.count as u32
    }

    /// Its operands.
    pub const fn signature(self) -> Signature {
        let numbers = operand(self.from, self.source_bits());
        let (mut sources, mut count) = ([numbers; 4], if self.is_interleaved { 2 } else { 1 });
        if self.is_stochastic {
            (sources[count], count) = (Type::B32, count + 1);
        }
        if self.is_scaled {
            (sources[count], count) = (Type::F32, count + 1);
        }
        let result = operand(self.to, self.result_bits());
        Signature::new(sources.split_at(count).0, &[result], Properties::EXACT)
    }

    pub(crate) const fn new(count: u8, from: NumberFormat, to: NumberFormat) -> Self {
        Self { from, to, count, is_interleaved: false, is_stochastic: false, is_scaled: false }
    }

    pub(crate) const fn interleaved(self) -> Self {
        Self { is_interleaved: true, ..self }
    }

    pub(crate) const fn stochastic(self) -> Self {
        Self { is_stochastic: true, ..self }
    }

    pub(crate) const fn scaled(self) -> Self {
        Self { is_scaled: true, ..self }
    }
}

const fn operand(format: NumberFormat, bits: u32) -> Type {
    match (format, bits) {
        (NumberFormat::F32, 32) => Type::F32,
        (NumberFormat::F32, 64) => Type::F32x2,
        (NumberFormat::F16, 16) => Type::F16,
        (NumberFormat::F16, 32) => Type::F16x2,
        (NumberFormat::Bf16, 16) => Type::Bf16,
        (NumberFormat::Bf16, 32) => Type::Bf16x2,
        (_, ..=32) => Type::B32,
        _ => Type::Words((bits / 32) as u8),
    }
}
