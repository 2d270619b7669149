//! Starting and stopping, the system's attributes and extensions, and its callbacks.

use std::sync::Arc;

use hsa_sys::*;

use super::boundary::{Callback, Data, Info, Out, status_of};
use crate::process::Process;
use crate::runtime::Runtime;
use crate::status::{self, Result, require};
use crate::{clock, fault};

super::enter! {
    hsa_init: || status_of(|| Process::current().start()),
    hsa_shut_down: || status_of(|| Process::current().stop()),
    hsa_status_string: status_string,
    hsa_system_get_info: get_info,
    hsa_extension_get_name: extension_name,
    hsa_system_extension_supported: extension_supported,
    hsa_system_major_extension_supported: major_extension_supported,
    hsa_agent_extension_supported: agent_extension_supported,
    hsa_agent_major_extension_supported: agent_major_extension_supported,
    hsa_system_get_extension_table: extension_table,
    hsa_system_get_major_extension_table: major_extension_table,
    hsa_amd_async_function: async_function,
    hsa_amd_register_system_event_handler: register_event_handler,
    hsa_amd_profiling_convert_tick_to_system_domain: convert_tick,
    hsa_amd_enable_logging: enable_logging,
}

/// The version of HSA, for the system and for every agent.
pub(super) const VERSION: [u16; 2] = [1, 1];

/// The minor version of an extension whose major version is 1, if we have it.
fn minor_version(extension: u16) -> Option<u16> {
    match extension {
        HSA_EXTENSION_IMAGES => Some(0),
        HSA_EXTENSION_AMD_LOADER => Some(3),
        _ => None,
    }
}

/// A bit for each extension, in 128 bytes.
pub(super) fn extension_bits(has_images: bool) -> [u8; 128] {
    let mut bits = [0; 128];
    bits[0] = u8::from(has_images) << HSA_EXTENSION_IMAGES;
    bits[usize::from(HSA_EXTENSION_AMD_LOADER / 8)] = 1 << (HSA_EXTENSION_AMD_LOADER % 8);
    bits
}

fn status_string(status: hsa_status_t, string: Out<*const c_char>) -> hsa_status_t {
    let text = fault::being_delivered(status).or(status::describe(status).map(|it| it.as_ptr()));
    status_of(|| string.put(text.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?))
}

fn get_info(runtime: &Runtime, attribute: hsa_system_info_t, value: Info) -> Result {
    match attribute {
        HSA_SYSTEM_INFO_VERSION_MAJOR => value.answer(VERSION[0]),
        HSA_SYSTEM_INFO_VERSION_MINOR => value.answer(VERSION[1]),
        HSA_SYSTEM_INFO_TIMESTAMP => value.answer(clock::now()),
        HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => value.answer(clock::FREQUENCY),
        HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT => value.answer(u64::MAX),
        HSA_SYSTEM_INFO_ENDIANNESS => value.answer(HSA_ENDIANNESS_LITTLE),
        HSA_SYSTEM_INFO_MACHINE_MODEL => value.answer(HSA_MACHINE_MODEL_LARGE),
        HSA_SYSTEM_INFO_EXTENSIONS => value.answer(extension_bits(true)),
        HSA_AMD_SYSTEM_INFO_BUILD_VERSION => {
            value.answer(concat!("offlane ", env!("CARGO_PKG_VERSION"), "\0").as_ptr())
        }
        HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED | HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED => {
            value.answer(true)
        }
        HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT | HSA_AMD_SYSTEM_INFO_XNACK_ENABLED => {
            value.answer(runtime.topology.has_xnack())
        }
        HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED | HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED => {
            value.answer(false)
        }
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR => value.answer(1_u16),
        HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR => value.answer(15_u16),
        _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    }
}

