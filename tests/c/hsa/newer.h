/* What ROCm 7.2 declares and Debian's headers do not. Debian's library lacks these functions, so
   they are weak, and are bound when the program runs. */

#pragma once

#include "case.h"

#define NEWER __attribute__((weak))

enum { SCRATCH_LIMIT_MAX = 0xA116, SCRATCH_LIMIT_CURRENT, CLOCK_COUNTERS, MEMORY_AVAILABLE = 0xA015 };
enum { UNCACHED_FLAG = 8, NO_REGISTER = 1 };
enum { RESERVED_POINTER = 5, MAPPED_POINTER };

typedef struct {
    uint64_t handle;
} physical_t;

typedef struct {
    hsa_access_permission_t permissions;
    hsa_agent_t agent;
} access_t;

NEWER uint32_t hsa_amd_signal_wait_all(uint32_t, hsa_signal_t *, hsa_signal_condition_t *,
                                       hsa_signal_value_t *, uint64_t, hsa_wait_state_t,
                                       hsa_signal_value_t *);
NEWER hsa_status_t hsa_amd_memory_get_preferred_copy_engine(hsa_agent_t, hsa_agent_t, uint32_t *);
NEWER hsa_status_t hsa_amd_agent_set_async_scratch_limit(hsa_agent_t, size_t);
NEWER hsa_status_t hsa_amd_vmem_address_reserve_align(void **, size_t, uint64_t, uint64_t, uint64_t);
NEWER hsa_status_t hsa_amd_vmem_address_free(void *, size_t);
NEWER hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t, size_t, uint32_t, uint64_t, physical_t *);
NEWER hsa_status_t hsa_amd_vmem_handle_release(physical_t);
NEWER hsa_status_t hsa_amd_vmem_retain_alloc_handle(physical_t *, void *);
NEWER hsa_status_t hsa_amd_vmem_map(void *, size_t, size_t, physical_t, uint64_t);
NEWER hsa_status_t hsa_amd_vmem_unmap(void *, size_t);
NEWER hsa_status_t hsa_amd_vmem_set_access(void *, size_t, const access_t *, size_t);
NEWER hsa_status_t hsa_amd_vmem_get_access(void *, hsa_access_permission_t *, hsa_agent_t);
NEWER hsa_status_t hsa_amd_vmem_export_shareable_handle(int *, physical_t, uint64_t);
NEWER hsa_status_t hsa_amd_vmem_import_shareable_handle(int, physical_t *);
