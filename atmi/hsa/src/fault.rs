//! Finding out why a queue has stopped.
//!
//! HSA reports a bad memory access as an event that names the agent, but not the queue. A runtime
//! that knows the queue then calls that queue's error callback, which *claims* the event. AMD's
//! runtime does not, and stops the whole agent. So an event that no queue claims counts as a fault
//! of all the agent's queues.

use std::ffi::c_void;
use std::fmt;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::result::{call, describe};
use crate::sys::{self, Api, hsa_agent_t, hsa_status_t};
use crate::{Result, Status};

/// How long a queue has to claim an event.
const CLAIM_TIME: Duration = Duration::from_secs(2);

const REASONS: [(u32, &str); 8] = [
    (sys::HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT, "page not present"),
    (sys::HSA_AMD_MEMORY_FAULT_READ_ONLY, "write to read-only memory"),
    (sys::HSA_AMD_MEMORY_FAULT_NX, "execution of data"),
    (sys::HSA_AMD_MEMORY_FAULT_HOST_ONLY, "memory for the host only"),
    (sys::HSA_AMD_MEMORY_FAULT_DRAMECC, "DRAM ECC failure"),
    (sys::HSA_AMD_MEMORY_FAULT_IMPRECISE, "the address is inexact"),
    (sys::HSA_AMD_MEMORY_FAULT_SRAMECC, "SRAM ECC failure"),
    (sys::HSA_AMD_MEMORY_FAULT_HANG, "the GPU hung and was reset"),
];

/// An access that a GPU could not make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryFault {
    /// Where.
    pub address: u64,
    /// Why, as the `HSA_AMD_MEMORY_FAULT_` bits of [`sys`].
    pub reasons: u32,
}

impl fmt::Display for MemoryFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons = REASONS.iter().filter(|(bit, _)| self.reasons & bit != 0);
        let reasons = reasons.map(|(_, words)| *words).collect::<Vec<_>>().join(", ");
        let reasons = if reasons.is_empty() { "no known reason" } else { &reasons };
        write!(f, "memory fault at {:#x} ({reasons})", self.address)
    }
}

/// What stopped a queue. It runs no more packets, and the one at fault never signals.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fault {
    /// What the runtime said.
    pub status: Status,
    /// The access, if one was the cause.
    pub memory: Option<MemoryFault>,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.memory.iter().try_for_each(|access| write!(f, "{access}: "))?;
        self.status.fmt(f)
    }
}

impl std::error::Error for Fault {}

struct Event {
    agent: hsa_agent_t,
    access: MemoryFault,
    thread: ThreadId,
    time: Instant,
}

/// The events that no queue has claimed. This is a static because HSA has no way to remove an event
/// handler.
static UNCLAIMED: Mutex<Vec<Event>> = Mutex::new(Vec::new());

/// # Safety
/// `api` must be an open HSA runtime.
pub(crate) unsafe fn listen(api: &Api) -> Result<()> {
    // SAFETY: the handler needs no data, and does not unwind.
    unsafe { call!(api, hsa_amd_register_system_event_handler(Some(note), std::ptr::null_mut())) }
}

unsafe extern "C" fn note(event: *const sys::hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
    // SAFETY: the runtime passes a whole event.
    let sys::hsa_amd_event_t { event_type, memory_fault: info } = unsafe { *event };
    if event_type != sys::HSA_AMD_GPU_MEMORY_FAULT_EVENT {
        return sys::HSA_STATUS_ERROR;
    }
    let access = MemoryFault { address: info.virtual_address, reasons: info.fault_reason_mask };
    let (agent, thread, mut events) = (info.agent, thread::current().id(), UNCLAIMED.lock());
    // Each opening of the runtime adds this handler again.
    events.retain(|event| (event.agent, event.thread) != (agent, thread));
    events.push(Event { agent, access, thread, time: Instant::now() });
    sys::HSA_STATUS_SUCCESS
}

impl Fault {
    /// The fault for which a queue's error callback has been called on this thread.
    ///
    /// # Safety
    /// `api` must be an HSA runtime.
    pub(crate) unsafe fn claim(api: &Api, agent: hsa_agent_t, code: hsa_status_t) -> Self {
        let key = (agent, thread::current().id());
        let event = UNCLAIMED.lock().extract_if(.., |it| (it.agent, it.thread) == key).next();
        // SAFETY: the caller vouches for the table.
        Self { status: unsafe { describe(api, code) }, memory: event.map(|event| event.access) }
    }

    /// A fault of the whole agent that happened after `since`.
    pub(crate) fn unclaimed(agent: hsa_agent_t, since: Instant) -> Option<Self> {
        let events = UNCLAIMED.lock();
        let mut events = events.iter().filter(|it| it.agent == agent && it.time > since);
        let event = events.find(|event| event.time.elapsed() > CLAIM_TIME)?;
        let text = "the runtime does not say which kernel made it".into();
        let status = Status { code: sys::HSA_STATUS_ERROR_MEMORY_FAULT, text };
        Some(Self { status, memory: Some(event.access) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_are_single_bits() {
        let shown = |reasons| MemoryFault { address: 0x10, reasons }.to_string();
        assert_eq!(shown(0b10), "memory fault at 0x10 (write to read-only memory)");
        assert_eq!(shown(0x11), "memory fault at 0x10 (page not present, DRAM ECC failure)");
        assert_eq!(shown(0x100), "memory fault at 0x10 (no known reason)");
    }

    #[test]
    fn an_event_that_no_queue_claims_stops_the_older_queues_of_its_agent() {
        let (agent, before) = (hsa_agent_t { handle: 7 }, Instant::now() - 3 * CLAIM_TIME);
        let mut event = sys::hsa_amd_event_t::default();
        (event.memory_fault.agent, event.memory_fault.virtual_address) = (agent, 0x1000);
        // SAFETY: the event is whole.
        assert_eq!(unsafe { note(&event, std::ptr::null_mut()) }, sys::HSA_STATUS_SUCCESS);
        assert_eq!(Fault::unclaimed(agent, before), None);
        UNCLAIMED.lock()[0].time -= 2 * CLAIM_TIME;
        assert_eq!(Fault::unclaimed(agent, before).unwrap().memory.unwrap().address, 0x1000);
        assert_eq!(Fault::unclaimed(agent, Instant::now()), None);
        assert_eq!(Fault::unclaimed(hsa_agent_t { handle: 8 }, before), None);
    }
}
