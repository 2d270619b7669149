//! Changing the exit status of a process that has failed its check, so that a test runner shows
//! which process it was.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::{FAILED, Recorder};

/// The process that has failed its check. A child that it forks has not.
static CULPRIT: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub(super) fn watch() {
    // SAFETY: the handler does not unwind, and the libraries that hold checkers are never unloaded.
    unsafe { on_exit(finish, std::ptr::null_mut()) };
}

pub(super) fn fail() {
    CULPRIT.store(std::process::id(), SeqCst);
}

extern "C" fn finish(status: c_int, _: *mut c_void) {
    Recorder::current().into_iter().flatten().for_each(Recorder::flush);
    if status as u8 == 0 && CULPRIT.load(SeqCst) == std::process::id() {
        // SAFETY: glibc lets a handler exit again. It then runs the remaining handlers, flushes the
        // streams, and ends with the later status.
        unsafe { libc::exit(FAILED.into()) }
    }
}
