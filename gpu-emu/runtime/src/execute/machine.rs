//! A worker's state, and the memory that its kernels may access.
//!
//! The interpreter caches each *span*, or range of accessible addresses, that it is given. So the
//! allocation behind a span is kept alive here until that cache has been emptied.
//! [`WorkerState::forget`] empties the cache first, and then releases the allocations.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hsa_sys::hsa_agent_t;
use offlane_isa::ir::Access;
use offlane_isa::{
    Addresses, Code, Counter, Fault, Loader, MIRROR, Machine, Progress, Span, WorkGroup, Worker,
};
use offlane_profile::Counts;

use crate::clock;
use crate::loader::Kernel;
use crate::memory::{Allocation, Memory, Role};
use crate::process::Slabs;
use crate::signal::Signal;

/// The taken branches in a slice, after which the worker looks for other work. A slice takes well
/// under a millisecond.
pub(super) const SLICE: u32 = 2048;

/// How many finished groups a worker keeps for reuse. Groups are costly to make, but some have
/// megabytes of private memory.
const SPARE_GROUPS: usize = 2;

/// All that a worker thread keeps from one task to the next.
pub(super) struct WorkerState {
    worker: Worker<GuestMemory>,
    #[allow(clippy::vec_box, reason = "they move in and out of tasks")]
    spares: Vec<Box<WorkGroup>>,
    /// The memory's generation when the caches were last emptied.
    generation: u64,
    /// The serial number of the grid for which `GuestMemory::host` was filled.
    grid: u64,
}

struct GuestMemory {
    memory: Arc<Memory>,
    slabs: &'static Slabs,
    /// The allocations behind the cached spans. The key has both the start and the identity, since
    /// locked ranges may overlap.
    held: BTreeMap<(u64, usize), Arc<Allocation>>,
    holds_lock: bool,
    /// A cache of the client's own mappings, which are slow to look up.
    host: Vec<Span>,
    reaches_host: bool,
    /// Whether the slice has accessed one of those mappings.
    has_reached_host: bool,
    writes_constants: bool,
    /// The kernel's GPU, if the kernel may access only the memory to which that GPU has been given
    /// access.
    confined_to: Option<hsa_agent_t>,
    /// Whether the checker does not see what the kernel writes.
    hides_stores: bool,
    counts: Counts,
    /// Signals that the slice may have changed.
    touched: Vec<Signal>,
    /// Whether a wave has interrupted the host, or arrived at a barrier of its grid.
    has_signalled: bool,
    wave_sync: Option<u64>,
}

impl WorkerState {
    pub(super) fn new(memory: Arc<Memory>, slabs: &'static Slabs) -> Self {
        let guest = GuestMemory {
            memory,
            slabs,
            held: BTreeMap::new(),
            holds_lock: false,
            host: Vec::new(),
            reaches_host: false,
            has_reached_host: false,
            writes_constants: false,
            confined_to: None,
            hides_stores: false,
            counts: Counts::default(),
            touched: Vec::new(),
            has_signalled: false,
            wave_sync: None,
        };
        Self { worker: Worker::new(guest), spares: Vec::new(), generation: 0, grid: 0 }
    }

    /// Begins a turn with the grid that has this id.
    pub(super) fn enter(&mut self, grid: u64, reaches_host: bool) {
        self.worker.machine().reaches_host = reaches_host;
        // Between dispatches, the client may unmap what it likes.
        if std::mem::replace(&mut self.grid, grid) != grid && !self.worker.machine().host.is_empty()
        {
            self.worker.machine().host.clear();
            self.forget();
        }
    }

    pub(super) fn set_wave_sync(&mut self, counters: Option<u64>) {
        self.worker.machine().wave_sync = counters;
    }

    /// On hardware, any kernel can write a code object's constants. Under the checker only a blit
    /// kernel may, and only a blit kernel may access another GPU's memory without permission.
    pub(super) fn set_kernel(&mut self, kernel: &Kernel, agent: hsa_agent_t, hides_stores: bool) {
        let guest = self.worker.machine();
        let may = !guest.memory.is_checked() || kernel.is_blit();
        let rules = (may, (!may).then_some(agent), hides_stores);
        if (guest.writes_constants, guest.confined_to, guest.hides_stores) != rules {
            (guest.writes_constants, guest.confined_to, guest.hides_stores) = rules;
            self.forget();
        }
    }

