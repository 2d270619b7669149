//! Decodes bytes into an [`Instruction`].
//!
//! Any input gives an instruction or an error, and no byte beyond the instruction is read. Whatever
//! LLVM would not decode is refused, since no compiler writes it and the manuals seldom say what it
//! does.

mod error;
mod image;
mod matrix;
mod memory;
mod modifiers;
mod rdna;
mod reader;
mod scalar;
mod vector;

pub use error::DecodeError;
use error::{Decoded, Problem};
use reader::Reader;

use crate::instruction::Instruction;
use crate::target::{Target, WaveSize};

/// Decodes the instruction at the start of `bytes`, for the size of wave that is usual on `target`.
pub fn decode(bytes: &[u8], target: &'static Target) -> Result<Instruction, DecodeError> {
    decode_for(bytes, target, target.wave_size())
}

/// Decodes the instruction at the start of `bytes`, for waves of the given size.
pub fn decode_for(
    bytes: &[u8],
    target: &'static Target,
    wave_size: WaveSize,
) -> Result<Instruction, DecodeError> {
    let mut reader = Reader { bytes, target, wave_size, size: 4, literal_index: 1 };
    match any_format(&mut reader) {
        Ok(instruction) => Ok(Instruction { size: reader.size, ..instruction }),
        Err(problem) => {
            let bytes = bytes[..bytes.len().min(reader.size.into())].to_vec();
            Err(DecodeError { problem, bytes, target })
        }
    }
}

fn any_format(reader: &mut Reader<'_>) -> Decoded<Instruction> {
    let word = reader.word(0)?;
    if reader.target.family.is_rdna() {
        return reader.rdna(word);
    }
    match word.field(31, 26) {
        0b000000..=0b011111 => reader.e32(word),
        0b100000..=0b101111 => reader.scalar(word),
        0b110000 => reader.smem(word),
        0b110100 => reader.vop3(word),
        0b110110 => reader.ds(word),
        0b110111 => reader.flat(word),
        0b111000 => reader.mubuf(word),
        0b111010 => reader.mtbuf(word),
        0b111100 => reader.image(word),
        // VINTRP, and then EXP.
        0b110101 => Err(Problem::Graphics),
        0b110001 => reader.word(1).and(Err(Problem::Graphics)),
        _ => Err(Problem::Unknown),
    }
}
