//! `COIBuffer*`: creating and destroying buffers, their addresses, and their reference counts.

mod mapping;
mod memory;
mod section;
mod transfer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use coi::raw::{ProcessExt, Segment, Side};
use coi::{Access, Contents, DeviceAddress, Error, Event};
pub(crate) use memory::Memory;
use offlane_coi_common::argument::{Out, filled, required};
use offlane_coi_common::{Result, Status, guard};
use parking_lot::Mutex;

use crate::handles::{Handle, Table};
use crate::pipeline::replies;
use crate::process::{PROCESSES, Process};

/// `COI_PROCESS_SOURCE`.
const SOURCE: Handle = u64::MAX;

const NORMAL: u32 = 1;
const OPENCL: u32 = 5;

const SAME_ADDRESS_SINKS: u32 = 0x1;
const SAME_ADDRESS_EVERYWHERE: u32 = 0x2;
const SINK_MEMORY: u32 = 0x100;
const FLAGS: u32 = 0x1ff;

/// How often a buffer that is being destroyed asks whether a sink still holds it.
const HOLD_POLL: Duration = Duration::from_millis(1);

pub(crate) static BUFFERS: Table<Arc<Buffer>> = Table::new();

pub(crate) struct Buffer {
    pub(crate) segment: Segment,
    /// There is at least one, and none appears twice.
    pub(crate) processes: Vec<Arc<Process>>,
    /// Whether a sink may have a reference to it, so that the sinks must be asked before it is
    /// destroyed.
    pub(crate) may_be_held: AtomicBool,
    is_opencl: bool,
    parent: Option<Handle>,
    sub_buffers: Mutex<usize>,
    operations: Mutex<Vec<Event>>,
}

impl Buffer {
    fn add(
        segment: Segment,
        processes: Vec<Arc<Process>>,
        is_opencl: bool,
        parent: Option<Handle>,
    ) -> Handle {
        let (may_be_held, sub_buffers, operations) = Default::default();
        BUFFERS.add(Arc::new(Self {
            segment,
            processes,
            may_be_held,
            is_opencl,
            parent,
            sub_buffers,
            operations,
        }))
    }

    pub(crate) fn belongs_to(&self, process: &Process) -> bool {
        self.processes.iter().any(|own| own.handle == process.handle)
    }

    /// Accepts one of the buffer's processes, or null for any.
    fn check_process(&self, process: Handle, foreign: Status) -> Result {
        foreign.when(process != 0 && !self.belongs_to(&*PROCESSES.get(process)?))
    }

    /// Remembers an operation that destroying the buffer must wait for.
    pub(crate) fn note_operation(&self, done: &Event) {
        let mut operations = self.operations.lock();
        if operations.len() == operations.capacity() {
            operations.retain(|event| !event.is_done());
        }
        operations.push(done.clone());
    }

    /// Waits until nothing uses the bytes. A failed operation has already been reported to its own
    /// caller.
    fn drain(&self) {
        let operations = std::mem::take(&mut *self.operations.lock());
        Event::wait_all(&operations, None);
        Event::wait_all(&self.segment.conflicts(Access::Write), None);
        for process in self.processes.iter().filter(|_| self.may_be_held.load(Relaxed)) {
            while let Ok(true) = process.sink.hold(self.segment.address(), 0) {
                std::thread::sleep(HOLD_POLL);
            }
        }
    }
}

