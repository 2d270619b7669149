//! Which bits of a wave's registers are undefined. A register that has none has no entry.

use super::Origin;
use crate::registers::{SLOTS, Slot, Vector};

/// A word of either register file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Register {
    Vector(Slot),
    Scalar(u8),
}

impl Register {
    pub(super) fn word(self, index: usize) -> Self {
        match self {
            Self::Vector(slot) => Self::Vector(slot.word(index)),
            Self::Scalar(number) => Self::Scalar(number.saturating_add(index as u8)),
        }
    }

    fn index(self) -> usize {
        match self {
            Self::Vector(slot) => slot.index(),
            Self::Scalar(number) => SLOTS + usize::from(number),
        }
    }
}

/// A scalar register has the same in every lane.
#[derive(Clone, Copy)]
pub(super) struct Taint {
    pub(super) bits: Vector,
    /// The lanes whose undefined bits come from arithmetic, and not from copying.
    pub(super) computed: u64,
    pub(super) origin: Origin,
}

impl Taint {
    pub(super) fn lanes(&self) -> u64 {
        self.bits.nonzero()
    }
}

#[derive(Default)]
pub(super) struct Taints {
    /// Empty until the first is set.
    entries: Vec<Option<Box<Taint>>>,
    count: usize,
}

impl Taints {
    pub(super) fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub(super) fn get(&self, register: Register) -> Option<&Taint> {
        self.entries.get(register.index())?.as_deref()
    }

    /// Replaces `lanes` of a register's taint. The others stay as they are.
    pub(super) fn set(&mut self, register: Register, lanes: u64, new: Option<Taint>) {
        let new = new.filter(|new| new.lanes() & lanes != 0);
        let Some(mut taint) = self.get(register).copied().or(new.map(cleared)) else { return };
        taint.bits.blend(new.as_ref().map_or(&Vector::ZERO, |new| &new.bits), lanes);
        taint.computed = taint.computed & !lanes | new.map_or(0, |new| new.computed & lanes);
        taint.origin = new.map_or(taint.origin, |new| new.origin);
        self.entries.resize(SLOTS + 256, None);
        let entry = &mut self.entries[register.index()];
        self.count -= usize::from(entry.is_some());
        *entry = (taint.bits != Vector::ZERO).then(|| Box::new(taint));
        self.count += usize::from(entry.is_some());
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.count = 0;
    }

    pub(super) fn clear_scalars(&mut self) {
        (0..=u8::MAX).for_each(|number| self.set(Register::Scalar(number), u64::MAX, None));
    }
}

fn cleared(taint: Taint) -> Taint {
    Taint { bits: Vector::ZERO, computed: 0, ..taint }
}
