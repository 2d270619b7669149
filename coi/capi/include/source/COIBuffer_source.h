/* Buffers. One starts on a page, and has the same address in all of its sinks. */

#ifndef OFFLANE_COIBUFFER_SOURCE_H
#define OFFLANE_COIBUFFER_SOURCE_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The two differ in one way: a mapped OPENCL buffer can still be read, written and copied. */
typedef enum COI_BUFFER_TYPE {
    COI_BUFFER_NORMAL = 1,
    COI_BUFFER_RESERVED_1 = 2,
    COI_BUFFER_RESERVED_2 = 3,
    COI_BUFFER_RESERVED_3 = 4,
    COI_BUFFER_OPENCL = 5
} COI_BUFFER_TYPE;

#define COI_SAME_ADDRESS_SINKS 0x1
#define COI_SAME_ADDRESS_SINKS_AND_SOURCE 0x2
#define COI_SINK_MEMORY 0x100

/* Hints, which change nothing. */
#define COI_OPTIMIZE_SOURCE_READ 0x4
#define COI_OPTIMIZE_SOURCE_WRITE 0x8
#define COI_OPTIMIZE_SINK_READ 0x10
#define COI_OPTIMIZE_SINK_WRITE 0x20
#define COI_OPTIMIZE_NO_DMA 0x40
#define COI_OPTIMIZE_HUGE_PAGE_SIZE 0x80

/* It holds zeros if `initial_data` is null. */
COIRESULT COIBufferCreate(uint64_t size, COI_BUFFER_TYPE type, uint32_t flags,
                          const void *initial_data, uint32_t process_count,
                          const COIPROCESS *processes, COIBUFFER *buffer);

/* Wraps the host's memory, of which the sinks get a copy. A map or the destroy brings their changes
 * back. With COI_SINK_MEMORY it wraps an address in the one process instead, as a NORMAL buffer. */
COIRESULT COIBufferCreateFromMemory(uint64_t size, COI_BUFFER_TYPE type, uint32_t flags,
                                    void *memory, uint32_t process_count,
                                    const COIPROCESS *processes, COIBUFFER *buffer);

COIRESULT COIBufferCreateSubBuffer(COIBUFFER buffer, uint64_t length, uint64_t offset,
                                   COIBUFFER *sub_buffer);

/* Waits for its calls, operations and references. While it is mapped or has sub-buffers: COI_RETRY. */
COIRESULT COIBufferDestroy(COIBUFFER buffer);

COIRESULT COIBufferGetSinkAddress(COIBUFFER buffer, uint64_t *address);
COIRESULT COIBufferGetSinkAddressEx(COIPROCESS process, COIBUFFER buffer, uint64_t *address);

/* These change the count that the sink's COIBufferAddRef and COIBufferReleaseRef do. */
COIRESULT COIBufferAddRefcnt(COIPROCESS process, COIBUFFER buffer, uint64_t count);
COIRESULT COIBufferReleaseRefcnt(COIPROCESS process, COIBUFFER buffer, uint64_t count);

typedef enum COI_MAP_TYPE {
    COI_MAP_READ_WRITE = 1,
    COI_MAP_READ_ONLY = 2,
    COI_MAP_WRITE_ENTIRE_BUFFER = 3
} COI_MAP_TYPE;

/* Completes after the calls that conflict with it. An offset and a length of 0 mean all of it. */
COIRESULT COIBufferMap(COIBUFFER buffer, uint64_t offset, uint64_t length, COI_MAP_TYPE type,
                       uint32_t dependency_count, const COIEVENT *dependencies,
                       COIEVENT *completion, COIMAPINSTANCE *mapping, void **data);

/* Calls may be given the buffer at once, and wait for the completion. */
COIRESULT COIBufferUnmap(COIMAPINSTANCE mapping, uint32_t dependency_count,
                         const COIEVENT *dependencies, COIEVENT *completion);

