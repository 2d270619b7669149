//! Builds the findings about the whole program, and adds the host's source lines to kernels'
//! findings.
//!
//! Building a finding reads DWARF, which is slow, so it is done once. Repeats are recognised by
//! their addresses.

use std::ops::Range;
use std::sync::Arc;

use offlane_check::{AccessKind, Mode, RacingAccess, Work};
use offlane_report::findings::{Finding, Kind};
use offlane_report::{Frame, Size};

use super::Program;
use super::blocks::Block;
use super::call::{Origin, Submission, has_acquired};
use super::host::objects::Object;
use super::sites::{self, Interface, Site};
use super::streams::StreamId;
use crate::check::Checks;
use crate::memory::Role;

/// If an address is further than this from a block, a finding about it does not say where that
/// block was allocated.
const NEAR: u64 = 64 << 10;

const WAIT_FOR_HIP: &str = "wait for that work first, with `hipStreamSynchronize`, `hipEventSynchronize` or \
                            `hipDeviceSynchronize`";

fn noun(mode: Mode) -> &'static str {
    match mode {
        Mode::Read => "read",
        Mode::Write => "write",
        Mode::Update | Mode::Swap => "atomic update",
    }
}

fn verb(writes: bool) -> &'static str {
    if writes { "writes" } else { "reads" }
}

fn end(writes: bool) -> &'static str {
    if writes { "destination" } else { "source" }
}

impl Origin {
    /// Such as "in the null stream".
    fn place(&self) -> String {
        match self.stream {
            StreamId::Created(_) => format!("in stream {}", self.ordinal),
            StreamId::Null { .. } => "in the null stream".into(),
            StreamId::PerThread { .. } => "in a thread's default stream".into(),
            StreamId::Synchronous => "of a directive for which the host waits".into(),
            StreamId::Task(_) => "of a directive with `nowait`".into(),
            StreamId::Queue(-1) => "in the default queue of `async`".into(),
            StreamId::Queue(queue) => format!("in the queue `async({queue})`"),
            StreamId::Unknown => "in some stream".into(),
        }
    }

    /// Describes an access of this work. `is_kernels` says that one of the program's kernels made
    /// the access.
    fn access(&self, mode: Mode, is_kernels: bool) -> String {
        match self.site.function {
            _ if is_kernels => format!("this {} by a kernel {}", noun(mode), self.place()),
            "hipFreeAsync" => format!("this free {}", self.place()),
            name if name.starts_with("hipMemset") => format!("this fill {}", self.place()),
            _ => format!("this {} by a copy {}", noun(mode), self.place()),
        }
    }
}

impl Block {
    /// Adds to `finding` where the block was allocated and freed.
    fn add_history(&self, finding: &mut Finding) {
        self.freed
            .iter()
            .for_each(|site| finding.add_context("the memory was freed here", site.frames()));
        finding.add_context("the memory was allocated here", self.allocated.frames());
    }

    /// The finding for a call at `site` that frees it again.
    pub(super) fn second_free(&self, site: &Site) -> Finding {
        let mut finding = Finding::new(Kind::DoubleFree, "memory is freed a second time");
        let size = Size(self.bytes.end - self.bytes.start);
        (finding.stack, finding.label) =
            (site.frames(), format!("frees the block of {size} again"));
        finding.help =
            Some("free it only once; a pointer that is set to null may be freed again".into());
        self.add_history(&mut finding);
        finding
    }
}

impl Site {
    /// The finding for a copy from this site, whose `bytes` go beyond the end of a host object.
    pub(super) fn beyond_object(
        &self,
        bytes: &Range<u64>,
        writes: bool,
        (object, name): &Object,
    ) -> Finding {
        let mut finding = self.overrun(bytes, writes);
        let (left, excess) = (object.end - bytes.start, bytes.end - object.end);
        finding.note(format!(
            "{name} has room for {left} bytes from there, so {excess} lie beyond it"
        ));
        finding
    }

    fn overrun(&self, bytes: &Range<u64>, writes: bool) -> Finding {
        let mut finding = Finding::new(
            Kind::OutOfBounds,
            format!("`{}` goes outside its {}", self.function, end(writes)),
        );
        (finding.stack, finding.label) =
            (self.frames(), format!("{} {} bytes", verb(writes), bytes.end - bytes.start));
        finding.help = Some("the size counts bytes, from the pointer that is passed".into());
        finding
    }
}

