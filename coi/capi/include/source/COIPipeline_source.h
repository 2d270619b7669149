/* Pipelines: queues of calls that one thread of a sink runs in order. Any thread may use one. */

#ifndef OFFLANE_COIPIPELINE_SOURCE_H
#define OFFLANE_COIPIPELINE_SOURCE_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COI_PIPELINE_MAX_PIPELINES 512
#define COI_PIPELINE_MAX_IN_BUFFERS 16384
#define COI_PIPELINE_MAX_IN_MISC_DATA_LEN 32768

/* Calls that share a buffer take turns unless both only read it, in whichever pipeline or process.
 * The last three also do a COIBufferAddRef for the sink. */
typedef enum COI_ACCESS_FLAGS {
    COI_SINK_READ = 1,
    COI_SINK_WRITE = 2,
    COI_SINK_WRITE_ENTIRE = 3,
    COI_SINK_READ_ADDREF = 4,
    COI_SINK_WRITE_ADDREF = 5,
    COI_SINK_WRITE_ENTIRE_ADDREF = 6
} COI_ACCESS_FLAGS;

/* `mask` may be null. `stack_size` is 0 for 8 MiB, or else whole pages and at least 16 KiB. */
COIRESULT COIPipelineCreate(COIPROCESS process, COI_CPU_MASK mask, uint32_t stack_size,
                            COIPIPELINE *pipeline);

/* Waits for the queued calls. */
COIRESULT COIPipelineDestroy(COIPIPELINE pipeline);

/* `misc` is copied at once. `result` must stay until the completion has been waited for.
 * A count without its pointer, or the reverse, gives COI_ARGUMENT_MISMATCH; a mapped buffer,
 * COI_RETRY; and a buffer that was not made for the process, COI_MISSING_DEPENDENCY. */
COIRESULT COIPipelineRunFunction(COIPIPELINE pipeline, COIFUNCTION function, uint32_t buffer_count,
                                 const COIBUFFER *buffers, const COI_ACCESS_FLAGS *access,
                                 uint32_t dependency_count, const COIEVENT *dependencies,
                                 const void *misc, uint16_t misc_length,
                                 void *result, uint16_t result_length, COIEVENT *completion);

COIRESULT COIPipelineGetEngine(COIPIPELINE pipeline, COIENGINE *engine);

/* Adds one hardware thread of one core to `mask`. Both count from zero. */
COIRESULT COIPipelineSetCPUMask(COIPROCESS process, uint32_t core, uint8_t thread,
                                COI_CPU_MASK *mask);
COIRESULT COIPipelineClearCPUMask(COI_CPU_MASK *mask);

#ifdef __cplusplus
}
#endif

#endif
