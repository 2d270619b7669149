//! A thread's signal mask, and the signals that it has deferred.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use libc::c_int;

use crate::x86_64::syscall;

/// A set of signals, as the kernel has it.
#[derive(Clone, Copy, Debug)]
pub struct Signals(pub u64);

impl Signals {
    pub(crate) const ALL: Self = Self(u64::MAX);

    /// Makes this the thread's mask, and returns the one that it replaces.
    pub(crate) fn block(self) -> Self {
        let mut old = 0_u64;
        // SAFETY: both sets have the stated size.
        let _ = unsafe {
            syscall!(SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const self.0, &raw mut old, 8)
        };
        Self(old)
    }
}

/// The words of a `siginfo_t` that the kernel uses. The first starts with the signal's number.
pub(super) type Information = [u64; 6];

const FIRST_QUEUED_SIGNAL: c_int = 32;

fn number(first_word: u64) -> c_int {
    first_word as c_int
}

/// Atomic, since a thread shares it with its own signal handlers.
pub(super) struct Deferred {
    count: AtomicUsize,
    signals: [[AtomicU64; 6]; 16],
}

impl Deferred {
    pub(super) const fn new() -> Self {
        Self {
            count: AtomicUsize::new(0),
            signals: [const { [const { AtomicU64::new(0) }; 6] }; 16],
        }
    }

    fn all(&self) -> impl Iterator<Item = &[AtomicU64; 6]> {
        self.signals.iter().take(self.count.load(Relaxed))
    }

    #[inline]
    pub(super) fn first(&self) -> Option<c_int> {
        self.all().next().map(|words| number(words[0].load(Relaxed)))
    }

    /// Returns `false` if there is no room. As in the kernel, only real-time signals queue up.
    pub(super) fn push(&self, information: Information) -> bool {
        let signal = number(information[0]);
        if signal < FIRST_QUEUED_SIGNAL
            && self.all().any(|it| number(it[0].load(Relaxed)) == signal)
        {
            return true;
        }
        let Some(place) = self.signals.get(self.count.fetch_add(1, Relaxed)) else { return false };
        place.iter().zip(information).for_each(|(word, value)| word.store(value, Relaxed));
        true
    }

    /// Sends them all to this thread again. It has blocked all signals.
    pub(super) fn raise(&self) {
        for words in self.all() {
            let mut whole = [0_u64; size_of::<libc::siginfo_t>() / 8];
            whole.iter_mut().zip(words).for_each(|(value, word)| *value = word.swap(0, Relaxed));
            let process = rustix::process::getpid().as_raw_pid();
            let thread = rustix::thread::gettid().as_raw_pid();
            // SAFETY: the kernel only reads `whole`, which is as large as a `siginfo_t`.
            let _ = unsafe {
                syscall!(SYS_rt_tgsigqueueinfo, process, thread, number(whole[0]), whole.as_ptr())
            };
        }
        self.count.store(0, Relaxed);
    }
}
