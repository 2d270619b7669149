//! The encodings of RDNA: gfx10.3, gfx11 and gfx12. The scalar ALU and LDS are encoded much as on gfx9.

mod memory;
mod modifiers;
mod vector;
mod wmma;

use super::error::{Decoded, Problem};
use super::reader::{Reader, Word};
use crate::instruction::{Encoding, Instruction};
use crate::op::Half;
use crate::opcode::{Opcode, Traits};
use crate::target::Family::{Gfx10, Gfx11, Gfx12};

impl Reader<'_> {
    pub(super) fn rdna(&mut self, word: Word) -> Decoded<Instruction> {
        match (word.field(31, 26), self.target.family) {
            (0b000000..=0b011111, _) => self.rdna_e32(word),
            (0b100000..=0b101111, _) => self.scalar(word),
            (0b110010, Gfx11 | Gfx12) => self.vopd(word),
            (0b110011, _) if word.field(25, 24) == 0 => self.rdna_vop3p(word),
            (0b110101, _) => self.rdna_vop3(word),
            (0b110110, _) => self.ds(word),
            (0b110111, Gfx10 | Gfx11) | (0b111011, Gfx12) => self.rdna_flat(word),
            (0b111000 | 0b111010, Gfx10 | Gfx11) | (0b110001, Gfx12) => self.rdna_buffer(word),
            (0b111100, Gfx10 | Gfx11) | (0b110100 | 0b111001, Gfx12) => self.image(word),
            (0b111101, _) => self.rdna_smem(word),
            // Interpolation, and the loads of its parameters.
            (0b110010, Gfx10) => Err(Problem::Graphics),
            (0b110011, Gfx11 | Gfx12) if word.field(25, 24) == 2 => Err(Problem::Graphics),
            (0b110011, Gfx11 | Gfx12) if word.field(25, 24) == 1 => self.graphics(),
            // Exports.
            (0b111110, _) => self.graphics(),
            _ => Err(Problem::Unknown),
        }
    }

    fn graphics(&mut self) -> Decoded<Instruction> {
        self.word(1).and(Err(Problem::Graphics))
    }

    /// Decodes a scalar float instruction, which is an operation of the vector ALU encoded in SOP1,
    /// SOP2 or SOPC.
    pub(super) fn scalar_float(
        &mut self,
        opcode: &'static Opcode,
        word: Word,
    ) -> Decoded<Instruction> {
        let mut instruction = self.instruction(opcode, Encoding::Scalar);
        instruction.dst = self.sgprs(word.field(22, 16), opcode.dst)?;
        instruction.src[0] = self.source_or_literal(word.field(7, 0), opcode.src[0])?;
        instruction.src[0].half = opcode.has(Traits::READS_HIGH).then_some(Half::High);
        let second = self.source_or_literal(word.field(15, 8), opcode.src[1])?;
        self.place_second_source(&mut instruction, second)?;
        Ok(instruction)
    }
}
