//! RDNA's formats of scalar, flat and buffer memory. The families have much the same fields, but in
//! different bits.

use crate::decode::error::{Decoded, Problem, ensure};
use crate::decode::reader::{Reader, Word};
use crate::instruction::{Encoding, Instruction, MemoryFields};
use crate::op::MemoryOp;
use crate::opcode::{Format, Traits};
use crate::operand::{Operand, Source};
use crate::register::Register;
use crate::target::Family::{Gfx10, Gfx11, Gfx12};
use crate::target::WaveSize;
use crate::types::{Field, Type};

/// On gfx10, this value of `saddr` says that a scratch access has no address register at all.
const NO_REGISTER: u32 = 0x7f;

/// The top bits of a typed access before gfx12.
const MTBUF: u32 = 0b111010;

/// The operand codes of a flat or buffer access.
struct Codes {
    vdst: u32,
    vaddr: u32,
    vdata: u32,
    /// `saddr` or `srsrc`.
    base: u32,
}

impl Reader<'_> {
    pub(super) fn rdna_smem(&mut self, word: Word) -> Decoded<Instruction> {
        let (second, family) = (self.word(1)?, self.target.family);
        let number = if family == Gfx12 { word.field(20, 13) } else { word.field(25, 18) };
        let (opcode, op) = self.memory_opcode(Format::Smem, number)?;
        let mut fields = match family {
            Gfx10 => MemoryFields { glc: word.bit(16), dlc: word.bit(14), ..Default::default() },
            Gfx11 => MemoryFields { glc: word.bit(14), dlc: word.bit(13), ..Default::default() },
            _ => cache_policy(op, word.field(24, 23), word.field(22, 21)),
        };
        fields.offset = second.signed_field(if family == Gfx12 { 23 } else { 20 });
        let mut instruction = self.instruction(opcode, Encoding::Memory(fields));
        let moves_data =
            op.has_address() && !matches!(op, MemoryOp::Probe | MemoryOp::Prefetch { .. });
        ensure(
            moves_data
                || family == Gfx10
                || !fields.glc && !fields.dlc && fields.th == 0 && fields.scope == 0,
        )?;
        ensure(family != Gfx12 || fields.offset >= 0 || !opcode.has(Traits::BUFFER_BASE))?;
        let sdata = word.field(12, 6);
        ensure(moves_data || family != Gfx12 || sdata < 64)?;
        instruction.dst = self.sgprs(sdata, op.result(fields.glc))?;
        instruction.src[1] = match op {
            MemoryOp::Probe | MemoryOp::Prefetch { .. } => {
                Operand::new(Source::Literal(sdata), Type::Field(Field::Count))
            }
            _ => self.sgprs(sdata, op.data_tuple())?,
        };
        let is_forbidden = |data: Operand| {
            matches!(data.register(), Some(Register::M0 | Register::ExecLo | Register::ExecHi))
        };
        ensure(!is_forbidden(instruction.dst) && !is_forbidden(instruction.src[1]))?;
        ensure(!matches!(
            (instruction.dst.register(), instruction.dst.words),
            (Some(Register::Ttmp(_)), 3)
        ))?;
        if op.has_address() {
            if op != (MemoryOp::Prefetch { has_base: false }) {
                let words = if opcode.has(Traits::BUFFER_BASE) { 4 } else { 2 };
                instruction.src[2] = self.sgprs(2 * word.field(5, 0), Type::Words(words))?;
            }
            instruction.src[3] = self.sgprs(second.field(31, 25), Type::B32)?;
        }
        Ok(instruction)
    }

    pub(super) fn rdna_flat(&mut self, word: Word) -> Decoded<Instruction> {
        let (second, family) = (self.word(1)?, self.target.family);
        let (segment, number) = match family {
            Gfx10 => (word.field(15, 14), word.field(24, 18)),
            Gfx11 => (word.field(17, 16), word.field(24, 18)),
            _ => self.word(2).map(|_| (word.field(25, 24), word.field(21, 14)))?,
        };
        let formats = [Format::Flat, Format::Scratch, Format::Global];
        let format = *formats.get(segment as usize).ok_or(Problem::Unknown)?;
        let (opcode, op) = self.memory_opcode(format, number)?;
        let (vaddr, vdata) = (second.field(7, 0), second.field(15, 8));
        let mut codes =
            Codes { vdst: second.field(31, 24), vaddr, vdata, base: second.field(22, 16) };
        let mut fields = MemoryFields::default();
        let has_scratch_vaddr = match family {
            Gfx10 => {
                [fields.dlc, fields.lds, fields.glc, fields.slc] =
                    [12, 13, 16, 17].map(|bit| word.bit(bit));
                fields.offset = if format == Format::Flat {
                    word.field(11, 0) as i32
                } else {
                    word.signed_field(11)
                };
                ensure(!second.bit(23))?;
                let has_vaddr = codes.base == self.null_code();
                if format == Format::Scratch && codes.base == NO_REGISTER {
                    codes.base = self.null_code();
                }
                has_vaddr
            }
            Gfx11 => {
                [fields.dlc, fields.glc, fields.slc] = [13, 14, 15].map(|bit| word.bit(bit));
                fields.offset = if format == Format::Flat {
                    word.field(12, 0) as i32
                } else {
                    word.signed_field(12)
                };
                second.bit(23)
            }
            _ => {
                let third = self.word(2)?;
                fields = cache_policy(op, second.field(22, 20), second.field(19, 18));
                fields.offset = third.0 as i32 >> 8;
                let (vdst, vdata) = (second.field(7, 0), second.field(30, 23));
                codes = Codes { vdst, vaddr: third.field(7, 0), vdata, base: word.field(6, 0) };
                second.bit(17)
            }
        };
        let has_base = codes.base != self.null_code();
        ensure(format == Format::Scratch || family == Gfx10 || !has_scratch_vaddr)?;
        ensure(
            !fields.lds
                || format != Format::Flat
                    && op.can_load_to_lds(false)
                    && !opcode.has(Traits::ADDTID),
        )?;
        ensure(!has_base || format != Format::Flat && op.has_address())?;
        let (vaddr_words, base_words) = match format {
            _ if !op.has_address() => (0, 0),
            _ if opcode.has(Traits::ADDTID) => (0, 2 * u8::from(has_base)),
            Format::Scratch => (has_scratch_vaddr.into(), has_base.into()),
            _ if has_base => (1, 2),
            _ => (2, 0),
        };
        let mut instruction = self.instruction(opcode, Encoding::Memory(fields));
        self.memory_registers(&mut instruction, op, &codes, [vaddr_words, base_words])?;
        Ok(instruction)
    }

    pub(super) fn rdna_buffer(&mut self, word: Word) -> Decoded<Instruction> {
        let (second, family) = (self.word(1)?, self.target.family);
        let (format, number) = match (family, word.field(31, 26)) {
            // gfx12 has one format for both, in which the typed accesses have the upper numbers.
            (Gfx12, _) => match self.word(2).map(|_| word.field(21, 14))? {
                number @ 128.. => (Format::Mtbuf, number - 128),
                number => (Format::Mubuf, number),
            },
            (Gfx10, MTBUF) => (Format::Mtbuf, word.field(18, 16) | second.field(21, 21) << 3),
            (_, MTBUF) => (Format::Mtbuf, word.field(18, 15)),
            _ => (Format::Mubuf, word.field(25, 18)),
        };
        let (opcode, op) = self.memory_opcode(format, number)?;
        let (vdata, base) = (second.field(15, 8), 4 * second.field(20, 16));
        let mut codes = Codes { vdst: vdata, vaddr: second.field(7, 0), vdata, base };
        let mut fields = MemoryFields { offset: word.field(11, 0) as i32, ..Default::default() };
        let (soffset, tfe) = match family {
            Gfx10 => {
                [fields.offen, fields.idxen, fields.glc, fields.dlc, fields.lds] =
                    [12, 13, 14, 15, 16].map(|bit| word.bit(bit));
                fields.slc = second.bit(22);
                (second.field(31, 24), second.bit(23))
            }
            Gfx11 => {
                [fields.slc, fields.dlc, fields.glc] = [12, 13, 14].map(|bit| word.bit(bit));
                (fields.offen, fields.idxen) = (second.bit(22), second.bit(23));
                (second.field(31, 24), second.bit(21))
            }
            _ => {
                let (third, vdata) = (self.word(2)?, second.field(7, 0));
                fields = cache_policy(op, second.field(22, 20), second.field(19, 18));
                (fields.offen, fields.idxen, fields.offset) =
                    (second.bit(30), second.bit(31), third.0 as i32 >> 8);
                codes = Codes {
                    vdst: vdata,
                    vaddr: third.field(7, 0),
                    vdata,
                    base: second.field(15, 9),
                };
                (word.field(6, 0), word.bit(22))
            }
        };
        // `tfe` asks whether a texture is resident.
        if tfe {
            return Err(Problem::Graphics);
        } else if format == Format::Mtbuf {
            let code = if family == Gfx12 { second.field(29, 23) } else { word.field(25, 19) };
            (fields.format, fields.lds) = (Some(self.typed_format(code)?), false);
        }
        let mut instruction = self.instruction(opcode, Encoding::Memory(fields));
        let vaddr_words = u8::from(fields.idxen) + u8::from(fields.offen);
        ensure(fields.offset >= 0 && (!fields.lds || op.can_load_to_lds(false)))?;
        ensure(family != Gfx10 || !fields.dlc || !matches!(op, MemoryOp::Atomic { .. }))?;
        if op.has_address() {
            self.memory_registers(&mut instruction, op, &codes, [vaddr_words, 4])?;
            instruction.src[3] = self.source(soffset, Type::B32)?;
        } else {
            ensure(vaddr_words == 0 && !fields.glc && !fields.dlc)?;
        }
        Ok(instruction)
    }

    fn memory_registers(
        &self,
        instruction: &mut Instruction,
        op: MemoryOp,
        codes: &Codes,
        [vaddr_words, base_words]: [u8; 2],
    ) -> Decoded<()> {
        let fields = instruction.memory_fields();

        if !fields.lds {
            let result = match op {
                // A wave of 64 spreads the same matrix over twice as many lanes.
                MemoryOp::LoadTransposed { size, .. } if self.wave_size == WaveSize::Wave64 => {
                    Type::Words(size / 8)
                }
                _ => op.result(fields.glc),
            };
            instruction.dst = self.vgprs(codes.vdst, result)?;
        }
        instruction.src[0] = self.vgprs(codes.vaddr, Type::Words(vaddr_words))?;
        instruction.src[1] = self.vgprs(codes.vdata, op.data_tuple())?;
        let base = self.sgprs(codes.base, Type::Words(base_words))?;
        instruction.src[2] = base;
        let is_exec = matches!(
            (base.register(), base_words),
            (Some(Register::ExecHi), _) | (Some(Register::ExecLo), 2)
        );
        ensure(!is_exec || instruction.opcode.has(Traits::ADDTID))
    }
}

/// gfx12's `th` and `scope`, together with the `glc` that means the same in earlier families.
fn cache_policy(op: MemoryOp, th: u32, scope: u32) -> MemoryFields {
    let glc = if let MemoryOp::Atomic { .. } = op { th & 1 != 0 } else { scope != 0 };
    MemoryFields { th: th as u8, scope: scope as u8, glc, ..Default::default() }
}
