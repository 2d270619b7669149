//! The writes of a wave that may not have happened yet, and the rules by which waits complete them.
//!
//! Vector memory and LDS each complete their instructions in the order of issue. A write's
//! *followers* are the later instructions on the same counter, so a wait for `n` completes every
//! write that has at least `n` followers. Scalar memory completes in any order, and before RDNA so
//! do flat accesses. Only a wait for zero completes those.

use offlane_arch::{
    ControlOp, Counter, Effects, Family, Format, Instruction, MemoryOp, Op, Properties, Register,
};

/// More writes than all counters together can count. This limit bounds the scoreboard of a wave
/// that never waits for the accesses that complete in any order.
const MOST_WRITES: usize = 512;

/// Where the lanes of a flat access go.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    Unknown,
    Known { to_lds: bool, to_others: bool },
}

/// What an instruction writes when it completes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    Registers { first: Register, words: u8, bits: u32 },
    Lds,
}

/// One pending write on one counter.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Write {
    pub(super) destination: Destination,
    pub(super) counter: Counter,
    /// How many later instructions must complete after the write, or `None` if the write can
    /// complete in any order.
    pub(super) followers: Option<u8>,
}

/// A wave's pending writes, oldest first. Each has a `T` with whatever else is known of it.
#[derive(Clone, Default)]
pub(super) struct Scoreboard<T>(pub(super) Vec<(Write, T)>);

impl<T> Scoreboard<T> {
    /// Applies the effect of `instruction`. Check the instruction's own use of registers first.
    pub(super) fn step(&mut self, instruction: &Instruction, route: Route, detail: impl Fn() -> T) {
        let counters = instruction.counters();
        if !counters.is_empty() {
            self.issue(instruction, counters, route, detail);
        } else if instruction.opcode.is(Properties::WAITS) {
            self.wait(instruction);
        } else if leaves_function(instruction) {
            // The code at the jump's target has its own hooks, and may have none for its waits.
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
                self.add_follower(counter, family);
            }
            let followers = (!is_unordered && !is_early_flat).then_some(0);
            let (dst, bits) = (instruction.dst, instruction.bits_written());
            let registers = dst.register().map(|first| Destination::Registers {
                first,
                words: dst.words,
                bits,
            });
            let destinations = registers.into_iter().chain(lds_destination(instruction, counter));
            for destination in destinations.filter(|_| is_used) {
                self.0.push((Write { destination, counter, followers }, detail()));
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MOST_WRITES));
    }

    /// Gives each ordered write on `counter` another follower. Hardware stalls before a counter
    /// would overflow, so a write with as many followers as the counter's maximum has completed.
    fn add_follower(&mut self, counter: Counter, family: Family) {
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
    /// The greatest count for which a wait completes this write.
    pub(super) fn needed_count(&self) -> u8 {
        self.followers.unwrap_or(0)
    }

    /// The first of this write's registers that `instruction` uses too early, and whether it reads
    /// that register.
    pub(super) fn conflict(
        &self,
        instruction: &Instruction,
        effects: &Effects,
    ) -> Option<(Register, bool)> {
        let Destination::Registers { first, words, bits } = self.destination else { return None };
        let is_reached =
            effects.reads.overlaps(first, words) || effects.writes.overlaps(first, words);
        if !is_reached || effects.is_indirect {
            return None;
        }
        // Overwriting is allowed on the same counter: either the new load completes later, or both
        // loads are prefetches into a spare register.
        let may_write = effects.counters.contains(&self.counter);
        let mut registers = (first.index()..).take(words.into()).filter_map(Register::at);
        registers.find_map(|register| {
            let parts = instruction.parts(register);
            let reads = parts.read & bits != 0;
            (reads || parts.written & bits != 0 && !may_write).then_some((register, reads))
        })
    }

    /// The write's first register, if a function can return a value in that register.
    pub(super) fn returned_register(&self) -> Option<Register> {
        match self.destination {
            Destination::Registers { first: first @ Register::Vgpr(..32), .. } => Some(first),
            _ => None,
        }
    }

    /// Whether this is a load from global memory into LDS. Even the wave's own reads of LDS can
    /// overtake such a load.
    pub(super) fn is_direct_load(&self) -> bool {
        self.destination == Destination::Lds && self.counter == Counter::Vm
    }
}

fn lds_destination(instruction: &Instruction, counter: Counter) -> Option<Destination> {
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
    writes.then_some(Destination::Lds)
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

/// Whether the wave ends or continues by a jump, as it does at a call and at a change of mode.
pub(super) fn leaves_function(instruction: &Instruction) -> bool {
    instruction.opcode.is(Properties::RESUMES)
        || instruction.opcode.is(Properties::ENDS) && instruction.branch_target(0).is_none()
}

/// Whether `instruction` jumps through the registers in which the compilers' calling convention
/// keeps the return address.
pub(super) fn may_return(instruction: &Instruction) -> bool {
    instruction.op() == Op::Control(ControlOp::s_setpc_b64)
        && instruction.src[0].register() == Some(Register::Sgpr(30))
}