impl Checks {
    /// Reports the finding that `new` makes, unless one with this `key` has been reported before.
    fn report_once(&self, key: Vec<u64>, new: impl FnOnce() -> Finding) {
        let known = self.known_of_program.lock().get(&key).copied();
        match known {
            Some(receipt) => self.recorder.repeat(receipt, 1),
            None => _ = self.known_of_program.lock().insert(key, self.recorder.report(new())),
        }
    }

    /// Adds to a kernel's `finding` where the memory at `address` came from, and where the kernel
    /// was launched.
    pub(in crate::check) fn add_context(
        &self,
        finding: &mut Finding,
        address: Option<u64>,
        launch: Option<&Submission>,
    ) {
        // A directive's kernel has the directive's own line already.
        if let Some(site) = launch.map(|it| &it.site).filter(|it| it.interface == Interface::Hip) {
            let is_launch = site.function.contains("Launch");
            let message = if is_launch {
                "the kernel was launched here"
            } else {
                "HIP runs that kernel for this call"
            };
            finding.add_context(message, site.frames());
        }
        address.into_iter().for_each(|address| self.add_history(finding, address));
    }

    fn add_history(&self, finding: &mut Finding, address: u64) {
        let Some(nearest) = self.memory.nearest(address).filter(|it| it.distance(address) <= NEAR)
        else {
            return;
        };
        let Some(blocks) = Program::existing().map(|it| it.blocks.lock()) else { return };
        let block = blocks.live(nearest.start).or_else(|| blocks.freed(nearest.start)).cloned();
        drop(blocks);
        block.inspect(|it| it.add_history(finding));
    }

    /// The frames of the racing access, unless a copy made it or its address is not in a
    /// kernel's code.
    fn kernel_frames(&self, racing: &RacingAccess) -> Option<Vec<Frame>> {
        let allocation = self.memory.find(racing.pc).filter(|_| !racing.work.is_copy)?;
        let Role::Segment(segment) = &allocation.role else { return None };
        let address = racing.pc - segment.object.image.start;
        Some(self.sources.ask(&segment.object, |debug| debug.frames(address)))
    }

    fn place_racing_access(
        &self,
        finding: &mut Finding,
        &RacingAccess { address, .. }: &RacingAccess,
    ) {
        let place = self.memory.find(address).map(|_| self.memory.locate(address));
        finding.note(format!(
            "{address:#x}: {}",
            place.as_deref().unwrap_or("this is the host's own memory")
        ));
    }

    /// Adds the other side of a race.
    fn add_racing_access(&self, finding: &mut Finding, racing: &RacingAccess, relation: &str) {
        let Some(origin) = Origin::of(&racing.work) else { return };
        let frames = self.kernel_frames(racing);
        let message = format!("{relation} {}", origin.access(racing.mode, frames.is_some()));
        let is_launch = frames.is_some() && origin.site.interface == Interface::Hip;
        finding.note_at(message, frames.unwrap_or_else(|| origin.site.frames()));
        if is_launch {
            finding.add_context("that kernel was launched here", origin.site.frames());
        }
    }

    /// Completes `finding`, which describes the side of `work` in a race, with the side of `racing`
    /// and the advice.
    fn unordered(&self, mut finding: Finding, work: &Work, racing: &RacingAccess) -> Finding {
        let (between, help) = match Origin::of(work).map(|it| it.site.interface) {
            Some(Interface::OpenAcc) => (
                "queues",
                "give the later directive a `wait` clause for the earlier queue, or put both in one queue",
            ),
            Some(Interface::OpenMp) => (
                "directives",
                "give both directives a `depend` clause for this data, or put a `taskwait` between them",
            ),
            _ => (
                "streams",
                "record an event after the earlier work and have the later stream wait for it with \
                 `hipStreamWaitEvent`, or put both in one stream",
            ),
        };
        (finding.message, finding.help) = (format!("a race between {between}"), Some(help.into()));
        self.add_racing_access(&mut finding, racing, "nothing orders that with");
        finding
    }

    /// Completes the `finding` of a dispatch of `work`, whose `access` races with `racing`.
    pub(in crate::check) fn unordered_dispatch(
        &self,
        mut finding: Finding,
        work: &Work,
        access: AccessKind,
        racing: &RacingAccess,
    ) -> Finding {
        let mode = match access {
            AccessKind::Load | AccessKind::Poll => Mode::Read,
            AccessKind::Store => Mode::Write,
            _ => Mode::Update,
        };
        if work.is_copy {
            return self.unordered_copy(work, mode, racing);
        }
        finding.label = Origin::of(work).map(|it| it.access(mode, true)).unwrap_or_default();
        self.unordered(finding, work, racing)
    }

