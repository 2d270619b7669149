//! Ending a device without losing its work, when it is dropped or when the host exits.
//!
//! Queued calls and the device's destructors get as long as they need. Only work that the program
//! has given up on is cut short. That happens after a grace period, and is always reported on
//! standard error. The program has given up on:
//! - all work, after a panic or after a wait for the whole process has timed out;
//! - a call whose wait has timed out, or that a thread is still waiting for when the host exits;
//! - calls that are queued behind such a call, or that wait for an event which nothing can signal
//!   any more.
//!
//! Nothing here blocks on a lock that the program's other threads may hold.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use offlane_report::tell;
use offlane_thread::exit::{self, Exit, ExitHook, SILENCE};
use parking_lot::Mutex;

use super::Link;
use crate::crash::{Blame, Cause, Crash};
use crate::pipeline::{Activity, PipelineState, StallReason};
use crate::raw::CrashExt;
use crate::wire::pipeline::AUDIT_PERIOD;

/// What a device gets for its destructors when they may be stuck behind a call that is cut short.
const DESTRUCTOR_LIMIT: Duration = Duration::from_secs(10);

/// Long enough for the rest of an exit.
const REST_OF_EXIT: Duration = Duration::from_secs(1);

/// Every device that this process has started.
static LINKS: Mutex<Vec<Weak<Link>>> = Mutex::new(Vec::new());
static IS_CLOSING_ALL: AtomicBool = AtomicBool::new(false);

/// It runs after the program's own exit handlers and destructors, which may still use a device.
#[allow(unsafe_code, reason = "the section takes such functions")]
#[used]
#[unsafe(link_section = ".fini_array.00200")]
static AT_EXIT: extern "C" fn() = close_all;

/// Has `link` closed at exit, if it is still open then.
pub(super) fn close_at_exit(link: &Arc<Link>) {
    struct NoteExit;
    impl ExitHook for NoteExit {}
    static HOOK: Once = Once::new();
    HOOK.call_once(exit::at_exit::<NoteExit>);
    // In a forked child, the lock may be held for good.
    if let Some(mut links) = LINKS.try_lock_for(REST_OF_EXIT) {
        links.retain(|link| link.strong_count() > 0);
        links.push(Arc::downgrade(link));
    }
}

fn own_links() -> Vec<Arc<Link>> {
    let links = LINKS.try_lock_for(REST_OF_EXIT).map(|links| links.clone()).unwrap_or_default();
    links.iter().filter_map(Weak::upgrade).filter(|link| link.origin.is_here()).collect()
}

extern "C" fn close_all() {
    let links = own_links();
    let mut closings: Vec<_> = links.iter().map(|link| Closing::new(link)).collect();
    IS_CLOSING_ALL.store(true, Relaxed);
    // The work of one device may need the buffers of another.
    closings.iter_mut().for_each(|closing| drop(closing.settle()));
    for closing in closings {
        // A C sink that has not been asked to end may never do so, so its time is limited.
        let limit = closing.link.is_in_c.then_some(DESTRUCTOR_LIMIT);
        closing.finish(limit);
    }
    IS_CLOSING_ALL.store(false, Relaxed);
    links.iter().for_each(|link| link.join_watcher());
}

impl Link {
    pub(super) fn close(&self) {
        let mut closing = Closing::new(self);
        closing.settle();
        closing.finish(None);
        self.join_watcher();
    }

    /// Call this before returning an error to the program.
    ///
    /// A thread that outlives `main` does not expect its device to be shut down, and might panic or
    /// change the exit status. So during an exit, such a thread sleeps here until the process has
    /// most likely ended.
    #[cold]
    pub(crate) fn note_failure(&self) {
        self.is_reported.store(true, Relaxed);
        if self.is_closing.load(Relaxed)
            && Exit::current().is_some_and(|it| !it.is_by_this_thread())
        {
            while IS_CLOSING_ALL.load(Relaxed) || self.death().is_none() {
                std::thread::sleep(AUDIT_PERIOD);
            }
            std::thread::sleep(REST_OF_EXIT);
        }
    }
}

/// The pipelines that will not finish, and why.
struct Stuck(Vec<Arc<PipelineState>>, StallReason);

struct Closing<'a> {
    link: &'a Link,
    was_alive: bool,
    /// When to tell the user what is being waited for, or `None` once that has been done.
    explain_at: Option<Instant>,
    stalled_since: Option<Instant>,
}

impl<'a> Closing<'a> {
    fn new(link: &'a Link) -> Self {
        if exit::is_panicking() {
            link.given_up.get_or_init(|| StallReason::Panic);
        }
        let (was_alive, explain_at) = (link.death().is_none(), Some(Instant::now() + SILENCE));
        Self { link, was_alive, explain_at, stalled_since: None }
    }

