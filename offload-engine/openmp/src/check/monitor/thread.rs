//! What a thread needs in order to be monitored, and turning its traps on and off.
//!
//! A system call on a page that the thread is denied would fail. So the thread's calls are trapped too,
//! by Linux's *syscall user dispatch*, which one byte in memory, the *selector*, turns on and off.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use libc::{SIG_DFL, SIG_IGN, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS};

use crate::check::protocol::{PAGE, pages_of};
use crate::check::x86_64::host_step;
use crate::check::x86_64::keys::Keys;

const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;

/// The size of the stack for the handlers, since the thread's own may be on a watched page. The program's
/// handlers may use it too.
const SIGNAL_STACK_BYTES: usize = 1 << 20;

thread_local! {
    static RESOURCES: RefCell<Option<Resources>> = const { RefCell::new(None) };
    /// The selector in [`RESOURCES`], for the handlers.
    static SELECTOR: Cell<*const AtomicU8> = const { Cell::new(null()) };
    /// Whether this thread is running the program's code under the monitor.
    static IS_MONITORED: Cell<bool> = const { Cell::new(false) };
}

/// A thread of the host, as the address of its control block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::check) struct ThreadId(u64);

/// Why the host's accesses cannot be monitored, and what would make that possible.
#[derive(Clone, Copy, Debug)]
pub(super) struct MonitorError(pub(super) &'static str, pub(super) &'static str);

pub(super) const UNSUPPORTED: MonitorError = MonitorError(
    "this machine lacks memory protection keys or syscall user dispatch",
    "a CPU with `pku` and Linux 5.11",
);

pub(super) const SIGNALS: MonitorError = MonitorError(
    "the program handles or blocks signals in a way that this would disturb",
    "leaving signals as they are",
);

/// They are allocated from the private heap, whose pages are never watched.
struct Resources {
    selector: Box<AtomicU8>,
    stack: Vec<u8>,
    /// The signal stack that ours has replaced.
    replaced: Option<libc::stack_t>,
    on_exit: fn(),
}

impl ThreadId {
    #[inline]
    pub(in crate::check) fn current() -> Self {
        // SAFETY: the call only reads a register.
        Self(unsafe { libc::pthread_self() })
    }

    /// The pages of its control block. Linux writes there when it reschedules the thread, and kills the
    /// process if a key denies that.
    pub(super) fn control_block(self) -> Range<u64> {
        pages_of(&(self.0 - PAGE / 4..self.0 + PAGE * 3 / 4))
    }
}

/// Gives this thread a selector and a signal stack. `on_exit` is called when the thread ends.
pub(super) fn prepare(on_exit: fn()) -> Result<(), MonitorError> {
    let prepare = |resources: &RefCell<Option<Resources>>| {
        let resources = &mut *resources.borrow_mut();
        let resources = match resources {
            Some(resources) => resources,
            None => resources.insert(Resources::new(on_exit)?),
        };
        host_step::set_selector(&resources.selector);
        resources.install_stack().then_some(()).ok_or(SIGNALS)
    };
    RESOURCES.try_with(prepare).unwrap_or(Err(SIGNALS))
}

/// Whether this thread has begun to end, and has given up its resources.
pub(super) fn is_ending() -> bool {
    RESOURCES.try_with(|_| ()).is_err()
}

/// Whether the program's own signal handlers would work while pages have keys.
///
/// A handler starts with every key denied, in whichever thread it runs, so its system calls could fail.
/// Only the handlers of crashes are tolerated, and only if they leave our two signals unblocked.
pub(super) fn tolerates_handlers() -> bool {
    (1..=libc::SIGRTMAX()).filter(|signal| ![SIGSEGV, SIGBUS, SIGSYS].contains(signal)).all(
        |signal| {
            // SAFETY: zeros are a valid action, and the calls only fill it in and read it.
            unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, null(), &mut action);
                [SIG_DFL, SIG_IGN].contains(&action.sa_sigaction)
                    || [SIGABRT, SIGFPE, SIGILL].contains(&signal)
                        && [SIGSEGV, SIGSYS]
                            .iter()
                            .all(|&ours| libc::sigismember(&action.sa_mask, ours) == 0)
            }
        },
    )
}

#[inline]
pub(super) fn is_monitored() -> bool {
    IS_MONITORED.get()
}

/// Turns the traps on, and those for accesses only if `keys` are given. The thread has been [prepared](prepare).
#[inline]
pub(super) fn arm(keys: Option<&Keys>) {
    IS_MONITORED.set(true);
    select(true);
    keys.inspect(|keys| keys.deny());
}

/// Turns the traps off.
#[inline]
pub(super) fn disarm() {
    select(false);
    IS_MONITORED.set(false);
}

/// Says whether this thread's system calls are trapped.
#[inline]
pub(super) fn select(traps: bool) {
    // SAFETY: the pointer is null, or leads to this thread's resources, which clear it when they go.
    if let Some(selector) = unsafe { SELECTOR.get().as_ref() } {
        selector.store(traps.into(), Relaxed);
    }
}

fn current_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: the call only fills it in.
    unsafe { libc::sigaltstack(null(), &mut stack) };
    stack
}

impl Resources {
    fn new(on_exit: fn()) -> Result<Self, MonitorError> {
        let selector = Box::new(AtomicU8::new(0));
        // SAFETY: the selector lasts until `drop` turns this off. While it is zero, nothing is trapped.
        let enable = || unsafe {
            libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 1_u64, 0_u64, 0_u64, selector.as_ptr())
        };
        if !host_step::prepare() || enable() != 0 {
            return Err(UNSUPPORTED);
        }
        SELECTOR.set(&raw const *selector);
        Ok(Self {
            selector,
            stack: Vec::with_capacity(SIGNAL_STACK_BYTES),
            replaced: None,
            on_exit,
        })
    }

    fn install_stack(&mut self) -> bool {
        let ours = libc::stack_t {
            ss_sp: self.stack.as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: SIGNAL_STACK_BYTES,
        };
        let current = current_stack();
        if current.ss_sp == ours.ss_sp {
            return true;
        }
        self.replaced = Some(current);
        // SAFETY: the memory lasts until `drop` puts the other stack back.
        unsafe { libc::sigaltstack(&ours, null_mut()) == 0 }
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        (self.on_exit)();
        SELECTOR.set(null());
        let current = current_stack();
        // SAFETY: the calls end the system's use of the selector and of the stack.
        unsafe {
            libc::prctl(PR_SET_SYSCALL_USER_DISPATCH, 0_u64, 0_u64, 0_u64, 0_u64);
            if let Some(replaced) =
                self.replaced.filter(|_| current.ss_sp == self.stack.as_mut_ptr().cast())
            {
                libc::sigaltstack(&replaced, null_mut());
            }
        }
        // A handler that has called `exit` is still running there.
        if current.ss_flags & libc::SS_ONSTACK != 0 {
            std::mem::forget(std::mem::take(&mut self.stack));
        }
    }
}
