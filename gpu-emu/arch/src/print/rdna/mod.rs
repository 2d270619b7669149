//! RDNA's instructions as text. A 16-bit operand is printed as LLVM does with `+real-true16`.

mod field;

use std::fmt::{self, Display, Formatter};

use super::image;
use super::printer::Printer;
use crate::instruction::{Encoding, Instruction, MemoryFields, MemoryOperands, Sdwa, Vop3p};
use crate::op::{CrossLaneOp, MemoryOp, Op, Properties};
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::{Operand, Source, Special};
use crate::target::Family;
use crate::types::{Field, Type};

pub(super) fn write(instruction: &Instruction, out: &mut Formatter<'_>) -> fmt::Result {
    write!(out, "{}{}", instruction.opcode.mnemonic, suffix(instruction))?;
    let printer = &mut Printer { out, separator: " ", registers: &[] };
    match (instruction.encoding, instruction.op()) {
        (Encoding::Scalar, Op::Scalar(_) | Op::Control(_)) => scalar(instruction, printer),
        (Encoding::Memory(fields), Op::Memory(op)) if instruction.opcode.format != Format::Ds => {
            memory(instruction, op, fields, printer)
        }
        (Encoding::Memory(fields), Op::CrossLane(CrossLaneOp::ds_swizzle_b32))
            if fields.offset >= 0xc000 =>
        {
            printer.operands(&[instruction.dst, instruction.src[0]])?;
            field::wide_swizzle(printer.out, fields.offset)?;
            printer.modifier(fields.gds, "gds")
        }
        (Encoding::Memory(fields), _) => instruction.ds(fields, printer),
        (Encoding::Image(fields), _) => {
            let stores = instruction.memory_operands().data.is_present();
            let op = MemoryOp::Formatted { stores, components: 1, d16: None };
            image::write(instruction, fields, printer, |it| cache_policy(instruction, op, it))
        }
        _ => vector(instruction, printer),
    }?;
    instruction.dual.iter().try_for_each(|dual| write!(out, " :: {dual}"))
}

fn suffix(instruction: &Instruction) -> &'static str {
    let opcode = instruction.opcode;
    let has_e32 = matches!(opcode.format, Format::Vop1 | Format::Vop2 | Format::Vopc);
    match instruction.encoding {
        _ if opcode.source_count() == 0 => "",
        _ if instruction.e64_dpp.is_some() => "_e64_dpp",
        Encoding::Dpp(_) if opcode.format == Format::Vopc => "",
        Encoding::Dpp(_) => "_dpp",
        Encoding::Sdwa(_) => "_sdwa",
        Encoding::E32 if has_e32 && !opcode.has(Traits::E32_ONLY | Traits::NO_VOP3) => "_e32",
        Encoding::Vop3 { .. } if has_e32 => "_e64",
        _ => "",
    }
}

fn scalar(instruction: &Instruction, printer: &mut Printer<'_, '_>) -> fmt::Result {
    let (opcode, family) = (instruction.opcode, instruction.target.family);
    // In SOPK, one field is both the result and the first source.
    if opcode.format != Format::Sopk || matches!(instruction.src[0].kind, Type::Field(_)) {
        printer.operands(&[instruction.dst])?;
    }
    for &source in &instruction.src[..if opcode.has(Traits::ACCUMULATES) { 1 } else { 2 }] {
        match source.kind {
            Type::Field(Field::EndCode) if source.field() == 0 => {}
            Type::Field(kind) => {
                printer.item(fmt::from_fn(|out| field::write(out, source, kind, family)))?
            }
            Type::None => {}
            _ => printer.item(with_lit(source))?,
        }
    }
    Ok(())
}

