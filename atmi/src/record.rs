//! Telling observers and the trace what becomes of a task.

use std::panic::{AssertUnwindSafe, catch_unwind};

use offlane_os::clock;

use crate::scheduler::{Extras, Scheduler, node};
use crate::{Cause, State, Task};

impl Extras {
    /// Notes the time at which the task enters `state`, unless a GPU has, and tells its observer.
    pub(crate) fn note(&mut self, state: State) {
        let Some(times) = &mut self.times else { return };
        let time = match state {
            State::Created => None,
            State::Waiting => Some(&mut times.launched),
            State::Ready => Some(&mut times.ready),
            State::Running => Some(&mut times.started),
            State::Finished | State::Failed => Some(&mut times.ended),
        };
        time.into_iter().filter(|time| time.is_zero()).for_each(|time| *time = clock::now());
        if let Some(observer) = &self.observer {
            // The panic has been printed, and the scheduler must go on.
            let _ = catch_unwind(AssertUnwindSafe(|| observer.changed(state, times)))
                .map_err(Cause::panicked);
        }
    }

    /// Adds the task in a node to the trace, if it has run.
    pub(crate) fn trace(&self, scheduler: &Scheduler, index: u32) {
        let (Some(name), Some(times)) = (&self.name, self.times) else { return };
        if !times.started.is_zero() {
            offlane_trace::task(&offlane_trace::Task {
                name,
                id: scheduler.handle(index).to_raw(),
                group: node(index).join().map_or(0, |join| scheduler.handle(join).to_raw()),
                after: &self.after.iter().copied().map(Task::to_raw).collect::<Vec<_>>(),
                time: times.started..times.ended,
                queue: self.queue,
            });
        }
    }
}
