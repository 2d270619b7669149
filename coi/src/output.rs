//! Keeping the host's and the device's standard output in order.
//!
//! Both write to the same descriptor, so it is enough that the host has nothing buffered when it
//! launches, and the device nothing when it finishes.

#![allow(unsafe_code)]

use std::io::Write;
use std::thread::{self, ThreadId};

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
}

/// Which host threads flush: see [`Program::ordered_output`](crate::Program::ordered_output).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Unordered,
    FlushedBy(ThreadId),
    FlushedByAll,
}

thread_local! {
    static THIS_THREAD: ThreadId = thread::current().id();
}

impl Output {
    pub(crate) fn new(ordered: Option<bool>) -> Self {
        match ordered {
            None => Self::FlushedBy(thread::current().id()),
            Some(true) => Self::FlushedByAll,
            Some(false) => Self::Unordered,
        }
    }

    #[inline]
    pub(crate) fn flush_host(self) {
        match self {
            Self::Unordered => return,
            Self::FlushedBy(thread) if THIS_THREAD.with(|this| *this != thread) => {}
            _ => flush_rust(),
        }
        flush_c();
    }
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
