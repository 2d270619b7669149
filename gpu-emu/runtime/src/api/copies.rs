//! Copies and fills. Their address ranges are checked during the call, so a copy that has been
//! accepted cannot fail later.

use hsa_sys::*;
use offlane_report::Size;

use super::boundary::{Destination, In, Out, Source};
use crate::copies::{Move, Request};
use crate::memory::Extent;
use crate::runtime::Runtime;
use crate::signal::Signal;
use crate::status::{Result, refuse, require};

super::enter! {
    hsa_memory_copy: copy,
    hsa_amd_memory_fill: fill,
    hsa_amd_memory_async_copy: copy_later,
    hsa_amd_memory_async_copy_on_engine: copy_on_engine,
    hsa_amd_memory_async_copy_rect: copy_box,
    hsa_amd_memory_copy_engine_status: engine_status,
    hsa_amd_memory_get_preferred_copy_engine: preferred_engine,
    hsa_amd_profiling_async_copy_enable: enable_profiling,
}

/// The number of copy engines that a GPU reports. A copy's direction chooses its engine, whichever
/// one the client asks for.
pub(super) const ENGINES: u32 = 2;

/// `None` if there is nothing to move.
fn plain(runtime: &Runtime, to: &Destination, from: &Source, size: usize) -> Result<Option<Move>> {
    require(to.0.address() != 0 && from.0.address() != 0)?;
    let extent = |pointer| runtime.memory().extent(pointer, 0, size as u64);
    (size > 0).then(|| Ok(Move::plain(extent(to.0)?, extent(from.0)?, size as u64))).transpose()
}

pub(super) fn dependencies(
    runtime: &Runtime,
    count: u32,
    signals: &In<hsa_signal_t>,
) -> Result<Vec<Signal>> {
    signals.slice(count as usize)?.iter().map(|&signal| runtime.signals().live(signal)).collect()
}

fn copy(runtime: &Runtime, to: Destination, from: Source, size: usize) -> Result {
    plain(runtime, &to, &from, size)?.inspect(Move::run);
    Ok(())
}

fn fill(runtime: &Runtime, to: Destination, value: u32, count: usize) -> Result {
    let (memory, address, size) =
        (runtime.memory(), to.0.address(), (count as u64).saturating_mul(4));
    require(address != 0 && address.is_multiple_of(4))?;
    if count > 0 && memory.find_live(address).is_none_or(|it| size > it.end.saturating_sub(address))
    {
        let (size, place) = (Size(size), memory.locate(address));
        let reason = format!("cannot fill {size} at {address:#x}, outside one allocation: {place}");
        return Err(refuse(HSA_STATUS_ERROR_INVALID_ALLOCATION, reason));
    }
    memory.extent(to.0, 0, size).map(|extent| extent.fill(value))
}

pub(super) fn submit(
    runtime: &Runtime,
    agents: [hsa_agent_t; 2],
    work: Option<Move>,
    after: Vec<Signal>,
    completion: hsa_signal_t,
) -> Result {
    let (to, from) = (runtime.topology.agent(agents[0])?, runtime.topology.agent(agents[1])?);
    require(completion.handle != 0)?;
    let request = Request { work, after, completion: runtime.signals().live(completion)? };
    runtime.copies.submit(
        &runtime.services.scheduler,
        if from.is_cpu() { to } else { from },
        request,
    )
}

fn copy_later(
    runtime: &Runtime,
    to: Destination,
    to_agent: hsa_agent_t,
    from: Source,
    from_agent: hsa_agent_t,
    size: usize,
    count: u32,
    after: In<hsa_signal_t>,
    completion: hsa_signal_t,
) -> Result {
    let (work, after) = (plain(runtime, &to, &from, size)?, dependencies(runtime, count, &after)?);
    submit(runtime, [to_agent, from_agent], work, after, completion)
}

fn copy_on_engine(
    runtime: &Runtime,
    to: Destination,
    to_agent: hsa_agent_t,
    from: Source,
    from_agent: hsa_agent_t,
    size: usize,
    count: u32,
    after: In<hsa_signal_t>,
    completion: hsa_signal_t,
    engine: hsa_amd_sdma_engine_id_t,
    _force_engine: bool,
) -> Result {
    require(engine.is_power_of_two() && engine < 1 << ENGINES)?;
    copy_later(runtime, to, to_agent, from, from_agent, size, count, after, completion)
}

fn engine_status(runtime: &Runtime, to: hsa_agent_t, from: hsa_agent_t, free: Out<u32>) -> Result {
    runtime.topology.agent(to).and(runtime.topology.agent(from))?;
    free.put((1 << ENGINES) - 1)
}

/// Returns an empty mask, which means that no engine is better than another.
fn preferred_engine(
    runtime: &Runtime,
    to: hsa_agent_t,
    from: hsa_agent_t,
    mask: Out<u32>,
) -> Result {
    runtime.topology.agent(to).and(runtime.topology.agent(from))?;
    mask.put(0)
}

fn copy_box(
    runtime: &Runtime,
    to: In<hsa_pitched_ptr_t>,
    to_corner: In<hsa_dim3_t>,
    from: In<hsa_pitched_ptr_t>,
    from_corner: In<hsa_dim3_t>,
    shape: In<hsa_dim3_t>,
    agent: hsa_agent_t,
    direction: hsa_amd_copy_direction_t,
    count: u32,
    after: In<hsa_signal_t>,
    completion: hsa_signal_t,
) -> Result {
    require(direction <= hsaDeviceToDevice)?;
    let shape = triple(&shape)?;
    let work = (!shape.contains(&0)).then(|| -> Result<_> {
        let (to, to_strides) = side(runtime, &to, triple(&to_corner)?, shape)?;
        let (from, from_strides) = side(runtime, &from, triple(&from_corner)?, shape)?;
        Ok(Move::new(to, from, shape, [to_strides, from_strides]))
    });
    submit(
        runtime,
        [agent; 2],
        work.transpose()?,
        dependencies(runtime, count, &after)?,
        completion,
    )
}

fn triple(dimensions: &In<hsa_dim3_t>) -> Result<[u64; 3]> {
    let hsa_dim3_t { x, y, z } = dimensions.get().ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    Ok([x, y, z].map(u64::from))
}

/// The address range and the strides of the source or the destination of a rectangular copy.
fn side(
    runtime: &Runtime,
    array: &In<hsa_pitched_ptr_t>,
    corner: [u64; 3],
    [width, rows, slices]: [u64; 3],
) -> Result<(Extent, [u64; 2])> {
    let (base, [pitch, area]) = array.pitched()?;
    require(
        (rows == 1 || width <= pitch)
            && (slices == 1 || rows.saturating_mul(pitch.max(width)) <= area),
    )?;
    let offset = |[x, y, z]: [u64; 3]| {
        x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(area))
    };
    let extent =
        runtime.memory().extent(base, offset(corner), offset([width, rows - 1, slices - 1]))?;
    Ok((extent, [pitch, area]))
}

/// Does nothing, since every copy is timed anyway.
fn enable_profiling(_: &Runtime, _enable: bool) -> Result {
    Ok(())
}
