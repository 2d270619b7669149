//! What is particular to the CPU: a clock that is cheap enough to read in every call.

#![allow(unsafe_code)]

/// A reading of the CPU's own clock. Its rate is only roughly known, so it steers speed alone.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ticks(pub(crate) u64);

/// About a microsecond, in ticks.
pub(crate) const MICROSECOND: u64 = 3000;

impl Ticks {
    #[inline]
    pub(crate) fn now() -> Self {
        // SAFETY: every x86-64 CPU has the instruction.
        Self(unsafe { std::arch::x86_64::_rdtsc() })
    }

    /// The ticks from `earlier` to this. A clock that went backwards makes it a long time.
    #[inline]
    pub(crate) fn since(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0)
    }
}
