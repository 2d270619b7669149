//! Pipelines: queues of calls that one device thread runs in order.
//!
//! A [`Pipeline`] is the sending end and has one owner. So a call that is waited for at once takes
//! no lock, allocation or system call here. The [`PipelineState`] is the part that events, buffers
//! and other threads share.

mod activity;
mod calls;
mod enqueue;
mod launch;
mod notifier;
mod pending;
mod queue;
mod reply;
mod staging;
mod state;

use std::borrow::BorrowMut;
use std::fmt;
use std::sync::Arc;

pub(crate) use activity::{Activity, StallReason};
pub use calls::Calls;
use enqueue::{QueuedCall, reply_slot};
use launch::Layout;
pub use launch::{HostSlice, Launch};
use pending::Extras;
pub use pending::Pending;
use queue::Queue;
pub(crate) use reply::Outbox;
use staging::{StagingBlock, StagingCache};
pub(crate) use state::PipelineState;

use crate::event::passed;
use crate::memory::Region;
use crate::raw::PipelineExt;
use crate::wire::control::Request;
use crate::wire::pipeline::{Header, MAILBOX_ROOM, RING, idle_after};
use crate::wire::record::{Call, INLINE_BODY_WORDS};
use crate::{CpuMask, Error, Event, Function, Process, Result, UserEvent, limits};

/// Leaves room for thread-local storage and the runtime's own frames.
const MIN_STACK: usize = 64 << 10;

/// The settings of a pipeline's device thread.
#[derive(Clone, Debug)]
#[must_use]
pub struct PipelineBuilder {
    cpus: Option<CpuMask>,
    stack_size: usize,
}

impl Default for PipelineBuilder {
    fn default() -> Self {
        Self { cpus: None, stack_size: 8 << 20 }
    }
}

impl PipelineBuilder {
    /// Confines the thread to `cpus`. By default it may run wherever the process may.
    pub fn cpus(self, cpus: CpuMask) -> Self {
        Self { cpus: Some(cpus), ..self }
    }

    /// Gives the thread a stack of `bytes`, and at least 64 KiB. The default is 8 MiB.
    pub fn stack_size(self, bytes: usize) -> Self {
        Self { stack_size: bytes.max(MIN_STACK), ..self }
    }

    /// Starts the thread in `process`.
    pub fn open(&self, process: &Process) -> Result<Pipeline> {
        let link = process.link();
        link.check()?;
        limits::check("bytes in a stack", self.stack_size, limits::BUFFER_BYTES)?;
        offlane_trace::note_offload();
        link.sweep();
        let request = Request::Open {
            stack_size: self.stack_size,
            cpus: self.cpus.as_ref().map(|cpus| cpus.iter().collect()),
            flush: link.ordered_output,
        };
        let prepare = |memory: &offlane_channel::SharedMemory| {
            let Header { finished, host_status, running, .. } = memory.get(0);
            running.store(idle_after(0), std::sync::atomic::Ordering::Relaxed);
            [finished, &host_status.pushed, &host_status.closed]
                .iter()
                .for_each(|count| count.store(0));
        };
        let region = Region::share(link, "offlane-ring", RING.end, prepare, request)?;
        let state = Arc::new(PipelineState::new(link, region));
        let pipeline = Pipeline {
            queue: Queue::new(&state)?,
            state,
            staging_cache: StagingCache::default(),
            body: Vec::new(),
        };
        link.admit(&pipeline.state)?;
        Ok(pipeline)
    }
}

/// A queue of calls that one thread of a [`Process`] runs in order.
///
/// Dropping it does not wait. The calls that were submitted still run, and then the thread ends.
pub struct Pipeline {
    state: Arc<PipelineState>,
    queue: Queue,
    staging_cache: StagingCache,
    /// Scratch space for the body of a call.
    body: Vec<u64>,
}

impl Pipeline {
    /// Settings for a new pipeline. [`Process::pipeline`] takes the defaults.
    pub fn builder() -> PipelineBuilder {
        PipelineBuilder::default()
    }

