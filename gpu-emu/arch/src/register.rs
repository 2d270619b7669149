//! The registers of a wave, by name. Each holds one word, or one for each lane.
//!
//! Families encode some of them differently, so no operand code appears outside the decoder.

use std::fmt;

/// One register. The variants have the manuals' names, and `Agpr` is an accumulation register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Register {
    Vgpr(u8),
    Agpr(u8),
    Sgpr(u8),
    Ttmp(u8),
    VccLo,
    VccHi,
    ExecLo,
    ExecHi,
    FlatScratchLo,
    FlatScratchHi,
    XnackMaskLo,
    XnackMaskHi,
    M0,
    Mode,
    Scc,
}

use Register::*;

const FIRST_AGPR: usize = 256;
const FIRST_SGPR: usize = Register::VECTORS;
const FIRST_TTMP: usize = FIRST_SGPR + 106;
const FIRST_NAMED: usize = FIRST_TTMP + 16;

/// The registers that have no number, in the order of their indices.
#[rustfmt::skip]
const NAMED: [(Register, &str); 11] = [
    (VccLo, "vcc_lo"), (VccHi, "vcc_hi"), (ExecLo, "exec_lo"), (ExecHi, "exec_hi"),
    (FlatScratchLo, "flat_scratch_lo"), (FlatScratchHi, "flat_scratch_hi"),
    (XnackMaskLo, "xnack_mask_lo"), (XnackMaskHi, "xnack_mask_hi"),
    (M0, "m0"), (Mode, "mode"), (Scc, "scc"),
];

impl Register {
    /// The number of vector registers, which have a word for each lane. They have the lowest
    /// indices.
    pub const VECTORS: usize = 512;
    /// The number of all registers.
    pub const COUNT: usize = FIRST_NAMED + NAMED.len();

    /// The register's index among all registers. The registers of a tuple have consecutive indices.
    #[inline]
    pub const fn index(self) -> usize {
        match self {
            Vgpr(number) => number as usize,
            Agpr(number) => FIRST_AGPR + number as usize,
            Sgpr(number) => FIRST_SGPR + number as usize,
            Ttmp(number) => FIRST_TTMP + number as usize,
            VccLo => FIRST_NAMED,
            VccHi => FIRST_NAMED + 1,
            ExecLo => FIRST_NAMED + 2,
            ExecHi => FIRST_NAMED + 3,
            FlatScratchLo => FIRST_NAMED + 4,
            FlatScratchHi => FIRST_NAMED + 5,
            XnackMaskLo => FIRST_NAMED + 6,
            XnackMaskHi => FIRST_NAMED + 7,
            M0 => FIRST_NAMED + 8,
            Mode => FIRST_NAMED + 9,
            Scc => FIRST_NAMED + 10,
        }
    }

    /// The register that has this [`index`](Self::index).
    pub fn at(index: usize) -> Option<Self> {
        Some(match index {
            ..FIRST_AGPR => Vgpr(index as u8),
            FIRST_AGPR..FIRST_SGPR => Agpr((index - FIRST_AGPR) as u8),
            FIRST_SGPR..FIRST_TTMP => Sgpr((index - FIRST_SGPR) as u8),
            FIRST_TTMP..FIRST_NAMED => Ttmp((index - FIRST_TTMP) as u8),
            _ => NAMED.get(index - FIRST_NAMED)?.0,
        })
    }

    /// Whether it has a word for each lane.
    #[inline]
    pub const fn is_vector(self) -> bool {
        matches!(self, Vgpr(_) | Agpr(_))
    }

    /// The name of the tuple of `words` registers that begins with it, such as `v[2:3]` or `vcc`.
    pub fn tuple(self, words: u8) -> impl fmt::Display {
        fmt::from_fn(move |out| {
            let (file, first) = match self {
                Vgpr(number) => ("v", number),
                Agpr(number) => ("a", number),
                Sgpr(number) => ("s", number),
                Ttmp(number) => ("ttmp", number),
                _ => {
                    let name = NAMED[self.index() - FIRST_NAMED].1;
                    return out.write_str(if words > 1 {
                        name.trim_end_matches("_lo")
                    } else {
                        name
                    });
                }
            };
            match words {
                ..=1 => write!(out, "{file}{first}"),
                _ => write!(out, "{file}[{first}:{}]", u32::from(first) + u32::from(words) - 1),
            }
        })
    }
}

impl fmt::Display for Register {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tuple(1).fmt(out)
    }
}

/// A set of registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RegisterSet([u64; Register::COUNT.div_ceil(64)]);

impl RegisterSet {
    /// Adds the tuple of `words` registers that begins with `first`.
    pub fn insert(&mut self, first: Register, words: u8) {
        for index in (first.index()..Register::COUNT).take(words.into()) {
            self.0[index / 64] |= 1 << (index % 64);
        }
    }

    /// Adds all of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(word, more)| *word |= more);
    }

    /// Whether it has any register of the tuple of `words` that begins with `first`.
    #[inline]
    pub fn overlaps(&self, first: Register, words: u8) -> bool {
        let mut indices = (first.index()..Register::COUNT).take(words.into());
        indices.any(|index| self.0[index / 64] >> (index % 64) & 1 != 0)
    }

    /// Whether `register` is in it.
    pub fn contains(&self, register: Register) -> bool {
        let index = register.index();
        self.0.get(index / 64).is_some_and(|word| word >> (index % 64) & 1 != 0)
    }

    /// Its registers, in the order of their indices.
    pub fn iter(&self) -> impl Iterator<Item = Register> {
        (0..Register::COUNT).filter_map(Register::at).filter(|&register| self.contains(register))
    }
}

impl fmt::Debug for RegisterSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.iter()).finish()
    }
}
