//! Reporting a packet's failure: to the user as a message, and to the client as a status and an
//! event.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::{Display, Write};

use hsa_sys::*;
use offlane_isa::{Fault, FaultKind};
use offlane_report::{Frame, Size};

use crate::loader::Kernel;
use crate::memory::{AllocationSummary, GRANULE, Memory, Role};
use crate::topology::Agent;

/// An address below this is a null pointer, or an offset from one.
pub(crate) const NULL_ZONE: u64 = 16 * GRANULE;

thread_local!(static BEING_DELIVERED: RefCell<Option<(hsa_status_t, CString)>> = const { RefCell::new(None) });

pub(crate) struct Failure {
    pub(crate) status: hsa_status_t,
    pub(crate) report: String,
    /// Whether the checker has already shown a finding, which replaces the message.
    pub(crate) is_told: bool,
    /// `Some` for a memory fault.
    pub(crate) event: Option<hsa_amd_gpu_memory_fault_info_t>,
}

/// How `offlane check` has reported a fault.
pub(crate) struct Reported {
    pub(crate) place: Frame,
    /// False if the finding is suppressed.
    pub(crate) is_shown: bool,
}

impl Failure {
    pub(crate) fn new(status: hsa_status_t, report: impl Display) -> Self {
        Self { status, report: report.to_string(), is_told: false, event: None }
    }

    pub(crate) fn of_kernel(
        fault: &Fault,
        kernel: &Kernel,
        agent: &Agent,
        memory: &Memory,
        reported: Option<Reported>,
    ) -> Self {
        let (status, access) = classify(&fault.kind);
        let Fault { kind, pc, group: [x, y, z], wave, .. } = fault;
        let title = if access.is_some() { "GPU memory fault" } else { "GPU fault" };
        let mut report = format!("{title} in kernel {}: {kind}", kernel.readable_name());
        let mut add = |line: &dyn Display| _ = write!(report, "\n  {line}");
        if let Some((address, _)) = access {
            add(&format_args!("{address:#x}: {}", explain(address, agent, memory)));
        }
        add(&format_args!("in wave {wave} of work-group ({x}, {y}, {z}), on node {}", agent.node));
        match (&reported, memory.find(*pc).as_ref().map(|allocation| &allocation.role)) {
            (Some(Reported { place, .. }), _) => add(&format_args!("at {place}")),
            (_, Some(Role::Segment(it))) => add(&format_args!("at {}", it.object.place(*pc))),
            _ => add(&format_args!("at {pc:#x}")),
        }
        let event =
            access.map(|(virtual_address, fault_reason_mask)| hsa_amd_gpu_memory_fault_info_t {
                agent: agent.handle,
                virtual_address,
                fault_reason_mask,
            });
        Self { status, report, is_told: reported.is_some_and(|it| it.is_shown), event }
    }

    /// During `deliver`, `hsa_status_string` gives this thread the whole report.
    pub(crate) fn while_delivering(&self, deliver: impl FnOnce()) {
        BEING_DELIVERED.set(CString::new(&*self.report).ok().map(|text| (self.status, text)));
        deliver();
        // The text is kept until the next fault, for a client that holds on to the pointer.
        BEING_DELIVERED
            .with_borrow_mut(|it| it.iter_mut().for_each(|(status, _)| *status = u32::MAX));
    }
}

/// The report of the failure with `status` that this thread is telling the client about.
pub(crate) fn being_delivered(status: hsa_status_t) -> Option<*const c_char> {
    let text = |it: &RefCell<Option<(hsa_status_t, CString)>>| {
        it.borrow()
            .as_ref()
            .filter(|(current, _)| *current == status)
            .map(|(_, text)| text.as_ptr())
    };
    BEING_DELIVERED.try_with(text).ok()?
}

/// The status, and for a memory fault its address and reason.
fn classify(kind: &FaultKind) -> (hsa_status_t, Option<(u64, hsa_amd_memory_fault_reason_t)>) {
    let memory = |address, reason| (HSA_STATUS_ERROR_MEMORY_FAULT, Some((address, reason)));
    match *kind {
        FaultKind::Memory { address, read_only: true, .. } => {
            memory(address, HSA_AMD_MEMORY_FAULT_READ_ONLY)
        }
        FaultKind::Memory { address, .. } => memory(address, HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT),
        FaultKind::NoCode { address } => memory(address, HSA_AMD_MEMORY_FAULT_NX),
        FaultKind::Scratch { .. } | FaultKind::Misaligned { .. } => {
            (HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION, None)
        }
        FaultKind::Instruction(_)
        | FaultKind::Unsupported { .. }
        | FaultKind::Descriptor { .. } => (HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION, None),
        FaultKind::OutOfMemory { .. } => (HSA_STATUS_ERROR_OUT_OF_RESOURCES, None),
        _ => (HSA_STATUS_ERROR_EXCEPTION, None),
    }
}

fn explain(address: u64, agent: &Agent, memory: &Memory) -> String {
    let nearest = memory.nearest(address);
    let is_beside_lock = nearest.is_some_and(|it| it.distance(address) <= GRANULE);
    if !agent.reaches_host && !is_beside_lock && memory.host_span(address).is_some() {
        return "this is ordinary host memory; allocate or lock it through HSA, \
                or set OFFLANE_GPU_APU=1"
            .into();
    }
    locate(address, nearest)
}

/// Says where `address` lies in relation to the allocation that is nearest to it.
pub(crate) fn locate(address: u64, nearest: Option<AllocationSummary>) -> String {
    let Some(AllocationSummary { start, size, kind, is_freed }) =
        nearest.filter(|it| it.is_near(address))
    else {
        return match address < NULL_ZONE {
            true => "this is a null pointer, or an offset from one".into(),
            false => "no allocation is near this".into(),
        };
    };
    let (distance, relation) = match address.checked_sub(start) {
        None => (start - address, "before"),
        Some(offset) if offset < size => (offset, "into"),
        Some(offset) => (offset - size, "after"),
    };
    let [distance, size] = [distance, size].map(|bytes| match bytes {
        1 => "1 byte".into(),
        0 | 2..0x10_0000 => format!("{bytes} bytes"),
        _ => Size(bytes).to_string(),
    });
    let fate = if is_freed { ", which has been freed" } else { "" };
    format!("this is {distance} {relation} the {kind} of {size} at {start:#x}{fate}")
}