    fn unordered_copy(&self, work: &Work, mode: Mode, racing: &RacingAccess) -> Finding {
        let mut finding = Finding::new(Kind::Race, "");
        if let Some(origin) = Origin::of(work) {
            (finding.stack, finding.label) = (origin.site.frames(), origin.access(mode, false));
        }
        self.place_racing_access(&mut finding, racing);
        self.unordered(finding, work, racing)
    }

    /// Reports that a copy which `work` makes without a kernel races with `racing`.
    pub(super) fn report_unordered_copy(&self, work: &Work, mode: Mode, racing: &RacingAccess) {
        if has_acquired(work, &racing.work) {
            return;
        }
        let key = [site_key(work), site_key(&racing.work), racing.pc];
        self.report_once(key.into(), || {
            let mut finding = self.unordered_copy(work, mode, racing);
            self.add_history(&mut finding, racing.address);
            finding
        });
    }

    pub(super) fn report_host_race(&self, calls: &[u64], writes: bool, racing: &RacingAccess) {
        self.report_once([calls, &[site_key(&racing.work), racing.pc]].concat(), || {
            let who = if racing.work.is_copy || racing.pc == 0 { "copy" } else { "kernel" };
            let doing = if racing.mode == Mode::Read { "reading" } else { "writing" };
            let message =
                format!("the host {} memory that a {who} may still be {doing}", verb(writes));
            let mut finding = Finding::new(Kind::Race, message);
            (finding.stack, finding.label) =
                (sites::frames(calls), format!("{} it here", verb(writes)));
            self.place_racing_access(&mut finding, racing);
            self.add_racing_access(&mut finding, racing, "the host has not waited for");
            if self.memory.find(racing.address).is_some() {
                self.add_history(&mut finding, racing.address);
            }
            finding.help = Some(match Origin::of(&racing.work).map(|it| it.stream) {
                Some(StreamId::Queue(queue @ 0..)) => {
                    format!("put a `wait({queue})` directive before this")
                }
                Some(StreamId::Queue(_)) => "put a `wait` directive before this".into(),
                Some(StreamId::Task(_)) => "put a `taskwait` directive before this".into(),
                _ => WAIT_FOR_HIP.into(),
            });
            finding
        });
    }

    pub(super) fn report_device_pointer(&self, calls: &[u64], address: u64, writes: bool) {
        self.report_once(calls.into(), || {
            let message =
                format!("the host {} a GPU's memory through a plain pointer", verb(writes));
            let mut finding = Finding::new(Kind::DevicePointer, message);
            (finding.stack, finding.label) =
                (sites::frames(calls), format!("{} it here", verb(writes)));
            finding.note(format!("{address:#x}: {}", self.memory.locate(address)));
            self.add_history(&mut finding, address);
            let interface = Program::existing()
                .and_then(|it| Some(it.blocks.lock().live(address)?.allocated.interface));
            let copy = match interface {
                Some(Interface::OpenMp) => "`omp_target_memcpy`",
                Some(Interface::OpenAcc) => "`acc_memcpy_to_device` or `acc_memcpy_from_device`",
                _ => "`hipMemcpy`, or allocate it with `hipHostMalloc` or `hipMallocManaged`",
            };
            finding.help = Some(format!(
                "only some machines let the host reach that memory; copy the data with {copy}"
            ));
            finding
        });
    }

    /// The finding for a copy at `site` that leaves the program's memory. `first` is the first of
    /// `bytes` that is not in a live block.
    pub(super) fn invalid_copy(
        &self,
        site: &Site,
        bytes: &Range<u64>,
        first: u64,
        writes: bool,
    ) -> Finding {
        let mut finding = site.overrun(bytes, writes);
        if self.memory.nearest(first).is_some_and(|it| it.is_freed) && first == bytes.start {
            (finding.kind, finding.help) = (Kind::UseAfterFree, None);
            finding.message = format!("the {} of `{}` has been freed", end(writes), site.function);
        }
        finding.note(format!(
            "it begins at {:#x}: {}",
            bytes.start,
            self.memory.locate(bytes.start)
        ));
        self.add_history(&mut finding, bytes.start);
        finding
    }
}

/// A hash of the call stack that submitted `work`. It identifies that site even after the `Site`
/// has been dropped.
pub(in crate::check) fn site_key(work: &Work) -> u64 {
    let calls = Origin::of(work).map(|it| Arc::as_ref(&it.site).calls.as_slice());
    calls.unwrap_or_default().iter().fold(0, |hash, &it| hash.rotate_left(17) ^ it)
}
