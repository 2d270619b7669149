//! The vector ALU encodings: VOP1, VOP2 and VOPC, their SDWA and DPP forms, VOP3 and VOP3P.

use super::{
    Decoded, Problem, Reader, Word, ensure, modifiers, scalar_register, source, vector_register,
};
use crate::instruction::{Dpp, Form, Instruction, Operand, Part, Place, Shuffle, Unused};
use crate::opcode::{Encoding, Opcode, Traits, Type};
use crate::wave::{EXEC, VCC};

const SDWA: u32 = 249;
const DPP: u32 = 250;
const FIRST_VECTOR: u32 = 256;
const NOP: u16 = 0;
const SCREEN_PARTITION: u32 = 55;
const WRITE_LANE: u16 = 650;

impl Reader<'_> {
    pub(super) fn short_vector(&mut self, word: Word) -> Decoded<Instruction> {
        let opcode = match word.field(30, 25) {
            0x3e => self.opcode(Encoding::Vopc, word.field(24, 17))?,
            0x3f if word.field(16, 9) == SCREEN_PARTITION => return Err(Problem::Graphics),
            0x3f => self.opcode(Encoding::Vop1, word.field(16, 9))?,
            number => self.opcode(Encoding::Vop2, number)?,
        };
        let mut instruction = with_implied_operands(opcode, Form::Short, word.field(24, 17))?;
        let (first, second) = (word.field(8, 0), word.field(16, 9));
        let second_index = if opcode.has(Traits::LITERAL_FACTOR) { 2 } else { 1 };
        if opcode.encoding != Encoding::Vop1 {
            instruction.sources[second_index] =
                vector_register(second, opcode.sources[second_index])?;
        }
        if opcode.has(Traits::LITERAL_FACTOR | Traits::LITERAL_ADDEND) {
            instruction.sources[3 - second_index] = self.literal(opcode.sources[0])?;
        }
        if let SDWA | DPP = first {
            let extension = self.second()?;
            let narrow = |kind: Type| kind.words() < 2 || kind == Type::Mask;
            ensure(!opcode.has(Traits::ONE_FORM) && narrow(opcode.result))?;
            ensure(opcode.sources.into_iter().all(narrow))?;
            ensure(opcode.source_count() > 0 || first == DPP && opcode.number == NOP)?;
            if first == SDWA {
                sdwa(&mut instruction, extension, second)?;
            } else {
                dpp(&mut instruction, extension)?;
            }
        } else {
            instruction.sources[0] = self.source_or_literal(first, opcode.sources[0])?;
        }
        checked(instruction)
    }

    pub(super) fn long_vector(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.second()?;
        let opcode = match word.field(25, 16) {
            number @ 0..0x100 => self.opcode(Encoding::Vopc, number)?,
            number @ 0x100..0x140 => self.opcode(Encoding::Vop2, number - 0x100)?,
            number if number == 0x140 + SCREEN_PARTITION => return Err(Problem::Graphics),
            number @ 0x140..0x1c0 => self.opcode(Encoding::Vop1, number - 0x140)?,
            0x270..0x278 => return Err(Problem::Graphics),
            number @ 0x1c0..0x380 => self.opcode(Encoding::Vop3, number)?,
            number => self.opcode(Encoding::Vop3p, number - 0x380)?,
        };
        ensure(!opcode.has(Traits::ONE_FORM))?;
        let mut instruction = with_implied_operands(opcode, Form::Short, word.field(7, 0))?;
        instruction.clamp = word.bit(15);
        let (mut absolute, mut negated) = (word.field(10, 8), second.field(31, 29));
        if opcode.encoding == Encoding::Vop3p {
            instruction.form = Form::Packed {
                select_low: word.field(13, 11) as u8,
                select_high: (word.field(14, 14) << 2 | second.field(28, 27)) as u8,
                negate_low: negated as u8,
                negate_high: absolute as u8,
            };
            if !opcode.has(Traits::MIXED) {
                ensure((absolute | negated) >> opcode.source_count() == 0)?;
                (absolute, negated) = (0, 0);
            }
        } else {
            let is_carry = opcode.has(Traits::FLAGS) && opcode.encoding != Encoding::Vopc;
            let select = if is_carry { 0 } else { word.field(14, 11) as u8 };
            instruction.form = Form::Long { select };
            instruction.output_scale = second.field(28, 27) as u8;
        }
        if opcode.encoding == Encoding::Vopc {
            instruction.flags = scalar_register(word.field(7, 0), Type::Mask)?;
        } else if opcode.has(Traits::FLAGS) {
            // Its destination takes the place of the `abs` and `op_sel` bits.
            (instruction.flags, absolute) = (scalar_register(word.field(14, 8), Type::Mask)?, 0);
        }
        for index in 0..3 {
            let kind = opcode.sources[index as usize];
            let code = second.field(9 * index + 8, 9 * index);
            let [absolute, negated] = [absolute, negated].map(|bits| bits >> index & 1 != 0);
            if kind == Type::None || index == 2 && opcode.has(Traits::ACCUMULATES) {
                ensure(code == 0 && !absolute && !negated)?;
            } else {
                instruction.sources[index as usize] =
                    signed(source(code, kind)?, absolute, negated);
            }
        }
        checked(instruction)
    }
}

