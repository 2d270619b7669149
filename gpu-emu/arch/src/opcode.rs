//! A row of a family's table: the number and the mnemonic that it gives an operation.

use std::fmt;

use crate::op::{Op, Properties};
use crate::target::{Features, Target};
use crate::types::Type;

/// The microcode format in which an opcode has its number. Most of VOP1, VOP2 and VOPC can also be
/// encoded as VOP3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Format {
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Scratch,
    Global,
    Mubuf,
    Mtbuf,
    /// With gfx12's VIMAGE and VSAMPLE, which share its numbers.
    Mimg,
}

impl Format {
    /// Whether the scalar unit runs it.
    pub fn is_scalar(self) -> bool {
        self <= Self::Smem
    }
}

bitflags::bitflags! {
    /// How an opcode supplies its operation's operands, and where it puts the result.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u32 {
        /// Its last source is its destination.
        const ACCUMULATES = 1 << 0;
        /// Its second source is the literal that follows it.
        const LITERAL_FACTOR = 1 << 1;
        /// Its third source is the literal that follows it.
        const LITERAL_ADDEND = 1 << 2;
        /// It has no VOP3, SDWA or DPP encoding.
        const E32_ONLY = 1 << 3;
        /// Its mask goes to EXEC too.
        const CMPX = 1 << 4;
        /// It takes `op_sel`.
        const OP_SEL = 1 << 5;
        /// Its 16-bit result leaves the register's upper half unchanged, instead of clearing it.
        const PRESERVES_HIGH = 1 << 6;
        /// Its 16-bit result goes to the upper half.
        const WRITES_HIGH = 1 << 7;
        /// It applies its operation to both halves of its operands.
        const PACKED = 1 << 8;
        /// Each source is a 32-bit or a 16-bit float, as `op_sel_hi` says.
        const MIXED = 1 << 9;
        /// Its 16-bit constant is not sign-extended.
        const ZERO_EXTENDS = 1 << 10;
        /// It is an atomic update of LDS that returns the old value.
        const RETURNS = 1 << 11;
        /// Its address in LDS is M0 plus a word for each lane.
        const ADDTID = 1 << 12;
        /// It is a scalar access whose base is a buffer resource.
        const BUFFER_BASE = 1 << 13;
        /// It is a scalar access to private memory.
        const SCRATCH_BASE = 1 << 14;
        /// Its source is an accumulation register.
        const ACC_SRC = 1 << 15;
        /// Its destination is an accumulation register.
        const ACC_DST = 1 << 16;
        /// It loads into LDS instead of registers.
        const TO_LDS = 1 << 17;
        /// Its `cbsz` and `blgp` choose the formats of its matrices.
        const CHOOSES_FORMATS = 1 << 18;
        /// It has no VOP3 encoding, but may have DPP.
        const NO_VOP3 = 1 << 24;
        /// It has no DPP encoding, although its types allow one.
        const NO_DPP = 1 << 25;
        /// Its last source is half a register, although its operation takes a word.
        const HALF_LAST = 1 << 26;
        /// Its destination is half a register, although its operation gives a word.
        const HALF_DST = 1 << 30;
        /// Its source is the upper half of a scalar register.
        const READS_HIGH = 1 << 27;
        /// It is computed once for the whole wave, from and to scalar registers.
        const UNIFORM = 1 << 28;
        /// `neg_lo` says which of its factors are signed.
        const CHOOSES_SIGNS = 1 << 29;
        /// It is a fence for a cache that only the waves of one work-group share.
        const GROUP_SCOPE = 1 << 31;
    }
}

/// One row of a table.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Opcode {
    /// The format in which it has its number.
    pub format: Format,
    pub(crate) number: u16,
    pub(crate) mnemonic: &'static str,
    /// What it does.
    pub op: Op,
    /// How it supplies the operands.
    pub traits: Traits,
    /// The features that a model needs in order to have the opcode.
    pub requires: Features,
    /// A model that has any of these features lacks the opcode.
    pub excludes: Features,
    properties: Properties,
    /// The types of an ALU instruction's operands, which are pairs if it is packed.
    pub(crate) dst: Type,
    pub(crate) src: [Type; 4],
}

impl Opcode {
    pub(crate) const fn new(format: Format, number: u16, mnemonic: &'static str, op: Op) -> Self {
        let (signature, traits, requires) = (op.signature(), Traits::empty(), Features::empty());
        let (dst, src, properties) = (signature.dst, signature.src, signature.properties);
        Self {
            format,
            number,
            mnemonic,
            op,
            traits,
            requires,
            excludes: requires,
            properties,
            dst,
            src,
        }
    }

    pub(crate) const fn with(mut self, traits: Traits) -> Self {
        self.traits = self.traits.union(traits);
        if traits.contains(Traits::HALF_LAST) {
            let half = if matches!(self.op, Op::Compare(_)) { Type::F16 } else { Type::B16 };
            let last = match self.src {
                [_, Type::None, ..] => 0,
                [_, _, Type::None, _] => 1,
                _ => 2,
            };
            self.src[last] = half;
        } else if traits.contains(Traits::HALF_DST) {
            self.dst = Type::B16;
        }
        if traits.contains(Traits::PACKED) {
            let [a, b, c, d] = self.src;
            (self.dst, self.src) = (self.dst.packed(), [a.packed(), b.packed(), c.packed(), d]);
        }
        self
    }

    pub(crate) const fn requiring(self, features: Features) -> Self {
        Self { requires: self.requires.union(features), ..self }
    }

    pub(crate) const fn excluding(self, features: Features) -> Self {
        Self { excludes: self.excludes.union(features), ..self }
    }

    /// Whether `target` has the opcode, given that the opcode is in the table of that target's
    /// family.
    pub fn is_on(&self, target: &Target) -> bool {
        target.has(self.requires) && !target.features.intersects(self.excludes)
    }

    /// Whether it has any of `traits`.
    #[inline]
    pub const fn has(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }

    /// Whether its operation has any of `properties`.
    #[inline]
    pub const fn is(&self, properties: Properties) -> bool {
        self.properties.intersects(properties)
    }

    pub(crate) fn source_count(&self) -> usize {
        self.src.iter().filter(|&&source| source != Type::None).count()
    }
}

impl fmt::Debug for Opcode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.mnemonic)
    }
}
