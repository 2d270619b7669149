//! The problems that the checker reports, and the list in which a group collects them.

use std::mem::discriminant;

use offlane_arch::{Counter, Register};
use offlane_isa::WaveView;

use crate::access::AccessKind;
use crate::program::RacingAccess;

/// One kind of problem at one instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// What happened at the first occurrence.
    pub kind: ProblemKind,
    /// Where the first occurrence was.
    pub location: Location,
    /// How often the problem occurred.
    pub count: u64,
}

/// A wave, and its place in the code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The address of the instruction.
    pub pc: u64,
    /// The calls that led there, outermost first. They are not kept for the earlier side of a race.
    pub callers: Vec<u64>,
    /// The work-group's id in each dimension.
    pub group: [u32; 3],
    /// The wave's number within its group.
    pub wave: u32,
    /// The lane, if it is known and one is at fault.
    pub lane: Option<u32>,
}

impl Location {
    #[inline]
    pub(crate) fn of(wave: &WaveView<'_>, group: [u32; 3], lane: Option<u32>) -> Self {
        let callers = if wave.callers().is_empty() { Vec::new() } else { wave.callers().to_vec() };
        Self { pc: wave.pc(), callers, group, wave: wave.number(), lane }
    }
}

/// What is wrong. An `address` is an offset into LDS if `is_lds` is set.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants say what each field is")]
pub enum ProblemKind {
    /// An access that goes beyond `end`, where its allocation or the group segment ends.
    Overrun { access: AccessKind, address: u64, size: u32, end: u64, is_lds: bool },
    /// Data that nothing had written was used.
    Uninitialised { misuse: Misuse, origin: Origin },
    /// This shuffle read `idle_lane`, which was inactive, and its result was used at `used`.
    IdleLane { idle_lane: u32, misuse: Misuse, used: Location },
    /// Nothing orders `access` after another wave's `earlier` access at `other`, and both touch
    /// `address`. With `is_stack`, the address lies in the private memory of one of the group's
    /// waves.
    Race {
        access: AccessKind,
        address: u64,
        is_lds: bool,
        is_stack: bool,
        earlier: AccessKind,
        other: Location,
    },
    /// This lane and the lane of `load` store different values at `address`, and both computed
    /// their value from what they read there.
    LostUpdate { address: u64, is_lds: bool, is_stack: bool, load: Location },
    /// The `earlier` instruction, of the same group, may not have completed. Its wave should have
    /// waited for `counter` to fall to `count`. `instructions` has the text of this instruction,
    /// and then that of the earlier one.
    MissingWait {
        hazard: Hazard,
        earlier: Location,
        counter: Counter,
        count: u8,
        instructions: [Option<String>; 2],
    },
    /// An access may race with an earlier one, which was forgotten to bound the checker's memory.
    /// This does not mean that the kernel is wrong, and an [unbounded](crate::Checker::unbounded)
    /// checker would have decided it. `earlier` has the lowest and the highest address of the
    /// instructions that made the forgotten accesses.
    Undecided { earlier: [u64; 2] },
    /// Nothing orders `access` with the `racing` access of another launch or copy to the same bytes.
    Unordered { access: AccessKind, racing: RacingAccess },
    /// This instruction uses only the lower half of a vote, although this many `lanes` of the upper
    /// half voted.
    NarrowVote { lanes: u32 },
    /// A barrier that some `lanes` of this wave have skipped, or that some `waves` never reached.
    SkippedBarrier { lanes: u32, waves: u32 },
    /// The waves of this group keep repeating the same states, and nothing else in the process has
    /// made progress for a long time. The group ends with a fault.
    Stuck { waves: Vec<Location> },
}

/// What an instruction does before the wait that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hazard {
    /// The register is read.
    Read(Register),
    /// The register is written, and the pending result may then overwrite it.
    Overwrite(Register),
    /// A function returns, and its caller assumes that the register is ready.
    Return(Register),
    /// LDS is read at this offset.
    Lds(u32),
}

/// The uses of undefined data that are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Misuse {
    /// The data decides a branch, or which lanes run.
    Branch,
    /// The data decides an address.
    Address,
    /// A value that was computed from the data is stored.
    Value,
}

/// The load or the shuffle that brought undefined data into a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The address of the instruction.
    pub pc: u64,
    /// The address of the first undefined byte that the load read.
    pub address: u64,
    /// Whether `address` is an offset into LDS.
    pub is_lds: bool,
    /// For a shuffle, the first idle lane that it read. `address` then holds a hash of its callers.
    pub(crate) idle_lane: Option<u32>,
}

/// The problems that a group has found and not yet reported. A repeat only increases a count.
#[derive(Default)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    pub(crate) fn add(&mut self, kind: ProblemKind, location: Location) {
        let is_repeat = |old: &&mut Problem| {
            (old.location.pc, &old.location.callers) == (location.pc, &location.callers)
                && discriminant(&old.kind) == discriminant(&kind)
                && (!matches!(kind, ProblemKind::Undecided { .. }) || old.kind == kind)
        };
        match self.0.iter_mut().find(is_repeat) {
            Some(old) => old.count += 1,
            None => self.0.push(Problem { kind, location, count: 1 }),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&mut self) -> Vec<Problem> {
        std::mem::take(&mut self.0)
    }
}
