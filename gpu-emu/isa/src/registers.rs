//! A wave's vector registers, renamed so that a result never overwrites its own sources.
//!
//! A handler reads any registers and writes *spares*. Committing a spare swaps two pointers when all
//! lanes are on, and blends otherwise, so no handler needs a masked form.
//!
//! The first `OWNED` entries of the table and the spares point at distinct vectors of the file's own
//! mapping. The other entries point at constants, and are never written or swapped.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use crate::FaultKind;
use crate::cpu::Cpu;
use crate::instruction::INLINE_FLOATS;
use crate::step::Scalar;
use crate::wave::ZERO;

pub(crate) const LANES: usize = 64;
/// The lanes that the host's vector instructions take at once.
pub(crate) const ROW: usize = 8;

/// A word for each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Vector(pub(crate) [u32; LANES]);

impl Vector {
    pub(crate) const ZERO: Self = Self([0; LANES]);

    #[inline(always)]
    pub(crate) fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        let mut vector = Self::ZERO;
        for lane in 0..LANES {
            vector[lane] = word(lane);
        }
        vector
    }

    /// All ones for each of `lanes`.
    #[inline(always)]
    pub(crate) fn of_mask(lanes: u64) -> Self {
        let mut vector = Self::ZERO;
        for (index, row) in vector.rows_mut().iter_mut().enumerate() {
            *row = row_mask(lanes, index);
        }
        vector
    }

    #[inline(always)]
    pub(crate) fn rows(&self) -> &[[u32; ROW]; LANES / ROW] {
        bytemuck::must_cast_ref(self)
    }

    #[inline(always)]
    pub(crate) fn rows_mut(&mut self) -> &mut [[u32; ROW]; LANES / ROW] {
        bytemuck::must_cast_mut(self)
    }

    /// A bit for each lane that is not zero.
    pub(crate) fn nonzero(&self) -> u64 {
        let byte = |row: &[u32; ROW]| (0..ROW).map(|lane| u8::from(row[lane] != 0) << lane).sum();
        u64::from_le_bytes(self.rows().each_ref().map(byte))
    }

    /// Takes `lanes` from `other`.
    #[inline(always)]
    pub(crate) fn blend(&mut self, other: &Self, lanes: u64) {
        for (index, row) in self.rows_mut().iter_mut().enumerate() {
            let (old, new, mask) = (*row, other.rows()[index], row_mask(lanes, index));
            *row = std::array::from_fn(|lane| old[lane] ^ (old[lane] ^ new[lane]) & mask[lane]);
            // GCC runs most of its code in lane 0 alone.
            if index == 0 && lanes >> ROW == 0 {
                return;
            }
        }
    }
}

impl Deref for Vector {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Vector {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// All ones for each lane of one row that is among `lanes`.
#[inline(always)]
pub(crate) fn row_mask(lanes: u64, row: usize) -> [u32; ROW] {
    #[repr(align(32))]
    struct Masks([[u32; ROW]; 256]);
    static MASKS: Masks = {
        let mut masks = [[0; ROW]; 256];
        let mut index = 0;
        while index < 256 * ROW {
            let (bits, lane) = (index / ROW, index % ROW);
            masks[bits][lane] = ((bits >> lane) as u32 & 1).wrapping_neg();
            index += 1;
        }
        Masks(masks)
    };
    MASKS.0[usize::from((lanes >> (row * ROW)) as u8)]
}

/// The numbers of the lanes in a mask, lowest first.
#[inline(always)]
pub(crate) fn each_lane(mut lanes: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize % LANES)?;
        lanes &= lanes - 1;
        Some(lane)
    })
}

const NAMED: usize = 256;
/// Enough for the steps of any one instruction.
pub(crate) const TEMPORARIES: usize = 40;
/// Each holds one word in all its lanes: first for the scalar registers, then for literals.
const SPLATS: usize = 256;
const FIRST_SPLAT: usize = NAMED + TEMPORARIES + SPARES;
const OWNED: usize = FIRST_SPLAT + SPLATS;
pub(crate) const SLOTS: usize = 1024;
const SPARES: usize = 4;

/// The inline constants of every type. Each has two slots, for its lower and upper word.
const CONSTANTS: [u64; 108] = {
    let mut values = [0; _];
    let mut index = 0;
    while index < values.len() {
        let (_, half, float, double) = INLINE_FLOATS[index % 9];
        values[index] = match index {
            0..81 => (index as i64 - 16) as u64,
            81..90 => half as u64,
            90..99 => float as u64,
            _ => double,
        };
        index += 1;
    }
    values
};

static CONSTANT_VECTORS: [Vector; 2 * CONSTANTS.len()] = {
    let mut vectors = [Vector::ZERO; _];
    let mut index = 0;
    while index < vectors.len() {
        vectors[index] = Vector([(CONSTANTS[index / 2] >> (32 * (index % 2))) as u32; LANES]);
        index += 1;
    }
    vectors
};

/// A register, a temporary or a constant. The words of a wide value have consecutive slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(u16);

