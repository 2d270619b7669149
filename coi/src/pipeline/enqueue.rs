//! Turning a launch into records in the pipeline's ring.
//!
//! All checks and all allocations come before the call is recorded as a user of its buffers. After
//! that, other work may be waiting for the call, so only the death of the process can keep it from
//! being queued.

use std::sync::Arc;

use super::launch::{Launch, Layout, Operand};
use super::reply::ReplySlot;
use super::staging::StagingBlock;
use super::{Pipeline, PipelineState};
use crate::buffer::order;
use crate::event::{Latch, Source};
use crate::memory::Block;
use crate::raw::EventExt;
use crate::wire::pipeline::{GATE_OPEN, GATE_SHUT, GATE_SKIP, MAILBOX_AT, ReplyCell};
use crate::wire::record::{Call, Record, WRITABLE};
use crate::{Access, Error, Event, Function, Result, limits, output};

/// With more calls than this not known to have finished, throughput matters more than latency.
const BURST_DEPTH: u64 = 8;

/// A call that is in the ring.
#[derive(Default)]
pub(super) struct QueuedCall {
    /// The caller will not wait for the call, although its reply goes to the mailbox.
    pub(super) posted: bool,
    pub(super) call: u64,
    pub(super) gate: Option<Arc<Latch>>,
    pub(super) staging: Option<StagingBlock>,
    /// Where the slices start in the staging block.
    pub(super) slices: Layout,
}

/// Where the reply goes: to the start of `staging`, unless the caller waits at the mailbox.
#[inline]
pub(super) fn reply_slot<'a>(
    pipeline: &'a PipelineState,
    staging: Option<&'a Block>,
    mailbox: bool,
    room: usize,
) -> ReplySlot<'a> {
    match staging {
        Some(staging) if !mailbox => ReplySlot::in_staging(staging, room),
        _ => ReplySlot { memory: &pipeline.region.memory, offset: MAILBOX_AT, room },
    }
}

impl Pipeline {
    /// Pushes the call, and fills in `queued`. With `mailbox`, the reply goes there.
    pub(super) fn enqueue(
        &mut self,
        function: &Function,
        launch: &Launch<'_>,
        mailbox: bool,
        queued: &mut QueuedCall,
    ) -> Result<()> {
        let link = &*self.state.link;
        link.check_open()?;
        if function.process != link.id {
            return Err(Error::Foreign("function"));
        }
        limits::check("buffers and slices in a call", launch.operands.len(), limits::OPERANDS)?;
        limits::check("bytes of data in a call", launch.data.len(), limits::MESSAGE_BYTES)?;
        limits::check("bytes in a reply", launch.room, limits::MESSAGE_BYTES)?;
        if link.ordered_output {
            output::flush_host(link.flushes_rust);
        }
        if let Some(streams) = &link.streams
            && (streams.may_have_changed(self.state.pushed())
                || self.state.header().work.has_sleeper())
        {
            self.state.link.follow_streams()?;
        }

        let body_words = Call::body_words(launch.operands.len(), launch.data.len());
        let (mut layout, body_at) = launch.layout(mailbox);
        queued.slices = layout;
        launch
            .operands
            .iter()
            .filter_map(Operand::staged)
            .for_each(|bytes| _ = layout.place(bytes.len()));
        if layout.size > 0 {
            queued.staging = Some(self.staging_cache.take(&self.state, layout.size)?);
        }
        let staging = queued.staging.as_deref();
        self.body.clear();
        if body_words > 0 {
            self.write_body(launch, staging, queued.slices, body_at);
        }

        queued.call = self.state.pushed() + 1;
        if !launch.operands.is_empty()
            || !launch.dependencies.is_empty()
            || function.library.is_some()
        {
            queued.gate = self.order(function, launch, queued.call)?;
            if let Some(gate) = &queued.gate {
                self.shut_gate(queued.call, gate, reply_slot(&self.state, staging, mailbox, 0));
            }
        }
        if self.state.link.outbox.has_released() {
            self.release_replies()?;
        }
        let reply = staging
            .filter(|_| !mailbox)
            .map_or_else(|| self.state.address().add(MAILBOX_AT), Block::address);
        let call = Call {
            function: function.index,
            operands: launch.operands.len() as u16,
            data_bytes: launch.data.len() as u32,
            reply: reply.get(),
            room: launch.room as u32,
            gated: queued.gate.is_some(),
            indirect: body_at.is_some(),
            burst: (!mailbox || queued.posted)
                && *self.state.unconfirmed().start() + BURST_DEPTH < queued.call,
        };
        self.queue.push(&self.state, Record::Call(call), &self.body)?;
        self.state.announce(queued.call);
        Ok(())
    }

