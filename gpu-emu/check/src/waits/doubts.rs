//! Finds the *doubted* instructions of a function: those that may lack a wait on some path.
//!
//! Where paths meet, a write is pending if it is pending on any of them, and has the fewest
//! followers that it has on any. So every missing wait that a wave could meet is doubted, and a
//! function without doubts needs no hook.
//!
//! There is one exception. LLVM drops the wait of a barrier's fence if nothing is pending there on
//! the way into a loop, whatever later iterations leave pending. That works on hardware, since LDS
//! serves all waves in order. So a barrier is doubted for an ordinary write only if the write is
//! pending on a path that goes round no loop.

use std::collections::BTreeSet;

use offlane_arch::{Instruction, Properties};
use offlane_isa::ir::Function;

use super::scoreboard::{
    Destination, Route, Scoreboard, Write, is_barrier, leaves_function, may_reach_lds, may_return,
};

#[derive(Default)]
pub(crate) struct Doubts {
    /// The addresses of the instructions that may use a register too early, and of the barriers at
    /// which an ordinary write to LDS may be pending.
    addresses: BTreeSet<u64>,
    /// Whether LDS may be read before a write to it is complete.
    pub(crate) has_lds: bool,
}

impl Doubts {
    pub(crate) fn of(function: &Function) -> Self {
        let (mut doubts, order) = (Self::default(), reverse_postorder(function));
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &block)| ranks[block] = rank);
        let mut entries = vec![Scoreboard::default(); order.len()];
        // In the first pass, a block sees only the writes that reach it without going round a loop.
        let mut stale = BTreeSet::from_iter((0..order.len()).map(|rank| (0, rank)));
        while let Some((pass, rank)) = stale.pop_first() {
            let mut pending = entries[rank].clone();
            for (address, instruction) in &function.blocks[order[rank]].instructions {
                if !pending.0.is_empty() {
                    doubts.check(&pending, *address, instruction, pass == 0);
                }
                pending.step(instruction, Route::Unknown, || ());
            }
            for next in function.successors(order[rank]).map(|block| ranks[block]) {
                if join(&mut entries[next], &pending) {
                    stale.insert((pass + usize::from(next <= rank), next));
                }
            }
        }
        doubts
    }

    fn check(
        &mut self,
        pending: &Scoreboard<()>,
        address: u64,
        instruction: &Instruction,
        is_first_pass: bool,
    ) {
        let writes = || pending.0.iter().map(|it| &it.0);
        let is_doubted = if is_barrier(instruction) {
            let is_ordinary =
                |it: &Write| it.destination == Destination::Lds && !it.is_direct_load();
            let is_doubted = is_first_pass && writes().any(is_ordinary);
            self.has_lds |= is_doubted || writes().any(Write::is_direct_load);
            is_doubted
        } else {
            self.has_lds |= may_reach_lds(instruction) && writes().any(Write::is_direct_load);
            let effects = instruction.effects();
            writes().any(|it| it.conflict(instruction, &effects).is_some())
                || may_return(instruction) && writes().any(|it| it.returned_register().is_some())
        };
        self.addresses.extend(is_doubted.then_some(address));
    }

    /// Whether the instruction at `address` is doubted.
    pub(crate) fn has(&self, address: u64) -> bool {
        self.addresses.contains(&address)
    }

    /// Whether the function needs a scoreboard at run time, and `instruction` must update it.
    pub(crate) fn needs(&self, instruction: &Instruction) -> bool {
        (self.has_lds || !self.addresses.is_empty())
            && (!instruction.counters().is_empty()
                || instruction.opcode.is(Properties::WAITS)
                || leaves_function(instruction)
                || self.has_lds && is_barrier(instruction))
    }
}

/// The indices of all blocks, ordered so that only a loop leads back to an earlier block.
fn reverse_postorder(function: &Function) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; function.blocks.len()]);
    let mut open = Vec::from_iter((0..function.blocks.len()).rev().map(|block| (block, false)));
    while let Some((block, is_done)) = open.pop() {
        if is_done {
            order.push(block);
        } else if !std::mem::replace(&mut is_seen[block], true) {
            open.push((block, true));
            open.extend(function.successors(block).map(|next| (next, false)));
        }
    }
    order.reverse();
    order
}

/// Adds the writes that are pending on another path, and returns whether that changed anything.
fn join(all: &mut Scoreboard<()>, more: &Scoreboard<()>) -> bool {
    let mut has_changed = false;
    for &(new, ()) in &more.0 {
        let mut writes = all.0.iter_mut().map(|it| &mut it.0);
        match writes.find(|old| (old.destination, old.counter) == (new.destination, new.counter)) {
            Some(old) if old.followers <= new.followers => continue,
            Some(old) => *old = new,
            None => all.0.push((new, ())),
        }
        has_changed = true;
    }
    has_changed
}
