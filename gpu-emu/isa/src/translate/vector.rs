//! The steps of a vector ALU instruction: its sources' modifiers, its meaning, then its result's.

use super::Builder;
use crate::cpu::Handler;
use crate::instruction::{Dpp, Form, Instruction, Operand, Part, Place, Shuffle, Unused};
use crate::opcode::{Opcode, Traits, Type};
use crate::ops::{directed, modifiers};
use crate::registers::{LANES, Slot};
use crate::step::{Rare, Scalar};
use crate::wave::{EXEC, Mode, SAVED_EXEC};

/// The result's place among the operands that M0 can index.
const RESULT: usize = 3;

impl Builder {
    pub(super) fn arithmetic(&mut self, instruction: &Instruction, handler: Handler) {
        let opcode = instruction.opcode;
        if let Some(needs) = self.lacks(instruction) {
            return self.refuse(instruction, needs);
        }
        let handler = match self.mode.rounding(opcode.result.element()) {
            0 => handler,
            _ => directed::handler(opcode).unwrap_or(handler),
        };
        let value = if opcode.has(Traits::PACKED) {
            let registers = [0, 1, 2].map(|index| self.register(instruction.sources[index], index));
            let halves = [false, true].map(|high| {
                let sources =
                    [0, 1, 2].map(|index| self.half(instruction, registers[index], index, high));
                self.operate(instruction, handler, sources)
            });
            self.compute(modifiers::PACK, 1, &halves)
        } else {
            let sources = [0, 1, 2].map(|index| self.source(instruction, index));
            let value = self.operate(instruction, handler, sources);
            self.place(instruction, value)
        };
        if self.mode.has(Mode::INDEXED) && instruction.result.is_vector() {
            let result = self.vector(instruction.result);
            let step = self.push(modifiers::WRITE_INDEXED);
            (step.sources[0], step.result) = (value, result);
            (step.size, step.immediate) = (opcode.result.words(), RESULT as u32);
        } else {
            self.deliver(value, instruction.result);
        }
        if let Form::Dpp(_) = instruction.form {
            self.set_exec(SAVED_EXEC);
        }
        if opcode.has(Traits::WRITES_EXEC) {
            self.set_exec(instruction.flags.scalar_register());
        }
    }

