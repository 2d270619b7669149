//! The monitor, which sees the host's own accesses to mapped data that is stale or is being copied.
//!
//! A *watch* names such bytes and the one thread that must not use them. Their pages get a protection key.
//! When that thread leaves this library, it is denied the key and its system calls are trapped. Each access
//! then faults, is checked, and is carried out. Invariants:
//! - One thread is monitored at a time, and never while it is in this library or waiting in libomp. All
//!   other threads have access to the keys, so neither their accesses nor their system calls change.
//! - The program's memory keeps its contents and its protection.
//! - A forked child is not monitored.

mod budget;
mod copies;
mod pages;
mod report;
mod signal_calls;
mod stale;
mod state;
mod thread;
mod traps;
mod watches;

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use offlane_channel::fork_count;

use self::report::Report;
pub(super) use self::stale::{Reader, Versions};
use self::state::{IS_ACTIVE, Monitor};
use self::thread::MonitorError;
pub(super) use self::thread::ThreadId;
pub(super) use self::traps::resolve_fault;
pub(super) use self::watches::{EndedLaunch, TaskCopy, Watches};
use super::host::private_heap;
use super::x86_64::host_step;
use super::x86_64::keys::Keys;

/// Checking that a thread can be monitored costs about as much as so many steps.
const PREPARATION_COST: u64 = 8;

/// The time that the monitored thread is given to finish a step.
const LAST_STEP: Duration = Duration::from_millis(20);

const EARLIER_THREADS: MonitorError = MonitorError(
    "the program had started threads before it loaded its offload code",
    "loading that code first",
);

const OTHER_TOOL: MonitorError =
    MonitorError("libomp does not tell the checker of tasks", "running with no other OMPT tool");

/// The [`fork_count`] of the process that has started the monitor.
static STARTED: OnceLock<u32> = OnceLock::new();

thread_local! {
    /// Whether this thread is within a call of this library.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Called when offload code is loaded under `offlane check`. Calls after the first do nothing.
pub(super) fn start() {
    STARTED.get_or_init(|| {
        // A thread that is running already would have no access to the keys.
        let is_alone = std::fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.count() == 1);
        let error = match is_alone {
            false => Some(EARLIER_THREADS),
            true if Keys::allocate().is_some() && private_heap::reserve() => None,
            true => Some(thread::UNSUPPORTED),
        };
        let reserve = offlane_settings::check_budget(budget::RESERVE).unwrap_or(Some(0));
        state::with(|monitor| (monitor.startup_error, monitor.budget.reserve) = (error, reserve));
        fork_count()
    });
}

/// libomp has accepted the checker as its tool.
pub(super) fn expect_waits() {
    state::with(|monitor| monitor.sees_waits = true);
}

#[inline]
fn is_started() -> bool {
    STARTED.get().is_some_and(|&forks| forks == fork_count())
}

/// Runs `work` on the watches, unless this process has no monitor.
pub(super) fn watches(work: impl FnOnce(&mut Watches<'_>)) {
    if is_started() {
        state::with(|monitor| work(&mut Watches(monitor)));
    }
}

/// Whether anything is being watched.
#[inline]
pub(super) fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed)
}

