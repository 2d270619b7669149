//! Noticing a fork without a system call. A child shares its parent's mappings, and must not use them.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);
static COUNTING: AtomicBool = AtomicBool::new(false);

/// A number that is different in any child forked after this call.
#[inline]
pub fn fork_count() -> u32 {
    // Not a `Once`, which a fork could leave locked. Registering twice does no harm.
    if !COUNTING.load(Relaxed) {
        start_counting();
    }
    FORKS.load(Relaxed)
}

#[cold]
fn start_counting() {
    extern "C" fn count() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only adds to an atomic, which is async-signal-safe.
    COUNTING.store(unsafe { libc::pthread_atfork(None, None, Some(count)) } == 0, Relaxed);
}
