//! Keeping the host's and the device's standard output in order.
//!
//! Both write to the same descriptor, so it is enough that the host has nothing buffered when it
//! launches, and the device nothing when it finishes.

#![allow(unsafe_code)]

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use offlane_thread::Thread;

/// A thread that holds the lock for longer than this is taken to be keeping it.
const PROBE_TIME: Duration = Duration::from_millis(50);

const PROBE_STACK_BYTES: usize = 64 << 10;

/// Probes that have timed out, and still wait for the lock.
static STUCK_PROBES: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// Finds out whether some thread is keeping Rust's `Stdout` locked, as one that writes a program's
/// results often does. A flush would then wait for ever, and the lock cannot be tried, so another
/// thread waits for it instead. Launches leave that buffer alone until it gets through.
pub(crate) fn probe_stdout() {
    struct Stuck;
    impl Drop for Stuck {
        fn drop(&mut self) {
            STUCK_PROBES.fetch_sub(1, Relaxed);
        }
    }
    let ((got_through, outcome), (leave, left)) = (sync_channel(1), sync_channel::<Stuck>(1));
    let probe = move || {
        drop(std::io::stdout().lock());
        let _ = got_through.send(());
        drop(left);
    };
    if STUCK_PROBES.load(Relaxed) == 0
        && Thread::start(c"offlane-probe", PROBE_STACK_BYTES, probe).is_ok()
        && outcome.recv_timeout(PROBE_TIME).is_err()
    {
        STUCK_PROBES.fetch_add(1, Relaxed);
        // It is dropped with the probe's end of the channel, or here if that is gone.
        let _ = leave.send(Stuck);
    }
}

#[inline]
pub(crate) fn flush_host(with_rust: bool) {
    if with_rust && STUCK_PROBES.load(Relaxed) == 0 {
        flush_rust();
    }
    flush_c();
}

/// Each library has a buffer of its own, so this must be called from the one that printed.
#[inline]
pub(crate) fn flush_rust() {
    // The next print meets the same error, and can report it.
    let _ = std::io::stdout().flush();
}

/// Takes no lock unless there is something to write. `fflush(NULL)` would wait for readers of stdin.
#[inline]
pub(crate) fn flush_c() {
    // SAFETY: glibc never frees its standard streams, and `__fpending` only compares two fields.
    unsafe {
        if __fpending(stdout) > 0 {
            libc::fflush(stdout);
        }
    }
}

/// In a device: makes `file` the standard stream with this number.
pub(crate) fn redirect(stream: std::os::fd::RawFd, file: &std::fs::File) -> rustix::io::Result<()> {
    match stream {
        libc::STDOUT_FILENO => rustix::stdio::dup2_stdout(file),
        _ => rustix::stdio::dup2_stderr(file),
    }
}
