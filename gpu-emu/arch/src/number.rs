//! The formats of the numbers that matrix instructions and conversions pack into registers.

use crate::target::{Features, Target};

/// How one element is encoded. Elements lie end to end in a lane's registers, from the lowest bit on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the manuals' names")]
#[non_exhaustive]
pub enum NumberFormat {
    F64,
    F32,
    /// A float of which only ten bits of the fraction count.
    Xf32,
    F16,
    Bf16,
    /// OCP's E4M3.
    Fp8,
    /// OCP's E5M2.
    Bf8,
    /// E4M3 with a greater bias, whose only NaN takes the place of the negative zero.
    Fp8Fnuz,
    /// E5M2 with a greater bias, whose only NaN takes the place of the negative zero.
    Bf8Fnuz,
    /// E2M3.
    Fp6,
    /// E3M2.
    Bf6,
    /// E2M1.
    Fp4,
    I32,
    I8,
    U8,
    I4,
    U4,
}

impl NumberFormat {
    /// The bits of one element.
    #[inline]
    pub const fn bits(self) -> u32 {
        use NumberFormat::*;
        match self {
            F64 => 64,
            F32 | Xf32 | I32 => 32,
            F16 | Bf16 => 16,
            Fp8 | Bf8 | Fp8Fnuz | Bf8Fnuz | I8 | U8 => 8,
            Fp6 | Bf6 => 6,
            Fp4 | I4 | U4 => 4,
        }
    }

    /// The registers that `count` elements take.
    pub const fn words(self, count: u32) -> u8 {
        (self.bits() * count).div_ceil(32) as u8
    }

    /// The format that this name means on `target`. The same mnemonics stand for OCP's 8-bit
    /// formats on some GPUs, and for the FNUZ formats on others.
    pub fn on(self, target: &Target) -> Self {
        match self {
            Self::Fp8 if target.has(Features::FP8_FNUZ) => Self::Fp8Fnuz,
            Self::Bf8 if target.has(Features::FP8_FNUZ) => Self::Bf8Fnuz,
            other => other,
        }
    }
}