    /// Waits for the calls that have been queued so far, and for their callbacks.
    fn settle(&mut self) -> Option<Stuck> {
        let pipelines = self.link.pipelines().into_iter();
        let mut busy: Vec<_> = pipelines
            .map(|pipeline| (pipeline.pushed(), pipeline.unconfirmed(), pipeline))
            .collect();
        loop {
            let mut activities = Vec::new();
            busy.retain_mut(|(last, unconfirmed, pipeline)| {
                let activity = pipeline.activity(*last);
                let has_moved = std::mem::replace(unconfirmed, pipeline.unconfirmed()).start()
                    != unconfirmed.start();
                activities.extend(activity.map(|it| if has_moved { it.moving() } else { it }));
                activity.is_some()
            });
            let (last, _, first) = busy.first().filter(|_| self.link.death().is_none())?;
            if let Some(reason) = self.lasting_stall_reason(&activities) {
                let pipelines = busy
                    .into_iter()
                    .map(|(.., pipeline)| pipeline)
                    .filter(|pipeline| !pipeline.is_idle());
                return Some(Stuck(pipelines.collect(), reason)).filter(|it| !it.0.is_empty());
            }
            first.watch(*last, AUDIT_PERIOD);
            self.explain_wait();
        }
    }

    /// What has kept every busy pipeline from making progress for the whole grace period, if
    /// anything has.
    fn lasting_stall_reason(&mut self, activities: &[Activity]) -> Option<StallReason> {
        let reasons = activities.iter().filter_map(|activity| activity.stall_reason());
        let is_running = |pipeline: &Arc<PipelineState>| {
            pipeline.activity(pipeline.pushed()) == Some(Activity::Running)
        };
        let reason = reasons.max().filter(|&reason| {
            // The event may be the end of a call on another device.
            !activities.contains(&Activity::Running)
                && (reason != StallReason::Event
                    || !own_links().iter().any(|link| link.pipelines().iter().any(is_running)))
        });
        self.stalled_since = reason.and(self.stalled_since.or_else(|| Some(Instant::now())));
        let grace = match (reason?, Exit::current()) {
            (StallReason::Exit, Some(exit)) => exit.grace().max(self.link.grace),
            _ => self.link.grace,
        };
        reason.filter(|_| self.stalled_since.is_some_and(|since| since.elapsed() >= grace))
    }

    /// Refuses further calls, and has the device run its destructors and exit, within `limit`.
    fn finish(mut self, limit: Option<Duration>) {
        let link = self.link;
        let limit = limit.or(link.sandbox.get().map(|_| DESTRUCTOR_LIMIT));
        let drops_own_values = link.last_calls.get().filter(|_| link.death().is_none());
        drops_own_values.inspect(|submit| submit());
        link.is_closing.store(true, Relaxed);
        match self.settle() {
            None => {
                link.ask_to_shut_down(&[]);
                self.await_end(limit);
            }
            Some(Stuck(pipelines, reason)) => {
                let calls: usize =
                    pipelines.iter().map(|pipeline| pipeline.unconfirmed().count()).sum();
                let (pid, kernel) = (link.pid(), self.running_kernel());
                let calls = if calls == 1 { "1 call".into() } else { format!("{calls} calls") };
                tell(format_args!("cut short {calls} on device {pid}{kernel}, since {reason}"));
                if drops_own_values.is_none() && link.ask_to_shut_down(&pipelines) {
                    self.await_end(Some(DESTRUCTOR_LIMIT));
                }
            }
        }
        let death = link.kill(Cause::ShutDown);
        // The host may be about to exit.
        link.empty_relays();
        link.last_output.get().inspect(|flush| flush());
        let is_unexpected = self.was_alive || link.has_lost_calls.load(Relaxed);
        if death.cause != Cause::ShutDown && is_unexpected && !link.is_reported.swap(true, Relaxed)
        {
            Crash { death: death.clone(), blame: Blame::Innocent, site: None }.print_once();
        }
    }

    fn await_end(&mut self, limit: Option<Duration>) {
        let (link, start) = (self.link, Instant::now());
        let limit = link.given_up.get().map(|_| Duration::ZERO).or(limit);
        while link.await_death(Some(AUDIT_PERIOD)).is_none() {
            if let Some(limit) =
                limit.map(|it| it.max(link.grace)).filter(|&it| start.elapsed() > it)
            {
                let pid = link.pid();
                return tell(format_args!(
                    "cut short the destructors of device {pid}, which had not ended after {limit:?}"
                ));
            }
            if limit.is_none() {
                self.explain_wait();
            }
        }
    }

    fn explain_wait(&mut self) {
        if self.explain_at.take_if(|at| *at < Instant::now()).is_some() {
            let (pid, kernel) = (self.link.pid(), self.running_kernel());
            tell(format_args!(
                "still waiting for device {pid} to finish its work{kernel}; to give that up, kill the device"
            ));
        }
    }

    fn running_kernel(&self) -> String {
        let function = self.link.pipelines().iter().find_map(|pipeline| pipeline.running());
        let name = function.and_then(|(_, it)| self.link.function_names.lock().get(&it).cloned());
        name.map(|name| format!(", in kernel `{name}`")).unwrap_or_default()
    }
}
