//! What ROCm 6.3 declares and ROCm 5.2 does not. An older runtime refuses these attributes.

use crate::*;

/// Physical memory that can be mapped at a reserved address.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct hsa_amd_vmem_alloc_handle_t {
    pub handle: u64,
}

/// What one agent may do with a mapping.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_amd_memory_access_desc_t {
    pub permissions: hsa_access_permission_t,
    pub agent_handle: hsa_agent_t,
}

/// Which kind of agent a pool is attached to.
pub type hsa_amd_memory_pool_location_t = u32;
pub const HSA_AMD_MEMORY_POOL_LOCATION_CPU: hsa_amd_memory_pool_location_t = 0;
pub const HSA_AMD_MEMORY_POOL_LOCATION_GPU: hsa_amd_memory_pool_location_t = 1;

/// Bits for `hsa_amd_memory_pool_allocate`.
pub type hsa_amd_memory_pool_flag_t = u32;
pub const HSA_AMD_MEMORY_POOL_STANDARD_FLAG: hsa_amd_memory_pool_flag_t = 0;
pub const HSA_AMD_MEMORY_POOL_PCIE_FLAG: hsa_amd_memory_pool_flag_t = 1 << 0;
pub const HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG: hsa_amd_memory_pool_flag_t = 1 << 1;
pub const HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG: hsa_amd_memory_pool_flag_t = 1 << 2;

/// The properties of an agent's memory.
pub type hsa_amd_agent_memory_properties_t = u32;
pub const HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU: hsa_amd_agent_memory_properties_t = 1 << 0;

/// What `hsa_amd_queue_get_info` can tell.
pub type hsa_queue_info_attribute_t = u32;
pub const HSA_AMD_QUEUE_INFO_AGENT: hsa_queue_info_attribute_t = 0;
pub const HSA_AMD_QUEUE_INFO_DOORBELL_ID: hsa_queue_info_attribute_t = 1;

/// The bit of one copy engine.
pub type hsa_amd_sdma_engine_id_t = u32;

/// Whether physical memory is pinned.
pub type hsa_amd_memory_type_t = u32;
pub const MEMORY_TYPE_NONE: hsa_amd_memory_type_t = 0;
pub const MEMORY_TYPE_PINNED: hsa_amd_memory_type_t = 1;

// Further values of older types.
pub const HSA_STATUS_ERROR_OUT_OF_REGISTERS: hsa_status_t = 45;
pub const HSA_STATUS_ERROR_RESOURCE_BUSY: hsa_status_t = 46;
pub const HSA_AMD_SYSTEM_INFO_MWAITX_ENABLED: hsa_system_info_t = 0x203;
pub const HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED: hsa_system_info_t = 0x204;
pub const HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED: hsa_system_info_t = 0x205;
pub const HSA_AMD_SYSTEM_INFO_XNACK_ENABLED: hsa_system_info_t = 0x206;
pub const HSA_AMD_SYSTEM_INFO_EXT_VERSION_MAJOR: hsa_system_info_t = 0x207;
pub const HSA_AMD_SYSTEM_INFO_EXT_VERSION_MINOR: hsa_system_info_t = 0x208;
pub const HSA_EXTENSION_AMD_PC_SAMPLING: hsa_extension_t = 0x203;
pub const HSA_AMD_AGENT_INFO_MEMORY_AVAIL: hsa_agent_info_t = 0xA015;
pub const HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY: hsa_agent_info_t = 0xA016;
pub const HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID: hsa_agent_info_t = 0xA107;
pub const HSA_AMD_AGENT_INFO_UCODE_VERSION: hsa_agent_info_t = 0xA108;
pub const HSA_AMD_AGENT_INFO_SDMA_UCODE_VERSION: hsa_agent_info_t = 0xA109;
pub const HSA_AMD_AGENT_INFO_NUM_SDMA_ENG: hsa_agent_info_t = 0xA10A;
pub const HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG: hsa_agent_info_t = 0xA10B;
pub const HSA_AMD_AGENT_INFO_IOMMU_SUPPORT: hsa_agent_info_t = 0xA110;
pub const HSA_AMD_AGENT_INFO_NUM_XCC: hsa_agent_info_t = 0xA111;
pub const HSA_AMD_AGENT_INFO_DRIVER_UID: hsa_agent_info_t = 0xA112;
pub const HSA_AMD_AGENT_INFO_NEAREST_CPU: hsa_agent_info_t = 0xA113;
pub const HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES: hsa_agent_info_t = 0xA114;
pub const HSA_AMD_AGENT_INFO_AQL_EXTENSIONS: hsa_agent_info_t = 0xA115;
pub const HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED: hsa_region_global_flag_t = 8;
pub const HSA_ACCESS_PERMISSION_NONE: hsa_access_permission_t = 0;
pub const HSA_AMD_MEMORY_POOL_INFO_LOCATION: hsa_amd_memory_pool_info_t = 17;
pub const HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE: hsa_amd_memory_pool_info_t = 18;
pub const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED:
    hsa_amd_memory_pool_global_flag_t = 8;
pub const HSA_AMD_SVM_ATTRIB_GPU_EXEC: hsa_amd_svm_attribute_t = 7;
pub const HSA_AMD_GPU_HW_EXCEPTION_EVENT: hsa_amd_event_type_t = 1;
pub const HSA_AMD_GPU_MEMORY_ERROR_EVENT: hsa_amd_event_type_t = 2;
pub const HSA_CODE_SYMBOL_INFO_KERNEL_WAVEFRONT_SIZE: hsa_code_symbol_info_t = 19;