    /// Calls `function`, waits for it, and returns its reply.
    pub fn run<'a>(
        &mut self,
        function: &Function,
        launch: impl BorrowMut<Launch<'a>>,
    ) -> Result<Vec<u8>> {
        self.run_with(function, launch, |reply| Ok(reply.to_vec()))
    }

    /// Like [`run`](Self::run), with `read` making the result. If it fails, nothing is copied back.
    #[inline]
    pub fn run_with<'a, R, E: From<Error>>(
        &mut self,
        function: &Function,
        mut launch: impl BorrowMut<Launch<'a>>,
        read: impl FnOnce(&[u8]) -> Result<R, E>,
    ) -> Result<R, E> {
        let (launch, mut queued) = (launch.borrow_mut(), QueuedCall::default());
        let mailbox = launch.room <= MAILBOX_ROOM;
        self.enqueue(function, launch, mailbox, &mut queued)
            .map_err(|error| launch.site.attach(error))?;
        self.state.finish(queued.call).map_err(|error| launch.site.attach(error))?;
        if let Some(gate) = &queued.gate {
            passed(Some(gate))?;
        }
        let value = reply_slot(&self.state, queued.staging.as_deref(), mailbox, launch.capacity())
            .read(&self.state.link, read)?;
        if let Some(staging) = queued.staging {
            self.copy_back(launch, staging, queued.slices);
        }
        Ok(value)
    }

    fn copy_back(&mut self, launch: &mut Launch<'_>, staging: StagingBlock, slices: Layout) {
        launch.outputs(slices).for_each(|(offset, bytes)| staging.download(offset, bytes));
        self.staging_cache.put(staging);
    }

    /// Queues a call to `function`.
    ///
    /// It blocks only while the device is working off a long queue, or if half a million calls are
    /// waiting.
    #[inline]
    pub fn submit<'a>(
        &mut self,
        function: &Function,
        mut launch: impl BorrowMut<Launch<'a>>,
    ) -> Result<Pending<'a>> {
        let (launch, mut queued) = (launch.borrow_mut(), QueuedCall::default());
        self.enqueue(function, launch, false, &mut queued)
            .map_err(|error| launch.site.attach(error))?;
        let QueuedCall { call, gate, staging, slices, .. } = queued;
        let extras = (launch.has_outputs() || gate.is_some())
            .then(|| Box::new(Extras { gate, outputs: launch.outputs(slices).collect() }));
        Ok(Pending {
            pipeline: self.state.clone(),
            call,
            staging,
            room: launch.capacity(),
            site: launch.site,
            extras,
        })
    }

    /// An event that happens when the calls submitted so far, and their callbacks, have finished.
    pub fn fence(&self) -> Event {
        let call = self.state.pushed();
        if !self.state.link.is_usable() || !self.state.notifier.is_running() {
            return Event::of_call(&self.state, call, None);
        }
        let done = UserEvent::following(&Event::of_call(&self.state, call, None));
        let event = done.event();
        self.state.add_listener(call, Event::new_key(), Box::new(|outcome| done.finish(outcome)));
        event
    }

    /// The first failure, since this was last asked, of a call whose [`Pending`] was dropped.
    pub fn unheard_failure(&self) -> Result<()> {
        self.state.link.origin.check()?;
        self.state.sweep();
        let failure = self.state.returns.lock().unreported.take();
        if let Some(Error::Crashed(_)) = failure {
            self.state.link.note_failure();
        }
        failure.map_or(Ok(()), Err)
    }
}

impl PipelineExt for Pipeline {
    #[inline]
    fn start<'a>(&mut self, function: &Function, launch: &Launch<'a>) -> Result<Pending<'a>> {
        let mut queued = QueuedCall::default();
        self.enqueue(function, launch, false, &mut queued)
            .map_err(|error| launch.site.attach(error))?;
        let QueuedCall { call, gate, staging, .. } = queued;
        Ok(Pending {
            pipeline: self.state.clone(),
            call,
            staging,
            room: launch.capacity(),
            site: launch.site,
            extras: gate.is_some().then(|| Box::new(Extras { gate, ..Extras::default() })),
        })
    }

    #[inline]
    fn post(&mut self, function: &Function, launch: &mut Launch<'_>) -> Result<()> {
        // A call that may have to wait needs its own gate, and a long call needs a staging block.
        let may_wait = !launch.operands.is_empty()
            || !launch.dependencies.is_empty()
            || function.library.is_some();
        if may_wait || launch.room > 0 || Call::body_words(0, launch.data.len()) > INLINE_BODY_WORDS
        {
            return self.submit(function, launch).map(drop);
        }
        self.enqueue(
            function,
            launch,
            true,
            &mut QueuedCall { posted: true, ..QueuedCall::default() },
        )
    }

    fn calls(&self) -> Calls {
        Calls(self.state.clone())
    }

    fn start_notifier(&self) -> Result<()> {
        self.state.link.check()?;
        self.state.ensure_thread().map(drop)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if self.state.link.origin.is_here() {
            self.state.close();
        }
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("calls", &self.state.pushed()).finish_non_exhaustive()
    }
}
