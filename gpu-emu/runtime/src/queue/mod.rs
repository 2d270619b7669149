//! Queues. A queue has no thread of its own. It is put in the workers' run queue when its doorbell
//! rings, or when a signal that it waits for changes.

mod backlog;
mod header;
mod packet;
mod processor;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Wake;
use std::time::Duration;

use hsa_sys::*;
use offlane_isa::WAVE_SYNC_COUNTERS;
use parking_lot::{Mutex, ReentrantMutex};

pub(crate) use header::{Header, Headers, MAX_QUEUES};

use self::backlog::{Backlog, Change};
use crate::execute::Task;
use crate::memory::Role;
use crate::runtime::Services;
use crate::signal::Signal;
use crate::status::{Result, ensure, refuse, require};
use crate::topology::Agent;

pub(crate) const MIN_SIZE: u32 = 64;
pub(crate) const MAX_SIZE: u32 = 1 << 17;

/// Given the status and the address of the queue.
pub(crate) type ErrorCallback = Box<dyn Fn(hsa_status_t, u64) + Send + Sync>;

pub(crate) struct Queue {
    pub(crate) services: Services,
    pub(crate) agent: Arc<Agent>,
    pub(crate) header: Header,
    pub(crate) doorbell: Signal,
    id: u64,
    ring: packet::Ring,
    /// The address of the counters of the global wave sync, which only a cooperative queue has.
    pub(crate) wave_sync: Option<u64>,
    /// The client itself processes the packets of a soft queue, and owns its doorbell.
    is_soft: bool,
    /// Locked while a failure is delivered, so that another thread cannot destroy the queue
    /// meanwhile.
    on_error: Option<ReentrantMutex<ErrorCallback>>,
    is_in_line: AtomicBool,
    is_cancelled: AtomicBool,
    /// A bit for each compute unit.
    mask: Mutex<Vec<u32>>,
    /// How many of those bits are set, or `usize::MAX` if all are.
    enabled: AtomicUsize,
    cursor: Mutex<processor::Cursor>,
    backlog: Mutex<Backlog>,
}

/// Who takes the packets.
pub(crate) enum Consumer {
    Gpu { on_error: Option<ErrorCallback> },
    Client { features: u32, doorbell: Signal },
}