fn name_of(extension: u16) -> Result<&'static std::ffi::CStr> {
    Ok(match extension {
        HSA_EXTENSION_FINALIZER => c"HSA_EXTENSION_FINALIZER",
        HSA_EXTENSION_IMAGES => c"HSA_EXTENSION_IMAGES",
        HSA_EXTENSION_PERFORMANCE_COUNTERS => c"HSA_EXTENSION_PERFORMANCE_COUNTERS",
        HSA_EXTENSION_PROFILING_EVENTS => c"HSA_EXTENSION_PROFILING_EVENTS",
        HSA_EXTENSION_AMD_PROFILER => c"HSA_EXTENSION_AMD_PROFILER",
        HSA_EXTENSION_AMD_LOADER => c"HSA_EXTENSION_AMD_LOADER",
        HSA_EXTENSION_AMD_AQLPROFILE => c"HSA_EXTENSION_AMD_AQLPROFILE",
        HSA_EXTENSION_AMD_PC_SAMPLING => c"HSA_EXTENSION_AMD_PC_SAMPLING",
        _ => return Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
    })
}

fn extension_name(_: &Runtime, extension: u16, name: Out<*const c_char>) -> Result {
    name.put(name_of(extension)?.as_ptr())
}

fn is_supported(extension: u16, major: u16, minor: u16) -> Result<bool> {
    name_of(extension)?;
    Ok(major == 1 && minor_version(extension).is_some_and(|newest| minor <= newest))
}

fn extension_supported(
    _: &Runtime,
    extension: u16,
    major: u16,
    minor: u16,
    result: Out<bool>,
) -> Result {
    result.put(is_supported(extension, major, minor)?)
}

fn major_extension_supported(
    _: &Runtime,
    extension: u16,
    major: u16,
    minor: Out<u16>,
    result: Out<bool>,
) -> Result {
    let is_supported = is_supported(extension, major, 0)?;
    minor.put(minor_version(extension).filter(|_| is_supported).unwrap_or(0))?;
    result.put(is_supported)
}

fn agent_extension_supported(
    runtime: &Runtime,
    extension: u16,
    agent: hsa_agent_t,
    major: u16,
    minor: u16,
    result: Out<bool>,
) -> Result {
    runtime.topology.agent(agent)?;
    extension_supported(runtime, extension, major, minor, result)
}

fn agent_major_extension_supported(
    runtime: &Runtime,
    extension: u16,
    agent: hsa_agent_t,
    major: u16,
    minor: Out<u16>,
    result: Out<bool>,
) -> Result {
    runtime.topology.agent(agent)?;
    major_extension_supported(runtime, extension, major, minor, result)
}

fn extension_table(
    runtime: &Runtime,
    extension: u16,
    major: u16,
    minor: u16,
    table: Info,
) -> Result {
    let counts: &[usize] = if extension == HSA_EXTENSION_IMAGES { &[10] } else { &[3, 5, 6, 7] };
    let functions = counts.get(usize::from(minor)).ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
    major_extension_table(runtime, extension, major, functions * size_of::<usize>(), table)
}

fn major_extension_table(
    _: &Runtime,
    extension: u16,
    major: u16,
    length: usize,
    table: Info,
) -> Result {
    require(is_supported(extension, major, 0)? && length > 0)?;
    match extension {
        HSA_EXTENSION_IMAGES => table.cast().put_prefix(super::images::extension_table(), length),
        _ => table.cast().put_prefix(super::loader::TABLE, length),
    }
}

fn async_function(
    runtime: &Runtime,
    callback: Callback<unsafe extern "C" fn(*mut c_void)>,
    data: Data,
) -> Result {
    let callback = callback.get()?;
    runtime.services.events.post(move || callback(data.pointer()))
}

fn register_event_handler(
    runtime: &Runtime,
    callback: Callback<unsafe extern "C" fn(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t>,
    data: Data,
) -> Result {
    let callback = callback.get()?;
    // AMD's runtime aborts unless a handler returns success. We never abort, so the status is
    // ignored.
    runtime
        .services
        .events
        .add_system_handler(Arc::new(move |event| _ = callback(event, data.pointer())));
    Ok(())
}

/// Logs nothing. AMD's log lists the packets that its runtime creates for itself, and we create
/// none.
fn enable_logging(_: &Runtime, flags: *mut u8, _file: *mut c_void) -> Result {
    require(!flags.is_null())
}

fn convert_tick(runtime: &Runtime, agent: hsa_agent_t, tick: u64, system_tick: Out<u64>) -> Result {
    let is_gpu = runtime.topology.agent(agent)?.target.is_some();
    system_tick.put(if is_gpu { clock::from_gpu(tick) } else { tick })
}
