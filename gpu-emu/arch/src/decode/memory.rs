//! The memory formats: SMEM, DS, FLAT with its global and scratch segments, MUBUF and MTBUF.

use super::error::{Decoded, Problem, ensure};
use super::reader::{Reader, Word, accumulation};
use crate::image::TexelFormat;
use crate::instruction::{Encoding, Instruction, MemoryFields};
use crate::op::{Atomic, ControlOp, CrossLaneOp, MemoryOp, Op, Properties};
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::{Operand, Source};
use crate::register::Register;
use crate::target::{Family, Features};
use crate::types::{Field, Type};

/// The value of `saddr` which says that a flat access has no scalar base.
const OFF: u32 = 0x7f;

impl Reader<'_> {
    pub(super) fn memory_opcode(
        &self,
        format: Format,
        number: u32,
    ) -> Decoded<(&'static Opcode, MemoryOp)> {
        let opcode = self.opcode(format, number)?;
        if let Op::Memory(op) = opcode.op { Ok((opcode, op)) } else { Err(Problem::Unknown) }
    }

    /// The registers of an access's data. From CDNA 2 on, the bit `acc` selects accumulation
    /// registers.
    fn data(&self, number: u32, kind: Type, acc: bool) -> Decoded<Operand> {
        ensure(!acc || self.target.has(Features::CDNA2) || !self.target.has(Features::CDNA))?;
        Ok(accumulation(self.vgprs(number, kind)?, acc && self.target.has(Features::CDNA2)))
    }

    /// Whether the atomic `op` can return the old value. CDNA 1 cannot for a float in global
    /// memory.
    fn can_return(&self, op: MemoryOp) -> bool {
        let is_float = matches!(
            op,
            MemoryOp::Atomic { operation: Atomic::AddFloat | Atomic::AddPackedF16, .. }
        );
        !is_float || self.target.has(Features::CDNA2)
    }

    pub(super) fn smem(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.word(1)?;
        let (opcode, op) = self.memory_opcode(Format::Smem, word.field(25, 18))?;
        let (imm, soe, glc) = (word.bit(17), word.bit(14), word.bit(16));
        let offset = if imm { second.signed_field(20) } else { 0 };
        let fields = MemoryFields { offset, imm, glc, ..Default::default() };
        let mut instruction = self.instruction(opcode, Encoding::Memory(fields));
        let sdata = word.field(12, 6);
        instruction.dst = self.sgprs(sdata, op.result(glc))?;
        instruction.src[1] = match op {
            MemoryOp::Probe => Operand::new(Source::Literal(sdata), Type::Field(Field::Count)),
            _ => self.sgprs(sdata, op.data_tuple())?,
        };
        let is_forbidden = |data: Operand| {
            matches!(data.register(), Some(Register::M0 | Register::ExecLo | Register::ExecHi))
        };
        ensure(!is_forbidden(instruction.dst) && !is_forbidden(instruction.src[1]))?;
        let moves_data = !matches!(op, MemoryOp::Probe | MemoryOp::Discard);
        ensure(if op.has_address() { moves_data || !glc } else { !imm })?;
        if op.has_address() {
            let words = if opcode.has(Traits::BUFFER_BASE) { 4 } else { 2 };
            instruction.src[2] = self.sgprs(2 * word.field(5, 0), Type::Words(words))?;
            if soe || !imm {
                let code = if soe { second.field(31, 25) } else { second.field(6, 0) };
                instruction.src[3] = self.sgprs(code, Type::B32)?;
            }
        }
        Ok(instruction)
    }

    pub(super) fn ds(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.word(1)?;
        let shift = u32::from(self.target.family.is_rdna());
        let opcode = self.opcode(Format::Ds, word.field(24 + shift, 17 + shift))?;
        let (offset, gds) = (word.field(15, 0) as i32, word.bit(16 + shift));
        ensure(match opcode.op {
            _ if opcode.is(Properties::GDS_ONLY) => gds,
            Op::CrossLane(
                CrossLaneOp::ds_permute_b32
                | CrossLaneOp::ds_bpermute_b32
                | CrossLaneOp::ds_bpermute_fi_b32,
            ) => !gds,
            Op::Control(ControlOp::ds_nop) => !gds && offset == 0,
            _ => !gds || !self.target.has(Features::CDNA2),
        })?;
        ensure(!gds || self.target.family < Family::Gfx12)?;
        let registers = |number, kind, acc| {
            ensure(number == 0 || kind != Type::None).and(self.data(number, kind, acc))
        };
        let acc = word.bit(25) && !self.target.family.is_rdna();

        let fields = MemoryFields { offset, gds, ..Default::default() };
        let mut instruction = self.instruction(opcode, Encoding::Memory(fields));
        let [vdst, addr, data0, data1] = ds_types(opcode);
        instruction.dst = registers(second.field(31, 24), vdst, acc)?;
        instruction.src[0] =
            registers(second.field(7, 0), addr, acc && opcode.is(Properties::GDS_ONLY))?;
        instruction.src[1] = registers(second.field(15, 8), data0, acc)?;
        instruction.src[3] = registers(second.field(23, 16), data1, acc)?;
        Ok(instruction)
    }

    pub(super) fn flat(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.word(1)?;
        let saddr = second.field(22, 16);
        // From CDNA 3 on, bit 13 is `sve`, which says whether a scratch access has `vaddr`. Loads
        // to LDS then have their own opcodes.
        let (has_sve, acc) = (self.target.has(Features::CDNA3), second.bit(23));
        let (format, vaddr_words, saddr_words) = match (word.field(15, 14), saddr == OFF) {
            (0, _) => (Format::Flat, 2, 0),
            (1, is_off) if has_sve => (Format::Scratch, word.bit(13).into(), (!is_off).into()),
            (1, true) => (Format::Scratch, 1, 0),
            (1, false) => (Format::Scratch, 0, 1),
            (2, true) => (Format::Global, 2, 0),
            (2, false) => (Format::Global, 1, 2),
            _ => return Err(Problem::Unknown),
        };
        let (opcode, op) = self.memory_opcode(format, word.field(24, 18))?;
        let is_flat = format == Format::Flat;
        let fields = MemoryFields {
            offset: word.signed_field(12),
            lds: if has_sve { opcode.has(Traits::TO_LDS) } else { word.bit(13) },
            glc: word.bit(16),
            slc: word.bit(17),
            scc: word.bit(25) && self.target.has(Features::CDNA2),
            ..Default::default()
        };
        ensure(!fields.lds || !is_flat && op.can_load_to_lds(has_sve) && !acc)?;
        ensure(!has_sve || format == Format::Scratch || !word.bit(13))?;
        ensure(!fields.glc || self.can_return(op))?;
        ensure(!is_flat || saddr == 0 && fields.offset >= 0)?;
        let mut instruction = self.instruction(opcode, Encoding::Memory(fields));
        if !fields.lds {
            instruction.dst = self.data(second.field(31, 24), op.result(fields.glc), acc)?;
        }
        instruction.src[0] = self.vgprs(second.field(7, 0), Type::Words(vaddr_words))?;
        instruction.src[1] = self.data(second.field(15, 8), op.data_tuple(), acc)?;
        instruction.src[2] = self.sgprs(saddr, Type::Words(saddr_words))?;
        Ok(instruction)
    }

    pub(super) fn mubuf(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.word(1)?;
        let (opcode, op) = self.memory_opcode(Format::Mubuf, word.field(24, 18))?;
        let fields = MemoryFields {
            lds: word.bit(16),
            slc: word.bit(17),
            scc: word.bit(15) && self.target.has(Features::CDNA2),
            ..common_buffer_fields(word)
        };
        self.buffer(opcode, op, fields, second)
    }

    pub(super) fn mtbuf(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.word(1)?;
        let (opcode, op) = self.memory_opcode(Format::Mtbuf, word.field(18, 15))?;
        let fields = MemoryFields {
            slc: second.bit(22),
            scc: second.bit(21) && self.target.has(Features::CDNA2),
            format: Some(self.typed_format(word.field(22, 19) | word.field(25, 23) << 6)?),
            ..common_buffer_fields(word)
        };
        self.buffer(opcode, op, fields, second)
    }

    /// The format that a typed buffer's instruction names.
    pub(super) fn typed_format(&self, code: u32) -> Decoded<TexelFormat> {
        let family = self.target.family;
        let format = TexelFormat::from_code(code, family);
        format.filter(|it| it.in_buffer(family).is_some()).ok_or(Problem::Invalid)
    }

    fn buffer(
        &self,
        opcode: &'static Opcode,
        op: MemoryOp,
        fields: MemoryFields,
        second: Word,
    ) -> Decoded<Instruction> {
        let mut instruction = self.instruction(opcode, Encoding::Memory(fields));
        let vaddr_words = u8::from(fields.idxen) + u8::from(fields.offen);
        ensure(match op {
            MemoryOp::Fence => {
                vaddr_words == 0 && (!fields.glc || self.target.has(Features::CDNA3)) && !fields.lds
            }
            MemoryOp::StoreFromLds => vaddr_words == 0 && fields.lds,
            _ => !fields.lds || op.can_load_to_lds(self.target.has(Features::CDNA4)),
        })?;
        ensure(!fields.glc || self.can_return(op))?;
        // Before CDNA 2, this bit is `tfe`, which asks whether a texture is resident.
        let acc = second.bit(23);
        if acc && !self.target.has(Features::CDNA2) {
            return Err(Problem::Graphics);
        } else if !op.has_address() {
            return Ok(instruction);
        }
        if !fields.lds {
            let vdata = second.field(15, 8);
            instruction.dst = self.data(vdata, op.result(fields.glc), acc)?;
            instruction.src[1] = self.data(vdata, op.data_tuple(), acc)?;
        }
        instruction.src[0] = self.vgprs(second.field(7, 0), Type::Words(vaddr_words))?;
        instruction.src[2] = self.sgprs(4 * second.field(20, 16), Type::Words(4))?;
        instruction.src[3] = self.source(second.field(31, 24), Type::B32)?;
        Ok(instruction)
    }
}

/// The types of `vdst`, `addr`, `data0` and `data1`, which in DS follow from the opcode alone.
fn ds_types(opcode: &Opcode) -> [Type; 4] {
    let Op::Memory(op) = opcode.op else {
        return [opcode.dst, opcode.src[0], opcode.src[1], Type::None];
    };
    let has_addr = !opcode.has(Traits::ADDTID) && !matches!(op, MemoryOp::Count(_));
    let (data, count) = op.data();
    let only_if = |is_present, kind| if is_present { kind } else { Type::None };
    let vdst = op.result(opcode.has(Traits::RETURNS));
    [vdst, only_if(has_addr, Type::B32), data, only_if(count == 2, data)]
}

/// The fields that MUBUF and MTBUF have in the same bits of their first word.
fn common_buffer_fields(word: Word) -> MemoryFields {
    MemoryFields {
        offset: word.field(11, 0) as i32,
        offen: word.bit(12),
        idxen: word.bit(13),
        glc: word.bit(14),
        ..Default::default()
    }
}
