//! The findings for accesses that a kernel may not make, and for its traps.

use offlane_isa::{Fault, FaultKind, Launch};
use offlane_report::findings::{Finding, Kind};

use super::scene::{Actor, Scene, deed};
use super::watch::Position;
use crate::fault::NULL_ZONE;
use crate::memory::GRANULE;

/// A host pointer further below an address than this is not what it was reached from.
const HOST_REACH: u64 = 1 << 30;

impl Scene<'_> {
    /// `None` for a limit of the emulator, which is no mistake of the kernel's.
    pub(super) fn fault(&self, fault: &Fault, callers: &[u64]) -> Option<Finding> {
        let &Fault { pc, group, wave, .. } = fault;
        let by = |lane| Actor { pc, callers, group, wave, lane };
        Some(match fault.kind {
            FaultKind::Memory { address, size, write, read_only: false, lane } => {
                self.stray_access(by(Some(lane)), address, &deed(write, size))
            }
            FaultKind::Memory { address, size, write, lane, .. } => {
                let (message, deed) = ("a write to read-only memory", deed(write, size));
                let mut finding = self.finding(Kind::InvalidAccess, message, by(Some(lane)), &deed);
                self.place_address(&mut finding, address);
                finding
            }
            FaultKind::Lds { offset, size, write, limit, lane } => {
                self.beyond_lds(by(Some(lane)), &deed(write, size), offset, limit)
            }
            FaultKind::Scratch { write, limit, lane } => {
                let message =
                    format!("an access outside the work-item's {limit} bytes of private memory");
                let deed = if write { "writes" } else { "reads" };
                let mut finding = self.finding(Kind::OutOfBounds, &message, by(Some(lane)), deed);
                finding.help = Some(
                    "an index into a local array is out of range, or recursion has used up the stack".into(),
                );
                finding
            }
            FaultKind::Misaligned { address, size, lane } => {
                let deed = format!("needs a multiple of {size}, and has {address:#x}");
                self.finding(
                    Kind::InvalidAccess,
                    "an unaligned atomic access",
                    by(Some(lane)),
                    &deed,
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
            FaultKind::Trap { .. } => self.crash(by(None), "the kernel has trapped"),
            _ => return None,
        })
    }

    /// For a wave of the group with this `index` that has ended in `abort`.
    pub(super) fn abort(&self, index: u64, position: &Position) -> Finding {
        let (Launch { grid, group, .. }, &Position { pc, ref callers, wave }) =
            (&self.inquiry.launch, position);
        let [across, down] = [0, 1].map(|it| u64::from(grid[it].div_ceil(group[it].into()).max(1)));
        let group =
            [index % across, index / across % down, index / across / down].map(|it| it as u32);
        self.crash(Actor { pc, callers, group, wave, lane: None }, "the kernel has called `abort`")
    }

    fn crash(&self, actor: Actor<'_>, message: &str) -> Finding {
        let mut finding = self.finding(Kind::Crash, message, actor, "ends the kernel");
        let mut functions = finding.stack.iter().filter_map(|it| it.function.as_deref());
        if functions.any(|name| name.starts_with("__assert")) {
            finding.message = "an assertion has failed".into();
        }
        finding
    }

    /// An access to global memory that no allocation holds whole.
    fn stray_access(&self, actor: Actor<'_>, address: u64, deed: &str) -> Finding {
        if address < NULL_ZONE {
            let mut finding =
                self.finding(Kind::InvalidAccess, "an access through a null pointer", actor, deed);
            finding.note(format!("the address is {address:#x}"));
            return finding;
        }
        let nearest = self.memory.nearest(address);
        // Past the end of a locked range is more host memory, and so may be another variable.
        let has_left_lock = nearest.is_some_and(|it| {
            !it.is_freed
                && it.distance(address) <= GRANULE
                && self.pointer_into(it.start..=it.start + it.size - 1, address).is_some()
        });
        if self.is_hosts(address) && !has_left_lock {
            return self.host_access(actor, address, deed);
        }
        if !nearest.is_some_and(|it| it.is_freed) {
            return self.beyond_allocation(actor, deed, address);
        }
        let mut finding = self.finding(
            Kind::UseAfterFree,
            "an access to memory that has been freed",
            actor,
            deed,
        );
        self.place_address(&mut finding, address);
        finding
    }

    pub(super) fn beyond_allocation(&self, actor: Actor<'_>, deed: &str, address: u64) -> Finding {
        let mut finding =
            self.finding(Kind::OutOfBounds, "an access outside its allocation", actor, deed);
        self.place_address(&mut finding, address);
        finding
    }

    fn is_hosts(&self, address: u64) -> bool {
        self.memory.host_span(address).is_some()
    }

    fn host_access(&self, actor: Actor<'_>, address: u64, deed: &str) -> Finding {
        let mut finding =
            self.finding(Kind::HostPointer, "an access to the host's own memory", actor, deed);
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
        actor: Actor<'_>,
        deed: &str,
        offset: u32,
        limit: u32,
    ) -> Finding {
        let deed = &format!("{deed} at offset {}", offset.cast_signed());
        let message =
            format!("an access outside the work-group's {limit} bytes of shared memory (LDS)");
        let mut finding = self.finding(Kind::OutOfBounds, &message, actor, deed);
        let declared = self.inquiry.kernel.group_segment_size;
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
