//! Collecting the operations of one instruction, and turning its operands into values.

use offlane_arch::{Family, Instruction, Mode, Operand, Register, ScalarOp, Sel, Source, Special};

use crate::fault::FaultKind;
use crate::ir::{Lanewise, Operation, Reg, Scalar, Statement, Value};
use crate::machine::{PRIVATE_APERTURE, SHARED_APERTURE};

pub(super) const M0: Value = Value::of(Register::M0, 1);

pub(super) struct Builder<'a> {
    statements: &'a mut Vec<Statement>,
    pub(super) address: u64,
    pub(super) instruction: &'a Instruction,
    pub(super) mode: Mode,
    /// The next free temporaries.
    temporary: Reg,
    scalar_temporary: Reg,
}

impl<'a> Builder<'a> {
    pub(super) fn new(
        statements: &'a mut Vec<Statement>,
        address: u64,
        instruction: &'a Instruction,
        mode: Mode,
    ) -> Self {
        let (temporary, scalar_temporary) = (Reg::FIRST_TEMPORARY, Reg::FIRST_SCALAR_TEMPORARY);
        // gfx12 has no IEEE and DX10_CLAMP bits. It always behaves as if IEEE were clear and
        // DX10_CLAMP set.
        let is_fixed = instruction.target.family >= Family::Gfx12;
        let mode = if is_fixed { Mode(mode.0 & !Mode::IEEE | Mode::DX10_CLAMP) } else { mode };
        Self { statements, address, instruction, mode, temporary, scalar_temporary }
    }

    pub(super) fn push(&mut self, operation: Operation) {
        self.statements.push(Statement { address: self.address, operation });
    }

    /// Adds a fault which says that the instruction `needs` something that is not emulated.
    pub(super) fn unsupported(&mut self, needs: &'static str) {
        let instruction = self.instruction.to_string();
        self.push(Operation::Fail(FaultKind::Unsupported { instruction, needs }));
    }

    /// The address of the next instruction.
    pub(super) fn next(&self) -> u64 {
        self.address.wrapping_add(self.instruction.size() as u64)
    }

    /// VCC or EXEC, as wide as the wave needs it.
    pub(super) fn mask(&self, first: Register) -> Value {
        Value::of(first, self.instruction.wave_size.mask_words())
    }

    pub(super) fn temporary(&mut self, words: u8) -> Value {
        let first = self.temporary;
        self.temporary = first.word(words.into());
        debug_assert!(self.temporary.index() <= Reg::VECTORS, "{} is too long", self.instruction);
        Value::Registers { first, words }.part(0, words)
    }

    /// Allocates a scalar temporary. Each takes two words, so that it can always be read as a pair.
    pub(super) fn scalar_temporary(&mut self, words: u8) -> Value {
        let first = self.scalar_temporary;
        self.scalar_temporary = first.word(2);
        Value::Registers { first, words }
    }

    /// Has each lane compute a new temporary.
    pub(super) fn compute(&mut self, function: Lanewise, words: u8, sources: &[Value]) -> Value {
        let (dst, mut src) = (self.temporary(words), [Value::None; 3]);
        src[..sources.len()].copy_from_slice(sources);
        self.push(Operation::Lanewise {
            function,
            dst,
            flags: Value::None,
            src,
            mask: Value::None,
        });
        dst
    }

    /// Has the scalar unit compute a new temporary.
    pub(super) fn compute_scalar(&mut self, function: Scalar, words: u8, src: [Value; 2]) -> Value {
        let dst = self.scalar_temporary(words);
        self.push(Operation::Scalar { function, dst, src });
        dst
    }

    /// Copies one or two words to scalar registers.
    pub(super) fn copy_scalar(&mut self, dst: Value, src: Value) {
        let op = if dst.words() == 1 { ScalarOp::s_mov_b32 } else { ScalarOp::s_mov_b64 };
        self.push(Operation::Scalar { function: Scalar::Op(op), dst, src: [src, Value::None] });
    }

    /// A copy of a scalar that is about to change.
    pub(super) fn saved(&mut self, value: Value) -> Value {
        let copy = self.scalar_temporary(value.words());
        self.copy_scalar(copy, value);
        copy
    }

    /// Runs the operations that `body` adds with these `lanes` active, whatever EXEC says.
    pub(super) fn in_lanes<T>(&mut self, lanes: u64, body: impl FnOnce(&mut Self) -> T) -> T {
        let exec = self.mask(Register::ExecLo);
        let old = self.saved(exec);
        self.copy_scalar(exec, Value::pair_constant(lanes).part(0, exec.words()));
        let result = body(self);
        self.copy_scalar(exec, old);
        result
    }

    pub(super) fn extract(&mut self, value: Value, sel: Sel, signed: bool) -> Value {
        if sel == Sel::DWORD {
            value
        } else {
            self.compute(Lanewise::Extract { sel, signed }, 1, &[value])
        }
    }

    pub(super) fn insert(&mut self, value: Value, sel: Sel, old: Value) -> Value {
        self.compute(Lanewise::Insert(sel), 1, &[value, old])
    }

    /// Puts `src` in the active lanes of an operand, if the instruction has it.
    pub(super) fn write(&mut self, operand: Operand, src: Value) {
        if operand.is_vector() {
            let dst = self.value(operand);
            self.push(Operation::Copy { dst, src });
        }
    }

    /// An operand without its modifiers.
    pub(super) fn value(&mut self, operand: Operand) -> Value {
        let words = operand.words.max(1);
        let constant = |bits| Value::pair_constant(bits).part(0, words);
        let mut is_empty = |register| {
            self.compute_scalar(Scalar::IsEmpty, words, [self.mask(register), Value::None])
        };
        match operand.source {
            Source::None => Value::None,
            Source::Register(first) => Value::of(first, words),
            Source::Special(special) => match special {
                Special::SharedBase => constant(SHARED_APERTURE),
                Special::SharedLimit => constant(SHARED_APERTURE | 0xffff_ffff),
                Special::PrivateBase => constant(PRIVATE_APERTURE),
                Special::PrivateLimit => constant(PRIVATE_APERTURE | 0xffff_ffff),
                Special::PopsExitingWaveId => constant(0),
                Special::Null => Value::None,
                Special::Vccz => is_empty(Register::VccLo),
                Special::Execz => is_empty(Register::ExecLo),
                Special::Scc => Value::of(Register::Scc, words),
            },
            _ => constant(operand.constant().unwrap_or(0)),
        }
    }
}