/* All of these are a copy by the CPU. */
typedef enum COI_COPY_TYPE {
    COI_COPY_UNSPECIFIED = 0,
    COI_COPY_USE_DMA = 1,
    COI_COPY_USE_CPU = 2,
    COI_COPY_UNSPECIFIED_MOVE_ENTIRE = 3,
    COI_COPY_USE_DMA_MOVE_ENTIRE = 4,
    COI_COPY_USE_CPU_MOVE_ENTIRE = 5
} COI_COPY_TYPE;

/* Reads, writes and copies wait for their dependencies alone, and not for calls that use the buffer.
 * The host's memory must stay until the completion. `process` is null or one of the buffer's. */
COIRESULT COIBufferRead(COIBUFFER buffer, uint64_t offset, void *to, uint64_t length,
                        COI_COPY_TYPE type, uint32_t dependency_count,
                        const COIEVENT *dependencies, COIEVENT *completion);
COIRESULT COIBufferWrite(COIBUFFER buffer, uint64_t offset, const void *from, uint64_t length,
                         COI_COPY_TYPE type, uint32_t dependency_count,
                         const COIEVENT *dependencies, COIEVENT *completion);
COIRESULT COIBufferWriteEx(COIBUFFER buffer, COIPROCESS process, uint64_t offset, const void *from,
                           uint64_t length, COI_COPY_TYPE type, uint32_t dependency_count,
                           const COIEVENT *dependencies, COIEVENT *completion);

/* A length of 0 means that of `to`. Ranges that overlap give COI_MEMORY_OVERLAP. */
COIRESULT COIBufferCopy(COIBUFFER to, COIBUFFER from, uint64_t to_offset, uint64_t from_offset,
                        uint64_t length, COI_COPY_TYPE type, uint32_t dependency_count,
                        const COIEVENT *dependencies, COIEVENT *completion);
COIRESULT COIBufferCopyEx(COIBUFFER to, COIPROCESS process, COIBUFFER from, uint64_t to_offset,
                          uint64_t from_offset, uint64_t length, COI_COPY_TYPE type,
                          uint32_t dependency_count, const COIEVENT *dependencies,
                          COIEVENT *completion);

/* Selects the indexes lower, lower + stride, ... up to and including upper. Index i lies
 * (i - lindex) * size bytes in. The last dimension's size is also that of an element. */
typedef struct dim_desc {
    int64_t size, lindex, lower, upper, stride;
} dim_desc;

/* A section of one to three dimensions, the outermost first. */
typedef struct arr_desc {
    int64_t base, rank;
    dim_desc dim[3];
} arr_desc;

/* The sections may differ in shape, but not in bytes. For the buffer's, `offset` replaces `base`. */
COIRESULT COIBufferReadMultiD(COIBUFFER buffer, uint64_t offset, arr_desc *to, arr_desc *from,
                              COI_COPY_TYPE type, uint32_t dependency_count,
                              const COIEVENT *dependencies, COIEVENT *completion);
COIRESULT COIBufferWriteMultiD(COIBUFFER buffer, COIPROCESS process, uint64_t offset, arr_desc *to,
                               arr_desc *from, COI_COPY_TYPE type, uint32_t dependency_count,
                               const COIEVENT *dependencies, COIEVENT *completion);

typedef enum {
    COI_BUFFER_VALID = 0,
    COI_BUFFER_INVALID = 1,
    COI_BUFFER_VALID_MAY_DROP = 2,
    COI_BUFFER_RESERVED = 3
} COI_BUFFER_STATE;

typedef enum { COI_BUFFER_MOVE = 0, COI_BUFFER_NO_MOVE = 1 } COI_BUFFER_MOVE_FLAG;

#define COI_SINK_OWNERS ((COIPROCESS)-2)

/* Waits for the buffer's calls. Only wrapped host memory has two copies to choose between, and the
 * last valid one stays valid. `process` may be COI_PROCESS_SOURCE or COI_SINK_OWNERS. */
COIRESULT COIBufferSetState(COIBUFFER buffer, COIPROCESS process, COI_BUFFER_STATE state,
                            COI_BUFFER_MOVE_FLAG move, uint32_t dependency_count,
                            const COIEVENT *dependencies, COIEVENT *completion);

#ifdef __cplusplus
}
#endif

#endif
