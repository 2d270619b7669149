//! Kernels that are not checked to their end. None may pass for checked.
//!
//! A kernel is marked as running from its doorbell until just before its completion signal changes,
//! so the command knows of it however the process ends. At an exit, the kernels first get time to end.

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

/// A dispatch notes its source line whenever it has run for this many nanoseconds more.
pub(super) const NOTE_INTERVAL: u64 = 100_000_000;

/// The time after which an exit that has not ended is taken to wait for a kernel.
const EXIT_TIME: Duration = Duration::from_secs(5);

const ABANDONED: &str = "it had not finished when its queue was destroyed";

/// A kernel that has been queued or has begun. If this is dropped, its queue has abandoned it.
pub(crate) struct Pending {
    recorder: &'static Recorder,
    kernel: Arc<Kernel>,
    running: Mutex<Option<Running>>,
}

impl Checks {
    pub(crate) fn mark(&self, kernel: Arc<Kernel>) -> Pending {
        // Not before the first launch, so that it runs before the handlers that unload the kernels.
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        if !IS_REGISTERED.load(Relaxed) && !IS_REGISTERED.swap(true, Relaxed) {
            // SAFETY: the function does not unwind, and glibc runs it early if its library is unloaded.
            unsafe { libc::atexit(wait_at_exit) };
        }
        let running = Mutex::new(Some(self.recorder.begin(&kernel.name)));
        Pending { recorder: self.recorder, kernel, running }
    }

    /// Waits for the kernels that `queues` have now, as long as one of them ends within each `patience`.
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
    // A callback that exits has a fault to tell of, and holds up every other callback.
    if let Some(runtime) = Process::current().runtime_if_unlocked()
        && let Some(checks) = &runtime.services.checks
        && !events::is_this_thread()
    {
        // A kernel may be waiting for a later exit handler, or for the end of the process.
        checks.checker.excuse_hangs(Duration::MAX);
        checks.wait_for(&runtime.queues.all());
        checks.checker.excuse_hangs(EXIT_TIME);
    }
}

impl Pending {
    /// Nothing of it is left to check.
    pub(crate) fn finish(&self) {
        self.running.lock().take();
    }

    /// Its dispatch is over. Call it before the client can know that.
    pub(super) fn end(&self, failure: Option<&Failure>, is_cancelled: bool) {
        match failure {
            Some(it) if it.status == HSA_STATUS_ERROR_FATAL => self.give_up(&it.report),
            None if is_cancelled => self.give_up(ABANDONED),
            _ => self.finish(),
        }
    }

    /// Records why the rest of it goes unchecked, unless it has finished.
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
