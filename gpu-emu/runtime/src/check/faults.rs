//! The findings for accesses that a kernel may not make, and for its traps.

use offlane_isa::{Fault, FaultKind};
use offlane_report::findings::{Finding, Kind};

use super::context::{Site, SourceContext, access_label};
use crate::fault::NULL_ZONE;
use crate::memory::GRANULE;

/// An argument that points further than this below a faulting host address is not blamed for the
/// fault.
const HOST_REACH: u64 = 1 << 30;

impl SourceContext<'_> {
    /// Returns `None` if the fault is a limitation of the emulator, and not the kernel's mistake.
    pub(super) fn fault(&self, fault: &Fault) -> Option<Finding> {
        let &Fault { pc, ref callers, group, wave, .. } = fault;
        let by = |lane| Site { pc, callers, group, wave, lane };
        Some(match fault.kind {
            FaultKind::Memory { address, size, write, read_only: false, lane } => {
                self.unallocated_access(by(Some(lane)), address, &access_label(write, size))
            }
            FaultKind::Memory { address, size, write, lane, .. } => {
                let (message, label) = ("a write to read-only memory", access_label(write, size));
                let mut finding =
                    self.finding(Kind::InvalidAccess, message, by(Some(lane)), &label);
                self.place_address(&mut finding, address);
                finding
            }
            FaultKind::Scratch { write, limit, lane } => {
                let message =
                    format!("an access outside the work-item's {limit} bytes of private memory");
                let label = if write { "writes" } else { "reads" };
                let mut finding = self.finding(Kind::OutOfBounds, &message, by(Some(lane)), label);
                finding.help = Some(
                    "an index into a local array is out of range, or recursion has used up the stack".into(),
                );
                finding
            }
            FaultKind::StackOverflow { needed, limit } => {
                let message = format!("a stack overflow, beyond the thread's {limit} bytes");
                let label = format!("needs {needed} bytes of stack");
                let mut finding = self.finding(Kind::OutOfBounds, &message, by(None), &label);
                let setting = match self.dispatch.launch.private_segment_size {
                    0 => "set GCN_STACK_SIZE",
                    _ => "build with -foffload-options=amdgcn-amdhsa=-mstack-size",
                };
                let size = needed.checked_next_power_of_two().unwrap_or(needed);
                finding.help = Some(format!(
                    "recurse less deeply, map large local arrays, or {setting}={size} or more"
                ));
                finding
            }
            FaultKind::Misaligned { address, size, lane } => {
                let label = format!("needs a multiple of {size}, and has {address:#x}");
                self.finding(
                    Kind::InvalidAccess,
                    "an unaligned atomic access",
                    by(Some(lane)),
                    &label,
                )
            }
            FaultKind::NoCode { address } => {
                let is_hosts = self.is_hosts(address);
                let (kind, message) = match is_hosts {
                    true => (Kind::HostPointer, "a call to a function of the host's"),
                    false => (Kind::InvalidAccess, "a jump to where there is no code"),
                };
                let mut finding =
                    self.finding(kind, message, by(None), &format!("jumps to {address:#x}"));
                finding.help = is_hosts.then(|| "take the function's address on the device".into());
                finding
            }
            FaultKind::NotCooperative => {
                let message = "a barrier for the whole grid, in a launch that is not cooperative";
                let mut finding =
                    self.finding(Kind::Crash, message, by(None), "waits for all work-groups");
                finding.help = Some("launch the kernel with `hipLaunchCooperativeKernel`".into());
                finding
            }
            FaultKind::Trap { .. } => self.crash(by(None), "the kernel has trapped"),
            _ => return None,
        })
    }

    pub(super) fn crash(&self, site: Site<'_>, message: &str) -> Finding {
        let mut finding = self.finding(Kind::Crash, message, site, "ends the kernel");
        let mut functions = finding.stack.iter().filter_map(|it| it.function.as_deref());
        if functions.any(|name| name.starts_with("__assert")) {
            finding.message = "an assertion has failed".into();
        }
        finding
    }

    /// The finding for an access to global memory that does not lie wholly in one allocation.
    fn unallocated_access(&self, site: Site<'_>, address: u64, label: &str) -> Finding {
        if address < NULL_ZONE {
            let mut finding =
                self.finding(Kind::InvalidAccess, "an access through a null pointer", site, label);
            finding.note(format!("the address is {address:#x}"));
            return finding;
        }
        let nearest = self.memory.nearest(address);
        // An overrun of a locked range reaches ordinary host memory, but so does an access to a
        // neighbouring variable. It counts as an overrun if an argument points into the range.
        let has_left_lock = nearest.is_some_and(|it| {
            !it.is_freed
                && it.distance(address) <= GRANULE
                && self.pointer_into(it.start..=it.start + it.size - 1, address).is_some()
        });
        if self.is_hosts(address) && !has_left_lock {
            return self.host_access(site, address, label);
        }
        if !nearest.is_some_and(|it| it.is_freed) {
            return self.beyond_allocation(site, label, address);
        }
        let mut finding = self.finding(
            Kind::UseAfterFree,
            "an access to memory that has been freed",
            site,
            label,
        );
        self.place_address(&mut finding, address);
        finding
    }

    pub(super) fn beyond_allocation(&self, site: Site<'_>, label: &str, address: u64) -> Finding {
        let mut finding =
            self.finding(Kind::OutOfBounds, "an access outside its allocation", site, label);
        self.place_address(&mut finding, address);
        finding
    }

    fn is_hosts(&self, address: u64) -> bool {
        self.memory.host_span(address).is_some()
    }

    fn host_access(&self, site: Site<'_>, address: u64, label: &str) -> Finding {
        let mut finding =
            self.finding(Kind::HostPointer, "an access to the host's own memory", site, label);
        finding.note(format!(
            "{address:#x}: this is ordinary host memory, which the GPU cannot reach"
        ));
        let start = self.memory.host_span(address).map_or(address, |it| it.start);
        let range = start.max(address.saturating_sub(HOST_REACH))..=address;
        if let Some(pointer) = self.pointer_into(range, address) {
            pointer.blame(&mut finding, "points to host memory");
        }
        finding.help = Some(
            "copy or map the data to the device, or pin it; for a GPU that shares the host's memory, \
             set OFFLANE_GPU_APU=1"
                .into(),
        );
        finding
    }

    pub(super) fn beyond_lds(
        &self,
        site: Site<'_>,
        label: &str,
        offset: u32,
        limit: u32,
    ) -> Finding {
        let label = &format!("{label} at offset {}", offset.cast_signed());
        let message =
            format!("an access outside the work-group's {limit} bytes of shared memory (LDS)");
        let mut finding = self.finding(Kind::OutOfBounds, &message, site, label);
        let declared = self.dispatch.kernel.group_segment_size;
        if limit > declared || declared == 0 {
            let dynamic = limit.saturating_sub(declared);
            finding.note(format!(
                "the kernel declares {declared} bytes, and the launch adds {dynamic}"
            ));
            finding.help = Some("a launch gives the size of dynamic shared memory in bytes".into());
        }
        finding
    }
}
