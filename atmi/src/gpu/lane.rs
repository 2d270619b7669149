//! One HSA queue, and the kernels that are in flight on it.
//!
//! Every packet has the barrier bit, so a lane runs one kernel at a time. Then a fault is that of the
//! first kernel that has not ended, and none after it has started: they can go to a new queue.

#![allow(unsafe_code)]

use std::collections::VecDeque;

use offlane_hsa::{Agent, Packet, Queue};
use smallvec::SmallVec;

use super::slots::Slots;
use crate::call::GpuCall;
use crate::{Place, Result, Task};

/// A kernel that has been given to a queue.
pub(super) struct Flight {
    pub(super) task: Task,
    pub(super) call: Box<GpuCall>,
    pub(super) slot: usize,
    /// The slots of the kernels that it waits for on the GPU.
    pub(super) awaited: SmallVec<[usize; 2]>,
    pub(super) is_timed: bool,
}

pub(super) struct Lane {
    /// Made on first use, and again after a fault.
    queue: Option<Queue>,
    pub(super) flights: VecDeque<Flight>,
    /// The packets of those flights.
    pub(super) packets: usize,
    /// The compute units and the timing that the queue is set to.
    pub(super) mask: u64,
    is_timed: bool,
}

/// The packets that a kernel takes which waits for `awaited` others.
pub(super) fn packets(awaited: usize) -> usize {
    1 + awaited.div_ceil(Packet::BARRIER_SIGNALS)
}

impl Lane {
    pub(super) fn new() -> Self {
        Self {
            queue: None,
            flights: VecDeque::new(),
            packets: 0,
            mask: Place::ALL_UNITS,
            is_timed: false,
        }
    }

    pub(super) fn fault(&self) -> Option<&offlane_hsa::Fault> {
        self.queue.as_ref()?.fault()
    }

    /// Writes a flight's packets. The lane must have room, and be empty if its mask is another.
    pub(super) fn submit(
        &mut self,
        agent: &Agent,
        queue_size: u32,
        flight: &Flight,
        slots: &mut Slots,
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let queue = match &mut self.queue {
            Some(queue) => queue,
            none => none.insert(Queue::new(agent, queue_size)?),
        };
        let mask = flight.call.place.mask();
        if mask != self.mask {
            // The units beyond the sixty-fourth go only with all the others.
            let rest = if mask == Place::ALL_UNITS { u32::MAX } else { 0 };
            let mut words = vec![mask as u32, (mask >> 32) as u32];
            words.resize(agent.compute_units().div_ceil(32).max(1) as usize, rest);
            queue.set_compute_units(&words)?;
            self.mask = mask;
        }
        if flight.is_timed && !self.is_timed {
            queue.set_profiling(true)?;
            self.is_timed = true;
        }
        let slot = &mut slots[flight.slot];
        let packet = flight.call.pack(queue, slot.kernarg.address(), scratch)?;
        slot.kernarg.write(0, scratch)?;
        let packet = packet.completing(&slot.signal);
        let barriers = flight.awaited.chunks(Packet::BARRIER_SIGNALS);
        let barriers =
            barriers.map(|it| Packet::barrier_and(it.iter().map(|&slot| &*slots[slot].signal)));
        for packet in barriers.chain([packet]) {
            // SAFETY: the flight holds its slots, its code and its buffers until it has ended or the
            // queue is gone. Whoever made the call has vouched for the kernel.
            let submitted = unsafe { queue.submit(packet.in_order()) };
            // Only a fault fails this, and then the flight is submitted again with the others.
            if submitted.is_err() {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn push(&mut self, flight: Flight) {
        self.packets += packets(flight.awaited.len());
        self.flights.push_back(flight);
    }

    pub(super) fn pop_if(&mut self, has_ended: impl FnOnce(&Flight) -> bool) -> Option<Flight> {
        let flight = self.flights.pop_front_if(|flight| has_ended(flight))?;
        self.packets -= packets(flight.awaited.len());
        Some(flight)
    }

    /// Destroys the queue, and returns the flights that were on it.
    pub(super) fn scrap(&mut self) -> VecDeque<Flight> {
        std::mem::replace(self, Self::new()).flights
    }
}
