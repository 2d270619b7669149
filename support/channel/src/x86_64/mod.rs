//! The code that is specific to x86-64.

#![allow(unsafe_code)]

#[cfg(not(loom))]
pub(crate) mod handover;

/// The unit in which cores exchange memory, in bytes.
pub const CACHE_LINE: usize = 64;

/// The unit in which memory is mapped, in bytes.
pub const PAGE: usize = 4096;

/// Starts taking a line away from other cores, so that a later store to it does not stall.
#[inline]
pub(crate) fn prefetch_for_write<T>(place: &T) {
    // SAFETY: the instruction is a hint: it changes no memory, register or flag and cannot fault.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
}

/// The CPU that this thread is on, plus one; zero if the system will not say.
#[inline]
pub(crate) fn cpu_tag() -> u32 {
    // SAFETY: takes no arguments. glibc answers from the thread's own memory or the vDSO.
    unsafe { libc::sched_getcpu() }.wrapping_add(1).cast_unsigned()
}
