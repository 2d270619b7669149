//! The unit of execution: a handler with its operands resolved. An instruction is none, one or a few.

use crate::cpu::Chosen;
use crate::memory::{Atomic, Space};
use crate::ops::memory::ScalarBase;
use crate::registers::{LANES, Slot};
use crate::wave::ZERO;
use crate::{AccessKind, FaultKind};

/// Each handler reads the fields that it needs.
pub(crate) struct Step {
    pub(crate) handler: Chosen,
    pub(crate) sources: [Slot; 3],
    pub(crate) result: Slot,
    /// How many words the result has.
    pub(crate) words: u8,
    pub(crate) role: Role,
    pub(crate) scalars: [Scalar; 2],
    /// The scalar register that takes a scalar result, or a bit for each lane.
    pub(crate) scalar_result: u8,
    pub(crate) saturate: bool,
    pub(crate) space: Space,
    pub(crate) base: ScalarBase,
    pub(crate) atomic: Atomic,
    /// The bytes of an access, or the words of an indexed register.
    pub(crate) size: u8,
    /// The length of the instruction.
    pub(crate) length: u8,
    /// A memory access's offset, or the index of the step that a branch leads to.
    pub(crate) immediate: u32,
    /// The address of the instruction.
    pub(crate) address: u64,
    pub(crate) rare: Option<Box<Rare>>,
}

const _: () = assert!(size_of::<Step>() == 64, "a step is one line of the cache");

/// What a step means to an observer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It copies, selects or rearranges bits, as a compiler does to copy a structure.
    Moves,
    Computes,
    Accesses(AccessKind),
    /// It waits for the wave's stores.
    Drains,
    Times,
}

/// What few steps have.
pub(crate) enum Rare {
    /// The lane that each lane reads. One that is out of range is no lane.
    Shuffle([u8; LANES]),
    Fault(FaultKind),
}

impl Step {
    /// The address of the next instruction.
    pub(crate) fn next(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }
}

/// A register or a constant. Its value is the OR of the two, which takes no branch to read.
#[derive(Clone, Copy)]
#[repr(Rust, packed)]
pub(crate) struct Scalar {
    pub(crate) constant: u64,
    pub(crate) register: u8,
}

impl Scalar {
    pub(crate) const fn constant(constant: u64) -> Self {
        Self { constant, register: ZERO }
    }

    pub(crate) const fn words(low: u32, high: u32) -> Self {
        Self::constant((high as u64) << 32 | low as u64)
    }

    pub(crate) const fn register(register: u8) -> Self {
        Self { constant: 0, register }
    }
}

/// Why the next step does not follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// To the step that `immediate` names.
    Branch,
    /// To the address in `Wave::jump`, in the wave's present mode.
    Jump,
    Barrier,
    Sleep,
    End,
    /// The bus holds the reason.
    Fault,
}

pub(crate) type Outcome<T = ()> = Result<T, Stop>;
