//! Liveness analysis. A result need not be stored if its register is overwritten, or the wave ends,
//! before anything reads it.
//!
//! With instruments, every register counts as live at the end of each segment, so that an observer
//! always sees correct values.

use std::ops::{BitOr, BitOrAssign, Range};

use foldhash::HashMap;
use offlane_arch::Register;

use crate::ir::{Condition, Operation, Reg, Value};
use crate::step::{Detail, Step};

pub(super) const EXEC: Value = Value::of(Register::ExecLo, 2);
pub(super) const SCC: Value = Value::of(Register::Scc, 1);
const MODE: Value = Value::of(Register::Mode, 1);

/// An operation with its steps.
#[derive(Clone)]
pub(crate) struct Selected {
    /// If this is `None`, nothing is known about what the steps do.
    pub(crate) operation: Option<Operation>,
    pub(crate) steps: Range<u32>,
    /// Whether it is the last of its instruction, so that no temporary outlives it.
    pub(crate) is_last: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct RegSet([u64; Reg::COUNT.div_ceil(64)]);

impl RegSet {
    const ALL: Self = Self([u64::MAX; _]);
    const TEMPORARIES: Self = Self::range(Register::VECTORS, Reg::VECTORS);

    const fn range(mut first: usize, end: usize) -> Self {
        let mut words = [0; _];
        while first < end {
            words[first / 64] |= 1 << (first % 64);
            first += 1;
        }
        Self(words)
    }

    pub(super) fn of(values: impl IntoIterator<Item = Value>) -> Self {
        let mut set = Self::default();
        for index in values.into_iter().flat_map(Value::regs).map(Reg::index) {
            set.0[index / 64 % set.0.len()] |= 1 << (index % 64);
        }
        set
    }

    pub(super) fn has(self, reg: Reg) -> bool {
        self.0[reg.index() / 64 % self.0.len()] >> (reg.index() % 64) & 1 != 0
    }

    pub(super) fn has_any(self, value: Value) -> bool {
        value.regs().any(|reg| self.has(reg))
    }

    pub(super) fn meets(self, other: Self) -> bool {
        self.0.iter().zip(other.0).any(|(a, b)| a & b != 0)
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    pub(super) fn scalars(self) -> Self {
        self.without(const { Self::range(0, Reg::VECTORS) })
    }
}

impl BitOr for RegSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] | other.0[index]))
    }
}

impl BitOrAssign for RegSet {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// The registers that may be read later.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Live {
    /// The registers that may be read in the lanes that are active now.
    active: RegSet,
    /// The registers that may be read in any lane. A write does not change a vector register's
    /// inactive lanes, so it removes nothing from this set.
    any: RegSet,
}

impl Live {
    pub(super) const ALL: Self = Self { active: RegSet::ALL, any: RegSet::ALL };

    fn or(self, other: Self) -> Self {
        Self { active: self.active | other.active, any: self.any | other.any }
    }

    /// Updates the sets from after an operation to before it. Returns the registers that are live
    /// after the operation.
    fn step_back(&mut self, selected: &Selected) -> RegSet {
        let Some(operation) = selected.operation.as_ref().filter(|it| !it.is_indirect()) else {
            *self = Self::ALL;
            return RegSet::ALL;
        };
        let results = RegSet::of(operation.results());
        if selected.is_last {
            *self = Self {
                active: self.active.without(RegSet::TEMPORARIES),
                any: self.any.without(RegSet::TEMPORARIES),
            };
        }
        if results.has_any(EXEC) {
            self.active |= self.any.without(self.any.scalars());
        }
        let after = self.active | RegSet::of([EXEC, MODE]);
        if let Operation::Lanewise { .. }
        | Operation::Copy { .. }
        | Operation::Scalar { .. }
        | Operation::Access(_) = operation
        {
            self.active = self.active.without(results);
        }
        let sources = RegSet::of(operation.sources());
        *self = self.or(Self { active: sources, any: sources });
        after
    }
}

/// The registers that may be read after each operation of a segment, given those at its end.
pub(super) fn live_after(segment: &[Selected], mut live: Live) -> Vec<RegSet> {
    let mut sets = Vec::from_iter(segment.iter().rev().map(|it| live.step_back(it)));
    sets.reverse();
    sets
}

/// What is live at the end of each segment of a routine that no instrument observes.
pub(super) fn live_at_ends(
    selected: &[Selected],
    segments: &[Range<u32>],
    steps: &[Step],
    at_exit: Live,
) -> Vec<Live> {
    // What is live at each branch target, keyed by the target's step.
    let mut at_starts = HashMap::<usize, Live>::default();
    let target_of = |it: &Selected| match steps[it.steps.end as usize - 1].detail {
        Detail::Branch(target) => Some(target),
        _ => None,
    };
    at_starts.extend(selected.iter().filter_map(target_of).map(|it| (it, Live::default())));
    let mut at_ends = vec![Live::ALL; segments.len()];
    loop {
        let (mut live, mut has_changed) = (Live::ALL, false);
        let mut ends = segments.iter().zip(&mut at_ends).rev().peekable();
        for (index, it) in selected.iter().enumerate().rev() {
            let at_target = target_of(it).map(|target| at_starts[&target]);
            live = match it.operation {
                Some(Operation::Branch { condition: Condition::Always, .. }) => {
                    at_target.unwrap_or(live)
                }
                Some(Operation::End) => at_exit,
                Some(Operation::Jump { .. } | Operation::Call { .. }) => Live::ALL,
                _ => live.or(at_target.unwrap_or_default()),
            };
            if let Some((_, at_end)) =
                ends.next_if(|(segment, _)| segment.end as usize == index + 1)
            {
                *at_end = live;
            }
            live.step_back(it);
            if let Some(known) = at_starts.get_mut(&(it.steps.start as usize)) {
                has_changed |= std::mem::replace(known, live) != live;
            }
        }
        if !has_changed {
            return at_ends;
        }
    }
}
