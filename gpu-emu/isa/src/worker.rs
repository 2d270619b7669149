//! What one thread needs in order to run work-groups.

use std::fmt;

use crate::code::Loader;
use crate::dispatch::Dispatch;
use crate::fault::Fault;
use crate::group::{Progress, WorkGroup};
use crate::memory::SpanCache;

/// Runs work-groups on the calling thread.
pub struct Worker<M> {
    machine: M,
    spans: SpanCache,
}

impl<M: Loader> Worker<M> {
    /// A worker whose kernels reach what `machine` lets them.
    pub fn new(machine: M) -> Self {
        Self { machine, spans: SpanCache::default() }
    }

    /// The machine. Replacing it does not end the promise of the old one.
    pub fn machine(&mut self) -> &mut M {
        &mut self.machine
    }

    /// Stops using the spans that the machine has given, so that their memory can go.
    pub fn forget(&mut self) {
        self.flush_counts();
        self.spans = SpanCache::default();
    }

    /// Gives the machine all that has been [counted](crate::Machine::count) and that it has not had yet.
    pub fn flush_counts(&mut self) {
        self.spans.sums.flush(&mut self.machine);
    }

    /// Runs `group` until it has taken about `budget` branches. After a fault, it is finished.
    /// The fault is boxed, so that the usual result is small enough to pass on in registers.
    pub fn run(&mut self, group: &mut WorkGroup, budget: u32) -> Result<Progress, Box<Fault>> {
        group.run(&mut self.spans, &mut self.machine, budget)
    }

    /// Runs each group of `dispatch` to its end, one after another. So none may wait for a later one.
    pub fn run_all(&mut self, dispatch: &Dispatch) -> Result<(), Fault> {
        let mut group = WorkGroup::default();
        for index in 0..dispatch.groups() {
            group.start(dispatch, index).map_err(|fault| *fault)?;
            while self.run(&mut group, 2048).map_err(|fault| *fault)? != Progress::Finished {}
        }
        self.flush_counts();
        Ok(())
    }
}

impl<M> fmt::Debug for Worker<M> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Worker").finish_non_exhaustive()
    }
}
