//! The run queue of tasks, and the threads that take from it. A new task wakes one worker, not all.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use hsa_sys::*;
use offlane_channel::{Doorbell, Futex};
use offlane_thread::Thread;
use parking_lot::{Mutex, MutexGuard};

use super::machine::WorkerState;
use super::seeded::Shuffler;
use super::{Grid, Runner};
use crate::copies::Engine;
use crate::memory::Memory;
use crate::process::Slabs;
use crate::queue::Queue;
use crate::signal::wait_on;
use crate::status::{Result, ensure, tell_once};
use crate::{clock, threads};

/// A worker that has been idle this long releases the memory that it has cached.
const TRIM_AFTER: Duration = Duration::from_millis(20);

pub(crate) enum Task {
    /// Look for packets to launch.
    Queue(Arc<Queue>),
    Copies(Arc<Engine>),
    Groups(Runner),
    /// Let the grid's parked groups poll again.
    Unpark(Arc<Grid>),
    /// Under a seed, give the grids their turns.
    Shuffle,
}

pub(crate) struct Scheduler {
    /// The most workers that there will be.
    pub(super) threads: usize,
    /// With a seed there is only one worker, and its [`Shuffler`] runs all groups.
    pub(super) seed: Option<u64>,
    memory: Arc<Memory>,
    slabs: &'static Slabs,
    run_queue: Mutex<RunQueue>,
    /// When the next task is due: zero if one is waiting now. Busy workers read it without the lock.
    due: AtomicU64,
}

#[derive(Default)]
struct RunQueue {
    tasks: VecDeque<Task>,
    /// The timers: tasks keyed by their due time, and by a count that keeps the keys distinct.
    timers: BTreeMap<(u64, u64), Task>,
    timer_count: u64,
    /// The idle workers. The last has the warmest caches, and may still be spinning.
    idle: Vec<Arc<Parker>>,
    workers: Vec<Thread>,
    /// While this is not zero, no task is taken.
    pauses: usize,
    is_stopped: bool,
}

/// Lets one worker sleep until another thread unparks it.
#[derive(Default)]
#[repr(align(64))]
struct Parker {
    is_unparked: AtomicBool,
    bell: Doorbell,
}

impl Scheduler {
    pub(crate) fn new(
        threads: usize,
        seed: Option<u64>,
        memory: Arc<Memory>,
        slabs: &'static Slabs,
    ) -> Self {
        let threads = if seed.is_some() { 1 } else { threads };
        Self {
            threads,
            seed,
            memory,
            slabs,
            run_queue: Mutex::default(),
            due: AtomicU64::new(u64::MAX),
        }
    }

    /// Call it before accepting work, while a failure can still be returned.
    pub(crate) fn ensure_worker(self: &Arc<Self>) -> Result {
        let mut run_queue = self.run_queue.lock();
        ensure(!run_queue.is_stopped, HSA_STATUS_ERROR_NOT_INITIALIZED)?;
        if run_queue.workers.is_empty() {
            self.spawn_worker(&mut run_queue);
        }
        ensure(!run_queue.workers.is_empty(), HSA_STATUS_ERROR_OUT_OF_RESOURCES)
    }

    pub(crate) fn push(self: &Arc<Self>, task: Task) {
        let mut run_queue = self.run_queue.lock();
        if !run_queue.is_stopped {
            run_queue.tasks.push_back(task);
            self.unpark_worker(run_queue);
        }
    }

    /// Queues `task` for `time`. Only a worker may call this, because no worker is woken: the
    /// caller sets its own timeout when it goes idle.
    pub(super) fn push_at(&self, time: u64, task: Task) {
        let mut run_queue = self.run_queue.lock();
        run_queue.timer_count += 1;
        let key = (time, run_queue.timer_count);
        run_queue.timers.insert(key, task);
        self.publish(&run_queue);
    }

