//! Reading a wave that is not running.

use std::fmt;
use std::ops::Range;

use offlane_arch::{Register, WaveSize};

use crate::ir::{Reg, Value};
use crate::lanes::{LANES, Vector};
use crate::memory::LiveSpan;
use crate::state::Wave;

/// The state of one wave.
#[derive(Clone, Copy)]
pub struct WaveView<'a> {
    pub(crate) wave: &'a Wave,
    pub(crate) pc: u64,
    pub(crate) callers: &'a [u64],
    pub(crate) lds: LiveSpan<'a>,
    pub(crate) private: LiveSpan<'a>,
}

impl<'a> WaveView<'a> {
    /// Its number within its group.
    #[inline]
    pub fn number(&self) -> u32 {
        self.wave.number
    }

    /// How many lanes it has.
    #[inline]
    pub fn size(&self) -> WaveSize {
        self.wave.size()
    }

    /// The address of the instruction at which it stands.
    #[inline]
    pub fn pc(&self) -> u64 {
        self.pc
    }

    /// The addresses of the calls that led there, outermost first.
    #[inline]
    pub fn callers(&self) -> &'a [u64] {
        self.callers
    }

    /// A bit for each active lane.
    #[inline]
    pub fn exec(&self) -> u64 {
        self.wave.exec()
    }

    /// A register's word for each lane. A scalar register gives them all the same. The words beyond
    /// the wave's size mean nothing.
    #[inline]
    pub fn register(&self, register: Register) -> Vector {
        self.reg(Reg::of(register))
    }

    /// Like `register`, for a register or a temporary of the IR.
    #[inline]
    pub fn reg(&self, reg: Reg) -> Vector {
        self.wave.lanes(reg)
    }

    /// Like `register`, for the first word of an operation's operand.
    #[inline]
    pub fn value(&self, value: Value) -> Vector {
        match value {
            Value::None => Vector::ZERO,
            Value::Registers { first, .. } => self.reg(first),
            Value::Constant { bits, .. } => Vector([bits as u32; LANES]),
        }
    }

    /// A copy of its group's LDS.
    pub fn lds(&self) -> Vec<u8> {
        self.lds.to_vec()
    }

    /// The host addresses of the wave's private memory. The private memory of the group's next wave
    /// follows directly.
    #[inline]
    pub fn private_range(&self) -> Range<u64> {
        self.private.span().start..self.private.span().end
    }

    /// A copy of its private memory, which has the first word of every lane, then the second, and
    /// so on.
    pub fn private_memory(&self) -> Vec<u8> {
        self.private.to_vec()
    }
}

impl fmt::Debug for WaveView<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "wave {} at {:#x}", self.number(), self.pc)
    }
}
