//! Reading, writing and copying buffers. Only explicit dependencies order these.

use std::sync::Arc;

use offlane_coi_common::{EventId, Result, Status, guard};

use super::{BUFFERS, Buffer, Memory, SOURCE};
use crate::event::order::{Completion, Order};
use crate::handles::Handle;

/// The last `COI_COPY_TYPE`. All of them mean a copy by the CPU.
const LAST_COPY_TYPE: u32 = 5;

/// Finds a buffer, and checks that a copy of this `kind` may touch these bytes of it.
pub(super) fn open(
    buffer: Handle,
    process: Handle,
    kind: u32,
    offset: u64,
    length: u64,
) -> Result<Arc<Buffer>> {
    let buffer = BUFFERS.get(buffer)?;
    if process != SOURCE {
        buffer.check_process(process, Status::MissingDependency)?;
    }
    let fits = offset.checked_add(length).is_some_and(|end| end <= buffer.segment.size() as u64);
    Status::OutOfRange.when(kind > LAST_COPY_TYPE || length == 0 || !fits)?;
    Status::Retry.when(!buffer.is_opencl && buffer.segment.is_mapped())?;
    Ok(buffer)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferRead(
    buffer: Handle,
    offset: u64,
    target: *mut u8,
    length: u64,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    guard(|| {
        let buffer = open(buffer, 0, kind, offset, length)?;
        Status::InvalidPointer.when(target.is_null())?;
        // SAFETY: the caller passes `count` events, and leaves `length` bytes to the read until it ends.
        let (order, mut target) = unsafe {
            (Order::new(count, dependencies, completion)?, Memory::new(target, length as usize))
        };
        let source = buffer.clone();
        order.run(&[&buffer], move || source.segment.read(offset as usize, target.as_mut()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferWriteEx(
    buffer: Handle,
    process: Handle,
    offset: u64,
    source: *mut u8,
    length: u64,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    guard(|| {
        let buffer = open(buffer, process, kind, offset, length)?;
        Status::InvalidPointer.when(source.is_null())?;
        // SAFETY: the caller passes `count` events, and keeps `length` bytes until the write ends.
        let (order, source) = unsafe {
            (Order::new(count, dependencies, completion)?, Memory::new(source, length as usize))
        };
        let target = buffer.clone();
        order.run(&[&buffer], move || target.segment.write(offset as usize, source.as_ref()))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferWrite(
    buffer: Handle,
    offset: u64,
    source: *mut u8,
    length: u64,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    // SAFETY: the two ask the same of their caller.
    unsafe {
        COIBufferWriteEx(buffer, 0, offset, source, length, kind, count, dependencies, completion)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferCopyEx(
    target: Handle,
    process: Handle,
    source: Handle,
    target_offset: u64,
    source_offset: u64,
    length: u64,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    guard(|| {
        let length = if length == 0 { BUFFERS.get(target)?.segment.size() as u64 } else { length };
        let target = open(target, process, kind, target_offset, length)?;
        let source = open(source, 0, kind, source_offset, length)?;
        let to = target.segment.part(target_offset as usize, length as usize)?;
        let from = source.segment.part(source_offset as usize, length as usize)?;
        Status::MemoryOverlap.when(to.overlaps(&from))?;
        // SAFETY: the caller passes `count` events.
        let order = unsafe { Order::new(count, dependencies, completion) }?;
        order.run(&[&target, &source], move || to.copy_from(0, &from))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferCopy(
    target: Handle,
    source: Handle,
    target_offset: u64,
    source_offset: u64,
    length: u64,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    // SAFETY: the two ask the same of their caller.
    unsafe {
        COIBufferCopyEx(
            target,
            0,
            source,
            target_offset,
            source_offset,
            length,
            kind,
            count,
            dependencies,
            completion,
        )
    }
}
