//! Queries about the allocation that holds an address, such as `hsa_amd_pointer_info`.

use hsa_sys::*;
use offlane_isa::MIRROR;

use super::boundary::{Callback, Data, Out, allocate_array};
use super::memory::locked_address;
use crate::memory::Role;
use crate::runtime::Runtime;
use crate::status::{Result, require};

super::enter! {
    hsa_amd_pointer_info: pointer_info,
}

/// The offset of `registered` in `hsa_amd_pointer_info_t`, where headers before ROCm 7 have padding.
const REGISTERED: usize = std::mem::offset_of!(hsa_amd_pointer_info_t, global_flags) + 4;

/// The description of an allocation, and the agents besides its owner that were given access.
type Description = (hsa_amd_pointer_info_t, Vec<hsa_agent_t>);

fn pointer_info(
    runtime: &Runtime,
    pointer: *const c_void,
    info: Out<hsa_amd_pointer_info_t>,
    allocator: Callback<unsafe extern "C" fn(usize) -> *mut c_void>,
    count: Out<u32>,
    accessible: Out<*mut hsa_agent_t>,
) -> Result {
    // The caller sets the first field to the size of its version of the structure.
    let known = info.cast::<u32>().input().get().filter(|&size| size as usize >= size_of::<u32>());
    let size = known
        .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?
        .min(size_of::<hsa_amd_pointer_info_t>() as u32);
    require(!pointer.is_null())?;
    let address = pointer as u64 & !MIRROR;
    let found =
        describe_allocation(runtime, address).or_else(|| describe_virtual_memory(runtime, address));
    let (found, allowed) = found.unwrap_or_default();
    info.put_prefix(hsa_amd_pointer_info_t { size, ..found }, size as usize)?;
    if size as usize > REGISTERED {
        // Only managed memory is reserved with an owner, and the driver has not heard of it.
        let is_managed =
            found.kind == HSA_EXT_POINTER_TYPE_RESERVED_ADDR && found.agent_owner.handle != 0;
        info.cast()
            .at(REGISTERED)
            .put(found.kind != HSA_EXT_POINTER_TYPE_UNKNOWN && !is_managed)?;
    }
    if allocator.get().is_err() || !count.is_given() || !accessible.is_given() {
        return Ok(());
    }
    let all = runtime.topology.agents.iter().map(|agent| agent.handle);
    let agents = Vec::from_iter(all.filter(|it| *it == found.agent_owner || allowed.contains(it)));
    count.put(agents.len() as u32)?;
    let (room, list) = allocate_array(allocator, agents.len().max(1))?;
    room.put_all(agents)?;
    accessible.put(list)
}

fn basics(
    kind: hsa_amd_pointer_type_t,
    start: u64,
    size: u64,
    agent_owner: hsa_agent_t,
    global_flags: u32,
) -> hsa_amd_pointer_info_t {
    let (base, size_in_bytes) = (start as *mut c_void, size as usize);
    hsa_amd_pointer_info_t {
        kind,
        agent_base_address: base,
        host_base_address: base,
        size_in_bytes,
        agent_owner,
        global_flags,
        ..Default::default()
    }
}

fn describe_allocation(runtime: &Runtime, address: u64) -> Option<Description> {
    // The padding is accessible, but is not part of the allocation.
    let allocation =
        runtime.memory().find_live(address).filter(|it| address - it.start < it.size)?;
    let (cpu, fine) = (runtime.topology.cpu().handle, HSA_REGION_GLOBAL_FLAG_FINE_GRAINED);
    let (kind, owner, flags) = match &allocation.role {
        Role::Pool(pool) => (HSA_EXT_POINTER_TYPE_HSA, pool.owner.handle, pool.flags()),
        Role::Attached(pool) => (HSA_EXT_POINTER_TYPE_IPC, pool.owner.handle, pool.flags()),
        Role::Ring | Role::Object(_) => (HSA_EXT_POINTER_TYPE_HSA, cpu, fine),
        Role::Segment(segment) => (
            HSA_EXT_POINTER_TYPE_HSA,
            segment.object.agent.unwrap_or(cpu),
            HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED,
        ),
        Role::Locked(flags) => (HSA_EXT_POINTER_TYPE_LOCKED, cpu, *flags),
        Role::Managed => (HSA_EXT_POINTER_TYPE_RESERVED_ADDR, cpu, 0),
        Role::Mapped { .. } => return None,
    };
    let (notes, mut info) =
        (allocation.notes.lock(), basics(kind, allocation.start, allocation.size, owner, flags));
    info.user_data = Data(notes.user_data).pointer();
    if kind == HSA_EXT_POINTER_TYPE_LOCKED {
        info.agent_base_address = locked_address(runtime, info.host_base_address);
    }
    Some((info, notes.agents.clone()))
}

fn describe_virtual_memory(runtime: &Runtime, address: u64) -> Option<Description> {
    let Ok(mapping) = runtime.virtual_memory.mapping_at(address) else {
        let range = runtime.virtual_memory.reservation_at(address)?;
        let (kind, nobody) = (HSA_EXT_POINTER_TYPE_RESERVED_ADDR, hsa_agent_t::default());
        return Some((basics(kind, range.start, range.end - range.start, nobody, 0), Vec::new()));
    };
    let (range, pool) = (mapping.range, &mapping.physical.pool);
    let info = basics(
        HSA_EXT_POINTER_TYPE_HSA_VMEM,
        range.start,
        range.end - range.start,
        pool.owner.handle,
        pool.flags(),
    );
    Some((info, mapping.access.into_keys().collect()))
}
