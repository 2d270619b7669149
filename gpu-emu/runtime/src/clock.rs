//! The system's clock, which counts nanoseconds, and conversions to and from the GPUs' slower
//! clock.

pub(crate) use offlane_os::clock::{
    FREQUENCY, coarse_nanoseconds as roughly_now, nanoseconds as now,
};

/// A GPU's ticks in a second. GCC's `omp_get_wtime` assumes this rate, where other clients ask.
pub(crate) const GPU_FREQUENCY: u64 = 27_000_000;

const TICKS_PER_MICROSECOND: u64 = GPU_FREQUENCY / 1_000_000;

/// What a GPU's clock shows at this time of the system's.
pub(crate) fn to_gpu(nanoseconds: u64) -> u64 {
    nanoseconds.saturating_mul(TICKS_PER_MICROSECOND) / 1000
}

/// The system's time when a GPU's clock shows `ticks`.
pub(crate) fn from_gpu(ticks: u64) -> u64 {
    ticks.saturating_mul(1000) / TICKS_PER_MICROSECOND
}
