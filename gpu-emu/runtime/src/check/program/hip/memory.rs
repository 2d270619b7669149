//! HIP's copies, fills and frees, and its stream-ordered allocations.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use offlane_check::Mode;
use offlane_report::findings::{Finding, Kind};

use super::super::Gpus;
use super::super::blocks::Source;
use super::super::call::Origin;
use super::super::host::{MemoryUse, objects};
use super::functions::{Ends, StreamArg};
use super::{Answer, HipCall, SUCCESS};

/// Finding the host object of a copy takes longer than a short copy. So each site is checked at its
/// first `CHECKED_VISITS` calls, and then whenever the number of its calls is a power of two. In
/// its first `CHECKED_IF_LONGER` calls, a copy that is longer than all earlier ones is checked too.
const CHECKED_VISITS: u64 = 8;
const CHECKED_IF_LONGER: u64 = 512;

/// A copy of at most this many bytes is assumed to fit its host object.
const SHORTEST_CHECKED: u64 = 4;

/// What kind of memory one end of a copy is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MemoryKind {
    Device,
    Managed,
    Pinned,
    Registered,
    Pageable,
}

impl HipCall<'_> {
    pub(super) fn copy(&self, stream: StreamArg, is_async: bool, ends: Option<Ends>) -> Answer {
        let (stream, gpus) = (self.stream(stream), Gpus::current());
        let size = ends
            .and_then(|it| it.size)
            .map(|(at, unit)| self.arguments.word(at).saturating_mul(unit));
        let addresses =
            ends.map_or([None; 2], |it| [it.to, it.from].map(|at| Some(self.arguments.word(at?))));
        let bytes =
            addresses.map(|it| it.zip(size).map(|(start, size)| start..start.saturating_add(size)));
        let kinds = addresses
            .map(|it| it.map_or(MemoryKind::Device, |it| self.memory_kind(gpus.as_ref(), it)));
        let waits = match kinds {
            _ if ends.is_none() || self.arguments.name == "hipMemcpyWithStream" => true,
            [MemoryKind::Device, MemoryKind::Device] => false,
            _ if !is_async || kinds.contains(&MemoryKind::Pageable) => true,
            _ => !kinds.iter().any(|it| matches!(it, MemoryKind::Device | MemoryKind::Managed)),
        };
        // Look for a mistake in the state before the call. HIP's result later decides whether it is
        // reported.
        let mistake = gpus.as_ref().and_then(|gpus| {
            let mut ends = bytes.iter().zip([true, false]);
            ends.find_map(|(bytes, writes)| self.invalid_copy(gpus, bytes.as_ref()?, writes))
        });

        // Report an overrun before the call, because the call may crash.
        for (end, writes) in [(0, true), (1, false)] {
            if let (Some(bytes), MemoryKind::Pageable | MemoryKind::Registered, None) =
                (&bytes[end], kinds[end], &mistake)
            {
                self.report_host_overrun(bytes, writes);
            }
        }

        let work = self.submit(stream, true, Vec::new());
        let awaited = waits.then(|| self.program.streams.lock().of_stream(stream));
        let status = self.run(work.clone()) as i32;
        match awaited {
            _ if status != SUCCESS => {}
            Some(clock) => self.has_waited(&clock),
            None => {
                // Registered memory has no shadow that would record the copy, so record its ranges
                // here.
                let ends = bytes.into_iter().zip(kinds).zip([true, false]);
                let registered = ends.filter(|it| it.0.1 == MemoryKind::Registered);
                let registered =
                    registered.filter_map(|((bytes, _), writes)| Some((bytes?, writes)));
                work.as_deref()
                    .and_then(Origin::of)
                    .inspect(|it| it.used.lock().extend(registered));
                let is_on_gpu = kinds == [MemoryKind::Device; 2] || self.is_capturing();
                self.has_submitted(work, if is_on_gpu { MemoryUse::Gpu } else { MemoryUse::Host });
            }
        }
        Answer { status, mistake }
    }

    fn memory_kind(&self, gpus: Option<&Gpus>, address: u64) -> MemoryKind {
        match self.program.blocks.lock().live(address).map(|it| it.source) {
            Some(Source::Managed | Source::Variable) => return MemoryKind::Managed,
            Some(Source::Pinned) => return MemoryKind::Pinned,
            Some(Source::Registered) => return MemoryKind::Registered,
            Some(Source::Device | Source::StreamOrdered | Source::Mapped) => {
                return MemoryKind::Device;
            }
            None => {}
        }
        let allocation = gpus.and_then(|it| it.checks.memory.find(address));
        if allocation.is_some_and(|it| !it.is_on_host()) {
            MemoryKind::Device
        } else {
            MemoryKind::Pageable
        }
    }

    /// The finding for one end of a copy, if it goes beyond its block or lies in a block that has
    /// been freed.
    fn invalid_copy(&self, gpus: &Gpus, bytes: &Range<u64>, writes: bool) -> Option<Finding> {
        let (memory, blocks) = (&gpus.checks.memory, self.program.blocks.lock());
        let is_pools =
            blocks.freed(bytes.start).is_some_and(|it| it.source == Source::StreamOrdered);
        let first = match blocks.live(bytes.start) {
            _ if bytes.is_empty() => return None,
            // Part of an array may be registered.
            Some(block) if block.source == Source::Registered => return None,
            Some(block) => Some(block.bytes.end).filter(|&end| end < bytes.end)?,
            None if is_pools || memory.is_unallocated(bytes.start) => bytes.start,
            None => return None,
        };
        drop(blocks);
        Some(gpus.checks.invalid_copy(&self.site, bytes, first, writes))
    }

    /// Reports a copy that overruns a host object. HIP does not know the size of such objects, so
    /// it would carry out the copy. Fills are skipped, because HIP fills no host object.
    fn report_host_overrun(&self, bytes: &Range<u64>, writes: bool) {
        let (recorder, length) = (self.program.recorder, bytes.end - bytes.start);
        let is_longest = self.site.longest_copy.fetch_max(length, Relaxed) < length;
        let is_sampled =
            self.site.visits() <= CHECKED_VISITS || self.site.visits().is_power_of_two();
        if length > SHORTEST_CHECKED
            && (is_sampled || is_longest && self.site.visits() <= CHECKED_IF_LONGER)
            && self.arguments.name.starts_with("hipMemcpy")
            && recorder.wants(Kind::OutOfBounds)
            && let Some(object) = objects::overrun_by(bytes, self.arguments.return_slot())
        {
            recorder.report(self.site.beyond_object(bytes, writes, &object));
        }
    }

    pub(super) fn free(&self) -> Answer {
        let (start, gpus) = (self.arguments.word(0), Gpus::current());
        let (mistake, source) = (self.second_free(start), self.source_at(start));
        let awaited = self.program.streams.lock().of_device(None);
        if let Some((gpus, source)) = gpus.as_ref().zip(source) {
            // HIP may unmap the pages itself, after which they can be reused at once, so stop
            // protecting them first.
            gpus.checks.memory.protection.lift_watched();
            self.program.blocks.lock().free(start, Some(self.site.clone()));
            if source == Source::StreamOrdered {
                self.program.free_block(gpus, start);
            }
        }
        let status = self.run(None) as i32;
        if let Some(gpus) = gpus.filter(|_| source == Some(Source::Managed)) {
            gpus.checks.memory.stop_checking_freed(start);
        }
        if status == SUCCESS && start != 0 {
            self.has_waited(&awaited);
        }
        Answer { status, mistake: mistake.filter(|_| status != SUCCESS) }
    }

    pub(super) fn free_async(&self) -> Answer {
        let (start, stream) = (self.arguments.word(0), self.stream(StreamArg::Argument(1)));
        let mistake = self.second_free(start).filter(|_| !self.is_capturing());
        let work = self.submit(stream, true, Vec::new());
        let block =
            self.program.blocks.lock().live(start).filter(|it| it.bytes.start == start).cloned();
        // Do this before the call, after which another thread may be given the block.
        if let Some((gpus, block)) = Gpus::current().zip(block) {
            if self.is_capturing() {
                self.program.blocks.lock().forget(start);
                gpus.forget_blocks(start);
            } else {
                self.program.free_block(&gpus, start);
                let checks = &gpus.checks;
                let racing =
                    work.as_ref().and_then(|it| checks.checker.used(it, Mode::Write, block.bytes));
                work.zip(racing).inspect(|(work, racing)| {
                    checks.report_unordered_copy(work, Mode::Write, racing)
                });
                self.program.blocks.lock().free(start, Some(self.site.clone()));
            }
        }
        Answer { status: self.run(None) as i32, mistake }
    }

    pub(super) fn allocate_async(&self, stream: StreamArg) -> i32 {
        let stream = self.stream(stream);
        self.on_success(|| {
            self.program.streams.lock().submit(stream);
            let (start, size) = (self.arguments.pointee(0, 0).unwrap_or(0), self.arguments.word(1));
            let Some(gpus) = Gpus::current() else { return };
            if self.is_capturing() {
                self.program.blocks.lock().add(
                    start..start + size,
                    Source::Mapped,
                    self.site.clone(),
                );
                return gpus.forget_blocks(start);
            }
            self.has_allocated(start, Some(size), Source::StreamOrdered);
            // HIP orders the block's new owner after its old one, whose kernels have all run by
            // now.
            gpus.checks.checker.forget_uses(start);
            match gpus.knows_blocks(start) {
                true => gpus.checks.checker.add_block(start..start + size),
                false => gpus.forget_blocks(start),
            }
        })
    }

    /// How the live block that begins at `start` was allocated.
    fn source_at(&self, start: u64) -> Option<Source> {
        self.program
            .blocks
            .lock()
            .live(start)
            .filter(|it| it.bytes.start == start)
            .map(|it| it.source)
    }

    /// The finding for this call, if the block at `start` has been freed before.
    fn second_free(&self, start: u64) -> Option<Finding> {
        let blocks = self.program.blocks.lock();
        let block = blocks
            .freed(start)
            .filter(|it| it.bytes.start == start && blocks.live(start).is_none());
        let block = block.cloned()?;
        drop(blocks);
        Some(block.second_free(&self.site))
    }
}
