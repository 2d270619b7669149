//! A vector ALU instruction: its sources' modifiers, its own arithmetic, and then its result's
//! modifiers.

use offlane_arch::{
    Conversion, DstUnused, Encoding, Family, Format, Half, Mode, Op, Operand, Properties, Register,
    Rounding, Sel, Source, Traits, Type, VectorOp, Vop3p,
};

use super::builder::Builder;
use crate::ir::{Indexed, Lanewise, Operation, Reg, Value};

/// The destination's place among the operands that M0 can index.
const DST: u8 = 3;

impl Builder<'_> {
    pub(super) fn arithmetic(&mut self) {
        let instruction = self.instruction;
        let opcode = instruction.opcode;
        let has_packed_words = opcode.format == Format::Vop3p && instruction.dst.words == 2;
        if self.mode.has(Mode::GPR_IDX_EN)
            && (has_packed_words || matches!(opcode.op, Op::Convert(_)))
        {
            return self.unsupported("indexing of its registers");
        } else if opcode.is(Properties::APPROXIMATES) && self.mode.has(Mode::FP16_OVFL) {
            return self.unsupported("the mode FP16_OVFL");
        } else if instruction.clamp && opcode.is(Properties::WRAPS) {
            return self.unsupported("a meaning for `clamp` on it");
        }
        let mut registers = [0, 1, 2].map(|index| self.source_registers(index));
        let mut old_exec = None;
        let mut flags = self.value(instruction.sdst);
        if let Some(dpp) = instruction.dpp() {
            let (shuffled, exec) = self.dpp(registers[0], dpp);
            (registers[0], old_exec) = (shuffled, Some(exec));
        }
        let vop3p =
            if let Encoding::Vop3p(vop3p) = instruction.encoding { vop3p } else { Vop3p::PLAIN };
        if has_packed_words {
            return self.packed_words(vop3p, registers);
        }
        let value = match opcode.has(Traits::PACKED) {
            true => {
                let halves = [false, true].map(|is_high| {
                    let src =
                        [0, 1, 2].map(|index| self.half(vop3p, registers[index], index, is_high));
                    self.operate(src, flags)
                });
                self.compute(Lanewise::Pack, 1, &halves)
            }
            false => {
                let src = [0, 1, 2].map(|index| self.modified(registers[index], index));
                let value = self.operate(src, flags);
                self.place(value)
            }
        };
        if self.mode.has(Mode::GPR_IDX_EN) && instruction.dst.is_vector() {
            let dst = self.value(instruction.dst);
            self.push(Operation::Indexed {
                side: Indexed::Dst,
                operand: Some(DST),
                dst,
                src: value,
            });
        } else {
            self.write(instruction.dst, value);
        }
        let exec = self.mask(Register::ExecLo);
        if let Some(old_exec) = old_exec {
            if flags == exec {
                flags = self.saved(flags);
            }
            self.copy_scalar(Value::of(Register::ExecLo, 2), old_exec);
        }
        if flags != exec
            && (opcode.has(Traits::CMPX) || flags.first().is_some_and(Reg::is_temporary))
        {
            self.copy_scalar(exec, flags);
        }
    }

    /// The source with this index, as its modifiers see it.
    fn source_operand(&self, index: usize) -> Operand {
        let operand = self.instruction.src[index];
        match self.instruction.encoding {
            _ if operand.kind == Type::Mask => Operand::default(),
            Encoding::Vop3p(vop3p) if self.is_mixed() && has(vop3p.op_sel_hi, index) => {
                Operand { kind: Type::F16, ..operand }
            }
            _ => operand,
        }
    }

    fn is_mixed(&self) -> bool {
        self.instruction.opcode.has(Traits::MIXED)
    }

    fn source_registers(&mut self, index: usize) -> Value {
        let (instruction, operand) = (self.instruction, self.instruction.src[index]);
        // Where no modifier can choose the halves, an inline constant is in both.
        if let (Source::Integer(_) | Source::Float(_), Some(bits)) =
            (operand.source, operand.constant())
            && operand.kind.element() != operand.kind
            && instruction.target.family >= Family::Gfx11
            && !matches!(instruction.encoding, Encoding::Vop3p(_))
        {
            return Value::word_constant(u32::from(bits as u16) * 0x1_0001);
        }
        let is_dst = index == 2 && self.instruction.opcode.has(Traits::ACCUMULATES);
        self.registers(self.source_operand(index), if is_dst { DST } else { index as u8 })
    }

    /// Returns an operand's registers. With VGPR indexing on, it returns a copy of the registers
    /// that M0 selects.
    fn registers(&mut self, operand: Operand, place: u8) -> Value {
        let src = self.value(operand);
        if !(self.mode.has(Mode::GPR_IDX_EN) && operand.is_vector()) {
            return src;
        }
        let dst = self.temporary(operand.words);
        self.push(Operation::Indexed { side: Indexed::Src, operand: Some(place), dst, src });
        dst
    }

    /// Applies the modifiers of the source with this `index`, whose raw value is in `registers`.
    pub(super) fn modified(&mut self, registers: Value, index: usize) -> Value {
        let mut operand = self.source_operand(index);
        let high_half = Sel::half(true);
        let value = match self.instruction.encoding {
            _ if !operand.is_present() => return Value::None,
            _ if operand.half == Some(Half::High) => self.extract(registers, high_half, false),
            Encoding::Vop3 { .. } => {
                self.extract(registers, self.instruction.src_sel(index), false)
            }
            Encoding::Vop3p(vop3p) if self.is_mixed() && operand.kind == Type::F16 => {
                let sel = if has(vop3p.op_sel, index) { high_half } else { Sel::DWORD };
                let half = self.extract(registers, sel, false);
                let half = self.signed_and_flushed(half, operand);
                return self.compute(Lanewise::Widen, 1, &[half]);
            }
            Encoding::Vop3p(vop3p) if !self.is_mixed() => {
                let is_plain =
                    !has(vop3p.op_sel | !vop3p.op_sel_hi | vop3p.neg_lo | vop3p.neg_hi, index);
                if operand.kind.element() != operand.kind && !is_plain {
                    let halves =
                        [false, true].map(|is_high| self.half(vop3p, registers, index, is_high));
                    return self.compute(Lanewise::Pack, 1, &halves);
                }
                operand.neg = operand.kind.is_float() && has(vop3p.neg_lo, index);
                registers
            }
            Encoding::Sdwa(sdwa) if index < 2 => {
                self.extract(registers, sdwa.src_sel[index], operand.sext)
            }
            _ => registers,
        };
        self.signed_and_flushed(value, operand)
    }

    /// Selects the 16 bits of a packed source for the lower or the upper result, and applies their
    /// modifiers.
    fn half(&mut self, vop3p: Vop3p, registers: Value, index: usize, is_high: bool) -> Value {
        let operand = self.instruction.src[index];
        if !operand.is_present() {
            return Value::None;
        }
        let (op_sel, neg) =
            if is_high { (vop3p.op_sel_hi, vop3p.neg_hi) } else { (vop3p.op_sel, vop3p.neg_lo) };
        let sel = if has(op_sel, index) { Sel::half(true) } else { Sel::DWORD };
        let value = self.extract(registers, sel, false);
        self.signed_and_flushed(
            value,
            Operand { kind: operand.kind.element(), neg: has(neg, index), ..operand },
        )
    }

    /// Applies `abs` and `neg` to a source, and then flushes denormals or quiets NaNs if the mode
    /// asks for that.
    pub(super) fn signed_and_flushed(&mut self, mut value: Value, operand: Operand) -> Value {
        let (Operand { kind, words, abs, neg, .. }, opcode) = (operand, self.instruction.opcode);
        if abs || neg {
            value = self.compute(Lanewise::Sign { kind, abs, neg }, words, &[value]);
        }
        let is_normal = matches!(operand.source, Source::Float(_) | Source::Integer(0));
        if self.mode.flushes_sources(kind) && !opcode.is(Properties::KEEPS_DENORMALS) && !is_normal
        {
            value = self.compute(Lanewise::Flush(kind), words, &[value]);
        }
        if opcode.is(Properties::ORDERS) && kind.is_float() && !self.mode.has(Mode::IEEE) {
            value = self.compute(Lanewise::Quiet(kind), words, &[value]);
        }
        value
    }

    /// The instruction's own arithmetic, and then `omod`, flushing and `clamp`.
    pub(super) fn operate(&mut self, src: [Value; 3], flags: Value) -> Value {
        let instruction = self.instruction;
        let (opcode, mut kind) = (instruction.opcode, instruction.dst.kind);
        if opcode.has(Traits::PACKED) {
            kind = kind.element();
        }
        let (words, saturates_floats) = (kind.words(), self.mode.has(Mode::FP16_OVFL));
        let function = match opcode.op {
            Op::Vector(VectorOp::v_mov_b32) => return src[0],
            Op::Convert(mut conversion) => {
                let target = instruction.target;
                (conversion.from, conversion.to) =
                    (conversion.from.on(target), conversion.to.on(target));
                Lanewise::Convert { conversion, saturate: saturates_floats }
            }
            Op::Vector(VectorOp::v_cvt_pk_f16_f32) if saturates_floats => {
                Lanewise::Convert { conversion: Conversion::TWO_HALVES, saturate: true }
            }
            Op::Vector(op) => {
                let rounds = kind.is_float() && !opcode.is(Properties::EXACT | Properties::ORDERS);
                let rounding =
                    if rounds { self.mode.rounding(kind) } else { Rounding::NearestEven };
                let saturate = instruction.clamp && opcode.is(Properties::SATURATES);
                Lanewise::Op { op, rounding, saturate }
            }
            Op::Compare(comparison) => Lanewise::Compare(comparison),
            op => unreachable!("{op:?} is no arithmetic"),
        };
        let mask = instruction
            .src
            .into_iter()
            .find(|source| matches!(source.kind, Type::Mask | Type::Field(_)));

        let mask = match instruction.encoding {
            Encoding::Vop3p(vop3p) if opcode.has(Traits::CHOOSES_SIGNS) => {
                Value::word_constant(vop3p.neg_lo.into())
            }
            _ => self.value(mask.unwrap_or_default()),
        };

        let mut value = self.temporary(words);
        self.push(Operation::Lanewise { function, dst: value, flags, src, mask });
        // Saturate by computing the result again, rounded towards zero. That turns an overflow into
        // the greatest `f16`, but keeps a true infinity.
        if let Lanewise::Op { op, .. } = function
            && saturates_floats
            && kind == Type::F16
            && !opcode.is(Properties::EXACT | Properties::ORDERS)
        {
            let function = Lanewise::Op { op, rounding: Rounding::TowardZero, saturate: false };
            let dst = self.temporary(1);
            self.push(Operation::Lanewise { function, dst, flags, src, mask });
            value = self.compute(Lanewise::UnlessInfinite, 1, &[value, dst]);
        }
        if self.mode.flushes_results(kind) {
            if let Some(omod) = instruction.omod.filter(|_| !self.mode.has(Mode::IEEE)) {
                value = self.compute(Lanewise::Scale(kind, omod), words, &[value]);
            }
            // A denormal result of `div_scale` is not flushed, because the rest of the division
            // needs it.
            if !opcode.is(Properties::SETS_FLAG) {
                value = self.compute(Lanewise::Flush(kind), words, &[value]);
            }
        }
        if instruction.clamp && kind.is_float() {
            let dx10 = self.mode.has(Mode::DX10_CLAMP);
            value = self.compute(Lanewise::Clamp { kind, dx10 }, words, &[value]);
        }
        value
    }

    /// Moves a narrow result to its part of the destination.
    fn place(&mut self, value: Value) -> Value {
        match self.instruction.dst_sel() {
            (Sel::DWORD, _) => value,
            (sel, DstUnused::Pad) => self.insert(value, sel, Value::word_constant(0)),
            (sel, DstUnused::Sext) => {
                let extended = self.extract(value, Sel::low(sel.width), true);
                self.insert(extended, Sel { width: 32 - sel.shift, ..sel }, Value::word_constant(0))
            }
            (sel, DstUnused::Preserve) => {
                let old = self.registers(self.instruction.dst, DST);
                self.insert(value, sel, old)
            }
        }
    }
}

/// Whether a modifier has the bit of the source with this index.
fn has(bits: u8, index: usize) -> bool {
    bits >> index & 1 != 0
}
