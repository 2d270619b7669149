//! A kernel's output other than its result: prints that a test harness captures, and events for a
//! logger.
//!
//! If either is wanted, each call has an [`OutputScope`]. Dropping the scope forwards all the
//! kernel's output, so the output appears before the result is returned. If neither is wanted, a
//! call pays for one branch.

#[cfg(any(feature = "log", feature = "tracing"))]
mod events;
#[cfg(not(any(feature = "log", feature = "tracing")))]
#[path = "no_events.rs"]
mod events;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use coi::raw::ProcessExt;
use events::Events;

use crate::Result;
use crate::instance::Instance;

/// Whether this process is a test whose output is captured. Not every thread of one can tell.
pub(crate) fn is_captured() -> bool {
    static IS_CAPTURED: AtomicBool = AtomicBool::new(false);
    IS_CAPTURED.load(Relaxed) || {
        let is_captured = offlane_thread::stdio::is_captured();
        IS_CAPTURED.fetch_or(is_captured, Relaxed) || is_captured
    }
}

pub(crate) struct Output {
    /// Whether the process's output is held, for its callers to print.
    is_captured: bool,
    pub(crate) events: Events,
}

impl Output {
    pub(crate) fn new(is_captured: bool) -> Self {
        Self { is_captured, events: Events::default() }
    }
}

impl Instance {
    /// Comes before each call, on the thread that makes it.
    #[inline]
    pub(crate) fn begin_call(self: &Arc<Self>) -> Result<Option<Box<OutputScope>>> {
        if self.output.is_captured || events::are_wanted() {
            self.open_scope().map(Some)
        } else {
            Ok(None)
        }
    }

    #[cold]
    fn open_scope(self: &Arc<Self>) -> Result<Box<OutputScope>> {
        let call = self.output.events.begin(self)?;
        Ok(Box::new(OutputScope { instance: self.clone(), call }))
    }

    /// Passes on all that the process has said so far.
    pub(crate) fn flush_output(&self) {
        self.output.events.end(None);
        self.print_captured();
    }

    fn print_captured(&self) {
        let bytes = if self.output.is_captured { self.process.take_output() } else { Vec::new() };
        if !bytes.is_empty() {
            // The harness gives this to the test that the thread belongs to.
            print!("{}", String::from_utf8_lossy(&bytes));
        }
    }
}

/// A call whose output has not been forwarded to its caller yet. Dropping this forwards it.
pub(crate) struct OutputScope {
    instance: Arc<Instance>,
    /// Its number among the calls whose events are wanted.
    call: Option<u64>,
}

impl OutputScope {
    /// What passes on the call's events, from any thread, once the call has ended.
    pub(crate) fn finisher(&self) -> impl FnOnce() + Send + use<> {
        let (instance, call) = (self.instance.clone(), self.call);
        move || instance.output.events.end(call)
    }
}

impl Drop for OutputScope {
    fn drop(&mut self) {
        self.instance.output.events.end(self.call);
        self.instance.print_captured();
    }
}
