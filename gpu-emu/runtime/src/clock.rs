//! The one clock of the system, its agents and their kernels.

use rustix::time::{ClockId, clock_gettime};

/// Ticks in a second.
pub(crate) const FREQUENCY: u64 = 1_000_000_000;

/// Nanoseconds on the monotonic clock.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec.cast_unsigned() * FREQUENCY + time.tv_nsec.cast_unsigned()
}
