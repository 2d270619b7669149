//! What the calls of all interfaces share: submitting work, and telling the runtime whose work a packet is.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use offlane_check::{Clock, Work};
use parking_lot::Mutex;

use super::host::Reach;
use super::interpose::Invocation;
use super::sites::{Interface, Site};
use super::streams::StreamId;
use super::{Gpus, Program};

/// The call on whose behalf a packet or a copy is submitted.
#[derive(Clone)]
pub(crate) struct Submission {
    pub(crate) site: Arc<Site>,
    /// `None` if its order is not followed.
    pub(crate) work: Option<Arc<Work>>,
}

/// What a report needs of some [`Work`].
pub(super) struct Origin {
    pub(super) site: Arc<Site>,
    pub(super) stream: StreamId,
    /// How many streams the program had created once it had that one.
    pub(super) ordinal: u64,
    /// The host's ordinary memory that the call has named, and which its copies may use.
    pub(super) named: Vec<Range<u64>>,
    /// The parts of such memory that it does use, each with whether it writes there.
    pub(super) used: Mutex<Vec<(Range<u64>, bool)>>,
}

/// A call that is under way.
pub(super) struct Call<'a> {
    pub(super) program: &'static Program,
    pub(super) arguments: &'a Invocation<'a>,
    pub(super) site: Arc<Site>,
}

// Without a destructor, since the program may make calls from its own.
thread_local!(static CURRENT: ManuallyDrop<RefCell<Option<Submission>>> = const { ManuallyDrop::new(RefCell::new(None)) });

impl Submission {
    /// The call that this thread is in, or that it serves.
    pub(crate) fn current() -> Option<Self> {
        CURRENT
            .with(|it| it.borrow().clone())
            .or_else(|| Program::existing()?.directives.submission())
    }

    /// The work that one of its dispatches is part of, or with `is_copy` one of its copies. What HIP copies
    /// for itself during a launch is no part of that launch.
    pub(crate) fn work_of(&self, is_copy: bool) -> Option<Arc<Work>> {
        let is_launch =
            self.site.interface == Interface::Hip && self.site.function != "hipGraphLaunch";
        self.work.clone().filter(|work| !is_copy || !is_launch || work.is_copy)
    }

    /// One of its dispatches has ended.
    pub(crate) fn dispatch_ended(&self) {
        let Some((program, work)) = Program::existing().zip(self.work.as_ref()) else { return };
        if !work.host_pages.lock().is_empty() {
            self.site.quiet_calls.store(0, Relaxed);
        }
        if work.has_met_host.load(Relaxed) || work.has_met_rival.load(Relaxed) {
            program.streams.lock().acquire(work);
        }
    }
}

/// Whether `work` follows `rival` after all, since a kernel before it has waited for a value in memory.
pub(in crate::check) fn has_acquired(work: &Work, rival: &Work) -> bool {
    let position = &work.position;
    let mut before = position.after.clone();
    before.add(position.stream, position.number - 1);
    Program::existing().is_some_and(|it| it.streams.lock().with_acquired(before).covers(rival))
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

    /// Adds this call to `stream` as work, which may copy the `named` memory of the host's.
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

    /// Calls the original, and takes whatever that submits for `work`.
    pub(super) fn run(&self, work: Option<Arc<Work>>) -> u64 {
        CURRENT.with(|it| it.replace(Some(Submission { site: self.site.clone(), work })));
        let result = self.arguments.call_original();
        CURRENT.with(|it| it.take());
        result
    }

    /// The call has waited for what `clock` covers.
    pub(super) fn has_waited(&self, clock: &Clock) {
        self.program.streams.lock().learn(clock);
        Gpus::current().inspect(|gpus| self.program.after_wait(gpus, &self.site));
    }

    /// The call returns while `work` is outstanding.
    pub(super) fn has_submitted(&self, work: Option<Arc<Work>>, reach: Reach) {
        if let Some((gpus, work)) = Gpus::current().zip(work) {
            self.program.after_submission(&gpus, &self.site, &work, reach);
        }
    }
}
