//! Pipelines: queues of calls that one device thread runs in order.
//!
//! A [`Pipeline`] is the sending end and has one owner, so a call that is waited for at once takes
//! no lock, allocation or system call here. The [`Lane`] is what the rest of the host shares.

mod enqueue;
mod lane;
mod launch;
mod notifier;
mod parcels;
mod pending;
mod queue;
mod reply;

use std::fmt;
use std::sync::Arc;

use enqueue::{Ticket, reply_slot};
pub(crate) use lane::Lane;
pub use launch::Launch;
use parcels::Stock;
pub use pending::Pending;
use queue::Queue;
pub(crate) use reply::Outbox;

use crate::event::passed;
use crate::memory::Region;
use crate::output::Output;
use crate::wire::control::Request;
use crate::wire::lane::{Header, MAILBOX_ROOM, RING};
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
        link.sweep();
        let request = Request::Open {
            stack_size: self.stack_size,
            cpus: self.cpus.as_ref().map(|cpus| cpus.iter().collect()),
            flush: link.output != Output::Unordered,
        };
        let prepare = |memory: &offlane_channel::SharedMemory| {
            let Header { finished, notices, .. } = memory.get(0);
            [finished, &notices.pushed, &notices.closed].iter().for_each(|count| count.store(0));
        };
        let lane = Arc::new(Lane::new(
            link,
            Region::share(link, "offlane-ring", RING.end, prepare, request)?,
        ));
        let pipeline = Pipeline {
            queue: Queue::new(&lane)?,
            lane,
            stock: Stock::default(),
            record: Vec::new(),
        };
        link.admit(&pipeline.lane)?;
        Ok(pipeline)
    }
}

/// A queue of calls that one thread of a [`Process`] runs in order.
///
/// Dropping it does not wait. The calls that were submitted still run, and then the thread ends.
pub struct Pipeline {
    lane: Arc<Lane>,
    queue: Queue,
    stock: Stock,
    /// Scratch space for the record being built.
    record: Vec<u64>,
}

impl Pipeline {
    /// Settings for a new pipeline. [`Process::pipeline`] takes the defaults.
    pub fn builder() -> PipelineBuilder {
        PipelineBuilder::default()
    }

    /// Calls `function`, waits for it, and returns its reply.
    pub fn run(&mut self, function: &Function, launch: Launch<'_>) -> Result<Vec<u8>> {
        self.run_with(function, launch, |reply| Ok(reply.to_vec()))
    }

    /// Like [`run`](Self::run), with `read` making the result. If it fails, nothing is copied back.
    #[inline]
    pub fn run_with<R, E: From<Error>>(
        &mut self,
        function: &Function,
        mut launch: Launch<'_>,
        read: impl FnOnce(&[u8]) -> Result<R, E>,
    ) -> Result<R, E> {
        let (site, mailbox) = (launch.site, launch.room <= MAILBOX_ROOM);
        let Ticket { call, gate, parcel, slices } =
            self.enqueue(function, &launch, mailbox).map_err(|it| site.attach(it))?;
        self.lane
            .wait(call, None)
            .unwrap_or(Err(Error::Cancelled))
            .map_err(|it| site.attach(it))?;
        passed(gate.as_deref())?;
        let value = reply_slot(&self.lane, parcel.as_ref(), mailbox, launch.capacity())
            .read(&self.lane.link, read)??;
        if let Some(parcel) = parcel {
            launch.outputs(slices).for_each(|(offset, bytes)| parcel.read(offset, bytes));
            self.stock.put(parcel);
        }
        Ok(value)
    }

    /// Queues a call to `function`.
    ///
    /// It blocks only while the device is working off a long queue, or if half a million calls are
    /// waiting.
    #[inline]
    pub fn submit<'a>(
        &mut self,
        function: &Function,
        mut launch: Launch<'a>,
    ) -> Result<Pending<'a>> {
        let site = launch.site;
        let Ticket { call, gate, parcel, slices } =
            self.enqueue(function, &launch, false).map_err(|it| site.attach(it))?;
        let outputs = if launch.operands.is_empty() {
            Default::default()
        } else {
            launch.outputs(slices).collect()
        };
        Ok(Pending {
            lane: self.lane.clone(),
            call,
            gate,
            parcel,
            room: launch.capacity(),
            outputs,
            site,
        })
    }

    /// An event that happens when the calls submitted so far, and their callbacks, have finished.
    pub fn fence(&self) -> Event {
        let call = self.lane.pushed();
        if self.lane.link.check().is_err() || !self.lane.notifier.is_running() {
            return Event::of_call(&self.lane, call, None);
        }
        let done = UserEvent::new();
        let event = done.event();
        self.lane.listen(call, Event::new_key(), Box::new(|outcome| done.finish(outcome)));
        event
    }

    /// The first panic or refusal, since this was last asked, of a finished call whose [`Pending`]
    /// was dropped.
    pub fn unheard_failure(&self) -> Result<()> {
        self.lane.link.check()?;
        self.lane.sweep();
        self.lane.returns.lock().unheard.take().map_or(Ok(()), Err)
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        if self.lane.link.origin.is_here() {
            self.lane.close();
        }
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("calls", &self.lane.pushed()).finish_non_exhaustive()
    }
}
