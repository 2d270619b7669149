//! The HSA objects behind places and names.

use std::sync::Once;

use atmi::hsa::sys;
use atmi::raw::KernelExt;
use atmi::{Backend, Error, Runtime};

use crate::argument::{Out, Text, required};
use crate::place::{ComputePlace, MemoryPlace};
use crate::session::Session;
use crate::status::{Status, refuse, status};

/// Warns that the handles belong to this library's built-in emulator, which the program's own HSA
/// library does not know.
fn warn_if_private(runtime: &Runtime) {
    static SAID: Once = Once::new();
    if runtime.backend() == Some(Backend::Emulated) {
        SAID.call_once(|| {
            offlane_report::tell(
                "ATMI uses its built-in emulator, whose handles mean nothing to libhsa-runtime64; \
                 start the program with `offlane run --gpu`",
            );
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn atmi_interop_hsa_get_agent(
    place: ComputePlace,
    agent: Out<'_, sys::hsa_agent_t>,
) -> Status {
    status("atmi_interop_hsa_get_agent", || {
        let runtime = &Session::current()?.runtime;
        required("agent", agent)?.write(place.devices.first(runtime)?.agent().raw());
        warn_if_private(runtime);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_interop_hsa_get_memory_pool(
    place: MemoryPlace,
    pool: Out<'_, sys::hsa_amd_memory_pool_t>,
) -> Status {
    status("atmi_interop_hsa_get_memory_pool", || {
        let runtime = &Session::current()?.runtime;
        required("pool", pool)?.write(place.find(runtime)?.pool().raw());
        warn_if_private(runtime);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_interop_hsa_get_symbol_info(
    place: MemoryPlace,
    name: Text,
    address: Out<'_, u64>,
    size: Out<'_, u32>,
) -> Status {
    status("atmi_interop_hsa_get_symbol_info", || {
        let (runtime, name) =
            (&Session::current()?.runtime, required("symbol", name.get())?.to_string_lossy());
        let (address, size) = (required("var_addr", address)?, required("var_size", size)?);
        let (address, size) = (address.write(0), size.write(0));
        let variable = runtime.variable(&name, place.devices.gpu(runtime)?)?;
        let too_large = |_| Error::Invalid(format!("the size of `{name}` needs more than 32 bits"));
        (*address, *size) = (variable.address(), variable.size().try_into().map_err(too_large)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn atmi_interop_hsa_get_kernel_info(
    place: MemoryPlace,
    name: Text,
    info: sys::hsa_executable_symbol_info_t,
    value: Out<'_, u32>,
) -> Status {
    status("atmi_interop_hsa_get_kernel_info", || {
        let (runtime, value) = (&Session::current()?.runtime, required("value", value)?.write(0));
        let kernel = runtime.kernel(&required("kernel_name", name.get())?.to_string_lossy())?;
        let code = &kernel.gpu_code(None, place.devices.gpu(runtime)?)?.loaded;
        *value = match info {
            sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE => code.kernarg_size(),
            sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE => code.group_segment_size(),
            sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE => {
                code.private_segment_size()
            }
            _ => refuse!("attribute {info} is not the size of a kernarg, group or private segment"),
        };
        Ok(())
    })
}