    /// Whether another task is due, so that a long task should yield.
    pub(super) fn has_waiting(&self) -> bool {
        match self.due.load(Relaxed) {
            u64::MAX => false,
            due => due == 0 || due <= clock::now(),
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.run_queue.lock().is_stopped
    }

    /// Waits until every worker has yielded, and keeps them idle for as long as the result lives.
    pub(crate) fn pause(&self) -> impl Sized {
        struct Pause<'a>(&'a Scheduler);
        impl Drop for Pause<'_> {
            fn drop(&mut self) {
                let mut run_queue = self.0.run_queue.lock();
                run_queue.pauses = run_queue.pauses.saturating_sub(1);
                run_queue.idle.drain(..).for_each(|parker| parker.unpark());
            }
        }
        let mut run_queue = self.run_queue.lock();
        run_queue.pauses += 1;
        self.publish(&run_queue);
        while run_queue.idle.len() < run_queue.workers.len() {
            MutexGuard::unlocked(&mut run_queue, || std::thread::sleep(Duration::from_micros(20)));
        }
        Pause(self)
    }

    /// Waits for each worker's turn to end, and drops the tasks that are left.
    pub(crate) fn stop(&self) {
        let stopped = RunQueue { is_stopped: true, ..RunQueue::default() };
        let run_queue = std::mem::replace(&mut *self.run_queue.lock(), stopped);
        run_queue.idle.iter().for_each(|parker| parker.unpark());
        run_queue.workers.into_iter().for_each(Thread::join);
        let late = std::mem::take(&mut self.run_queue.lock().timers);
        for task in run_queue
            .tasks
            .into_iter()
            .chain(run_queue.timers.into_values())
            .chain(late.into_values())
        {
            // A grid and its parked runners hold each other's `Arc`, and unparking breaks that
            // cycle.
            if let Task::Unpark(grid) = task {
                grid.unpark();
            }
        }
    }

    fn publish(&self, run_queue: &RunQueue) {
        let timers = || run_queue.timers.first_key_value().map_or(u64::MAX, |((time, _), _)| *time);
        self.due.store(
            if run_queue.tasks.is_empty() && run_queue.pauses == 0 { timers() } else { 0 },
            Relaxed,
        );
    }

    fn unpark_worker(self: &Arc<Self>, mut run_queue: MutexGuard<'_, RunQueue>) {
        self.publish(&run_queue);
        match run_queue.idle.pop() {
            Some(parker) => {
                drop(run_queue);
                parker.unpark();
            }
            None if run_queue.workers.len() < self.threads => self.spawn_worker(&mut run_queue),
            None => {}
        }
    }

    fn spawn_worker(self: &Arc<Self>, run_queue: &mut RunQueue) {
        let scheduler = self.clone();
        match threads::spawn(c"offlane-gpu", move || scheduler.work()) {
            Ok(worker) => run_queue.workers.push(worker),
            Err(error) => tell_once("worker", format_args!("cannot start a GPU's thread: {error}")),
        }
    }

    fn work(self: Arc<Self>) {
        threads::reset_floating_point();
        let (parker, mut worker) =
            (Arc::default(), WorkerState::new(self.memory.clone(), self.slabs));
        let (mut unfinished, mut shuffler) = (None, self.seed.map(Shuffler::new));
        while let Some(mut task) = self.next(unfinished.take(), &parker, &mut worker) {
            // A task's successor runs at once, unless other tasks are waiting.
            unfinished = loop {
                let successor = match task {
                    Task::Queue(queue) => queue.advance(),
                    Task::Groups(runner) => match &mut shuffler {
                        None => runner.take_turn(&mut worker),
                        Some(shuffler) => {
                            shuffler.admit(runner);
                            None
                        }
                    },
                    Task::Shuffle => {
                        shuffler.iter_mut().for_each(|it| it.advance(&self, &mut worker));
                        None
                    }
                    Task::Copies(engine) => {
                        engine.advance();
                        None
                    }
                    Task::Unpark(grid) => grid.unpark(),
                };
                match successor {
                    Some(runner) if !self.has_waiting() => task = Task::Groups(runner),
                    successor => break successor.map(Task::Groups),
                }
            };
        }
    }

    /// Puts `unfinished` at the back of the run queue, and waits for the task at the front.
    fn next(
        &self,
        mut unfinished: Option<Task>,
        parker: &Arc<Parker>,
        worker: &mut WorkerState,
    ) -> Option<Task> {
        loop {
            let mut run_queue = self.run_queue.lock();
            if run_queue.is_stopped {
                return None;
            }
            let now = if run_queue.timers.is_empty() { 0 } else { clock::now() };
            while let Some(due) = run_queue.timers.first_entry().filter(|it| it.key().0 <= now) {
                let task = due.remove();
                run_queue.tasks.push_back(task);
            }
            run_queue.tasks.extend(unfinished.take());
            let task = if run_queue.pauses == 0 { run_queue.tasks.pop_front() } else { None };
            self.publish(&run_queue);
            if task.is_some() {
                // No worker has been unparked for the tasks that came from a timer or that yielded.
                if !run_queue.tasks.is_empty()
                    && let Some(other) = run_queue.idle.pop()
                {
                    drop(run_queue);
                    other.unpark();
                }
                return task;
            }
            let timeout = run_queue.timers.first_key_value().map(|((time, _), _)| time - now);
            parker.is_unparked.store(false, Relaxed);
            run_queue.idle.push(parker.clone());
            drop(run_queue);
            if !parker.wait(timeout.map(Duration::from_nanos), worker) {
                self.run_queue.lock().idle.retain(|other| !Arc::ptr_eq(other, parker));
            }
        }
    }
}

impl Parker {
    fn unpark(&self) {
        self.is_unparked.store(true, Release);
        self.bell.ring(&Futex);
    }

    /// Returns whether the worker was unparked, which means that it has been taken off the idle
    /// list.
    fn wait(&self, timeout: Option<Duration>, worker: &mut WorkerState) -> bool {
        let poll = || self.is_unparked.load(Acquire).then_some(());
        if timeout.is_some() {
            // No spinning, since the purpose of a timer is to leave the core free.
            self.bell.sleep_unless(&Futex, timeout, poll);
            return false;
        }
        if wait_on(&self.bell, Some(TRIM_AFTER), poll).is_none() {
            worker.trim();
            wait_on(&self.bell, None, poll);
        }
        true
    }
}
