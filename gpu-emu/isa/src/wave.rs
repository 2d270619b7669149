//! The state of one wave: all that is needed to suspend it and go on later.

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::fast::FoldHasher;

use crate::FaultKind;
use crate::lane::{Bits, Sink, Sources};
use crate::opcode::{Traits, Type};
use crate::registers::{Slot, VectorFile};
use crate::step::{Scalar, Step};

pub(crate) const VCC: u8 = 106;
pub(crate) const M0: u8 = 124;
pub(crate) const EXEC: u8 = 126;
/// Registers from here on are the emulator's own, and no instruction can name them.
pub(crate) const NAMED_SCALARS: u8 = 128;
/// Always zero. Each of these has room for a pair.
pub(crate) const ZERO: u8 = 128;
pub(crate) const SCC: u8 = 130;
pub(crate) const SAVED_EXEC: u8 = 132;
/// Takes results that nothing reads.
pub(crate) const DISCARDED: u8 = 134;
pub(crate) const FIRST_TEMPORARY: u8 = 136;

pub(crate) struct Wave {
    /// Bytes, so that a pair is one load. Any `u8` is the first of up to 16 words.
    scalars: [u8; 4 * (256 + 16)],
    pub(crate) vectors: VectorFile,
    pub(crate) mode: Mode,
    /// Where the wave goes on after a jump.
    pub(crate) jump: u64,
    /// Its number within its group.
    pub(crate) number: u32,
}

impl Wave {
    pub(crate) fn new(number: u32) -> Result<Self, FaultKind> {
        Ok(Self { scalars: [0; _], vectors: VectorFile::new()?, mode: Mode(0), jump: 0, number })
    }

    pub(crate) fn copy_scalars(&mut self, other: &Self) {
        (self.scalars, self.mode) = (other.scalars, other.mode);
    }

    /// Of all that decides what it does from `pc` on.
    pub(crate) fn hash(&self, pc: u64, private: &[u8]) -> u64 {
        let mut hasher = FoldHasher::with_seed(pc, SharedSeed::global_fixed());
        hasher.write(&self.scalars[..4 * usize::from(SAVED_EXEC)]);
        for number in 0..=u8::MAX {
            hasher.write(bytemuck::bytes_of(&self.vectors[Slot::register(number)]));
        }
        hasher.write(private);
        hasher.finish()
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self, register: u8, count: usize) -> &mut [u8] {
        &mut self.scalars[4 * usize::from(register)..][..count]
    }

    #[inline(always)]
    fn load<const N: usize>(&self, register: u8) -> [u8; N] {
        let mut bytes = [0; N];
        bytes.copy_from_slice(&self.scalars[4 * usize::from(register)..][..N]);
        bytes
    }

    #[inline(always)]
    pub(crate) fn word(&self, register: u8) -> u32 {
        u32::from_le_bytes(self.load(register))
    }

    #[inline(always)]
    pub(crate) fn pair(&self, register: u8) -> u64 {
        u64::from_le_bytes(self.load(register))
    }

    #[inline(always)]
    pub(crate) fn set_word(&mut self, register: u8, value: u32) {
        self.bytes(register, 4).copy_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    pub(crate) fn set_pair(&mut self, register: u8, value: u64) {
        self.bytes(register, 8).copy_from_slice(&value.to_le_bytes());
    }

    /// A scalar operand of one or two words.
    #[inline(always)]
    pub(crate) fn read(&self, source: Scalar, words: u8) -> u64 {
        let register = source.register;
        source.constant | if words == 2 { self.pair(register) } else { self.word(register).into() }
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, register: u8, words: u8, value: u64) {
        match words {
            0 => {}
            1 => self.set_word(register, value as u32),
            _ => self.set_pair(register, value),
        }
    }

    /// The sources of a scalar instruction.
    #[inline(always)]
    pub(crate) fn operands<S: Sources>(&self, step: &Step) -> S::Values {
        let shared = Bits { own: 0, uniform: 0, flag: 0, lane: 0 };
        S::read(|index, words| self.read(step.scalars[index], words), shared)
    }

    /// Writes the result of a scalar instruction, and SCC if it has a flag.
    #[inline(always)]
    pub(crate) fn deliver<R: Sink>(&mut self, step: &Step, value: R::Value) {
        let (bits, flag) = R::write(value, false);
        self.write(step.scalar_result, const { R::TYPE.words() }, bits);
        if const { R::TRAITS.contains(Traits::FLAGS) } {
            self.set_scc(flag);
        }
    }

    #[inline(always)]
    pub(crate) fn exec(&self) -> u64 {
        self.pair(EXEC)
    }

    #[inline(always)]
    pub(crate) fn scc(&self) -> bool {
        self.word(SCC) != 0
    }

    #[inline(always)]
    pub(crate) fn set_scc(&mut self, value: bool) {
        self.set_word(SCC, value.into());
    }
}

/// The MODE register. Code is translated for the mode that it runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mode(pub(crate) u32);

impl Mode {
    pub(crate) const CLAMPS_NAN: u32 = 1 << 8;
    pub(crate) const IEEE: u32 = 1 << 9;
    pub(crate) const SATURATES_HALVES: u32 = 1 << 23;
    pub(crate) const INDEXED: u32 = 1 << 27;
    pub(crate) const SKIPS_VECTORS: u32 = 1 << 28;
    /// The depth of the stack of forks lies from this bit up.
    pub(crate) const FORKS: u32 = 29;

    /// Without the bits that no translation depends on.
    pub(crate) fn essentials(self) -> Self {
        let floats = 0xff | Self::CLAMPS_NAN | Self::IEEE | Self::SATURATES_HALVES;
        Self(self.0 & (floats | Self::INDEXED | Self::SKIPS_VECTORS))
    }

    pub(crate) fn has(self, bit: u32) -> bool {
        self.0 & bit != 0
    }

    pub(crate) fn set(&mut self, bit: u32, on: bool) {
        self.0 = self.0 & !bit | if on { bit } else { 0 };
    }

    /// Floats have one setting, and halves share the other with doubles.
    fn setting(self, first_bit: u32, kind: Type) -> u32 {
        self.0 >> (first_bit + if kind == Type::F32 { 0 } else { 2 }) & 3
    }

    /// 0 to 3: to nearest, up, down, towards zero.
    pub(crate) fn rounding(self, kind: Type) -> u32 {
        self.setting(0, kind)
    }

    pub(crate) fn flushes_sources(self, kind: Type) -> bool {
        kind.is_float() && self.setting(4, kind) & 1 == 0
    }

    pub(crate) fn flushes_results(self, kind: Type) -> bool {
        kind.is_float() && self.setting(4, kind) & 2 == 0
    }
}
