//! Queues. Any number of threads may submit; no wait outlasts a fault.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crate::result::{call, output};
use crate::sys::{self, hsa_queue_t};
use crate::{Agent, Condition, Error, Fault, Grain, Grid, Kernel, Packet, Result, Signal};

/// How often a wait looks for a fault, which wakes nobody.
const FAULT_CHECK: Duration = Duration::from_millis(10);

/// How often a full queue is checked for room, since that wakes nobody either.
const ROOM_CHECK: Duration = Duration::from_micros(50);

/// What the error callback shares with the queue.
struct Health {
    agent: Agent,
    created: Instant,
    fault: OnceLock<Fault>,
}

/// A ring of packets that one agent works through.
pub struct Queue {
    raw: *mut hsa_queue_t,
    /// A copy of what never changes.
    ring: hsa_queue_t,
    health: Arc<Health>,
}

// SAFETY: the queue is made for several producers, and each slot is written by its claimant alone.
unsafe impl Send for Queue {}
// SAFETY: as above.
unsafe impl Sync for Queue {}

impl Queue {
    /// Makes a queue for `packets`, rounded up to a power of two and into what the agent allows.
    pub fn new(agent: &Agent, packets: u32) -> Result<Self> {
        let sizes = agent.queue_sizes();
        let size = packets.min(*sizes.end()).max(*sizes.start()).next_power_of_two();
        let health =
            Health { agent: agent.clone(), created: Instant::now(), fault: OnceLock::new() };
        let health = Arc::new(health);
        let (kind, data) = (sys::HSA_QUEUE_TYPE_MULTI, Arc::as_ptr(&health).cast_mut().cast());
        // SAFETY: the callback's data outlives the queue, which the runtime has filled in.
        unsafe {
            let raw: *mut hsa_queue_t = output(|to| {
                call!(
                    agent.runtime().api(),
                    hsa_queue_create(agent.raw(), size, kind, Some(stopped), data, !0, !0, to)
                )
            })?;
            Ok(Self { raw, ring: *raw, health })
        }
    }

    /// Its address.
    pub fn raw(&self) -> *mut hsa_queue_t {
        self.raw
    }

    /// The agent that runs its packets.
    pub fn agent(&self) -> &Agent {
        &self.health.agent
    }

    /// The number of packets that it holds.
    pub fn size(&self) -> u32 {
        self.ring.size
    }

    /// The high halves of the flat addresses of group memory and of scratch, as kernels see them.
    pub fn apertures(&self) -> (u32, u32) {
        let queue = self.raw.cast::<sys::amd_queue_t>();
        // SAFETY: a GPU's queue has this layout, and these fields never change.
        unsafe {
            ((*queue).group_segment_aperture_base_hi, (*queue).private_segment_aperture_base_hi)
        }
    }

    /// What has stopped it, if anything has.
    pub fn fault(&self) -> Option<&Fault> {
        let Health { agent, created, fault } = &*self.health;
        fault.get().or_else(|| {
            Fault::unclaimed(agent.raw(), *created).map(|found| fault.get_or_init(|| found))
        })
    }

    /// Sets whether its packets record their [times](Signal::dispatch_time).
    pub fn set_profiling(&self, on: bool) -> Result<()> {
        // SAFETY: the queue lives.
        unsafe { call!(self.api(), hsa_amd_profiling_set_profiler_enabled(self.raw, on.into())) }
    }

    /// Confines its kernels to the compute units whose bits are set, lowest first.
    pub fn set_compute_units(&self, mask: &[u32]) -> Result<()> {
        let bits = u32::try_from(32 * mask.len()).unwrap_or(0);
        // SAFETY: the queue lives, and the mask has that many bits.
        match unsafe { call!(self.api(), hsa_amd_queue_cu_set_mask(self.raw, bits, mask.as_ptr())) }
        {
            Err(error) if error.code() != Some(sys::HSA_STATUS_CU_MASK_REDUCED) => Err(error),
            _ => Ok(()),
        }
    }

