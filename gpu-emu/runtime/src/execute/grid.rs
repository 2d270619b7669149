//! One running dispatch, and which of its work-groups are resident.
//!
//! Each [`Runner`] holds at most one resident group. A grid starts with one runner for each worker,
//! so its memory does not depend on its size. More runners are added only when groups seem to be
//! waiting for something, up to the number of groups that the compute units can hold. The lowest
//! unfinished group is always resident or next, because kernels rely on that order, although HSA
//! does not promise it.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use hsa_sys::HSA_STATUS_ERROR_FATAL;
use offlane_isa::{Dispatch, Fault, FaultKind};
use offlane_trace::Track;
use parking_lot::{Mutex, MutexGuard};

use super::machine::WorkerState;
use super::{Runner, Scheduler, Task, lockstep};
use crate::analysis::Analysis;
use crate::clock;
use crate::fault::Failure;
use crate::loader::Kernel;
use crate::queue::Queue;
use crate::signal::Signal;

/// Runners stay parked for the time since the grid's last progress, divided by this number.
const PARK_DIVISOR: u64 = 8;

/// The longest time for which runners stay parked, in nanoseconds. Each runner adds to that limit,
/// so that polling stays cheap when there are many.
const LONGEST_PARK: u64 = 1_000_000;
const PARK_PER_RUNNER: u64 = 40_000;

/// What is needed to complete an AQL packet that has been launched.
pub(crate) struct LaunchedPacket {
    pub(crate) id: u64,
    pub(crate) completion: Option<Signal>,
    pub(crate) start: u64,
    pub(crate) track: Option<Box<Track>>,
}

