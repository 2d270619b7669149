//! The operands and modifiers of matrix instructions as text.

use std::fmt;

use super::printer::Printer;
use crate::instruction::{Instruction, MatrixFields};
use crate::number::NumberFormat;
use crate::operand::Operand;
use crate::target::Features;
use crate::types::Type;

impl Instruction {
    pub(super) fn matrix_operands(
        &self,
        fields: MatrixFields,
        printer: &mut Printer<'_, '_>,
    ) -> fmt::Result {
        let (MatrixFields { cbsz, abid, blgp, scales }, [a, b, c, indices]) = (fields, self.src);
        printer.operands(&[self.dst, a, b, if indices.is_present() { indices } else { c }])?;
        if let Some([first, second]) = scales {
            printer.operands(&[first, second].map(|it| Operand::new(it.source, Type::B32)))?;
            let bits = |bit: u8| first.byte >> bit & 1 | (second.byte >> bit & 1) << 1;
            printer.bits("op_sel", bits(0), 3, 0)?;
            printer.bits("op_sel_hi", bits(1), 3, 1)?;
        }
        printer.modifier(cbsz != 0, format_args!("cbsz:{cbsz}"))?;
        printer.modifier(abid != 0 && scales.is_none(), format_args!("abid:{abid}"))?;
        if self.target.has(Features::CDNA3)
            && self.matrix().is_some_and(|it| it.a == NumberFormat::F64)
        {
            printer.bits("neg", blgp, 3, 0)
        } else {
            printer.modifier(blgp != 0, format_args!("blgp:{blgp}"))
        }
    }
}
