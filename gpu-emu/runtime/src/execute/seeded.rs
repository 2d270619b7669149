//! The schedule under `--seed`: one worker gives random turns to grids, their groups and those
//! groups' waves.
//!
//! Every choice is one that hardware may make. Groups become resident in order, as many as the
//! compute units hold, and each resident group and wave gets a turn sooner or later. Each grid has
//! its own random generator and never reads the clock, so only the seed decides what happens within
//! a grid.

use std::hash::BuildHasher;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use offlane_isa::{Progress, Quantum, Schedule, Turn, WorkGroup, each_lane};

use super::grid::Next;
use super::hold::Hold;
use super::machine::WorkerState;
use super::reporting::Reporter;
use super::{Grid, Runner, Scheduler, Task};
use crate::clock;

/// The nanoseconds for which the worker sleeps while all work is held back or asleep.
const IDLE_TIME: u64 = 50_000;

/// After this many turns in a row that ended asleep, the groups are taken to wait for the host.
const SLEEPS_BEFORE_IDLE: u32 = 256;

const MOST_SPARES: usize = 128;

/// All the grids that have been launched and have not ended.
pub(super) struct Shuffler {
    seed: u64,
    /// How often each kernel has been launched, by the hash of its name.
    launches: HashMap<u64, u64>,
    grids: Vec<Shuffled>,
    /// The virtual time of the last turn. The grid whose time is least has the next.
    time: u64,
    spares: Vec<Resident>,
    /// Whether a [`Task::Shuffle`] is queued or running.
    is_scheduled: bool,
    hold: Hold,
}

struct Shuffled {
    grid: Arc<Grid>,
    reporter: Reporter,
    rng: Rng,
    time: u64,
    /// How much virtual time each of this grid's turns takes.
    turn_time: u64,
    /// A group's turn is at most two to this power branches.
    scale: u32,
    /// Once this many groups have started, another starts only now and then.
    usual_started: usize,
    /// The resident groups that have had no turn yet, and the others.
    unstarted: Vec<u64>,
    started: Vec<Resident>,
}

struct Resident {
    group: Box<WorkGroup>,
    /// The seed that the group's [`RandomTurns`] reads when the group next starts.
    seed: Arc<AtomicU64>,
}

/// The schedule of a group's waves.
struct RandomTurns {
    seed: Arc<AtomicU64>,
    rng: Rng,
    /// A turn is at most two to this power instructions.
    scale: u32,
}

/// From one up to two to the power `scale`, with every order of magnitude as likely as any other.
fn magnitude(rng: &mut Rng, scale: u32) -> u32 {
    let most = 1 << rng.u32(0..=scale);
    rng.u32(1..=most)
}

impl Shuffler {
    pub(super) fn new(seed: u64) -> Self {
        let (launches, grids, time, spares, is_scheduled, hold) = Default::default();
        Self { seed, launches, grids, time, spares, is_scheduled, hold }
    }

    /// Takes over the grid of a runner that has not run.
    pub(super) fn admit(&mut self, runner: Runner) {
        let (grid, hasher) = (runner.into_grid(), FixedState::with_seed(0));
        let name = hasher.hash_one(&grid.kernel.name);
        let launch = *self.launches.entry(name).and_modify(|count| *count += 1).or_default();
        let mut rng = Rng::with_seed(hasher.hash_one((self.seed, name, launch)));
        let mut shuffled = Shuffled {
            reporter: Reporter::new(&grid),
            time: self.time + u64::from(magnitude(&mut rng, 16)),
            turn_time: magnitude(&mut rng, 4).into(),
            scale: rng.u32(2..=11),
            usual_started: 1 + magnitude(&mut rng, 5) as usize,
            unstarted: Vec::new(),
            started: Vec::new(),
            rng,
            grid,
        };
        let successor = (0..shuffled.grid.residents()).fold(None, |_, _| shuffled.claim(false));
        if !std::mem::replace(&mut self.is_scheduled, true) {
            shuffled.grid.scheduler().push(Task::Shuffle);
        }
        self.grids.extend(Some(shuffled).filter(|it| !it.is_over()));
        successor.into_iter().for_each(|runner| self.admit(runner));
    }

