//! The buffer operations that wait for calls: mapping, unmapping, and changes of state.

use std::sync::Arc;

use coi::raw::{SegmentMapping, Side};
use coi::{Access, Contents};
use offlane_coi_common::argument::{Out, required};
use offlane_coi_common::{EventId, Status, guard};

use super::{BUFFERS, Buffer, SOURCE};
use crate::event::order::{Completion, Order};
use crate::handles::{Handle, Table};
use crate::process::PROCESSES;

const SINK_OWNERS: Handle = u64::MAX - 1;

const INVALID: u32 = 1;
const VALID_MAY_DROP: u32 = 2;
const MOVE: u32 = 0;

static MAPPINGS: Table<(Arc<Buffer>, SegmentMapping)> = Table::new();

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferMap(
    buffer: Handle,
    offset: u64,
    length: u64,
    kind: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
    instance: Out<'_, Handle>,
    data: Out<'_, *mut u8>,
) -> Status {
    guard(|| {
        let (buffer, instance, data) = (BUFFERS.get(buffer)?, required(instance)?, required(data)?);
        Status::OutOfRange.when(!(1..=3).contains(&kind) || length == 0 && offset != 0)?;
        let access = if kind == 2 { Access::Read } else { Access::Write };
        let length = if length == 0 { buffer.segment.size() } else { length as usize };
        let part = buffer.segment.part(offset as usize, length)?;
        // SAFETY: the caller passes `count` events.
        let mut order = unsafe { Order::new(count, dependencies, completion) }?;
        order.settle(|| part.conflicts(access))?;
        let mut handle = 0;
        let outcome = order.queue(&[&buffer], true, |after| {
            let mapping = part.map(after, access)?;
            let ready = mapping.ready().clone();
            data.write(mapping.as_ptr());
            handle = *instance.write(MAPPINGS.add((buffer.clone(), mapping)));
            Ok(ready)
        });
        outcome.inspect_err(|_| drop(MAPPINGS.remove(handle)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferUnmap(
    instance: Handle,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes `count` events.
        let order = unsafe { Order::new(count, dependencies, completion) }?;
        let (buffer, mapping) = MAPPINGS.remove(instance)?;
        order.queue(&[&buffer], false, |after| Ok(mapping.unmap(after)))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIBufferSetState(
    buffer: Handle,
    process: Handle,
    state: u32,
    movement: u32,
    count: u32,
    dependencies: *const EventId,
    completion: Completion,
) -> Status {
    guard(|| {
        let buffer = BUFFERS.get(buffer)?;
        Status::OutOfRange.when(state > VALID_MAY_DROP || movement > 1)?;
        match process {
            SOURCE => Status::ArgumentMismatch.when(state == VALID_MAY_DROP)?,
            SINK_OWNERS => Status::ArgumentMismatch.when(movement == MOVE)?,
            _ => Status::MissingDependency.when(!buffer.belongs_to(&*PROCESSES.get(process)?))?,
        }
        let side = if process == SOURCE { Side::Host } else { Side::Device };
        let contents = if movement == MOVE { Contents::Move } else { Contents::Leave };
        // SAFETY: the caller passes `count` events.
        let mut order = unsafe { Order::new(count, dependencies, completion) }?;
        order.settle(|| buffer.segment.conflicts(Access::Write))?;
        order.queue(&[&buffer], true, |after| {
            // Every sink that has a copy has a valid one, so there is nothing to do.
            if process == SINK_OWNERS && state != INVALID {
                return Ok(coi::Event::all(after));
            }
            Ok(buffer.segment.set_valid(after, side, state != INVALID, contents))
        })
    })
}
