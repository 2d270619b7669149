//! The registers and constants that operations work on.

use offlane_arch::Register;

/// One register of a wave, or a temporary. The registers of a tuple have consecutive numbers.
///
/// The vector registers come first, then the vector temporaries, and then the scalar file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u16);

impl Reg {
    /// Enough for the operations of any one instruction.
    pub(crate) const TEMPORARIES: usize = 64;
    pub(crate) const VECTORS: usize = Register::VECTORS + Self::TEMPORARIES;
    pub(crate) const SCALARS: usize = 160;
    /// How many there are.
    pub const COUNT: usize = Self::VECTORS + Self::SCALARS;

    /// Where the wave is resident, as `HW_REG_HW_ID` says. The word before it is left zero, so that
    /// SCC can be read as a pair.
    pub(crate) const HW_ID: Self = Self::of(Register::Scc).word(2);
    /// The wave's waiting state at a barrier of the global wave sync. It can be read as a pair.
    pub(crate) const WAVE_SYNC: Self = Self::HW_ID.word(1);
    /// A pair that is always zero.
    pub(crate) const ZERO: Self = Self::HW_ID.word(2);
    /// A pair for results that nothing reads.
    pub(crate) const DISCARDED: Self = Self::ZERO.word(2);
    pub(crate) const FIRST_SCALAR_TEMPORARY: Self = Self::DISCARDED.word(2);
    pub(crate) const FIRST_TEMPORARY: Self = Self(Register::VECTORS as u16);

    /// The `Reg` for an architectural register.
    #[inline]
    pub const fn of(register: Register) -> Self {
        Self((register.index() + if register.is_vector() { 0 } else { Self::TEMPORARIES }) as u16)
    }

    /// The architectural register, or `None` for a register that only the emulator has.
    pub fn register(self) -> Option<Register> {
        match self.index() {
            index @ ..Register::VECTORS => Register::at(index),
            ..Self::VECTORS => None,
            index => Register::at(index - Self::TEMPORARIES),
        }
    }

    /// The register's index, which is below [`COUNT`](Self::COUNT).
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// A later register of the same tuple.
    #[inline]
    pub const fn word(self, index: usize) -> Self {
        Self(self.0.wrapping_add(index as u16))
    }

    /// Whether it has a word for each lane.
    #[inline]
    pub const fn is_vector(self) -> bool {
        self.index() < Self::VECTORS
    }

    /// Whether it lasts for only one instruction.
    #[inline]
    pub fn is_temporary(self) -> bool {
        self >= if self.is_vector() { Self::FIRST_TEMPORARY } else { Self::FIRST_SCALAR_TEMPORARY }
    }

    /// A scalar register's place in the scalar file.
    #[inline]
    pub(crate) const fn scalar_index(self) -> u8 {
        self.index().wrapping_sub(Self::VECTORS) as u8
    }
}

/// A source or a destination. Where an operation wants a word for each lane, a scalar or a constant
/// gives them all the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Value {
    /// As a source it is zero, and as a destination it discards.
    #[default]
    None,
    Registers {
        first: Reg,
        words: u8,
    },
    Constant {
        bits: u64,
        words: u8,
    },
}

impl Value {
    pub(crate) const fn of(register: Register, words: u8) -> Self {
        Self::Registers { first: Reg::of(register), words }
    }

    pub(crate) const fn word_constant(bits: u32) -> Self {
        Self::Constant { bits: bits as u64, words: 1 }
    }

    pub(crate) const fn pair_constant(bits: u64) -> Self {
        Self::Constant { bits, words: 2 }
    }

    /// How many words it has.
    #[inline]
    pub fn words(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Registers { words, .. } | Self::Constant { words, .. } => words,
        }
    }

    /// Its first register, if it is in registers.
    #[inline]
    pub fn first(self) -> Option<Reg> {
        if let Self::Registers { first, .. } = self { Some(first) } else { None }
    }

    /// Its registers.
    #[inline]
    pub fn regs(self) -> impl Iterator<Item = Reg> + Clone {
        let (first, words) = self.first().map_or((Reg::ZERO, 0), |first| (first, self.words()));
        (0..words.into()).map(move |index| first.word(index))
    }

    /// Whether it is in vector registers.
    pub fn is_vector(self) -> bool {
        self.first().is_some_and(Reg::is_vector)
    }

    /// The `words` words that start at index `from`, or `Value::None` if the value is too short.
    #[inline]
    pub fn part(self, from: u8, words: u8) -> Self {
        match self {
            _ if words == 0 || from.saturating_add(words) > self.words() => Self::None,
            Self::Registers { first, .. } => {
                Self::Registers { first: first.word(from.into()), words }
            }
            Self::Constant { bits, .. } if words == 1 => {
                Self::word_constant(bits.unbounded_shr(32 * u32::from(from)) as u32)
            }
            whole => whole,
        }
    }
}
