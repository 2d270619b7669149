//! What can be done to memory once it exists: freeing, locking, sharing and asking about it.

use std::sync::Arc;

use hsa_sys::*;
use offlane_isa::MIRROR;

use super::edge::{Callback, Data, In, Out, room_from};
use crate::memory::{Allocation, Role};
use crate::runtime::Runtime;
use crate::status::{Result, ensure, require};

super::enter! {
    hsa_memory_free: free,
    hsa_amd_memory_pool_free: free,
    hsa_memory_assign_agent: assign_agent,
    hsa_amd_agents_allow_access: allow_access,
    hsa_memory_register: register,
    hsa_memory_deregister: deregister,
    hsa_amd_memory_lock: lock,
    hsa_amd_memory_lock_to_pool: lock_to_pool,
    hsa_amd_memory_unlock: unlock,
    hsa_amd_pointer_info: pointer_info,
    hsa_amd_pointer_info_set_userdata: set_user_data,
    hsa_amd_register_deallocation_callback: add_free_callback,
    hsa_amd_deregister_deallocation_callback: remove_free_callback,
}

/// The offset of `registered` in `hsa_amd_pointer_info_t`, where headers before ROCm 7 have padding.
const REGISTERED: usize = std::mem::offset_of!(hsa_amd_pointer_info_t, global_flags) + 4;

type FreeCallback = Callback<unsafe extern "C" fn(*mut c_void, *mut c_void)>;

/// `handles`, if all are agents.
pub(super) fn agents<'a>(
    runtime: &Runtime,
    handles: &'a [hsa_agent_t],
) -> Result<&'a [hsa_agent_t]> {
    handles.iter().try_for_each(|&agent| runtime.topology.agent(agent).map(drop)).map(|()| handles)
}

fn find(runtime: &Runtime, pointer: *const c_void) -> Result<Arc<Allocation>> {
    runtime.memory().find_live(pointer as u64 & !MIRROR).ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
}

fn free(runtime: &Runtime, pointer: *mut c_void) -> Result {
    if pointer.is_null() { Ok(()) } else { runtime.memory().free(pointer as u64) }
}

/// Every agent can reach every allocation, so a change of owner changes nothing.
fn assign_agent(
    runtime: &Runtime,
    pointer: *mut c_void,
    agent: hsa_agent_t,
    access: hsa_access_permission_t,
) -> Result {
    require(
        !pointer.is_null()
            && (HSA_ACCESS_PERMISSION_RO..=HSA_ACCESS_PERMISSION_RW).contains(&access),
    )?;
    runtime.topology.agent(agent).map(drop)
}

/// Only recorded, for `hsa_amd_pointer_info`.
fn allow_access(
    runtime: &Runtime,
    count: u32,
    handles: In<hsa_agent_t>,
    flags: In<u32>,
    pointer: *const c_void,
) -> Result {
    require(count > 0 && flags.address() == 0)?;
    let allowed = agents(runtime, handles.slice(count as usize)?)?;
    let allocation = find(runtime, pointer)?;
    if allowed.contains(&runtime.topology.cpu().handle) {
        allocation.open_to_host();
    }
    allocation.notes.lock().agents = allowed.to_vec();
    Ok(())
}

/// Only a hint, as in AMD's runtime. It takes a lock to let a discrete GPU reach the memory.
fn register(_: &Runtime, pointer: *mut c_void, size: usize) -> Result {
    require(pointer.is_null() || size > 0)
}

fn deregister(_: &Runtime, _pointer: *mut c_void, _size: usize) -> Result {
    Ok(())
}

fn lock(
    runtime: &Runtime,
    pointer: *mut c_void,
    size: usize,
    handles: Out<hsa_agent_t>,
    count: c_int,
    for_agents: Out<*mut c_void>,
) -> Result {
    lock_as(
        runtime,
        HSA_REGION_GLOBAL_FLAG_FINE_GRAINED,
        pointer,
        size,
        &handles.input(),
        count,
        &for_agents,
    )
}

fn lock_to_pool(
    runtime: &Runtime,
    pointer: *mut c_void,
    size: usize,
    handles: Out<hsa_agent_t>,
    count: c_int,
    pool: hsa_amd_memory_pool_t,
    flags: u32,
    for_agents: Out<*mut c_void>,
) -> Result {
    let pool = runtime.topology.pool(pool)?;
    ensure(pool.owner.is_cpu(), HSA_STATUS_ERROR_INVALID_MEMORY_POOL)?;
    require(flags == 0)?;
    lock_as(runtime, pool.flags(), pointer, size, &handles.input(), count, &for_agents)
}

fn lock_as(
    runtime: &Runtime,
    flags: u32,
    pointer: *mut c_void,
    size: usize,
    handles: &In<hsa_agent_t>,
    count: c_int,
    for_agents: &Out<*mut c_void>,
) -> Result {
    require(count > 0 || handles.address() == 0)?;
    let allowed = match agents(runtime, handles.slice(count as usize)?)? {
        [] => runtime.topology.agents.iter().map(|agent| agent.handle).collect(),
        some => some.to_vec(),
    };
    for_agents.put_with(|| {
        runtime.memory().lock(pointer as u64, size as u64, flags, allowed)?;
        Ok(locked_address(runtime, pointer))
    })
}

