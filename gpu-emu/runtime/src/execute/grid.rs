//! One dispatch, and which of its work-groups are resident.
//!
//! A [`Runner`] is room for one resident group. A grid starts with one for each worker, so its
//! memory does not depend on its size. Only when groups seem to wait for something are more
//! admitted, up to what its compute units hold. The lowest unfinished group is always resident or
//! next, because kernels rely on that order, although HSA does not promise it.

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

/// Sleepers are left alone for this fraction of the time that the grid has been quiet.
const NAP_FRACTION: u64 = 8;

/// The longest nap, in nanoseconds, and what each sleeper adds so that a crowd stays cheap.
const LONGEST_NAP: u64 = 1_000_000;
const NAP_PER_SLEEPER: u64 = 40_000;

/// The packet that a grid came from.
pub(crate) struct Ticket {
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
    /// Tells it from every other grid.
    pub(super) serial: u64,
    /// When its packet was launched.
    pub(super) start: u64,
    /// The most workers that it should keep busy.
    width: usize,
    /// The most groups that may be resident.
    room: usize,
    has_failed: AtomicBool,
    /// The fewest slices that a group has needed, or `u32::MAX`.
    pub(super) quickest: AtomicU32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` once the grid has ended.
    ticket: Option<Ticket>,
    /// No group from here on has been claimed.
    fresh: u64,
    /// The end of each range that was claimed and given back, by its start.
    returned: BTreeMap<u64, u64>,
    runners: usize,
    /// Runners that have claimed groups. One that is still in the run queue does not hold up the end.
    busy: usize,
    /// How many batches have been finished.
    finished: u64,
    /// By the index of their group.
    sleepers: BTreeMap<u64, Runner>,
    has_alarm: bool,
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
    /// It is not needed any more. If it ended the grid, the queue may have launched another.
    Retire(Option<Runner>),
}

impl Grid {
    /// Returns the first runner, and has put the others in the run queue. A grid of more than one group
    /// tells the queue when all have been claimed.
    pub(crate) fn launch(
        queue: Arc<Queue>,
        kernel: Arc<Kernel>,
        dispatch: Dispatch,
        analyses: Vec<Arc<dyn Analysis>>,
        ticket: Ticket,
    ) -> Runner {
        // Never more than the agent reports: HIP's `printf` has a slot for each wave, and no check.
        let waves = queue.agent.compute_units * dispatch.launch().target.limits.waves_per_cu;
        let room = (waves / dispatch.waves_per_group()) as usize;
        let width = queue.services.scheduler.threads.min(queue.enabled_compute_units()).min(room);
        // Under a seed, one runner stands for all the groups that are resident.
        let is_seeded = queue.services.scheduler.seed.is_some();
        let width = if is_seeded { room } else { width };
        let runners = dispatch.groups().clamp(1, width as u64) as usize;
        let blocks_queue = dispatch.groups() > 1;
        let grid = Arc::new(Self {
            turn_length: lockstep::turn_length(&kernel, &dispatch, &queue.services.memory),
            dispatch,
            kernel,
            queue,
            analyses,
            serial: crate::handles::fresh(),
            start: ticket.start,
            width,
            room,
            has_failed: AtomicBool::new(false),
            quickest: AtomicU32::new(u32::MAX),
            state: Mutex::new(State {
                ticket: Some(ticket),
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

    /// Has `worker` turn to this grid.
    pub(super) fn enter(&self, worker: &mut WorkerState) {
        worker.enter(self.serial, self.queue.agent.reaches_host);
        worker.set_kernel(
            &self.kernel,
            self.queue.agent.handle,
            self.analyses.iter().any(|it| it.hides_stores()),
        );
        worker.set_wave_sync(self.queue.wave_sync);
    }

    /// Calls `run`, in which a fault or a bug of ours fails the grid.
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
            // A gap can be read, but it is no allocation.
            *read_only &= queue.services.memory.find_by_gap(*address).is_none();
        }
        self.fail(|| {
            let reported = analyses.iter().find_map(|it| it.report_fault(fault));
            Failure::of_kernel(fault, kernel, &queue.agent, &queue.services.memory, reported)
        });
    }

    /// Takes up to `wanted` groups for a runner, which has finished a batch if it `was_busy`. If there
    /// are none, `retire` is called before the grid can end.
    pub(super) fn claim(&self, was_busy: bool, wanted: u64, retire: impl FnOnce()) -> Next {
        let mut state = self.state.lock();
        let is_abandoned = self.is_abandoned();
        if was_busy {
            state.busy -= 1;
            state.finished += 1;
            state.quiet_since = None;
            // The lowest sleeper is the likeliest to have been waiting for what just finished.
            if let Some((_, sleeper)) = state.sleepers.pop_first() {
                self.scheduler().push(Task::Groups(sleeper));
            }
        }
        let is_surplus = was_busy && state.runners - state.sleepers.len() > self.width;
        match (!is_abandoned).then(|| self.take_batch(&mut state, wanted, is_surplus)).flatten() {
            Some(batch) => {
                state.busy += 1;
                let is_last = state.fresh == self.dispatch.groups();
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
        let left =
            Some(self.dispatch.groups() - state.fresh).filter(|&left| left > 0 && !is_surplus)?;
        let start = state.fresh;
        state.fresh += wanted.min(left.div_ceil(2 * self.width as u64));
        Some(start..state.fresh)
    }

    fn has_unclaimed(&self, state: &State) -> bool {
        state.fresh < self.dispatch.groups() || !state.returned.is_empty()
    }

    fn end(&self, mut state: MutexGuard<'_, State>) -> Option<Runner> {
        let (ticket, failure) = (state.ticket.take()?, state.failure.take());
        let blocks_queue = std::mem::take(&mut state.blocks_queue);
        drop(state);
        if blocks_queue {
            self.queue.unblock();
        }
        self.analyses.iter().for_each(|it| it.end(failure.as_ref(), self.queue.is_cancelled()));
        self.queue.finish(ticket, failure)
    }

    /// A group may be waiting for another. Takes back the `rest` of its batch, and admits one more
    /// if no batch has finished since the group's last stall, which `seen` remembers. In a chain of
    /// groups that spin, each further one would only take time from the one that can go on.
    pub(super) fn stall(self: &Arc<Self>, rest: Range<u64>, seen: &mut Option<u64>) {
        let state = &mut *self.state.lock();
        state.give_back(rest);
        if seen.replace(state.finished) == Some(state.finished) {
            self.admit(state);
        }
    }

    fn admit(self: &Arc<Self>, state: &mut State) {
        if self.has_unclaimed(state) && state.runners < self.room {
            state.runners += 1;
            self.scheduler().push(Task::Groups(Runner::new(self.clone())));
        }
    }

    /// Takes back the `rest` of a batch, admits one more group, and puts the runner of group
    /// `index` aside for a while.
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
        state.sleepers.insert(index, runner);
        state.quiet_since.take_if(|_| was_active);
        let quiet = now.saturating_sub(*state.quiet_since.get_or_insert(now));
        if !std::mem::replace(&mut state.has_alarm, true) {
            let nap =
                (quiet / NAP_FRACTION).min(LONGEST_NAP + NAP_PER_SLEEPER * state.runners as u64);
            self.scheduler().push_at(now + nap, Task::Unpark(self.clone()));
        }
    }

    pub(super) fn residents(&self) -> usize {
        self.state.lock().runners
    }

    /// Returns the lowest sleeper, and puts the others in the run queue.
    pub(super) fn unpark(&self) -> Option<Runner> {
        let mut state = self.state.lock();
        state.has_alarm = false;
        let mut sleepers = std::mem::take(&mut state.sleepers).into_values();
        drop(state);
        let first = sleepers.next();
        sleepers.for_each(|sleeper| self.scheduler().push(Task::Groups(sleeper)));
        first
    }
}
