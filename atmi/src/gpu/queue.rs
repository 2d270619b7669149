//! One HSA queue, and the kernels that are in flight on it.
//!
//! Every packet has the barrier bit, so a queue runs one kernel at a time. A fault therefore
//! belongs to the first kernel that has not ended. None of the later kernels has started, so they
//! can be moved to a new queue.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;

use offlane_hsa::{Agent, Fault, Packet, Queue};
use smallvec::SmallVec;

use super::slots::SignalSlots;
use crate::call::GpuCall;
use crate::enqueue::Mailbox;
use crate::service::{HostCalls, PrintfBuffer, Services};
use crate::{Cause, Place, Result, Task};

/// A kernel that has been given to a queue.
pub(super) struct InFlight {
    pub(super) task: Task,
    pub(super) call: Box<GpuCall>,
    pub(super) slot: usize,
    /// The slots of the kernels that it waits for on the GPU.
    pub(super) awaited: SmallVec<[usize; 2]>,
    pub(super) is_timed: bool,
}

/// Why the running kernel will never end.
pub(super) enum StopReason {
    Gpu(Fault),
    Host(Cause),
}

impl StopReason {
    pub(super) fn of(self, call: &GpuCall) -> Cause {
        match self {
            Self::Gpu(fault) => Cause::Fault { kernel: call.name().into(), fault },
            Self::Host(cause) => cause,
        }
    }
}

pub(super) struct GpuQueue {
    /// Created at first use, and again after a fault. It is dropped before everything that its
    /// kernels use.
    queue: Option<Queue>,
    agent: Agent,
    pub(super) in_flight: VecDeque<InFlight>,
    /// How many more packets fit in the queue.
    room: usize,
    /// The compute units and the timing that the queue is set to.
    mask: u64,
    is_timed: bool,
    services: Arc<Services>,
    host_calls: Option<HostCalls>,
    printf_buffer: Option<PrintfBuffer>,
    /// Whether a kernel in flight is using the `printf` buffer.
    is_printing: bool,
    mailbox: Option<Mailbox>,
    /// Whether a kernel in flight is using the mailbox.
    is_enqueuing: bool,
}

/// The packets that a kernel takes which waits for `awaited` others.
fn packets(awaited: usize) -> usize {
    1 + awaited.div_ceil(Packet::BARRIER_SIGNALS)
}

fn get_or_make<T>(place: &mut Option<T>, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    Ok(match place {
        Some(made) => made,
        none => none.insert(make()?),
    })
}

impl GpuQueue {
    pub(super) fn new(agent: &Agent, packets: u32, services: &Arc<Services>) -> Self {
        Self {
            queue: None,
            agent: agent.clone(),
            in_flight: VecDeque::new(),
            room: packets.min(*agent.queue_sizes().end()) as usize,
            mask: Place::ALL_UNITS,
            is_timed: false,
            services: services.clone(),
            host_calls: None,
            printf_buffer: None,
            is_printing: false,
            mailbox: None,
            is_enqueuing: false,
        }
    }

    /// Whether it can take a kernel that waits for `awaited` others. An empty queue takes any that
    /// waits for none.
    pub(super) fn fits(&self, call: &GpuCall, awaited: usize) -> bool {
        (self.mask == call.place.mask() || self.in_flight.is_empty())
            && packets(awaited) <= self.room
            && !(self.is_printing && call.prints())
            && !(self.is_enqueuing && call.enqueues())
    }

    pub(super) fn fault(&self) -> Option<StopReason> {
        let of_gpu = self.queue.as_ref()?.fault().cloned().map(StopReason::Gpu);
        of_gpu.or_else(|| self.host_calls.as_ref()?.take_failure().map(StopReason::Host))
    }

