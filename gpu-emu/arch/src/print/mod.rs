//! An instruction as text, in the syntax that LLVM prints and assembles.

mod field;
mod image;
mod matrix;
mod modifiers;
mod operand;
mod printer;
mod rdna;

use std::fmt::{self, Display, Formatter};

use printer::Printer;

use crate::instruction::{Encoding, Instruction, MemoryFields, MemoryOperands, Sdwa, Vop3p};
use crate::op::{CrossLaneOp, MemoryOp, Op, Properties};
use crate::opcode::{Format, Traits};
use crate::operand::{Operand, Source};
use crate::target::Features;
use crate::types::{Field, Type};

impl Display for Instruction {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if self.target.family.is_rdna() {
            return rdna::write(self, out);
        }
        write!(out, "{}{}", self.opcode.mnemonic, self.suffix())?;
        let registers = if self.target.has(Features::CDNA3) { field::CDNA3_REGISTERS } else { &[] };
        let mut printer = Printer { out, separator: " ", registers };
        match self.encoding {
            Encoding::Scalar => self.scalar(&mut printer),
            Encoding::Memory(fields) => self.memory(fields, &mut printer),
            Encoding::Image(fields) => {
                image::write(self, fields, &mut printer, |it| self.cache_policy(it))
            }
            Encoding::Matrix(fields) => self.matrix_operands(fields, &mut printer),
            _ => self.vector(&mut printer),
        }
    }
}

