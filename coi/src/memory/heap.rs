//! Device memory that is known only by its address, for a runtime that tracks its own allocations.
//!
//! The heap is one sparse file, so the host finds its view of any address by a subtraction. Unlike
//! buffers, its blocks are not ordered against calls or kept alive by them.
//!
//! Invariant: each free page is in exactly one place, which is the list of used pages (`warm`), the
//! list of untouched pages (`cold`), or the lists of the small blocks that it was cut into.

use std::ops::Range;
use std::os::fd::AsFd;

use offlane_channel::{CACHE_LINE, PAGE, SharedMemory};
use offlane_report::Size;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use super::FreeList;
use crate::wire::control::{Request, Response};
use crate::{DeviceAddress, Error, Process, Result};

/// A heap gets smaller until both sides can map it, but not smaller than this.
const LEAST_BYTES: usize = 1 << 20;

/// Valgrind reads all of a mapping in its search for leaks, which commits every page of it.
const MOST_UNDER_VALGRIND: usize = 1 << 30;

/// Freed pages stay committed, up to this many bytes.
const IDLE_BYTES: usize = 1 << 30;

/// From this size on, asking whether the machine has the memory costs little beside touching it.
const LARGE_BYTES: usize = 16 << 20;

/// Blocks under a page come in the powers of two from a cache line up.
const CLASSES: usize = (PAGE / CACHE_LINE).ilog2() as usize + 1;

/// A range of a process's memory that the host has a view of.
#[derive(Debug)]
pub struct Heap {
    memory: SharedMemory,
    start: DeviceAddress,
    free: Mutex<Free>,
}

/// The free memory, as offsets into the heap.
#[derive(Debug, Default)]
struct Free {
    pieces: [Vec<u64>; CLASSES],
    /// Pages that have been used, and so are probably still committed.
    warm: FreeList,
    cold: FreeList,
    warm_bytes: usize,
    used_bytes: usize,
}

impl Heap {
    /// The heap of a process that was [started apart](crate::raw::ProgramExt::spawn_apart): a quarter of its
    /// window, or of what `ulimit -v` allows.
    pub fn new(process: &Process) -> Result<Self> {
        let limit = |resource| getrlimit(resource).current.map_or(usize::MAX, |it| it as usize);
        let most =
            (process.window().len().min(limit(Resource::As)) / 4).min(limit(Resource::Fsize));
        let most = if offlane_settings::involves_valgrind() {
            most.min(MOST_UNDER_VALGRIND)
        } else {
            most
        };
        let mut size = most.max(PAGE) / PAGE * PAGE;
        loop {
            match Self::of_size(process, size) {
                Err(Error::Os { .. } | Error::Refused(_)) if size > LEAST_BYTES => {
                    size = (size / 2).next_multiple_of(PAGE);
                }
                outcome => return outcome,
            }
        }
    }

    fn of_size(process: &Process, size: usize) -> Result<Self> {
        let (link, window) = (process.link(), process.window());
        // If the system chose the address, the host's view could cover addresses that later devices
        // start with.
        let (memory, file) = SharedMemory::create_near("offlane-heap", size, window.end)
            .map_err(Error::os("create the device's memory"))?;
        let address = window.start as u64;
        let start = match link.request(Request::MapAt { address }, Some(file.as_fd())) {
            Ok(_) => address,
            Err(_) => match link.request(Request::Map, Some(file.as_fd()))? {
                Response::Mapped { address } => address,
                _ => return Err(link.kill_as_corrupt()),
            },
        };
        let mut free = Free::default();
        // An access just below the first block should not be taken for one outside the heap.
        free.cold.give(PAGE as u64..size as u64);
        Ok(Self { memory, start: DeviceAddress::new(start), free: Mutex::new(free) })
    }

    /// Where the device has it.
    #[inline]
    pub fn addresses(&self) -> Range<u64> {
        self.start.get()..self.start.add(self.memory.size()).get()
    }

