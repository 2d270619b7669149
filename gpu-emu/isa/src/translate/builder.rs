//! Collecting steps, and finding each operand a place that a step can read.
//!
//! Temporaries last for one instruction.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::polls;
use crate::cpu::{Avx2, Handler};
use crate::instruction::{Form, Instruction, Operand, Part, Place};
use crate::memory::{Atomic, Bus, Space};
use crate::opcode::{Action, Encoding, Traits};
use crate::ops::memory::ScalarBase;
use crate::ops::modifiers;
use crate::registers::Slot;
use crate::step::{Outcome, Rare, Role, Scalar, Step, Stop};
use crate::wave::{DISCARDED, EXEC, FIRST_TEMPORARY, Mode, SCC, VCC, Wave};
use crate::{FaultKind, PRIVATE_APERTURE, SHARED_APERTURE};

pub(crate) struct Builder {
    cpu: Option<Avx2>,
    pub(super) mode: Mode,
    pub(super) is_watched: bool,
    pub(super) steps: Vec<Step>,
    /// The steps that branch, with the address that each leads to.
    branches: Vec<(usize, u64)>,
    /// Those of the instruction at hand.
    address: u64,
    length: u8,
    role: Role,
    keeps_splats: bool,
    first_step: usize,
    temporaries: usize,
    scalar_temporaries: u8,
}

impl Builder {
    pub(super) fn new(cpu: Option<Avx2>, mode: Mode, is_watched: bool) -> Self {
        let (steps, branches) = Default::default();
        Self {
            cpu,
            mode,
            steps,
            branches,
            address: 0,
            length: 0,
            role: Role::Moves,
            keeps_splats: false,
            is_watched,
            first_step: 0,
            temporaries: 0,
            scalar_temporaries: 0,
        }
    }

    /// The steps, and the first for each address.
    pub(super) fn translate(
        mut self,
        instructions: &BTreeMap<u64, Result<Instruction, FaultKind>>,
    ) -> (Arc<[Step]>, HashMap<u64, usize>) {
        let mut starts = HashMap::default();
        let mut instructions = instructions.iter().peekable();
        while let Some((&address, instruction)) = instructions.next() {
            starts.insert(address, self.steps.len());
            (self.address, self.first_step) = (address, self.steps.len());
            (self.temporaries, self.scalar_temporaries) = (0, 0);
            match instruction {
                Ok(instruction) => {
                    self.length = instruction.size;
                    self.instruction(instruction);
                    // A branch into the middle of an instruction puts another between it and the next.
                    let next = address.wrapping_add(instruction.size.into());
                    let goes_on = !instruction.opcode.has(Traits::ENDS | Traits::RESUMES);
                    if goes_on && instructions.peek().is_none_or(|following| *following.0 != next) {
                        self.branches.push((self.steps.len(), next));
                        self.push_plain(|_, _, _| Err(Stop::Branch));
                    }
                }
                Err(fault) => self.fail(fault.clone()),
            }
        }
        for (step, target) in &self.branches {
            self.steps[*step].immediate = starts[target] as u32;
        }
        if self.is_watched {
            polls::mark(&mut self.steps, self.branches.iter().map(|&(step, _)| step));
        }
        (self.steps.into(), starts)
    }

    fn instruction(&mut self, instruction: &Instruction) {
        let opcode = instruction.opcode;
        self.role = if opcode.only_moves() { Role::Moves } else { Role::Computes };
        // A move splats straight into its register. Two scalars could want the same slot.
        let scalars = instruction.sources.iter().filter(|it| it.is_splatted()).count();
        self.keeps_splats = !self.is_watched && !opcode.has(Traits::COPIES) && scalars == 1;
        let is_scalar =
            matches!(instruction.form, Form::Scalar) || opcode.encoding == Encoding::Smem;
        match (opcode.action, instruction.form) {
            _ if !is_scalar && self.mode.has(Mode::SKIPS_VECTORS) => {}
            (_, Form::Memory(fields)) if fields.gds => self.refuse_gds(instruction),
            (Action::Translate(_), Form::Short | Form::Long { .. })
                if self.mode.has(Mode::INDEXED) && instruction.result.is_present() =>
            {
                self.refuse(instruction, "indexing of its registers")
            }
            (Action::Translate(translate), _) => translate(self, instruction),
            (Action::Access(access), Form::Memory(fields)) => {
                self.access(instruction, access, fields)
            }
            (Action::Access(_), _) => unreachable!("only the memory encodings have accesses"),
            (Action::Run(handler), Form::Scalar) => self.scalar(instruction, handler),
            (Action::Run(handler), _) => self.arithmetic(instruction, handler),
        }
    }