    /// Ends a turn. Locked memory is released, since a thread may be waiting to unlock it.
    pub(super) fn leave(&mut self) {
        if self.worker.machine().holds_lock {
            self.forget();
        }
    }

    /// Gives back all the memory that an idle worker need not keep.
    pub(super) fn trim(&mut self) {
        self.forget();
        self.spares.truncate(1);
    }

    /// Runs `group` for a slice of about `budget` branches.
    pub(super) fn run(
        &mut self,
        group: &mut WorkGroup,
        budget: u32,
    ) -> Result<Progress, Box<Fault>> {
        let generation = self.worker.machine().memory.generation();
        if std::mem::replace(&mut self.generation, generation) != generation {
            self.worker.machine().host.clear();
            self.forget();
        }
        let progress = self.worker.run(group, budget);
        if !self.worker.machine().touched.is_empty() {
            // This makes the next slice look the signals up again, so that we learn if it touches
            // them too.
            self.forget();
        }
        progress
    }

    /// Whether a wave has done something that may unblock other waves, since the last call.
    pub(super) fn has_signalled(&mut self) -> bool {
        std::mem::take(&mut self.worker.machine().has_signalled)
    }

    /// Whether a wave has accessed host memory that the runtime did not allocate, since the last
    /// call.
    pub(super) fn has_reached_host(&mut self) -> bool {
        std::mem::take(&mut self.worker.machine().has_reached_host)
    }

    pub(super) fn counts(&mut self) -> &mut Counts {
        self.worker.flush_counts();
        &mut self.worker.machine().counts
    }

    pub(super) fn take_group(&mut self) -> Box<WorkGroup> {
        self.spares.pop().unwrap_or_default()
    }

    pub(super) fn keep_group(&mut self, group: Box<WorkGroup>) {
        if self.spares.len() < SPARE_GROUPS {
            self.spares.push(group);
        }
    }

    fn forget(&mut self) {
        self.worker.forget();
        let guest = self.worker.machine();
        guest.held.clear();
        guest.holds_lock = false;
        guest.touched.drain(..).for_each(Signal::notify_of_unseen_stores);
    }
}

fn span(Range { start, end }: Range<u64>, writable: bool) -> Span {
    Span { start, end, writable }
}

impl GuestMemory {
    fn hold(&mut self, address: u64) -> Option<Arc<Allocation>> {
        let below = self.held.range(..=(address, usize::MAX)).next_back();
        if let Some((_, held)) = below.filter(|(_, held)| address < held.end) {
            return Some(held.clone());
        }
        let found = self.memory.find(address)?;
        self.holds_lock |= matches!(found.role, Role::Locked(_));
        self.held.insert((found.start, Arc::as_ptr(&found).addr()), found.clone());
        Some(found)
    }

    fn gap_span(&mut self, address: u64) -> Option<Span> {
        let before = self.memory.find_by_gap(address)?;
        // Holding the allocation keeps its gap mapped too.
        self.held.insert((before.start, Arc::as_ptr(&before).addr()), before.clone());
        before.check_gap();
        Some(span(before.gap()?, false))
    }

    fn host_span(&mut self, address: u64) -> Option<Span> {
        let known = self.host.iter().find(|it| (it.start..it.end).contains(&address)).copied();
        known.or_else(|| {
            // The signals' mapping merges with its neighbours, and a store through their span would
            // wake nobody.
            let (mut span, signals) = (self.memory.host_span(address)?, self.slabs.signals.range());
            match address {
                _ if address < signals.start => span.end = span.end.min(signals.start),
                _ if address >= signals.end => span.start = span.start.max(signals.end),
                _ => return None,
            }
            self.host.push(span);
            Some(span)
        })
    }
}

