//! The registers of one wave, which are all that is needed to suspend it and resume it later.

use std::mem::offset_of;

use offlane_arch::{Family, Mode, Register, WaveSize};

use super::slot::{ScalarSource, Slot};
use super::vector_file::VectorFile;
use crate::fault::FaultKind;
use crate::ir::Reg;
use crate::lanes::{LANES, Vector};

pub(crate) const EXEC: u8 = Reg::of(Register::ExecLo).scalar_index();
pub(crate) const M0: u8 = Reg::of(Register::M0).scalar_index();
pub(crate) const MODE: u8 = Reg::of(Register::Mode).scalar_index();
pub(crate) const SCC: u8 = Reg::of(Register::Scc).scalar_index();

pub(crate) struct Wave {
    /// The scalar registers. They are stored as bytes, so that a pair is read with one load. The
    /// array has room for 16 words from any `u8` index on, so indexing needs no bounds check.
    scalars: [u8; 4 * (256 + 16)],
    pub(crate) vectors: VectorFile,
    /// Where the wave goes on after a jump.
    pub(crate) jump: u64,
    /// Its number within its group.
    pub(crate) number: u32,
    /// The GPU's family, which determines the layout of buffer resources.
    pub(crate) family: Family,
    size: WaveSize,
}

impl Wave {
    /// Where compiled code finds the scalar registers, and the pointers to the vector ones.
    pub(crate) const SCALARS_OFFSET: usize = offset_of!(Self, scalars);
    pub(crate) const TABLE_OFFSET: usize = offset_of!(Self, vectors.table);

    pub(crate) fn new(number: u32) -> Result<Self, FaultKind> {
        Ok(Self {
            scalars: [0; _],
            vectors: VectorFile::new(number)?,
            jump: 0,
            number,
            family: Family::Gfx9,
            size: WaveSize::Wave64,
        })
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> WaveSize {
        self.size
    }

    pub(crate) fn set_size(&mut self, size: WaveSize) {
        (self.size, self.vectors.all_lanes) = (size, size.all_lanes());
    }

    /// Copies the scalar registers and the size of `other`.
    pub(crate) fn copy_scalars(&mut self, other: &Self) {
        self.scalars = other.scalars;
        self.set_size(other.size);
    }

    /// Zeroes the scalar registers, and the first `vectors` vector registers.
    pub(crate) fn clear(&mut self, vectors: usize) {
        self.scalars.fill(0);
        let first = Slot::of(Reg::of(Register::Vgpr(0)));
        (0..vectors).for_each(|index| *self.vectors.get_mut(first.word(index)) = Vector::ZERO);
    }

    /// Any register, as a word for each lane.
    #[inline]
    pub(crate) fn lanes(&self, reg: Reg) -> Vector {
        match reg.is_vector() {
            true => self.vectors[Slot::of(reg)],
            false => Vector([self.word(reg.scalar_index()); LANES]),
        }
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
    pub(crate) fn read(&self, source: ScalarSource, words: u8) -> u64 {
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

    /// A scalar operand that has a bit for each lane.
    #[inline(always)]
    pub(crate) fn mask(&self, source: ScalarSource) -> u64 {
        self.read(source, 2) & self.vectors.all_lanes
    }

    /// Writes a lane mask. In a wave of 32, it takes one register, and the next is unchanged.
    #[inline(always)]
    pub(crate) fn set_mask(&mut self, register: u8, lanes: u64) {
        match self.size {
            WaveSize::Wave32 => self.set_word(register, lanes as u32),
            WaveSize::Wave64 => self.set_pair(register, lanes),
        }
    }

    /// The active lanes.
    #[inline(always)]
    pub(crate) fn exec(&self) -> u64 {
        self.pair(EXEC) & self.vectors.all_lanes
    }

    #[inline(always)]
    pub(crate) fn mode(&self) -> Mode {
        Mode(self.word(MODE))
    }
}
