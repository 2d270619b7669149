//! The queues of ready CPU tasks, and how the workers that run them sleep and wake.
//!
//! A push wakes a worker only if no worker is searching for work, and the last searcher to find
//! work wakes the next. No wake-up is lost: a pusher pushes, fences and then reads the workers'
//! counts, while a worker changes the counts, fences and then checks the queues. So at least one of
//! them sees the other.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use std::thread::ThreadId;

use crossbeam_deque::{Injector, Stealer};
use crossbeam_utils::CachePadded;
use offlane_thread::Thread;
use parking_lot::{Condvar, Mutex, RwLock};

use super::steps::Run;

const SEARCHING: u64 = 1;
const ASLEEP: u64 = 1 << 32;

/// Something that a worker can run.
#[derive(Clone, Copy)]
pub(super) enum Item {
    Node(u32),
    Step {
        run: &'static Run<'static>,
        step: u32,
    },
    /// Some of a run's roots, by their positions. There is at least one.
    Roots {
        run: &'static Run<'static>,
        start: u32,
        end: u32,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(super) item: Item,
    /// Counts its worker's pushes from one. It is zero if the task came from another thread.
    pub(super) order: u64,
}

#[derive(Default)]
pub(super) struct Pool {
    /// How many workers run at once.
    pub(super) size: usize,
    pub(super) injector: Injector<Entry>,
    pub(super) stealers: RwLock<Vec<(ThreadId, Stealer<Entry>)>>,
    pub(super) handles: Mutex<Vec<Thread>>,
    pub(super) threads: AtomicUsize,
    /// The workers whose task waits for another.
    pub(super) blocked: AtomicUsize,
    /// How many such waits have ended.
    pub(super) resumed: AtomicUsize,
    /// How many workers are in excess, because a blocked worker that had been replaced is running
    /// again.
    pub(super) surplus: AtomicUsize,
    stopped: AtomicBool,
    counts: CachePadded<AtomicU64>,
    wakeups: Mutex<usize>,
    alarm: Condvar,
}

impl Pool {
    pub(super) fn new(size: usize) -> Self {
        Self { size, ..Self::default() }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.injector.is_empty() || self.stealers.read().iter().any(|(_, it)| !it.is_empty())
    }

    /// Whether a push would be noticed.
    pub(super) fn has_free_worker(&self) -> bool {
        self.counts.load(Relaxed) != 0
    }

    /// Whether no CPU task is ready, and every worker sleeps or waits.
    pub(super) fn is_idle(&self) -> bool {
        self.is_idle_except(0)
    }

    /// The same, leaving out this many workers.
    pub(super) fn is_idle_except(&self, workers: usize) -> bool {
        let resting = (self.counts.load(SeqCst) / ASLEEP) as usize + self.blocked.load(SeqCst);
        resting + workers >= self.threads.load(SeqCst) && !self.has_work()
    }

    #[inline]
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.load(Relaxed)
    }

    /// Announces work that has just been pushed.
    #[inline]
    pub(super) fn notify(&self) {
        fence(SeqCst);
        let wake = |counts: u64| {
            (counts >= ASLEEP && counts.is_multiple_of(ASLEEP)).then(|| counts - ASLEEP + SEARCHING)
        };
        if self.counts.fetch_update(AcqRel, Acquire, wake).is_ok() {
            *self.wakeups.lock() += 1;
            self.alarm.notify_one();
        }
    }

    pub(super) fn start_searching(&self) {
        self.counts.fetch_add(SEARCHING, SeqCst);
    }

    pub(super) fn stop_searching(&self) {
        let counts = self.counts.fetch_sub(SEARCHING, SeqCst);
        fence(SeqCst);
        if counts > ASLEEP && counts % ASLEEP == SEARCHING && self.has_work() {
            self.notify();
        }
    }

    /// Puts a searcher to sleep. Returns whether it is to search again.
    pub(super) fn sleep(&self) -> bool {
        self.counts.fetch_add(ASLEEP - SEARCHING, SeqCst);
        fence(SeqCst);
        if self.has_work() {
            self.notify();
        }
        let mut wakeups = self.wakeups.lock();
        self.alarm.wait_while(&mut wakeups, |count| *count == 0 && !self.is_stopped());
        wakeups.checked_sub(1).map(|rest| *wakeups = rest).is_some()
    }

    /// Has each worker end when it next has nothing to do, and waits for that.
    pub(super) fn stop(&self) {
        self.stopped.store(true, SeqCst);
        drop(self.wakeups.lock());
        self.alarm.notify_all();
        while let Some(handle) = { self.handles.lock().pop() } {
            handle.join();
        }
    }
}