/// Checks what the two ways of creating have in common, and has `make` make the segment.
///
/// # Safety
/// `processes` is null or points to `count` handles.
unsafe fn create(
    (size, kind, flags): (u64, u32, u32),
    count: u32,
    processes: *const Handle,
    out: Out<'_, Handle>,
    make: impl FnOnce(&[&coi::Process]) -> Result<Segment>,
) -> Status {
    guard(|| {
        Status::OutOfRange.when(size == 0 || flags & !FLAGS != 0)?;
        Status::NotSupported.when(kind != NORMAL && kind != OPENCL)?;
        // SAFETY: the caller's promise.
        let (mut handles, out) = (unsafe { filled(processes, count) }?.to_vec(), required(out)?);
        handles.sort_unstable();
        handles.dedup();
        let processes =
            handles.into_iter().map(|handle| PROCESSES.get(handle)).collect::<Result<Vec<_>>>()?;
        Status::OutOfMemory.when(size > coi::limits::BUFFER_BYTES as u64)?;
        let segment = make(&processes.iter().map(|process| &process.sink).collect::<Vec<_>>())?;
        out.write(Buffer::add(segment, processes, kind == OPENCL, None));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferCreate(
    size: u64,
    kind: u32,
    flags: u32,
    initial: *const u8,
    count: u32,
    processes: *const Handle,
    out: Out<'_, Handle>,
) -> Status {
    let make = |sinks: &[&coi::Process]| {
        Status::NotSupported.when(flags & SINK_MEMORY != 0)?;
        let segment = Segment::zeroed(sinks, size as usize, flags & SAME_ADDRESS_EVERYWHERE != 0)?;
        if !initial.is_null() {
            // SAFETY: the caller passes `size` bytes.
            segment.write(0, unsafe { filled(initial, size) }?)?;
        }
        Ok(segment)
    };
    // SAFETY: the caller passes `count` processes.
    unsafe { create((size, kind, flags), count, processes, out, make) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferCreateFromMemory(
    size: u64,
    kind: u32,
    flags: u32,
    memory: *mut u8,
    count: u32,
    processes: *const Handle,
    out: Out<'_, Handle>,
) -> Status {
    let make = |sinks: &[&coi::Process]| {
        Status::InvalidPointer.when(memory.is_null())?;
        Status::NotSupported.when(flags & (SAME_ADDRESS_SINKS | SAME_ADDRESS_EVERYWHERE) != 0)?;
        if flags & SINK_MEMORY == 0 {
            // SAFETY: the caller leaves these bytes to the buffer until it is destroyed.
            return Ok(Segment::wrap_host(sinks, unsafe { Memory::new(memory, size as usize) })?);
        }
        Status::NotSupported.when(kind == OPENCL)?;
        let [sink] = sinks else { return Err(Status::ArgumentMismatch) };
        Ok(Segment::wrap_device(sink, DeviceAddress::new(memory.addr() as u64), size as usize)?)
    };
    // SAFETY: the caller passes `count` processes.
    unsafe { create((size, kind, flags), count, processes, out, make) }
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferCreateSubBuffer(
    handle: Handle,
    length: u64,
    offset: u64,
    out: Out<'_, Handle>,
) -> Status {
    guard(|| {
        let (parent, out) = (BUFFERS.get(handle)?, required(out)?);
        Status::NotSupported.when(parent.parent.is_some())?;
        Status::OutOfRange.when(length == 0)?;
        let part = parent.segment.part(offset as usize, length as usize)?;
        *parent.sub_buffers.lock() += 1;
        out.write(Buffer::add(part, parent.processes.clone(), parent.is_opencl, Some(handle)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferDestroy(handle: Handle) -> Status {
    guard(|| {
        let buffer = BUFFERS.get(handle)?;
        Status::Retry.when(*buffer.sub_buffers.lock() > 0 || buffer.segment.is_mapped())?;
        buffer.drain();
        BUFFERS.remove(handle)?;
        match buffer.parent {
            Some(parent) => *BUFFERS.get(parent)?.sub_buffers.lock() -= 1,
            // A buffer over host memory is given what the sinks wrote, unless they crashed.
            None => drop(buffer.segment.set_valid(&[], Side::Host, true, Contents::Move).wait()),
        }
        replies::deliver();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferGetSinkAddress(buffer: Handle, address: Out<'_, u64>) -> Status {
    COIBufferGetSinkAddressEx(0, buffer, address)
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferGetSinkAddressEx(
    process: Handle,
    buffer: Handle,
    address: Out<'_, u64>,
) -> Status {
    guard(|| {
        let (buffer, address) = (BUFFERS.get(buffer)?, required(address)?);
        buffer.check_process(process, Status::OutOfRange)?;
        address.write(buffer.segment.address().get());
        Ok(())
    })
}

fn change_count(process: Handle, buffer: Handle, change: i128, foreign: Status) -> Status {
    guard(|| {
        let (process, buffer) = (PROCESSES.get(process)?, BUFFERS.get(buffer)?);
        foreign.when(!buffer.belongs_to(&process))?;
        let change = change.try_into().map_err(|_| Status::OutOfRange)?;
        buffer.may_be_held.store(true, Relaxed);
        match process.sink.hold(buffer.segment.address(), change) {
            Err(Error::Refused(_)) => Err(Status::OutOfRange),
            other => Ok(other.map(drop)?),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferAddRefcnt(process: Handle, buffer: Handle, count: u64) -> Status {
    change_count(process, buffer, count.into(), Status::NotInitialized)
}

#[unsafe(no_mangle)]
extern "C" fn COIBufferReleaseRefcnt(process: Handle, buffer: Handle, count: u64) -> Status {
    change_count(process, buffer, -i128::from(count), Status::OutOfRange)
}