    fn scalar(&mut self, instruction: &Instruction, handler: Handler) {
        let mut scalars = [0, 1].map(|index| self.uniform(instruction.sources[index]));
        if let Some(target) = instruction.branch_target(self.address) {
            scalars[instruction.opcode.source_count() - 1] = Scalar::constant(target);
            if !instruction.opcode.has(Traits::RESUMES) {
                self.branches.push((self.steps.len(), target));
            }
        }
        let step = self.push(handler);
        (step.scalars, step.scalar_result) = (scalars, instruction.result.scalar_register());
    }

    pub(crate) fn push(&mut self, handler: Handler) -> &mut Step {
        self.steps.push_mut(Step {
            handler: handler.choose(self.cpu),
            sources: [Slot::ZERO; 3],
            result: Slot::ZERO,
            words: 0,
            role: self.role,
            scalars: [Scalar::constant(0); 2],
            scalar_result: DISCARDED,
            saturate: false,
            space: Space::Global,
            base: ScalarBase::Address,
            atomic: Atomic::Swap,
            size: 0,
            length: self.length,
            immediate: 0,
            address: self.address,
            rare: None,
        })
    }

    pub(crate) fn push_plain(
        &mut self,
        function: fn(&mut Wave, &Step, &mut Bus<'_>) -> Outcome,
    ) -> &mut Step {
        self.push(Handler::plain(function))
    }

    pub(crate) fn last(&mut self) -> &mut Step {
        self.steps.last_mut().expect("a step was just pushed")
    }

    pub(crate) fn nothing(&mut self, _: &Instruction) {}

    /// Every access is complete when its step is, but an observer wants to know who relies on that.
    pub(crate) fn wait(&mut self, instruction: &Instruction) {
        const VECTOR_MEMORY: u64 = 0xc00f;
        if self.is_watched && instruction.sources[0].constant().unwrap_or(0) & VECTOR_MEMORY == 0 {
            self.push_plain(|_, _, _| Ok(())).role = Role::Drains;
        }
    }

    fn fail(&mut self, fault: FaultKind) {
        let step = self.push_plain(|_, step, bus| match step.rare.as_deref() {
            Some(Rare::Fault(fault)) => Err(bus.fail(fault.clone())),
            _ => Err(Stop::End),
        });
        step.rare = Some(Box::new(Rare::Fault(fault)));
    }

    pub(crate) fn refuse(&mut self, instruction: &Instruction, needs: &'static str) {
        self.fail(FaultKind::Unsupported { instruction: instruction.to_string(), needs });
    }

    pub(crate) fn refuse_gds(&mut self, instruction: &Instruction) {
        self.refuse(instruction, "the global data share");
    }

    pub(super) fn temporary(&mut self, words: u8) -> Slot {
        self.temporaries += usize::from(words);
        Slot::temporary(self.temporaries - usize::from(words))
    }

    pub(crate) fn scalar_temporary(&mut self) -> u8 {
        self.scalar_temporaries += 2;
        FIRST_TEMPORARY + self.scalar_temporaries - 2
    }

    /// A step whose result is a new temporary.
    pub(crate) fn compute(&mut self, handler: Handler, words: u8, sources: &[Slot]) -> Slot {
        self.compute_with(handler, words, sources, Scalar::constant(0))
    }

    pub(crate) fn compute_with(
        &mut self,
        handler: Handler,
        words: u8,
        sources: &[Slot],
        uniform: Scalar,
    ) -> Slot {
        let result = self.temporary(words);
        let step = self.push(handler);
        step.sources[..sources.len()].copy_from_slice(sources);
        (step.result, step.words, step.scalars[0]) = (result, words, uniform);
        result
    }

    /// `part` of `value`, extended to a word.
    pub(crate) fn extract(&mut self, value: Slot, part: Part, signed: bool) -> Slot {
        if part == Part::WHOLE {
            return value;
        }
        let handler = if signed { modifiers::EXTRACT_SIGNED } else { modifiers::EXTRACT };
        let spare = 32 - u32::from(part.width);
        self.compute_with(handler, 1, &[value], Scalar::words(spare - u32::from(part.shift), spare))
    }

    /// `old`, with `part` replaced by the low bits of `value`.
    pub(super) fn insert(&mut self, value: Slot, part: Part, old: Slot) -> Slot {
        let mask = u32::MAX >> (32 - part.width) << part.shift;
        self.compute_with(
            modifiers::INSERT,
            1,
            &[value, old],
            Scalar::words(part.shift.into(), mask),
        )
    }

    /// An operand as one value for all lanes. A vector register gives its first active lane.
    pub(crate) fn uniform(&mut self, operand: Operand) -> Scalar {
        let width = if operand.kind.words() == 1 { u32::MAX.into() } else { u64::MAX };
        let mut computed = |handler, source, scalar| {
            let result = self.scalar_temporary();
            let step = self.push(handler);
            (step.sources[0], step.scalars[0], step.scalar_result) = (source, scalar, result);
            Scalar::register(result)
        };
        match operand.place {
            Place::Scalar(code) => Scalar::register(code),
            Place::Vector(number) => {
                computed(modifiers::READ_FIRST, Slot::register(number), Scalar::constant(0))
            }
            Place::Special(code) => match code {
                235 => Scalar::constant(SHARED_APERTURE & width),
                236 => Scalar::constant((SHARED_APERTURE | 0xffff_ffff) & width),
                237 => Scalar::constant(PRIVATE_APERTURE & width),
                238 => Scalar::constant((PRIVATE_APERTURE | 0xffff_ffff) & width),
                251 => computed(modifiers::IS_EMPTY, Slot::ZERO, Scalar::register(VCC)),
                252 => computed(modifiers::IS_EMPTY, Slot::ZERO, Scalar::register(EXEC)),
                253 => Scalar::register(SCC),
                _ => Scalar::constant(0),
            },
            _ => Scalar::constant(operand.constant().unwrap_or(0)),
        }
    }

    /// An operand as a value for each lane, without its modifiers.
    pub(crate) fn vector(&mut self, operand: Operand) -> Slot {
        let words = operand.kind.words();
        match operand.place {
            Place::None => Slot::ZERO,
            Place::Vector(number) => Slot::register(number),
            _ => {
                let constant = operand.constant().and_then(|value| Slot::constant(value, words));
                constant.unwrap_or_else(|| self.splat(operand))
            }
        }
    }

    fn splat(&mut self, operand: Operand) -> Slot {
        let (words, uniform) = (operand.kind.words(), self.uniform(operand));
        if !self.keeps_splats {
            let handler = if words == 1 { modifiers::SPLAT } else { modifiers::SPLAT_PAIR };
            return self.compute_with(handler, words, &[], uniform);
        }
        let step = self.push(if words == 1 { modifiers::REFRESH } else { modifiers::REFRESH_PAIR });
        (step.scalars[0], step.result) = (uniform, Slot::splat(uniform));
        step.result
    }

    /// Puts `value` in the active lanes of `result`, by redirecting the last step if that made it.
    pub(crate) fn deliver(&mut self, value: Slot, result: Operand) {
        let Place::Vector(number) = result.place else { return };
        let (register, words) = (Slot::register(number), usize::from(result.kind.words()));
        let is_whole = value.word(words) == Slot::temporary(self.temporaries);
        match self.steps[self.first_step..].last_mut() {
            Some(last) if is_whole && last.result == value && value.number().is_none() => {
                last.result = register
            }
            _ => {
                for word in 0..words {
                    let step = self.push(modifiers::COPY);
                    (step.sources[0], step.result) = (value.word(word), register.word(word));
                    step.words = 1;
                }
            }
        }
    }
}
