//! An instruction as text, in the syntax that LLVM prints and assembles.

mod immediate;
mod operand;

use std::fmt::{self, Display, Formatter};

use crate::instruction::{
    Dpp, Form, Instruction, MemoryFields, MemoryOperands, Operand, Part, Place, Shuffle, Unused,
};
use crate::opcode::{Action, Encoding, Traits};
use crate::ops::memory::Access;

impl Display for Instruction {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}{}", self.opcode.name, self.suffix())?;
        let mut line = Line { out, separator: " " };
        match self.form {
            Form::Scalar => self.scalar(&mut line),
            Form::Memory(fields) => self.memory(fields, &mut line),
            _ => self.vector(&mut line),
        }
    }
}

/// What follows the mnemonic.
struct Line<'a, 'b> {
    out: &'a mut Formatter<'b>,
    separator: &'static str,
}

impl Line<'_, '_> {
    fn item(&mut self, item: impl Display) -> fmt::Result {
        write!(self.out, "{}{item}", std::mem::replace(&mut self.separator, ", "))
    }

    fn operands(&mut self, operands: &[Operand]) -> fmt::Result {
        operands.iter().filter(|it| it.is_present()).try_for_each(|operand| self.item(operand))
    }

    fn operand_or_off(&mut self, operand: Operand) -> fmt::Result {
        if operand.is_present() { self.item(operand) } else { self.item("off") }
    }

    fn modifier(&mut self, present: bool, text: impl Display) -> fmt::Result {
        if present { write!(self.out, " {text}") } else { Ok(()) }
    }

    /// A list such as `op_sel:[1,0]`, unless every bit has its `usual` value.
    fn bits(&mut self, name: &str, bits: u8, count: usize, usual: u8) -> fmt::Result {
        let bits = (0..count).map(|index| bits >> index & 1);
        if bits.clone().all(|bit| bit == usual) {
            return Ok(());
        }
        let texts: Vec<_> = bits.map(|bit| bit.to_string()).collect();
        write!(self.out, " {name}:[{}]", texts.join(","))
    }
}

