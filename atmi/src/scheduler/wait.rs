//! Waiting for a task, and for the whole scheduler.
//!
//! A thread that waits for a kernel waits on the kernel's signal, and completes its task itself. A
//! worker that waits first runs the tasks that its own task has launched. If other ready tasks have
//! no worker, it has another thread take its place. A wait that nothing can end any more fails with
//! an error.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use offlane_channel::Futex;

use super::node::{SLEEPER, node};
use super::{Local, Scheduler};
use crate::{Error, Result, Task};

/// How often a waiting thread looks whether anything still runs.
const STALL_CHECK: Duration = Duration::from_millis(100);

/// How often a waiting worker checks whether another thread must take its place.
const WORK_CHECK: Duration = Duration::from_millis(1);

/// For how long nothing must have run before a wait is given up.
const STALL: Duration = Duration::from_secs(1);

/// Counts a worker as blocked.
struct Blocked<'a> {
    scheduler: &'a Arc<Scheduler>,
    is_replaced: bool,
}

impl<'a> Blocked<'a> {
    fn new(scheduler: &'a Arc<Scheduler>) -> Self {
        scheduler.pool.blocked.fetch_add(1, SeqCst);
        Self { scheduler, is_replaced: false }
    }

    /// Has another thread take this worker's place if that is needed, and returns how long to
    /// sleep.
    fn ensure_replacement(&mut self) -> Duration {
        let pool = &self.scheduler.pool;
        if !self.is_replaced && !pool.has_free_worker() && pool.has_work() {
            self.is_replaced =
                pool.surplus.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1)).is_ok()
                    || self.scheduler.add_worker().is_ok();
        }
        if self.is_replaced { STALL_CHECK } else { WORK_CHECK }
    }
}

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        let pool = &self.scheduler.pool;
        pool.surplus.fetch_add(self.is_replaced.into(), SeqCst);
        pool.resumed.fetch_add(1, SeqCst);
        pool.blocked.fetch_sub(1, SeqCst);
    }
}

impl Scheduler {
    /// The outer error means that the wait itself failed, and that the task may still be live.
    pub(crate) fn wait(self: &Arc<Self>, local: &Local, task: Task) -> Result<Result<()>> {
        self.check(task)?;
        let worker = local.worker_of(self);
        let (mut blocked, mut is_listed, mut stalled_since) = (None, false, None::<Instant>);
        let mut resumed = 0;
        loop {
            if let Some(outcome) = self.outcome(task) {
                return Ok(outcome);
            }
            let limit = match worker {
                Some(worker) if blocked.is_none() && worker.help(local) => continue,
                Some(_) => blocked.get_or_insert_with(|| Blocked::new(self)).ensure_replacement(),
                None => {
                    self.exit.note_wait(task);
                    STALL_CHECK
                }
            };
            if self.gpus.wait_for(self, local, task.index()) {
                continue;
            }
            if !std::mem::replace(&mut is_listed, true) {
                local.reserve(0, 1)?;
                local.offer_edge(|edge| node(task.index()).push(task.generation(), edge, SLEEPER));
            }
            self.gpus.watch_closely();
            let poll = || self.outcome(task);
            if let Some(outcome) = self.waiter.wait(&self.finished, &Futex, Some(limit), poll) {
                return Ok(outcome);
            }
            // A worker that has been woken counts as blocked until it gets to run.
            let before = std::mem::replace(&mut resumed, self.pool.resumed.load(SeqCst));
            if resumed != before || !self.is_idle() {
                stalled_since = None;
            } else if self.pool.threads.load(SeqCst) == 0 {
                return Err(Error::Stopped);
            } else if stalled_since.get_or_insert_with(Instant::now).elapsed() > STALL {
                stalled_since = None;
                if !self.abandon(local, Some(task)) && worker.is_some() {
                    return Err(Error::Cycle(format!(
                        "{task} cannot finish while this task waits for it"
                    )));
                }
            }
        }
    }

    /// A kernel counts as in flight until its successors have been queued, so it is asked first.
    fn is_idle(&self) -> bool {
        self.gpus.is_idle() && self.pool.is_idle() && self.gpus.is_idle()
    }

    /// Lets all that can still run finish, and fails what is held.
    pub(crate) fn drain(&self) {
        let mut pause = Duration::from_micros(20);
        loop {
            if self.is_idle()
                && !Local::with(|local| self.abandon(local, None))
                && self.pool.blocked.load(SeqCst) == 0
                && self.is_idle()
            {
                break;
            }
            thread::sleep(pause);
            pause = WORK_CHECK.min(2 * pause);
        }
    }

    /// Drains the scheduler, and then ends its threads.
    pub(crate) fn stop(&self) {
        self.drain();
        self.pool.stop();
        self.gpus.stop();
        self.tell_of_unreported_failure();
    }
}