    /// The host's view.
    #[inline]
    pub fn memory(&self) -> &SharedMemory {
        &self.memory
    }

    /// `size` bytes, as their last user left them, aligned to a page or to at least their size.
    /// `will_fill` says that the host is about to write all of them.
    #[inline]
    pub fn allocate(&self, size: usize, will_fill: bool) -> Result<DeviceAddress> {
        let mut free = self.free.lock();
        let offset = match class_of(size) {
            Some(class) => match free.pieces[class].pop() {
                Some(offset) => offset,
                None => {
                    let page = self.take_pages(&mut free, PAGE, false)?;
                    let rest = (page..page + PAGE as u64).step_by(CACHE_LINE << class).skip(1);
                    free.pieces[class].extend(rest);
                    page
                }
            },
            None => self.take_pages(&mut free, size, will_fill)?,
        };
        Ok(self.start.add(offset as usize))
    }

    /// For a caller that places its blocks itself: refuses `size` bytes that the machine cannot back,
    /// beside those that are `placed`.
    pub fn admit(&self, size: usize, placed: usize) -> Result<()> {
        if size < LARGE_BYTES { Ok(()) } else { super::check_supply(size, placed) }
    }

    /// Takes back what [`allocate`](Self::allocate) gave for `size`.
    #[inline]
    pub fn free(&self, address: DeviceAddress, size: usize) {
        let (mut free, offset) = (self.free.lock(), address.get() - self.start.get());
        if let Some(class) = class_of(size) {
            return free.pieces[class].push(offset);
        }
        let size = size.next_multiple_of(PAGE);
        free.warm.give(offset..offset + size as u64);
        free.used_bytes -= size;
        free.warm_bytes += size;
        if free.warm_bytes > IDLE_BYTES {
            self.cool(&mut free);
        }
    }

    fn take_pages(&self, free: &mut Free, wanted: usize, will_fill: bool) -> Result<u64> {
        let room = Size(self.memory.size() as u64);
        let full = || Error::out_of_memory(wanted, format!("its heap of {room} has no such gap"));
        let size = wanted.checked_next_multiple_of(PAGE).filter(|&it| it <= self.memory.size());
        let size = size.ok_or_else(full)?;
        if let Some(offset) = free.warm.take(size as u64, 1) {
            free.warm_bytes -= size;
            free.used_bytes += size;
            return Ok(offset);
        }
        let take_cold = |free: &mut Free| {
            if size >= LARGE_BYTES {
                super::check_supply(size, free.used_bytes + free.warm_bytes)?;
            }
            free.cold.take(size as u64, 1).ok_or_else(full)
        };
        let offset = take_cold(free).or_else(|_| {
            self.cool(free);
            take_cold(free)
        })?;
        free.used_bytes += size;
        if will_fill {
            self.memory.populate(offset as usize, size);
        }
        Ok(offset)
    }

    /// Gives the warm pages back to the system.
    #[cold]
    fn cool(&self, free: &mut Free) {
        for range in std::mem::take(&mut free.warm).into_ranges() {
            self.memory.discard_pages(range.start as usize, (range.end - range.start) as usize);
            free.cold.give(range);
        }
        free.warm_bytes = 0;
    }
}

#[inline]
fn class_of(size: usize) -> Option<usize> {
    (size <= PAGE).then(|| size.div_ceil(CACHE_LINE).next_power_of_two().ilog2() as usize)
}

impl Process {
    /// See [`ProcessExt::expose`](crate::raw::ProcessExt::expose).
    pub(crate) fn expose(&self, address: DeviceAddress, size: usize) -> Result<SharedMemory> {
        let (memory, file) = SharedMemory::create("offlane-exposed", size)
            .map_err(Error::os("create shared memory"))?;
        self.link().request(Request::Expose { address: address.get() }, Some(file.as_fd()))?;
        Ok(memory)
    }
}
