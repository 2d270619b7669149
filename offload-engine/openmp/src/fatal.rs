//! Ending the program. A directive cannot return an error, because the program would then silently run the region on
//! the host.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use offlane_report::tell;

use crate::error::{Error, Result};
use crate::source::Site;

const FAILURE: i32 = 1;

/// The ids of the process and of the thread that is ending it. In a forked child, it may name the parent.
static EXITING_THREAD: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    /// Flushes every stream as `exit` does, which does not wait for a thread that is reading one.
    fn fcloseall() -> i32;
}

/// Runs the body of an exported function, and ends the program if it fails or panics.
#[inline]
pub(crate) fn guard<T>(site: Site, body: impl FnOnce() -> Result<T>) -> T {
    match offlane_ffi::catch(body) {
        Some(Ok(value)) => value,
        Some(Err(error)) => fail(site, &error),
        None => end(FAILURE),
    }
}

#[cold]
pub(crate) fn fail(site: Site, error: &Error) -> ! {
    claim();
    tell(format_args!("error{site}: {error}"));
    end(FAILURE)
}

/// Makes this the thread that ends the program, and says whether it is.
pub(crate) fn try_claim() -> bool {
    let pid = u64::from(std::process::id());
    let thread = pid << 32 | u64::from(rustix::thread::gettid().as_raw_pid().cast_unsigned());
    EXITING_THREAD
        .fetch_update(SeqCst, SeqCst, |exiting| {
            (exiting >> 32 != pid || exiting == thread).then_some(thread)
        })
        .is_ok()
}

/// Returns only in the thread that ends the program, so that there is one report and one status.
pub(crate) fn claim() {
    while !try_claim() {
        std::thread::park();
    }
}

/// Flushes the program's output and exits. Its handlers do not run, as they might offload again.
#[cold]
pub(crate) fn end(code: i32) -> ! {
    claim();
    crate::registration::remove();
    // SAFETY: none of the program's code runs on this thread afterwards.
    unsafe {
        fcloseall();
        libc::_exit(code)
    }
}
