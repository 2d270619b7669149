//! Where a step finds its operands.
//!
//! Every vector source is a *slot* of one table, so a handler needs no variants for scalars or
//! constants. The table has the IR's vector registers, then four slots for unused results, then the
//! splats, and then the inline constants.

use offlane_arch::INLINE_FLOATS;

use crate::ir::{Reg, Value};
use crate::lanes::{LANES, Vector};

const FIRST_UNUSED: usize = Reg::VECTORS;
/// A *splat* holds the same word in all its lanes. There is one for each scalar register, followed
/// by those for literals.
const FIRST_SPLAT: usize = FIRST_UNUSED + 4;
const LITERAL_PAIRS: usize = 42;
/// The number of slots that can be written.
pub(super) const OWNED: usize = FIRST_SPLAT + Reg::SCALARS + 2 * LITERAL_PAIRS;
pub(super) const SLOTS: usize = 1024;

/// The inline integers and doubles take two words each. The inline `f16` and `f32` values follow
/// them.
const PAIRS: usize = 81 + 9;
const CONSTANTS: [u32; 2 * PAIRS + 18] = {
    let mut words = [0; _];
    let mut index = 0;
    while index < PAIRS {
        let float = &INLINE_FLOATS[index % 9];
        let pair = if index < 81 { (index as i64 - 16) as u64 } else { float.f64 };
        (words[2 * index], words[2 * index + 1]) = (pair as u32, (pair >> 32) as u32);
        words[2 * PAIRS + index % 9] = float.f16 as u32;
        words[2 * PAIRS + 9 + index % 9] = float.f32;
        index += 1;
    }
    words
};

const _: () = assert!(OWNED + CONSTANTS.len() <= SLOTS);

pub(super) static CONSTANT_VECTORS: [Vector; CONSTANTS.len()] = {
    let mut vectors = [Vector::ZERO; _];
    let mut index = 0;
    while index < vectors.len() {
        vectors[index] = Vector([CONSTANTS[index]; LANES]);
        index += 1;
    }
    vectors
};

/// An entry of the table. The words of a wide value have consecutive slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(u16);

impl Slot {
    /// Two words of zero.
    pub(crate) const ZERO: Self = Self(OWNED as u16 + 2 * 16);
    /// Four words that no operation reads.
    pub(crate) const UNUSED: Self = Self(FIRST_UNUSED as u16);

    /// The slot of a vector register or temporary.
    #[inline(always)]
    pub(crate) const fn of(reg: Reg) -> Self {
        Self(reg.index() as u16)
    }

    /// The splat for `scalar`, which often still holds its value from an earlier instruction.
    /// Literals are hashed into a few shared slots, and each `attempt` gives a different one, to
    /// avoid a collision.
    pub(crate) fn splat(scalar: ScalarSource, attempt: usize) -> Self {
        let hash = (scalar.constant.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
        let index = match scalar.register {
            ScalarSource::NO_REGISTER => Reg::SCALARS + 2 * ((hash + attempt) % LITERAL_PAIRS),
            register => register.into(),
        };
        Self((FIRST_SPLAT + index) as u16)
    }

    /// A slot that always holds `bits` in every lane, if there is one.
    pub(crate) fn constant(bits: u64, words: u8) -> Option<Self> {
        let wanted = &[bits as u32, (bits >> 32) as u32][..words.min(2).into()];
        let index = CONSTANTS.chunks_exact(wanted.len()).position(|it| it == wanted)?;
        Some(Self((OWNED + index * wanted.len()) as u16))
    }

    /// The slot of a later word of the same value.
    #[inline(always)]
    pub(crate) fn word(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index as u16))
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % SLOTS
    }
}

/// A scalar register or a constant. Its value is the OR of both fields, of which one is always
/// zero, so reading it takes no branch.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed)]
pub(crate) struct ScalarSource {
    pub(crate) constant: u64,
    pub(crate) register: u8,
}

impl ScalarSource {
    const NO_REGISTER: u8 = Reg::ZERO.scalar_index();
    pub(crate) const ZERO: Self = Self::constant(0);

    pub(crate) const fn constant(constant: u64) -> Self {
        Self { constant, register: Self::NO_REGISTER }
    }

    pub(crate) const fn words(low: u32, high: u32) -> Self {
        Self::constant((high as u64) << 32 | low as u64)
    }

    /// Converts a value that is not in vector registers.
    pub(crate) fn of(value: Value) -> Self {
        match value {
            Value::None => Self::ZERO,
            Value::Registers { first, .. } => Self { constant: 0, register: first.scalar_index() },
            Value::Constant { bits, .. } => Self::constant(bits),
        }
    }
}