// SAFETY: the slabs are never unmapped, and an allocation's pages and gap are in `held` until the worker has
// forgotten them. The client's memory was mapped during this dispatch, and is unlocked only after
// `held` has let go; unmapping it under a running kernel without unlocking is the client's race.
// The runtime reaches all of these only through atomics and raw copies.
unsafe impl Machine for GuestMemory {
    fn span(&mut self, address: u64) -> Option<Span> {
        if let Some(signal) = self.slabs.signals.holding(address) {
            if self.touched.iter().rev().take(8).all(|other| other.handle() != signal.handle()) {
                self.touched.push(signal);
            }
            return signal.is_live().then(|| span(signal.range(), true));
        }
        if let Some(header) = self.slabs.queues.holding(address) {
            return header.is_live().then(|| span(header.range(), true));
        }
        let allocation = self.hold(address);
        if allocation.is_none()
            && let Some(gap) = self.gap_span(address)
        {
            return Some(gap);
        }
        if allocation.as_ref().zip(self.confined_to).is_some_and(|(it, agent)| it.refuses(agent)) {
            return None;
        }
        match &allocation {
            Some(it) => self.memory.protection.lift(it.start & !MIRROR..it.end & !MIRROR),
            None if self.reaches_host => {
                self.memory.protection.lift(address..address.saturating_add(1))
            }
            None => {}
        }
        allocation.iter().for_each(|it| it.note_use());
        allocation.iter().filter(|_| self.hides_stores).for_each(|it| it.assume_initialised());
        match allocation.as_ref().map(|it| (it.start..it.end, it)) {
            Some((range, it)) if it.is_ours() => {
                Some(span(range, it.is_writable(self.writes_constants)))
            }
            _ if self.reaches_host && address & MIRROR == 0 => {
                let is_checked = allocation.as_ref().is_some_and(|it| it.is_checked());
                self.host_span(address).inspect(|_| self.has_reached_host |= !is_checked)
            }
            Some((range, _)) => {
                let (mapped, mirror) = (self.host_span(address & !MIRROR)?, address & MIRROR);
                let (start, end) = (mapped.start | mirror, mapped.end | mirror);
                Some(span(range.start.max(start)..range.end.min(end), mapped.writable))
            }
            None => None,
        }
    }

    fn interrupt(&mut self, _: u32) {
        // The message has only eight bits of the event's id, so every signal that the slice touched
        // is notified instead.
        self.touched.iter().for_each(|signal| signal.notify_of_unseen_stores());
        self.has_signalled = true;
    }

    fn wave_sync(&mut self, arriving: bool) -> Option<u64> {
        self.has_signalled |= arriving;
        self.wave_sync
    }

    fn count(&mut self, counter: &Counter, waves: u64, lanes: u64) {
        self.counts.count(counter, waves, lanes);
    }

    fn count_access(&mut self, counter: &Counter, access: &Access, addresses: &Addresses) {
        self.counts.count_access(counter, access, addresses);
    }

    fn clock(&mut self) -> u64 {
        if self.memory.is_checked() {
            self.memory.clock_reads.fetch_add(1, Relaxed);
        }
        clock::now()
    }

    fn real_time(&mut self) -> u64 {
        clock::to_gpu(self.clock())
    }
}

impl Loader for GuestMemory {
    fn code(&mut self, address: u64) -> Option<Arc<Code>> {
        match &self.hold(address)?.role {
            Role::Segment(segment) => segment.code_at(address),
            _ => None,
        }
    }
}

#[test]
fn no_span_of_the_hosts_memory_holds_a_signal() {
    let (signals, queues) = (crate::signal::Signals::new(), crate::queue::Headers::new());
    let slabs = Box::leak(Box::new(Slabs { signals: signals.unwrap(), queues: queues.unwrap() }));
    let (mut worker, Range { start, end }) =
        (WorkerState::new(Arc::default(), slabs), slabs.signals.range());
    worker.enter(1, true);
    for address in [start - 1, start, end - 1, end] {
        let span = worker.worker.machine().span(address);
        assert!(span.is_none_or(|it| it.end <= start || it.start >= end), "{span:x?}");
    }
}
