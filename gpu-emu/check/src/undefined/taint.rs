//! Which bits of a wave's registers are undefined. A register that has none has no entry.

use offlane_isa::ir::Reg;
use offlane_isa::{LANES, Vector};

use crate::problem::Origin;

/// The undefined bits of one register. For a scalar register, every lane has the same bits.
#[derive(Clone, Copy)]
pub(super) struct Taint {
    pub(super) bits: Vector,
    /// The lanes whose undefined bits come from arithmetic, and not from copying.
    pub(super) computed: u64,
    pub(super) origin: Origin,
}

impl Taint {
    /// The taint of a register whose every bit was computed from undefined data.
    pub(super) fn whole(origin: Origin) -> Self {
        Self { bits: Vector([u32::MAX; LANES]), computed: u64::MAX, origin }
    }

    pub(super) fn lanes(&self) -> u64 {
        self.bits.nonzero()
    }
}

#[derive(Default)]
pub(super) struct Taints {
    /// Indexed by the register's index. It is empty until a register is first tainted.
    entries: Vec<Option<Box<Taint>>>,
    /// The registers that have an entry.
    tainted: Vec<Reg>,
}

impl Taints {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.tainted.is_empty()
    }

    pub(super) fn get(&self, reg: Reg) -> Option<&Taint> {
        self.entries.get(reg.index())?.as_deref()
    }

    /// Replaces `lanes` of a register's taint. The others stay as they are.
    pub(super) fn set(&mut self, reg: Reg, lanes: u64, new: Option<Taint>) {
        let new = new.filter(|new| new.lanes() & lanes != 0);
        let blank = |new: Taint| Taint { bits: Vector::ZERO, computed: 0, ..new };
        let Some(mut taint) = self.get(reg).copied().or(new.map(blank)) else { return };
        taint.bits.blend(new.as_ref().map_or(&Vector::ZERO, |new| &new.bits), lanes);
        taint.computed = taint.computed & !lanes | new.map_or(0, |new| new.computed & lanes);
        taint.origin = new.map_or(taint.origin, |new| new.origin);
        self.entries.resize(Reg::COUNT, None);
        if taint.bits == Vector::ZERO {
            self.clear(|it| it == reg);
        } else if self.entries[reg.index()].replace(Box::new(taint)).is_none() {
            self.tainted.push(reg);
        }
    }

    /// Makes the registers defined whose taint has come from a shuffle.
    pub(super) fn clear_shuffled(&mut self) {
        self.tainted.retain(|reg| {
            self.entries[reg.index()].take_if(|it| it.origin.idle_lane.is_some()).is_none()
        });
    }

    /// Makes all of the chosen registers defined.
    pub(super) fn clear(&mut self, is_chosen: impl Fn(Reg) -> bool) {
        for reg in self.tainted.extract_if(.., |reg| is_chosen(*reg)) {
            self.entries[reg.index()] = None;
        }
    }
}
