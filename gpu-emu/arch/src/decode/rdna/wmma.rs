//! WMMA and SWMMAC, which are encoded as VOP3P. Their registers depend on the size of the wave.

use crate::decode::error::{Decoded, Problem, ensure};
use crate::decode::reader::{FIRST_VGPR, Reader, Word};
use crate::instruction::{Encoding, Instruction, Vop3p};
use crate::number::NumberFormat;
use crate::op::{Layout, MatrixOp};
use crate::types::Type;

impl Reader<'_> {
    /// Decodes the registers of an `instruction` whose modifiers are already decoded.
    pub(super) fn wmma(
        &self,
        mut instruction: Instruction,
        dst: u32,
        second: Word,
    ) -> Decoded<Instruction> {
        let (Some(op), Encoding::Vop3p(modifiers)) = (instruction.matrix(), instruction.encoding)
        else {
            return Err(Problem::Invalid);
        };
        ensure(
            are_allowed(op, modifiers) && (!instruction.clamp || op.result == NumberFormat::I32),
        )?;
        let (kinds, code) = (op.signature(), |index: u32| second.field(9 * index + 8, 9 * index));
        let registers = |index: u32, kind| {
            self.vgprs(code(index).checked_sub(FIRST_VGPR).ok_or(Problem::Invalid)?, kind)
        };
        instruction.dst = self.vgprs(dst, kinds.dst)?;
        instruction.src[0] = registers(0, kinds.src[0])?;
        instruction.src[1] = registers(1, kinds.src[1])?;
        if op.is_sparse {
            (instruction.src[2], instruction.src[3]) = (instruction.dst, registers(2, Type::B32)?);
        } else if code(2) >= FIRST_VGPR {
            instruction.src[2] = registers(2, kinds.dst)?;
        } else {
            let element = match op.result {
                NumberFormat::F16 => Type::F16,
                NumberFormat::Bf16 => Type::Bf16,
                _ => Type::B32,
            };
            instruction.src[2] = self.source(code(2), element)?;
            ensure(instruction.src[2].constant().is_some())?;
        }
        Ok(instruction)
    }
}

fn are_allowed(op: MatrixOp, Vop3p { op_sel, op_sel_hi, neg_lo, neg_hi }: Vop3p) -> bool {
    // `op_sel` chooses a set of sparse indices, or the half of each register that holds a result.
    let selects = match op.layout {
        _ if op.is_sparse => (16 / op.elements()[0]).max(1) as u8 - 1,
        Layout::WmmaGfx11 if op.result.bits() == 16 => 4,
        _ => 0,
    };
    let sums = if op.is_sparse { 0 } else { 4 };
    let (low, high) = match op.result {
        // Tensile also sets the bit that marks C as signed, although C is always signed.
        NumberFormat::I32 if op.layout == Layout::WmmaGfx11 => (7, 0),
        NumberFormat::I32 => (3, 0),
        _ if op.a.bits() == 8 => (sums, sums),
        _ => (3 | sums, 3 | sums),
    };
    op_sel_hi == 7 && op_sel & !selects == 0 && neg_lo & !low == 0 && neg_hi & !high == 0
}