    /// What the instruction needs that is not emulated.
    fn lacks(&self, instruction: &Instruction) -> Option<&'static str> {
        let opcode = instruction.opcode;
        if opcode.result.element() == Type::F16 && self.mode.has(Mode::SATURATES_HALVES) {
            Some("the mode FP16_OVFL")
        } else if instruction.clamp && opcode.has(Traits::WRAPS) {
            Some("a meaning for `clamp` on it")
        } else {
            None
        }
    }

    fn set_exec(&mut self, register: u8) {
        let step = self.push(modifiers::MOVE_PAIR);
        (step.scalars[0], step.scalar_result) = (Scalar::register(register), EXEC);
    }

    /// An operand's registers, which M0 may choose.
    fn register(&mut self, operand: Operand, index: usize) -> Slot {
        if operand.kind == Type::Mask {
            return Slot::ZERO;
        }
        let (slot, words) = (self.vector(operand), operand.kind.words());
        if !(self.mode.has(Mode::INDEXED) && operand.is_vector()) {
            return slot;
        }
        let value = self.compute(modifiers::READ_INDEXED, words, &[slot]);
        (self.last().size, self.last().immediate) = (words, index as u32);
        value
    }

    fn source(&mut self, instruction: &Instruction, index: usize) -> Slot {
        let (opcode, mut operand) = (instruction.opcode, instruction.sources[index]);
        if matches!(operand.kind, Type::None | Type::Mask) {
            return Slot::ZERO;
        }
        let has = |bits: u8| bits >> index & 1 != 0;
        let is_widened = opcode.has(Traits::MIXED)
            && matches!(instruction.form, Form::Packed { select_high, .. } if has(select_high));
        if is_widened {
            operand.kind = Type::F16;
        }
        let is_result = index == 2 && opcode.has(Traits::ACCUMULATES);
        let mut value = self.register(operand, if is_result { RESULT } else { index });
        value = match instruction.form {
            Form::Long { select } if has(select) && operand.kind.is_half_word() => {
                self.extract(value, Part::half(true), false)
            }
            Form::Packed { select_low, .. } if is_widened && has(select_low) => {
                self.extract(value, Part::half(true), false)
            }
            Form::Packed { select_low, select_high, negate_low, negate_high }
                if !opcode.has(Traits::MIXED) =>
            {
                let is_plain = !has(select_low | !select_high | negate_low | negate_high);
                if operand.kind.element() != operand.kind && !is_plain {
                    let halves =
                        [false, true].map(|high| self.half(instruction, value, index, high));
                    return self.compute(modifiers::PACK, 1, &halves);
                }
                operand.negated = operand.kind.is_float() && has(negate_low);
                value
            }
            Form::Sdwa { sources, .. } if index < 2 => {
                self.extract(value, sources[index], operand.sign_extended)
            }
            Form::Dpp(dpp) if index == 0 => self.shuffle(value, dpp),
            _ => value,
        };
        value = self.condition(opcode, value, operand);
        if is_widened { self.compute(modifiers::WIDEN, 1, &[value]) } else { value }
    }

    /// The low or high half of a packed source, in the low bits.
    fn half(
        &mut self,
        instruction: &Instruction,
        register: Slot,
        index: usize,
        high: bool,
    ) -> Slot {
        let operand = instruction.sources[index];
        let Form::Packed { select_low, select_high, negate_low, negate_high } = instruction.form
        else {
            return register;
        };
        let (select, negate) =
            if high { (select_high, negate_high) } else { (select_low, negate_low) };
        let has = |bits: u8| operand.is_present() && bits >> index & 1 != 0;
        let value =
            if has(select) { self.extract(register, Part::half(true), false) } else { register };
        let operand = Operand { kind: operand.kind.element(), negated: has(negate), ..operand };
        self.condition(instruction.opcode, value, operand)
    }

    /// Applies `abs` and `neg`, and what the mode does to a source.
    fn condition(&mut self, opcode: &Opcode, mut value: Slot, operand: Operand) -> Slot {
        let (kind, words) = (operand.kind, operand.kind.words());
        if words > 0 && (operand.absolute || operand.negated) {
            let sign = |wanted| u32::from(wanted) << if kind.is_half_word() { 15 } else { 31 };
            let handler = if words == 1 { modifiers::SIGN } else { modifiers::SIGN_PAIR };
            let masks = Scalar::words(!sign(operand.absolute), sign(operand.negated));
            value = self.compute_with(handler, words, &[value], masks);
        }
        let is_inline = matches!(operand.place, Place::Float(_) | Place::Integer(0));
        if self.mode.flushes_sources(kind) && !opcode.has(Traits::KEEPS_DENORMALS) && !is_inline {
            value = self.compute(modifiers::FLUSH.of(kind), words, &[value]);
        }
        if opcode.has(Traits::ORDERS) && kind.is_float() && !self.mode.has(Mode::IEEE) {
            value = self.compute(modifiers::QUIET.of(kind), words, &[value]);
        }
        value
    }

    /// The opcode's own step, then `omod`, flushing and `clamp`.
    fn operate(&mut self, instruction: &Instruction, handler: Handler, sources: [Slot; 3]) -> Slot {
        let opcode = instruction.opcode;
        if opcode.has(Traits::COPIES) {
            return sources[0];
        }
        if let ("v_lshlrev_b64", Place::Integer(count @ 1..32)) =
            (opcode.name, instruction.sources[0].place)
        {
            let counts = Scalar::words(count as u32, 32 - count as u32);
            return self.compute_with(modifiers::SHIFT_PAIR_LEFT, 2, &sources[1..2], counts);
        }
        let (kind, words) = (opcode.result.element(), opcode.result.words());
        let mask = instruction.sources.into_iter().find(|source| source.kind == Type::Mask);
        let mask = self.uniform(mask.unwrap_or_default());
        let mut value = self.compute_with(handler, words, &sources, mask);
        (self.last().scalar_result, self.last().saturate) =
            (instruction.flags.scalar_register(), instruction.clamp);
        if self.mode.flushes_results(kind) {
            if instruction.output_scale != 0 && !self.mode.has(Mode::IEEE) {
                let exponent = [0, 1, 2, -1][usize::from(instruction.output_scale)];
                value = self.compute_with(
                    modifiers::SCALE.of(kind),
                    words,
                    &[value],
                    Scalar::constant(exponent as u64),
                );
            }
            // What `div_scale` leaves denormal, the division still needs.
            if !opcode.has(Traits::FLAGS) {
                value = self.compute(modifiers::FLUSH.of(kind), words, &[value]);
            }
        }
        if instruction.clamp && kind.is_float() {
            let clamp = if self.mode.has(Mode::CLAMPS_NAN) {
                &modifiers::CLAMP_NAN
            } else {
                &modifiers::CLAMP
            };
            value = self.compute(clamp.of(kind), words, &[value]);
        }
        value
    }

    /// Moves a narrow result to its part of the destination.
    fn place(&mut self, instruction: &Instruction, value: Slot) -> Slot {
        let opcode = instruction.opcode;
        let (part, unused) = match instruction.form {
            Form::Sdwa { result, unused, .. } => (result, unused),
            _ if !opcode.result.is_half_word() => return value,
            Form::Long { select } if opcode.has(Traits::SELECTS) => {
                (Part::half(select >> RESULT != 0), Unused::Preserved)
            }
            _ if opcode.has(Traits::PRESERVES | Traits::HIGH_RESULT) => {
                (Part::half(opcode.has(Traits::HIGH_RESULT)), Unused::Preserved)
            }
            _ => return value,
        };
        match unused {
            _ if part == Part::WHOLE => value,
            Unused::Cleared => self.insert(value, part, Slot::ZERO),
            Unused::SignExtended => {
                let extended = self.extract(value, Part { shift: 0, ..part }, true);
                self.insert(extended, Part { width: 32 - part.shift, ..part }, Slot::ZERO)
            }
            Unused::Preserved => {
                let old = self.register(instruction.result, RESULT);
                self.insert(value, part, old)
            }
        }
    }

    /// Shuffles a source, and turns off the lanes that DPP leaves out.
    fn shuffle(&mut self, source: Slot, dpp: Dpp) -> Slot {
        let (value, valid) =
            (self.compute(modifiers::SHUFFLE, 1, &[source]), self.scalar_temporary());
        let lanes =
            std::array::from_fn(|lane| source_lane(dpp.shuffle, lane as u8).unwrap_or(u8::MAX));
        (self.last().scalar_result, self.last().rare) =
            (valid, Some(Box::new(Rare::Shuffle(lanes))));
        let is_enabled =
            |lane: &usize| dpp.rows >> (lane / 16) & dpp.banks >> (lane / 4 % 4) & 1 != 0;
        let enabled = Scalar::constant((0..LANES).filter(is_enabled).map(|lane| 1 << lane).sum());
        let valid = if dpp.zero_fill { enabled } else { Scalar::register(valid) };
        self.push(modifiers::NARROW_EXEC).scalars = [enabled, valid];
        value
    }
}

fn source_lane(shuffle: Shuffle, lane: u8) -> Option<u8> {
    let (row, column) = (lane & !15, lane & 15);
    match shuffle {
        Shuffle::Quad(lanes) => Some(lane & !3 | lanes >> (2 * (lane & 3)) & 3),
        Shuffle::RowLeft(count) => (column + count < 16).then_some(lane + count),
        Shuffle::RowRight(count) => Some(row + column.checked_sub(count)?),
        Shuffle::RowRotate(count) => Some(row | column.wrapping_sub(count) & 15),
        Shuffle::WaveLeft => (lane < 63).then_some(lane + 1),
        Shuffle::WaveRotateLeft => Some((lane + 1) & 63),
        Shuffle::WaveRight => lane.checked_sub(1),
        Shuffle::WaveRotateRight => Some(lane.wrapping_sub(1) & 63),
        Shuffle::RowMirror => Some(lane ^ 15),
        Shuffle::HalfRowMirror => Some(lane ^ 7),
        Shuffle::Broadcast15 => row.checked_sub(1),
        Shuffle::Broadcast31 => (lane >= 32).then_some(31),
    }
}
