//! Finding out how the process is exiting, for code that has work to finish first.
//!
//! Such work is finished however long it takes, unless the program has given up on it. It has done
//! so if it has panicked, or if it exits while one of its threads is still waiting for that work.
//! The work then gets only a short grace period.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

/// How long work that has been given up may still take.
pub const GRACE: Duration = Duration::from_secs(2);

/// The same, when the program is not known to be failing or interrupted.
const LONG_GRACE: Duration = Duration::from_secs(5);

/// A wait that is this long is explained on standard error.
pub const SILENCE: Duration = Duration::from_secs(10);

/// The status of a Rust program whose main thread has panicked.
const PANIC_STATUS: c_int = 101;

static EXITING_THREAD: AtomicI32 = AtomicI32::new(0);
static STATUS: AtomicI32 = AtomicI32::new(0);

type Handler = extern "C" fn(c_int, *mut c_void);

unsafe extern "C" {
    fn on_exit(handler: Handler, argument: *mut c_void) -> c_int;
    static __ehdr_start: libc::Elf64_Ehdr;
}

/// The exit that is under way.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    thread: i32,
    status: c_int,
}

impl Exit {
    /// `None` until a hook from [`at_exit`] has been reached.
    pub fn current() -> Option<Self> {
        let thread = Some(EXITING_THREAD.load(SeqCst)).filter(|&thread| thread != 0)?;
        Some(Self { thread, status: STATUS.load(SeqCst) })
    }

    /// Whether the caller is the thread that exits.
    pub fn is_by_this_thread(self) -> bool {
        self.thread == rustix::thread::gettid().as_raw_pid()
    }

    /// How long the work that a thread is still waiting for may take.
    pub fn grace(self) -> Duration {
        if self.status == 0 { LONG_GRACE } else { GRACE }
    }
}

/// Whether this thread is unwinding, or the process is exiting because its main thread has panicked.
pub fn is_panicking() -> bool {
    std::thread::panicking() || Exit::current().is_some_and(|exit| exit.status == PANIC_STATUS)
}

/// Has `Hook` run when the process exits, or when the library with this code is unloaded.
pub fn at_exit<Hook: ExitHook>() {
    extern "C" fn with_status<Hook: ExitHook>(status: c_int, _: *mut c_void) {
        STATUS.store(status, SeqCst);
        without_status::<Hook>();
    }
    extern "C" fn without_status<Hook: ExitHook>() {
        EXITING_THREAD.store(rustix::thread::gettid().as_raw_pid(), SeqCst);
        let _ = std::panic::catch_unwind(Hook::run);
    }
    // SAFETY: the ELF header is mapped and never written. Only `atexit` forgets a handler whose
    // library is unloaded, so `on_exit` is given one only from the executable.
    unsafe {
        let program_headers = (&raw const __ehdr_start).addr() as u64 + __ehdr_start.e_phoff;
        if program_headers == libc::getauxval(libc::AT_PHDR) {
            on_exit(with_status::<Hook>, std::ptr::null_mut());
        } else {
            libc::atexit(without_status::<Hook>);
        }
    }
}

/// What [`at_exit`] runs. It is a type because `atexit` passes no argument.
pub trait ExitHook {
    /// By default nothing, which still makes [`Exit::current`] work.
    fn run() {}
}