impl Queue {
    pub(crate) fn create(
        services: &Services,
        agent: &Arc<Agent>,
        size: u32,
        kind: hsa_queue_type_t,
        consumer: Consumer,
    ) -> Result<Arc<Self>> {
        static IDS: AtomicU64 = AtomicU64::new(0);
        require(kind <= HSA_QUEUE_TYPE_COOPERATIVE)?;
        if !size.is_power_of_two() || size > MAX_SIZE {
            let reason = format!(
                "a queue cannot have {size} packets; choose a power of two up to {MAX_SIZE}"
            );
            return Err(refuse(HSA_STATUS_ERROR_INVALID_ARGUMENT, reason));
        }
        let signals = &services.slabs.signals;
        let is_soft = matches!(consumer, Consumer::Client { .. });
        let (size, features, doorbell, on_error) = match consumer {
            Consumer::Client { features, doorbell } => (size, features, doorbell, None),
            Consumer::Gpu { on_error } => {
                ensure(agent.target.is_some(), HSA_STATUS_ERROR_INVALID_QUEUE_CREATION)?;
                services.scheduler.ensure_worker()?;
                let doorbell = signals.create_doorbell()?;
                (size.max(MIN_SIZE), HSA_QUEUE_FEATURE_KERNEL_DISPATCH, doorbell, on_error)
            }
        };
        let undo_doorbell = |_: &_| {
            if !is_soft {
                signals.destroy(doorbell)
            }
        };
        let ring = packet::Ring::new(&services.memory, size).inspect_err(undo_doorbell)?;
        let (id, base) = (IDS.fetch_add(1, Relaxed), ring.address(0));
        let (base_address, doorbell_signal) = (base as *mut c_void, doorbell.handle());
        let public =
            hsa_queue_t { kind, features, base_address, doorbell_signal, size, reserved1: 0, id };
        let undo_ring =
            |_: &_| _ = services.memory.withdraw(base, |role| matches!(role, Role::Ring));
        let counters =
            || services.memory.add_object("set of barriers", &[0; WAVE_SYNC_COUNTERS as usize]);
        let wave_sync = (kind == HSA_QUEUE_TYPE_COOPERATIVE).then(counters).transpose();
        let wave_sync = wave_sync.inspect_err(undo_doorbell).inspect_err(undo_ring)?;
        let undo_counters =
            |_: &_| wave_sync.into_iter().for_each(|it| services.memory.remove_object(it));
        let header = services.slabs.queues.create(public, agent).inspect_err(undo_counters);
        let queue = Arc::new(Self {
            header: header.inspect_err(undo_doorbell).inspect_err(undo_ring)?,
            services: services.clone(),
            agent: agent.clone(),
            doorbell,
            id,
            ring,
            wave_sync,
            is_soft,
            on_error: on_error.map(ReentrantMutex::new),
            is_in_line: AtomicBool::new(false),
            is_cancelled: AtomicBool::new(false),
            mask: Mutex::new(full_mask(agent.compute_units)),
            enabled: AtomicUsize::new(usize::MAX),
            cursor: Mutex::default(),
            backlog: Mutex::default(),
        });
        if !is_soft {
            doorbell.watch(queue.clone().into());
            queue.follow_backlog();
        }
        Ok(queue)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Relaxed)
    }

    /// Whether all packets before the one with the index `end` have completed, as far as any will.
    pub(crate) fn has_completed(&self, end: u64) -> bool {
        self.is_soft || self.is_cancelled() || self.header.read_index().load(SeqCst) >= end
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.has_completed(self.header.write_index().load(SeqCst))
    }

    /// Ends its kernels after their present slice. No packet is launched or completed from now on.
    pub(crate) fn cancel(&self) {
        let _cursor = self.cursor.lock();
        self.update_backlog(Change::Cancelled);
        self.is_cancelled.store(true, Relaxed);
    }

    /// Cancels, and waits until none of its kernels can touch memory and its callback has returned.
    pub(crate) fn inactivate(&self) {
        self.cancel();
        // After a shut-down, no worker is left to bring the count of running kernels to zero.
        while self.cursor.lock().running > 0 && self.header.is_live() {
            std::thread::sleep(Duration::from_micros(50));
        }
        let _idle = self.on_error.as_ref().map(ReentrantMutex::lock);
    }

    /// Frees what clients and kernels can see of it.
    pub(crate) fn release(&self) {
        let Services { slabs, memory, .. } = &self.services;
        if slabs.queues.destroy(self.header) {
            memory.withdraw(self.ring.address(0), |role| matches!(role, Role::Ring));
            self.wave_sync.into_iter().for_each(|it| memory.remove_object(it));
            if !self.is_soft {
                slabs.signals.destroy(self.doorbell);
            }
        }
    }

    pub(crate) fn mask(&self) -> Vec<u32> {
        self.mask.lock().clone()
    }

    /// An empty `mask` enables every compute unit. A mask with no bit set does not restrict the
    /// queue either.
    pub(crate) fn set_mask(&self, mask: &[u32]) {
        let all = full_mask(self.agent.compute_units);
        let asked = if mask.is_empty() { &all } else { mask }.iter().chain(std::iter::repeat(&0));
        let mask: Vec<_> = all.iter().zip(asked).map(|(all, asked)| all & asked).collect();
        let enabled = mask.iter().map(|word| word.count_ones() as usize).sum();
        self.enabled.store(if mask == all || enabled == 0 { usize::MAX } else { enabled }, Relaxed);
        *self.mask.lock() = mask;
    }

    /// A dispatch keeps no more workers busy than this.
    pub(crate) fn enabled_compute_units(&self) -> usize {
        self.enabled.load(Relaxed)
    }
}

fn full_mask(compute_units: u32) -> Vec<u32> {
    (0..compute_units)
        .step_by(32)
        .map(|first| u32::MAX >> (first + 32).saturating_sub(compute_units))
        .collect()
}

impl Wake for Queue {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_cancelled() && !self.is_in_line.swap(true, SeqCst) {
            self.services.scheduler.push(Task::Queue(self.clone()));
        }
    }
}
