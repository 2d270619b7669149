/* Sinks, their libraries and functions, and notifications about their work. */

#ifndef OFFLANE_COIPROCESS_SOURCE_H
#define OFFLANE_COIPROCESS_SOURCE_H

#include "../common/COIResult_common.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COI_PROCESS_SOURCE ((COIPROCESS)-1)
#define COI_FAT_BINARY ((uint64_t)-1)
#define COI_MAX_FILE_NAME_LENGTH 256
#define COI_MAX_FUNCTION_NAME_LENGTH 256

/* `argv` leaves out the program's name. `environment` is null, or NAME=VALUE strings up to a null.
 * `buffer_space` bytes are faulted in for later buffers. `search_path` has the folders of the sink's
 * libraries, with colons between; null means SINK_LD_LIBRARY_PATH. The sink always writes to the
 * host's stdout and stderr, so `proxy` is ignored, as are `reserved` and every origin. */
COIRESULT COIProcessCreateFromFile(COIENGINE engine, const char *path, int argc, const char **argv,
                                   uint8_t inherit_environment, const char **environment,
                                   uint8_t proxy, const char *reserved, uint64_t buffer_space,
                                   const char *search_path, COIPROCESS *process);
COIRESULT COIProcessCreateFromMemory(COIENGINE engine, const char *name, const void *image,
                                     uint64_t length, int argc, const char **argv,
                                     uint8_t inherit_environment, const char **environment,
                                     uint8_t proxy, const char *reserved, uint64_t buffer_space,
                                     const char *search_path, const char *origin,
                                     uint64_t origin_offset, COIPROCESS *process);

/* Asks the sink to finish, unless the timeout is 0, and waits; -1 is for ever. After the timeout it
 * kills the sink if `force` is set, and otherwise gives COI_TIME_OUT_REACHED. The outputs may be null.
 * They are main's value and 0, or -1 and a signal. The sink's pipelines are destroyed with it. */
COIRESULT COIProcessDestroy(COIPROCESS process, int32_t timeout_ms, uint8_t force,
                            int8_t *exit_value, uint32_t *signal_number);

/* A name that is not found gets a null handle, and makes the result COI_DOES_NOT_EXIST. */
COIRESULT COIProcessGetFunctionHandles(COIPROCESS process, uint32_t count, const char **names,
                                       COIFUNCTION *functions);

/* The flags of dlopen. */
#define COI_LOADLIBRARY_LOCAL 0
#define COI_LOADLIBRARY_LAZY 0x1
#define COI_LOADLIBRARY_NOW 0x2
#define COI_LOADLIBRARY_NOLOAD 0x4
#define COI_LOADLIBRARY_DEEPBIND 0x8
#define COI_LOADLIBRARY_GLOBAL 0x100
#define COI_LOADLIBRARY_NODELETE 0x1000
#define COI_LOADLIBRARY_V1_FLAGS (COI_LOADLIBRARY_GLOBAL | COI_LOADLIBRARY_NOW)

/* A null `name` means the soname. If a library of that name is loaded, the result is
 * COI_ALREADY_EXISTS with its handle. Define COI_LIBRARY_VERSION as 2 for the forms with flags. */
#if defined COI_LIBRARY_VERSION && COI_LIBRARY_VERSION >= 2
COIRESULT COIProcessLoadLibraryFromFile(COIPROCESS process, const char *file, const char *name,
                                        const char *search_path, uint32_t flags,
                                        COILIBRARY *library);
COIRESULT COIProcessLoadLibraryFromMemory(COIPROCESS process, const void *image, uint64_t length,
                                          const char *name, const char *search_path,
                                          const char *origin, uint64_t origin_offset,
                                          uint32_t flags, COILIBRARY *library);
#else
COIRESULT COIProcessLoadLibraryFromFile(COIPROCESS process, const char *file, const char *name,
                                        const char *search_path, COILIBRARY *library);
COIRESULT COIProcessLoadLibraryFromMemory(COIPROCESS process, const void *image, uint64_t length,
                                          const char *name, const char *search_path,
                                          const char *origin, uint64_t origin_offset,
                                          COILIBRARY *library);
__asm__(".symver COIProcessLoadLibraryFromFile, COIProcessLoadLibraryFromFile@COI_1.0");
__asm__(".symver COIProcessLoadLibraryFromMemory, COIProcessLoadLibraryFromMemory@COI_1.0");
#endif

/* Waits for the calls into the library. Its function handles are stale afterwards. */
COIRESULT COIProcessUnloadLibrary(COIPROCESS process, COILIBRARY library);

/* Copies images that later sinks and libraries may link, by soname, ahead of any file. */
COIRESULT COIProcessRegisterLibraries(uint32_t count, const void **images, const uint64_t *lengths,
                                      const char **origins, const uint64_t *origin_offsets);

typedef enum COI_NOTIFICATIONS {
    RUN_FUNCTION_READY = 0,
    RUN_FUNCTION_START = 1,
    RUN_FUNCTION_COMPLETE = 2,
    BUFFER_OPERATION_READY = 3,
    BUFFER_OPERATION_COMPLETE = 4,
    USER_EVENT_SIGNALED = 5 /* by the sink */
} COI_NOTIFICATIONS;

typedef void (*COI_NOTIFICATION_CALLBACK)(COI_NOTIFICATIONS kind, COIPROCESS process,
                                          COIEVENT event, const void *data);

/* Each stage is told before the work goes on, which slows it. A callback should not block. */
COIRESULT COIRegisterNotificationCallback(COIPROCESS process, COI_NOTIFICATION_CALLBACK callback,
                                          const void *data);
COIRESULT COIUnregisterNotificationCallback(COIPROCESS process, COI_NOTIFICATION_CALLBACK callback);

/* Replaces the callbacks' own data, for the work and user events that this thread makes from now on. */
void COINotificationCallbackSetContext(const void *data);

#define COI_CACHE_MODE_MASK 0x7
#define COI_CACHE_MODE_NOCHANGE 0x1
#define COI_CACHE_MODE_ONDEMAND_SYNC 0x2
#define COI_CACHE_MODE_ONDEMAND_ASYNC 0x4
#define COI_CACHE_ACTION_MASK 0x70000
#define COI_CACHE_ACTION_NONE 0x10000
#define COI_CACHE_ACTION_GROW_NOW 0x20000
#define COI_CACHE_ACTION_FREE_UNUSED 0x40000

/* Buffers come from one pool. GROW_NOW faults in that many bytes of it and keeps them, and
 * FREE_UNUSED gives its idle parts back. Each set of flags has at most one mode and one action. */
COIRESULT COIProcessSetCacheSize(COIPROCESS process, uint64_t huge_bytes, uint32_t huge_flags,
                                 uint64_t small_bytes, uint32_t small_flags,
                                 uint32_t dependency_count, const COIEVENT *dependencies,
                                 COIEVENT *completion);

typedef enum COI_DMA_MODE {
    COI_DMA_MODE_SINGLE = 0,
    COI_DMA_MODE_READ_WRITE = 1,
    COI_DMA_MODE_ROUND_ROBIN = 2,
    COI_DMA_RESERVED = 3
} COI_DMA_MODE;

/* For sinks created later, that many threads share a copy of 4 MiB or more: one with SINGLE, and two
 * to four with the other modes. Until this is called, the number is COI_DMA_CHANNEL_COUNT, or else
 * OFFLOAD_DMA_CHANNEL_COUNT, or else two. */
COIRESULT COIProcessConfigureDMA(uint64_t channels, COI_DMA_MODE mode);

#ifdef __cplusplus
}
#endif

#endif
