/* Run functions. The host finds them by name, so link the sink with -rdynamic. */

#ifndef OFFLANE_COIPIPELINE_SINK_H
#define OFFLANE_COIPIPELINE_SINK_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __cplusplus
#define COINATIVELIBEXPORT extern "C" __attribute__((visibility("default")))
#else
#define COINATIVELIBEXPORT __attribute__((visibility("default")))
#endif

/* `result` starts as zeros. It and `misc` are aligned to 16 bytes, or are null if their lengths are
 * zero. */
typedef void (*RunFunctionPtr_t)(uint32_t buffer_count, void **buffers, uint64_t *lengths,
                                 void *misc, uint16_t misc_length,
                                 void *result, uint16_t result_length);

/* Calls queue until this. It gives COI_NOT_INITIALIZED if no host started the program. */
COIRESULT COIPipelineStartExecutingRunFunctions(void);

#ifdef __cplusplus
}
#endif

#endif
