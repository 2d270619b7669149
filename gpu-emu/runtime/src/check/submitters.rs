//! Which test and which call submitted each packet, so that a finding can name them.
//!
//! Only the submitting thread knows its test and its call. They are recorded when that thread
//! reserves the packet's slot, which is before any worker can see the packet.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use offlane_isa::Launch;
use offlane_report::findings::current_test;
use parking_lot::Mutex;

use super::program::Submission;
use crate::process::Process;

/// Whether this process runs under the checker. In other processes, `note_submitter` costs only one
/// load.
static IS_ON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Default)]
pub(super) struct Submitter {
    pub(super) test: Option<Arc<str>>,
    pub(super) submission: Option<Submission>,
}

/// The first packet of a run of packets that one thread has reserved, and their submitter.
type Change = (u64, Submitter);

/// The changes of submitter in each queue, oldest first, keyed by the queue's address.
pub(super) struct Submitters(Mutex<HashMap<u64, VecDeque<Change>>>);

/// Records that the calling thread has reserved the slots of `queue` from packet `first` on.
#[inline]
pub(crate) fn note_submitter(queue: u64, first: u64) {
    if IS_ON.load(Relaxed)
        && let Ok(runtime) = Process::current().runtime()
        && let Some(checks) = &runtime.services.checks
    {
        let submitter =
            Submitter { test: current_test().map(Arc::from), submission: Submission::current() };
        let header = runtime.services.slabs.queues.holding(queue);
        checks.submitters.note(
            queue,
            header.map_or(0, |it| it.read_index().load(Relaxed))..first,
            submitter,
        );
    }
}

/// Removes the entries whose packets all come before `packet`.
fn forget_before(changes: &mut VecDeque<Change>, packet: u64) {
    changes.drain(..changes.partition_point(|it| it.0 <= packet).saturating_sub(1));
}

impl Submitters {
    pub(super) fn new() -> Self {
        IS_ON.store(true, Relaxed);
        Self(Mutex::default())
    }

    /// Records `submitter` for the packets from `earlier.end` on. The packets in `earlier` have not
    /// completed, so their entries are kept.
    fn note(&self, queue: u64, earlier: std::ops::Range<u64>, submitter: Submitter) {
        let mut queues = self.0.lock();
        let (changes, first) = (queues.entry(queue).or_default(), earlier.end);
        // This is a new queue, which may have the address of a destroyed one.
        if first == 0 {
            changes.clear();
        }
        forget_before(changes, earlier.start);
        // Threads that share a queue may get here in any order, so each adds its own entry even if
        // the previous one is the same.
        if submitter.test.is_some() || submitter.submission.is_some() || !changes.is_empty() {
            changes.insert(changes.partition_point(|it| it.0 < first), (first, submitter));
        }
    }

    /// The submitter of `launch`. Packets are launched in order, so the entries of earlier packets
    /// are dropped.
    pub(super) fn of(&self, launch: &Launch) -> Submitter {
        let mut queues = self.0.lock();
        let Some(changes) = queues.get_mut(&launch.queue) else { return Submitter::default() };
        forget_before(changes, launch.id);
        changes.front().filter(|it| it.0 <= launch.id).map(|it| it.1.clone()).unwrap_or_default()
    }
}
