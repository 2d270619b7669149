//! Reporting a grid's progress to its analyses. A grid without analyses pays one test for each
//! batch.

use offlane_isa::{Fault, Progress, WorkGroup};

use super::Grid;
use super::machine::WorkerState;
use crate::clock;

/// The nanoseconds between two reports that a grid still runs.
const INTERVAL: u64 = 100_000_000;

/// The progress that a runner has not yet reported.
pub(super) struct Reporter {
    finished: u64,
    /// The time of the next report that the grid is still running.
    due: u64,
}

impl Reporter {
    pub(super) fn new(grid: &Grid) -> Self {
        Self { finished: 0, due: grid.start + INTERVAL }
    }

    /// Runs `group` until it has taken about `budget` branches.
    #[inline]
    pub(super) fn run(
        &mut self,
        grid: &Grid,
        worker: &mut WorkerState,
        group: &mut WorkGroup,
        budget: u32,
    ) -> Result<Progress, Box<Fault>> {
        let progress = worker.run(group, budget);
        if worker.has_reached_host() {
            grid.analyses.iter().for_each(|it| it.reached_host_memory());
        }
        match progress {
            Ok(Progress::Finished) => self.finished += 1,
            Ok(_) => self.report(grid, worker, Some(group)),
            Err(_) => {}
        }
        progress
    }

    /// `group` is one that has not finished.
    pub(super) fn report(
        &mut self,
        grid: &Grid,
        worker: &mut WorkerState,
        group: Option<&WorkGroup>,
    ) {
        if grid.analyses.is_empty() {
            return;
        }
        if let count @ 1.. = std::mem::take(&mut self.finished) {
            grid.analyses.iter().for_each(|it| it.groups_finished(count));
        }
        let now = clock::roughly_now();
        if now >= self.due {
            self.due = now + INTERVAL;
            let wave = group.and_then(WorkGroup::ready_wave);
            grid.analyses.iter().for_each(|it| it.is_running(wave));
            grid.take_counts(worker);
        }
    }
}

impl Grid {
    /// Call it before `worker` goes on to another grid, and before this one can end.
    pub(super) fn take_counts(&self, worker: &mut WorkerState) {
        self.analyses.iter().for_each(|it| it.take_counts(worker.counts()));
    }
}
