//! Why bytes could not be decoded.

use std::fmt;

use crate::target::Target;

/// Bytes that are not a compute instruction of the target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DecodeError {
    pub(super) problem: Problem,
    pub(super) bytes: Vec<u8>,
    pub(super) target: &'static Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    Unknown,
    Truncated,
    Graphics,
    /// A known opcode with a register, a modifier or another field that it cannot have.
    Invalid,
}

impl DecodeError {
    /// The bytes that could not be decoded. A disassembler can continue after them.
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

pub(super) type Decoded<T> = Result<T, Problem>;

pub(super) fn ensure(valid: bool) -> Decoded<()> {
    if valid { Ok(()) } else { Err(Problem::Invalid) }
}
