//! `libhsa-runtime64.so.1`: the runtime's table, under every name that ROCm 5.2 to 7.2 exports.
//!
//! A program that binds all its symbols at once must find even those that it never calls.

#![allow(unsafe_code)]

mod architecture;
mod checking;
mod driver;

use std::sync::Once;

use hsa_sys::*;

#[unsafe(no_mangle)]
extern "C" fn hsa_init() -> hsa_status_t {
    static LOOKED: Once = Once::new();
    LOOKED.call_once(|| _ = std::panic::catch_unwind(architecture::choose));
    // SAFETY: it has no conditions.
    unsafe { (offlane_gpu_runtime::api().hsa_init)() }
}

macro_rules! forward {
    (hsa_init $($rest:tt)*) => {};
    ($function:ident [] $($signature:tt)*) => {};
    ($function:ident [$name:ident $($others:ident)*]
     ($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) $(-> $result)? {
            // SAFETY: the table's function has this one's contract.
            unsafe { (offlane_gpu_runtime::api().$function)($($parameter),*) }
        }
        forward!($function [$($others)*] ($($parameter: $type),*) $(-> $result)?);
    };
}

macro_rules! export {
    ($(fn $name:ident $parameters:tt $(-> $result:ty)? $(, also [$($alias:ident,)*])?;)*) => {
        $(forward!($name [$name $($($alias)*)?] $parameters $(-> $result)?);)*
    };
}

functions!(export);

/// What the table has no place for. On x86-64, a function need not know of its arguments.
macro_rules! refuse {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> hsa_status_t {
            offlane_gpu_runtime::tell_unsupported(stringify!($name));
            HSA_STATUS_ERROR
        }
    )*};
}

refuse! {
    hsa_amd_ais_file_read hsa_amd_ais_file_write hsa_amd_portable_export_dmabuf_v2
    hsa_ext_image_create_v2 hsa_ext_image_data_get_info_v2 hsa_ext_image_destroy_v2
    hsa_ext_image_mipmap_array_get_level
    hsa_amd_spm_acquire hsa_amd_spm_release hsa_amd_spm_set_dest_buffer
    hsa_ext_program_add_module hsa_ext_program_create hsa_ext_program_destroy
    hsa_ext_program_finalize hsa_ext_program_get_info hsa_ext_program_iterate_modules
    hsa_ven_amd_pcs_create hsa_ven_amd_pcs_create_from_id hsa_ven_amd_pcs_destroy
    hsa_ven_amd_pcs_flush hsa_ven_amd_pcs_iterate_configuration hsa_ven_amd_pcs_start
    hsa_ven_amd_pcs_stop
}

/// The `r_debug` in which a debugger looks for loaded code. Its version of zero says there is none.
#[unsafe(no_mangle)]
static _amdgpu_r_debug: [u64; 5] = [0; 5];