/// As [`watches`], but only if something is being watched.
#[inline]
pub(super) fn active_watches(work: impl FnOnce(&mut Watches<'_>)) {
    if is_active() {
        watches(work);
    }
}

/// At the program's exit: reports what is left, and watches nothing from now on.
pub(crate) fn end() {
    let _inside = Inside::call();
    watches(|watches| watches.0.end());
}

/// While this lasts, the thread is in this library and is not monitored.
pub(crate) struct Inside {
    is_outermost: bool,
    /// Whether the thread is to be monitored afterwards, if it has watches.
    resumes: bool,
}

impl Inside {
    /// For a call that may give the thread watches.
    #[inline]
    pub(crate) fn call() -> Self {
        if STARTED.get().is_none() {
            return Self { is_outermost: false, resumes: false };
        }
        let mut inside = Self::notification();
        inside.resumes = true;
        inside
    }

    /// For a call after which the thread is monitored only if it was before.
    #[inline]
    pub(super) fn notification() -> Self {
        Keys::get().inspect(|keys| keys.allow());
        let resumes = thread::is_monitored();
        thread::disarm();
        Self { is_outermost: !IS_INSIDE.replace(true), resumes }
    }

    /// For a call after which the thread waits or starts a team. Another thread may then be monitored.
    pub(super) fn before_wait() -> Self {
        let mut inside = Self::notification();
        if std::mem::take(&mut inside.resumes) {
            state::with(|monitor| monitor.waiting = monitor.thread.take());
        }
        inside
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        if self.is_outermost {
            let has_watches = (self.resumes && is_active() && is_started()).then(resume).flatten();
            IS_INSIDE.set(false);
            // Between a copy back and the next launch, pages keep their keys although nothing is watched.
            if let Some(has_watches) = has_watches {
                thread::arm(Keys::get().filter(|_| has_watches));
            }
        }
    }
}

/// Submits the reports that are waiting. If this thread is to be monitored, returns whether it has watches.
fn resume() -> Option<bool> {
    let (has_watches, has_reports) = state::with(|monitor| {
        let has_watches = monitor.take_thread().map(|id| monitor.is_watched(id, &(0..u64::MAX)));
        (has_watches, !monitor.reports.is_empty())
    });
    if has_reports {
        state::submit_reports();
    }
    has_watches
}

/// The program is about to install a signal handler. Unless this is the monitored thread, whose call is trapped,
/// the monitor ends for good.
fn before_signal_change() {
    let Some(keys) = Keys::get().filter(|_| is_active() && is_started()) else { return };
    if thread::is_monitored() || IS_INSIDE.get() {
        return;
    }
    let stop = |monitor: &mut Monitor| {
        if !monitor.keyed.is_empty() {
            monitor.reports.push(Report::Unmonitored(thread::SIGNALS));
            monitor.end();
            monitor.keyed.set(keys, Vec::new());
        }
        monitor
            .thread
            .filter(|_| monitor.has_ended)
            .inspect(|_| host_step::clear_selector())
            .is_some()
    };
    if state::with(stop) {
        // The monitored thread may have faulted just before, or be in a step that sets its selector again.
        std::thread::sleep(LAST_STEP);
        state::with(stop);
    }
}

fn on_thread_exit() {
    let _inside = Inside::before_wait();
    if let Some(keys) = Keys::get().filter(|_| is_started()) {
        state::with(|monitor| monitor.thread.is_none().then(|| monitor.release(keys)));
    }
}

impl Monitor {
    /// Makes this thread the monitored one, if it has watches and no other thread is.
    fn take_thread(&mut self) -> Option<ThreadId> {
        let id = ThreadId::current();
        let is_new = self.thread != Some(id);
        if is_new && self.thread.is_some() {
            return None;
        }
        if !(is_new || self.may_grow || self.must_shrink) {
            return Some(id);
        }
        let wanted = if thread::is_ending() { Vec::new() } else { self.wanted(id) };
        if wanted.is_empty() && !self.must_shrink && self.waiting.is_some_and(|it| it != id) {
            return None;
        }
        let needs_keys = self.must_shrink
            || !self.keyed.covers(&wanted)
            || self.keyed.overlaps(&id.control_block());
        let is_idle = wanted.is_empty() && (is_new || needs_keys);
        let ready = if is_idle || !(is_new || needs_keys) { Ok(()) } else { self.prepare(id) };
        if let Err(error) = ready {
            self.reports.push(Report::Unmonitored(error));
            self.end();
        }
        let keys = Keys::get()?;
        if is_idle || ready.is_err() {
            self.release(keys);
            return None;
        }
        if needs_keys {
            self.set_keys(keys, id, wanted);
        }
        (self.thread, self.waiting, self.may_grow) = (Some(id), None, false);
        Some(id)
    }

    fn prepare(&mut self, id: ThreadId) -> Result<(), MonitorError> {
        self.startup_error.map_or(Ok(()), Err)?;
        self.sees_waits.then_some(()).ok_or(OTHER_TOOL)?;
        self.charge(id, None, PREPARATION_COST);
        signal_calls::intercept(before_signal_change);
        (thread::tolerates_handlers() && traps::install()).then_some(()).ok_or(thread::SIGNALS)?;
        thread::prepare(on_thread_exit)
    }
}
