//! The interface to everything outside a work-group: memory, clocks and interrupts. A GPU address
//! is a host address.

#![allow(unsafe_code)]

use crate::addresses::Addresses;
use crate::ir::Access;

/// Where flat addresses of LDS begin. Kernels assume that only the top 16 bits are set.
pub const SHARED_APERTURE: u64 = 1 << 48;
/// Where flat addresses of a lane's private memory begin.
pub const PRIVATE_APERTURE: u64 = 2 << 48;

/// The number of resources of the global wave sync. Each is emulated by a counter.
pub const WAVE_SYNC_COUNTERS: u64 = 64;

/// Memory that kernels may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The first address.
    pub start: u64,
    /// The address after the last.
    pub end: u64,
    /// Whether stores and atomics are allowed.
    pub writable: bool,
}

impl Span {
    /// Whether `address` lies in it.
    #[inline]
    pub fn contains(self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

/// A point in a kernel at which an instrument has asked for waves to be [counted](Machine::count).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counter {
    /// The address of the instruction.
    pub address: u64,
    /// The number with which the instrument has [tagged](crate::Hooks::tagged) its hooks.
    pub tag: u32,
    /// Whether waves are counted after the instruction instead of before it.
    pub is_after: bool,
}

/// The environment in which one [`Worker`](crate::Worker) runs kernels.
///
/// # Safety
///
/// Kernels read and write the spans that [`span`](Self::span) returns. Each must stay mapped, and
/// free of Rust references to anything but atomics, until the worker that asked for it is dropped
/// or told to [`forget`](crate::Worker::forget). Its provenance must have been exposed.
pub unsafe trait Machine {
    /// The live allocation that holds `address`.
    fn span(&mut self, address: u64) -> Option<Span>;

    /// A wave has sent the host an interrupt, with this value in M0.
    fn interrupt(&mut self, _message: u32) {}

    /// Reports that `waves` more waves have passed `counter`, with `lanes` active lanes in total.
    /// The worker holds back its latest sums until it is told to
    /// [flush](crate::Worker::flush_counts) them.
    fn count(&mut self, _counter: &Counter, _waves: u64, _lanes: u64) {}

    /// A wave is about to make an access that has a [`counter`](crate::Hooks::COUNT_ACCESSES).
    fn count_access(&mut self, _counter: &Counter, _access: &Access, _addresses: &Addresses) {}

    /// The address of [`WAVE_SYNC_COUNTERS`] words for the global wave sync, if the dispatch may
    /// use it. `arriving` is true when a wave first reaches a barrier, and false while it is still
    /// waiting there.
    fn wave_sync(&mut self, _arriving: bool) -> Option<u64> {
        None
    }

    /// The counter of cycles, which `s_memtime` reads.
    fn clock(&mut self) -> u64 {
        0
    }

    /// The clock whose rate is fixed, which `s_memrealtime` reads.
    fn real_time(&mut self) -> u64 {
        0
    }
}
