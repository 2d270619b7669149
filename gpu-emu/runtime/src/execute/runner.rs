//! Running a grid's groups one after another, a batch at a time, until something else needs the worker.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_isa::{Fault, Progress, WorkGroup};

use super::Grid;
use super::grid::Next;
use super::lockstep::Lockstep;
use super::machine::{SLICE, WorkerState};
use super::reporting::Reporter;
use crate::clock;

/// Batches grow until one takes this many nanoseconds, which makes the cost of claiming negligible.
const BATCH_TIME: u64 = 50_000;

/// A group is suspected of spinning once its slices exceed the sum of: twice those of the grid's
/// quickest group, one for each of its waves, and this margin. Each wave may spin through a whole
/// slice before the wave that can go on has its turn.
const STALL_MARGIN: u32 = 4;

/// A sleeping group polls before it is parked. A grid's groups share this many nanoseconds of
/// polling.
const POLL_TIME: u64 = 20_000;
const LEAST_POLL_TIME: u64 = 2_000;

/// A slice that took this many nanoseconds before its group slept counts as progress.
const WORK_TIME: u64 = 100_000;

/// Runs a grid's groups one after another, and holds the one that is resident.
pub(crate) struct Runner {
    grid: Arc<Grid>,
    /// The groups that it has claimed and not started. `None` before its first claim.
    batch: Option<Range<u64>>,
    batch_size: u64,
    claimed_at: u64,
    resident: Option<Resident>,
    reporter: Reporter,
}

struct Resident {
    group: Box<WorkGroup>,
    index: u64,
    slices: u32,
    /// How many batches the grid had finished when this group last stalled.
    seen: Option<u64>,
}

/// Why a runner has stopped running its batch.
enum Pause {
    BatchDone,
    Yield,
    Asleep { index: u64, was_active: bool },
}

impl Runner {
    pub(super) fn new(grid: Arc<Grid>) -> Self {
        let reporter = Reporter::new(&grid);
        Self { grid, batch: None, batch_size: 1, claimed_at: 0, resident: None, reporter }
    }

    pub(super) fn into_grid(self) -> Arc<Grid> {
        self.grid
    }

    /// Returns a runner that has more to do: this one, or the first of the queue's next grid.
    pub(super) fn take_turn(mut self, worker: &mut WorkerState) -> Option<Self> {
        self.grid.enter(worker);
        loop {
            let pause = self.run_guarded(worker);
            worker.leave();
            match pause {
                Pause::BatchDone => self.reporter.report(&self.grid, worker, None),
                _ => self.grid.take_counts(worker),
            }
            match pause {
                Pause::Yield => return Some(self),
                Pause::Asleep { index, was_active } => {
                    let (grid, rest) = (self.grid.clone(), self.give_up_batch());
                    grid.park(index, rest, self, was_active);
                    return None;
                }
                Pause::BatchDone => {}
            }
            let was_busy = self.batch.is_some();
            match self.grid.claim(was_busy, self.batch_size, || self.grid.take_counts(worker)) {
                Next::Batch(batch) => self.batch = Some(batch),
                Next::Retire(next) => return next,
            }
            if was_busy {
                self.adapt_batch_size();
                if self.grid.scheduler().has_waiting() {
                    self.grid.take_counts(worker);
                    return Some(self);
                }
            }
        }
    }

    fn adapt_batch_size(&mut self) {
        let now = clock::now();
        match now - std::mem::replace(&mut self.claimed_at, now) {
            ..BATCH_TIME => self.batch_size = self.batch_size.saturating_mul(2).min(1 << 16),
            taken if taken > 4 * BATCH_TIME => self.batch_size = self.batch_size.div_ceil(2),
            _ => {}
        }
    }

    /// Returns the unstarted groups of the batch, so that they can run elsewhere while the resident
    /// group waits.
    fn give_up_batch(&mut self) -> Range<u64> {
        self.batch_size = 1;
        self.batch.replace(0..0).unwrap_or_default()
    }

    /// Runs the batch. A fault or a panic ends the batch and fails the grid.
    fn run_guarded(&mut self, worker: &mut WorkerState) -> Pause {
        self.grid.clone().guard(|| self.run_batch(worker)).unwrap_or_else(|| {
            self.resident = None;
            Pause::BatchDone
        })
    }

    fn run_batch(&mut self, worker: &mut WorkerState) -> Result<Pause, Box<Fault>> {
        while !self.grid.is_abandoned() {
            let mut resident = match self.resident.take() {
                Some(resident) => resident,
                None => {
                    let Some(index) = self.batch.as_mut().and_then(Range::next) else { break };
                    let mut group = match self.grid.turn_length {
                        None => worker.take_group(),
                        Some(length) => Box::new(WorkGroup::new(Box::new(Lockstep::new(length)))),
                    };
                    group.start(&self.grid.dispatch, index)?;
                    Resident { group, index, slices: 0, seen: None }
                }
            };
            if let Some(pause) = self.run_group(&mut resident, worker)? {
                self.resident = Some(resident);
                return Ok(pause);
            }
            if resident.slices < self.grid.fewest_slices.load(Relaxed) {
                self.grid.fewest_slices.fetch_min(resident.slices, Relaxed);
            }
            if self.grid.turn_length.is_none() {
                worker.keep_group(resident.group);
            }
        }
        Ok(Pause::BatchDone)
    }

    /// `None` once the group has finished.
    fn run_group(
        &mut self,
        resident: &mut Resident,
        worker: &mut WorkerState,
    ) -> Result<Option<Pause>, Box<Fault>> {
        // `polling` holds when the group last slept, and when it is to be parked.
        let (mut polling, mut was_active) = (None, false);
        loop {
            match self.reporter.run(&self.grid, worker, &mut resident.group, SLICE)? {
                Progress::Finished => return Ok(None),
                Progress::Preempted | Progress::Stopped(_) => {
                    (polling, was_active) = (None, true);
                    resident.slices = resident.slices.wrapping_add(1);
                    let fewest_slices =
                        Some(self.grid.fewest_slices.load(Relaxed)).filter(|&it| it < u32::MAX);
                    let slack = self.grid.dispatch.waves_per_group().max(16) + STALL_MARGIN;
                    let stall_limit =
                        fewest_slices.unwrap_or(0).saturating_mul(2).saturating_add(slack);
                    if resident.slices.is_multiple_of(stall_limit) {
                        let rest = self.give_up_batch();
                        self.grid.stall(rest, &mut resident.seen);
                    }
                    if self.grid.is_abandoned() || self.grid.scheduler().has_waiting() {
                        return Ok(Some(Pause::Yield));
                    }
                }
                Progress::Asleep => {
                    let now = clock::now();
                    let share = || (POLL_TIME / self.grid.residents() as u64).max(LEAST_POLL_TIME);
                    let (last, until) = polling.unwrap_or_else(|| (now, now + share()));
                    was_active |= worker.has_signalled() || now - last > WORK_TIME;
                    if now >= until {
                        return Ok(Some(Pause::Asleep { index: resident.index, was_active }));
                    }
                    polling = Some((now, until));
                }
            }
        }
    }
}
