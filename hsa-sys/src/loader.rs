//! AMD's loader extension, whose functions come from `hsa_system_get_major_extension_table`.

use crate::*;

/// The extension's functions. Each earlier version's table is a prefix of this one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_ven_amd_loader_1_03_pfn_t {
    pub hsa_ven_amd_loader_query_host_address:
        Option<unsafe extern "C" fn(*const c_void, *mut *const c_void) -> hsa_status_t>,
    pub hsa_ven_amd_loader_query_segment_descriptors: Option<
        unsafe extern "C" fn(
            *mut hsa_ven_amd_loader_segment_descriptor_t,
            *mut usize,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_query_executable:
        Option<unsafe extern "C" fn(*const c_void, *mut hsa_executable_t) -> hsa_status_t>,
    pub hsa_ven_amd_loader_executable_iterate_loaded_code_objects: Option<
        unsafe extern "C" fn(
            hsa_executable_t,
            Option<
                unsafe extern "C" fn(
                    hsa_executable_t,
                    hsa_loaded_code_object_t,
                    *mut c_void,
                ) -> hsa_status_t,
            >,
            *mut c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_loaded_code_object_get_info: Option<
        unsafe extern "C" fn(
            hsa_loaded_code_object_t,
            hsa_ven_amd_loader_loaded_code_object_info_t,
            *mut c_void,
        ) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size: Option<
        unsafe extern "C" fn(c_int, usize, usize, *mut hsa_code_object_reader_t) -> hsa_status_t,
    >,
    pub hsa_ven_amd_loader_iterate_executables: Option<
        unsafe extern "C" fn(
            Option<unsafe extern "C" fn(hsa_executable_t, *mut c_void) -> hsa_status_t>,
            *mut c_void,
        ) -> hsa_status_t,
    >,
}

/// Where one loaded segment is, and where it came from.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_ven_amd_loader_segment_descriptor_t {
    pub agent: hsa_agent_t,
    pub executable: hsa_executable_t,
    pub code_object_storage_type: hsa_ven_amd_loader_code_object_storage_type_t,
    pub code_object_storage_base: *const c_void,
    pub code_object_storage_size: usize,
    pub code_object_storage_offset: usize,
    pub segment_base: *const c_void,
    pub segment_size: usize,
}

/// Where a code object was read from.
pub type hsa_ven_amd_loader_code_object_storage_type_t = u32;
pub const HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_NONE:
    hsa_ven_amd_loader_code_object_storage_type_t = 0;
pub const HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_FILE:
    hsa_ven_amd_loader_code_object_storage_type_t = 1;
pub const HSA_VEN_AMD_LOADER_CODE_OBJECT_STORAGE_TYPE_MEMORY:
    hsa_ven_amd_loader_code_object_storage_type_t = 2;

/// Whether a code object was loaded for one agent.
pub type hsa_ven_amd_loader_loaded_code_object_kind_t = u32;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_PROGRAM:
    hsa_ven_amd_loader_loaded_code_object_kind_t = 1;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_KIND_AGENT:
    hsa_ven_amd_loader_loaded_code_object_kind_t = 2;

/// What can be asked of a loaded code object.
pub type hsa_ven_amd_loader_loaded_code_object_info_t = u32;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_EXECUTABLE:
    hsa_ven_amd_loader_loaded_code_object_info_t = 1;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_KIND:
    hsa_ven_amd_loader_loaded_code_object_info_t = 2;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT:
    hsa_ven_amd_loader_loaded_code_object_info_t = 3;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_TYPE:
    hsa_ven_amd_loader_loaded_code_object_info_t = 4;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE:
    hsa_ven_amd_loader_loaded_code_object_info_t = 5;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE:
    hsa_ven_amd_loader_loaded_code_object_info_t = 6;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_FILE:
    hsa_ven_amd_loader_loaded_code_object_info_t = 7;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA:
    hsa_ven_amd_loader_loaded_code_object_info_t = 8;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE:
    hsa_ven_amd_loader_loaded_code_object_info_t = 9;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE:
    hsa_ven_amd_loader_loaded_code_object_info_t = 10;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH:
    hsa_ven_amd_loader_loaded_code_object_info_t = 11;
pub const HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI:
    hsa_ven_amd_loader_loaded_code_object_info_t = 12;
