/* The functions that case.h gives the cases. */

#include "case.h"

#include <errno.h>

void equal(int64_t found, int64_t expected, const char *text, const char *file, int line) {
    if (found == expected) return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, (long long)found,
            (long long)expected);
    exit(1);
}

COIENGINE engine(uint32_t index) {
    COIENGINE handle;
    OK(COIEngineGetHandle(COI_DEVICE_MIC, index, &handle));
    return handle;
}

COIRESULT create(const char *path, const char *search_path, COIPROCESS *process) {
    return COIProcessCreateFromFile(engine(0), path, 0, NULL, 1, NULL, 1, NULL, 0, search_path, process);
}

Sink attach(COIPROCESS process) {
    Sink sink = {process, NULL};
    OK(COIPipelineCreate(process, NULL, 0, &sink.pipeline));
    return sink;
}

Sink start(void) {
    COIPROCESS process;
    OK(create("sink", NULL, &process));
    return attach(process);
}

COIFUNCTION find(Sink sink, const char *name) {
    COIFUNCTION function;
    OK(COIProcessGetFunctionHandles(sink.process, 1, &name, &function));
    return function;
}

void *read_file(const char *path, uint64_t *length) {
    enum { ROOM = 1 << 20 };
    FILE *file = fopen(path, "rb");
    void *bytes = malloc(ROOM);
    CHECK(file && bytes);
    *length = fread(bytes, 1, ROOM, file);
    CHECK(*length < ROOM);
    fclose(file);
    return bytes;
}

int64_t call(Sink sink, const char *name, COIBUFFER buffer, int64_t argument) {
    COI_ACCESS_FLAGS access = COI_SINK_WRITE;
    int64_t result = -1;
    OK(COIPipelineRunFunction(sink.pipeline, find(sink, name), !!buffer, buffer ? &buffer : NULL,
                              buffer ? &access : NULL, 0, NULL, &argument, 8, &result, 8, NULL));
    return result;
}

COIEVENT queue(Sink sink, const char *name, COIBUFFER buffer, COI_ACCESS_FLAGS access,
               int64_t argument, const COIEVENT *after) {
    COIEVENT done;
    OK(COIPipelineRunFunction(sink.pipeline, find(sink, name), !!buffer, buffer ? &buffer : NULL,
                              buffer ? &access : NULL, !!after, after, &argument, 8, NULL, 0, &done));
    return done;
}

COIRESULT try_call(Sink sink, COIBUFFER buffer) {
    COI_ACCESS_FLAGS access = COI_SINK_READ;
    return COIPipelineRunFunction(sink.pipeline, find(sink, "nothing"), !!buffer,
                                  buffer ? &buffer : NULL, buffer ? &access : NULL, 0, NULL, NULL, 0,
                                  NULL, 0, NULL);
}

COIEVENT user_event(void) {
    COIEVENT event;
    OK(COIEventRegisterUserEvent(&event));
    return event;
}

COIRESULT await(COIEVENT event, int32_t timeout) {
    return COIEventWait(1, &event, timeout, 1, NULL, NULL);
}

COIBUFFER words(Sink sink) {
    COIBUFFER buffer;
    OK(COIBufferCreate(32, COI_BUFFER_NORMAL, 0, NULL, 1, &sink.process, &buffer));
    return buffer;
}

int64_t get(COIBUFFER buffer, int index) {
    int64_t value = -1;
    OK(COIBufferRead(buffer, 8 * index, &value, 8, COI_COPY_UNSPECIFIED, 0, NULL, NULL));
    return value;
}

void put(COIBUFFER buffer, int index, int64_t value) {
    OK(COIBufferWrite(buffer, 8 * index, &value, 8, COI_COPY_UNSPECIFIED, 0, NULL, NULL));
}

pthread_t blocked(void *(*function)(void *), void *argument) {
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, function, argument), 0);
    usleep(1000 * MOMENT);
    EQUAL(pthread_tryjoin_np(thread, NULL), EBUSY);
    return thread;
}
