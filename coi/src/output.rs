//! Keeping the host's and the device's standard output in order.
//!
//! Both write to the same descriptor, so it is enough that the host has nothing buffered when it
//! launches, and the device nothing when it finishes.

#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

pub(crate) use offlane_thread::stdio::flush_stdout as flush_rust;

/// If another thread still has C's `stdout` locked after this many tries, the flush is skipped.
const TRIES: u32 = 200;
const TRY_PERIOD: Duration = Duration::from_micros(100);

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
}

#[inline]
pub(crate) fn flush_host(with_rust: bool) {
    if with_rust {
        flush_rust();
    }
    flush_c();
}

/// Takes no lock unless there is something to write. `fflush(NULL)` would wait for readers of stdin.
#[inline]
pub(crate) fn flush_c() {
    // SAFETY: glibc never frees its standard streams, and `__fpending` only compares two fields.
    if unsafe { __fpending(stdout) } > 0 {
        flush_c_unless_kept();
    }
}

#[cold]
fn flush_c_unless_kept() {
    static WAS_KEPT: AtomicBool = AtomicBool::new(false);
    // SAFETY: the stream is unlocked only if this thread has locked it.
    let try_to_flush = || unsafe {
        let stream = stdout;
        let is_locked = ftrylockfile(stream) == 0;
        if is_locked {
            libc::fflush(stream);
            funlockfile(stream);
        }
        is_locked
    };
    let retries = if WAS_KEPT.load(Relaxed) { 0 } else { TRIES };
    let retry = |_| {
        std::thread::sleep(TRY_PERIOD);
        try_to_flush()
    };
    WAS_KEPT.store(!try_to_flush() && !(0..retries).any(retry), Relaxed);
}

/// In a device: makes `file` the standard stream with this number.
pub(crate) fn redirect(stream: std::os::fd::RawFd, file: &std::fs::File) -> rustix::io::Result<()> {
    match stream {
        libc::STDOUT_FILENO => rustix::stdio::dup2_stdout(file),
        _ => rustix::stdio::dup2_stderr(file),
    }
}
