//! The register allocator, which assigns the host's vector registers to a graph's nodes in one
//! pass.
//!
//! When no register is free, the value whose next use is furthest away is spilled.

use iced_x86::{Code, MemoryOperand, Register};

use super::abi::{self, LANE, WORKSPACE};
use super::assembler::{Assembler, WIDEST, at, indexed, x86};
use super::graph::{Graph, Id, Kind, Leaf};
use super::x86::*;
use crate::ir::Reg;

pub(super) struct Allocator<'a> {
    graph: &'a Graph,
    /// For each node, the nodes that have yet to use it, with the next use last.
    uses: Vec<Vec<Id>>,
    /// The node in each register.
    holders: Vec<Option<Id>>,
    /// Where each node has been spilled.
    spills: Vec<Option<i32>>,
    free_spills: Vec<i32>,
    next_spill: i32,
    /// A bit for each register that the present node needs.
    pinned: u32,
}

impl<'a> Allocator<'a> {
    /// The number of registers that are available for allocation.
    pub(super) fn registers(asm: &Assembler) -> usize {
        2 * asm.lanes() as usize - usize::from(abi::FIRST_ALLOCATED)
    }

    /// Creates the allocator. Also returns the nodes that are not dead code, in their order.
    pub(super) fn new(graph: &'a Graph, asm: &Assembler) -> (Self, Vec<Id>) {
        let (mut uses, mut needed) = (vec![Vec::new(); graph.nodes.len()], Vec::new());
        for (index, node) in graph.nodes.iter().enumerate().rev() {
            let id = Id(index as u16);
            if node.kind.has_effects() || !uses[index].is_empty() {
                node.arguments.iter().flatten().for_each(|it| uses[usize::from(it.0)].push(id));
                needed.push(id);
            }
        }
        needed.reverse();
        let allocator = Self {
            graph,
            uses,
            holders: vec![None; 2 * asm.lanes() as usize],
            spills: vec![None; graph.nodes.len()],
            free_spills: Vec::new(),
            next_spill: abi::SPILLS.start,
            pinned: 0,
        };
        (allocator, needed)
    }

    /// Begins the node `id`, and returns the registers of its arguments.
    pub(super) fn begin(&mut self, asm: &mut Assembler, id: Id) -> Vec<u8> {
        let arguments = self.graph.nodes[usize::from(id.0)].arguments.into_iter().flatten();
        for register in 0..self.holders.len() {
            if let Some(done) =
                self.holders[register].take_if(|it| self.uses[usize::from(it.0)].is_empty())
            {
                self.free_spills.extend(self.spills[usize::from(done.0)].take());
            }
        }
        let held = arguments.clone().filter_map(|it| self.register_of(it));
        self.pinned = held.fold(0, |all, register| all | 1 << register);
        let registers = arguments.clone().map(|it| self.fetch(asm, it)).collect();
        arguments.for_each(|it| _ = self.uses[usize::from(it.0)].pop());
        registers
    }

    /// Allocates a register for the result of node `id`. It prefers the first register in
    /// `reusable` whose value is not needed again.
    pub(super) fn result(&mut self, asm: &mut Assembler, id: Id, reusable: &[u8]) -> u8 {
        let is_done = |register: &&u8| {
            self.holders[usize::from(**register)]
                .is_some_and(|it| self.uses[usize::from(it.0)].is_empty())
        };
        let register = reusable.iter().find(is_done).copied().unwrap_or_else(|| self.free(asm));
        if let Some(done) = self.holders[usize::from(register)].replace(id) {
            self.free_spills.extend(self.spills[usize::from(done.0)].take());
        }
        self.pinned |= 1 << register;
        register
    }

    fn register_of(&self, id: Id) -> Option<u8> {
        self.holders.iter().position(|&it| it == Some(id)).map(|it| it as u8)
    }

    fn fetch(&mut self, asm: &mut Assembler, id: Id) -> u8 {
        self.register_of(id).unwrap_or_else(|| {
            let register = self.result(asm, id, &[]);
            let (opcode, source) = match (self.graph.kind(id), self.spills[usize::from(id.0)]) {
                (Kind::Leaf(leaf), _) => self.source_of(asm, leaf),
                (_, spill) => (LOAD, at(WORKSPACE, spill.expect("a value that has been computed"))),
            };
            x86!(asm, opcode, asm.row(register), source);
            register
        })
    }

    fn source_of(&self, asm: &mut Assembler, leaf: Leaf) -> (Opcode, MemoryOperand) {
        match leaf {
            Leaf::Constant(word) => (PBROADCASTD, asm.constant(&[word])),
            Leaf::Pattern(index) => (LOAD, asm.constant(&self.graph.patterns[usize::from(index)])),
            Leaf::Register(reg) if reg.is_vector() => (LOAD, row_of(asm, reg)),
            Leaf::Register(reg) => (PBROADCASTD, abi::scalar(reg.scalar_index())),
            Leaf::Variable(offset) => (PBROADCASTD, at(WORKSPACE, offset)),
        }
    }

    fn free(&mut self, asm: &mut Assembler) -> u8 {
        // Prefer to evict a leaf, since it can be reloaded without having been stored.
        let remoteness = |&register: &u8| match self.holders[usize::from(register)] {
            None => u32::MAX,
            Some(id) => {
                let next = self.uses[usize::from(id.0)].last().map_or(0, |it| u32::from(it.0));
                next + if let Kind::Leaf(_) = self.graph.kind(id) { 16 } else { 0 }
            }
        };
        let candidates = (abi::FIRST_ALLOCATED..self.holders.len() as u8).rev();
        let register = (candidates.filter(|it| self.pinned >> it & 1 == 0).max_by_key(remoteness))
            .expect("a node needs fewer registers than there are");
        if let Some(id) = self.holders[usize::from(register)].take()
            && !matches!(self.graph.kind(id), Kind::Leaf(_))
            && self.spills[usize::from(id.0)].is_none()
        {
            let spill = self.free_spills.pop().unwrap_or_else(|| {
                self.next_spill += 4 * WIDEST as i32;
                assert!(self.next_spill <= abi::SPILLS.end, "a row loop is shorter than that");
                self.next_spill - 4 * WIDEST as i32
            });
            x86!(asm, STORE, at(WORKSPACE, spill), asm.row(register));
            self.spills[usize::from(id.0)] = Some(spill);
        }
        register
    }
}

/// The address of the current row of a vector register. It overwrites RAX.
pub(super) fn row_of(asm: &mut Assembler, reg: Reg) -> MemoryOperand {
    x86!(asm, Code::Mov_r64_rm64, Register::RAX, abi::vector_pointer(reg));
    indexed(Register::RAX, LANE, 4, 0)
}
