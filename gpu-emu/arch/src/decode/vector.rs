//! The formats of the vector ALU: VOP1, VOP2 and VOPC with their SDWA and DPP encodings, VOP3 and VOP3P.

use super::error::{Decoded, Problem, ensure};
use super::reader::{FIRST_VGPR, Reader, Word};
use super::{matrix, modifiers};
use crate::instruction::{Dpp, DppCtrl, DstUnused, Encoding, Instruction, Omod, Sdwa, Sel, Vop3p};
use crate::op::{ControlOp, CrossLaneOp, Op, Properties};
use crate::opcode::{Format, Opcode, Traits};
use crate::operand::{Operand, Source};
use crate::register::Register;
use crate::target::Features;
use crate::types::{Field, Type};

/// In place of the first source, each of these codes says that a word of its encoding follows.
const SDWA: u32 = 249;
const DPP: u32 = 250;
/// The first code of `row_newbcast`, which is the only DPP control that allows 64-bit operands.
const NEW_BROADCAST: u32 = 0x150;

/// Where each format's numbers begin among those of VOP3.
const VOP3_BASES: [(Format, u32); 5] = [
    (Format::Vopc, 0),
    (Format::Vop2, 0x100),
    (Format::Vop1, 0x140),
    (Format::Vop3, 0x1c0),
    (Format::Vop3p, 0x380),
];

