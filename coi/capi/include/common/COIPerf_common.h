/* A clock that the host and its sinks share. */

#ifndef OFFLANE_COIPERF_COMMON_H
#define OFFLANE_COIPERF_COMMON_H

#include "../common/COITypes_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Nanoseconds on the monotonic clock. */
uint64_t COIPerfGetCycleCounter(void);

/* Counts in a second. */
uint64_t COIPerfGetCycleFrequency(void);

#ifdef __cplusplus
}
#endif

#endif
