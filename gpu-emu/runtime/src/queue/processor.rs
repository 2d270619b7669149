//! The packet processor, which launches a queue's packets in order and completes them in any order.
//!
//! A kernel reads its packet in place, so a slot of the ring is freed only when its packet has
//! completed. The slot is freed before the completion signal changes, so a thread that waits for
//! the signal then finds the slot free.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Release, SeqCst};
use std::task::Wake;

use hsa_sys::*;
use offlane_arch::{Features, KernargPreload};
use offlane_isa::{Dispatch, Launch};
use offlane_report::tell;
use offlane_trace::Track;

use super::Queue;
use super::backlog::Change;
use super::packet::{Packet, Request};
use crate::execute::{Grid, LaunchedPacket, Runner, Task};
use crate::fault::Failure;
use crate::loader::Kernel;
use crate::memory::Role;
use crate::signal::{Condition, Signal};
use crate::{clock, threads};

/// The most dispatches of one queue that run side by side.
const MAX_RUNNING: usize = 128;

/// After this many packets in one go, other tasks get a turn.
const PACKETS_PER_TURN: usize = 256;

#[derive(Default)]
pub(super) struct Cursor {
    /// The oldest packet that has not completed.
    read: u64,
    /// For each launched packet from `read` on, whether it has completed.
    completed: VecDeque<bool>,
    pub(super) running: usize,
    /// How many grids have unclaimed groups. As on hardware, those grids hold later packets back.
    unclaimed: usize,
    /// Whether a packet is being held back by such a grid now.
    is_held_back: bool,
    /// How many failures stop the queue, either for good or until the client's callback has
    /// returned.
    failures: usize,
    /// For the barrier packet at the front: when it got there, and which of its signals have met
    /// the condition.
    barrier: Option<(u64, [bool; 5])>,
    /// The last kernel, with the memory's generation when it was looked up.
    kernel: Option<(Arc<Kernel>, u64)>,
    /// Tracks of the trace that no running kernel is using.
    #[allow(clippy::vec_box, reason = "they move in and out of tickets")]
    tracks: Vec<Box<Track>>,
    has_offloaded: bool,
}

impl Cursor {
    /// The next packet to launch.
    fn next(&self) -> u64 {
        self.read + self.completed.len() as u64
    }
}

impl Queue {
    /// Launches as many packets as it can. One runner is returned, for the caller to run next.
    pub(crate) fn advance(self: &Arc<Self>) -> Option<Runner> {
        self.is_in_line.store(false, SeqCst);
        self.launch_ready(&mut self.cursor.lock())
    }

    /// Every group of a grid has been claimed.
    pub(crate) fn unblock(self: &Arc<Self>) {
        let mut cursor = self.cursor.lock();
        cursor.unclaimed -= 1;
        if std::mem::take(&mut cursor.is_held_back) {
            self.wake_by_ref();
        }
    }

    /// A grid has ended. Goes on as [`Self::advance`] does.
    pub(crate) fn finish(
        self: &Arc<Self>,
        mut origin: LaunchedPacket,
        failure: Option<Failure>,
    ) -> Option<Runner> {
        let mut cursor = self.cursor.lock();
        cursor.running -= 1;
        // Otherwise the trace shows the kernel as unfinished.
        if let Some(track) =
            origin.track.as_mut().filter(|_| failure.is_none() && !self.is_cancelled())
        {
            track.end_kernel();
        }
        cursor.tracks.extend(origin.track.take());
        match failure {
            Some(failure) => self.fail(&mut cursor, origin, failure),
            None => self.complete(&mut cursor, &origin),
        }
        self.launch_ready(&mut cursor)
    }

    fn launch_ready(self: &Arc<Self>, cursor: &mut Cursor) -> Option<Runner> {
        let mut first = None;
        for _ in 0..PACKETS_PER_TURN {
            let Some(packet) = self.launchable(cursor) else { return first };
            let id = cursor.next();
            let completion = self.services.slabs.signals.get(packet.completion());
            let origin = LaunchedPacket { id, completion, start: clock::now(), track: None };
            let launched = self.launch(cursor, &packet, origin);
            self.update_backlog(Change::Launched(cursor.next()));
            match launched {
                Ok(Launched::Waiting) => return first,
                Ok(Launched::Done) => {}
                Ok(Launched::Running(runner)) if first.is_none() => first = Some(runner),
                Ok(Launched::Running(runner)) => self.services.scheduler.push(Task::Groups(runner)),
                Err(failure) => {
                    cursor.completed.push_back(false);
                    cursor.barrier = None;
                    self.fail(
                        cursor,
                        LaunchedPacket { id, completion, start: clock::now(), track: None },
                        failure,
                    );
                }
            }
        }
        self.wake_by_ref();
        first
    }

