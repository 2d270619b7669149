//! The program's signal handlers. Each is put behind a wrapper that defers it while its thread is
//! in a call on a stream.
//!
//! Invariants:
//! - Nothing is wrapped until the process has its first stream.
//! - A wrapper always stands for the same handler. So the program can save it and install it again
//!   in any way.
//! - A handler that has no wrapper still runs at once. The locks are designed to allow that.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

use super::THREAD;
use super::signals::Information;
use crate::x86_64::syscall;

/// The faults, whose handlers cannot wait, and the two signals that the C library keeps for itself.
const NEVER_WRAPPED: [c_int; 9] =
    [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, 32, 33];

/// x86-64 passes all three arguments to every handler.
type Handler = unsafe extern "C-unwind" fn(c_int, *mut Information, *mut c_void);

macro_rules! wrappers {
    ($($index:literal)*) => { [$(wrapper::<$index>),*] };
}

static WRAPPERS: [Handler; 32] = wrappers!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);

/// The address of each wrapper's handler, with [`HAS_SIGINFO`].
static HANDLERS: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
const HAS_SIGINFO: usize = 1 << 63;

static IS_WRAPPING: AtomicBool = AtomicBool::new(false);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
struct Action {
    handler: usize,
    flags: c_int,
    unused_flags: c_int,
    restorer: usize,
    mask: u64,
}

/// Installs `new` if there is one, and returns the action until then.
fn exchange(signal: c_int, new: Option<&Action>) -> Action {
    let (new, mut old) = (new.map_or(std::ptr::null(), std::ptr::from_ref), Action::default());
    // SAFETY: both have the kernel's layout. A new handler is the program's, or a wrapper of it.
    let _ = unsafe { syscall!(SYS_rt_sigaction, signal, new, &raw mut old, 8) };
    old
}

unsafe extern "C-unwind" fn wrapper<const INDEX: usize>(
    signal: c_int,
    information: *mut Information,
    context: *mut c_void,
) {
    // SAFETY: a wrapper is installed with `SA_SIGINFO`, so the kernel passes the information.
    let read =
        || unsafe { information.as_ref() }.copied().filter(|words| words[0] as c_int == signal);
    if !defer(INDEX, signal, read) {
        let address = HANDLERS[INDEX].load(SeqCst) & !HAS_SIGINFO;
        // SAFETY: the program installed this address as a handler.
        unsafe { std::mem::transmute::<usize, Handler>(address)(signal, information, context) }
    }
}

#[inline(never)]
fn defer(index: usize, signal: c_int, information: impl FnOnce() -> Option<Information>) -> bool {
    THREAD.with(|thread| {
        if !thread.is_in_call.load(Relaxed)
            || !information().is_some_and(|it| thread.deferred.push(it))
        {
            return false;
        }
        thread.has_work.store(true, Relaxed);
        // The kernel has reset a one-shot handler, although it has only been deferred and has not
        // run yet.
        let action = exchange(signal, None);
        if action.handler == SIG_DFL && action.flags & SA_RESETHAND != 0 {
            exchange(signal, Some(&Action { handler: WRAPPERS[index] as usize, ..action }));
        }
        true
    })
}

fn index_of(handler: usize) -> Option<usize> {
    WRAPPERS.iter().position(|&wrapper| wrapper as usize == handler)
}

fn with_wrapper(action: Action) -> Option<Action> {
    if action.handler <= SIG_IGN {
        return None;
    }
    let entry = action.handler | if action.flags & SA_SIGINFO == 0 { 0 } else { HAS_SIGINFO };
    let claim = |it: &AtomicUsize| {
        it.compare_exchange(0, entry, SeqCst, SeqCst).err().is_none_or(|known| known == entry)
    };
    let index = index_of(action.handler).or_else(|| HANDLERS.iter().position(claim))?;
    Some(Action { handler: WRAPPERS[index] as usize, flags: action.flags | SA_SIGINFO, ..action })
}

/// To be called when the program may have installed a handler for `signal`.
pub fn wrap(signal: c_int) {
    if !IS_WRAPPING.load(SeqCst) || NEVER_WRAPPED.contains(&signal) {
        return;
    }
    let mut installed = exchange(signal, None);
    let mut wanted = installed;
    loop {
        let new = with_wrapper(wanted).unwrap_or(wanted);
        if new == installed {
            return;
        }
        let old = exchange(signal, Some(&new));
        if old == installed {
            return;
        }
        // Another thread has installed `old` meanwhile.
        (installed, wanted) = (new, old);
    }
}

/// Wraps the handlers that there are, and from now on those that are installed.
pub(crate) fn wrap_all() {
    if !IS_WRAPPING.swap(true, SeqCst) {
        (1..=64).for_each(wrap);
    }
}

/// Turns an action that the kernel has reported into the one that the program installed.
pub fn unwrap(handler: &mut usize, flags: &mut c_int) {
    if let Some(entry) = index_of(*handler).map(|index| HANDLERS[index].load(SeqCst)) {
        *handler = entry & !HAS_SIGINFO;
        *flags &= if entry & HAS_SIGINFO == 0 { !SA_SIGINFO } else { !0 };
    }
}

pub(super) fn restarts(signal: c_int) -> bool {
    exchange(signal, None).flags & SA_RESTART != 0
}

/// Whether every handler that has no wrapper, and so could just have run, has `SA_RESTART`.
pub(crate) fn unwrapped_handlers_restart() -> bool {
    (1..=64).filter(|signal| !NEVER_WRAPPED.contains(signal)).all(|signal| {
        let Action { handler, flags, .. } = exchange(signal, None);
        // A handler that ran once has been replaced, but has left its flags.
        let is_handled = handler > SIG_IGN || flags & SA_RESETHAND != 0;
        !is_handled || index_of(handler).is_some() || flags & SA_RESTART != 0
    })
}
