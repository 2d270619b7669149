//! Memory that the host and every device have at the same address, for LLVM's host and shared allocators.
//!
//! It is one sparse file, which a device maps before its first kernel after the first allocation.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::fd::{FromRawFd, RawFd};

use coi::device::Invocation;
use coi::raw::{FreeList, ProcessExt};
use offlane_channel::{PAGE, SharedMemory};
use parking_lot::Mutex;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};

use crate::check::{CANARY_MARGIN, Canaries};
use crate::error::{Error, Result};
use crate::target::Target;

/// The service that takes a descriptor of the device's, and the address and the size to map it with.
pub(crate) const MAP: &str = "map shared memory";

/// Below the devices' windows, where the system maps nothing unless it is asked to.
const ADDRESS: usize = 0x2800_0000_0000;

/// The bytes that are kept free on each side of a block, for its canaries. They also align the blocks.
const MARGIN: u64 = CANARY_MARGIN;

/// A block of this size gives its memory back to the system when it is freed.
const LARGE: u64 = 1 << 20;

pub(crate) struct Shared {
    memory: SharedMemory,
    file: File,
    blocks: Mutex<Blocks>,
}

#[derive(Default)]
struct Blocks {
    free: FreeList,
    /// By their first byte: their size, and under `offlane check` their canaries.
    live: BTreeMap<u64, (u64, Option<Canaries>)>,
    used: usize,
}

fn with_margins(start: u64, size: u64) -> Range<u64> {
    start - MARGIN..start + size.next_multiple_of(MARGIN) + MARGIN
}

impl Shared {
    /// It is half as large as the heap of `target`, which follows the process's limits.
    pub(crate) fn new(target: &Target) -> Result<Self> {
        let size = target.heap.memory().size() / 2;
        let (memory, file) = SharedMemory::create_near("offlane-shared", size, ADDRESS)
            .map_err(|error| Error::Invalid(format!("cannot create shared memory: {error}")))?;
        let shared = Self { memory, file, blocks: Mutex::default() };
        shared.blocks.lock().free.give(shared.addresses());
        Ok(shared)
    }

    pub(crate) fn addresses(&self) -> Range<u64> {
        self.memory.address()..self.memory.address() + self.memory.size() as u64
    }

    pub(crate) fn allocate(&self, target: &Target, size: usize) -> Result<u64> {
        let mut blocks = self.blocks.lock();
        target.heap.admit(size, blocks.used)?;
        let room = size.min(self.memory.size()) as u64;
        let start = blocks.free.take(room.next_multiple_of(MARGIN) + 2 * MARGIN, MARGIN);
        let start = MARGIN
            + start
                .ok_or_else(|| Error::Invalid(format!("there is no room for {size} more bytes")))?;
        blocks.used += size;
        blocks.live.insert(start, (room, Canaries::around(&self.memory, start..start + room)));
        Ok(start)
    }

    /// Returns whether a block started at `start`.
    pub(crate) fn free(&self, start: u64) -> bool {
        let mut blocks = self.blocks.lock();
        let Some((size, canaries)) = blocks.live.remove(&start) else { return false };
        canaries.inspect(|it| it.inspect(&self.memory));
        if size >= LARGE {
            let offset = (start - self.memory.address()) as usize;
            let first = offset.next_multiple_of(PAGE);
            self.memory.discard_pages(first, (offset + size as usize - first) / PAGE * PAGE);
        }
        blocks.used -= size as usize;
        blocks.free.give(with_margins(start, size));
        true
    }

    /// At the program's exit.
    pub(crate) fn close(&self) {
        let Some(blocks) = self.blocks.try_lock() else { return };
        blocks.live.values().flat_map(|(_, it)| it).for_each(|it| it.inspect(&self.memory));
    }

    pub(crate) fn map_in(&self, target: &Target) -> Result {
        let there = target.process.send_file(&self.file)?;
        let words = [there as u64, self.memory.address(), self.memory.size() as u64];
        target.call(MAP, bytemuck::bytes_of(&words)).map(drop)
    }
}

/// In the device: the service [`MAP`].
pub(crate) fn map(invocation: &mut Invocation<'_>) -> Result<(), String> {
    let [sent, address, size]: [usize; 3] =
        bytemuck::try_pod_read_unaligned(invocation.data()).map_err(|error| error.to_string())?;
    let (address, access) =
        (std::ptr::with_exposed_provenance_mut(address), ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the host has sent the file for this call to take over. No address of the host's is valid in a
    // device, so the mapping replaces only a reservation.
    unsafe {
        let file = File::from_raw_fd(sent as RawFd);
        mmap(address, size, access, MapFlags::SHARED | MapFlags::FIXED, file, 0)
            .and_then(|start| madvise(start, size, Advice::LinuxDontDump))
            .map_err(|error| format!("cannot map the shared memory: {error}"))
    }
}