    /// The next packet, unless it must wait. In that case, the event that it waits for reschedules
    /// the queue.
    fn launchable(self: &Arc<Self>, cursor: &mut Cursor) -> Option<Packet> {
        let is_full =
            cursor.running == MAX_RUNNING || cursor.completed.len() as u64 == self.ring.size;
        if self.is_cancelled() || cursor.failures > 0 || is_full {
            return None;
        }
        let id = cursor.next();
        let look = || (id < self.doorbell.announced()).then(|| self.ring.read(id)).flatten();
        let packet = look().or_else(|| {
            self.doorbell.watch(self.clone().into());
            look()
        })?;
        if packet.has_barrier_bit() && cursor.running > 0 {
            return None;
        }
        cursor.is_held_back = cursor.unclaimed > 0;
        (!cursor.is_held_back).then_some(packet)
    }

    fn launch(
        self: &Arc<Self>,
        cursor: &mut Cursor,
        packet: &Packet,
        mut origin: LaunchedPacket,
    ) -> Result<Launched, Failure> {
        let id = origin.id;
        if origin.completion.is_none() && packet.completion() != 0 {
            let reason = format!("its completion signal {:#x} is no signal", packet.completion());
            return Err(self.refuse(id, HSA_STATUS_ERROR_INVALID_SIGNAL, reason));
        }
        let malformed = |reason| self.refuse(id, HSA_STATUS_ERROR_INVALID_PACKET_FORMAT, reason);
        match packet.request().map_err(malformed)? {
            Request::Dispatch(packet) => {
                self.dispatch(cursor, &packet, origin).map(Launched::Running)
            }
            Request::Barrier { signals, needs_all, mask, condition } => {
                let (start, seen) = cursor.barrier.get_or_insert((origin.start, [false; 5]));
                for (&handle, seen) in signals.iter().zip(&mut *seen).filter(|(_, seen)| !**seen) {
                    *seen = if handle == 0 {
                        needs_all
                    } else {
                        self.observe(id, handle, mask, condition)?
                    };
                }
                let is_open = match needs_all {
                    true => !seen.contains(&false),
                    // A barrier-OR with no signals could never complete otherwise.
                    false => seen.contains(&true) || signals == [0; 5],
                };
                if !is_open {
                    return Ok(Launched::Waiting);
                }
                (origin.start, cursor.barrier) = (*start, None);
                cursor.completed.push_back(false);
                self.complete(cursor, &origin);
                Ok(Launched::Done)
            }
        }
    }

    /// Whether a barrier's signal meets its condition. If not, the signal's next change reschedules
    /// the queue.
    fn observe(
        self: &Arc<Self>,
        id: u64,
        handle: u64,
        mask: i64,
        condition: Condition,
    ) -> Result<bool, Failure> {
        let holds = |signal: Signal| condition.holds(signal.load() & mask);
        let signal = self.services.slabs.signals.get(handle);
        if let Some(signal) = signal.filter(|&signal| !holds(signal)) {
            signal.watch(self.clone().into());
        }
        let signal = signal.filter(|&signal| signal.is_live() || holds(signal));
        signal.map(holds).ok_or_else(|| {
            let reason =
                format!("it waits for {handle:#x}, which is no signal or has been destroyed");
            self.refuse(id, HSA_STATUS_ERROR_INVALID_SIGNAL, reason)
        })
    }

    fn dispatch(
        self: &Arc<Self>,
        cursor: &mut Cursor,
        packet: &hsa_kernel_dispatch_packet_t,
        mut origin: LaunchedPacket,
    ) -> Result<Runner, Failure> {
        let id = origin.id;
        let kernel = self.kernel(cursor, packet.kernel_object).ok_or_else(|| {
            let reason = format!("{:#x} is no kernel of a frozen executable", packet.kernel_object);
            self.refuse(id, HSA_STATUS_ERROR_INVALID_CODE_OBJECT, reason)
        })?;
        let malformed = |reason: &dyn Display| {
            let reason = format_args!("cannot launch {}: {reason}", kernel.readable_name());
            self.refuse(id, HSA_STATUS_ERROR_INVALID_PACKET_FORMAT, reason)
        };
        let mut grid = [packet.grid_size_x, packet.grid_size_y, packet.grid_size_z];
        let mut group = [packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z];
        let dimensions = usize::from(packet.setup & 3);
        if dimensions == 0 {
            return Err(malformed(&"its `setup` gives no dimensions; set 1, 2 or 3"));
        }
        for unused in dimensions..3 {
            (grid[unused], group[unused]) = (grid[unused].max(1), group[unused].max(1));
        }
        let launch = Launch {
            target: self.agent.target.ok_or_else(|| malformed(&"its agent runs no kernels"))?,
            compute_units: self.agent.compute_units,
            abi: kernel.abi,
            entry: kernel.entry,
            grid,
            group,
            group_segment_size: packet.group_segment_size,
            private_segment_size: packet.private_segment_size,
            kernarg: packet.kernarg_address as u64,
            preloaded: self
                .preloaded(kernel.abi.kernarg_preload, packet.kernarg_address as u64)
                .unwrap_or_default(),
            packet: self.ring.address(id),
            queue: self.header.address(),
            id,
        };
        let mut dispatch = Dispatch::new(&launch).map_err(|error| malformed(&error))?;
        let analyses = Vec::from_iter(
            self.services
                .analysers
                .iter()
                .map(|it| it.clone().begin(&kernel, &launch, self.agent.handle)),
        );
        for instrument in analyses.iter().flat_map(|it| it.clone().instruments()) {
            dispatch.add_instrument(instrument).map_err(|error| malformed(&error))?;
        }

        if !std::mem::replace(&mut cursor.has_offloaded, true) {
            offlane_trace::note_offload();
        }
        origin.track = self.services.trace.map(|log| {
            let mut track =
                cursor.tracks.pop().unwrap_or_else(|| Track::for_queue(log.into()).into());
            track.start_kernel(kernel.number(), &kernel.name);
            track
        });
        cursor.completed.push_back(false);
        cursor.running += 1;
        cursor.unclaimed += usize::from(dispatch.groups() > 1);
        Ok(Grid::launch(self.clone(), kernel, dispatch, analyses, origin))
    }

