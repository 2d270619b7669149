/* What the host's cases share. Each runs in a process of its own, in the folder of the sink. */

#pragma once

#define _GNU_SOURCE
#include <common/COIEvent_common.h>
#include <common/COIMacros_common.h>
#include <pthread.h>
#include <signal.h>
#include <source/COIBuffer_source.h>
#include <source/COIEngine_source.h>
#include <source/COIEvent_source.h>
#include <source/COIPipeline_source.h>
#include <source/COIProcess_source.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CASE(name) void case_##name(void)

#define EQUAL(found, expected) equal((int64_t)(found), (int64_t)(expected), #found, __FILE__, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, COI_SUCCESS)

/* Milliseconds that are long enough for something that should not happen to show itself. */
#define MOMENT 50

typedef struct {
    COIPROCESS process;
    COIPIPELINE pipeline;
} Sink;

void equal(int64_t found, int64_t expected, const char *text, const char *file, int line);

COIENGINE engine(uint32_t index);
COIRESULT create(const char *path, const char *search_path, COIPROCESS *process);
Sink attach(COIPROCESS process);
Sink start(void);
COIFUNCTION find(Sink sink, const char *name);
void *read_file(const char *path, uint64_t *length);

/* Calls a function of one word, with a buffer unless that is null, and waits for its result. */
int64_t call(Sink sink, const char *name, COIBUFFER buffer, int64_t argument);

/* Queues such a call, after an event unless that is null. */
COIEVENT queue(Sink sink, const char *name, COIBUFFER buffer, COI_ACCESS_FLAGS access,
               int64_t argument, const COIEVENT *after);

/* Calls `nothing`, with a buffer unless that is null. */
COIRESULT try_call(Sink sink, COIBUFFER buffer);

COIEVENT user_event(void);
COIRESULT await(COIEVENT event, int32_t timeout);

/* A buffer of four words, all zero. */
COIBUFFER words(Sink sink);
int64_t get(COIBUFFER buffer, int index);
void put(COIBUFFER buffer, int index, int64_t value);

/* Runs `function` on another thread, and checks that it has not returned a moment later. */
pthread_t blocked(void *(*function)(void *), void *argument);
