//! Keeping the client's callbacks out of its own teardown.
//!
//! HIP sees a signal reach zero, takes the work for done, and lets the program exit. Its handler for
//! that signal may not have run yet, and crashes if it runs among HIP's destructors. So the exit waits
//! for the callbacks that are due. Later exit handlers may still use the GPU, so callbacks go on, and
//! whoever looks at a signal from then on waits for them too.

#![allow(unsafe_code)]

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::events;
use crate::process::Process;

/// A callback may be waiting for the very thread that exits.
const PATIENCE: Duration = Duration::from_secs(2);

/// Set at the exit, and cleared for good when a callback has outlasted the patience.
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

/// Returns `value`, which the client is about to learn from a signal.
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
        if start.elapsed() > PATIENCE {
            return WAITS_FOR_CALLBACKS.store(false, Relaxed);
        }
        std::thread::sleep(Duration::from_micros(100));
    }
}