    /// Copies the slices into `staging` and writes the body, or only its address if it goes to `body_at`.
    fn write_body(
        &mut self,
        launch: &Launch<'_>,
        staging: Option<&Block>,
        mut slices: Layout,
        body_at: Option<usize>,
    ) {
        let mut stage = |bytes: &[u8]| {
            let offset = slices.place(bytes.len());
            // Without a staging block, every slice is empty.
            staging.filter(|_| !bytes.is_empty()).map_or(0, |staging| {
                staging.upload(offset, bytes);
                staging.address().add(offset).get()
            })
        };
        for operand in &launch.operands {
            let (address, length, writable) = match operand {
                Operand::Buffer(buffer, access) => {
                    (buffer.address().get(), buffer.len(), *access == Access::Write)
                }
                Operand::In(bytes) => (stage(bytes), bytes.len(), false),
                Operand::Owned(bytes) => (stage(bytes), bytes.len(), false),
                Operand::InOut(bytes) => (stage(bytes), bytes.len(), true),
            };
            self.body.extend([address, length as u64 | if writable { WRITABLE } else { 0 }]);
        }
        if let Some((staging, at)) = staging.zip(body_at) {
            let operands: &[u8] = bytemuck::cast_slice(&self.body);
            staging.write(at, operands);
            staging.write(at + operands.len(), &launch.data);
            self.body.clear();
            self.body.push(staging.address().add(at).get());
        } else {
            let (words, rest) = launch.data.as_chunks();
            self.body.extend(words.iter().copied().map(u64::from_le_bytes));
            if !rest.is_empty() {
                self.body.push(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
            }
        }
    }

    /// Records the call as a user of its buffers, and makes it wait for whatever must come first.
    ///
    /// The device can wait by itself for its other pipelines. For any other dependency the call
    /// gets a *gate*, which is returned, and which the host opens when the dependency has happened.
    fn order(
        &mut self,
        function: &Function,
        launch: &Launch<'_>,
        call: u64,
    ) -> Result<Option<Arc<Latch>>> {
        let buffers = launch.operands.iter().filter_map(|operand| match operand {
            Operand::Buffer(buffer, access) => Some((buffer, *access)),
            _ => None,
        });
        let uses: order::Uses<'_> =
            buffers.chain(function.library.iter().map(|it| (&it.token, Access::Read))).collect();
        let followed = launch.dependencies.iter().filter(|it| self.seen_by_device(it).is_none());
        let required = Event::listen_to_all(followed)?;
        let mut earlier = Vec::new();
        if !uses.is_empty() {
            order::enter_call(uses, &self.state, call, &mut earlier)?;
        }
        if earlier.is_empty() && launch.dependencies.is_empty() {
            return Ok(None);
        }
        self.await_on_device(&launch.dependencies, call)?;
        let earlier = self.await_on_device(&earlier, call)?;
        Ok((!required.is_empty() || !earlier.is_empty()).then(|| Event::join(&required, &earlier)))
    }

    /// The pipeline and the number of the call that `event` is, if the device can wait for that.
    fn seen_by_device<'a>(&self, event: &'a Event) -> Option<(&'a Arc<PipelineState>, u64)> {
        // A gated call may be skipped, and only the host would know.
        let Source::Call { pipeline, call, gate: None } = &event.0 else { return None };
        Arc::ptr_eq(&pipeline.link, &self.state.link).then_some((pipeline, *call))
    }

    /// Has the device wait for those of `events` that it can see, and returns the rest.
    fn await_on_device(&mut self, events: &[Event], call: u64) -> Result<Vec<Event>> {
        let mut rest = Vec::new();
        for event in events {
            let Some((pipeline, awaited)) = self.seen_by_device(event) else {
                rest.push(event.clone());
                continue;
            };
            if !Arc::ptr_eq(pipeline, &self.state) && !pipeline.has_finished(awaited) {
                self.state.keep(call, pipeline.region.clone());
                self.state.note_await(call, pipeline, awaited);
                let record = Record::Await { pipeline: pipeline.address().get(), call: awaited };
                self.queue.push(&self.state, record, &[])?;
            }
        }
        Ok(rest)
    }

    #[cold]
    fn shut_gate(&self, call: u64, gate: &Arc<Latch>, slot: ReplySlot<'_>) {
        slot.cell().gate.store(GATE_SHUT);
        self.state.marks.shut_gates.lock().insert(call, gate.clone());
        let (pipeline, memory, offset) = (self.state.clone(), slot.memory.clone(), slot.offset);
        let open = move |outcome: Result<()>| {
            memory.get::<ReplyCell>(offset).gate.store(if outcome.is_ok() {
                GATE_OPEN
            } else {
                GATE_SKIP
            });
            pipeline.marks.shut_gates.lock().remove(&call);
            pipeline.header().work.ring(&offlane_channel::Futex);
        };
        gate.add_listener(Event::new_key(), Box::new(open));
    }

    #[cold]
    fn release_replies(&mut self) -> Result<()> {
        let mut offsets = self.state.link.outbox.take_released().into_iter();
        offsets.try_for_each(|offset| self.queue.push(&self.state, Record::Release { offset }, &[]))
    }
}