/// Where the GPUs are told to find locked memory. Those with the full profile use the host's address.
fn locked_address(runtime: &Runtime, on_host: *mut c_void) -> *mut c_void {
    match runtime.topology.agents.iter().all(|agent| agent.profile == HSA_PROFILE_FULL) {
        true => on_host,
        false => on_host.map_addr(|it| it | MIRROR as usize),
    }
}

fn unlock(runtime: &Runtime, pointer: *mut c_void) -> Result {
    if pointer.is_null() { Ok(()) } else { runtime.memory().unlock(pointer as u64) }
}

fn pointer_info(
    runtime: &Runtime,
    pointer: *const c_void,
    info: Out<hsa_amd_pointer_info_t>,
    allocator: Callback<unsafe extern "C" fn(usize) -> *mut c_void>,
    count: Out<u32>,
    accessible: Out<*mut hsa_agent_t>,
) -> Result {
    // The caller says how much of the structure it knows.
    let known = info.cast::<u32>().input().get().filter(|&size| size as usize >= size_of::<u32>());
    let size = known
        .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?
        .min(size_of::<hsa_amd_pointer_info_t>() as u32);
    require(!pointer.is_null())?;
    // The padding can be reached, but is no part of the allocation.
    let found =
        find(runtime, pointer).ok().filter(|it| (pointer as u64 & !MIRROR) - it.start < it.size);
    let (found, agents) = found.map(|it| describe(runtime, &it)).unwrap_or_default();
    info.put_prefix(hsa_amd_pointer_info_t { size, ..found }, size as usize)?;
    if size as usize > REGISTERED {
        info.cast().at(REGISTERED).put(found.kind != HSA_EXT_POINTER_TYPE_UNKNOWN)?;
    }
    if allocator.get().is_err() || !count.is_given() || !accessible.is_given() {
        return Ok(());
    }
    count.put(agents.len() as u32)?;
    let (room, list) = room_from(allocator, agents.len().max(1))?;
    room.put_all(agents)?;
    accessible.put(list)
}

/// With the agents that have access.
fn describe(
    runtime: &Runtime,
    allocation: &Allocation,
) -> (hsa_amd_pointer_info_t, Vec<hsa_agent_t>) {
    let cpu = runtime.topology.cpu().handle;
    let (kind, agent_owner, global_flags) = match &allocation.role {
        Role::Pool(pool) => (HSA_EXT_POINTER_TYPE_HSA, pool.owner.handle, pool.flags()),
        Role::Ring => (HSA_EXT_POINTER_TYPE_HSA, cpu, HSA_REGION_GLOBAL_FLAG_FINE_GRAINED),
        Role::Segment(segment) => (
            HSA_EXT_POINTER_TYPE_HSA,
            segment.object.agent.unwrap_or(cpu),
            HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED,
        ),
        Role::Locked(flags) => (HSA_EXT_POINTER_TYPE_LOCKED, cpu, *flags),
    };
    let is_locked = kind == HSA_EXT_POINTER_TYPE_LOCKED;
    let (notes, base) = (allocation.notes.lock(), allocation.start as *mut c_void);
    let info = hsa_amd_pointer_info_t {
        size: 0,
        kind,
        agent_base_address: if is_locked { locked_address(runtime, base) } else { base },
        host_base_address: base,
        size_in_bytes: allocation.size as usize,
        user_data: Data(notes.user_data).pointer(),
        agent_owner,
        global_flags,
    };
    let all = runtime.topology.agents.iter().map(|agent| agent.handle);
    (info, all.filter(|agent| *agent == agent_owner || notes.agents.contains(agent)).collect())
}

fn set_user_data(runtime: &Runtime, pointer: *const c_void, data: Data) -> Result {
    find(runtime, pointer).map(|allocation| allocation.notes.lock().user_data = data.0)
}

fn add_free_callback(
    runtime: &Runtime,
    pointer: Data,
    callback: FreeCallback,
    data: Data,
) -> Result {
    require(pointer.0 != 0)?;
    let call = callback.get()?;
    let allocation =
        find(runtime, pointer.pointer()).ok().filter(|it| matches!(it.role, Role::Pool(_)));
    let allocation = allocation.ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
    let call = Box::new(move || call(pointer.pointer(), data.pointer()));
    allocation.notes.lock().on_free.push((callback.address(), call));
    Ok(())
}

fn remove_free_callback(runtime: &Runtime, pointer: *mut c_void, callback: FreeCallback) -> Result {
    let allocation = find(runtime, pointer)?;
    let mut notes = allocation.notes.lock();
    require(notes.on_free.extract_if(.., |(address, _)| *address == callback.address()).count() > 0)
}
