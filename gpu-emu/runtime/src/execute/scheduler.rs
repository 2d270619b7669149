//! The line of tasks, and the threads that take from it. A new task wakes one worker, not all.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use hsa_sys::*;
use offlane_channel::{Doorbell, Futex};
use offlane_thread::Thread;
use parking_lot::{Mutex, MutexGuard};

use super::machine::Core;
use super::{Grid, Runner};
use crate::copies::Engine;
use crate::memory::Memory;
use crate::process::Slabs;
use crate::queue::Queue;
use crate::signal::wait_on;
use crate::status::{Result, ensure, tell_once};
use crate::{clock, threads};

/// A worker that has been idle this long lets go of the memory that it has cached.
const LINGER: Duration = Duration::from_millis(20);

pub(crate) enum Task {
    /// Look for packets to launch.
    Queue(Arc<Queue>),
    Copies(Arc<Engine>),
    Groups(Runner),
    /// Let the grid's sleeping groups look again.
    Rouse(Arc<Grid>),
}

pub(crate) struct Scheduler {
    /// The most workers that there will be.
    pub(super) threads: usize,
    memory: Arc<Memory>,
    slabs: &'static Slabs,
    line: Mutex<Line>,
    /// When the next task is due: zero if one is waiting now. Busy workers read it without the lock.
    due: AtomicU64,
}

#[derive(Default)]
struct Line {
    tasks: VecDeque<Task>,
    /// By their time, and then a count that keeps them apart.
    later: BTreeMap<(u64, u64), Task>,
    postponed: u64,
    /// The last has the warmest caches, and may still be spinning.
    idle: Vec<Arc<Seat>>,
    workers: Vec<Thread>,
    /// While this is not zero, no task is taken.
    pauses: usize,
    is_stopped: bool,
}

/// Where one worker waits.
#[derive(Default)]
#[repr(align(64))]
struct Seat {
    is_called: AtomicBool,
    bell: Doorbell,
}

impl Scheduler {
    pub(crate) fn new(threads: usize, memory: Arc<Memory>, slabs: &'static Slabs) -> Self {
        Self { threads, memory, slabs, line: Mutex::default(), due: AtomicU64::new(u64::MAX) }
    }

    /// Call it before accepting work, while a failure can still be returned.
    pub(crate) fn ensure_worker(self: &Arc<Self>) -> Result {
        let mut line = self.line.lock();
        ensure(!line.is_stopped, HSA_STATUS_ERROR_NOT_INITIALIZED)?;
        if line.workers.is_empty() {
            self.hire(&mut line);
        }
        ensure(!line.workers.is_empty(), HSA_STATUS_ERROR_OUT_OF_RESOURCES)
    }

    pub(crate) fn push(self: &Arc<Self>, task: Task) {
        let mut line = self.line.lock();
        if !line.is_stopped {
            line.tasks.push_back(task);
            self.call_worker(line);
        }
    }

    /// Only for a worker, which will see to the time itself if it has nothing else to do.
    pub(super) fn push_at(&self, time: u64, task: Task) {
        let mut line = self.line.lock();
        line.postponed += 1;
        let key = (time, line.postponed);
        line.later.insert(key, task);
        self.publish(&line);
    }

    /// Whether a long task should make way.
    pub(super) fn has_waiting(&self) -> bool {
        match self.due.load(Relaxed) {
            u64::MAX => false,
            due => due == 0 || due <= clock::now(),
        }
    }

