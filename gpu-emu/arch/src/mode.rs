//! The MODE register, which says how a wave's floats round and how its registers are indexed.

use crate::types::Type;

/// The bits of the register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode(pub u32);

/// The direction in which a result is rounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Rounding {
    NearestEven,
    Up,
    Down,
    TowardZero,
}

impl Mode {
    /// FP_ROUND and FP_DENORM.
    pub const FLOAT_MODE: u32 = 0xff;
    /// `clamp` turns a NaN into zero.
    pub const DX10_CLAMP: u32 = 1 << 8;
    /// Signalling NaNs are treated as IEEE 754 says, and `omod` is ignored.
    pub const IEEE: u32 = 1 << 9;
    /// A 16-bit float that overflows becomes the greatest finite value instead of infinity.
    pub const FP16_OVFL: u32 = 1 << 23;
    /// M0 is added to the numbers of vector registers.
    pub const GPR_IDX_EN: u32 = 1 << 27;
    /// Vector instructions are skipped.
    pub const VSKIP: u32 = 1 << 28;
    /// The first bit of CSP, which is the depth of the stack of forks.
    pub const CSP_SHIFT: u32 = 29;

    /// Whether any of `bits` is set.
    #[inline]
    pub fn has(self, bits: u32) -> bool {
        self.0 & bits != 0
    }

    /// The two bits that apply to `kind`, in the field at `first_bit`. `F32` has one pair, and
    /// `F16` and `F64` share the other.
    fn setting(self, first_bit: u32, kind: Type) -> u32 {
        self.0 >> (first_bit + if kind == Type::F32 { 0 } else { 2 }) & 3
    }

    /// How a result of this type is rounded.
    pub fn rounding(self, kind: Type) -> Rounding {
        use Rounding::*;
        [NearestEven, Up, Down, TowardZero][self.setting(0, kind) as usize]
    }

    /// Whether a denormal source of this type counts as zero.
    pub fn flushes_sources(self, kind: Type) -> bool {
        kind.is_float() && self.setting(4, kind) & 1 == 0
    }

    /// Whether a denormal result of this type becomes zero.
    pub fn flushes_results(self, kind: Type) -> bool {
        kind.is_float() && self.setting(4, kind) & 2 == 0
    }
}