    /// Gives turns until another task is waiting, or no grid is left. Other tasks always come
    /// first, so every packet that can be launched is launched before the next turn.
    pub(super) fn advance(&mut self, scheduler: &Arc<Scheduler>, worker: &mut WorkerState) {
        let mut sleeps = 0;
        while let Some(index) = (0..self.grids.len()).min_by_key(|&it| self.grids[it].time) {
            let shuffled = &mut self.grids[index];
            if scheduler.has_waiting() || scheduler.is_stopped() {
                return scheduler.push(Task::Shuffle);
            } else if sleeps == SLEEPS_BEFORE_IDLE || self.hold.is_on(&shuffled.grid.queue.services)
            {
                return scheduler.push_at(clock::now() + IDLE_TIME, Task::Shuffle);
            }
            (self.time, shuffled.time) = (shuffled.time, shuffled.time + shuffled.turn_time);
            let (has_slept, successor) = shuffled.take_turn(worker, &mut self.spares);
            sleeps = if has_slept { sleeps + 1 } else { 0 };
            if shuffled.is_over() {
                self.grids.remove(index);
            }
            successor.into_iter().for_each(|runner| self.admit(runner));
        }
        self.is_scheduled = false;
        self.hold.reset();
    }
}

impl Shuffled {
    fn is_over(&self) -> bool {
        self.started.is_empty() && self.unstarted.is_empty()
    }

    /// Makes the next group resident, if there is one. Once the grid has ended, the queue may launch another.
    fn claim(&mut self, was_busy: bool) -> Option<Runner> {
        match self.grid.claim(was_busy, 1, || {}) {
            Next::Batch(batch) => self.unstarted.extend(batch),
            Next::Retire(successor) => return successor,
        }
        None
    }

    /// The index of a group in `started`, or beyond that in `unstarted`.
    fn choose(&mut self) -> usize {
        let (started, all) = (self.started.len(), self.started.len() + self.unstarted.len());
        match self.rng.u32(..16) {
            // In a chain of groups that wait for each other, only the lowest can go on.
            0 | 1 => {
                let started = self.started.iter().map(|it| it.group.position().index);
                started.chain(self.unstarted.iter().copied()).zip(0..).min().map_or(0, |it| it.1)
            }
            2 => self.rng.usize(..all),
            _ => self.rng.usize(..if started < self.usual_started { all } else { started }),
        }
    }

    /// Runs one group for a random time. Returns whether the group fell asleep, and the first
    /// runner of the next grid, if one was launched.
    fn take_turn(
        &mut self,
        worker: &mut WorkerState,
        spares: &mut Vec<Resident>,
    ) -> (bool, Option<Runner>) {
        let (index, budget) = (self.choose(), magnitude(&mut self.rng, self.scale));
        let (mut resident, fresh) = match index.checked_sub(self.started.len()) {
            None => (self.started.swap_remove(index), None),
            Some(index) => {
                (spares.pop().unwrap_or_default(), Some(self.unstarted.swap_remove(index)))
            }
        };
        let Self { grid, reporter, rng, .. } = self;
        grid.enter(worker);
        let run = || {
            if let Some(index) = fresh {
                resident.seed.store(rng.u64(..), Relaxed);
                resident.group.start(&grid.dispatch, index)?;
            }
            reporter.run(grid, worker, &mut resident.group, budget)
        };
        let progress = if grid.is_abandoned() { None } else { grid.guard(run) };
        worker.leave();
        grid.take_counts(worker);
        match progress {
            None => {}
            Some(Progress::Finished) => {
                spares.extend((spares.len() < MOST_SPARES).then_some(resident))
            }
            Some(progress) => {
                self.started.push(resident);
                return (progress == Progress::Asleep, None);
            }
        }
        reporter.report(grid, worker, None);
        (false, self.claim(true))
    }
}

impl Default for Resident {
    fn default() -> Self {
        let seed = Arc::<AtomicU64>::default();
        let schedule = RandomTurns { seed: seed.clone(), rng: Rng::with_seed(0), scale: 0 };
        Self { group: Box::new(WorkGroup::new(Box::new(schedule))), seed }
    }
}

impl Schedule for RandomTurns {
    fn start(&mut self, _: u64) {
        self.rng.seed(self.seed.load(Relaxed));
        self.scale = self.rng.u32(3..=12);
    }

    fn next(&mut self, ready: u32) -> Turn {
        let choice = self.rng.u32(..ready.count_ones()) as usize;
        let wave = each_lane(ready.into()).nth(choice).unwrap_or(0) as u32;
        let length = NonZero::new(magnitude(&mut self.rng, self.scale));
        Turn { wave, quantum: length.map_or(Quantum::Unlimited, Quantum::Instructions) }
    }
}
