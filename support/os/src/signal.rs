//! Installing a signal handler in front of the one that the signal has already.
//!
//! A library that handles its own faults must leave all others to the program. A [`Chain`] remembers
//! the previous action, and its handler calls [`Chain::pass_on`] for a signal that is not its own.
//!
//! Invariants:
//! - Passing a signal on leaves our handler installed, unless the signal ends the process.
//! - Any number of chains may share a signal. The one that was installed last sees it first.
//! - `pass_on` takes no lock and allocates nothing.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{SIG_DFL, SIG_IGN, SIGBUS, SIGFPE, SIGILL, SIGSEGV, siginfo_t, ucontext_t};

/// A signal handler, which must be async-signal-safe. It runs on the thread's signal stack, if there is one.
pub type Handler = extern "C" fn(c_int, &mut siginfo_t, &mut ucontext_t);

/// The first chain that this library installed. The others follow it through `Chain::later`.
static FIRST: OnceLock<&Chain> = OnceLock::new();

/// One handler of one signal, with the action that it has replaced.
///
/// The library that holds the handler must never be unloaded.
pub struct Chain {
    signal: c_int,
    handler: Handler,
    previous: OnceLock<libc::sigaction>,
    /// The previous action has `SA_RESETHAND` and has run, so it now counts as the default action.
    is_previous_reset: AtomicBool,
    later: OnceLock<&'static Chain>,
}

impl Chain {
    /// A chain that is not installed yet.
    pub const fn new(signal: c_int, handler: Handler) -> Self {
        Self {
            signal,
            handler,
            previous: OnceLock::new(),
            is_previous_reset: AtomicBool::new(false),
            later: OnceLock::new(),
        }
    }

    /// Installs the handler. Calls after the first do nothing.
    pub fn install(&'static self) {
        let previous = self.current_action();
        if self.previous.set(previous).is_err() {
            return;
        }
        let mut link = &FIRST;
        while link.set(self).is_err() {
            link = &link.wait().later;
        }
        self.put_in_front_of(&previous);
    }

    /// Whether the signal would reach the handler on this thread, directly or through other chains of
    /// this library. It may not if the program has blocked the signal or installed another handler.
    pub fn is_reachable(&self) -> bool {
        let chains = || std::iter::successors(FIRST.get(), |chain| chain.later.get());
        let behind = |handler: &usize| {
            let mut siblings = chains().filter(|chain| chain.signal == self.signal);
            let chain = siblings.find(|chain| chain.handler as usize == *handler)?;
            Some(chain.previous.get()?.sa_sigaction)
        };
        let handlers = std::iter::successors(Some(self.current_action().sa_sigaction), behind);
        handlers.take(chains().count()).any(|handler| handler == self.handler as usize)
            && !is_blocked(self.signal)
    }

    /// Does what the signal would have done without this chain. Only the chain's handler may call it.
    pub fn pass_on(&self, info: &mut siginfo_t, context: &mut ucontext_t) {
        let Some(previous) = self.previous.get() else { return };
        let is_one_shot = previous.sa_flags & libc::SA_RESETHAND != 0;
        let was_sent = info.si_code <= 0;
        match previous.sa_sigaction {
            SIG_IGN if was_sent => {}
            SIG_DFL | SIG_IGN => self.take_default_action(was_sent),
            _ if is_one_shot && self.is_previous_reset.swap(true, Relaxed) => {
                self.take_default_action(was_sent);
            }
            handler => {
                // Such a handler may leave by `longjmp`, which would leave the signal blocked.
                if previous.sa_flags & libc::SA_NODEFER != 0 {
                    unblock(&[self.signal]);
                }
                // SAFETY: it was this signal's handler. If it takes only the signal's number, it
                // ignores the registers that hold the other two arguments.
                let function = unsafe { std::mem::transmute::<usize, Handler>(handler) };
                function(self.signal, info, context);
                // A handler in the style of System V installs itself again, which displaces ours.
                if self.current_action().sa_sigaction == handler {
                    self.is_previous_reset.store(false, Relaxed);
                    self.put_in_front_of(previous);
                }
            }
        }
    }

    /// Has the process die of the signal when the handler returns.
    fn take_default_action(&self, was_sent: bool) {
        // An instruction that has faulted runs again, and faults again.
        let repeats = !was_sent && matches!(self.signal, SIGSEGV | SIGBUS | SIGILL | SIGFPE);
        // SAFETY: both calls are async-signal-safe, and take no pointer.
        unsafe {
            libc::signal(self.signal, SIG_DFL);
            if !repeats {
                libc::raise(self.signal);
            }
        }
    }

    fn current_action(&self) -> libc::sigaction {
        // SAFETY: zeros are a valid action, and the call only fills it in.
        unsafe {
            let mut action = std::mem::zeroed();
            libc::sigaction(self.signal, null(), &mut action);
            action
        }
    }

    /// The previous handler runs inside ours, so ours blocks the signals that it asked to have blocked.
    fn put_in_front_of(&self, previous: &libc::sigaction) {
        let action = libc::sigaction {
            sa_sigaction: self.handler as usize,
            sa_mask: previous.sa_mask,
            sa_flags: libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART,
            sa_restorer: None,
        };
        // SAFETY: the handler has the signature that `SA_SIGINFO` asks for, and is never unloaded.
        unsafe { libc::sigaction(self.signal, &action, null_mut()) };
    }
}

/// Unblocks `SIGSEGV` and `SIGBUS`, so that this thread's faults reach their handlers.
pub fn unblock_faults() {
    unblock(&[SIGSEGV, SIGBUS]);
}

fn unblock(signals: &[c_int]) {
    // SAFETY: zeros are the empty set, and the calls use no other memory.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, null_mut());
    }
}

fn is_blocked(signal: c_int) -> bool {
    // SAFETY: zeros are a valid set, and the first call only fills it in.
    unsafe {
        let mut blocked: libc::sigset_t = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, null(), &mut blocked);
        libc::sigismember(&blocked, signal) == 1
    }
}

#[test]
fn chains_share_a_signal_and_outlast_a_handler_that_installs_itself_again() {
    use std::sync::atomic::AtomicU32;
    /// Each handler appends its digit.
    static CALLS: AtomicU32 = AtomicU32::new(0);
    static INNER: Chain = Chain::new(libc::SIGUSR1, inner);
    static OUTER: Chain = Chain::new(libc::SIGUSR1, outer);
    fn note(digit: u32) {
        CALLS.store(CALLS.load(Relaxed) * 10 + digit, Relaxed);
    }
    fn install_own() {
        // SAFETY: zeros are a valid action, and the handler is async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (own as *const () as usize, libc::SA_RESETHAND | libc::SA_NODEFER);
            libc::sigaction(libc::SIGUSR1, &action, null_mut());
        }
    }
    extern "C" fn own(_: c_int) {
        note(3);
        install_own();
    }
    extern "C" fn inner(_: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
        note(2);
        INNER.pass_on(info, context);
    }
    extern "C" fn outer(_: c_int, info: &mut siginfo_t, context: &mut ucontext_t) {
        note(1);
        OUTER.pass_on(info, context);
    }
    install_own();
    INNER.install();
    assert!(INNER.is_reachable() && !OUTER.is_reachable());
    OUTER.install();
    INNER.install();
    for _ in 0..2 {
        // SAFETY: the signal has handlers.
        unsafe { libc::raise(libc::SIGUSR1) };
    }
    assert_eq!(CALLS.load(Relaxed), 123_123);
    assert!(INNER.is_reachable() && OUTER.is_reachable());
    install_own();
    assert!(!INNER.is_reachable() && !OUTER.is_reachable());
}
