//! Writing lists of operands and modifiers.

use std::fmt::{self, Display, Formatter};

use super::field;
use crate::operand::Operand;
use crate::types::{Field, HwRegField, Type};

/// Writes the operands and modifiers that follow a mnemonic.
pub(super) struct Printer<'a, 'b> {
    pub(super) out: &'a mut Formatter<'b>,
    pub(super) separator: &'static str,
    /// The names of the hardware registers that only this GPU has.
    pub(super) registers: &'static [&'static str],
}

impl Printer<'_, '_> {
    pub(super) fn item(&mut self, item: impl Display) -> fmt::Result {
        write!(self.out, "{}{item}", std::mem::replace(&mut self.separator, ", "))
    }

    pub(super) fn operands(&mut self, operands: &[Operand]) -> fmt::Result {
        operands.iter().filter(|it| it.is_present()).try_for_each(|operand| match operand.kind {
            Type::Field(Field::HwReg) => {
                let (field, names) = (HwRegField::new(operand.field()), self.registers);
                self.item(fmt::from_fn(|out| field::hardware_register(out, field, names)))
            }
            _ => self.item(operand),
        })
    }

    pub(super) fn operand_or_off(&mut self, operand: Operand) -> fmt::Result {
        if operand.is_present() { self.item(operand) } else { self.item("off") }
    }

    pub(super) fn modifier(&mut self, present: bool, text: impl Display) -> fmt::Result {
        if present { write!(self.out, " {text}") } else { Ok(()) }
    }

    /// A list such as `op_sel:[1,0]`, unless every bit has its `usual` value.
    pub(super) fn bits(&mut self, name: &str, bits: u8, count: usize, usual: u8) -> fmt::Result {
        let bits = (0..count).map(|index| bits >> index & 1);
        if bits.clone().all(|bit| bit == usual) {
            return Ok(());
        }
        let texts: Vec<_> = bits.map(|bit| bit.to_string()).collect();
        write!(self.out, " {name}:[{}]", texts.join(","))
    }
}
