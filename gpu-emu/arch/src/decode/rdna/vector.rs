//! RDNA's formats of the vector ALU. Any of them can have a literal, and from gfx11 on a 16-bit operand
//! names half of a register.

use super::modifiers;
use crate::decode::error::{Decoded, Problem, ensure};
use crate::decode::reader::{FIRST_VGPR, Reader, Word};
use crate::decode::vector::{omod, with_sign};
use crate::instruction::{Dpp, DppCtrl, Encoding, Instruction, Vop3p};
use crate::op::{Half, Op, Properties};
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::Operand;
use crate::target::{Family, WaveSize};
use crate::types::Type;

/// In place of the first source, each of these codes says that a word of its encoding follows.
const DPP8: u32 = 233;
const DPP8_FI: u32 = 234;
const SDWA: u32 = 249;
const DPP16: u32 = 250;

const EXEC: u32 = 126;

impl Reader<'_> {
    pub(super) fn rdna_e32(&mut self, word: Word) -> Decoded<Instruction> {
        let opcode = match word.field(30, 25) {
            0x3e => self.opcode(Format::Vopc, word.field(24, 17))?,
            0x3f => self.opcode(Format::Vop1, word.field(16, 9))?,
            number => self.opcode(Format::Vop2, number)?,
        };
        let (src0, vsrc1) = (word.field(8, 0), word.field(16, 9));
        let mut instruction = self.e32_without_src0(opcode, word.field(24, 17), vsrc1)?;
        match src0 {
            SDWA if self.target.family == Family::Gfx10 => {
                let extension = self.word(1)?;
                ensure(!opcode.has(Traits::CMPX) || !extension.bit(15))?;
                self.sdwa(&mut instruction, extension, vsrc1)?;
            }
            DPP8 | DPP8_FI | DPP16 => {
                let extension = self.word(1)?;
                instruction.encoding = Encoding::Dpp(dpp(src0, extension)?);
                instruction.src[0] = self.vgprs(extension.field(7, 0), opcode.src[0])?;
                if src0 == DPP16 {
                    for (operand, bit) in instruction.src.iter_mut().zip([20, 22]) {
                        *operand = with_sign(*operand, extension.bit(bit + 1), extension.bit(bit));
                    }
                }
            }
            _ => instruction.src[0] = self.source_or_literal(src0, opcode.src[0])?,
        }
        if self.has_halves() {
            // The top bit of a register's number chooses the half.
            for operand in instruction.src.iter_mut().chain([&mut instruction.dst]) {
                if let Some(number) = half_register(*operand) {
                    let source = self.vgprs(number & 127, operand.kind)?.source;
                    *operand = Operand { source, half: Some(half(number > 127)), ..*operand };
                }
            }
        }
        modifiers::checked(instruction)
    }

    fn has_halves(&self) -> bool {
        self.target.family >= Family::Gfx11
    }

    /// Decodes an instruction of one word, or one half of VOPD, except for its first source.
    fn e32_without_src0(
        &mut self,
        opcode: &'static Opcode,
        dst: u32,
        vsrc1: u32,
    ) -> Decoded<Instruction> {
        let mut instruction = self.with_implied_operands(opcode, dst)?;
        if opcode.has(Traits::CMPX) {
            instruction.sdst = self.sgprs(EXEC, Type::Mask)?;
        }
        let second = self.vgprs(vsrc1, opcode.src[1])?;
        self.place_second_source(&mut instruction, second)?;
        Ok(instruction)
    }

    /// Gives an instruction the second source that it names, and the literal or the accumulator that it implies.
    pub(super) fn place_second_source(
        &mut self,
        instruction: &mut Instruction,
        second: Operand,
    ) -> Decoded<()> {
        let (opcode, src) = (instruction.opcode, &mut instruction.src);
        src[1] = second;
        if opcode.has(Traits::LITERAL_FACTOR) {
            (src[1], src[2]) = (self.literal(opcode.src[1])?, second);
        } else if opcode.has(Traits::LITERAL_ADDEND) {
            src[2] = self.literal(opcode.src[2])?;
        } else if opcode.has(Traits::ACCUMULATES) {
            src[2] = instruction.dst;
        }
        Ok(())
    }

    pub(super) fn vopd(&mut self, word: Word) -> Decoded<Instruction> {
        let (second, wave_size) = (self.word(1)?, self.wave_size);
        self.literal_index = 2;
        let mut one = |number, dst, sources: Word| {
            let opcode = self.opcode(Format::Vopd, number)?;
            ensure(opcode.source_count() > 1 || sources.field(16, 9) == 0)?;
            let mut instruction = self.e32_without_src0(opcode, dst, sources.field(16, 9))?;
            instruction.src[0] = self.source_or_literal(sources.field(8, 0), opcode.src[0])?;
            Ok(instruction)
        };
        // One destination is even and the other odd, so Y's lowest bit is not encoded.
        let (x_dst, y_dst) =
            (second.field(31, 24), second.field(23, 17) << 1 | u32::from(!second.bit(24)));
        let (x, y) =
            (one(word.field(25, 22), x_dst, word)?, one(word.field(21, 17), y_dst, second)?);
        ensure(wave_size == WaveSize::Wave32)?;
        Ok(Instruction { dual: Some(Box::new(y)), ..x })
    }

    pub(super) fn rdna_vop3(&mut self, word: Word) -> Decoded<Instruction> {
        let second = self.word(1)?;
        let opcode = match word.field(25, 16) {
            number @ ..0x100 => self.opcode(Format::Vopc, number)?,
            number @ 0x100..0x140 => self.opcode(Format::Vop2, number - 0x100)?,
            number @ 0x180..0x200 => self.opcode(Format::Vop1, number - 0x180)?,
            number => self.opcode(Format::Vop3, number)?,
        };
        ensure(!opcode.has(Traits::E32_ONLY | Traits::NO_VOP3))?;
        let mut instruction = self.with_implied_operands(opcode, word.field(7, 0))?;
        let (mut abs, mut op_sel) = (word.field(10, 8), word.field(14, 11) as u8);
        if opcode.has(Traits::UNIFORM) {
            ensure(word.field(7, 0) < EXEC)?;
            instruction.dst = self.sgprs(word.field(7, 0), opcode.dst)?;
        } else if opcode.format == Format::Vopc {
            let code = if opcode.has(Traits::CMPX) { EXEC } else { word.field(7, 0) };
            instruction.sdst = self.sgprs(code, Type::Mask)?;
        } else if opcode.is(Properties::SETS_FLAG) {
            // `sdst` takes the place of the `abs` and `op_sel` bits.
            (instruction.sdst, abs, op_sel) = (self.sgprs(word.field(14, 8), Type::Mask)?, 0, 0);
        }
        (instruction.clamp, instruction.omod) = (word.bit(15), omod(second.field(28, 27)));
        self.vop3_sources(&mut instruction, second, abs, second.field(31, 29))?;
        if self.has_halves() {
            let operands = instruction.src[..3].iter_mut().chain([&mut instruction.dst]);
            for (index, operand) in operands.enumerate() {
                operand.half = half_register(*operand).map(|_| half(op_sel >> index & 1 != 0));
            }
            if opcode.has(Traits::ACCUMULATES) {
                instruction.src[2] = instruction.dst;
            }
        }
        instruction.encoding = Encoding::Vop3 { op_sel };
        modifiers::checked(instruction)
    }

    pub(super) fn rdna_vop3p(&mut self, word: Word) -> Decoded<Instruction> {
        let (second, opcode) = (self.word(1)?, self.opcode(Format::Vop3p, word.field(23, 16))?);
        let mut instruction = self.instruction(opcode, Encoding::E32);
        let (neg_lo, neg_hi) = (second.field(31, 29), word.field(10, 8));
        instruction.clamp = word.bit(15);
        instruction.encoding = Encoding::Vop3p(Vop3p {
            op_sel: word.field(13, 11) as u8,
            op_sel_hi: (word.field(14, 14) << 2 | second.field(28, 27)) as u8,
            neg_lo: neg_lo as u8,
            neg_hi: neg_hi as u8,
        });
        if let Op::Matrix(_) = opcode.op {
            return self.wmma(instruction, word.field(7, 0), second);
        }
        instruction.dst = self.vgprs(word.field(7, 0), opcode.dst)?;
        let (abs, neg) = if opcode.has(Traits::MIXED) { (neg_hi, neg_lo) } else { (0, 0) };
        self.vop3_sources(&mut instruction, second, abs, neg)?;
        modifiers::checked(instruction)
    }

    /// Decodes the sources in the `second` word of VOP3 or VOP3P, and any literal or DPP word that
    /// follows it.
    fn vop3_sources(
        &mut self,
        instruction: &mut Instruction,
        second: Word,
        abs: u32,
        neg: u32,
    ) -> Decoded<()> {
        let opcode = instruction.opcode;
        self.literal_index = 2;
        for index in 0..3 {
            let (kind, mut code) =
                (opcode.src[index as usize], second.field(9 * index + 8, 9 * index));
            let [abs, neg] = [abs, neg].map(|bits| bits >> index & 1 != 0);
            if kind == Type::None || index == 2 && opcode.has(Traits::ACCUMULATES) {
                ensure(!abs && !neg)?;
                continue;
            } else if index == 0 && self.has_halves() && matches!(code, DPP8 | DPP8_FI | DPP16) {
                let extension = self.word(2)?;
                instruction.e64_dpp = Some(dpp(code, extension)?);
                code = FIRST_VGPR + extension.field(7, 0);
            }
            let source = match instruction.e64_dpp {
                None if kind.words() <= 2 => self.source_or_literal(code, kind)?,
                _ => self.source(code, kind)?,
            };
            instruction.src[index as usize] = with_sign(source, abs, neg);
        }
        ensure(!matches!(opcode.op, Op::Control(_)) || instruction.e64_dpp.is_none())
    }
}

