//! Keeping the client's callbacks from running during the client's own destructors.
//!
//! HIP sees a signal reach zero, considers the work done, and lets the program exit. HIP's handler
//! for that signal may not have run yet, and crashes if it runs among HIP's destructors. So an exit
//! handler waits for the callbacks that are due. Later exit handlers may still use the GPU, so
//! callbacks keep running, and from then on each read of a signal also waits for them.

#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::events;
use crate::process::Process;

/// The wait is limited, since a callback may be waiting for the thread that is exiting.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Set at the exit, and cleared for good once a wait for callbacks has timed out.
static WAITS_FOR_CALLBACKS: AtomicBool = AtomicBool::new(false);

/// Call it before a handler is registered.
pub(crate) fn install() {
    extern "C" fn at_exit() {
        WAITS_FOR_CALLBACKS.store(true, Relaxed);
        wait_for_callbacks();
    }
    static INSTALLED: Once = Once::new();
    // SAFETY: the library is never unloaded.
    INSTALLED.call_once(|| _ = unsafe { libc::atexit(at_exit) });
}

/// Returns `value`, which was read from a signal. During the exit, it first waits for the callbacks
/// that are due.
#[inline]
pub(crate) fn after_callbacks<T>(value: T) -> T {
    if WAITS_FOR_CALLBACKS.load(Relaxed) {
        wait_for_callbacks();
    }
    value
}

#[cold]
fn wait_for_callbacks() {
    let Some(runtime) = Process::current().runtime_if_unlocked() else { return };
    let start = Instant::now();
    while !events::is_this_thread() && runtime.services.events.has_due_calls() {
        if start.elapsed() > TIMEOUT {
            return WAITS_FOR_CALLBACKS.store(false, Relaxed);
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}
