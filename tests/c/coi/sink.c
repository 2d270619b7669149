/* The sink of every case. Its first argument chooses how it starts or ends. */

#define _GNU_SOURCE
#include <common/COIEngine_common.h>
#include <common/COIEvent_common.h>
#include <common/COISysInfo_common.h>
#include <pthread.h>
#include <sched.h>
#include <sink/COIBuffer_sink.h>
#include <sink/COIProcess_sink.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "run.h"

static char **arguments;
static int64_t initialised, next, cells[4] = {10, 20, 30, 40};

RUN(nothing) {}
RUN(pid) { RESULT = getpid(); }
RUN(twice) { RESULT = 2 * ARGUMENT; }
RUN(echo) { memcpy(result, misc, misc_length); }
RUN(misalignment) { RESULT = ((intptr_t)misc | (intptr_t)result) % 16; }
RUN(is_initialised) { RESULT = initialised; }
RUN(cells_address) { RESULT = (intptr_t)cells; }
RUN(peek) { RESULT = *(int64_t *)ARGUMENT; }
RUN(address) { RESULT = (intptr_t)buffers[0]; }
RUN(length) { RESULT = (int64_t)lengths[count - 1]; }
RUN(first) { RESULT = *(int64_t *)buffers[0]; }
RUN(argument) { snprintf(result, result_length, "%s", arguments[ARGUMENT]); }
RUN(variable) { snprintf(result, result_length, "%s", getenv(misc) ? getenv(misc) : "unset"); }
RUN(add_ref) { RESULT = COIBufferAddRef(buffers[0]); }
RUN(release_ref) { RESULT = COIBufferReleaseRef((void *)ARGUMENT); }
RUN(signal_event) { RESULT = COIEventSignalUserEvent(*(COIEVENT *)misc); }
RUN(cpu) { RESULT = sched_getcpu(); }
RUN(count_from) { next = next == ARGUMENT ? next + 1 : -1; }
RUN(counted) { RESULT = next; }
RUN(crash) { *(volatile int *)ARGUMENT = 1; } /* crashes here */

/* Its line stays in the buffer of a stream of its own until the sink exits. */
RUN(write_late) {
    usleep((useconds_t)ARGUMENT);
    fputs("written late", fdopen(dup(1), "w"));
}

RUN(hang) {
    for (;;) pause();
}

/* Appends a digit to the buffer's first word, so that the word tells the order of the calls. */
RUN(append) { *(int64_t *)buffers[0] = 10 * *(int64_t *)buffers[0] + ARGUMENT; }

/* Runs until the host writes the buffer's second word, and copies that to the first. */
RUN(await_write) {
    volatile int64_t *words = buffers[0];
    while (words[1] == 0) usleep(100);
    words[0] = words[1];
}

RUN(greet) {
    printf("sink");
    RESULT = COIProcessProxyFlush();
}

RUN(engine_index) {
    COI_DEVICE_TYPE type;
    uint32_t index;
    RESULT = COIEngineGetIndex(&type, &index) == COI_SUCCESS ? 100 * (int)type + (int)index : -1;
}

RUN(stack_size) {
    pthread_attr_t attributes;
    size_t size = 0;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_destroy(&attributes);
    RESULT = (int64_t)size;
}

RUN(thread_index) { RESULT = COISysGetHardwareThreadIndex(); }

RUN(load) {
    COILIBRARY library;
    RESULT = COIProcessLoadSinkLibraryFromFile(misc, NULL, "libraries", 0x102, &library);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    arguments = argv;
    if (!strcmp(mode, "exit")) return 3;
    if (!strcmp(mode, "late")) {
        while (access(argv[2], F_OK) != 0) usleep(1000);
    }
    initialised = 1;
    if (COIPipelineStartExecutingRunFunctions() != COI_SUCCESS) return 1;
    if (COIProcessWaitForShutdown() != COI_SUCCESS) return 2;
    while (!strcmp(mode, "linger")) pause();
    return 7;
}
