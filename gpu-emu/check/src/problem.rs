//! What the checker finds.

use std::mem::discriminant;

use offlane_isa::{AccessKind, Misuse, Origin};

/// One kind of problem at one instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Problem {
    /// What happened the first time.
    pub kind: ProblemKind,
    /// Where that was.
    pub place: Place,
    /// How often a wave has met it.
    pub count: u64,
}

/// Where a wave stood.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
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

/// An address is an offset into LDS where `is_lds` says so.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants say what each field is")]
pub enum ProblemKind {
    /// An access that goes beyond `end`, where its allocation or the group segment ends.
    Overrun { access: AccessKind, address: u64, size: u32, end: u64, is_lds: bool },
    /// Data that nothing had written has mattered.
    Uninitialised { misuse: Misuse, origin: Origin },
    /// Nothing orders `access` after another wave's `earlier` one, and both reach `address`.
    Race { access: AccessKind, address: u64, is_lds: bool, earlier: AccessKind, other: Place },
    /// A barrier that some `lanes` of this wave have skipped, or that some `waves` never reached.
    SkippedBarrier { lanes: u32, waves: u32 },
    /// The waves of this group repeat themselves, and so has every other kernel, for too long. The
    /// dispatch should be ended.
    Stuck { waves: Vec<Place> },
}

/// The problems of a group since they were last taken.
#[derive(Default)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    pub(crate) fn add(&mut self, kind: ProblemKind, place: Place) {
        let is_repeat = |old: &&mut Problem| {
            (old.place.pc, &old.place.callers) == (place.pc, &place.callers)
                && discriminant(&old.kind) == discriminant(&kind)
        };
        match self.0.iter_mut().find(is_repeat) {
            Some(old) => old.count += 1,
            None => self.0.push(Problem { kind, place, count: 1 }),
        }
    }

    pub(crate) fn take(&mut self) -> Vec<Problem> {
        std::mem::take(&mut self.0)
    }
}