impl Instruction {
    fn suffix(&self) -> &'static str {
        let has_operands = self.opcode.source_count() > 0;
        match self.encoding {
            Encoding::E32 if has_operands && !self.opcode.has(Traits::E32_ONLY) => "_e32",
            Encoding::Vop3 { .. } if has_operands && self.opcode.format != Format::Vop3 => "_e64",
            Encoding::Sdwa(_) => "_sdwa",
            Encoding::Dpp(_) if has_operands => "_dpp",
            _ => "",
        }
    }

    fn scalar(&self, printer: &mut Printer<'_, '_>) -> fmt::Result {
        let named = &self.src[..if self.opcode.has(Traits::ACCUMULATES) { 1 } else { 2 }];
        match self.src[0] {
            Operand { kind: Type::Field(Field::EndCode), source: Source::Literal(0), .. } => Ok(()),
            // One field is both the result and the first source.
            Operand { source: Source::Register(_), .. } if self.opcode.format == Format::Sopk => {
                printer.operands(named)
            }
            _ => printer.operands(&[self.dst]).and_then(|()| printer.operands(named)),
        }
    }

    fn vector(&self, printer: &mut Printer<'_, '_>) -> fmt::Result {
        let is_implied =
            self.opcode.has(Traits::ACCUMULATES) || self.opcode.is(Properties::READS_VCC);
        let count = self.opcode.source_count() - usize::from(is_implied);
        printer.operands(&[self.dst, self.sdst])?;
        for (index, source) in self.src[..count].iter().enumerate() {
            let traits = [Traits::empty(), Traits::LITERAL_FACTOR, Traits::LITERAL_ADDEND];
            match source.source {
                Source::Literal(word) if self.opcode.has(traits[index]) => {
                    printer.item(format_args!("{word:#x}"))?;
                }
                _ => printer.item(source)?,
            }
        }
        let table = self.src[3];
        printer.modifier(
            self.opcode.is(Properties::TRUTH_TABLE) && table.field() != 0,
            fmt::from_fn(|out| match table.field() {
                small @ ..=10 => write!(out, "bitop3:{small}"),
                large => write!(out, "bitop3:{large:#x}"),
            }),
        )?;
        let is_conversion = matches!(self.op(), Op::Convert(_));
        match self.encoding {
            Encoding::Vop3 { op_sel } => {
                // The destination's byte takes two bits.
                let count = if self.dst_sel().0.width == 8 { 3 } else { count };
                let sources = op_sel & ((1 << count) - 1);
                printer.bits("op_sel", sources | (op_sel >> 3) << count, count + 1, 0)?;
            }
            Encoding::Vop3p(Vop3p { op_sel, op_sel_hi, neg_lo, neg_hi }) => {
                let is_mixed = self.opcode.has(Traits::MIXED);
                printer.bits("op_sel", op_sel, count, 0)?;
                printer.bits("op_sel_hi", op_sel_hi, count, (!is_mixed).into())?;
                if !is_mixed {
                    printer.bits("neg_lo", neg_lo, count, 0)?;
                    printer.bits("neg_hi", neg_hi, count, 0)?;
                }
            }
            _ => {}
        }
        printer.modifier(self.clamp, "clamp")?;
        self.omod.iter().try_for_each(|omod| printer.modifier(true, omod))?;
        match self.encoding {
            Encoding::Sdwa(Sdwa { src_sel, dst_sel, dst_unused }) => {
                let result = format_args!("dst_sel:{dst_sel} dst_unused:{dst_unused}");
                printer.modifier(self.dst.is_present() && !is_conversion, result)?;
                printer.modifier(true, format_args!("src0_sel:{}", src_sel[0]))?;
                printer.modifier(count > 1, format_args!("src1_sel:{}", src_sel[1]))
            }
            Encoding::Dpp(dpp) => printer.modifier(true, dpp),
            _ => Ok(()),
        }
    }

    fn memory(&self, fields: MemoryFields, printer: &mut Printer<'_, '_>) -> fmt::Result {
        let MemoryOperands { addr, data, base, extra } = self.memory_operands();
        let op = match self.op() {
            Op::Memory(op) if self.opcode.format != Format::Ds => op,
            _ => return self.ds(fields, printer),
        };
        // The scalar and buffer encodings have one field for both the data and the destination.
        let data_or_dst = if data.is_present() { data } else { self.dst };
        let offset = fields.offset;
        match self.opcode.format {
            Format::Smem => {
                printer.operands(&[data_or_dst, base, extra])?;
                if !base.is_present() {
                    return Ok(());
                }
                let sign = if offset < 0 { "-" } else { "" };
                let offset = format_args!("{sign}{:#x}", offset.unsigned_abs());
                if extra.is_present() {
                    printer.modifier(fields.imm, format_args!("offset:{offset}"))?;
                } else {
                    printer.item(offset)?;
                }
                return printer.modifier(fields.glc, "glc");
            }
            Format::Mubuf if !op.has_address() => {
                let has_scope = self.target.has(Features::CDNA3);
                printer.modifier(has_scope && fields.glc, "sc0")?;
                return printer.modifier(has_scope && fields.scc, "sc1");
            }
            Format::Mubuf | Format::Mtbuf => {
                printer.operands(&[data_or_dst])?;
                if op != MemoryOp::StoreFromLds {
                    printer.operand_or_off(addr)?;
                }
                printer.operands(&[base, extra])?;
                image::typed_format(fields.format, self.target.family).fmt(printer.out)?;
                printer.modifier(fields.idxen, "idxen")?;
                printer.modifier(fields.offen, "offen")?;
            }
            format => {
                printer.operands(&[self.dst])?;
                printer.operand_or_off(addr)?;
                printer.operands(&[data])?;
                if format != Format::Flat {
                    printer.operand_or_off(base)?;
                }
            }
        }
        printer.modifier(offset != 0, format_args!("offset:{offset}"))?;
        printer.modifier(op == MemoryOp::StoreFromLds, "lds")?;
        self.cache_policy(printer)?;
        let is_implied = op == MemoryOp::StoreFromLds || self.opcode.has(Traits::TO_LDS);
        printer.modifier(fields.lds && !is_implied, "lds")
    }

    fn cache_policy(&self, printer: &mut Printer<'_, '_>) -> fmt::Result {
        let MemoryFields { glc, slc, scc, .. } = self.memory_fields();
        let names = if self.target.has(Features::CDNA3) {
            ["sc0", "nt", "sc1"]
        } else {
            ["glc", "slc", "scc"]
        };
        let mut bits = [glc, slc, scc].into_iter().zip(names);
        bits.try_for_each(|(is_set, name)| printer.modifier(is_set, name))
    }

    fn ds(&self, fields: MemoryFields, printer: &mut Printer<'_, '_>) -> fmt::Result {
        printer.operands(&[self.dst])?;
        printer.operands(&self.src)?;
        let offset = fields.offset as u16;
        if let Op::Memory(MemoryOp::Pair { .. }) = self.op() {
            for (index, offset) in offset.to_le_bytes().into_iter().enumerate() {
                printer.modifier(offset != 0, format_args!("offset{index}:{offset}"))?;
            }
        } else if self.op() == Op::CrossLane(CrossLaneOp::ds_swizzle_b32) {
            printer.modifier(offset != 0, format_args!("offset:{}", field::Swizzle(offset)))?;
        } else {
            printer.modifier(offset != 0, format_args!("offset:{offset}"))?;
        }
        printer.modifier(fields.gds, "gds")
    }
}
