//! Blocks of operations, with the instructions that they came from.

use offlane_arch::{Flow, Instruction};

use super::operation::Operation;

/// All the code that a wave can reach from one address without following a jump.
///
/// It is lowered for one mode and one size of wave. It displays as a listing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function {
    /// The blocks, in the order of their addresses. Every branch leads to the start of a block.
    pub blocks: Vec<Block>,
}

/// A basic block: a sequence of operations that a wave enters only at the first.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Block {
    /// The address of the block's first instruction.
    pub address: u64,
    /// The instructions, each with its address.
    pub instructions: Vec<(u64, Instruction)>,
    /// The statements, in the order of their instructions. An instruction may have any number of
    /// them.
    pub statements: Vec<Statement>,
    /// The address of the block that a wave falls through to, or `None` if no wave falls off the
    /// end of this block.
    pub successor: Option<u64>,
}

/// An operation, with the address of the instruction that it came from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Statement {
    /// The address of its instruction.
    pub address: u64,
    /// What it does.
    pub operation: Operation,
}

impl Function {
    /// The index of the last block that begins at or before `address`.
    pub fn block_at(&self, address: u64) -> Option<usize> {
        self.blocks.partition_point(|block| block.address <= address).checked_sub(1)
    }

    /// The instruction at `address`.
    pub fn instruction_at(&self, address: u64) -> Option<&Instruction> {
        let all = &self.blocks[self.block_at(address)?].instructions;
        Some(&all[all.binary_search_by_key(&address, |it| it.0).ok()?].1)
    }

    /// The indices of the blocks that the one with this `index` falls into or branches to.
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let block = &self.blocks[index];
        let branch =
            block.instructions.last().and_then(|(address, last)| match last.flow(*address) {
                Flow::Branch(target) | Flow::ConditionalBranch(target) => Some(target),
                _ => None,
            });
        block.successor.into_iter().chain(branch).filter_map(|address| self.block_at(address))
    }
}

impl Block {
    /// The statements of its instruction at `address`.
    pub fn statements_at(&self, address: u64) -> &[Statement] {
        let distance = |address: u64| address.wrapping_sub(self.address);
        let first = self.statements.partition_point(|it| distance(it.address) < distance(address));
        let rest = &self.statements[first..];
        &rest[..rest.iter().take_while(|it| it.address == address).count()]
    }
}
