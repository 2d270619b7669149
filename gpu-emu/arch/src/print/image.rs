//! Image instructions as text, and the format of a typed buffer.

use std::fmt::{self, Display, Formatter};

use super::printer::Printer;
use crate::image::{ChannelKind, TexelFormat};
use crate::instruction::{ImageFields, Instruction, MemoryOperands};
use crate::register::Register;
use crate::target::Family;

const DIMENSIONS: [&str; 8] =
    ["1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY"];

/// `cache_policy` writes the modifiers that all of the family's memory instructions have.
pub(super) fn write(
    instruction: &Instruction,
    fields: ImageFields,
    printer: &mut Printer<'_, '_>,
    cache_policy: impl FnOnce(&mut Printer<'_, '_>) -> fmt::Result,
) -> fmt::Result {
    let MemoryOperands { addr, data, base, extra } = instruction.memory_operands();
    printer.operands(&[instruction.dst, data])?;
    if fields.address_operands > 1 {
        let (singles, tuple) = fields.address().split_at(usize::from(fields.address_operands) - 1);
        let singles = String::from_iter(singles.iter().map(|number| format!("v{number}, ")));
        let tuple = Register::Vgpr(tuple[0]).tuple(tuple.len() as u8);
        printer.item(format_args!("[{singles}{tuple}]"))?;
    } else {
        printer.item(addr)?;
    }
    printer.operands(&[base, extra])?;
    printer.modifier(fields.dmask != 0, format_args!("dmask:{:#x}", fields.dmask))?;
    if let Some(dimension) = fields.dim {
        printer
            .modifier(true, format_args!("dim:SQ_RSRC_IMG_{}", DIMENSIONS[dimension as usize]))?;
    }
    printer.modifier(fields.unorm, "unorm")?;
    cache_policy(printer)?;
    let bits = [(fields.a16, "a16"), (fields.da, "da"), (fields.d16, "d16")];
    bits.into_iter().try_for_each(|(is_set, name)| printer.modifier(is_set, name))
}

/// The modifier `format`, with a space before it. LLVM leaves out the parts that have their
/// default, which is one byte of `Unorm`.
pub(super) fn typed_format(format: Option<TexelFormat>, family: Family) -> impl Display {
    fmt::from_fn(move |out: &mut Formatter<'_>| {
        let Some(format) = format else { return Ok(()) };
        let kind = format!("{:?}", format.kind).to_uppercase();
        match (format.size() != 1, format.kind != ChannelKind::Unorm) {
            (false, false) => Ok(()),
            _ if family.is_rdna() => write!(out, " format:[BUF_FMT_{format}_{kind}]"),
            (true, false) => write!(out, " format:[BUF_DATA_FORMAT_{format}]"),
            (false, true) => write!(out, " format:[BUF_NUM_FORMAT_{kind}]"),
            (true, true) => write!(out, " format:[BUF_DATA_FORMAT_{format},BUF_NUM_FORMAT_{kind}]"),
        }
    })
}
