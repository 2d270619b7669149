//! The memory encodings: SMEM, DS, FLAT with its global and scratch forms, and MUBUF.

use super::{Decoded, Problem, Reader, Word, ensure, scalar_register, source, vector_register};
use crate::instruction::{Form, Instruction, MemoryFields, Operand, Place};
use crate::opcode::{Action, Encoding, Immediate, Opcode, Type};
use crate::ops::memory::{Access, ScalarBase};
use crate::wave::M0;

/// In place of a flat access's scalar base.
const OFF: u32 = 0x7f;

impl Reader<'_> {
    fn access(&self, encoding: Encoding, number: u32) -> Decoded<(&'static Opcode, Access)> {
        let opcode = self.opcode(encoding, number)?;
        match opcode.action {
            Action::Access(access) => Ok((opcode, access)),
            _ => Err(Problem::Unknown),
        }
    }

    pub(super) fn scalar_memory(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.second()?;
        let (opcode, access) = self.access(Encoding::Smem, word.field(25, 18))?;
        let (has_offset, has_register) = (word.bit(17), word.bit(14));
        let offset = if has_offset { second.signed_field(20) } else { 0 };
        let fields =
            MemoryFields { offset, has_offset, coherent: word.bit(16), ..Default::default() };
        let mut instruction = Instruction::new(opcode, Form::Memory(fields));
        let (data, result) = (word.field(12, 6), access.result(fields.coherent));
        instruction.result = scalar_register(data, result)?;
        instruction.sources[1] = match access {
            Access::Probe => Operand::new(Place::Literal(data), Type::Immediate(Immediate::Count)),
            _ => scalar_register(data, access.data())?,
        };
        let moves_data = !matches!(access, Access::Probe | Access::Discard);
        ensure(!moves_data || data < M0.into() || access == Access::Fence)?;
        ensure(if access.has_address() { moves_data || !fields.coherent } else { !has_offset })?;
        if access.has_address() {
            let words = if ScalarBase::of(opcode) == ScalarBase::Buffer { 4 } else { 2 };
            instruction.sources[2] = scalar_register(2 * word.field(5, 0), Type::Words(words))?;
            if has_register || !has_offset {
                let code = if has_register { second.field(31, 25) } else { second.field(6, 0) };
                instruction.sources[3] = scalar_register(code, Type::B32)?;
            }
        }
        Ok(instruction)
    }

    pub(super) fn lds(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.second()?;
        let opcode = self.opcode(Encoding::Ds, word.field(24, 17))?;
        let offset = word.field(15, 0) as i32;
        let fields = MemoryFields { offset, gds: word.bit(16), ..Default::default() };
        ensure(match opcode.number {
            // Waves synchronise only through GDS, and lanes permute only through LDS.
            152..=157 | 191 => fields.gds,
            62 | 63 => !fields.gds,
            // `ds_nop`
            20 => !fields.gds && offset == 0,
            _ => true,
        })?;
        let register = |number, kind| {
            ensure(number == 0 || kind != Type::None).and(vector_register(number, kind))
        };
        let mut instruction = Instruction::new(opcode, Form::Memory(fields));
        instruction.result = register(second.field(31, 24), opcode.result)?;
        for (index, low) in [(0, 0), (1, 8), (3, 16)] {
            instruction.sources[index] =
                register(second.field(low + 7, low), opcode.sources[index])?;
        }
        Ok(instruction)
    }

    pub(super) fn flat(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.second()?;
        let base = second.field(22, 16);
        let (encoding, address_words, base_words) = match (word.field(15, 14), base == OFF) {
            (0, _) => (Encoding::Flat, 2, 0),
            (1, true) => (Encoding::Scratch, 1, 0),
            (1, false) => (Encoding::Scratch, 0, 1),
            (2, true) => (Encoding::Global, 2, 0),
            (2, false) => (Encoding::Global, 1, 2),
            _ => return Err(Problem::Unknown),
        };
        let (opcode, access) = self.access(encoding, word.field(24, 18))?;
        let is_flat = encoding == Encoding::Flat;
        let fields = MemoryFields {
            offset: word.signed_field(12),
            lds: word.bit(13),
            coherent: word.bit(16),
            streaming: word.bit(17),
            ..Default::default()
        };
        ensure(!fields.lds || !is_flat && access.can_fill_lds() && !second.bit(23))?;
        ensure(!is_flat || base == 0 && fields.offset >= 0)?;
        let mut instruction = Instruction::new(opcode, Form::Memory(fields));
        if !fields.lds {
            let result = access.result(fields.coherent);
            instruction.result = vector_register(second.field(31, 24), result)?;
        }
        instruction.sources[0] = vector_register(second.field(7, 0), Type::Words(address_words))?;
        instruction.sources[1] = vector_register(second.field(15, 8), access.data())?;
        instruction.sources[2] = scalar_register(base, Type::Words(base_words))?;
        Ok(instruction)
    }

    pub(super) fn buffer(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.second()?;
        let (opcode, access) = match word.field(24, 18) {
            // These convert from the descriptor's pixel format.
            0..0x10 | 0x26 | 0x27 => return Err(Problem::Graphics),
            number => self.access(Encoding::Mubuf, number)?,
        };
        let fields = MemoryFields {
            offset: word.field(11, 0) as i32,
            lane_offsets: word.bit(12),
            indexed: word.bit(13),
            coherent: word.bit(14),
            lds: word.bit(16),
            streaming: word.bit(17),
            ..Default::default()
        };
        let mut instruction = Instruction::new(opcode, Form::Memory(fields));
        let has_lane_address = fields.indexed || fields.lane_offsets;
        ensure(match access {
            Access::Fence => !(has_lane_address || fields.coherent || fields.lds),
            Access::FromLds => fields.lds && !has_lane_address,
            _ => !fields.lds || access.can_fill_lds(),
        })?;
        // `tfe` asks whether a texture is resident.
        if second.bit(23) {
            return Err(Problem::Graphics);
        } else if !access.has_address() {
            return Ok(instruction);
        }
        if !fields.lds {
            let data = second.field(15, 8);
            instruction.result = vector_register(data, access.result(fields.coherent))?;
            instruction.sources[1] = vector_register(data, access.data())?;
        }
        let address = Type::Words(u8::from(fields.indexed) + u8::from(fields.lane_offsets));
        instruction.sources[0] = vector_register(second.field(7, 0), address)?;
        instruction.sources[2] = scalar_register(4 * second.field(20, 16), Type::Words(4))?;
        instruction.sources[3] = source(second.field(31, 24), Type::B32)?;
        Ok(instruction)
    }
}
