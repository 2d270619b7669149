//! Virtual memory management, on which HIP 7 also builds its pools and its managed memory.

use std::os::fd::IntoRawFd;

use hsa_sys::*;

use super::boundary::{Descriptor, In, Out};
use crate::memory::GRANULE;
use crate::runtime::Runtime;
use crate::status::{Result, require};

type Handle = hsa_amd_vmem_alloc_handle_t;

super::enter! {
    hsa_amd_vmem_address_reserve: reserve,
    hsa_amd_vmem_address_reserve_align: reserve_aligned,
    hsa_amd_vmem_address_free: free,
    hsa_amd_vmem_handle_create: create,
    hsa_amd_vmem_handle_release: release,
    hsa_amd_vmem_retain_alloc_handle: retain,
    hsa_amd_vmem_get_alloc_properties_from_handle: properties,
    hsa_amd_vmem_map: map,
    hsa_amd_vmem_unmap: unmap,
    hsa_amd_vmem_set_access: set_access,
    hsa_amd_vmem_get_access: get_access,
    hsa_amd_vmem_export_shareable_handle: export,
    hsa_amd_vmem_import_shareable_handle: import,
}

fn reserve(
    runtime: &Runtime,
    start: Out<*mut c_void>,
    size: usize,
    hint: u64,
    flags: u64,
) -> Result {
    reserve_aligned(runtime, start, size, hint, 0, flags)
}

fn reserve_aligned(
    runtime: &Runtime,
    start: Out<*mut c_void>,
    size: usize,
    hint: u64,
    alignment: u64,
    flags: u64,
) -> Result {
    require(size > 0 && (alignment == 0 || alignment.is_power_of_two()))?;
    let (memory, size, alignment) = (runtime.memory(), size as u64, alignment.max(GRANULE));
    start.put_with(|| {
        let address = match flags & HSA_AMD_VMEM_ADDRESS_NO_REGISTER {
            0 => runtime.virtual_memory.reserve(memory, size, alignment, hint),
            _ => memory.allocate_managed(size, alignment, hint),
        };
        Ok(address? as *mut c_void)
    })
}

fn free(runtime: &Runtime, start: *mut c_void, size: usize) -> Result {
    require(!start.is_null() && size > 0)?;
    let start = start as u64;
    runtime
        .memory()
        .free_managed(start)
        .or_else(|_| runtime.virtual_memory.free(start, size as u64))
}

fn create(
    runtime: &Runtime,
    pool: hsa_amd_memory_pool_t,
    size: usize,
    kind: hsa_amd_memory_type_t,
    _flags: u64,
    handle: Out<Handle>,
) -> Result {
    require(kind <= MEMORY_TYPE_PINNED)?;
    let pool = runtime.topology.pool(pool)?;
    handle
        .put_with(|| Ok(Handle { handle: runtime.virtual_memory.create(pool, size as u64, kind)? }))
}

fn release(runtime: &Runtime, Handle { handle }: Handle) -> Result {
    runtime.virtual_memory.release(handle)
}

fn retain(runtime: &Runtime, handle: Out<Handle>, address: *mut c_void) -> Result {
    handle.put_with(|| Ok(Handle { handle: runtime.virtual_memory.retain(address as u64)? }))
}

fn properties(
    runtime: &Runtime,
    Handle { handle }: Handle,
    pool: Out<hsa_amd_memory_pool_t>,
    kind: Out<hsa_amd_memory_type_t>,
) -> Result {
    let physical = runtime.virtual_memory.physical(handle)?;
    pool.put(hsa_amd_memory_pool_t { handle: physical.pool.handle })?;
    kind.put(physical.kind)
}

fn map(
    runtime: &Runtime,
    start: *mut c_void,
    size: usize,
    offset: usize,
    Handle { handle }: Handle,
    _flags: u64,
) -> Result {
    runtime.virtual_memory.map(start as u64, size as u64, offset as u64, handle)
}

fn unmap(runtime: &Runtime, start: *mut c_void, size: usize) -> Result {
    runtime.virtual_memory.unmap(runtime.memory(), start as u64, size as u64)
}

fn set_access(
    runtime: &Runtime,
    start: *mut c_void,
    size: usize,
    changes: In<hsa_amd_memory_access_desc_t>,
    count: usize,
) -> Result {
    require(count > 0)?;
    let changes = changes.slice(count)?;
    for change in changes {
        runtime.topology.agent(change.agent_handle)?;
        require(change.permissions <= HSA_ACCESS_PERMISSION_RW)?;
    }
    runtime.virtual_memory.set_access(runtime.memory(), start as u64, size as u64, changes)
}

fn get_access(
    runtime: &Runtime,
    address: *mut c_void,
    permission: Out<hsa_access_permission_t>,
    agent: hsa_agent_t,
) -> Result {
    runtime.topology.agent(agent)?;
    let mapping = runtime.virtual_memory.mapping_at(address as u64)?;
    permission.put(mapping.access.get(&agent).copied().unwrap_or(HSA_ACCESS_PERMISSION_NONE))
}

fn export(
    runtime: &Runtime,
    descriptor: Out<c_int>,
    Handle { handle }: Handle,
    _flags: u64,
) -> Result {
    descriptor.put_with(|| Ok(runtime.virtual_memory.physical(handle)?.export()?.into_raw_fd()))
}

fn import(runtime: &Runtime, descriptor: Descriptor, handle: Out<Handle>) -> Result {
    let pool = runtime.topology.pool_for_imports(None);
    let import = || descriptor.with_file(|file| runtime.virtual_memory.import(file, pool))?;
    handle.put_with(|| Ok(Handle { handle: import()? }))
}
