//! The writes of a wave that may not have happened yet, and the rules by which waits complete them.
//!
//! A counter falls in the order of issue for vector memory and for LDS. So a wait for `n` completes a
//! write that `n` such instructions have followed. Scalar memory returns in any order, and before RDNA
//! so do flat accesses. Only a wait for zero completes those.

use offlane_arch::{
    ControlOp, Counter, Effects, Family, Format, Instruction, MemoryOp, Op, Properties, Register,
};

/// All counters together hold fewer. This bounds a wave that never waits for what returns in any order.
const MOST_WRITES: usize = 512;

/// Where the lanes of a flat access go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    Unknown,
    Known { to_lds: bool, to_others: bool },
}

/// What an instruction writes when it completes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Target {
    Registers { first: Register, words: u8, bits: u32 },
    Lds,
}

/// One write, as one counter sees it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Write {
    pub(super) target: Target,
    pub(super) counter: Counter,
    /// How many later instructions must complete after it. `None` if it can return in any order.
    pub(super) followers: Option<u8>,
}

/// Each write has a `T`, which says whatever else is known of it.
#[derive(Clone, Default)]
pub(super) struct Scoreboard<T>(pub(super) Vec<(Write, T)>);

impl<T> Scoreboard<T> {
    /// Takes the effect of `instruction`, whose own use of registers has been judged.
    pub(super) fn step(&mut self, instruction: &Instruction, route: Route, detail: impl Fn() -> T) {
        let counters = instruction.counters();
        if !counters.is_empty() {
            self.issue(instruction, counters, route, detail);
        } else if instruction.opcode.is(Properties::WAITS) {
            self.wait(instruction);
        } else if leaves_function(instruction) {
            // The code there has other hooks, so its waits may go unseen.
            self.0.clear();
        }
    }

    fn wait(&mut self, instruction: &Instruction) {
        // A count that comes from a register may be zero.
        let (waits, is_unknown) = (instruction.waits(), instruction.src[0].register().is_some());
        self.0.retain(|(write, _)| {
            !is_unknown && waits.until(write.counter).is_none_or(|it| it > write.needed_count())
        });
    }

    fn issue(
        &mut self,
        instruction: &Instruction,
        counters: &[Counter],
        route: Route,
        detail: impl Fn() -> T,
    ) {
        let (family, format) = (instruction.target.family, instruction.opcode.format);
        let is_early_flat = format == Format::Flat && family == Family::Gfx9;
        let is_unordered = format.is_scalar() || instruction.memory_fields().gds;
        for &counter in counters {
            let is_used = match route {
                Route::Known { to_lds, .. } if counter == Counter::Lgkm => to_lds,
                Route::Known { to_others, .. } => to_others,
                Route::Unknown => true,
            };
            if !is_unordered && (!is_early_flat || is_used && route != Route::Unknown) {
                self.follow(counter, family);
            }
            let followers = (!is_unordered && !is_early_flat).then_some(0);
            let (dst, bits) = (instruction.dst, instruction.bits_written());
            let registers =
                dst.register().map(|first| Target::Registers { first, words: dst.words, bits });
            let targets = registers.into_iter().chain(lds_target(instruction, counter));
            for target in targets.filter(|_| is_used) {
                self.0.push((Write { target, counter, followers }, detail()));
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_WRITES));
    }

    /// A counter cannot overflow, so an instruction is issued only when there is room for it.
    fn follow(&mut self, counter: Counter, family: Family) {
        let most = counter.most(family);
        self.0.retain_mut(|(write, _)| match &mut write.followers {
            Some(followers) if write.counter == counter => {
                *followers += 1;
                *followers < most
            }
            _ => true,
        });
    }
}

impl Write {
    /// The greatest count that a wait for it can have.
    pub(super) fn needed_count(&self) -> u8 {
        self.followers.unwrap_or(0)
    }

    /// The first of its registers that `instruction` reaches too early, and whether it reads that.
    pub(super) fn conflict(
        &self,
        instruction: &Instruction,
        effects: &Effects,
    ) -> Option<(Register, bool)> {
        let Target::Registers { first, words, bits } = self.target else { return None };
        let is_reached =
            effects.reads.overlaps(first, words) || effects.writes.overlaps(first, words);
        if !is_reached || effects.is_indirect {
            return None;
        }
        // A load on the same counter lands later, or else both are prefetches into a spare register.
        let may_write = effects.counters.contains(&self.counter);
        let mut registers = (first.index()..).take(words.into()).filter_map(Register::at);
        registers.find_map(|register| {
            let parts = instruction.parts(register);
            let reads = parts.read & bits != 0;
            (reads || parts.written & bits != 0 && !may_write).then_some((register, reads))
        })
    }

    /// Its first register, if that is one in which a function can return a value.
    pub(super) fn returned_register(&self) -> Option<Register> {
        match self.target {
            Target::Registers { first: first @ Register::Vgpr(..32), .. } => Some(first),
            _ => None,
        }
    }

    /// Whether it is a load from global memory into LDS, which even the wave's own reads can overtake.
    pub(super) fn is_direct_load(&self) -> bool {
        self.target == Target::Lds && self.counter == Counter::Vm
    }
}

fn lds_target(instruction: &Instruction, counter: Counter) -> Option<Target> {
    let (Op::Memory(op), fields) = (instruction.op(), instruction.memory_fields()) else {
        return None;
    };
    let writes = match op {
        MemoryOp::Load { .. } => fields.lds,
        MemoryOp::Store { .. } | MemoryOp::Atomic { .. } | MemoryOp::Pair { stores: true, .. } => {
            counter == Counter::Lgkm && may_reach_lds(instruction)
        }
        _ => false,
    };
    writes.then_some(Target::Lds)
}

pub(super) fn may_reach_lds(instruction: &Instruction) -> bool {
    matches!(instruction.opcode.format, Format::Ds | Format::Flat)
        && !instruction.memory_fields().gds
}

/// Whether the wave arrives at a barrier.
pub(super) fn is_barrier(instruction: &Instruction) -> bool {
    use ControlOp::{s_barrier, s_barrier_signal, s_barrier_signal_isfirst};
    matches!(instruction.op(), Op::Control(s_barrier | s_barrier_signal | s_barrier_signal_isfirst))
}

/// Whether the wave goes on by a jump or ends, as it does at a call and at a change of mode.
pub(super) fn leaves_function(instruction: &Instruction) -> bool {
    instruction.opcode.is(Properties::RESUMES)
        || instruction.opcode.is(Properties::ENDS) && instruction.branch_target(0).is_none()
}

/// Whether it jumps to where the compilers' calling convention keeps the return address.
pub(super) fn may_return(instruction: &Instruction) -> bool {
    instruction.op() == Op::Control(ControlOp::s_setpc_b64)
        && instruction.src[0].register() == Some(Register::Sgpr(30))
}
