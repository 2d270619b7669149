/* The HSA objects behind ATMI's places and names. This needs HSA's own headers. */

#ifndef OFFLANE_ATMI_INTEROP_HSA_H
#define OFFLANE_ATMI_INTEROP_HSA_H

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "atmi_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These handles belong to the HSA runtime that ATMI uses. To make that the program's own
 * libhsa-runtime64 on a machine with no GPU, start the program with `offlane run --gpu`. */
atmi_status_t atmi_interop_hsa_get_agent(atmi_place_t proc, hsa_agent_t *agent);
atmi_status_t atmi_interop_hsa_get_memory_pool(atmi_mem_place_t memory, hsa_amd_memory_pool_t *pool);

/* A GPU's copy of a module's variable, for `atmi_memcpy`. */
atmi_status_t atmi_interop_hsa_get_symbol_info(atmi_mem_place_t place, const char *symbol,
                                               void **var_addr, unsigned int *var_size);

/* `info` asks for the size of the kernel's kernarg, group or private segment. */
atmi_status_t atmi_interop_hsa_get_kernel_info(atmi_mem_place_t place, const char *kernel_name,
                                               hsa_executable_symbol_info_t info, uint32_t *value);

#ifdef __cplusplus
}
#endif

#endif
