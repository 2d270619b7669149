//! From bytes to an [`Instruction`].
//!
//! Any bytes give an instruction or an error, and only the first eight are read. What LLVM would not
//! decode is refused, since no compiler writes it and the manual seldom says what it does.

mod memory;
mod modifiers;
mod scalar;
mod vector;

use std::fmt;

use crate::instruction::{Instruction, Operand, Place};
use crate::opcode::{Encoding, Opcode, Target, Type};

/// Decodes the instruction at the start of `bytes`.
pub fn decode(bytes: &[u8], target: Target) -> Result<Instruction, DecodeError> {
    let mut reader = Reader { bytes, target, size: 4 };
    match reader.instruction() {
        Ok(instruction) => Ok(Instruction { size: reader.size, ..instruction }),
        Err(problem) => {
            let bytes = bytes[..bytes.len().min(reader.size.into())].to_vec();
            Err(DecodeError { problem, bytes, target })
        }
    }
}

/// Bytes that are not a compute instruction of the target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DecodeError {
    problem: Problem,
    bytes: Vec<u8>,
    target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Problem {
    Unknown,
    Truncated,
    Graphics,
    /// A known opcode with a register, a modifier or another field that it cannot have.
    Invalid,
}

impl DecodeError {
    /// The bytes at fault. A disassembler can go on after them.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.bytes.is_empty() {
            return out.write_str("the code ends where an instruction should be");
        }
        out.write_str("the bytes")?;
        self.bytes.iter().try_for_each(|byte| write!(out, " {byte:02x}"))?;
        match self.problem {
            Problem::Unknown => write!(out, " are no instruction of {}", self.target),
            Problem::Truncated => write!(out, " are an instruction that is cut short"),
            Problem::Graphics => write!(out, " are a graphics instruction, which is not emulated"),
            Problem::Invalid => {
                write!(out, " have an operand or modifier that {} does not allow", self.target)
            }
        }
    }
}

type Decoded<T> = Result<T, Problem>;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    /// Bits `high` down to `low`, as the manual writes a field.
    fn field(self, high: u32, low: u32) -> u32 {
        (self.0 >> low) & (u32::MAX >> (31 - (high - low)))
    }

    fn signed_field(self, high: u32) -> i32 {
        (self.0 << (31 - high)) as i32 >> (31 - high)
    }

    fn bit(self, index: u32) -> bool {
        self.field(index, index) != 0
    }
}

/// A pixel's parameter.
const LDS_DIRECT: u32 = 254;
const LITERAL: u32 = 255;

struct Reader<'a> {
    bytes: &'a [u8],
    target: Target,
    /// Grows when the second word is read.
    size: u8,
}

impl Reader<'_> {
    fn instruction(&mut self) -> Decoded<Instruction> {
        let word = self.word(0)?;
        match word.field(31, 26) {
            0b000000..=0b011111 => self.short_vector(word),
            0b100000..=0b101111 => self.scalar(word),
            0b110000 => self.scalar_memory(word),
            0b110100 => self.long_vector(word),
            0b110110 => self.lds(word),
            0b110111 => self.flat(word),
            0b111000 => self.buffer(word),
            0b110101 => Err(Problem::Graphics),
            0b110001 | 0b111010 | 0b111100 => self.second().and(Err(Problem::Graphics)),
            _ => Err(Problem::Unknown),
        }
    }

    fn word(&self, index: usize) -> Decoded<Word> {
        let bytes = self.bytes.as_chunks().0.get(index).ok_or(Problem::Truncated)?;
        Ok(Word(u32::from_le_bytes(*bytes)))
    }

    fn second(&mut self) -> Decoded<Word> {
        self.size = 8;
        self.word(1)
    }

    fn opcode(&self, encoding: Encoding, number: u32) -> Decoded<&'static Opcode> {
        Opcode::find(self.target, encoding, number).ok_or(Problem::Unknown)
    }

    fn literal(&mut self, kind: Type) -> Decoded<Operand> {
        Ok(Operand::new(Place::Literal(self.second()?.0), kind))
    }

    /// A source of an encoding that has room for a literal.
    fn source_or_literal(&mut self, code: u32, kind: Type) -> Decoded<Operand> {
        if code == LITERAL && kind != Type::None { self.literal(kind) } else { source(code, kind) }
    }
}

fn ensure(valid: bool) -> Decoded<()> {
    if valid { Ok(()) } else { Err(Problem::Invalid) }
}

fn source(code: u32, kind: Type) -> Decoded<Operand> {
    let place = match code {
        _ if kind == Type::None => Place::None,
        256.. => return vector_register(code - 256, kind),
        _ if kind.words() > 2 => return Err(Problem::Invalid),
        0..=127 => return scalar_register(code, kind),
        128..=192 => Place::Integer((code - 128) as i8),
        193..=208 => Place::Integer(-((code - 192) as i8)),
        240..=248 => Place::Float((code - 240) as u8),
        235..=239 | 251..=253 => Place::Special(code as u8),
        LDS_DIRECT => return Err(Problem::Graphics),
        _ => return Err(Problem::Invalid),
    };
    Ok(Operand::new(place, kind))
}

fn scalar_register(code: u32, kind: Type) -> Decoded<Operand> {
    let words = u32::from(kind.words());
    if words == 0 {
        return Ok(Operand::default());
    }
    // The low bits of a numbered tuple are ignored.
    let first = code & !(words.next_power_of_two().min(4) - 1);
    ensure(match code {
        0..=101 => first + words <= 102,
        108..=123 => first + words <= 124,
        102..=107 | 126..=127 => words <= 2 && first == code,
        124 => words == 1,
        _ => false,
    })?;
    Ok(Operand::new(Place::Scalar(first as u8), kind))
}

fn vector_register(number: u32, kind: Type) -> Decoded<Operand> {
    if kind.words() == 0 {
        return Ok(Operand::default());
    }
    ensure(number + u32::from(kind.words()) <= 256)?;
    Ok(Operand::new(Place::Vector(number as u8), kind))
}
