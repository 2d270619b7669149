//! What ROCm 7.2 declares and ROCm 6.3 does not. An older runtime refuses these attributes.

use crate::*;

/// An agent's clock and the host's, read together.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_amd_clock_counters_t {
    pub gpu_clock_counter: u64,
    pub cpu_clock_counter: u64,
    pub system_clock_counter: u64,
    pub system_clock_frequency: u64,
}

/// What a sampler does, with an addressing mode for each axis.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_ext_sampler_descriptor_v2_t {
    pub coordinate_mode: hsa_ext_sampler_coordinate_mode_t,
    pub filter_mode: hsa_ext_sampler_filter_mode_t,
    pub address_modes: [hsa_ext_sampler_addressing_mode_t; 3],
}

/// Bits for `hsa_amd_vmem_address_reserve`.
pub type hsa_amd_vmem_address_reserve_flag_t = u64;
pub const HSA_AMD_VMEM_ADDRESS_NO_REGISTER: hsa_amd_vmem_address_reserve_flag_t = 1 << 0;

// Further values of older types.
pub const HSA_STATUS_ERROR_NOT_SUPPORTED: hsa_status_t = 47;
pub const HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX: hsa_agent_info_t = 0xA116;
pub const HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT: hsa_agent_info_t = 0xA117;
pub const HSA_AMD_AGENT_INFO_CLOCK_COUNTERS: hsa_agent_info_t = 0xA118;
pub const HSA_AMD_MEMORY_POOL_UNCACHED_FLAG: hsa_amd_memory_pool_flag_t = 1 << 3;
pub const HSA_EXT_POINTER_TYPE_RESERVED_ADDR: hsa_amd_pointer_type_t = 5;
pub const HSA_EXT_POINTER_TYPE_HSA_VMEM: hsa_amd_pointer_type_t = 6;
pub const HSA_AMD_SYSTEM_SHUTDOWN_EVENT: hsa_amd_event_type_t = 3;
