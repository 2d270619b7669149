//! Installing signal handlers, and cancelling threads.

use std::ffi::c_int;

use libc::{pthread_t, sighandler_t};
use mpi_accel::raw::{cancel, handlers};

use crate::{export, next};

/// Follows a call that has installed a handler, and gives the one that it replaced.
fn installed(signal: c_int, mut old: sighandler_t) -> sighandler_t {
    handlers::wrap(signal);
    handlers::unwrap(&mut old, &mut 0);
    old
}

export! {
    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
        let result = next::sigaction(signal, new, old);
        if result == 0 && !new.is_null() {
            handlers::wrap(signal);
        }
        if result == 0 && let Some(old) = old.as_mut() {
            handlers::unwrap(&mut old.sa_sigaction, &mut old.sa_flags);
        }
        result
    }

    fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
        installed(signal, next::signal(signal, handler))
    }

    fn bsd_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        signal(number, handler)
    }

    fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
        installed(signal, next::sysv_signal(signal, handler))
    }

    fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
        sysv_signal(signal, handler)
    }

    fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t {
        installed(signal, next::sigset(signal, handler))
    }

    fn pthread_cancel(thread: pthread_t) -> c_int {
        cancel::request(thread, || next::pthread_cancel(thread))
    }
}
