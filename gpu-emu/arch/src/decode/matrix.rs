//! VOP3P-MAI: CDNA's matrix instructions, and the copies to and from its accumulation registers.

use super::error::{Decoded, Problem, ensure};
use super::reader::{FIRST_VGPR, Reader, Word, accumulation};
use crate::instruction::{Encoding, Instruction, MatrixFields, Scale};
use crate::number::NumberFormat;
use crate::op::MatrixOp;
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::Source;
use crate::target::Features;
use crate::types::Type;

/// The upper half of the first word of `v_mfma_ld_scale_b32`, which is a prefix of the next instruction.
pub(super) const SCALE_PREFIX: u32 = 0xd3ac;
/// The top nine bits of VOP3P.
const VOP3P: u32 = 0x1a7;
/// What the prefix adds to an opcode's number in the table.
const SCALED: u32 = 128;

impl Reader<'_> {
    pub(super) fn matrix(
        &self,
        opcode: &'static Opcode,
        [word, second]: [Word; 2],
        scales: Option<[Scale; 2]>,
    ) -> Decoded<Instruction> {
        let [cbsz, abid, blgp] =
            [word.field(10, 8), word.field(14, 11), second.field(31, 29)].map(|it| it as u8);
        let mut instruction =
            self.instruction(opcode, Encoding::Matrix(MatrixFields { cbsz, abid, blgp, scales }));
        let op = instruction.matrix().ok_or(Problem::Invalid)?;
        ensure(!opcode.has(Traits::CHOOSES_FORMATS) || abid == scales.is_some().into())?;
        let (kinds, code) = (op.signature(), |index: u32| second.field(9 * index + 8, 9 * index));
        let registers = |index: u32, kind, is_acc| {
            let number = code(index).checked_sub(FIRST_VGPR).ok_or(Problem::Invalid)?;
            Ok(accumulation(self.vgprs(number, kind)?, is_acc))
        };
        // CDNA 1 can have C and D only in accumulation registers.
        let is_acc = word.bit(15) || !self.target.has(Features::CDNA2);
        instruction.dst = accumulation(self.vgprs(word.field(7, 0), kinds.dst)?, is_acc);
        instruction.src[0] = registers(0, kinds.src[0], second.bit(27))?;
        instruction.src[1] = registers(1, kinds.src[1], second.bit(28))?;
        if op.is_sparse {
            ensure(blgp == 0)?;
            (instruction.src[2], instruction.src[3]) =
                (instruction.dst, registers(2, Type::B32, false)?);
        } else if code(2) >= FIRST_VGPR {
            instruction.src[2] = registers(2, kinds.dst, is_acc)?;
        } else {
            instruction.src[2] = self.source(code(2), element(op))?;
            ensure(instruction.src[2].constant().is_some())?;
        }
        Ok(instruction)
    }

    pub(super) fn scaled_matrix(&mut self, prefix: Word) -> Decoded<Instruction> {
        let (sources, word) = (self.word(1)?, self.word(2)?);
        let second = self.word(3)?;
        ensure(word.field(31, 23) == VOP3P)?;
        let scale = |index: u32| -> Decoded<Scale> {
            let source = self.source(sources.field(9 * index + 8, 9 * index), Type::B32)?.source;
            ensure(!matches!(source, Source::Special(_)))?;
            Ok(Scale {
                source,
                byte: u8::from(prefix.bit(11 + index)) | u8::from(sources.bit(27 + index)) << 1,
            })
        };
        let opcode = self.opcode(Format::Vop3p, SCALED + word.field(22, 16))?;
        self.matrix(opcode, [word, second], Some([scale(0)?, scale(1)?]))
    }

    /// A copy to, from or between accumulation registers, in any format.
    pub(super) fn accumulation_copy(
        &self,
        opcode: &'static Opcode,
        encoding: Encoding,
        dst: u32,
        src: u32,
    ) -> Decoded<Instruction> {
        let (mut instruction, from_acc) =
            (self.instruction(opcode, encoding), opcode.has(Traits::ACC_SRC));
        ensure(!from_acc || src >= FIRST_VGPR)?;
        instruction.dst = accumulation(self.vgprs(dst, Type::B32)?, opcode.has(Traits::ACC_DST));
        instruction.src[0] = accumulation(self.source(src, Type::B32)?, from_acc);
        Ok(instruction)
    }
}

/// The type of a constant that stands for each element of C.
fn element(op: MatrixOp) -> Type {
    if op.result == NumberFormat::F64 { Type::F64 } else { Type::B32 }
}
