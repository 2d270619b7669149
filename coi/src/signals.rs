//! Signal masks, for both sides.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// What a terminal sends to its whole foreground group. They are the host's to handle or to die of,
/// so a device starts with them blocked and then ignores them.
pub(crate) const FROM_TERMINAL: &[c_int] = &[libc::SIGINT, libc::SIGQUIT, libc::SIGHUP];

/// What a process brings on itself by going wrong.
pub(crate) const FAULTS: &[c_int] = &[
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGXFSZ,
];

pub(crate) fn set(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: zeros are the empty set.
    let mut set = unsafe { MaybeUninit::zeroed().assume_init() };
    for &signal in signals {
        // SAFETY: writes an initialised set.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

pub(crate) fn all() -> libc::sigset_t {
    let mut set = set(&[]);
    // SAFETY: writes an initialised set.
    unsafe { libc::sigfillset(&mut set) };
    set
}

/// Every signal but the faults, which a thread's own code raises and the host's handlers must see.
pub(crate) fn asynchronous() -> libc::sigset_t {
    let mut set = all();
    for &signal in FAULTS {
        // SAFETY: writes an initialised set.
        unsafe { libc::sigdelset(&mut set, signal) };
    }
    set
}

/// Blocks exactly `blocked` in this thread, and returns what was blocked before.
pub(crate) fn mask(blocked: &libc::sigset_t) -> libc::sigset_t {
    let mut before = set(&[]);
    // SAFETY: both sets are initialised, and only this thread's mask changes.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, blocked, &mut before) };
    before
}