impl Slot {
    pub(crate) const ZERO: Self = Self(OWNED as u16 + 2 * 16);
    pub(crate) const ONE: Self = Self(Self::ZERO.0 + 2);

    /// Temporaries that no instruction uses.
    pub(crate) const PREVIEW: Self = Self((NAMED + TEMPORARIES) as u16);

    pub(crate) const fn register(number: u8) -> Self {
        Self(number as u16)
    }

    pub(crate) fn temporary(number: usize) -> Self {
        Self((NAMED + number) as u16)
    }

    /// Where `scalar` is kept as a vector. It is often there already, from an earlier instruction.
    pub(crate) fn splat(scalar: Scalar) -> Self {
        const LITERALS: u64 = 48;
        let index = match scalar.register {
            ZERO => {
                SPLATS
                    - 2
                    - 2 * ((scalar.constant.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % LITERALS)
                        as usize
            }
            register => register.into(),
        };
        Self((FIRST_SPLAT + index) as u16)
    }

    /// A slot that holds `value` in every lane, if there is one.
    pub(crate) fn constant(value: u64, words: u8) -> Option<Self> {
        let matches = |&it: &u64| if words == 1 { it as u32 == value as u32 } else { it == value };
        CONSTANTS.iter().position(matches).map(|index| Self((OWNED + 2 * index) as u16))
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

    /// Whether it can be written.
    pub(crate) fn is_owned(self) -> bool {
        self.index() < OWNED
    }

    /// The number of the register, if this is one.
    pub(crate) fn number(self) -> Option<u8> {
        self.0.try_into().ok()
    }
}

pub(crate) struct VectorFile {
    table: Table,
    spares: [NonNull<Vector>; SPARES],
    _storage: MmapMut,
}

// SAFETY: the pointers lead only to the file's own mapping and to immutable statics.
unsafe impl Send for VectorFile {}

/// The registers, to read.
pub(crate) struct Table([NonNull<Vector>; SLOTS]);

impl std::ops::Index<Slot> for Table {
    type Output = Vector;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &Vector {
        // SAFETY: every entry is valid, and writing one needs `&mut` to the file that has this table.
        unsafe { self.0[slot.index()].as_ref() }
    }
}

/// Where a handler puts the words of its result.
pub(crate) type Spares<'a> = [&'a mut Vector; SPARES];

impl VectorFile {
    /// Mapped, so that registers which a kernel never uses take no memory.
    pub(crate) fn new() -> Result<Self, FaultKind> {
        let size = (OWNED + SPARES) * size_of::<Vector>();
        let mut storage = MmapMut::map_anon(size).map_err(|_| FaultKind::OutOfMemory { size })?;
        let vectors: &mut [Vector] = bytemuck::cast_slice_mut(&mut storage);
        let constants = CONSTANT_VECTORS.iter().cycle().map(NonNull::from);
        let mut pointers = vectors.iter_mut().map(NonNull::from).chain(constants);
        let mut next = |_| pointers.next().expect("a vector for each spare and slot");
        let (spares, table) = (std::array::from_fn(&mut next), Table(std::array::from_fn(next)));
        Ok(Self { table, spares, _storage: storage })
    }

    #[inline(always)]
    pub(crate) fn split(&mut self) -> (&Table, Spares<'_>) {
        let [a, b, c, d] = &mut self.spares;
        // SAFETY: the spares are distinct from each other and from the table, and `self` is borrowed.
        (&self.table, unsafe { [a.as_mut(), b.as_mut(), c.as_mut(), d.as_mut()] })
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, slot: Slot) -> &mut Vector {
        // SAFETY: an owned entry is the only pointer to its vector, and `self` is borrowed.
        unsafe { self.table.0[..OWNED][usize::from(slot.0)].as_mut() }
    }

    /// Moves `lanes` of the first `words` spares to `result`. A temporary takes all lanes.
    #[inline(always)]
    pub(crate) fn commit(&mut self, cpu: impl Cpu, result: Slot, words: usize, lanes: u64) {
        if lanes == u64::MAX || result.number().is_none() {
            let owned = &mut self.table.0[..OWNED][result.0.into()..][..words];
            for (entry, spare) in owned.iter_mut().zip(&mut self.spares) {
                std::mem::swap(entry, spare);
            }
        } else {
            self.blend(cpu, result, words, lanes);
        }
    }

    #[inline(always)]
    fn blend(&mut self, cpu: impl Cpu, result: Slot, words: usize, lanes: u64) {
        for word in 0..words {
            // SAFETY: a spare is distinct from every register, and `self` is borrowed.
            let spare = unsafe { self.spares[word].as_ref() };
            let register = self.get_mut(result.word(word));
            cpu.apart(
                #[inline(always)]
                move || register.blend(spare, lanes),
            );
        }
    }
}

impl Deref for VectorFile {
    type Target = Table;

    #[inline(always)]
    fn deref(&self) -> &Table {
        &self.table
    }
}
