//! Chooses the checker's hooks for each instruction, when that instruction is translated.
//!
//! What is learnt from the code alone goes into the hook's *tag*, a word that the hook can read
//! cheaply when a wave reaches it. The constants below are the bits of that tag.

use foldhash::HashSet;
use offlane_arch::{Counter, CrossLaneOp, MemoryOp, Op, Opcode, Register, ScalarOp};
use offlane_isa::ir::{Access, Action, Block, Function, Operation, Space};
use offlane_isa::{Hooks, Site};

use crate::votes::NarrowVote;
use crate::waits::Doubts;

/// The instruction waits until the wave's stores to global memory are visible.
pub(crate) const DRAINS: u32 = 1;
/// The instruction reads a clock.
pub(crate) const READS_CLOCK: u32 = 2;
/// The instruction is a load that expects other waves to write.
pub(crate) const POLLS: u32 = 4;
/// The instruction changes the scoreboard, in a function that may lack a wait. See
/// [`crate::waits`].
pub(crate) const SCORES: u32 = 8;
/// The instruction may use a register before the wave has waited for it, or is a barrier at which a
/// write to LDS may be pending.
pub(crate) const IS_DOUBTED: u32 = 16;
/// The instruction lies in a function that may read LDS before a write to it has been waited for.
pub(crate) const DOUBTS_LDS: u32 = 32;
/// The instruction is a shuffle. The languages leave its result undefined if it reads an idle lane.
pub(crate) const SHUFFLES: u32 = 64;
/// The previous instruction copied an address to GCC's stack pointer.
pub(crate) const HAS_NEW_STACK: u32 = 128;
/// The previous instruction increased GCC's stack pointer.
pub(crate) const HAS_NEW_FRAME: u32 = 256;
/// The previous instruction was a vote whose upper half is dropped.
pub(crate) const DROPS_VOTES: u32 = 512;
/// With `DROPS_VOTES`, the tag has the index of the upper half's register from this bit on.
pub(crate) const REGISTER: u32 = 16;

/// The halves of GCC's stack pointer. The stack grows upwards.
pub(crate) const STACK_POINTER: [Register; 2] = [Register::Sgpr(16), Register::Sgpr(17)];

/// A loop of more operations than this is not taken for a spin loop.
const LONGEST_LOOP: usize = 48;
/// A fence that lies more than this many instructions after a load is taken to be unrelated to it.
const FARTHEST_FENCE: usize = 16;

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

/// Like [`select`], for a kernel that has GCC's stacks.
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

/// The instruction's index in its block.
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

/// Whether a spin loop repeats the load. The loop may also come after the load, as in
/// `v = flag; while (!v) v = flag;`.
fn is_polled(site: &Site<'_>, load: &Access) -> bool {
    let blocks = &site.function.blocks;
    let place = |it: &Access| (it.action, it.space, it.addr, it.base, it.soffset, it.offset);
    let later = (site.block..blocks.len())
        .flat_map(|block| blocks[block].statements.iter().map(move |it| (block, it)))
        .skip_while(|(_, it)| it.address != site.address);
    later.take(LONGEST_LOOP).take_while(|(_, it)| preserves_load(load, &it.operation)).any(
        |(block, it)| {
            matches!(&it.operation, Operation::Access(again) if place(again) == place(load))
                && is_repeated(blocks, block, load)
        },
    )
}

/// Whether `load` would give the same value again after `operation`, unless another wave writes.
fn preserves_load(load: &Access, operation: &Operation) -> bool {
    let address = || [load.addr, load.base, load.soffset].into_iter().flat_map(|it| it.regs());
    let mut written = operation.results().into_iter().flat_map(|it| it.regs());
    !matches!(operation, Operation::Access(Access { action: Action::Store, .. }))
        && !written.any(|reg| address().any(|part| part == reg))
}

/// Whether `load`, in this `block`, lies in a short loop that stores nothing and keeps the load's
/// address. A compiler would have hoisted an ordinary load out of such a loop, so this one must be
/// atomic or volatile. At the scope of a work-group, the instruction itself does not show that.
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
            && body.all(|statement| preserves_load(load, &statement.operation))
    };
    // This keeps the search short, however long the function is.
    let mut length = 0;
    let is_near = |&index: &usize| {
        length += blocks[index].statements.len().max(1);
        length <= LONGEST_LOOP
    };
    !load.space.is_scalar() && (block..blocks.len()).take_while(is_near).any(is_loop_end)
}

/// Whether a fence follows the load. Older code acquires with a plain load and a fence, as in
/// `while (!*flag) __threadfence();`.
fn is_fenced(site: &Site<'_>, load: &Access) -> bool {
    let blocks = site.function.blocks.iter().enumerate().skip(site.block);
    let later = blocks.flat_map(|(block, it)| it.instructions.iter().map(move |it| (block, it)));
    let next_access = (later.skip_while(|(_, it)| it.0 <= site.address).take(FARTHEST_FENCE))
        .map(|(block, it)| (block, it.1.opcode))
        .find(|(_, it)| matches!(it.op, Op::Memory(_)));
    // Scalar fences do not count. GCC writes the scalar cache back at the end of every kernel, and
    // that may directly follow the kernel's first load.
    let is_fence = |it: &Opcode| it.op == Op::Memory(MemoryOp::Fence) && !it.format.is_scalar();
    load.space != Space::Lds
        && next_access
            .is_some_and(|(block, it)| is_fence(it) && leads_to(site.function, site.block, block))
}

/// Whether a wave can get from the block `from` to the block `to` with no access in between. Being
/// close in the code is not enough, because a compiler may place the fence that follows the taking
/// of a lock after an unrelated jump, far from the lock.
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
