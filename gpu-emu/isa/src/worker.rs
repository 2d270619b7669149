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
    /// Creates a worker whose kernels can access the memory that `machine` provides.
    pub fn new(machine: M) -> Self {
        Self { machine, spans: SpanCache::default() }
    }

    /// The machine. If it is replaced, the spans that the old machine returned must still stay
    /// valid, as [`Machine`](crate::Machine) requires.
    pub fn machine(&mut self) -> &mut M {
        &mut self.machine
    }

    /// Stops using the spans that the machine has returned, so that their memory can be freed.
    pub fn forget(&mut self) {
        self.flush_counts();
        self.spans = SpanCache::default();
    }

    /// Passes all pending sums to [`Machine::count`](crate::Machine::count).
    pub fn flush_counts(&mut self) {
        self.spans.sums.flush(&mut self.machine);
    }

    /// Runs `group` until it has taken about `budget` branches. After a fault, it is finished.
    /// The fault is boxed, so that the usual result is small enough to pass on in registers.
    pub fn run(&mut self, group: &mut WorkGroup, budget: u32) -> Result<Progress, Box<Fault>> {
        group.run(&mut self.spans, &mut self.machine, budget)
    }

    /// Runs each group of `dispatch` to its end, one after another. A group that waits for a later
    /// group therefore never ends.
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
