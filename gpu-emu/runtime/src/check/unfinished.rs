//! Tracks the kernels that have not been checked to their end, so that none of them counts as
//! checked.
//!
//! A kernel is marked as running from when its doorbell rings until just before its completion
//! signal changes. `offlane check` therefore knows of an unfinished kernel however the process
//! ends. When the process exits, running kernels first get time to finish.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hsa_sys::HSA_STATUS_ERROR_FATAL;
use offlane_report::findings::{Recorder, Running};
use offlane_report::tell;
use parking_lot::Mutex;

use super::context::{Site, SourceContext};
use super::{Checks, DispatchChecks};
use crate::fault::Failure;
use crate::loader::Kernel;
use crate::process::Process;
use crate::queue::Queue;
use crate::{clock, events};

/// The interval in nanoseconds at which a running dispatch records its current source line.
pub(super) const NOTE_INTERVAL: u64 = 100_000_000;

/// If an exit takes longer than this, it is assumed to be waiting for a kernel, and hangs are
/// reported again.
const EXIT_TIME: Duration = Duration::from_secs(5);

const ABANDONED: &str = "it had not finished when its queue was destroyed";

/// A kernel that has been queued or has begun. If this is dropped before the kernel has finished,
/// the kernel is reported as abandoned by its queue.
pub(crate) struct Pending {
    recorder: &'static Recorder,
    kernel: Arc<Kernel>,
    running: Mutex<Option<Running>>,
}

impl Checks {
    pub(crate) fn mark(&self, kernel: Arc<Kernel>) -> Pending {
        // Exit handlers run in reverse order. Registering this one at the first launch makes it run
        // before the handlers that unload the kernels.
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.load(Relaxed) && !IS_REGISTERED.swap(true, Relaxed) {
            // SAFETY: the function does not unwind, and glibc runs it early if its library is
            // unloaded.
            unsafe { libc::atexit(wait_at_exit) };
        }
        let running = Mutex::new(Some(self.recorder.begin(&kernel.name)));
        Pending { recorder: self.recorder, kernel, running }
    }

    /// Waits for the kernels that are in `queues` now. Gives up if none of them ends for the time
    /// `patience`.
    fn wait_for(&self, queues: &[Arc<Queue>]) {
        let ends =
            Vec::from_iter(queues.iter().map(|queue| queue.header.write_index().load(Relaxed)));
        let (mut least, mut since) = (u64::MAX, Instant::now());
        loop {
            let left = queues.iter().zip(&ends).map(|(queue, &end)| queue.unfinished_before(end));
            match left.fold(0, u64::saturating_add) {
                0 => return,
                left if left < least => (least, since) = (left, Instant::now()),
                _ if since.elapsed() >= self.patience => break,
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        tell(format_args!(
            "the program exits, and its kernels have not finished after {:?}; \
             OFFLANE_CHECK_PATIENCE sets that time",
            self.patience
        ));
    }
}

extern "C" fn wait_at_exit() {
    // Do not wait if a callback has called `exit`. It is reporting a fault, and blocks all other
    // callbacks.
    if let Some(runtime) = Process::current().runtime_if_unlocked()
        && let Some(checks) = &runtime.services.checks
        && !events::is_this_thread()
    {
        // A kernel may be waiting for a later exit handler, or for the end of the process.
        checks.checker.suspend_hang_detection(Duration::MAX);
        checks.wait_for(&runtime.queues.all());
        checks.checker.suspend_hang_detection(EXIT_TIME);
    }
}

impl Pending {
    /// Records that nothing of the kernel is left to check.
    pub(crate) fn finish(&self) {
        self.running.lock().take();
    }

    /// Records the end of the dispatch. Call this before the client can observe that end.
    pub(super) fn end(&self, failure: Option<&Failure>, is_cancelled: bool) {
        match failure {
            Some(it) if it.status == HSA_STATUS_ERROR_FATAL => self.give_up(&it.report),
            None if is_cancelled => self.give_up(ABANDONED),
            _ => self.finish(),
        }
    }

    /// Records why the rest of the kernel goes unchecked, unless it has finished.
    pub(super) fn give_up(&self, reason: &str) {
        if let Some(_running) = self.running.lock().take() {
            self.recorder.unchecked(Some(&self.kernel.name), reason);
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.give_up(ABANDONED);
    }
}

impl DispatchChecks {
    /// Notes where a long dispatch is, in case its process is killed.
    pub(super) fn note_position(&self, Site { pc, callers, .. }: Site<'_>) {
        let now = clock::now();
        let next = |due| (due <= now).then_some(now + NOTE_INTERVAL);
        if self.next_note.fetch_update(Relaxed, Relaxed, next).is_ok() {
            let stack = SourceContext::of(self).stack(pc, callers);
            if let Some(running) = &*self.pending.running.lock() {
                self.checks.recorder.reached(running, &self.kernel.name, &stack);
            }
        }
    }
}
