//! Turning a launch into records in the ring.
//!
//! Everything that can be refused is checked, and everything that can run out is allocated, before
//! the call is entered in its buffers' order. From then on only the death of the process stops it.

use std::sync::Arc;

use super::launch::{Launch, Layout, Operand};
use super::parcels::Parcel;
use super::reply::ReplySlot;
use super::{Lane, Pipeline};
use crate::buffer::order;
use crate::event::{Latch, Source};
use crate::memory::Block;
use crate::raw::EventExt;
use crate::wire::lane::{GATE_OPEN, GATE_SHUT, GATE_SKIP, MAILBOX_AT, ReplyCell};
use crate::wire::record::{Call, Record, WRITABLE};
use crate::{Access, Error, Event, Function, Result, limits, output};

/// With more calls than this unaccounted for, throughput matters more than latency.
const BURST_DEPTH: u64 = 8;

/// A call that is in the ring.
#[derive(Default)]
pub(super) struct Ticket {
    /// The caller will not wait, though the reply goes to the mailbox.
    pub(super) posted: bool,
    pub(super) call: u64,
    pub(super) gate: Option<Arc<Latch>>,
    pub(super) parcel: Option<Parcel>,
    /// Where the slices start in the parcel.
    pub(super) slices: Layout,
}

/// Where the reply goes: to the start of `parcel`, unless the caller waits at the mailbox.
#[inline]
pub(super) fn reply_slot<'a>(
    lane: &'a Lane,
    parcel: Option<&'a Block>,
    mailbox: bool,
    room: usize,
) -> ReplySlot<'a> {
    match parcel {
        Some(parcel) if !mailbox => ReplySlot::in_parcel(parcel, room),
        _ => ReplySlot { memory: &lane.region.memory, offset: MAILBOX_AT, room },
    }
}

impl Pipeline {
    /// Pushes the call, and fills in `ticket`. With `mailbox`, the reply goes there.
    pub(super) fn enqueue(
        &mut self,
        function: &Function,
        launch: &Launch<'_>,
        mailbox: bool,
        ticket: &mut Ticket,
    ) -> Result<()> {
        let link = &*self.lane.link;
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
            && (streams.may_have_changed(self.lane.pushed())
                || self.lane.header().work.has_sleeper())
        {
            self.lane.link.follow_streams()?;
        }

        let body_words = Call::body_words(launch.operands.len(), launch.data.len());
        let (mut layout, body_at) = launch.layout(mailbox);
        ticket.slices = layout;
        launch
            .operands
            .iter()
            .filter_map(Operand::staged)
            .for_each(|bytes| _ = layout.place(bytes.len()));
        if layout.size > 0 {
            ticket.parcel = Some(self.stock.take(&self.lane, layout.size)?);
        }
        let parcel = ticket.parcel.as_deref();
        self.body.clear();
        if body_words > 0 {
            self.write_body(launch, parcel, ticket.slices, body_at);
        }

        ticket.call = self.lane.pushed() + 1;
        if !launch.operands.is_empty()
            || !launch.dependencies.is_empty()
            || function.library.is_some()
        {
            ticket.gate = self.order(function, launch, ticket.call)?;
            if let Some(gate) = &ticket.gate {
                self.shut_gate(ticket.call, gate, reply_slot(&self.lane, parcel, mailbox, 0));
            }
        }
        if self.lane.link.outbox.has_released() {
            self.release_replies()?;
        }
        let reply = parcel
            .filter(|_| !mailbox)
            .map_or_else(|| self.lane.address().add(MAILBOX_AT), Block::address);
        let call = Call {
            function: function.index,
            operands: launch.operands.len() as u16,
            data_bytes: launch.data.len() as u32,
            reply: reply.get(),
            room: launch.room as u32,
            gated: ticket.gate.is_some(),
            indirect: body_at.is_some(),
            burst: (!mailbox || ticket.posted)
                && *self.lane.unconfirmed().start() + BURST_DEPTH < ticket.call,
        };
        self.queue.push(&self.lane, Record::Call(call), &self.body)?;
        self.lane.announce(ticket.call);
        Ok(())
    }

