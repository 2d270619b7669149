//! Finishing the tasks of a runtime that still exists when the process exits.
//!
//! The tasks get as long as they need, unless the program has given up on them. It has done so if
//! it has panicked, if it exits from a task, or if another of its threads is still launching or
//! waiting. The tasks then get a grace period, and a line on standard error says that they were cut
//! short.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use offlane_channel::fork_count;
use offlane_report::tell;
use offlane_thread::exit::{self, Exit, ExitHook, GRACE, SILENCE};
use parking_lot::Mutex;

use super::Scheduler;
use crate::Task;

const POLL_PERIOD: Duration = Duration::from_micros(500);

/// Each with the count of forks at its start, since a child has none of its threads.
static SCHEDULERS: Mutex<Vec<(u32, Weak<Scheduler>)>> = Mutex::new(Vec::new());

thread_local! {
    /// The tag of the scheduler that this thread is a worker of. It is kept separately because the
    /// thread's other locals are destroyed before the exit handlers run.
    pub(super) static WORKER_OF: Cell<u32> = const { Cell::new(0) };
}

/// What the program's own threads are doing with a scheduler.
#[derive(Default)]
pub(super) struct Marks {
    /// A task that one of those threads is waiting for, or zero. Each waiting thread keeps storing
    /// its own task here.
    awaited: CachePadded<AtomicU64>,
    is_exiting: AtomicBool,
    is_interrupted: AtomicBool,
}

impl Marks {
    #[inline]
    pub(super) fn note_wait(&self, task: Task) {
        self.awaited.store(task.to_raw(), Relaxed);
    }

    #[inline]
    pub(super) fn note_launch(&self, is_by_worker: impl FnOnce() -> bool) {
        if self.is_exiting.load(Relaxed) && !is_by_worker() {
            self.is_interrupted.store(true, Relaxed);
        }
    }
}

pub(super) fn enlist(scheduler: &Arc<Scheduler>) {
    struct FinishAll;
    impl ExitHook for FinishAll {
        fn run() {
            let all = SCHEDULERS.try_lock_for(GRACE).map(|it| it.clone()).unwrap_or_default();
            let own = all.iter().filter(|(forks, _)| *forks == fork_count());
            own.filter_map(|(_, it)| it.upgrade()).for_each(|scheduler| scheduler.finish_at_exit());
        }
    }
    static HOOK: Once = Once::new();
    // After the HSA runtime has started, so that it runs before that ends.
    HOOK.call_once(exit::at_exit::<FinishAll>);
    // In a forked child, the lock may be held for good.
    if let Some(mut all) = SCHEDULERS.try_lock_for(GRACE) {
        all.retain(|(_, scheduler)| scheduler.strong_count() > 0);
        all.push((fork_count(), Arc::downgrade(scheduler)));
    }
}

impl Scheduler {
    fn finish_at_exit(&self) {
        let Some(exit) = Exit::current().filter(|_| !self.pool.is_stopped()) else { return };
        let own_worker = usize::from(WORKER_OF.get() == self.tag);
        let (start, mut has_explained) = (Instant::now(), false);
        let mut given_up = match (exit::is_panicking(), own_worker > 0 || self.gpus.is_monitor()) {
            (true, _) => Some((GRACE, "the program panicked")),
            (_, true) => Some((GRACE, "a task exited")),
            _ => None,
        };
        self.exit.is_exiting.store(true, Relaxed);
        // A kernel counts as in flight until its successors have been queued, so it is asked first.
        while !(self.gpus.is_idle() && self.pool.is_idle_except(own_worker) && self.gpus.is_idle())
        {
            let awaited = Some(self.exit.awaited.load(Relaxed)).filter(|&raw| raw != 0);
            if self.exit.is_interrupted.load(Relaxed)
                || awaited.is_some_and(|raw| self.outcome(Task::from_raw(raw)).is_none())
            {
                given_up
                    .get_or_insert((exit.grace(), "the program exited in the middle of a wait"));
            }
            match given_up {
                Some((grace, reason)) if start.elapsed() > grace => {
                    return tell(format_args!("cut short the unfinished tasks, since {reason}"));
                }
                None if start.elapsed() > SILENCE
                    && !std::mem::replace(&mut has_explained, true) =>
                {
                    tell("still waiting for tasks to finish before the program exits");
                }
                _ => {}
            }
            self.gpus.watch_closely();
            std::thread::sleep(POLL_PERIOD);
        }
        if given_up.is_none() {
            self.tell_of_unreported_failure();
        }
    }
}
