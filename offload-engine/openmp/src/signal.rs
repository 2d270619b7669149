//! Putting a handler in front of the one that a signal has.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

type Handler = extern "C" fn(c_int, &mut libc::siginfo_t, &mut libc::ucontext_t);

pub(crate) struct Chain {
    signal: c_int,
    previous: OnceLock<libc::sigaction>,
}

impl Chain {
    pub(crate) const fn new(signal: c_int) -> Self {
        Self { signal, previous: OnceLock::new() }
    }

    /// Only the first call counts.
    pub(crate) fn install(&self, handler: Handler) {
        // SAFETY: zeros are a valid action, and the library that holds the handler is never unloaded.
        unsafe {
            let (mut action, mut previous): (libc::sigaction, _) = std::mem::zeroed();
            libc::sigaction(self.signal, null(), &mut previous);
            if self.previous.set(previous).is_ok() {
                (action.sa_sigaction, action.sa_mask) = (handler as usize, previous.sa_mask);
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
                libc::sigaction(self.signal, &action, null_mut());
            }
        }
    }

    /// Whether the signal would reach `handler` on this thread. The program may have replaced it.
    pub(crate) fn reaches(&self, handler: Handler) -> bool {
        // SAFETY: zeros are a valid action and a valid set, and the calls only fill them in.
        unsafe {
            let (mut action, mut blocked): (libc::sigaction, libc::sigset_t) = std::mem::zeroed();
            libc::sigaction(self.signal, null(), &mut action);
            action.sa_sigaction == handler as usize
                && libc::pthread_sigmask(libc::SIG_BLOCK, null(), &mut blocked) == 0
                && libc::sigismember(&blocked, self.signal) == 0
        }
    }

    /// Lets this thread's faults reach their handlers.
    pub(crate) fn unblock_faults() {
        // SAFETY: zeros are the empty set.
        unsafe {
            let mut faults: libc::sigset_t = std::mem::zeroed();
            libc::sigaddset(&mut faults, libc::SIGSEGV);
            libc::sigaddset(&mut faults, libc::SIGBUS);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &faults, null_mut());
        }
    }

    /// Does what would have been done without our handler, which must be the caller.
    pub(crate) fn pass_on(&self, info: &mut libc::siginfo_t, context: &mut libc::ucontext_t) {
        let Some(previous) = self.previous.get() else { return };
        let (is_sent, handler) = (info.si_code <= 0, previous.sa_sigaction);
        // SAFETY: the action was the signal's own, and its flags say which kind of function it has.
        unsafe {
            match handler {
                libc::SIG_IGN if is_sent => {}
                libc::SIG_DFL | libc::SIG_IGN => {
                    // A fault happens again by itself.
                    libc::sigaction(self.signal, previous, null_mut());
                    if is_sent {
                        libc::raise(self.signal);
                    }
                }
                _ => {
                    if previous.sa_flags & libc::SA_RESETHAND != 0 {
                        libc::signal(self.signal, libc::SIG_DFL);
                    }
                    // Such a handler may leave by `longjmp`, which restores no mask.
                    if previous.sa_flags & libc::SA_NODEFER != 0 {
                        Self::unblock_faults();
                    }
                    // A function of the signal alone ignores the other registers.
                    std::mem::transmute::<usize, Handler>(handler)(self.signal, info, context);
                }
            }
        }
    }
}