/// The register number of `operand`, if the operand is half of a vector register.
fn half_register(operand: Operand) -> Option<u32> {
    let register = operand.register().filter(|it| it.is_vector() && operand.kind.is_half_word())?;
    Some(register.index() as u32)
}

fn half(is_high: bool) -> Half {
    if is_high { Half::High } else { Half::Low }
}

fn dpp(code: u32, word: Word) -> Decoded<Dpp> {
    if code != DPP16 {
        let ctrl = DppCtrl::Dpp8(word.field(31, 8));
        return Ok(Dpp {
            ctrl,
            row_mask: 15,
            bank_mask: 15,
            bound_ctrl: true,
            fi: code == DPP8_FI,
        });
    }
    let count = word.field(11, 8) as u8;
    let ctrl = match word.field(16, 8) {
        lanes @ 0..=0xff => DppCtrl::QuadPerm(lanes as u8),
        0x101..=0x10f => DppCtrl::RowShl(count),
        0x111..=0x11f => DppCtrl::RowShr(count),
        0x121..=0x12f => DppCtrl::RowRor(count),
        0x140 => DppCtrl::RowMirror,
        0x141 => DppCtrl::RowHalfMirror,
        0x150..=0x15f => DppCtrl::RowShare(count),
        0x160..=0x16f => DppCtrl::RowXmask(count),
        _ => return Err(Problem::Invalid),
    };
    let (row_mask, bank_mask) = (word.field(31, 28) as u8, word.field(27, 24) as u8);
    Ok(Dpp { ctrl, row_mask, bank_mask, bound_ctrl: word.bit(19), fi: word.bit(18) })
}
