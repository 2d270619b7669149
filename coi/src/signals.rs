//! Signal masks, for both sides.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::MaybeUninit;

/// The signals that a terminal sends to its whole foreground group. The host decides what they do.
pub(crate) const FROM_TERMINAL: &[c_int] = &[libc::SIGINT, libc::SIGQUIT, libc::SIGHUP];

/// The signals that a process's own faulty code raises.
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

/// The signals that end a process by default and can be caught, other than the faults.
pub(crate) fn deadly() -> impl Iterator<Item = c_int> {
    const OTHERS: &[c_int] = &[
        libc::SIGTERM,
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGALRM,
        libc::SIGVTALRM,
        libc::SIGPROF,
        libc::SIGXCPU,
        libc::SIGIO,
        libc::SIGPWR,
        libc::SIGSTKFLT,
        libc::SIGPIPE,
    ];
    // Valgrind keeps the last one for itself.
    let last = libc::SIGRTMAX() - c_int::from(offlane_settings::involves_valgrind());
    FROM_TERMINAL.iter().chain(OTHERS).copied().chain(libc::SIGRTMIN()..=last)
}

/// The bit of `signal` in a mask as `/proc` shows it.
pub(crate) fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

pub(crate) fn has_default_action(signal: c_int) -> bool {
    // SAFETY: zeros are a valid action, which the call only overwrites.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_DFL
    }
}

/// The bits of the deadly signals that this process handles or ignores, or this thread blocks.
pub(crate) fn taken() -> u64 {
    let mut blocked = set(&[]);
    // SAFETY: only writes the initialised set.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut blocked) };
    // SAFETY: only reads it.
    let is_blocked = |signal| unsafe { libc::sigismember(&blocked, signal) == 1 };
    deadly().filter(|&signal| is_blocked(signal) || !has_default_action(signal)).map(bit).sum()
}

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
