//! Finds votes of 64 lanes that are kept in 32 bits, as happens to a ballot in code that was
//! written for narrower waves. A *vote* is a mask with a bit for each lane.
//!
//! In machine code, a comparison writes a pair of scalar registers, an instruction uses the whole
//! lower register as data, and no instruction uses the upper one. This is reported only if a lane
//! in the upper half has voted.

use std::collections::BTreeSet;

use offlane_arch::{
    ControlOp, Flow, Instruction, Op, Register, ScalarOp, Type, VectorOp, WaveSize,
};
use offlane_isa::ir::Function;

/// The use of the lower half must lie within this many instructions of the vote.
const NEAR: usize = 48;
/// The search for a use of the upper half gives up after this many instructions, and assumes one.
const LONGEST_SEARCH: usize = 4096;

/// A vote whose upper half is dropped.
pub(crate) struct NarrowVote {
    pub(crate) upper: Register,
    /// The address of the instruction that takes the lower half.
    pub(crate) user: u64,
}

impl NarrowVote {
    /// The narrow vote that the instruction before `address` makes, if it makes one.
    pub(crate) fn at(function: &Function, address: u64) -> Option<Self> {
        let block = function.block_at(address)?;
        let index = function.blocks[block].instructions.iter().position(|it| it.0 == address)?;
        Self::before(function, block, index)
    }

    /// Like [`Self::at`], for the instruction with this `index` in this `block`.
    pub(crate) fn before(function: &Function, block: usize, index: usize) -> Option<Self> {
        let all = &function.blocks[block].instructions;
        let lower = vote(&all[index.checked_sub(1)?].1)?;
        let upper = Register::at(lower.index() + 1)?;
        let others = function.blocks[block + 1..].iter().flat_map(|it| &it.instructions);
        let later = all[index..].iter().chain(others).take(NEAR);
        let distance = later.clone().position(|it| takes_whole(&it.1, lower))?;
        let mut between = later.clone().take(distance).map(|it| &it.1);
        let is_kept =
            between.all(|it| !it.effects().writes.contains(lower) && it.flow(0) != Flow::End);
        let user = { later }.nth(distance)?.0;
        (is_kept && !is_used(function, block, index, upper)).then_some(Self { upper, user })
    }
}

/// If `instruction` is a vote of 64 lanes, the lower of the two registers that it writes.
fn vote(instruction: &Instruction) -> Option<Register> {
    let has_exec = || instruction.src.iter().any(|it| it.register() == Some(Register::ExecLo));
    let mask = match instruction.op() {
        _ if instruction.wave_size != WaveSize::Wave64 => None,
        Op::Compare(_) => instruction.sdst.register(),
        Op::Scalar(ScalarOp::s_and_b64) if has_exec() => instruction.dst.register(),
        _ => None,
    };
    mask.filter(|&it| it != Register::ExecLo)
}

/// Whether `instruction` counts, searches or copies all bits of `register`, or masks them by lane.
fn takes_whole(instruction: &Instruction, register: Register) -> bool {
    use {ScalarOp::*, VectorOp::*};
    let sources = &instruction.src;
    let is_fit = match instruction.op() {
        Op::Scalar(s_bcnt1_i32_b32 | s_ff1_i32_b32 | s_flbit_i32_b32) => true,
        Op::Vector(v_bcnt_u32_b32 | v_mov_b32) => true,
        Op::Vector(v_and_b32) => sources.iter().any(|it| it.is_vector()),
        _ => false,
    };
    is_fit && sources.iter().any(|it| it.register() == Some(register))
}

/// Whether any instruction from this `index` in this `block` on may use `register` as data, and not
/// just to choose lanes.
fn is_used(function: &Function, block: usize, index: usize, register: Register) -> bool {
    let (mut open, mut seen, mut searched) = (vec![(block, index)], BTreeSet::new(), 0);
    'open: while let Some((block, index)) = open.pop() {
        for (_, instruction) in &function.blocks[block].instructions[index..] {
            let effects = instruction.effects();
            let chooses_lanes = instruction.op() == Op::Scalar(ScalarOp::s_and_saveexec_b64)
                || instruction.src.iter().any(|it| it.kind == Type::Mask);
            // The code that a jump leads to is not known, and may use the register.
            let jumps = instruction.flow(0) == Flow::Resume
                || instruction.op() == Op::Control(ControlOp::s_setpc_b64);
            searched += 1;
            if effects.reads.contains(register) && !chooses_lanes
                || jumps
                || searched > LONGEST_SEARCH
            {
                return true;
            } else if effects.writes.contains(register) {
                continue 'open;
            }
        }
        open.extend(
            function.successors(block).filter(|&next| seen.insert(next)).map(|next| (next, 0)),
        );
    }
    false
}
