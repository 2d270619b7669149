//! The scalar ALU and control encodings: SOP1, SOP2, SOPC, SOPK and SOPP.

use super::{Decoded, Reader, Word, ensure, scalar_register};
use crate::instruction::{Form, Instruction, Operand, Place};
use crate::opcode::{Encoding, Immediate, Traits, Type};

impl Reader<'_> {
    pub(super) fn scalar(&mut self, word: Word) -> Decoded<Instruction> {
        let (encoding, number) = match word.field(29, 23) {
            0x7d => (Encoding::Sop1, word.field(15, 8)),
            0x7e => (Encoding::Sopc, word.field(22, 16)),
            0x7f => (Encoding::Sopp, word.field(22, 16)),
            0x60.. => (Encoding::Sopk, word.field(27, 23)),
            number => (Encoding::Sop2, number),
        };
        let opcode = self.opcode(encoding, number)?;
        let mut instruction = Instruction::new(opcode, Form::Scalar);
        let register = word.field(22, 16);
        instruction.result = scalar_register(register, opcode.result)?;
        let codes = [word.field(7, 0), word.field(15, 8)];
        for ((operand, kind), code) in instruction.sources.iter_mut().zip(opcode.sources).zip(codes)
        {
            *operand = match (kind, encoding) {
                (Type::Immediate(Immediate::Literal), _) => self.literal(kind)?,
                (Type::Immediate(_), Encoding::Sopc) => Operand::new(Place::Literal(code), kind),
                (Type::Immediate(_), _) => Operand::new(Place::Literal(word.field(15, 0)), kind),
                (_, Encoding::Sopk) => scalar_register(register, kind)?,
                _ => self.source_or_literal(code, kind)?,
            };
        }
        let first = instruction.sources[0];
        ensure(!opcode.has(Traits::NAMES_REGISTER) || first.constant().is_none())?;
        ensure(encoding != Encoding::Sopp || first.is_present() || word.field(15, 0) == 0)?;
        Ok(instruction)
    }
}
