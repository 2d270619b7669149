//! The hooks that the checker asks for, and what it learns of an instruction when that is translated.

use offlane_arch::{Counter, MemoryOp, Op};
use offlane_isa::ir::{Access, Action, Block, Operation, Space};
use offlane_isa::{Hooks, Site};

/// The instruction waits until the wave's stores to global memory are visible.
pub(crate) const DRAINS: u32 = 1;
/// It reads the time.
pub(crate) const READS_CLOCK: u32 = 2;
/// Its load expects other waves to write.
pub(crate) const POLLS: u32 = 4;

/// A loop of more operations than this does more than wait.
const LONGEST_LOOP: usize = 48;
/// A fence that is more instructions away than this is not there for the load before it.
const NEAREST_FENCE: usize = 16;

pub(crate) fn select(site: &Site<'_>) -> Hooks {
    let drains = Hooks::INSTRUCTION.tagged(DRAINS);
    let stores = Counter::of_stores(site.instruction.target.family);
    let waits =
        if site.instruction.waits().until(stores) == Some(0) { drains } else { Hooks::NONE };
    site.operations().fold(waits | Hooks::OPERATIONS, |hooks, operation| {
        hooks
            | match operation {
                Operation::Fence | Operation::GroupFence => drains,
                Operation::Clock { .. } => Hooks::INSTRUCTION.tagged(READS_CLOCK),
                Operation::Access(load) if load.action == Action::Load => Hooks::ACCESSES.tagged(
                    if load.is_coherent || is_polled(site, load) || is_fenced(site, load) {
                        POLLS
                    } else {
                        0
                    },
                ),
                Operation::Access(_) => Hooks::CHANGES,
                _ => Hooks::NONE,
            }
    })
}

/// Whether a loop repeats the load. In `v = flag; while (!v) v = flag;` that loop comes after the first one.
fn is_polled(site: &Site<'_>, load: &Access) -> bool {
    let blocks = &site.function.blocks;
    let place = |it: &Access| (it.action, it.space, it.addr, it.base, it.soffset, it.offset);
    let later = (site.block..blocks.len())
        .flat_map(|block| blocks[block].statements.iter().map(move |it| (block, it)))
        .skip_while(|(_, it)| it.address != site.address);
    later.take(LONGEST_LOOP).take_while(|(_, it)| keeps(load, &it.operation)).any(|(block, it)| {
        matches!(&it.operation, Operation::Access(again) if place(again) == place(load))
            && is_repeated(blocks, block, load)
    })
}

/// Whether `load` would give the same again after `operation`, but for other waves.
fn keeps(load: &Access, operation: &Operation) -> bool {
    let address = || [load.addr, load.base, load.soffset].into_iter().flat_map(|it| it.regs());
    let mut written = operation.results().into_iter().flat_map(|it| it.regs());
    !matches!(operation, Operation::Access(Access { action: Action::Store, .. }))
        && !written.any(|reg| address().any(|part| part == reg))
}

/// Within a work-group, an atomic or volatile load is an ordinary instruction. But a compiler would have
/// hoisted an ordinary load out of a loop that stores nothing and keeps its address.
fn is_repeated(blocks: &[Block], block: usize, load: &Access) -> bool {
    let is_loop_end = |last: usize| {
        let Some(&Operation::Branch { target, .. }) =
            blocks[last].statements.last().map(|it| &it.operation)
        else {
            return false;
        };
        let first = blocks.partition_point(|block| block.address < target);
        let mut body = blocks[first.min(block)..=last].iter().flat_map(|block| &block.statements);
        first <= block
            && body.clone().nth(LONGEST_LOOP).is_none()
            && body.all(|statement| keeps(load, &statement.operation))
    };
    // This keeps the search short, however long the function is.
    let mut length = 0;
    let is_near = |&index: &usize| {
        length += blocks[index].statements.len().max(1);
        length <= LONGEST_LOOP
    };
    !load.space.is_scalar() && (block..blocks.len()).take_while(is_near).any(is_loop_end)
}

/// A plain load with a fence after it is how older code acquires, as in `while (!*flag) __threadfence();`.
fn is_fenced(site: &Site<'_>, load: &Access) -> bool {
    let blocks = &site.function.blocks[site.block..];
    let own = blocks[0].instructions.partition_point(|it| it.0 <= site.address);
    let others = blocks[1..].iter().flat_map(|block| &block.instructions);
    let later = blocks[0].instructions[own..].iter().chain(others).take(NEAREST_FENCE);
    let next_access = later.map(|it| it.1.op()).find(|op| matches!(op, Op::Memory(_)));
    load.space != Space::Lds && next_access == Some(Op::Memory(MemoryOp::Fence))
}