    /// Copies the slices into `parcel` and writes the body, or only its address if it goes to `body_at`.
    fn write_body(
        &mut self,
        launch: &Launch<'_>,
        parcel: Option<&Block>,
        mut slices: Layout,
        body_at: Option<usize>,
    ) {
        let mut stage = |bytes: &[u8]| {
            let offset = slices.place(bytes.len());
            // Without a parcel, every slice is empty.
            parcel.filter(|_| !bytes.is_empty()).map_or(0, |parcel| {
                parcel.upload(offset, bytes);
                parcel.address().add(offset).get()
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
        if let Some((parcel, at)) = parcel.zip(body_at) {
            let operands: &[u8] = bytemuck::cast_slice(&self.body);
            parcel.write(at, operands);
            parcel.write(at + operands.len(), &launch.data);
            self.body.clear();
            self.body.push(parcel.address().add(at).get());
        } else {
            let (words, rest) = launch.data.as_chunks();
            self.body.extend(words.iter().copied().map(u64::from_le_bytes));
            if !rest.is_empty() {
                self.body.push(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
            }
        }
    }

    /// Enters the call in its buffers' order, and makes it wait for whatever must come first.
    ///
    /// The device can wait for its own lanes. For anything else the host opens the returned gate.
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
            order::enter_call(uses, &self.lane, call, &mut earlier)?;
        }
        if earlier.is_empty() && launch.dependencies.is_empty() {
            return Ok(None);
        }
        self.await_on_device(&launch.dependencies, call)?;
        let earlier = self.await_on_device(&earlier, call)?;
        Ok((!required.is_empty() || !earlier.is_empty()).then(|| Event::join(&required, &earlier)))
    }

    /// The lane and the number of the call that `event` is, if the device can wait for that.
    fn seen_by_device<'a>(&self, event: &'a Event) -> Option<(&'a Arc<Lane>, u64)> {
        // A gated call may be skipped, and only the host would know.
        let Source::Call { lane, call, gate: None } = &event.0 else { return None };
        Arc::ptr_eq(&lane.link, &self.lane.link).then_some((lane, *call))
    }

    /// Has the device wait for those of `events` that it can see, and returns the rest.
    fn await_on_device(&mut self, events: &[Event], call: u64) -> Result<Vec<Event>> {
        let mut rest = Vec::new();
        for event in events {
            let Some((lane, awaited)) = self.seen_by_device(event) else {
                rest.push(event.clone());
                continue;
            };
            if !Arc::ptr_eq(lane, &self.lane) && !lane.has_finished(awaited) {
                self.lane.keep(call, lane.region.clone());
                self.lane.note_await(call, lane, awaited);
                let record = Record::Await { lane: lane.address().get(), call: awaited };
                self.queue.push(&self.lane, record, &[])?;
            }
        }
        Ok(rest)
    }

    #[cold]
    fn shut_gate(&self, call: u64, gate: &Arc<Latch>, slot: ReplySlot<'_>) {
        slot.cell().gate.store(GATE_SHUT);
        self.lane.marks.shut_gates.lock().insert(call, gate.clone());
        let (lane, memory, offset) = (self.lane.clone(), slot.memory.clone(), slot.offset);
        let open = move |outcome: Result<()>| {
            memory.get::<ReplyCell>(offset).gate.store(if outcome.is_ok() {
                GATE_OPEN
            } else {
                GATE_SKIP
            });
            lane.marks.shut_gates.lock().remove(&call);
            lane.header().work.ring(&offlane_channel::Futex);
        };
        gate.add_listener(Event::new_key(), Box::new(open));
    }

    #[cold]
    fn release_replies(&mut self) -> Result<()> {
        let mut offsets = self.lane.link.outbox.take_released().into_iter();
        offsets.try_for_each(|offset| self.queue.push(&self.lane, Record::Release { offset }, &[]))
    }
}
