//! Which bits of a register an instruction reads and writes, since some use only a byte or a half.

use crate::instruction::{DstUnused, Encoding, Instruction, Sel};
use crate::op::{MemoryOp, Op, Properties};
use crate::opcode::Traits;
use crate::operand::Operand;
use crate::register::Register;
use crate::target::Family;
use crate::types::Type;

/// The bits of one register that an instruction reads and writes. Bits that it only preserves are
/// in neither mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    /// The bits that the instruction is certain to read.
    pub read: u32,
    /// The bits that the instruction writes.
    pub written: u32,
}

impl Instruction {
    /// The bits of `register` that the instruction reads and writes. This refines
    /// [`Self::effects`].
    pub fn parts(&self, register: Register) -> Parts {
        let word = |operand: Operand| {
            let word = register.index().checked_sub(operand.register()?.index())?;
            (word < operand.words.into()).then_some(word)
        };
        let mut parts = self.dual.as_ref().map_or_else(Parts::default, |it| it.parts(register));
        let mut is_named = parts != Parts::default();
        for (index, &source) in self.src.iter().enumerate() {
            if let Some(word) = word(source) {
                (parts.read, is_named) = (parts.read | self.bits_read(index, word), true);
            }
        }
        if word(self.dst).is_some() {
            (parts.written, is_named) = (parts.written | self.bits_written(), true);
        }
        // On gfx9, only an image's descriptor says how many registers its address has.
        let is_unsure =
            self.image().is_some() && self.target.family == Family::Gfx9 && register.is_vector();
        if !is_named && !is_unsure || self.opcode.is(Properties::SWAPS) {
            let effects = self.effects();
            parts.read |= if effects.reads.contains(register) { u32::MAX } else { 0 };
            parts.written |= if effects.writes.contains(register) { u32::MAX } else { 0 };
        }
        parts
    }

    /// The bits that the instruction writes in each register of its destination.
    pub fn bits_written(&self) -> u32 {
        match self.op() {
            Op::Memory(
                MemoryOp::Load { d16: Some(half), .. }
                | MemoryOp::Formatted { components: 1, d16: Some(half), .. },
            ) => Sel::from(half).mask(),
            _ => match self.dst_sel() {
                (part, DstUnused::Preserve) => part.mask(),
                _ => u32::MAX,
            },
        }
    }

    /// The bits that the instruction reads in this `word` of the source with this `index`.
    fn bits_read(&self, index: usize, word: usize) -> u32 {
        const DATA: usize = 1;
        let (source, half) = (self.src[index], |is_high| Sel::half(is_high).mask());
        let whole = if source.kind.is_half_word() { half(false) } else { u32::MAX };
        match (self.op(), self.encoding) {
            _ if let Some(half) = source.half => Sel::from(half).mask(),
            (Op::Memory(MemoryOp::Store { size: ..=2, from }), _) if index == DATA => {
                Sel::from(from).mask()
            }
            (Op::Image(_), _) if index == 0 && word > 0 && self.target.family == Family::Gfx9 => 0,
            (_, Encoding::Sdwa(sdwa)) if index < 2 && sdwa.src_sel[index] != Sel::DWORD => {
                sdwa.src_sel[index].mask()
            }
            (Op::Vector(_), Encoding::Vop3p(vop3p)) => {
                let [low, high] = [vop3p.op_sel, vop3p.op_sel_hi].map(|it| it >> index & 1 != 0);
                match source.kind {
                    _ if self.opcode.has(Traits::MIXED) && high => half(low),
                    Type::B16x2 | Type::F16x2 | Type::Bf16x2 => half(low) | half(high),
                    Type::B32x2 | Type::F32x2 if ![low, high].contains(&(word == 1)) => 0,
                    _ => whole,
                }
            }
            _ => match self.src_sel(index) {
                Sel::DWORD => whole,
                part => part.mask(),
            },
        }
    }
}
