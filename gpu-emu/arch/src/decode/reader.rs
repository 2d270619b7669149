//! What all formats share: reading words and their fields, and turning operand codes into operands.

use super::error::{Decoded, Problem, ensure};
use crate::instruction::{Encoding, Instruction};
use crate::op::Op;
use crate::opcode::{Format, Opcode};
use crate::operand::{INLINE_FLOATS, Operand, Source, Special};
use crate::register::Register;
use crate::tables;
use crate::target::{Family, Features, Target, WaveSize};
use crate::types::Type;

/// The operand code of v0.
pub(super) const FIRST_VGPR: u32 = 256;
/// The operand code of a pixel's parameter, which only graphics uses.
const LDS_DIRECT: u32 = 254;
const LITERAL: u32 = 255;

#[derive(Clone, Copy)]
pub(super) struct Word(pub(super) u32);

impl Word {
    /// Bits `high` down to `low`, as the manual writes a field.
    pub(super) fn field(self, high: u32, low: u32) -> u32 {
        (self.0 >> low) & (u32::MAX >> (31 - (high - low)))
    }

    pub(super) fn signed_field(self, high: u32) -> i32 {
        (self.0 << (31 - high)) as i32 >> (31 - high)
    }

    pub(super) fn bit(self, index: u32) -> bool {
        self.field(index, index) != 0
    }
}

pub(super) struct Reader<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) target: &'static Target,
    pub(super) wave_size: WaveSize,
    /// The size in bytes of the instruction so far, up to the end of the last word that was read.
    pub(super) size: u8,
    /// The index of the word that holds the literal, if the instruction has one.
    pub(super) literal_index: u8,
}

impl Reader<'_> {
    pub(super) fn word(&mut self, index: u8) -> Decoded<Word> {
        self.size = self.size.max(4 * (index + 1));
        let bytes = self.bytes.as_chunks().0.get(usize::from(index)).ok_or(Problem::Truncated)?;
        Ok(Word(u32::from_le_bytes(*bytes)))
    }

    pub(super) fn opcode(&self, format: Format, number: u32) -> Decoded<&'static Opcode> {
        let opcode = tables::find(self.target, format, number).ok_or(Problem::Unknown)?;
        if opcode.op == Op::Graphics { Err(Problem::Graphics) } else { Ok(opcode) }
    }

    /// An instruction that has no operands yet.
    pub(super) fn instruction(&self, opcode: &'static Opcode, encoding: Encoding) -> Instruction {
        let (target, wave_size) = (self.target, self.wave_size);
        let (dst, sdst, src, clamp, omod, size) = Default::default();
        let (dual, e64_dpp) = (None, None);
        Instruction {
            opcode,
            target,
            wave_size,
            encoding,
            dst,
            sdst,
            src,
            clamp,
            omod,
            dual,
            e64_dpp,
            size,
        }
    }

    fn operand(&self, source: Source, kind: Type) -> Operand {
        Operand { words: self.words(kind), ..Operand::new(source, kind) }
    }

    fn words(&self, kind: Type) -> u8 {
        if kind == Type::Mask { self.wave_size.mask_words() } else { kind.words() }
    }

    pub(super) fn vcc(&self) -> Operand {
        self.operand(Source::Register(Register::VccLo), Type::Mask)
    }

    pub(super) fn literal(&mut self, kind: Type) -> Decoded<Operand> {
        Ok(Operand::new(Source::Literal(self.word(self.literal_index)?.0), kind))
    }

    /// A source of an encoding that has room for a literal.
    pub(super) fn source_or_literal(&mut self, code: u32, kind: Type) -> Decoded<Operand> {
        if code == LITERAL && kind != Type::None {
            self.literal(kind)
        } else {
            self.source(code, kind)
        }
    }

    pub(super) fn source(&self, code: u32, kind: Type) -> Decoded<Operand> {
        use Special::*;
        let source = match code {
            _ if kind == Type::None => Source::None,
            FIRST_VGPR.. => return self.vgprs(code - FIRST_VGPR, kind),
            _ if code == self.null_code() => return self.sgprs(code, kind),
            _ if kind.words() > 2 => return Err(Problem::Invalid),
            0..=127 => return self.sgprs(code, kind),
            128..=192 => Source::Integer((code - 128) as i8),
            193..=208 => Source::Integer(-((code - 192) as i8)),
            235..=239 => Source::Special(
                [SharedBase, SharedLimit, PrivateBase, PrivateLimit, PopsExitingWaveId]
                    [code as usize - 235],
            ),
            240..=248 => Source::Float(&INLINE_FLOATS[code as usize - 240]),
            251..=253 => Source::Special([Vccz, Execz, Scc][code as usize - 251]),
            LDS_DIRECT => return Err(Problem::Graphics),
            _ => return Err(Problem::Invalid),
        };
        Ok(self.operand(source, kind))
    }

    /// The operand code of `null`. gfx11 swapped it with that of M0. gfx9 has no `null`, and gets a
    /// code that fits in no field.
    pub(super) fn null_code(&self) -> u32 {
        match self.target.family {
            Family::Gfx9 => u32::MAX,
            Family::Gfx10 => 125,
            Family::Gfx11 | Family::Gfx12 => 124,
        }
    }

    /// Scalar registers of any kind, from their operand code.
    pub(super) fn sgprs(&self, code: u32, kind: Type) -> Decoded<Operand> {
        use Register::*;
        let (words, sgprs) = (u32::from(self.words(kind)), u32::from(self.target.limits.sgprs));
        if words == 0 {
            return Ok(Operand::default());
        }
        if code == self.null_code() {
            return Ok(self.operand(Source::Special(Special::Null), kind));
        }
        // A tuple of numbered registers is aligned, so the low bits of its code are ignored.
        let first = code & !(words.next_power_of_two().min(4) - 1);
        let is_half_or_pair = words <= 2 && first == code;
        let (register, fits) = match code {
            _ if code < sgprs => (Sgpr(first as u8), first + words <= sgprs),
            102..=107 => {
                let names = [FlatScratchLo, FlatScratchHi, XnackMaskLo, XnackMaskHi, VccLo, VccHi];
                (names[code as usize - 102], is_half_or_pair)
            }
            108..=123 => (Ttmp((first - 108) as u8), first + words <= 124),
            124 => (M0, words == 1),
            125 if self.null_code() == 124 => (M0, words == 1),
            126 => (ExecLo, is_half_or_pair),
            127 => (ExecHi, is_half_or_pair),
            _ => return Err(Problem::Invalid),
        };
        ensure(fits)?;
        Ok(self.operand(Source::Register(register), kind))
    }

    pub(super) fn vgprs(&self, number: u32, kind: Type) -> Decoded<Operand> {
        if kind.words() == 0 {
            return Ok(Operand::default());
        }
        ensure(number + u32::from(kind.words()) <= 256)?;
        ensure(number.is_multiple_of(2) || kind.words() == 1 || !self.target.has(Features::CDNA2))?;
        Ok(self.operand(Source::Register(Register::Vgpr(number as u8)), kind))
    }
}

/// If `is_acc` is set, replaces the operand's VGPRs by the accumulation registers with the same
/// numbers.
pub(super) fn accumulation(operand: Operand, is_acc: bool) -> Operand {
    match operand.source {
        Source::Register(Register::Vgpr(number)) if is_acc => {
            Operand { source: Source::Register(Register::Agpr(number)), ..operand }
        }
        _ => operand,
    }
}
