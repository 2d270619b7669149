//! What a memory instruction does. Which memory it accesses follows from its format.

use crate::types::Type;

/// A half of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Half {
    Low,
    High,
}

/// An operation on memory. Sizes are the bytes of one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants say what each field is")]
#[non_exhaustive]
pub enum MemoryOp {
    /// A load. With `d16`, it fills only that half of its register.
    Load { size: u8, signed: bool, d16: Option<Half> },
    /// A load after which groups of lanes transpose their elements of this many bits.
    LoadTransposed { size: u8, bits: u8 },
    /// A store of the register's bytes, beginning at the half `from`.
    Store { size: u8, from: Half },
    /// A load or a store of one element of a buffer, which is converted according to its format.
    /// With `d16`, the components are halves of registers, beginning at that half.
    Formatted { stores: bool, components: u8, d16: Option<Half> },
    /// An atomic update.
    Atomic { size: u8, operation: Atomic },
    /// Two accesses to LDS, whose offsets count in units of `stride` times the size.
    Pair { size: u8, stride: u8, loads: bool, stores: bool },
    /// An update of LDS with a value from elsewhere in LDS.
    Src2 { size: u8, operation: Atomic },
    /// Increases or decreases the word of LDS at M0 by the number of active lanes, and returns its
    /// old value.
    Count(Atomic),
    /// A store of data from LDS.
    StoreFromLds,
    /// Writes a cache back, or invalidates it.
    Fence,
    /// Says that a cache line is no longer needed.
    Discard,
    /// Translates an address ahead of its use.
    Probe,
    /// Fetches into a cache, from an address or else from near the instruction itself.
    Prefetch { has_base: bool },

    /// A load or a store of up to 32 registers. M0 has a bit for each register that takes part.
    Block { loads: bool },
    /// Reads the counter of cycles, or with `real_time` the clock whose rate is fixed.
    Clock { real_time: bool },
}

/// How an atomic update computes the new value from the old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Atomic {
    Swap,
    /// The data are the new value, and the extra operand is the expected one.
    CompareSwap,
    CompareSwapFloat,
    /// Swaps in each word of the data that has its top bit set, with that bit cleared.
    ConditionalExchange,
    Add,
    Subtract,
    SubtractFrom,
    /// Counts up to the data, then wraps to zero.
    Increment,
    Decrement,
    /// Subtracts the data unless that would underflow, and otherwise adds the extra operand.
    Wrap,
    /// Subtracts the data unless that would underflow, and otherwise leaves zero.
    SubtractOrZero,
    /// Subtracts the data unless that would underflow.
    ConditionalSubtract,
    Min,
    Max,
    MinSigned,
    MaxSigned,
    And,
    Or,
    Xor,
    MaskOr,
    AddFloat,
    AddPackedF16,
    AddPackedBf16,
    MinFloat,
    MaxFloat,
}

impl Atomic {
    /// Whether it takes an extra operand besides the data.
    pub const fn has_two_operands(self) -> bool {
        matches!(self, Self::CompareSwap | Self::CompareSwapFloat | Self::Wrap | Self::MaskOr)
    }
}

const fn words(size: u8) -> Type {
    Type::Words(size.div_ceil(4))
}

const fn formatted(components: u8, d16: Option<Half>) -> Type {
    words(components * if d16.is_some() { 2 } else { 4 })
}

impl MemoryOp {
    /// The type of the operation's result. `returns` says whether an atomic update gives its old
    /// value.
    pub(crate) const fn result(self, returns: bool) -> Type {
        match self {
            Self::Load { size, .. } | Self::LoadTransposed { size, .. } => words(size),
            Self::Atomic { size, .. } if returns => words(size),
            Self::Pair { size, loads: true, .. } => words(2 * size),
            Self::Formatted { stores: false, components, d16 } => formatted(components, d16),
            Self::Count(_) => words(4),
            Self::Block { loads: true } => words(128),
            Self::Clock { .. } => words(8),
            _ => Type::None,
        }
    }

    /// The type of each value that it takes from registers, and how many there are.
    pub(crate) const fn data(self) -> (Type, u8) {
        match self {
            Self::Atomic { size, operation } if operation.has_two_operands() => (words(size), 2),
            Self::Pair { size, stores: true, .. } => (words(size), 2),
            Self::Formatted { stores: true, components, d16 } => (formatted(components, d16), 1),
            Self::Block { loads: false } => (words(128), 1),
            Self::Store { size, .. } | Self::Atomic { size, .. } => (words(size), 1),
            _ => (Type::None, 0),
        }
    }

    /// The type of all the operation's data as one tuple, which is how every format but DS names
    /// it.
    pub(crate) const fn data_tuple(self) -> Type {
        let (each, count) = self.data();
        Type::Words(each.words() * count)
    }

    pub(crate) fn has_address(self) -> bool {
        !matches!(self, Self::Fence | Self::Clock { .. })
    }

    pub(crate) fn can_load_to_lds(self, is_wide: bool) -> bool {
        matches!(self, Self::Load { size, d16: None, .. } if size <= 4 || is_wide && size >= 12)
    }
}