    /// Writes the packets for a kernel, which must [fit](Self::fits).
    pub(super) fn submit(
        &mut self,
        kernel: &InFlight,
        slots: &mut SignalSlots,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let (agent, call) = (&self.agent, &*kernel.call);
        let queue = get_or_make(&mut self.queue, || Ok(Queue::new(agent, self.room as u32)?))?;
        let mask = call.place.mask();
        if mask != self.mask {
            // The mask has 64 bits. Any further units are enabled only if it selects all units.
            let rest = if mask == Place::ALL_UNITS { u32::MAX } else { 0 };
            let mut words = vec![mask as u32, (mask >> 32) as u32];
            words.resize(agent.compute_units().div_ceil(32).max(1) as usize, rest);
            queue.set_compute_units(&words)?;
            self.mask = mask;
        }
        if kernel.is_timed && !self.is_timed {
            queue.set_profiling(true)?;
            self.is_timed = true;
        }
        let mut hidden = call.hidden;
        hidden.queue = queue.raw() as u64;
        (hidden.shared_base, hidden.private_base) = queue.apertures();
        if call.prints() {
            hidden.printf_buffer =
                get_or_make(&mut self.printf_buffer, || PrintfBuffer::new(agent))?.address();
        }
        if call.code.takes_host_call_buffer && hidden.hostcall_buffer == 0 {
            let start = || HostCalls::start(agent, &self.services);
            hidden.hostcall_buffer = match call.host_call_buffer {
                Some(source) => source(queue, call.place),
                None => get_or_make(&mut self.host_calls, start)?.address(),
            };
        }
        let slot = &mut slots[kernel.slot];
        let packet = call.pack(&hidden, slot.kernarg.address(), scratch)?;
        if let Some(offset) = call.code.mailbox_argument {
            let address = get_or_make(&mut self.mailbox, || Mailbox::new(agent))?.address();
            scratch[offset..][..size_of_val(&address)].copy_from_slice(&address.to_ne_bytes());
        }
        slot.kernarg.write(0, scratch)?;
        let packet = packet.completing(&slot.signal);
        let barriers = kernel.awaited.chunks(Packet::BARRIER_SIGNALS);
        let barriers =
            barriers.map(|it| Packet::barrier_and(it.iter().map(|&slot| &*slots[slot].signal)));
        for packet in barriers.chain([packet]) {
            // SAFETY: `kernel` holds its slots, its code and its buffers until it has ended or the
            // queue is gone. Whoever made the call has vouched for the kernel.
            let submitted = unsafe { queue.submit(packet.in_order()) };
            // This fails only after a fault, and the kernel is then submitted again with the
            // others.
            if submitted.is_err() {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn push(&mut self, kernel: InFlight) {
        self.room -= packets(kernel.awaited.len());
        self.is_printing |= kernel.call.prints();
        self.is_enqueuing |= kernel.call.enqueues();
        self.in_flight.push_back(kernel);
    }

    pub(super) fn pop_if(&mut self, has_ended: impl FnOnce(&InFlight) -> bool) -> Option<InFlight> {
        let mut kernel = self.in_flight.pop_front_if(|kernel| has_ended(kernel))?;
        self.room += packets(kernel.awaited.len());
        if kernel.call.prints() {
            let records = self.printf_buffer.as_mut().and_then(|buffer| buffer.drain().ok());
            (kernel.call.printed, self.is_printing) = (records.unwrap_or_default(), false);
        }
        if kernel.call.enqueues() {
            kernel.call.requests = self.mailbox.as_mut().and_then(Mailbox::empty);
            self.is_enqueuing = false;
        }
        Some(kernel)
    }

    /// Destroys the HSA queue, and returns the kernels that were in it.
    pub(super) fn destroy(&mut self) -> Vec<InFlight> {
        (self.queue, self.mask, self.is_timed) = (None, Place::ALL_UNITS, false);
        self.host_calls.take().into_iter().for_each(HostCalls::abandon);
        std::iter::from_fn(|| self.pop_if(|_| true)).collect()
    }
}