impl Reader<'_> {
    pub(super) fn e32(&mut self, word: Word) -> Decoded<Instruction> {
        let opcode = match word.field(30, 25) {
            0x3e => self.opcode(Format::Vopc, word.field(24, 17))?,
            0x3f => self.opcode(Format::Vop1, word.field(16, 9))?,
            number => self.opcode(Format::Vop2, number)?,
        };
        if opcode.has(Traits::ACC_DST) {
            return self.accumulation_copy(
                opcode,
                Encoding::E32,
                word.field(24, 17),
                word.field(8, 0),
            );
        }
        let mut instruction = self.with_implied_operands(opcode, word.field(24, 17))?;
        let (src0, vsrc1) = (word.field(8, 0), word.field(16, 9));
        let second = if opcode.has(Traits::LITERAL_FACTOR) { 2 } else { 1 };
        if opcode.format != Format::Vop1 {
            instruction.src[second] = self.vgprs(vsrc1, opcode.src[second])?;
        }
        if opcode.has(Traits::LITERAL_FACTOR | Traits::LITERAL_ADDEND) {
            instruction.src[3 - second] = self.literal(opcode.src[0])?;
        }
        if let SDWA | DPP = src0 {
            let extension = self.word(1)?;
            let is_narrow = |kind: Type| kind.words() < 2 || kind == Type::Mask;
            let is_wide = !is_narrow(opcode.dst) || !opcode.src.into_iter().all(is_narrow);
            let is_broadcast = src0 == DPP && extension.field(16, 12) == NEW_BROADCAST >> 4;
            ensure(!opcode.has(Traits::E32_ONLY) && !opcode.is(Properties::SWAPS))?;
            ensure(
                !is_wide || is_broadcast || src0 == SDWA && matches!(opcode.op, Op::Convert(_)),
            )?;
            let is_nop = opcode.op == Op::Control(ControlOp::v_nop);
            ensure(opcode.source_count() > 0 || src0 == DPP && is_nop)?;
            if src0 == SDWA {
                self.sdwa(&mut instruction, extension, vsrc1)?;
            } else {
                self.dpp(&mut instruction, extension)?;
            }
        } else {
            instruction.src[0] = self.source_or_literal(src0, opcode.src[0])?;
        }
        checked(instruction)
    }

    pub(super) fn vop3(&mut self, word: Word) -> Decoded<Instruction> {
        if word.field(31, 16) == matrix::SCALE_PREFIX && self.target.has(Features::CDNA4) {
            return self.scaled_matrix(word);
        }
        let (second, number) = (self.word(1)?, word.field(25, 16));
        let (format, base) = VOP3_BASES[VOP3_BASES.partition_point(|it| it.1 <= number) - 1];
        let opcode = self.opcode(format, number - if format == Format::Vop3 { 0 } else { base })?;
        ensure(!opcode.has(Traits::E32_ONLY))?;
        if let Op::Matrix(_) = opcode.op {
            return self.matrix(opcode, [word, second], None);
        } else if opcode.has(Traits::ACC_SRC | Traits::ACC_DST) {
            ensure(word.field(15, 8) & !0x40 == 0 && second.field(31, 9) & !(3 << 18) == 0)?;
            let encoding = Encoding::Vop3p(Vop3p::PLAIN);
            return self.accumulation_copy(opcode, encoding, word.field(7, 0), second.field(8, 0));
        }
        let mut instruction = self.with_implied_operands(opcode, word.field(7, 0))?;
        instruction.clamp = word.bit(15);
        let (mut abs, mut neg) = (word.field(10, 8), second.field(31, 29));
        let has_carry = opcode.is(Properties::SETS_FLAG) && format != Format::Vopc;
        if format == Format::Vop3p {
            instruction.encoding = Encoding::Vop3p(Vop3p {
                op_sel: word.field(13, 11) as u8,
                op_sel_hi: (word.field(14, 14) << 2 | second.field(28, 27)) as u8,
                neg_lo: neg as u8,
                neg_hi: abs as u8,
            });
            if !opcode.has(Traits::MIXED) {
                ensure((abs | neg) >> opcode.source_count() == 0)?;
                (abs, neg) = (0, 0);
            }
        } else {
            let op_sel = if has_carry { 0 } else { word.field(14, 11) as u8 };
            instruction.encoding = Encoding::Vop3 { op_sel };
            instruction.omod = omod(second.field(28, 27));
        }
        if opcode.is(Properties::TRUTH_TABLE) {
            let table = Source::Literal(second.field(28, 27) << 6 | abs << 3 | neg);
            instruction.src[3] = Operand::new(table, Type::Field(Field::Count));
            (instruction.omod, abs, neg) = (None, 0, 0);
        }
        if format == Format::Vopc {
            instruction.sdst = self.sgprs(word.field(7, 0), Type::Mask)?;
        } else if has_carry {
            // `sdst` takes the place of the `abs` and `op_sel` bits.
            (instruction.sdst, abs) = (self.sgprs(word.field(14, 8), Type::Mask)?, 0);
        }
        for index in 0..3 {
            let kind = opcode.src[index as usize];
            let code = second.field(9 * index + 8, 9 * index);
            let [abs, neg] = [abs, neg].map(|bits| bits >> index & 1 != 0);
            if kind == Type::None || index == 2 && opcode.has(Traits::ACCUMULATES) {
                ensure(code == 0 && !abs && !neg)?;
            } else {
                instruction.src[index as usize] = with_sign(self.source(code, kind)?, abs, neg);
            }
        }
        checked(instruction)
    }

    /// An instruction with its destination, and with the operands that the E32 encoding implies:
    /// VCC for each mask, and the destination as an accumulator.
    pub(super) fn with_implied_operands(
        &self,
        opcode: &'static Opcode,
        dst: u32,
    ) -> Decoded<Instruction> {
        let mut instruction = self.instruction(opcode, Encoding::E32);
        ensure(dst == 0 || opcode.source_count() > 0)?;
        let registers = if opcode.is(Properties::SCALAR_DST) { Self::sgprs } else { Self::vgprs };
        instruction.dst = registers(self, dst, opcode.dst)?;
        if opcode.is(Properties::SETS_FLAG) {
            instruction.sdst = self.vcc();
        }
        if let Some(index) = opcode.src.iter().position(|&kind| kind == Type::Mask) {
            instruction.src[index] = self.vcc();
        }
        if opcode.has(Traits::ACCUMULATES) {
            instruction.src[2] = instruction.dst;
        }
        Ok(instruction)
    }

    pub(super) fn sdwa(
        &self,
        instruction: &mut Instruction,
        word: Word,
        vsrc1: u32,
    ) -> Decoded<()> {
        let opcode = instruction.opcode;
        ensure(!opcode.has(Traits::ACCUMULATES))?;
        ensure(opcode.source_count() > 1 || word.field(31, 24) == 0)?;
        let sel = |code: u32| match code {
            0..4 => Ok(Sel::byte(code as u8)),
            4..6 => Ok(Sel::half(code == 5)),
            6 => Ok(Sel::DWORD),
            _ => Err(Problem::Invalid),
        };
        let mut sdwa =
            Sdwa { src_sel: [Sel::DWORD; 2], dst_sel: Sel::DWORD, dst_unused: DstUnused::Pad };
        let fields =
            [(word.field(7, 0), Word(word.field(23, 16))), (vsrc1, Word(word.field(31, 24)))];
        for (index, (code, field)) in fields.into_iter().enumerate().take(opcode.source_count()) {
            sdwa.src_sel[index] = sel(field.field(2, 0))?;
            let code = if field.bit(7) { code } else { FIRST_VGPR + code };
            instruction.src[index] = Operand {
                sext: field.bit(3),
                neg: field.bit(4),
                abs: field.bit(5),
                ..self.source(code, opcode.src[index])?
            };
        }
        if opcode.format != Format::Vopc {
            let choices = [DstUnused::Pad, DstUnused::Sext, DstUnused::Preserve];
            sdwa.dst_unused = *choices.get(word.field(12, 11) as usize).ok_or(Problem::Invalid)?;
            sdwa.dst_sel = sel(word.field(10, 8))?;
            (instruction.clamp, instruction.omod) = (word.bit(13), omod(word.field(15, 14)));
            ensure(!matches!(opcode.op, Op::Convert(_)) || word.field(12, 8) == 6)?;
        } else if word.bit(15) {
            instruction.sdst = self.sgprs(word.field(14, 8), Type::Mask)?;
        }
        instruction.encoding = Encoding::Sdwa(sdwa);
        Ok(())
    }

    fn dpp(&self, instruction: &mut Instruction, word: Word) -> Decoded<()> {
        let opcode = instruction.opcode;
        ensure(opcode.format != Format::Vopc)?;
        ensure(opcode.source_count() > 0 || word.field(7, 0) == 0)?;
        let count = word.field(11, 8) as u8;
        let ctrl = match word.field(16, 8) {
            lanes @ 0..=0xff => DppCtrl::QuadPerm(lanes as u8),
            0x101..=0x10f => DppCtrl::RowShl(count),
            0x111..=0x11f => DppCtrl::RowShr(count),
            0x121..=0x12f => DppCtrl::RowRor(count),
            0x130 => DppCtrl::WaveShl,
            0x134 => DppCtrl::WaveRol,
            0x138 => DppCtrl::WaveShr,
            0x13c => DppCtrl::WaveRor,
            0x140 => DppCtrl::RowMirror,
            0x141 => DppCtrl::RowHalfMirror,
            0x142 => DppCtrl::RowBcast15,
            0x143 => DppCtrl::RowBcast31,
            NEW_BROADCAST..0x160 if self.target.has(Features::CDNA2) => DppCtrl::RowNewBcast(count),
            _ => return Err(Problem::Invalid),
        };
        let (row_mask, bank_mask) = (word.field(31, 28) as u8, word.field(27, 24) as u8);
        instruction.encoding =
            Encoding::Dpp(Dpp { ctrl, row_mask, bank_mask, bound_ctrl: word.bit(19), fi: false });
        instruction.src[0] = self.vgprs(word.field(7, 0), opcode.src[0])?;
        for (operand, bit) in instruction.src.iter_mut().zip([20, 22]) {
            *operand = with_sign(*operand, word.bit(bit + 1), word.bit(bit));
        }
        Ok(())
    }
}

