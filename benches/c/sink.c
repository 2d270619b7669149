/* The sink of host.c. */

#include <sink/COIPipeline_sink.h>
#include <sink/COIProcess_sink.h>

static uint64_t calls;

COINATIVELIBEXPORT void count_call(void) { calls++; }

/* Lets the host check that its work was done: the calls so far, and the sum of the buffer. */
COINATIVELIBEXPORT void tally(uint32_t count, void **buffers, uint64_t *lengths, void *misc,
                              uint16_t misc_length, void *result, uint16_t result_length) {
    (void)count, (void)misc, (void)misc_length, (void)result_length;
    uint64_t sum = 0;
    for (uint64_t index = 0; index < lengths[0]; index++) sum += ((uint8_t *)buffers[0])[index];
    ((uint64_t *)result)[0] = calls;
    ((uint64_t *)result)[1] = sum;
}

int main(void) {
    return COIPipelineStartExecutingRunFunctions() || COIProcessWaitForShutdown();
}
