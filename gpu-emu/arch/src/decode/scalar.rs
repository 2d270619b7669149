//! The formats of the scalar ALU and of program control: SOP1, SOP2, SOPC, SOPK and SOPP.

use super::error::{Decoded, ensure};
use super::reader::{Reader, Word};
use crate::instruction::{Encoding, Instruction};
use crate::op::{Op, Properties};
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::{Operand, Source};
use crate::types::{Field, Type};

impl Reader<'_> {
    pub(super) fn scalar(&mut self, word: Word) -> Decoded<Instruction> {
        let (format, number) = match word.field(29, 23) {
            0x7d => (Format::Sop1, word.field(15, 8)),
            0x7e => (Format::Sopc, word.field(22, 16)),
            0x7f => (Format::Sopp, word.field(22, 16)),
            0x60.. => (Format::Sopk, word.field(27, 23)),
            number => (Format::Sop2, number),
        };
        let opcode = self.opcode(format, number)?;
        if opcode.has(Traits::UNIFORM) {
            return self.scalar_float(opcode, word);
        }
        let mut instruction = self.instruction(opcode, Encoding::Scalar);
        let (sdst, simm16) = (word.field(22, 16), word.field(15, 0));
        instruction.dst = self.sgprs(sdst, opcode.dst)?;
        let codes = [word.field(7, 0), word.field(15, 8)];
        for (index, (kind, code)) in source_types(opcode).into_iter().zip(codes).enumerate() {
            instruction.src[index] = match (kind, format) {
                _ if index == 1 && opcode.has(Traits::ACCUMULATES) => instruction.dst,
                (Type::Field(Field::Imm32), _) => self.literal(kind)?,
                (Type::Field(_), Format::Sop1 | Format::Sopc) => {
                    Operand::new(Source::Literal(code), kind)
                }
                (Type::Field(_), _) => Operand::new(Source::Literal(simm16), kind),
                (_, Format::Sopk) => self.sgprs(sdst, kind)?,
                _ => self.source_or_literal(code, kind)?,
            };
        }
        let first = instruction.src[0];
        ensure(!opcode.is(Properties::SRC0_IS_REGISTER) || first.constant().is_none())?;
        ensure(format != Format::Sopp || first.is_present() || simm16 == 0)?;
        Ok(instruction)
    }
}

/// The types of the opcode's sources. In SOPK, an ALU operation's last explicit source is the
/// 16-bit constant.
fn source_types(opcode: &Opcode) -> [Type; 4] {
    let mut types = opcode.src;
    if let (Format::Sopk, Op::Scalar(_)) = (opcode.format, opcode.op) {
        let last = opcode.source_count() - 1 - usize::from(opcode.has(Traits::ACCUMULATES));
        let field = if opcode.has(Traits::ZERO_EXTENDS) { Field::Uimm16 } else { Field::Simm16 };
        types[last] = Type::Field(field);
    }
    types
}