/// For an integer, LLVM takes the bit of `neg` as `sext`, which changes nothing in a whole register.
fn signed(operand: Operand, absolute: bool, negated: bool) -> Operand {
    let is_float = operand.kind.is_float();
    Operand {
        absolute,
        negated: negated && is_float,
        sign_extended: negated && !is_float,
        ..operand
    }
}

/// Refuses sources in the wrong kind of register, and modifiers that the opcode lacks.
fn checked(instruction: Instruction) -> Decoded<Instruction> {
    let (opcode, [first, second, ..]) = (instruction.opcode, instruction.sources);
    ensure(!opcode.has(Traits::NAMES_REGISTER) || first.is_vector() && !second.is_vector())?;
    ensure(opcode.number != WRITE_LANE || !first.is_vector() && !second.is_vector())?;
    let mut masks = instruction.sources.iter().filter(|source| source.kind == Type::Mask);
    ensure(masks.all(|mask| matches!(mask.place, Place::Scalar(..EXEC) | Place::Special(_))))?;
    ensure(modifiers::are_allowed(&instruction))?;
    Ok(instruction)
}

/// An instruction with its result, and with VCC for each mask, as a short encoding has it.
fn with_implied_operands(opcode: &'static Opcode, form: Form, result: u32) -> Decoded<Instruction> {
    let mut instruction = Instruction::new(opcode, form);
    ensure(result == 0 || opcode.source_count() > 0)?;
    let register =
        if opcode.has(Traits::SCALAR_RESULT) { scalar_register } else { vector_register };
    instruction.result = register(result, opcode.result)?;
    let vcc = Operand::new(Place::Scalar(VCC), Type::Mask);
    if opcode.has(Traits::FLAGS) {
        instruction.flags = vcc;
    }
    if let Some(index) = opcode.sources.iter().position(|&kind| kind == Type::Mask) {
        instruction.sources[index] = vcc;
    }
    if opcode.has(Traits::ACCUMULATES) {
        instruction.sources[2] = instruction.result;
    }
    Ok(instruction)
}

fn sdwa(instruction: &mut Instruction, word: Word, second: u32) -> Decoded<()> {
    let opcode = instruction.opcode;
    ensure(!opcode.has(Traits::ACCUMULATES))?;
    ensure(opcode.source_count() > 1 || word.field(31, 24) == 0)?;
    let part = |code: u32| match code {
        0..4 => Ok(Part::byte(code as u8)),
        4..6 => Ok(Part::half(code == 5)),
        6 => Ok(Part::WHOLE),
        _ => Err(Problem::Invalid),
    };
    let mut sources = [Part::WHOLE; 2];
    let fields = [(word.field(7, 0), Word(word.field(23, 16))), (second, Word(word.field(31, 24)))];
    for (index, (code, field)) in fields.into_iter().enumerate().take(opcode.source_count()) {
        sources[index] = part(field.field(2, 0))?;
        let code = if field.bit(7) { code } else { FIRST_VECTOR + code };
        instruction.sources[index] = Operand {
            sign_extended: field.bit(3),
            negated: field.bit(4),
            absolute: field.bit(5),
            ..source(code, opcode.sources[index])?
        };
    }
    let (mut result, mut unused) = (Part::WHOLE, Unused::Cleared);
    if opcode.encoding != Encoding::Vopc {
        let choices = [Unused::Cleared, Unused::SignExtended, Unused::Preserved];
        unused = *choices.get(word.field(12, 11) as usize).ok_or(Problem::Invalid)?;
        result = part(word.field(10, 8))?;
        (instruction.clamp, instruction.output_scale) = (word.bit(13), word.field(15, 14) as u8);
    } else if word.bit(15) {
        instruction.flags = scalar_register(word.field(14, 8), Type::Mask)?;
    }
    instruction.form = Form::Sdwa { sources, result, unused };
    Ok(())
}

fn dpp(instruction: &mut Instruction, word: Word) -> Decoded<()> {
    ensure(instruction.opcode.encoding != Encoding::Vopc)?;
    ensure(instruction.opcode.source_count() > 0 || word.field(7, 0) == 0)?;
    let count = word.field(11, 8) as u8;
    let shuffle = match word.field(16, 8) {
        lanes @ 0..=0xff => Shuffle::Quad(lanes as u8),
        0x101..=0x10f => Shuffle::RowLeft(count),
        0x111..=0x11f => Shuffle::RowRight(count),
        0x121..=0x12f => Shuffle::RowRotate(count),
        0x130 => Shuffle::WaveLeft,
        0x134 => Shuffle::WaveRotateLeft,
        0x138 => Shuffle::WaveRight,
        0x13c => Shuffle::WaveRotateRight,
        0x140 => Shuffle::RowMirror,
        0x141 => Shuffle::HalfRowMirror,
        0x142 => Shuffle::Broadcast15,
        0x143 => Shuffle::Broadcast31,
        _ => return Err(Problem::Invalid),
    };
    let (rows, banks) = (word.field(31, 28) as u8, word.field(27, 24) as u8);
    instruction.form = Form::Dpp(Dpp { shuffle, rows, banks, zero_fill: word.bit(19) });
    instruction.sources[0] = vector_register(word.field(7, 0), instruction.opcode.sources[0])?;
    for (operand, bit) in instruction.sources.iter_mut().zip([20, 22]) {
        *operand = signed(*operand, word.bit(bit + 1), word.bit(bit));
    }
    Ok(())
}
