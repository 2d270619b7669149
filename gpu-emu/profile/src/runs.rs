//! Counting instructions and lanes, with one counter for each run of instructions.
//!
//! A *run* is a stretch of a basic block in which the active lanes do not change. Each counter has
//! a *tag*, a word that describes its run. So totals can be computed without the code, and a reader
//! that has the code need not find the blocks again.

use offlane_arch::{ControlOp, Instruction, Op, Register, ScalarOp, WaveSize};
use offlane_isa::{Hooks, Instrument, Observer, Position, Selector, Site};

/// A tag has two fields of this many bits: the instructions of the run that follow the tagged one, and
/// the vector instructions among them.
const FIELD: u32 = 14;
const LONGEST_RUN: usize = (1 << FIELD) - 1;

/// The tagged instruction is a vector instruction.
const IS_VECTOR: u32 = 1 << 28;
/// The tagged instruction ends its run.
const ENDS_RUN: u32 = 1 << 29;
/// The tagged instruction is counted with the run that follows it.
const JOINS_NEXT: u32 = 1 << 30;
/// The code runs in waves of 32 lanes.
const IS_WAVE32: u32 = 1 << 31;

/// The instrument that counts [`Run`]s.
#[derive(Debug)]
pub struct RunCounter;

/// How often a run of consecutive instructions was executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Whether the run begins after the instruction at which it was counted, instead of with that
    /// instruction. If so, `lanes` counts the lanes that went on from that instruction.
    pub is_after: bool,
    /// The number of instructions in the run, which may be zero.
    pub instructions: u32,
    /// How many of those instructions are vector instructions.
    pub vector_instructions: u32,
    /// The size of the waves.
    pub wave_size: WaveSize,
    /// How often a wave has run it, even with no active lane.
    pub waves: u64,
    /// The active lanes of all those waves.
    pub lanes: u64,
}

/// How an instruction changes which lanes are active.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneEffect {
    /// It does not change them.
    Plain,
    /// It lets some lanes go on and not others, by a branch or by narrowing EXEC.
    Decides,
    /// It makes other lanes active, as at an `else` or where paths meet again.
    Switches,
    /// It activates lanes that are not running the source, as compilers do to spill a register.
    EnablesAll,
}

impl LaneEffect {
    /// The effect of `instruction`, which is followed by `next`.
    pub fn of(instruction: &Instruction, next: Option<&Instruction>) -> Self {
        use {ControlOp::*, ScalarOp::*};
        let op = instruction.op();
        if let Op::Control(s_cbranch_scc0 | s_cbranch_scc1 | s_cbranch_vccz | s_cbranch_vccnz) = op
        {
            return Self::Decides;
        }
        let writes = instruction.effects().writes;
        if !writes.contains(Register::ExecLo) && !writes.contains(Register::ExecHi) {
            return Self::Plain;
        }
        let reads_exec = instruction.src.iter().any(|it| it.register() == Some(Register::ExecLo));
        let is_tested = next.is_some_and(|it| it.op() == Op::Control(s_cbranch_execz));
        match op {
            Op::Scalar(
                s_or_saveexec_b32 | s_or_saveexec_b64 | s_xor_saveexec_b32 | s_xor_saveexec_b64,
            ) if instruction.src[0].constant().is_some() => Self::EnablesAll,
            Op::Compare(_) | Op::Scalar(s_and_saveexec_b32 | s_and_saveexec_b64) => Self::Decides,
            Op::Scalar(s_and_b32 | s_and_b64 | s_andn2_b32 | s_andn2_b64) if reads_exec => {
                Self::Decides
            }
            // Unoptimised code computes the narrower mask in another register, and then copies it.
            Op::Scalar(s_mov_b32 | s_mov_b64) if is_tested => Self::Decides,
            _ => Self::Switches,
        }
    }
}

impl Run {
    pub(crate) fn new(tag: u32, is_after: bool, waves: u64, lanes: u64) -> Self {
        let field = |shift: u32| tag >> shift & LONGEST_RUN as u32;
        let is_after = is_after && tag & JOINS_NEXT == 0;
        let own = if is_after { [0; 2] } else { [1, (tag & IS_VECTOR != 0).into()] };
        let rest = if is_after || tag & ENDS_RUN == 0 { [field(0), field(FIELD)] } else { [0; 2] };
        Self {
            is_after,
            instructions: own[0] + rest[0],
            vector_instructions: own[1] + rest[1],
            wave_size: if tag & IS_WAVE32 != 0 { WaveSize::Wave32 } else { WaveSize::Wave64 },
            waves,
            lanes,
        }
    }

    /// The lanes of its waves that were not active.
    pub fn idle_lanes(&self) -> u64 {
        self.waves.saturating_mul(self.wave_size.lanes().into()).saturating_sub(self.lanes)
    }
}

impl Instrument for RunCounter {
    fn selector(&self) -> Selector {
        select
    }

    fn observe(&self, _: &Position) -> Box<dyn Observer> {
        Box::new(Self)
    }

    fn only_counts(&self) -> bool {
        true
    }
}

impl Observer for RunCounter {}

fn select(site: &Site<'_>) -> Hooks {
    let all = &site.function.blocks[site.block].instructions;
    let start = all[0].0;
    let own = all.partition_point(|it| it.0.wrapping_sub(start) < site.address.wrapping_sub(start));
    let effect = |index: usize| LaneEffect::of(&all[index].1, all.get(index + 1).map(|it| &it.1));
    // A trap ends a run, because the instructions after it may never be executed.
    let ends_run = |index: usize| {
        (index + 1).is_multiple_of(LONGEST_RUN)
            || all[index].1.op() == Op::Control(ControlOp::s_trap)
            || effect(index) != LaneEffect::Plain
    };
    let is_end = ends_run(own);
    if own > 0 && !is_end {
        return Hooks::NONE;
    }
    let last = (own + 1..all.len()).find(|&index| ends_run(index)).unwrap_or(all.len() - 1);
    let is_vector = |instruction: &Instruction| !instruction.opcode.format.is_scalar();
    let following = &all[own + 1..=last];
    let vectors = following.iter().filter(|it| is_vector(&it.1)).count();
    let flag = |flag: u32, is_set: bool| if is_set { flag } else { 0 };
    let tag = following.len() as u32
        | (vectors as u32) << FIELD
        | flag(IS_VECTOR, is_vector(site.instruction))
        | flag(IS_WAVE32, site.instruction.wave_size == WaveSize::Wave32);
    // Many blocks begin by restoring EXEC, and the lanes before that are of no interest.
    if own == 0
        && effect(0) == LaneEffect::Switches
        && matches!(site.instruction.op(), Op::Scalar(_))
    {
        return Hooks::COUNT_AFTER.tagged(tag | JOINS_NEXT);
    }
    let is_followed = is_end && (!following.is_empty() || effect(own) == LaneEffect::Decides);
    let before = if own == 0 { Hooks::COUNT } else { Hooks::NONE };
    let after = if is_followed { Hooks::COUNT_AFTER } else { Hooks::NONE };
    (before | after).tagged(tag | flag(ENDS_RUN, is_end))
}
