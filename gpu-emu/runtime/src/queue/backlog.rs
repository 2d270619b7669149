//! Under `offlane check`, tracking the first kernel of a queue that has not been launched yet.
//!
//! That kernel is marked as unfinished as soon as the doorbell rings, so that it is reported even
//! if the process ends before a worker has seen it. The backlog's lock is taken after the cursor's.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::Wake;

use super::Queue;
use super::packet::Request;
use crate::check::Pending;
use crate::loader::Kernel;
use crate::memory::Role;

#[derive(Default)]
pub(super) struct Backlog {
    /// No packet before this is a kernel that has yet to be launched.
    next: u64,
    /// The kernel of packet `next`.
    first: Option<Pending>,
    /// Whether a failure has stopped the queue. Hardware would not run the kernels behind it either.
    has_failed: bool,
}

/// What has happened to a queue.
pub(super) enum Change {
    /// It may have new packets.
    Rung,
    /// The packets before this one have been launched.
    Launched(u64),
    Failed,
    Cancelled,
}

/// Is woken each time the doorbell rings, on the ringing thread. The queue itself watches its
/// doorbell only while it is idle.
struct Listener(Weak<Queue>);

impl Wake for Listener {
    fn wake(self: Arc<Self>) {
        if let Some(queue) =
            self.0.upgrade().filter(|it| !it.is_cancelled() && it.doorbell.is_live())
        {
            queue.doorbell.watch(self.into());
            queue.update_backlog(Change::Rung);
        }
    }
}

impl Queue {
    pub(super) fn follow_backlog(self: &Arc<Self>) {
        if self.services.checks.is_some() {
            Arc::new(Listener(Arc::downgrade(self))).wake();
        }
    }

    #[inline]
    pub(super) fn update_backlog(&self, change: Change) {
        if self.services.checks.is_some() && !self.is_soft {
            self.apply(&mut self.backlog.lock(), change);
        }
    }

    fn apply(&self, backlog: &mut Backlog, change: Change) {
        match change {
            Change::Launched(next) if next > backlog.next => {
                backlog.first.take().inspect(Pending::finish);
                (backlog.next, backlog.has_failed) = (next, false);
            }
            Change::Failed => {
                backlog.first.take().inspect(Pending::finish);
                backlog.has_failed = true;
            }
            _ => {}
        }
        if backlog.first.is_none() && !backlog.has_failed && !self.is_cancelled() {
            let kernel = self.next_kernel(&mut backlog.next);
            backlog.first =
                self.services.checks.as_ref().zip(kernel).map(|(it, kernel)| it.mark(kernel));
        }
        if let Change::Cancelled = change {
            backlog.first = None;
        }
    }

    /// Advances `next` to the first packet that is a kernel dispatch or has not been written yet.
    fn next_kernel(&self, next: &mut u64) -> Option<Arc<Kernel>> {
        let ring_end = self.header.read_index().load(Relaxed).saturating_add(self.ring.size);
        while *next < self.doorbell.announced().min(ring_end) {
            if let Ok(Request::Dispatch(packet)) = self.ring.read(*next)?.request() {
                let code = self.services.memory.find(packet.kernel_object)?;
                let Role::Segment(segment) = &code.role else { return None };
                return segment.object.kernel_at(packet.kernel_object).cloned();
            }
            *next += 1;
        }
        None
    }

    /// How many packets before `end` have not completed, as long as a kernel is running or will run.
    pub(crate) fn unfinished_before(&self, end: u64) -> u64 {
        let cursor = self.cursor.lock();
        let is_busy = cursor.running > 0 || self.backlog.lock().first.is_some();
        if is_busy { end.saturating_sub(self.header.read_index().load(Relaxed)) } else { 0 }
    }
}
