//! The monotonic clock, as a number that different processes of one machine can compare.
//!
//! Traces, ATMI's task times and the emulated GPU's timestamps all use it, so they share one time line.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// The clock's ticks in a second.
pub const FREQUENCY: u64 = 1_000_000_000;

/// The time in nanoseconds on `CLOCK_MONOTONIC`.
#[inline]
pub fn nanoseconds() -> u64 {
    read(ClockId::Monotonic)
}

/// Like [`nanoseconds`], but much quicker to read and up to a few milliseconds behind.
#[inline]
pub fn coarse_nanoseconds() -> u64 {
    read(ClockId::MonotonicCoarse)
}

/// The same time as [`nanoseconds`], as a duration.
#[inline]
pub fn now() -> Duration {
    Duration::from_nanos(nanoseconds())
}

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec.cast_unsigned() * FREQUENCY + time.tv_nsec.cast_unsigned()
}