    /// Waits until every worker has made way, and keeps them idle for as long as the result lives.
    pub(crate) fn pause(&self) -> impl Sized {
        struct Pause<'a>(&'a Scheduler);
        impl Drop for Pause<'_> {
            fn drop(&mut self) {
                let mut line = self.0.line.lock();
                line.pauses = line.pauses.saturating_sub(1);
                line.idle.drain(..).for_each(|seat| seat.call());
            }
        }
        let mut line = self.line.lock();
        line.pauses += 1;
        self.publish(&line);
        while line.idle.len() < line.workers.len() {
            MutexGuard::unlocked(&mut line, || std::thread::sleep(Duration::from_micros(20)));
        }
        Pause(self)
    }

    /// Waits for each worker's turn to end, and drops the tasks that are left.
    pub(crate) fn stop(&self) {
        let stopped = Line { is_stopped: true, ..Line::default() };
        let line = std::mem::replace(&mut *self.line.lock(), stopped);
        line.idle.iter().for_each(|seat| seat.call());
        line.workers.into_iter().for_each(Thread::join);
        let late = std::mem::take(&mut self.line.lock().later);
        for task in line.tasks.into_iter().chain(line.later.into_values()).chain(late.into_values())
        {
            // A grid and its sleepers keep each other alive.
            if let Task::Rouse(grid) = task {
                grid.rouse();
            }
        }
    }

    fn publish(&self, line: &Line) {
        let later = || line.later.first_key_value().map_or(u64::MAX, |((time, _), _)| *time);
        self.due
            .store(if line.tasks.is_empty() && line.pauses == 0 { later() } else { 0 }, Relaxed);
    }

    fn call_worker(self: &Arc<Self>, mut line: MutexGuard<'_, Line>) {
        self.publish(&line);
        match line.idle.pop() {
            Some(seat) => {
                drop(line);
                seat.call();
            }
            None if line.workers.len() < self.threads => self.hire(&mut line),
            None => {}
        }
    }

    fn hire(self: &Arc<Self>, line: &mut Line) {
        let scheduler = self.clone();
        match threads::spawn(c"offlane-gpu", move || scheduler.work()) {
            Ok(worker) => line.workers.push(worker),
            Err(error) => tell_once("worker", format_args!("cannot start a GPU's thread: {error}")),
        }
    }

    fn work(self: Arc<Self>) {
        threads::reset_floating_point();
        let (seat, mut core) = (Arc::default(), Core::new(self.memory.clone(), self.slabs));
        let mut unfinished = None;
        while let Some(mut task) = self.next(unfinished.take(), &seat, &mut core) {
            // What a task leads to directly is done at once, unless others are waiting.
            unfinished = loop {
                let sequel = match task {
                    Task::Queue(queue) => queue.advance(),
                    Task::Groups(runner) => runner.take_turn(&mut core),
                    Task::Copies(engine) => {
                        engine.advance();
                        None
                    }
                    Task::Rouse(grid) => grid.rouse(),
                };
                match sequel {
                    Some(runner) if !self.has_waiting() => task = Task::Groups(runner),
                    sequel => break sequel.map(Task::Groups),
                }
            };
        }
    }

    /// Puts `unfinished` at the back of the line, and waits for the task at the front.
    fn next(
        &self,
        mut unfinished: Option<Task>,
        seat: &Arc<Seat>,
        core: &mut Core,
    ) -> Option<Task> {
        loop {
            let mut line = self.line.lock();
            if line.is_stopped {
                return None;
            }
            let now = if line.later.is_empty() { 0 } else { clock::now() };
            while let Some(due) = line.later.first_entry().filter(|it| it.key().0 <= now) {
                let task = due.remove();
                line.tasks.push_back(task);
            }
            line.tasks.extend(unfinished.take());
            let task = if line.pauses == 0 { line.tasks.pop_front() } else { None };
            self.publish(&line);
            if task.is_some() {
                // Tasks that came by an alarm, or that made way, have not called a worker.
                if !line.tasks.is_empty()
                    && let Some(other) = line.idle.pop()
                {
                    drop(line);
                    other.call();
                }
                return task;
            }
            let alarm = line.later.first_key_value().map(|((time, _), _)| time - now);
            seat.is_called.store(false, Relaxed);
            line.idle.push(seat.clone());
            drop(line);
            if !seat.wait(alarm.map(Duration::from_nanos), core) {
                self.line.lock().idle.retain(|other| !Arc::ptr_eq(other, seat));
            }
        }
    }
}

impl Seat {
    fn call(&self) {
        self.is_called.store(true, Release);
        self.bell.ring(&Futex);
    }

    /// Says whether the worker was called.
    fn wait(&self, alarm: Option<Duration>, core: &mut Core) -> bool {
        let poll = || self.is_called.load(Acquire).then_some(());
        if alarm.is_some() {
            // No spinning: the point of an alarm is to spare the core.
            self.bell.sleep_unless(&Futex, alarm, poll);
            return false;
        }
        if wait_on(&self.bell, Some(LINGER), poll).is_none() {
            core.rest();
            wait_on(&self.bell, None, poll);
        }
        true
    }
}
