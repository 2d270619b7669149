//! The code that the calls of HIP, OpenACC and OpenMP share: it submits work, and tells the runtime
//! which call a packet belongs to.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_check::{Clock, Work};
use parking_lot::Mutex;

use super::host::MemoryUse;
use super::interpose::Invocation;
use super::sites::{Interface, Site};
use super::streams::StreamId;
use super::{Gpus, Program};

/// The call on whose behalf a packet or a copy is submitted.
#[derive(Clone)]
pub(crate) struct Submission {
    pub(crate) site: Arc<Site>,
    /// `None` if the call's work is not followed.
    pub(crate) work: Option<Arc<Work>>,
}

/// Where some [`Work`] came from, which a finding needs to know.
pub(super) struct Origin {
    pub(super) site: Arc<Site>,
    pub(super) stream: StreamId,
    /// The stream's number in findings, which counts the streams in the order of their creation.
    pub(super) ordinal: u64,
    /// The ordinary host memory that the call's arguments name, and that its copies may therefore
    /// use.
    pub(super) named: Vec<Range<u64>>,
    /// The ordinary host memory that the work has actually used, and for each range whether it was
    /// written.
    pub(super) used: Mutex<Vec<(Range<u64>, bool)>>,
}

/// A call that is under way.
pub(super) struct Call<'a> {
    pub(super) program: &'static Program,
    pub(super) arguments: &'a Invocation<'a>,
    pub(super) site: Arc<Site>,
}

// This has no destructor, because the program may make calls from its own thread-local destructors.
thread_local!(static CURRENT: ManuallyDrop<RefCell<Option<Submission>>> = const { ManuallyDrop::new(RefCell::new(None)) });

impl Submission {
    /// The call that this thread is in. On a helper thread of an OpenMP or OpenACC runtime, it is
    /// the directive that is running.
    pub(crate) fn current() -> Option<Self> {
        CURRENT
            .with(|it| it.borrow().clone())
            .or_else(|| Program::existing()?.directives.submission())
    }

    /// The work that a dispatch of this call belongs to, or with `is_copy` a copy of this call. A
    /// copy that HIP makes for itself during a launch does not belong to that launch.
    pub(crate) fn work_of(&self, is_copy: bool) -> Option<Arc<Work>> {
        let is_launch =
            self.site.interface == Interface::Hip && self.site.function != "hipGraphLaunch";
        self.work.clone().filter(|work| !is_copy || !is_launch || work.is_copy)
    }

    /// Records that one of the call's dispatches has ended.
    pub(crate) fn dispatch_ended(&self) {
        let Some((program, work)) = Program::existing().zip(self.work.as_ref()) else { return };
        if !work.host_pages.lock().is_empty() {
            self.site.quiet_calls.store(0, Relaxed);
        }
        if work.has_polled_host.load(Relaxed) || work.has_polled_other_work.load(Relaxed) {
            program.streams.lock().acquire(work);
        }
    }
}

/// Whether `work` is ordered after `racing` after all, because a kernel that precedes it has waited
/// for a value in memory.
pub(in crate::check) fn has_acquired(work: &Work, racing: &Work) -> bool {
    let position = &work.position;
    let mut before = position.after.clone();
    before.add(position.stream, position.number - 1);
    Program::existing().is_some_and(|it| it.streams.lock().with_acquired(before).covers(racing))
}

impl Origin {
    pub(super) fn of(work: &Work) -> Option<&Self> {
        work.origin.downcast_ref()
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(
        program: &'static Program,
        arguments: &'a Invocation<'a>,
        interface: Interface,
    ) -> Self {
        Self { program, arguments, site: program.sites.of(arguments, interface) }
    }

    /// Adds this call to `stream` as work, which may copy the `named` ranges of host memory.
    pub(super) fn submit(
        &self,
        stream: StreamId,
        is_copy: bool,
        named: Vec<Range<u64>>,
    ) -> Option<Arc<Work>> {
        let mut streams = self.program.finds_races.then(|| self.program.streams.lock())?;
        let (position, ordinal) = (streams.submit(stream)?, streams.ordinal(stream));
        let origin =
            Origin { site: self.site.clone(), stream, ordinal, named, used: Mutex::default() };
        let mut work = Work::new(position, is_copy, origin);
        work.follows_variables = self.site.interface == Interface::Hip;
        Some(Arc::new(work))
    }

    /// Calls the original function, and attributes everything that it submits to `work`.
    pub(super) fn run(&self, work: Option<Arc<Work>>) -> u64 {
        CURRENT.with(|it| it.replace(Some(Submission { site: self.site.clone(), work })));
        let result = self.arguments.call_original();
        CURRENT.with(|it| it.take());
        result
    }

    /// Records that the call has waited for the work that `clock` covers.
    pub(super) fn has_waited(&self, clock: &Clock) {
        self.program.streams.lock().host_waited_for(clock);
        Gpus::current().inspect(|gpus| self.program.after_wait(gpus, &self.site));
    }

    /// Records that the call is about to return while `work` is outstanding.
    pub(super) fn has_submitted(&self, work: Option<Arc<Work>>, memory_use: MemoryUse) {
        if let Some((gpus, work)) = Gpus::current().zip(work) {
            self.program.after_submission(&gpus, &self.site, &work, memory_use);
        }
    }
}
