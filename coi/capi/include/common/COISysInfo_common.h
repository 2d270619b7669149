/* The CPUs that this process may use. Each index is the calling thread's, and is below its count. */

#ifndef OFFLANE_COISYSINFO_COMMON_H
#define OFFLANE_COISYSINFO_COMMON_H

#include <assert.h>
#include <string.h>
#include "../common/COITypes_common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define INITIAL_APIC_ID_BITS 0xFF000000

uint32_t COISysGetAPICID(void);
uint32_t COISysGetHardwareThreadCount(void);
uint32_t COISysGetHardwareThreadIndex(void);
uint32_t COISysGetCoreCount(void);
uint32_t COISysGetCoreIndex(void);
uint32_t COISysGetL2CacheCount(void);
uint32_t COISysGetL2CacheIndex(void);

#ifdef __cplusplus
}
#endif

#endif
