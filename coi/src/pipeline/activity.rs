//! What a pipeline's unfinished calls are doing, and whether the program still wants them to
//! finish.
//!
//! Closing a device uses this to tell slow calls from calls that can never finish. Each mark is the
//! number of a call, so it stops mattering when that call finishes, and never needs clearing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use offlane_thread::exit::Exit;
use parking_lot::Mutex;

use super::PipelineState;
use crate::event::{Latch, is_dispatching};

/// Why calls may never finish. If several apply, the later variant is the better explanation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StallReason {
    Event,
    Exit,
    Timeout,
    Panic,
}

impl fmt::Display for StallReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Event => "an event that is waited for was never signalled",
            Self::Exit => "the program exited in the middle of a wait",
            Self::Timeout => "a wait had timed out",
            Self::Panic => "the program panicked",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Running,
    /// It is waiting for another pipeline, or for a CPU.
    Waiting,
    Held(StallReason),
}

impl Activity {
    pub(crate) fn stall_reason(self) -> Option<StallReason> {
        if let Self::Held(reason) = self { Some(reason) } else { None }
    }

    /// The activity of a pipeline that has finished a call since it was last checked.
    pub(crate) fn moving(self) -> Self {
        if self.stall_reason() > Some(StallReason::Event) { self } else { Self::Running }
    }
}

#[derive(Default)]
pub(super) struct Marks {
    /// The last call whose wait has timed out.
    timed_out: AtomicU64,
    /// The call that a thread has last begun to wait for.
    pub(super) awaited: AtomicU64,
    /// The gates that the host has yet to open, by call.
    pub(super) shut_gates: Mutex<BTreeMap<u64, Arc<Latch>>>,
    /// In the order of their calls.
    awaits: Mutex<VecDeque<Await>>,
}

/// The device holds `call` back until `pipeline` has finished `awaited`.
struct Await {
    call: u64,
    pipeline: Weak<PipelineState>,
    awaited: u64,
}

impl PipelineState {
    /// Notes that the program has stopped waiting for call number `call`.
    #[cold]
    pub(crate) fn give_up(&self, call: u64) {
        self.marks.timed_out.fetch_max(call, Relaxed);
    }

    /// The first gate that is shut, up to that of call number `call`.
    fn shut_gate_before(&self, call: u64) -> Option<Arc<Latch>> {
        self.marks.shut_gates.lock().range(..=call).next().map(|(_, gate)| gate.clone())
    }

    /// Notes that call number `call` comes after call number `awaited` of `pipeline`.
    pub(super) fn note_await(&self, call: u64, pipeline: &Arc<Self>, awaited: u64) {
        let mut awaits = self.marks.awaits.lock();
        while awaits.front().is_some_and(|first| self.has_finished(first.call)) {
            awaits.pop_front();
        }
        awaits.push_back(Await { call, pipeline: Arc::downgrade(pipeline), awaited });
    }

    /// A shut gate that holds call number `call` back, in this pipeline or in one that it waits for.
    pub(super) fn gate_holding(self: &Arc<Self>, call: u64) -> Option<Arc<Latch>> {
        let mut searched_up_to = HashMap::new();
        let mut pending = vec![(self.clone(), call)];
        while let Some((pipeline, last)) = pending.pop() {
            let searched = searched_up_to.entry(Arc::as_ptr(&pipeline)).or_insert(0);
            if last <= *searched || pipeline.has_finished(last) {
                continue;
            }
            if let Some(gate) = pipeline.shut_gate_before(last).filter(|gate| !gate.is_set()) {
                return Some(gate);
            }
            let awaits = pipeline.marks.awaits.lock();
            let first = awaits.partition_point(|it| it.call <= *searched);
            let unsearched = awaits.range(first..).take_while(|it| it.call <= last);
            pending.extend(unsearched.filter_map(|it| Some((it.pipeline.upgrade()?, it.awaited))));
            *searched = last;
        }
        None
    }

    /// `None` once the calls up to number `last`, and their callbacks, have finished.
    pub(crate) fn activity(&self, last: u64) -> Option<Activity> {
        if self.progress(last).is_some() {
            // A callback may be waiting for this thread, or may be this very thread if it drops the
            // process.
            let is_calling_back = self.notifier.has_work_up_to(last) && !is_dispatching();
            return is_calling_back.then_some(Activity::Held(StallReason::Event));
        }
        let next = *self.unconfirmed().start();
        let reason = if let Some(&reason) = self.link.given_up.get() {
            reason
        } else if self.marks.timed_out.load(Relaxed) >= next {
            StallReason::Timeout
        } else if self.marks.awaited.load(Relaxed) >= next && Exit::current().is_some() {
            StallReason::Exit
        } else if self.shut_gate_before(next).is_some() {
            StallReason::Event
        } else {
            return Some(if self.running().is_some() {
                Activity::Running
            } else {
                Activity::Waiting
            });
        };
        Some(Activity::Held(reason))
    }

    /// Waits at most `limit` for call number `call`, without marking it as awaited. If the call has
    /// finished already, it sleeps instead.
    pub(crate) fn watch(&self, call: u64, limit: Duration) {
        if self.progress(call).is_some() {
            std::thread::sleep(limit / 1000);
        }
        self.block(Some(limit), || self.progress(call));
    }
}
