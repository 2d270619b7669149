/* What goes wrong in the original emulator, and must not here. */

#include "case.h"

#include <errno.h>
#include <sys/wait.h>

static COIRESULT crash(Sink sink) {
    int64_t address = 0xbad0;
    return COIPipelineRunFunction(sink.pipeline, find(sink, "crash"), 0, NULL, NULL, 0, NULL, &address, 8, NULL, 0, NULL);
}

CASE(a_call_that_crashes_fails) {
    Sink sink = start();
    EQUAL(crash(sink), COI_PROCESS_DIED);
    OK(COIProcessDestroy(sink.process, -1, 0, NULL, NULL));
}

CASE(queued_and_later_work_fails_after_a_crash) {
    Sink sink = start(), other = attach(sink.process);
    COIFUNCTION nothing = find(sink, "nothing");
    COIBUFFER buffer = words(sink);
    COIEVENT go = user_event(), never = user_event(), events[4];
    int64_t word;
    events[0] = queue(sink, "crash", NULL, 0, 16, &go);
    events[1] = queue(sink, "nothing", buffer, COI_SINK_WRITE, 0, NULL);
    events[2] = queue(other, "nothing", NULL, 0, 0, &never);
    OK(COIBufferRead(buffer, 0, &word, 8, 0, 1, &events[1], &events[3]));
    OK(COIEventSignalUserEvent(go));
    for (int index = 0; index < 4; index++) EQUAL(await(events[index], -1), COI_PROCESS_DIED);
    EQUAL(await(never, -1), COI_PROCESS_DIED);
    EQUAL(COIPipelineRunFunction(other.pipeline, nothing, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL), COI_PROCESS_DIED);
    EQUAL(COIBufferRead(buffer, 0, &word, 8, 0, 0, NULL, NULL), COI_PROCESS_DIED);
    EQUAL(COIPipelineCreate(sink.process, NULL, 0, &other.pipeline), COI_PROCESS_DIED);
    OK(COIBufferDestroy(buffer));
    OK(COIPipelineDestroy(sink.pipeline));
    EQUAL(await(events[1], 0), COI_PROCESS_DIED);
    OK(try_call(start(), NULL));
}

CASE(destroy_reports_the_signal_and_leaves_no_zombie) {
    Sink sink = start();
    int8_t value = 0;
    uint32_t signal_number = 0;
    queue(sink, "crash", NULL, 0, 16, NULL);
    OK(COIProcessDestroy(sink.process, -1, 0, &value, &signal_number));
    CHECK(value != 0 && signal_number == SIGSEGV);
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

CASE(dependencies_and_finite_timeouts_work) {
    Sink sink = start();
    COIBUFFER buffer = words(sink);
    COIEVENT go = user_event(), event = go;
    int64_t in = 4, out = 0;
    OK(COIBufferWriteEx(buffer, sink.process, 0, &in, 8, 0, 1, &event, &event));
    event = queue(sink, "append", buffer, COI_SINK_WRITE, 2, &event);
    OK(COIBufferCopy(buffer, buffer, 8, 0, 8, 0, 1, &event, &event));
    OK(COIBufferRead(buffer, 8, &out, 8, 0, 1, &event, &event));
    EQUAL(await(event, MOMENT), COI_TIME_OUT_REACHED);
    OK(COIEventSignalUserEvent(go));
    OK(await(event, 50000));
    EQUAL(out, 42);
}

CASE(destroying_one_process_leaves_another_working) {
    Sink doomed = start(), kept = start();
    COIPROCESS both[] = {doomed.process, kept.process};
    COIBUFFER buffer;
    OK(COIBufferCreate(8, COI_BUFFER_NORMAL, 0, NULL, 2, both, &buffer));
    call(doomed, "append", buffer, 1);
    queue(doomed, "hang", buffer, COI_SINK_WRITE, 0, NULL);
    COIEVENT behind = queue(kept, "append", buffer, COI_SINK_WRITE, 2, NULL);
    OK(COIProcessDestroy(doomed.process, 0, 1, NULL, NULL));
    OK(await(behind, -1));
    EQUAL(call(kept, "first", buffer, 0), 12);
    EQUAL(get(buffer, 0), 12);
}

CASE(a_sink_that_exits_early_fails_its_creation) {
    const char *mode = "exit";
    COIPROCESS process;
    EQUAL(COIProcessCreateFromFile(engine(0), "sink", 1, &mode, 1, NULL, 1, NULL, 0, NULL, &process), COI_PROCESS_DIED);
    EQUAL(create("/bin/true", NULL, &process), COI_PROCESS_DIED);
}

CASE(an_unknown_function_is_only_not_found) {
    Sink sink = start();
    const char *names[] = {"absent", "twice"};
    COIFUNCTION functions[2] = {find(sink, "nothing"), NULL};
    EQUAL(COIProcessGetFunctionHandles(sink.process, 2, names, functions), COI_DOES_NOT_EXIST);
    CHECK(functions[0] == NULL && functions[1] == find(sink, "twice"));
    EQUAL(call(sink, "twice", NULL, 3), 6);
}

CASE(ranges_outside_a_buffer_are_refused) {
    Sink sink = start();
    COIBUFFER buffer = words(sink), other = words(sink);
    COIMAPINSTANCE mapping;
    void *data;
    char bytes[40] = {1};
    const uint64_t ranges[][2] = {{0, 33}, {32, 1}, {25, 8}, {8, 0}, {UINT64_MAX, 2}, {2, UINT64_MAX}};
    for (int index = 0; index < 6; index++) {
        uint64_t offset = ranges[index][0], length = ranges[index][1];
        EQUAL(COIBufferWrite(buffer, offset, bytes, length, 0, 0, NULL, NULL), COI_OUT_OF_RANGE);
        EQUAL(COIBufferRead(buffer, offset, bytes, length, 0, 0, NULL, NULL), COI_OUT_OF_RANGE);
        EQUAL(COIBufferCopy(buffer, other, offset, 0, length, 0, 0, NULL, NULL), COI_OUT_OF_RANGE);
        EQUAL(COIBufferCopy(buffer, other, 0, offset, length, 0, 0, NULL, NULL), COI_OUT_OF_RANGE);
        EQUAL(COIBufferMap(buffer, offset, length, COI_MAP_READ_ONLY, 0, NULL, NULL, &mapping, &data), COI_OUT_OF_RANGE);
    }
    CHECK(get(buffer, 0) == 0 && get(buffer, 3) == 0);
}

static Sink left_running;

static void call_at_exit(void) {
    EQUAL(call(left_running, "twice", NULL, 3), 6);
}

/* Whoever runs this looks for the line. */
CASE(exit_with_calls_queued) {
    atexit(call_at_exit);
    left_running = start();
    queue(attach(left_running.process), "write_late", NULL, 0, 4000 * MOMENT, NULL);
    EQUAL(await(queue(start(), "hang", NULL, 0, 0, NULL), MOMENT), COI_TIME_OUT_REACHED);
}

/* Whoever runs this looks for what is left. */
CASE(get_killed) {
    uint64_t length;
    const void *image = read_file("sink", &length);
    COIPROCESS process;
    OK(COIProcessCreateFromMemory(engine(0), "sink", image, length, 0, NULL, 1, NULL, 1, NULL, 0, NULL, NULL, 0, &process));
    free((void *)image);
    Sink sink = attach(process);
    queue(attach(process), "hang", words(sink), COI_SINK_WRITE, 0, NULL);
    printf("%d\n", (int)call(sink, "pid", NULL, 0));
    fflush(stdout);
    pause();
}
