//! Memory pools, and regions, which are the older name for the same objects.

use hsa_sys::*;

use super::boundary::{Data, Info, Out, Visitor, visit};
use crate::memory::GRANULE;
use crate::runtime::Runtime;
use crate::status::{Result, require};
use crate::topology::{Pool, PoolKind};

super::enter! {
    hsa_agent_iterate_regions: iterate_regions,
    hsa_region_get_info: region_info,
    hsa_memory_allocate: allocate_in_region,
    hsa_amd_agent_iterate_memory_pools: iterate_pools,
    hsa_amd_memory_pool_get_info: pool_info,
    hsa_amd_agent_memory_pool_get_info: link_info,
    hsa_amd_memory_pool_allocate: allocate_in_pool,
    hsa_amd_memory_pool_can_migrate: can_migrate,
}

fn iterate_regions(
    runtime: &Runtime,
    agent: hsa_agent_t,
    visitor: Visitor<hsa_region_t>,
    data: Data,
) -> Result {
    let regions = runtime.topology.regions_of(runtime.topology.agent(agent)?);
    visit(visitor, data, regions.map(|pool| hsa_region_t { handle: pool.handle }))
}

fn iterate_pools(
    runtime: &Runtime,
    agent: hsa_agent_t,
    visitor: Visitor<hsa_amd_memory_pool_t>,
    data: Data,
) -> Result {
    let pools = runtime.topology.pools_of(runtime.topology.agent(agent)?);
    visit(visitor, data, pools.map(|pool| hsa_amd_memory_pool_t { handle: pool.handle }))
}

/// The attributes that regions and pools share, under the same numbers.
fn common_info(pool: &Pool, attribute: hsa_region_info_t, value: &Info) -> Result {
    let is_global = pool.kind != PoolKind::Group;
    match attribute {
        HSA_REGION_INFO_SEGMENT if is_global => value.answer(HSA_REGION_SEGMENT_GLOBAL),
        HSA_REGION_INFO_SEGMENT => value.answer(HSA_REGION_SEGMENT_GROUP),
        HSA_REGION_INFO_GLOBAL_FLAGS => value.answer(pool.flags()),
        HSA_REGION_INFO_SIZE => value.answer(pool.size()),
        HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED => value.answer(is_global),
        HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE | HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT => {
            value.answer(if is_global { GRANULE } else { 0 })
        }
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn largest_allocation(pool: &Pool) -> u64 {
    if pool.kind == PoolKind::Group { 0 } else { pool.size() }
}

fn region_info(
    runtime: &Runtime,
    region: hsa_region_t,
    attribute: hsa_region_info_t,
    value: Info,
) -> Result {
    let pool = runtime.topology.region(region)?;
    match attribute {
        HSA_REGION_INFO_ALLOC_MAX_SIZE => value.answer(largest_allocation(pool)),
        HSA_AMD_REGION_INFO_HOST_ACCESSIBLE => {
            value.answer(pool.owner.is_cpu() || pool.kind == PoolKind::Fine)
        }
        HSA_AMD_REGION_INFO_BASE => value.answer(0_usize),
        HSA_REGION_INFO_ALLOC_MAX_PRIVATE_WORKGROUP_SIZE
        | HSA_AMD_REGION_INFO_BUS_WIDTH
        | HSA_AMD_REGION_INFO_MAX_CLOCK_FREQUENCY => value.answer(0_u32),
        _ => common_info(pool, attribute, &value),
    }
}

fn pool_info(
    runtime: &Runtime,
    pool: hsa_amd_memory_pool_t,
    attribute: hsa_amd_memory_pool_info_t,
    value: Info,
) -> Result {
    let pool = runtime.topology.pool(pool)?;
    match attribute {
        HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE => value.answer(largest_allocation(pool)),
        HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL => {
            value.answer(pool.owner.is_cpu() || pool.kind == PoolKind::Fine)
        }
        HSA_AMD_MEMORY_POOL_INFO_LOCATION if pool.owner.is_cpu() => {
            value.answer(HSA_AMD_MEMORY_POOL_LOCATION_CPU)
        }
        HSA_AMD_MEMORY_POOL_INFO_LOCATION => value.answer(HSA_AMD_MEMORY_POOL_LOCATION_GPU),
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE => {
            common_info(pool, HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE, &value)
        }
        _ => common_info(pool, attribute, &value),
    }
}

/// An agent is one hop of PCIe from any pool but its own.
fn link_info(
    runtime: &Runtime,
    agent: hsa_agent_t,
    pool: hsa_amd_memory_pool_t,
    attribute: hsa_amd_agent_memory_pool_info_t,
    value: Info,
) -> Result {
    let (agent, pool) = (runtime.topology.agent(agent)?, runtime.topology.pool(pool)?);
    // Where the host may write a GPU's memory, HIP does so directly, and the checker would not see it.
    let access = match agent.is_cpu() && pool.is_hidden() && runtime.memory().is_checked() {
        true => HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED,
        false => pool.access(agent),
    };
    let is_linked =
        agent.node != pool.owner.node && access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
    match attribute {
        HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS => value.answer(access),
        HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS => value.answer(u32::from(is_linked)),
        HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO if !is_linked => Ok(()),
        HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO => value.answer(hsa_amd_memory_pool_link_info_t {
            atomic_support_32bit: true,
            atomic_support_64bit: true,
            coherent_support: true,
            link_type: HSA_AMD_LINK_INFO_TYPE_PCIE,
            numa_distance: 20,
            ..Default::default()
        }),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn allocate(
    runtime: &Runtime,
    pool: &std::sync::Arc<Pool>,
    size: usize,
    pointer: &Out<*mut c_void>,
) -> Result {
    pointer.put_with(|| {
        let start = runtime.memory().allocate(pool, size as u64)?;
        runtime.services.checks.iter().for_each(|checks| checks.allocated(start));
        Ok(start as *mut c_void)
    })
}

fn allocate_in_region(
    runtime: &Runtime,
    region: hsa_region_t,
    size: usize,
    pointer: Out<*mut c_void>,
) -> Result {
    allocate(runtime, runtime.topology.region(region)?, size, &pointer)
}

fn allocate_in_pool(
    runtime: &Runtime,
    pool: hsa_amd_memory_pool_t,
    size: usize,
    flags: u32,
    pointer: Out<*mut c_void>,
) -> Result {
    // These flags choose among kinds of physical memory, and we have only one kind.
    let known = HSA_AMD_MEMORY_POOL_PCIE_FLAG
        | HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG
        | HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG
        | HSA_AMD_MEMORY_POOL_UNCACHED_FLAG;
    require(flags & !known == 0)?;
    allocate(runtime, runtime.topology.pool(pool)?, size, &pointer)
}

fn can_migrate(
    runtime: &Runtime,
    from: hsa_amd_memory_pool_t,
    to: hsa_amd_memory_pool_t,
    result: Out<bool>,
) -> Result {
    runtime.topology.pool(from).and(runtime.topology.pool(to))?;
    result.put(false)
}
