//! Pipelines: queues of calls that one device thread runs in order.
//!
//! A [`Pipeline`] is the sending end and has one owner, so a call that is waited for at once takes
//! no lock, allocation or system call here. The [`Lane`] is what the rest of the host shares.

mod activity;
mod calls;
mod enqueue;
mod lane;
mod launch;
mod notifier;
mod parcels;
mod pending;
mod queue;
mod reply;

use std::borrow::BorrowMut;
use std::fmt;
use std::sync::Arc;

pub(crate) use activity::{Activity, Obstacle};
pub use calls::Calls;
use enqueue::{Ticket, reply_slot};
pub(crate) use lane::Lane;
use launch::Layout;
pub use launch::{HostSlice, Launch};
use parcels::{Parcel, Stock};
use pending::Extras;
pub use pending::Pending;
use queue::Queue;
pub(crate) use reply::Outbox;

use crate::event::passed;
use crate::memory::Region;
use crate::raw::PipelineExt;
use crate::wire::control::Request;
use crate::wire::lane::{Header, MAILBOX_ROOM, RING, idle_after};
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
            let Header { finished, notices, running, .. } = memory.get(0);
            running.store(idle_after(0), std::sync::atomic::Ordering::Relaxed);
            [finished, &notices.pushed, &notices.closed].iter().for_each(|count| count.store(0));
        };
        let lane = Arc::new(Lane::new(
            link,
            Region::share(link, "offlane-ring", RING.end, prepare, request)?,
        ));
        let pipeline =
            Pipeline { queue: Queue::new(&lane)?, lane, stock: Stock::default(), body: Vec::new() };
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
        let (launch, mut ticket) = (launch.borrow_mut(), Ticket::default());
        let mailbox = launch.room <= MAILBOX_ROOM;
        self.enqueue(function, launch, mailbox, &mut ticket)
            .map_err(|error| launch.site.attach(error))?;
        self.lane.finish(ticket.call).map_err(|error| launch.site.attach(error))?;
        if let Some(gate) = &ticket.gate {
            passed(Some(gate))?;
        }
        let value = reply_slot(&self.lane, ticket.parcel.as_deref(), mailbox, launch.capacity())
            .read(&self.lane.link, read)?;
        if let Some(parcel) = ticket.parcel {
            self.copy_back(launch, parcel, ticket.slices);
        }
        Ok(value)
    }

    fn copy_back(&mut self, launch: &mut Launch<'_>, parcel: Parcel, slices: Layout) {
        launch.outputs(slices).for_each(|(offset, bytes)| parcel.download(offset, bytes));
        self.stock.put(parcel);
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
        let (launch, mut ticket) = (launch.borrow_mut(), Ticket::default());
        self.enqueue(function, launch, false, &mut ticket)
            .map_err(|error| launch.site.attach(error))?;
        let Ticket { call, gate, parcel, slices, .. } = ticket;
        let extras = (launch.has_outputs() || gate.is_some())
            .then(|| Box::new(Extras { gate, outputs: launch.outputs(slices).collect() }));
        Ok(Pending {
            lane: self.lane.clone(),
            call,
            parcel,
            room: launch.capacity(),
            site: launch.site,
            extras,
        })
    }

    /// An event that happens when the calls submitted so far, and their callbacks, have finished.
    pub fn fence(&self) -> Event {
        let call = self.lane.pushed();
        if !self.lane.link.is_usable() || !self.lane.notifier.is_running() {
            return Event::of_call(&self.lane, call, None);
        }
        let done = UserEvent::following(&Event::of_call(&self.lane, call, None));
        let event = done.event();
        self.lane.add_listener(call, Event::new_key(), Box::new(|outcome| done.finish(outcome)));
        event
    }

    /// The first failure, since this was last asked, of a call whose [`Pending`] was dropped.
    pub fn unheard_failure(&self) -> Result<()> {
        self.lane.link.origin.check()?;
        self.lane.sweep();
        let failure = self.lane.returns.lock().unheard.take();
        if let Some(Error::Crashed(_)) = failure {
            self.lane.link.note_failure();
        }
        failure.map_or(Ok(()), Err)
    }
}

impl PipelineExt for Pipeline {
    #[inline]
    fn start<'a>(&mut self, function: &Function, launch: &Launch<'a>) -> Result<Pending<'a>> {
        let mut ticket = Ticket::default();
        self.enqueue(function, launch, false, &mut ticket)
            .map_err(|error| launch.site.attach(error))?;
        let Ticket { call, gate, parcel, .. } = ticket;
        Ok(Pending {
            lane: self.lane.clone(),
            call,
            parcel,
            room: launch.capacity(),
            site: launch.site,
            extras: gate.is_some().then(|| Box::new(Extras { gate, ..Extras::default() })),
        })
    }

    #[inline]
    fn post(&mut self, function: &Function, launch: &mut Launch<'_>) -> Result<()> {
        // A call that may have to wait needs a gate of its own, and a long one a parcel.
        let may_wait = !launch.operands.is_empty()
            || !launch.dependencies.is_empty()
            || function.library.is_some();
        if may_wait || launch.room > 0 || Call::body_words(0, launch.data.len()) > INLINE_BODY_WORDS
        {
            return self.submit(function, launch).map(drop);
        }
        self.enqueue(function, launch, true, &mut Ticket { posted: true, ..Ticket::default() })
    }

    fn calls(&self) -> Calls {
        Calls(self.lane.clone())
    }

    fn start_notifier(&self) -> Result<()> {
        self.lane.link.check()?;
        self.lane.attended().map(drop)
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
