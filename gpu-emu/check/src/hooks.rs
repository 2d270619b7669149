//! The hooks that the checker asks for, and what it learns of an instruction when that is translated.

use foldhash::HashSet;
use offlane_arch::{Counter, CrossLaneOp, MemoryOp, Op, Opcode, Register, ScalarOp};
use offlane_isa::ir::{Access, Action, Block, Function, Operation, Space};
use offlane_isa::{Hooks, Site};

use crate::votes::NarrowVote;
use crate::waits::Doubts;

/// The instruction waits until the wave's stores to global memory are visible.
pub(crate) const DRAINS: u32 = 1;
/// It reads the time.
pub(crate) const READS_CLOCK: u32 = 2;
/// Its load expects other waves to write.
pub(crate) const POLLS: u32 = 4;
/// It changes the scoreboard of a function that has doubts about its waits.
pub(crate) const SCORES: u32 = 8;
/// It may reach a register, or as a barrier pass LDS on, before the wave has waited for that.
pub(crate) const IS_DOUBTED: u32 = 16;
/// It lies in a function that may read LDS before a write has been waited for.
pub(crate) const DOUBTS_LDS: u32 = 32;
/// It is a shuffle, whose result from an idle lane the languages leave undefined.
pub(crate) const SHUFFLES: u32 = 64;
/// It follows a copy to GCC's stack pointer, or an increase of that.
pub(crate) const HAS_NEW_STACK: u32 = 128;
pub(crate) const HAS_NEW_FRAME: u32 = 256;
/// It follows a vote whose upper half is dropped. That register's index is in the bits from `REGISTER` on.
pub(crate) const DROPS_VOTES: u32 = 512;
pub(crate) const REGISTER: u32 = 16;

/// The halves of GCC's stack pointer. The stack grows upwards.
pub(crate) const STACK_POINTER: [Register; 2] = [Register::Sgpr(16), Register::Sgpr(17)];

/// A loop of more operations than this does more than wait.
const LONGEST_LOOP: usize = 48;
/// A fence that is more instructions away than this is not there for the load before it.
const NEAREST_FENCE: usize = 16;

pub(crate) fn select(site: &Site<'_>) -> Hooks {
    use CrossLaneOp::{ds_bpermute_b32, ds_swizzle_b32};
    let doubts = site.analysis(Doubts::of);
    let shuffles = matches!(site.instruction.op(), Op::CrossLane(ds_bpermute_b32 | ds_swizzle_b32));
    let vote = NarrowVote::before(site.function, site.block, index_of(site));
    for_accesses(site)
        | vote.map_or(Hooks::NONE, |it| {
            only_if(true, DROPS_VOTES | (it.upper.index() as u32) << REGISTER)
        })
        | only_if(shuffles, SHUFFLES)
        | only_if(doubts.needs(site.instruction), SCORES)
        | only_if(doubts.has(site.address), IS_DOUBTED)
        | Hooks::NONE.tagged(if doubts.has_lds { DOUBTS_LDS } else { 0 })
}

/// The same for a kernel that has GCC's stacks.
pub(crate) fn select_for_gcc(site: &Site<'_>) -> Hooks {
    let previous = site.function.blocks[site.block].instructions[..index_of(site)].last();
    let tag = match previous.map(|(_, it)| (it.op(), it.dst.register())) {
        Some((Op::Scalar(ScalarOp::s_mov_b64), Some(dst))) if dst == STACK_POINTER[0] => {
            HAS_NEW_STACK
        }
        Some((Op::Scalar(ScalarOp::s_addc_u32), Some(dst))) if dst == STACK_POINTER[1] => {
            HAS_NEW_FRAME
        }
        _ => 0,
    };
    select(site) | only_if(tag != 0, tag)
}

/// The instruction's place in its block.
fn index_of(site: &Site<'_>) -> usize {
    site.function.blocks[site.block].instructions.partition_point(|it| it.0 < site.address)
}

fn only_if(is_wanted: bool, tag: u32) -> Hooks {
    if is_wanted { Hooks::INSTRUCTION.tagged(tag) } else { Hooks::NONE }
}

fn for_accesses(site: &Site<'_>) -> Hooks {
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
    let blocks = site.function.blocks.iter().enumerate().skip(site.block);
    let later = blocks.flat_map(|(block, it)| it.instructions.iter().map(move |it| (block, it)));
    let next_access = (later.skip_while(|(_, it)| it.0 <= site.address).take(NEAREST_FENCE))
        .map(|(block, it)| (block, it.1.opcode))
        .find(|(_, it)| matches!(it.op, Op::Memory(_)));
    // GCC writes the scalar cache back at every end of a kernel, which may lie right behind its first load.
    let is_fence = |it: &Opcode| it.op == Op::Memory(MemoryOp::Fence) && !it.format.is_scalar();
    load.space != Space::Lds
        && next_access
            .is_some_and(|(block, it)| is_fence(it) && leads_to(site.function, site.block, block))
}

/// Whether a wave can get from the block `from` to the block `to` with no access in between. A compiler
/// may put the fence that follows the taking of a lock behind any jump, far from the lock.
fn leads_to(function: &Function, from: usize, to: usize) -> bool {
    let has_access = |block: usize| {
        function.blocks[block].instructions.iter().any(|it| matches!(it.1.op(), Op::Memory(_)))
    };
    let (mut open, mut seen) = (vec![from], HashSet::default());
    while let Some(block) = open.pop() {
        if block == to {
            return true;
        } else if seen.insert(block) && (block == from || !has_access(block)) {
            open.extend(function.successors(block));
        }
    }
    false
}