impl Instruction {
    fn suffix(&self) -> &'static str {
        let has_operands = self.opcode.source_count() > 0;
        match self.form {
            Form::Short if has_operands && !self.opcode.has(Traits::ONE_FORM) => "_e32",
            Form::Long { .. } if has_operands && self.opcode.encoding != Encoding::Vop3 => "_e64",
            Form::Sdwa { .. } => "_sdwa",
            Form::Dpp(_) if has_operands => "_dpp",
            _ => "",
        }
    }

    fn scalar(&self, line: &mut Line<'_, '_>) -> fmt::Result {
        match self.sources[0] {
            Operand { place: Place::Literal(code), .. } if self.opcode.name == "s_endpgm" => {
                line.modifier(code != 0, code)
            }
            // One field is both the result and the first source.
            Operand { place: Place::Scalar(_), .. } if self.opcode.encoding == Encoding::Sopk => {
                line.operands(&self.sources)
            }
            _ => line.operands(&[self.result]).and_then(|()| line.operands(&self.sources)),
        }
    }

    fn vector(&self, line: &mut Line<'_, '_>) -> fmt::Result {
        let is_implied = self.opcode.has(Traits::ACCUMULATES | Traits::READS_VCC);
        let count = self.opcode.source_count() - usize::from(is_implied);
        line.operands(&[self.result, self.flags])?;
        for (index, source) in self.sources[..count].iter().enumerate() {
            let traits = [Traits::empty(), Traits::LITERAL_FACTOR, Traits::LITERAL_ADDEND];
            match source.place {
                Place::Literal(word) if self.opcode.has(traits[index]) => {
                    line.item(format_args!("{word:#x}"))?;
                }
                _ => line.item(source)?,
            }
        }
        match self.form {
            Form::Long { select } => {
                let sources = select & ((1 << count) - 1);
                line.bits("op_sel", sources | (select >> 3) << count, count + 1, 0)?;
            }
            Form::Packed { select_low, select_high, negate_low, negate_high } => {
                let is_mixed = self.opcode.has(Traits::MIXED);
                line.bits("op_sel", select_low, count, 0)?;
                line.bits("op_sel_hi", select_high, count, (!is_mixed).into())?;
                if !is_mixed {
                    line.bits("neg_lo", negate_low, count, 0)?;
                    line.bits("neg_hi", negate_high, count, 0)?;
                }
            }
            _ => {}
        }
        line.modifier(self.clamp, "clamp")?;
        let scale = ["", "mul:2", "mul:4", "div:2"][usize::from(self.output_scale)];
        line.modifier(self.output_scale != 0, scale)?;
        match self.form {
            Form::Sdwa { sources, result, unused } => {
                let result = format_args!("dst_sel:{result} dst_unused:{unused}");
                line.modifier(self.result.is_present(), result)?;
                line.modifier(true, format_args!("src0_sel:{}", sources[0]))?;
                line.modifier(count > 1, format_args!("src1_sel:{}", sources[1]))
            }
            Form::Dpp(dpp) => line.modifier(true, dpp),
            _ => Ok(()),
        }
    }

    fn memory(&self, fields: MemoryFields, line: &mut Line<'_, '_>) -> fmt::Result {
        let MemoryOperands { address, data, base, extra } = self.memory_operands();
        let access = match self.opcode.action {
            Action::Access(access) if self.opcode.encoding != Encoding::Ds => access,
            _ => return self.lds(fields, line),
        };
        // The scalar and buffer encodings have one field for both.
        let data_or_result = if data.is_present() { data } else { self.result };
        let offset = fields.offset;
        match self.opcode.encoding {
            Encoding::Smem => {
                line.operands(&[data_or_result, base, extra])?;
                if !base.is_present() {
                    return Ok(());
                }
                let sign = if offset < 0 { "-" } else { "" };
                let offset = format_args!("{sign}{:#x}", offset.unsigned_abs());
                if extra.is_present() {
                    line.modifier(fields.has_offset, format_args!("offset:{offset}"))?;
                } else {
                    line.item(offset)?;
                }
                return line.modifier(fields.coherent, "glc");
            }
            Encoding::Mubuf if !access.has_address() => return Ok(()),
            Encoding::Mubuf => {
                line.operands(&[data_or_result])?;
                if access != Access::FromLds {
                    line.operand_or_off(address)?;
                }
                line.operands(&[base, extra])?;
                line.modifier(fields.indexed, "idxen")?;
                line.modifier(fields.lane_offsets, "offen")?;
            }
            encoding => {
                line.operands(&[self.result])?;
                line.operand_or_off(address)?;
                line.operands(&[data])?;
                if encoding != Encoding::Flat {
                    line.operand_or_off(base)?;
                }
            }
        }
        line.modifier(offset != 0, format_args!("offset:{offset}"))?;
        line.modifier(access == Access::FromLds, "lds")?;
        line.modifier(fields.coherent, "glc")?;
        line.modifier(fields.streaming, "slc")?;
        line.modifier(fields.lds && access != Access::FromLds, "lds")
    }

    fn lds(&self, fields: MemoryFields, line: &mut Line<'_, '_>) -> fmt::Result {
        line.operands(&[self.result])?;
        line.operands(&self.sources)?;
        let offset = fields.offset as u16;
        if let Action::Access(Access::Pair { .. }) = self.opcode.action {
            for (index, offset) in offset.to_le_bytes().into_iter().enumerate() {
                line.modifier(offset != 0, format_args!("offset{index}:{offset}"))?;
            }
        } else if self.opcode.name == "ds_swizzle_b32" {
            line.modifier(offset != 0, format_args!("offset:{}", immediate::Swizzle(offset)))?;
        } else {
            line.modifier(offset != 0, format_args!("offset:{offset}"))?;
        }
        line.modifier(fields.gds, "gds")
    }
}

impl Display for Part {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.width {
            8 => write!(out, "BYTE_{}", self.shift / 8),
            16 => write!(out, "WORD_{}", self.shift / 16),
            _ => out.write_str("DWORD"),
        }
    }
}

impl Display for Unused {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Cleared => "UNUSED_PAD",
            Self::SignExtended => "UNUSED_SEXT",
            Self::Preserved => "UNUSED_PRESERVE",
        })
    }
}

impl Display for Dpp {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.shuffle {
            Shuffle::Quad(lanes) => {
                let [a, b, c, d] = [0, 2, 4, 6].map(|shift| lanes >> shift & 3);
                write!(out, "quad_perm:[{a},{b},{c},{d}]")
            }
            Shuffle::RowLeft(count) => write!(out, "row_shl:{count}"),
            Shuffle::RowRight(count) => write!(out, "row_shr:{count}"),
            Shuffle::RowRotate(count) => write!(out, "row_ror:{count}"),
            Shuffle::WaveLeft => out.write_str("wave_shl:1"),
            Shuffle::WaveRotateLeft => out.write_str("wave_rol:1"),
            Shuffle::WaveRight => out.write_str("wave_shr:1"),
            Shuffle::WaveRotateRight => out.write_str("wave_ror:1"),
            Shuffle::RowMirror => out.write_str("row_mirror"),
            Shuffle::HalfRowMirror => out.write_str("row_half_mirror"),
            Shuffle::Broadcast15 => out.write_str("row_bcast:15"),
            Shuffle::Broadcast31 => out.write_str("row_bcast:31"),
        }?;
        write!(out, " row_mask:{:#x} bank_mask:{:#x}", self.rows, self.banks)?;
        if self.zero_fill { out.write_str(" bound_ctrl:1") } else { Ok(()) }
    }
}