fn vector(instruction: &Instruction, printer: &mut Printer<'_, '_>) -> fmt::Result {
    let opcode = instruction.opcode;
    let hides_mask = opcode.format == Format::Vopd && opcode.src[2] == Type::Mask;
    let is_implied =
        opcode.has(Traits::ACCUMULATES) || opcode.is(Properties::READS_VCC) || hides_mask;
    let count = opcode.source_count() - usize::from(is_implied);
    printer.operands(&[instruction.dst])?;
    if !opcode.has(Traits::CMPX) {
        printer.operands(&[instruction.sdst])?;
    }
    // A sparse product prints its indices in place of C, which is the same operand as its
    // destination.
    let [a, b, c, indices] = instruction.src;
    let named = [a, b, if indices.is_vector() { indices } else { c }];
    for (index, source) in named.iter().take(count).enumerate() {
        let traits = [Traits::empty(), Traits::LITERAL_FACTOR, Traits::LITERAL_ADDEND];
        match source.source {
            Source::Literal(word) if opcode.has(traits[index]) => {
                printer.item(format_args!("{word:#x}"))?
            }
            _ => printer
                .item(with_lit(Operand { kind: printed_type(opcode, source.kind), ..*source }))?,
        }
    }
    match instruction.encoding {
        Encoding::Vop3 { op_sel } if matches!(opcode.op, Op::CrossLane(_)) => {
            printer.bits("op_sel", op_sel, 2, 0)?
        }
        Encoding::Vop3 { .. } if opcode.src[2] == Type::Mask => {}
        Encoding::Vop3 { .. }
            if let Op::Convert(op) = opcode.op
                && op.count == 1 =>
        {
            let part =
                if op.is_stochastic { instruction.dst_sel().0 } else { instruction.src_sel(0) };
            printer.modifier(part.shift != 0, format_args!("byte_sel:{}", part.shift / 8))?;
        }
        Encoding::Vop3p(Vop3p { op_sel, neg_lo, neg_hi, .. }) if let Op::Matrix(op) = opcode.op => {
            printer.bits("op_sel", if op.is_sparse { 0 } else { op_sel }, 3, 0)?;
            printer.modifier(op.is_sparse && op_sel != 0, format_args!("index_key:{op_sel}"))?;
            printer.bits("neg_lo", neg_lo, 3, 0)?;
            printer.bits("neg_hi", neg_hi, 3, 0)?;
        }
        Encoding::Vop3 { op_sel } => {
            let (count, has_dst) = (
                opcode.source_count(),
                instruction.dst.is_present()
                    || instruction.dpp().is_none() && !opcode.has(Traits::CMPX),
            );
            printer.bits(
                "op_sel",
                op_sel & 7 | (op_sel >> 3) << count,
                count + usize::from(has_dst),
                0,
            )?;
        }
        Encoding::Vop3p(Vop3p { op_sel, op_sel_hi, neg_lo, neg_hi }) => {
            let is_mixed = opcode.has(Traits::MIXED);
            printer.bits("op_sel", op_sel, count, 0)?;
            printer.bits("op_sel_hi", op_sel_hi, count, (!is_mixed).into())?;
            if !is_mixed {
                printer.bits("neg_lo", neg_lo, count, 0)?;
                printer.bits("neg_hi", neg_hi, count, 0)?;
            }
        }
        _ => {}
    }
    printer.modifier(instruction.clamp, "clamp")?;
    instruction.omod.iter().try_for_each(|omod| printer.modifier(true, omod))?;
    if let Encoding::Sdwa(Sdwa { src_sel, dst_sel, dst_unused }) = instruction.encoding {
        let result = format_args!("dst_sel:{dst_sel} dst_unused:{dst_unused}");
        printer.modifier(instruction.dst.is_present(), result)?;
        printer.modifier(true, format_args!("src0_sel:{}", src_sel[0]))?;
        printer.modifier(count > 1, format_args!("src1_sel:{}", src_sel[1]))?;
    }
    instruction.dpp().iter().try_for_each(|dpp| printer.modifier(true, dpp))
}

