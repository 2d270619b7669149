//! Sharing allocations between processes.

use hsa_sys::*;

use super::boundary::{In, Out};
use crate::memory::Export;
use crate::runtime::Runtime;
use crate::status::{Result, require};

super::enter! {
    hsa_amd_ipc_memory_create: create,
    hsa_amd_ipc_memory_attach: attach,
    hsa_amd_ipc_memory_detach: detach,
}

fn create(
    runtime: &Runtime,
    pointer: *mut c_void,
    size: usize,
    handle: Out<hsa_amd_ipc_memory_t>,
) -> Result {
    require(!pointer.is_null())?;
    let pause = || runtime.services.scheduler.pause();
    handle.put_with(|| Ok(runtime.memory().export(pointer as u64, size as u64, pause)?.into()))
}

fn attach(
    runtime: &Runtime,
    handle: In<hsa_amd_ipc_memory_t>,
    size: usize,
    count: u32,
    agents: In<hsa_agent_t>,
    pointer: Out<*mut c_void>,
) -> Result {
    let export = Export::from(handle.get().ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?);
    super::memory::agents(runtime, agents.slice(count as usize)?)?;
    let pool = runtime.topology.pool_for_imports(Some(export.owner));
    pointer.put_with(|| Ok(runtime.memory().attach(&export, size as u64, pool)? as *mut c_void))
}

fn detach(runtime: &Runtime, pointer: *mut c_void) -> Result {
    runtime.memory().detach(pointer as u64)
}
