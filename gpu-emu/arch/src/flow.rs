//! Control flow: where a wave goes after each instruction, and the division of code into basic
//! blocks.
//!
//! Only what a wave can reach is decoded, so data among the code does no harm.

use std::collections::{BTreeMap, BTreeSet};

use crate::decode::{DecodeError, decode_for};
use crate::instruction::Instruction;
use crate::op::Properties;
use crate::target::{Target, WaveSize};
use crate::types::{Field, Type};

/// Where a wave goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// To this address.
    Branch(u64),
    /// To this address, or to the next instruction.
    ConditionalBranch(u64),
    /// To an address that is known only at run time, or onwards in another mode. The wave reaches
    /// the next instruction only by a jump to its address, as when a call returns.
    Resume,
    /// Nowhere, or to an address from which it does not come back.
    End,
}

impl Instruction {
    /// The instruction's branch target, if it names one. `address` is the instruction's own.
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        let label = self.src.iter().find(|source| source.kind == Type::Field(Field::Label))?;
        Some(address.wrapping_add_signed(4 + 4 * i64::from(label.field() as i16)))
    }

    /// Where a wave goes after the instruction, which lies at `address`.
    pub fn flow(&self, address: u64) -> Flow {
        match (self.branch_target(address), self.opcode.is(Properties::ENDS)) {
            _ if self.opcode.is(Properties::RESUMES) => Flow::Resume,
            (Some(target), true) => Flow::Branch(target),
            (Some(target), false) => Flow::ConditionalBranch(target),
            (None, true) => Flow::End,
            (None, false) => Flow::Next,
        }
    }
}

/// Instructions that a wave enters only at the first, and leaves only after the last.
#[derive(Clone, Debug)]
pub struct BasicBlock {
    /// The address of the first instruction.
    pub address: u64,
    /// Each instruction with its address. The list is empty if the block's first bytes cannot be
    /// decoded.
    pub instructions: Vec<(u64, Instruction)>,
    /// How a wave leaves the block, unless the last instruction branches.
    pub exit: Exit,
}

/// How a wave goes on from the end of a basic block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The wave never continues past the last instruction.
    Never,
    /// The wave falls through into the block at this address.
    FallsInto(u64),
    /// The wave may come back to this address by a jump.
    ResumesAt(u64),
    /// The next bytes are not a valid instruction.
    Invalid(DecodeError),
    /// The next address is outside the code, or is not a multiple of four.
    NoCode,
}

/// Machine code at an address, with the target and the wave size that it was compiled for.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Text<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    pub target: &'static Target,
    pub wave_size: WaveSize,
}

impl Text<'_> {
    /// The blocks that a wave can reach from `entry` without following an indirect jump, in the
    /// order of their addresses. They include the code after a call, unless `is_known` is true of
    /// that code's address.
    pub fn blocks(&self, entry: u64, is_known: impl Fn(u64) -> bool) -> Vec<BasicBlock> {
        let (mut found, leaders) = self.explore(entry, is_known);
        let block = |&address: &u64| {
            let (mut instructions, mut at) = (Vec::new(), address);
            let exit = loop {
                // Only a block's first instruction can be reached in two ways, so no other block
                // has removed this one.
                let instruction = match found.remove(&at).unwrap_or(Err(Exit::NoCode)) {
                    Ok(instruction) => instruction,
                    Err(exit) => break exit,
                };
                let (flow, next) = (instruction.flow(at), at.wrapping_add(instruction.size.into()));
                instructions.push((at, instruction));
                match flow {
                    Flow::Branch(_) | Flow::End => break Exit::Never,
                    Flow::Resume => break Exit::ResumesAt(next),
                    _ if leaders.contains(&next) => break Exit::FallsInto(next),
                    _ => at = next,
                }
            };
            BasicBlock { address, instructions, exit }
        };
        leaders.iter().map(block).collect()
    }

    /// Every instruction that can be reached, and the addresses at which blocks begin.
    fn explore(
        &self,
        entry: u64,
        is_known: impl Fn(u64) -> bool,
    ) -> (BTreeMap<u64, Result<Instruction, Exit>>, BTreeSet<u64>) {
        let (mut found, mut leaders) = (BTreeMap::new(), BTreeSet::new());
        let mut pending = vec![(entry, true)];
        while let Some((address, is_leader)) = pending.pop() {
            // Two overlapping instructions can fall through to the same address, which then begins
            // a block.
            let is_new = !found.contains_key(&address);
            let decoded = found.entry(address).or_insert_with(|| self.instruction(address));
            if is_leader || !is_new || decoded.is_err() {
                leaders.insert(address);
            }
            let (Ok(instruction), true) = (decoded, is_new) else { continue };
            let next = address.wrapping_add(instruction.size.into());
            match instruction.flow(address) {
                Flow::Next => pending.push((next, false)),
                Flow::Branch(target) => pending.push((target, true)),
                Flow::ConditionalBranch(target) => pending.extend([(target, true), (next, true)]),
                Flow::Resume if !is_known(next) => pending.push((next, true)),
                Flow::Resume | Flow::End => {}
            }
        }
        (found, leaders)
    }

    fn instruction(&self, address: u64) -> Result<Instruction, Exit> {
        match self.bytes.get(address.wrapping_sub(self.address) as usize..) {
            Some(bytes @ [_, ..]) if address.is_multiple_of(4) => {
                decode_for(bytes, self.target, self.wave_size).map_err(Exit::Invalid)
            }
            _ => Err(Exit::NoCode),
        }
    }
}
