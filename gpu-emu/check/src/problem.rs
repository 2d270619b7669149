//! What the checker finds.

use std::mem::discriminant;

use offlane_arch::{Counter, Register};
use offlane_isa::WaveView;

use crate::access::AccessKind;
use crate::program::Rival;

/// One kind of problem at one instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// What happened the first time.
    pub kind: ProblemKind,
    /// Where that was.
    pub location: Location,
    /// How often a wave has met it.
    pub count: u64,
}

/// Where a wave stood.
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

/// An address is an offset into LDS where `is_lds` says so.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants say what each field is")]
pub enum ProblemKind {
    /// An access that goes beyond `end`, where its allocation or the group segment ends.
    Overrun { access: AccessKind, address: u64, size: u32, end: u64, is_lds: bool },
    /// Data that nothing had written has mattered.
    Uninitialised { misuse: Misuse, origin: Origin },
    /// This shuffle has read a lane that was idle, and its result has mattered where it was `used`.
    IdleLane { idle_lane: u32, misuse: Misuse, used: Location },
    /// Nothing orders `access` after another wave's `earlier` one, and both reach `address`. With `is_stack`,
    /// that lies in the private memory of one of the group's waves.
    Race {
        access: AccessKind,
        address: u64,
        is_lds: bool,
        is_stack: bool,
        earlier: AccessKind,
        other: Location,
    },
    /// This lane and the one of `load` store different values at `address`, which they have computed
    /// from what they read there.
    LostUpdate { address: u64, is_lds: bool, is_stack: bool, load: Location },
    /// The `earlier` instruction, of the same group, may not have completed. Its wave should have waited
    /// for `counter` to fall to `count`. The texts of this and the earlier one are in `instructions`.
    MissingWait {
        hazard: Hazard,
        earlier: Location,
        counter: Counter,
        count: u8,
        instructions: [Option<String>; 2],
    },
    /// An access may race with an earlier one, which was forgotten to bound the checker's memory. That is
    /// no mistake of the kernel's. An [unbounded](crate::Checker::unbounded) checker would have known.
    /// The instructions of the forgotten accesses lie from the first address of `earlier` to the second.
    Undecided { earlier: [u64; 2] },
    /// Nothing orders `access` with what other work of the program does to the same bytes.
    Unordered { access: AccessKind, rival: Rival },
    /// This instruction takes only the lower half of a vote, in which so many `lanes` of the upper half voted.
    NarrowVote { lanes: u32 },
    /// A barrier that some `lanes` of this wave have skipped, or that some `waves` never reached.
    SkippedBarrier { lanes: u32, waves: u32 },
    /// The waves of this group repeat themselves, and so has every other kernel, for too long. The
    /// group ends with a fault.
    Stuck { waves: Vec<Location> },
}

/// What is done too early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hazard {
    /// The register is read.
    Read(Register),
    /// It is written, and the earlier result may land on top of that.
    Overwrite(Register),
    /// A function returns, and its caller takes the register to be ready.
    Return(Register),
    /// LDS is read at this offset.
    Lds(u32),
}

/// How undefined data can matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Misuse {
    /// It decides a branch, or which lanes run.
    Branch,
    /// It decides an address.
    Address,
    /// A value that is stored has been computed from it.
    Value,
}

/// The load that brought undefined data into a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The address of the instruction.
    pub pc: u64,
    /// The first undefined byte that it read.
    pub address: u64,
    /// Whether `address` is an offset into LDS.
    pub is_lds: bool,
    /// For a shuffle, the first idle lane that it read. Its `address` stands for its callers.
    pub(crate) idle_lane: Option<u32>,
}

/// The problems of a group since they were last taken.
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
