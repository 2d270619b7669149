/* Calls: their arguments, their order, and the threads that run them. */

#include "case.h"

CASE(misc_data_and_results_of_any_size_arrive) {
    static char misc[COI_PIPELINE_MAX_IN_MISC_DATA_LEN + 1], result[UINT16_MAX];
    const uint16_t sizes[] = {1, 8, 65, 1025, COI_PIPELINE_MAX_IN_MISC_DATA_LEN};
    Sink sink = start();
    for (size_t index = 0; index < sizeof misc; index++) misc[index] = (char)(1 + index % 101);
    for (int index = 0; index < 10; index++) {
        COIEVENT done = COI_EVENT_INITIALIZER;
        uint16_t size = sizes[index / 2];
        memset(result, -1, sizeof result);
        OK(COIPipelineRunFunction(sink.pipeline, find(sink, "echo"), 0, NULL, NULL, 0, NULL, misc,
                                  size, result, size + 1, index % 2 ? &done : COI_EVENT_SYNC));
        OK(await(done, -1));
        CHECK(!memcmp(misc, result, size) && result[size] == 0 && result[size + 1] == (char)-1);
    }
    EQUAL(call(sink, "misalignment", NULL, 0), 0);
    EQUAL(call(sink, "misalignment", words(sink), 0), 0);
}

CASE(bad_calls_are_refused) {
    Sink sink = start();
    COIBUFFER buffer = words(sink);
    COI_ACCESS_FLAGS read = COI_SINK_READ, bad = 7;
    COIEVENT event = COI_EVENT_INITIALIZER, garbage = {{12345, 1}};
    char byte = 0;
#define GIVES(status, ...) EQUAL(COIPipelineRunFunction(sink.pipeline, find(sink, "nothing"), __VA_ARGS__, NULL), status)
    GIVES(COI_ARGUMENT_MISMATCH, 1, NULL, &read, 0, NULL, NULL, 0, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 1, &buffer, NULL, 0, NULL, NULL, 0, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, &buffer, NULL, 0, NULL, NULL, 0, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, NULL, &read, 0, NULL, NULL, 0, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, NULL, NULL, 1, NULL, NULL, 0, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, NULL, NULL, 0, &event, NULL, 0, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, NULL, NULL, 0, NULL, &byte, 0, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, NULL, NULL, 0, NULL, NULL, 1, NULL, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, NULL, NULL, 0, NULL, NULL, 0, &byte, 0);
    GIVES(COI_ARGUMENT_MISMATCH, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 1);
    GIVES(COI_OUT_OF_RANGE, 1, &buffer, &bad, 0, NULL, NULL, 0, NULL, 0);
    GIVES(COI_OUT_OF_RANGE, COI_PIPELINE_MAX_IN_BUFFERS + 1, &buffer, &read, 0, NULL, NULL, 0, NULL, 0);
    GIVES(COI_OUT_OF_RANGE, 0, NULL, NULL, 0, NULL, &byte, COI_PIPELINE_MAX_IN_MISC_DATA_LEN + 1, NULL, 0);
    GIVES(COI_INVALID_HANDLE, 0, NULL, NULL, 1, &garbage, NULL, 0, NULL, 0);
    GIVES(COI_SUCCESS, 1, &buffer, &read, 1, &event, &byte, 1, &byte, 1);
    EQUAL(try_call(sink, words(start())), COI_MISSING_DEPENDENCY);
}

CASE(a_call_takes_the_most_buffers_and_one_twice) {
    static COIBUFFER buffers[COI_PIPELINE_MAX_IN_BUFFERS];
    static COI_ACCESS_FLAGS access[COI_PIPELINE_MAX_IN_BUFFERS];
    Sink sink = start();
    int64_t length = 0;
    for (int index = 0; index < COI_PIPELINE_MAX_IN_BUFFERS; index++) {
        buffers[index] = index < 100 ? words(sink) : buffers[index % 100];
        access[index] = COI_SINK_WRITE;
    }
    OK(COIPipelineRunFunction(sink.pipeline, find(sink, "length"), COI_PIPELINE_MAX_IN_BUFFERS,
                              buffers, access, 0, NULL, NULL, 0, &length, 8, NULL));
    EQUAL(length, 32);
}

CASE(access_flags_order_calls_across_pipelines) {
    Sink one = start(), other = attach(one.process);
    COIBUFFER buffer = words(one);
    COIEVENT go = user_event();
    queue(one, "nothing", buffer, COI_SINK_READ, 0, &go);
    OK(await(queue(other, "nothing", buffer, COI_SINK_READ, 0, NULL), -1));
    COIEVENT write = queue(other, "append", buffer, COI_SINK_WRITE, 1, NULL);
    queue(one, "append", buffer, COI_SINK_WRITE_ENTIRE, 2, NULL);
    EQUAL(await(write, MOMENT), COI_TIME_OUT_REACHED);
    OK(COIEventSignalUserEvent(go));
    EQUAL(call(other, "first", buffer, 0), 12);
}

static void *destroy(void *pipeline) {
    OK(COIPipelineDestroy(pipeline));
    return NULL;
}

