//! The runtime's own threads. They inherit neither the signal mask nor the floating-point modes of
//! the thread that starts them.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::time::Duration;
use std::{io, ptr, thread};

use offlane_thread::{Thread, USER_STACK_BYTES};

/// How long the exit handlers may take when a fault's callback has called `exit`.
const EXIT_TIME: Duration = Duration::from_secs(3);

thread_local!(static IS_OURS: Cell<bool> = const { Cell::new(false) });

/// Whether this is one of the runtime's own threads.
pub(crate) fn is_ours() -> bool {
    IS_OURS.get()
}

/// Starts a thread that leaves the program's signals to the program's threads.
pub(crate) fn spawn(
    name: &'static CStr,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<Thread> {
    let (mut blocked, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises the one set, and `pthread_sigmask` the other.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for own in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGPROF] {
            libc::sigdelset(blocked.as_mut_ptr(), own);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let spawned = Thread::start(name, USER_STACK_BYTES, || {
        IS_OURS.set(true);
        body();
    });
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned
}

/// Undoes what `-ffast-math` or `feenableexcept` did to the thread that started this one.
pub(crate) fn reset_floating_point() {
    unsafe extern "C" {
        fn fesetenv(environment: *const libc::c_void) -> libc::c_int;
    }
    // SAFETY: this is glibc's `FE_DFL_ENV`, the environment that Rust assumes.
    unsafe { fesetenv(ptr::without_provenance(usize::MAX)) };
}

/// Runs `call`. If that calls `exit`, then `on_exit` runs before any of the exit handlers. The exit
/// handlers then have a limited time, since they may wait for the kernel that failed.
pub(crate) fn if_it_exits(call: impl FnOnce(), on_exit: impl FnOnce() + 'static) {
    struct Pending(Cell<Option<Box<dyn FnOnce()>>>);

    impl Drop for Pending {
        fn drop(&mut self) {
            if let Some(on_exit) = self.0.take() {
                on_exit();
                let _ = spawn(c"offlane-exit", finish_exit);
            }
        }
    }

    // The first thing that `exit` does is to drop the calling thread's thread-local variables.
    thread_local!(static PENDING: Pending = const { Pending(Cell::new(None)) });
    PENDING.with(|it| it.0.set(Some(Box::new(on_exit))));
    call();
    PENDING.with(|it| it.0.take());
}

fn finish_exit() {
    thread::sleep(EXIT_TIME);
    offlane_report::tell("the program is stuck on its way out after the fault, so it ends here");
    // SAFETY: null stands for every stream, and the process has already chosen to end.
    unsafe {
        libc::fflush(ptr::null_mut());
        libc::_exit(libc::EXIT_FAILURE);
    }
}