    /// Adds a packet, first waiting for room if the queue is full.
    ///
    /// # Safety
    /// All that the packet names must live until it has finished or the queue has been dropped.
    /// A kernel must suit its arguments, and must not race with the host.
    #[inline]
    pub unsafe fn submit(&self, packet: Packet) -> Result<()> {
        let (api, size) = (self.api(), u64::from(self.ring.size));
        // SAFETY: the slot is ours from when the read index has passed it until its header is
        // written. The agent reads only the header before that.
        unsafe {
            let index = (api.hsa_queue_add_write_index_scacq_screl)(self.raw, 1);
            while index - (api.hsa_queue_load_read_index_scacquire)(self.raw) >= size {
                self.check()?;
                thread::sleep(ROOM_CHECK);
            }
            let slot = self.ring.base_address.cast::<u32>().add(16 * (index & (size - 1)) as usize);
            let words: [u32; 16] = bytemuck::cast(packet.0);
            slot.add(1).copy_from_nonoverlapping(words[1..].as_ptr(), 15);
            AtomicU32::from_ptr(slot).store(words[0], Ordering::Release);
            (api.hsa_signal_store_screlease)(self.ring.doorbell_signal, index.cast_signed());
        }
        Ok(())
    }

    /// Waits until `signal` is below one, or the queue has stopped.
    #[inline]
    pub fn wait(&self, signal: &Signal) -> Result<()> {
        while signal.wait(Condition::DONE, Some(FAULT_CHECK)).is_none() {
            // The packet may have finished just before a later one faulted.
            self.check().or_else(|error| if signal.load() < 1 { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// Runs a kernel to its end. `arguments` are padded with zeros to the size that it declares.
    /// This allocates a signal and a kernarg block each time; [`Self::submit`] is the fast way.
    ///
    /// # Safety
    /// The kernel must suit its arguments, and must not race with the host.
    pub unsafe fn run(&self, kernel: &Kernel, grid: Grid, arguments: &[u8]) -> Result<()> {
        let runtime = self.agent().runtime();
        let size = arguments.len().max(kernel.kernarg_size() as usize);
        let mut kernarg = runtime.cpu()?.pool(Grain::Kernarg)?.zeros(size)?;
        kernarg.write(0, arguments)?;
        let done = Signal::new(runtime, 1)?;
        let packet = Packet::dispatch(kernel, grid, kernarg.address(), 0).completing(&done);
        // SAFETY: what the packet names lives until it has finished, or the queue is inactive.
        unsafe { self.submit(packet) }?;
        // The fault may be another packet's, beside which this one still runs.
        // SAFETY: the queue lives, and has stopped for good.
        self.wait(&done).inspect_err(|_| _ = unsafe { (self.api().hsa_queue_inactivate)(self.raw) })
    }

    fn check(&self) -> Result<()> {
        self.fault().map_or(Ok(()), |fault| Err(Error::Fault(Box::new(fault.clone()))))
    }

    #[inline]
    fn api(&self) -> &'static sys::Api {
        self.agent().runtime().api()
    }
}

unsafe extern "C" fn stopped(code: sys::hsa_status_t, _: *mut hsa_queue_t, data: *mut c_void) {
    // SAFETY: the data is the queue's health, which is dropped after the queue is destroyed.
    let health = unsafe { &*data.cast::<Health>() };
    // SAFETY: an agent's runtime is one.
    let fault = unsafe { Fault::claim(health.agent.runtime().api(), health.agent.raw(), code) };
    let _ = health.fault.set(fault);
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is ours. Packets that are still in it are abandoned.
        unsafe { (self.api().hsa_queue_destroy)(self.raw) };
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, fault) = (&self.ring.id, &self.health.fault.get());
        f.debug_struct("Queue").field("id", id).field("fault", fault).finish_non_exhaustive()
    }
}
