//! What a layer's process has done. Work is counted only after its result has been checked.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub(crate) enum Count {
    /// Kernels, remote calls, tasks and target regions.
    Launches,
    /// Round trips through a region.
    Messages,
    /// Deaths by SIGKILL from outside.
    Kills,
    /// Deaths by a process's own code.
    Crashes,
    /// Panics and GPU faults, which end no process.
    Faults,
    Stops,
    /// Errors that a low limit has caused.
    Refusals,
}

/// In the order of [`Count`].
pub(crate) const NAMES: [&str; 7] =
    ["launches", "messages", "kills", "crashes", "faults", "stops", "refusals"];

pub(crate) type Counts = [u64; NAMES.len()];

static COUNTS: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];

impl Count {
    pub(crate) fn add(self, more: u64) {
        COUNTS[self as usize].fetch_add(more, Relaxed);
    }
}

pub(crate) fn so_far() -> Counts {
    COUNTS.each_ref().map(|count| count.load(Relaxed))
}
