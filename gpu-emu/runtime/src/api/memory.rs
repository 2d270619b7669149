//! Operations on existing memory, such as freeing it, locking it and attaching user data to it.

use std::sync::Arc;

use hsa_sys::*;
use offlane_isa::MIRROR;

use super::boundary::{Callback, Data, In, Out};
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
    hsa_amd_pointer_info_set_userdata: set_user_data,
    hsa_amd_register_deallocation_callback: add_free_callback,
    hsa_amd_deregister_deallocation_callback: remove_free_callback,
}

type FreeCallback = Callback<unsafe extern "C" fn(*mut c_void, *mut c_void)>;

/// Returns `handles`, or fails if one of them is not an agent.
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
    if pointer.is_null() {
        return Ok(());
    }
    runtime.services.checks.iter().for_each(|checks| checks.freeing(pointer as u64));
    runtime.memory().free(pointer as u64)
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

/// Records the agents, and opens a GPU's allocation to the host if the CPU is among them.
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
    if allowed.contains(&runtime.topology.cpu().handle) && !allocation.is_on_host() {
        runtime.memory().open_to_host(&allocation);
    }
    allocation.notes.lock().agents = allowed.to_vec();
    Ok(())
}

/// Registering is only a hint, as in AMD's runtime. A discrete GPU can access host memory only
/// after `hsa_amd_memory_lock`.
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

/// The address at which GPUs access locked host memory. GPUs with the full profile use the host's
/// address.
pub(super) fn locked_address(runtime: &Runtime, on_host: *mut c_void) -> *mut c_void {
    match runtime.topology.agents.iter().all(|agent| agent.profile == HSA_PROFILE_FULL) {
        true => on_host,
        false => on_host.map_addr(|it| it | MIRROR as usize),
    }
}

fn unlock(runtime: &Runtime, pointer: *mut c_void) -> Result {
    if pointer.is_null() { Ok(()) } else { runtime.memory().unlock(pointer as u64) }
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