pub(crate) struct Grid {
    pub(super) dispatch: Dispatch,
    pub(super) kernel: Arc<Kernel>,
    pub(super) queue: Arc<Queue>,
    pub(super) analyses: Vec<Arc<dyn Analysis>>,
    /// The instructions in a turn, if the waves of a group must stay in step.
    pub(super) turn_length: Option<NonZero<u32>>,
    /// A number that no other grid has.
    pub(super) serial: u64,
    /// When its packet was launched.
    pub(super) start: u64,
    /// The most workers that the grid should keep busy.
    max_workers: usize,
    /// The most groups that may be resident.
    max_resident: usize,
    has_failed: AtomicBool,
    /// The fewest slices that a finished group has needed, or `u32::MAX` if none has finished.
    pub(super) fewest_slices: AtomicU32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` once the grid has ended.
    origin: Option<LaunchedPacket>,
    /// The first group that has never been claimed.
    next_unclaimed: u64,
    /// The ranges of groups that were claimed and given back, as a map from start to end.
    returned: BTreeMap<u64, u64>,
    runners: usize,
    /// How many runners have claimed groups. A runner that has claimed none does not delay the
    /// grid's end.
    busy: usize,
    /// How many batches have been finished.
    finished: u64,
    /// The parked runners, keyed by the index of their group.
    parked: BTreeMap<u64, Runner>,
    has_timer: bool,
    /// When a group first slept after the last sign of progress.
    quiet_since: Option<u64>,
    /// Whether the queue holds its later packets back until every group has been claimed.
    blocks_queue: bool,
    failure: Option<Failure>,
}

impl State {
    fn give_back(&mut self, groups: Range<u64>) {
        self.returned.extend((!groups.is_empty()).then_some((groups.start, groups.end)));
    }
}

/// What a runner does once it has no groups.
pub(super) enum Next {
    Batch(Range<u64>),
    /// The runner is no longer needed. If it ended the grid, this holds the first runner of the
    /// queue's next grid, if any.
    Retire(Option<Runner>),
}

impl Grid {
    /// Returns the grid's first runner, and puts the others in the run queue. A grid of more than
    /// one group tells its queue when all of its groups have been claimed.
    pub(crate) fn launch(
        queue: Arc<Queue>,
        kernel: Arc<Kernel>,
        dispatch: Dispatch,
        analyses: Vec<Arc<dyn Analysis>>,
        origin: LaunchedPacket,
    ) -> Runner {
        // No more waves are resident than the agent reports. HIP's `printf` has a slot for each of
        // those, and no bounds check.
        let waves = queue.agent.compute_units * dispatch.launch().target.limits.waves_per_cu;
        let max_resident = (waves / dispatch.waves_per_group()) as usize;
        let max_workers =
            queue.services.scheduler.threads.min(queue.enabled_compute_units()).min(max_resident);
        // Under a seed, one runner stands for all the groups that are resident.
        let is_seeded = queue.services.scheduler.seed.is_some();
        let max_workers = if is_seeded { max_resident } else { max_workers };
        let runners = dispatch.groups().clamp(1, max_workers as u64) as usize;
        let blocks_queue = dispatch.groups() > 1;
        let grid = Arc::new(Self {
            turn_length: lockstep::turn_length(&kernel, &dispatch, &queue.services.memory),
            dispatch,
            kernel,
            queue,
            analyses,
            serial: crate::handles::fresh(),
            start: origin.start,
            max_workers,
            max_resident,
            has_failed: AtomicBool::new(false),
            fewest_slices: AtomicU32::new(u32::MAX),
            state: Mutex::new(State {
                origin: Some(origin),
                runners,
                blocks_queue,
                ..State::default()
            }),
        });
        (1..if is_seeded { 1 } else { runners })
            .for_each(|_| grid.scheduler().push(Task::Groups(Runner::new(grid.clone()))));
        Runner::new(grid)
    }

    pub(super) fn scheduler(&self) -> &Arc<Scheduler> {
        &self.queue.services.scheduler
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.has_failed.load(Relaxed) || self.queue.is_cancelled()
    }

    /// Prepares `worker` to run groups of this grid.
    pub(super) fn enter(&self, worker: &mut WorkerState) {
        worker.enter(self.serial, self.queue.agent.reaches_host);
        worker.set_kernel(
            &self.kernel,
            self.queue.agent.handle,
            self.analyses.iter().any(|it| it.hides_stores()),
        );
        worker.set_wave_sync(self.queue.wave_sync);
    }

    /// Calls `run`. If that faults or panics, the grid fails and the result is `None`.
    pub(super) fn guard<T>(&self, run: impl FnOnce() -> Result<T, Box<Fault>>) -> Option<T> {
        match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(result)) => return Some(result),
            Ok(Err(mut fault)) => self.fail_with(&mut fault),
            Err(_) => self.fail(|| {
                let report =
                    format!("a bug in the emulator ended kernel {}", self.kernel.readable_name());
                Failure::new(HSA_STATUS_ERROR_FATAL, report)
            }),
        }
        None
    }

    /// Only the first failure is reported.
    fn fail(&self, failure: impl FnOnce() -> Failure) {
        if !self.has_failed.swap(true, Relaxed) {
            let failure = failure();
            self.state.lock().failure = Some(failure);
        }
    }

    fn fail_with(&self, fault: &mut Fault) {
        let Self { kernel, queue, analyses, .. } = self;
        if let FaultKind::Memory { address, read_only, .. } = &mut fault.kind {
            // The gap beside an allocation is readable, but a store there must not be reported as a
            // store to read-only memory.
            *read_only &= queue.services.memory.find_by_gap(*address).is_none();
        }
        self.fail(|| {
            let reported = analyses.iter().find_map(|it| it.report_fault(fault));
            Failure::of_kernel(fault, kernel, &queue.agent, &queue.services.memory, reported)
        });
    }

    /// Claims up to `wanted` groups for a runner. `was_busy` says that the runner has just finished
    /// a batch. If no group is left for it, `retire` is called before the grid can end.
    pub(super) fn claim(&self, was_busy: bool, wanted: u64, retire: impl FnOnce()) -> Next {
        let mut state = self.state.lock();
        let is_abandoned = self.is_abandoned();
        if was_busy {
            state.busy -= 1;
            state.finished += 1;
            state.quiet_since = None;
            // The lowest parked group is the likeliest to have been waiting for the batch that just
            // finished.
            if let Some((_, runner)) = state.parked.pop_first() {
                self.scheduler().push(Task::Groups(runner));
            }
        }
        let is_surplus = was_busy && state.runners - state.parked.len() > self.max_workers;
        match (!is_abandoned).then(|| self.take_batch(&mut state, wanted, is_surplus)).flatten() {
            Some(batch) => {
                state.busy += 1;
                let is_last = state.next_unclaimed == self.dispatch.groups();
                if is_last && std::mem::take(&mut state.blocks_queue) {
                    self.queue.unblock();
                }
                Next::Batch(batch)
            }
            None => {
                retire();
                state.runners -= 1;
                let is_over = state.busy == 0 && (is_abandoned || !self.has_unclaimed(&state));
                Next::Retire(is_over.then(|| self.end(state)).flatten())
            }
        }
    }

    fn take_batch(&self, state: &mut State, wanted: u64, is_surplus: bool) -> Option<Range<u64>> {
        if let Some((start, end)) = state.returned.pop_first() {
            state.give_back(start + 1..end);
            return Some(start..start + 1);
        }
        // Batches shrink towards the end, so that the workers finish together.
        let left = Some(self.dispatch.groups() - state.next_unclaimed)
            .filter(|&left| left > 0 && !is_surplus)?;
        let start = state.next_unclaimed;
        state.next_unclaimed += wanted.min(left.div_ceil(2 * self.max_workers as u64));
        Some(start..state.next_unclaimed)
    }

    fn has_unclaimed(&self, state: &State) -> bool {
        state.next_unclaimed < self.dispatch.groups() || !state.returned.is_empty()
    }

    fn end(&self, mut state: MutexGuard<'_, State>) -> Option<Runner> {
        let (origin, failure) = (state.origin.take()?, state.failure.take());
        let blocks_queue = std::mem::take(&mut state.blocks_queue);
        drop(state);
        if blocks_queue {
            self.queue.unblock();
        }
        self.analyses.iter().for_each(|it| it.end(failure.as_ref(), self.queue.is_cancelled()));
        self.queue.finish(origin, failure)
    }

    /// Called when a group has run for so long that it may be spinning on another group. Takes back
    /// the `rest` of its batch.
    ///
    /// A runner is added only if no batch has finished since the group's last stall, which `seen`
    /// records. In a chain of groups that spin, each further runner would only take time from the
    /// one group that can go on.
    pub(super) fn stall(self: &Arc<Self>, rest: Range<u64>, seen: &mut Option<u64>) {
        let state = &mut *self.state.lock();
        state.give_back(rest);
        if seen.replace(state.finished) == Some(state.finished) {
            self.admit(state);
        }
    }

    fn admit(self: &Arc<Self>, state: &mut State) {
        if self.has_unclaimed(state) && state.runners < self.max_resident {
            state.runners += 1;
            self.scheduler().push(Task::Groups(Runner::new(self.clone())));
        }
    }

    /// Takes back the `rest` of a batch, adds a runner, and parks the runner of group `index` until
    /// a timer fires.
    pub(super) fn park(
        self: &Arc<Self>,
        index: u64,
        rest: Range<u64>,
        runner: Runner,
        was_active: bool,
    ) {
        let (now, mut state) = (clock::now(), self.state.lock());
        state.give_back(rest);
        self.admit(&mut state);
        state.parked.insert(index, runner);
        state.quiet_since.take_if(|_| was_active);
        let quiet = now.saturating_sub(*state.quiet_since.get_or_insert(now));
        if !std::mem::replace(&mut state.has_timer, true) {
            let delay =
                (quiet / PARK_DIVISOR).min(LONGEST_PARK + PARK_PER_RUNNER * state.runners as u64);
            self.scheduler().push_at(now + delay, Task::Unpark(self.clone()));
        }
    }

    pub(super) fn residents(&self) -> usize {
        self.state.lock().runners
    }

    /// Returns the parked runner with the lowest group, and puts the others in the run queue.
    pub(super) fn unpark(&self) -> Option<Runner> {
        let mut state = self.state.lock();
        state.has_timer = false;
        let mut parked = std::mem::take(&mut state.parked).into_values();
        drop(state);
        let first = parked.next();
        parked.for_each(|runner| self.scheduler().push(Task::Groups(runner)));
        first
    }
}