pub(super) fn omod(field: u32) -> Option<Omod> {
    [None, Some(Omod::Mul2), Some(Omod::Mul4), Some(Omod::Div2)][field as usize]
}

/// Applies `abs` and `neg` to `operand`. For an integer, LLVM reads the bit of `neg` as `sext`,
/// which has no effect on a whole register.
pub(super) fn with_sign(operand: Operand, abs: bool, neg: bool) -> Operand {
    let is_float = operand.kind.element().has_sign_bit();
    Operand { abs, neg: neg && is_float, sext: neg && !is_float, ..operand }
}

/// Refuses sources in the wrong kind of register, and modifiers that the opcode lacks.
fn checked(instruction: Instruction) -> Decoded<Instruction> {
    let (opcode, [first, second, ..]) = (instruction.opcode, instruction.src);
    let writes_lane = opcode.op == Op::CrossLane(CrossLaneOp::v_writelane_b32);
    ensure(!opcode.is(Properties::SRC0_IS_REGISTER) || first.is_vector() && !second.is_vector())?;
    ensure(!writes_lane || !first.is_vector() && !second.is_vector())?;
    let can_be_mask = |mask: &Operand| match mask.source {
        Source::Register(Register::ExecLo | Register::ExecHi) => false,
        Source::Register(register) => !register.is_vector(),
        source => matches!(source, Source::Special(_)),
    };
    ensure(instruction.src.iter().filter(|source| source.kind == Type::Mask).all(can_be_mask))?;
    ensure(modifiers::are_allowed(&instruction))?;
    Ok(instruction)
}
