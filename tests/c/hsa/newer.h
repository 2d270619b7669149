/* What ROCm 7.2 declares and Debian's headers do not. Debian's library lacks these functions, so
   they are weak, and are bound when the program runs. */

#pragma once

#include "case.h"

#define NEWER __attribute__((weak))

enum { SCRATCH_LIMIT_MAX = 0xA116, SCRATCH_LIMIT_CURRENT, CLOCK_COUNTERS };
enum { UNCACHED_FLAG = 8 };

NEWER uint32_t hsa_amd_signal_wait_all(uint32_t, hsa_signal_t *, hsa_signal_condition_t *,
                                       hsa_signal_value_t *, uint64_t, hsa_wait_state_t,
                                       hsa_signal_value_t *);
NEWER hsa_status_t hsa_amd_memory_get_preferred_copy_engine(hsa_agent_t, hsa_agent_t, uint32_t *);
NEWER hsa_status_t hsa_amd_agent_set_async_scratch_limit(hsa_agent_t, size_t);
