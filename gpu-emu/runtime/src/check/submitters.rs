//! Which test submitted each packet, so that a finding can name it.
//!
//! Only the submitting thread knows its test. It is asked when it reserves the packet's slot, which is
//! before any worker can see the packet.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use offlane_isa::Launch;
use offlane_report::findings::current_test;
use parking_lot::Mutex;

use crate::process::Process;

/// Whether this process has been checked, so that the others pay one load.
static IS_ON: AtomicBool = AtomicBool::new(false);

/// The first packet of a stretch that one test has submitted, and the test.
type Change = (u64, Option<Arc<str>>);

/// By the address of each queue, the oldest first.
pub(super) struct Submitters(Mutex<HashMap<u64, VecDeque<Change>>>);

/// The calling thread has reserved the slots of `queue` from that of packet `first` on.
#[inline]
pub(crate) fn note_submitter(queue: u64, first: u64) {
    if IS_ON.load(Relaxed)
        && let Ok(runtime) = Process::current().runtime()
        && let Some(checks) = &runtime.services.checks
    {
        checks.submitters.note(queue, first, current_test().as_deref());
    }
}

impl Submitters {
    pub(super) fn new() -> Self {
        IS_ON.store(true, Relaxed);
        Self(Mutex::default())
    }

    fn note(&self, queue: u64, first: u64, test: Option<&str>) {
        let mut queues = self.0.lock();
        let changes = queues.entry(queue).or_default();
        // The address may have been another queue's.
        if first == 0 {
            changes.clear();
        }
        // Threads that share a queue may come in either order, so none relies on the entry before its own.
        if test.is_some() || !changes.is_empty() {
            changes
                .insert(changes.partition_point(|it| it.0 < first), (first, test.map(Arc::from)));
        }
    }

    /// Packets are launched in order, so the earlier ones are forgotten.
    pub(super) fn of(&self, launch: &Launch) -> Option<Arc<str>> {
        let mut queues = self.0.lock();
        let changes = queues.get_mut(&launch.queue)?;
        changes.drain(..changes.partition_point(|it| it.0 <= launch.id).checked_sub(1)?);
        changes.front()?.1.clone()
    }
}