CASE(destroying_a_pipeline_waits_for_its_calls_and_their_results) {
    enum { CALLS = 5000 };
    static int64_t results[CALLS];
    Sink sink = start();
    COIEVENT go = user_event(), first = queue(sink, "nothing", NULL, 0, 0, &go);
    for (int64_t index = 0; index < CALLS; index++) {
        OK(COIPipelineRunFunction(sink.pipeline, find(sink, "twice"), 0, NULL, NULL, 0, NULL, &index,
                                  8, &results[index], 8, COI_EVENT_ASYNC));
    }
    pthread_t thread = blocked(destroy, sink.pipeline);
    OK(COIEventSignalUserEvent(go));
    pthread_join(thread, NULL);
    for (int index = 0; index < CALLS; index++) EQUAL(results[index], 2 * index);
    OK(await(first, 0));
}

CASE(a_result_is_there_once_any_later_event_is) {
    Sink one = start(), other = start();
    int64_t argument = 21, result = 0;
    COIEVENT done;
    OK(COIPipelineRunFunction(one.pipeline, find(one, "twice"), 0, NULL, NULL, 0, NULL, &argument, 8, &result, 8, &done));
    OK(await(queue(other, "nothing", NULL, 0, 0, &done), -1));
    EQUAL(result, 42);
}

CASE(calls_with_only_data_run_in_order_behind_a_dependency) {
    enum { CALLS = 20000 };
    static COIEVENT events[CALLS];
    Sink sink = start();
    COIEVENT go = user_event();
    for (int index = 0; index < CALLS; index++) events[index] = queue(sink, "count_from", NULL, 0, index, index == 100 ? &go : NULL);
    OK(COIEventWait(100, events, -1, 1, NULL, NULL));
    EQUAL(await(events[101], MOMENT), COI_TIME_OUT_REACHED);
    OK(COIEventSignalUserEvent(go));
    OK(COIEventWait(CALLS, events, -1, 1, NULL, NULL));
    EQUAL(call(sink, "counted", NULL, 0), CALLS);
}

static void *call_often(void *sink) {
    for (int index = 0; index < 2000; index++) EQUAL(call(*(Sink *)sink, "twice", NULL, index), 2 * index);
    return NULL;
}

CASE(threads_share_a_pipeline) {
    Sink sink = start();
    COIEVENT go = user_event();
    pthread_t threads[3];
    queue(sink, "nothing", NULL, 0, 0, &go);
    for (int index = 0; index < 3; index++) threads[index] = blocked(call_often, &sink);
    /* Their waiting does not keep this thread from queuing. */
    COIEVENT done = queue(sink, "nothing", NULL, 0, 0, NULL);
    OK(COIEventSignalUserEvent(go));
    OK(await(done, -1));
    for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
}

CASE(a_pipeline_has_its_cpu_and_its_stack) {
    Sink sink = start();
    COI_CPU_MASK mask, allowed, both;
    cpu_set_t set;
    EQUAL(sched_getaffinity(0, sizeof set, &set), 0);
    COI_CPU_MASK_XLATE(allowed, &set);
    EQUAL(COI_CPU_MASK_COUNT(allowed), CPU_COUNT(&set));
    OK(COIPipelineClearCPUMask(&mask));
    EQUAL(COIPipelineCreate(sink.process, mask, 0, &sink.pipeline), COI_OUT_OF_RANGE);
    EQUAL(COIPipelineCreate(sink.process, NULL, 4096, &sink.pipeline), COI_OUT_OF_RANGE);
    EQUAL(COIPipelineCreate(sink.process, NULL, 100000, &sink.pipeline), COI_OUT_OF_RANGE);
    EQUAL(COIPipelineSetCPUMask(sink.process, 1024, 0, &mask), COI_OUT_OF_RANGE);
    EQUAL(COIPipelineSetCPUMask(sink.process, 0, 200, &mask), COI_OUT_OF_RANGE);

    OK(COIPipelineSetCPUMask(sink.process, 0, 0, &mask));
    COI_CPU_MASK_AND(both, mask, allowed);
    CHECK(COI_CPU_MASK_COUNT(mask) == 1 && COI_CPU_MASK_EQUAL(both, mask));
    OK(COIPipelineCreate(sink.process, mask, 20 << 20, &sink.pipeline));
    CHECK(COI_CPU_MASK_ISSET((int)call(sink, "cpu", NULL, 0), mask));
    EQUAL(call(sink, "thread_index", NULL, 0), 0);
    CHECK(call(sink, "stack_size", NULL, 0) >= 20 << 20);
    COI_CPU_MASK_SET(1023, mask);
    EQUAL(COIPipelineCreate(sink.process, mask, 0, &sink.pipeline), COI_OUT_OF_RANGE);
}

CASE(pipelines_run_out_and_come_back) {
    Sink sink = start();
    COIPIPELINE pipeline;
    for (int count = 1; count < COI_PIPELINE_MAX_PIPELINES; count++) OK(COIPipelineCreate(sink.process, NULL, 16384, &pipeline));
    EQUAL(COIPipelineCreate(sink.process, NULL, 16384, &pipeline), COI_RESOURCE_EXHAUSTED);
    OK(COIPipelineDestroy(sink.pipeline));
    OK(try_call(attach(sink.process), NULL));
}

/* What these two print and record is checked by whoever runs them. */
CASE(print) {
    Sink sink = start();
    printf("host, ");
    OK(call(sink, "greet", NULL, 0));
    printf(", host");
}

CASE(work) {
    Sink sink = start();
    COIBUFFER one = words(sink), other = words(sink);
    put(one, 0, 4);
    call(sink, "append", one, 2);
    OK(COIBufferCopy(other, one, 0, 0, 0, COI_COPY_UNSPECIFIED, 0, NULL, NULL));
    EQUAL(get(other, 0), 42);
}
