/* What the run functions of the sink and of its libraries share. */

#pragma once

#include <sink/COIPipeline_sink.h>

#define RUN(name)                                                                             \
    COINATIVELIBEXPORT void name(                                                             \
        __attribute__((unused)) uint32_t count, __attribute__((unused)) void **buffers,       \
        __attribute__((unused)) uint64_t *lengths, __attribute__((unused)) void *misc,        \
        __attribute__((unused)) uint16_t misc_length, __attribute__((unused)) void *result,   \
        __attribute__((unused)) uint16_t result_length)

/* Most take one word and return one. */
#define ARGUMENT (*(int64_t *)misc)
#define RESULT (*(int64_t *)result)