    /// `None` if the arguments cannot be read, which the kernel's own loads then report.
    fn preloaded(&self, preload: KernargPreload, kernarg: u64) -> Option<Vec<u32>> {
        // Older GPUs load version 2 of code objects, which has other fields in those bits.
        self.agent.target.filter(|it| it.has(Features::CDNA2))?;
        let block = self.services.memory.find(Some(kernarg).filter(|_| preload.length != 0)?)?;
        let addresses = (0..preload.length)
            .map(|index| kernarg + 4 * (u64::from(preload.offset) + u64::from(index)));
        addresses.map(|at| Some((block.word(at & !7)? >> (8 * (at & 4))) as u32)).collect()
    }

    fn kernel(&self, cursor: &mut Cursor, address: u64) -> Option<Arc<Kernel>> {
        let memory = &self.services.memory;
        let generation = memory.generation();
        cursor.kernel.take_if(|(kernel, then)| kernel.address != address || *then != generation);
        if cursor.kernel.is_none()
            && let Role::Segment(segment) = &memory.find(address)?.role
        {
            cursor.kernel = Some((segment.object.kernel_at(address)?.clone(), generation));
        }
        cursor.kernel.as_ref().map(|(kernel, _)| kernel.clone())
    }

    fn complete(&self, cursor: &mut Cursor, origin: &LaunchedPacket) {
        if self.is_cancelled() {
            return;
        }
        self.ring.clear(origin.id);
        cursor.completed[(origin.id - cursor.read) as usize] = true;
        while cursor.completed.pop_front_if(|is_complete| *is_complete).is_some() {
            cursor.read += 1;
        }
        self.header.read_index().store(cursor.read, Release);
        origin.completion.inspect(|signal| signal.complete(origin.start));
    }

    fn refuse(&self, id: u64, status: hsa_status_t, reason: impl Display) -> Failure {
        Failure::new(status, format_args!("packet {id} of queue {} is refused: {reason}", self.id))
    }

    /// Reports a failure to the user, the system's event handlers and the queue's callback, in that
    /// order.
    ///
    /// As on hardware, the packet then stays incomplete and the queue stops. A queue without a
    /// callback goes on instead, because its client could not learn of the failure and would wait
    /// for ever.
    fn fail(self: &Arc<Self>, cursor: &mut Cursor, origin: LaunchedPacket, failure: Failure) {
        if self.is_cancelled() {
            return;
        }
        // The message comes first, since a handler may end the process.
        if !failure.is_told {
            tell(&failure.report);
        }
        cursor.failures += 1;
        self.update_backlog(Change::Failed);
        let queue = self.clone();
        // If the event thread cannot be started, the user has already had a message about that.
        let _ = self.services.events.post(move || {
            let stopped = queue.clone();
            // GCC's callback exits, and its exit handler then waits for a kernel on this queue.
            let resume = move || {
                stopped.cursor.lock().failures -= 1;
                stopped.wake_by_ref();
            };
            threads::if_it_exits(|| failure.while_delivering(|| queue.deliver(&failure)), resume);
            if queue.on_error.is_none() {
                let mut cursor = queue.cursor.lock();
                cursor.failures -= 1;
                queue.complete(&mut cursor, &origin);
                queue.wake_by_ref();
            }
        });
    }

    /// If the queue has a callback, the client gets both the event and the callback, or neither. An
    /// event alone looks like a fault of the whole GPU.
    fn deliver(&self, failure: &Failure) {
        let callback = self.on_error.as_ref().map(|it| it.lock());
        if callback.is_some() && self.is_cancelled() {
            return;
        }
        if let Some(memory_fault) = failure.event {
            let event =
                hsa_amd_event_t { event_type: HSA_AMD_GPU_MEMORY_FAULT_EVENT, memory_fault };
            self.services.events.system_handlers().iter().for_each(|handler| handler(&event));
        }
        // A handler may have destroyed the queue.
        if let Some(callback) = callback.filter(|_| self.header.is_live()) {
            callback(failure.status, self.header.address());
        }
    }
}

enum Launched {
    /// A barrier, which stays at the front.
    Waiting,
    Done,
    Running(Runner),
}