fn memory(
    instruction: &Instruction,
    op: MemoryOp,
    fields: MemoryFields,
    printer: &mut Printer<'_, '_>,
) -> fmt::Result {
    let MemoryOperands { addr, data, base, extra } = instruction.memory_operands();
    let (opcode, offset, family) = (instruction.opcode, fields.offset, instruction.target.family);
    // The scalar and buffer encodings have one field for both the data and the destination.
    let data_or_dst: Operand = if data.is_present() { data } else { instruction.dst };
    match opcode.format {
        Format::Smem | Format::Mubuf if !op.has_address() => {
            return printer.operands(&[instruction.dst]);
        }
        Format::Smem => {
            let sign = if offset < 0 { "-" } else { "" };
            let text = format_args!("{sign}{:#x}", offset.unsigned_abs());
            if let MemoryOp::Prefetch { .. } = op {
                printer.operands(&[base])?;
                printer.item(text)?;
                return printer.operands(&[extra, data]);
            }
            let has_offset = offset != 0 || family >= Family::Gfx12;
            printer.operands(&[data_or_dst, base])?;
            if has_offset && extra.source == Source::Special(Special::Null) {
                printer.item(text)?;
            } else {
                printer.item(extra)?;
                printer.modifier(has_offset, format_args!("offset:{text}"))?;
            }
            if op == MemoryOp::Probe {
                return Ok(());
            }
        }
        Format::Mubuf | Format::Mtbuf => {
            printer.operands(&[data_or_dst])?;
            printer.operand_or_off(addr)?;
            printer.operands(&[base, extra])?;
            image::typed_format(fields.format, family).fmt(printer.out)?;
            printer.modifier(fields.idxen, "idxen")?;
            printer.modifier(fields.offen, "offen")?;
        }
        _ if !op.has_address() => {}
        format => {
            printer.operands(&[instruction.dst])?;
            if !opcode.has(Traits::ADDTID) {
                printer.operand_or_off(addr)?;
            }
            printer.operands(&[data])?;
            if format != Format::Flat {
                printer.operand_or_off(base)?;
            }
        }
    }
    let shows_offset = offset != 0 && opcode.format != Format::Smem && op.has_address();
    printer.modifier(shows_offset, format_args!("offset:{offset}"))?;
    cache_policy(instruction, op, printer)
}

fn cache_policy(
    instruction: &Instruction,
    op: MemoryOp,
    printer: &mut Printer<'_, '_>,
) -> fmt::Result {
    let fields = instruction.memory_fields();
    if instruction.target.family >= Family::Gfx12 {
        return field::cache_policy(printer.out, op, fields);
    }
    let bits = [(fields.glc, "glc"), (fields.slc, "slc"), (fields.dlc, "dlc"), (fields.lds, "lds")];
    bits.into_iter().try_for_each(|(is_set, name)| printer.modifier(is_set, name))
}

/// The type as which LLVM prints a constant, which is not always the type that is read.
fn printed_type(opcode: &Opcode, kind: Type) -> Type {
    match (opcode.format, kind) {
        (Format::Sopc, Type::F16) => Type::B16,
        (Format::Sop1, Type::F16) => Type::B32,
        (_, Type::F16) if opcode.src[2] == Type::Mask => Type::B16,
        (_, Type::B16) if opcode.has(Traits::HALF_LAST) && opcode.source_count() < 3 => Type::F16,
        _ => kind,
    }
}

/// A source, with `lit` around a literal that could have been an inline constant.
fn with_lit(source: Operand) -> impl fmt::Display {
    fmt::from_fn(move |out| match source.source {
        Source::Literal(word) if source.kind != Type::F64 && !source.to_string().contains("0x") => {
            let (sign, bar) =
                (if source.neg { "-" } else { "" }, if source.abs { "|" } else { "" });
            write!(out, "{sign}{bar}lit({word:#x}){bar}")
        }
        _ => write!(out, "{source}"),
    })
}
