/* Times COI's C interface, with whichever libraries LD_LIBRARY_PATH leads to.
 *
 * Usage: host SINK sync|queued|write BYTES. For each count on its input, it does the work that many
 * times and prints the nanoseconds that took. At the end it checks that the work reached the sink. */

#include <source/COIBuffer_source.h>
#include <source/COIEngine_source.h>
#include <source/COIEvent_source.h>
#include <source/COIPipeline_source.h>
#include <source/COIProcess_source.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) ((condition) ? (void)0 : (fputs("failed: " #condition "\n", stderr), exit(1)))
#define OK(call) CHECK((call) == COI_SUCCESS)

static COIPIPELINE pipeline;
static COIFUNCTION functions[2];
static COIBUFFER buffer;
static uint8_t *bytes;
static uint64_t size, calls;

static void launch(COIEVENT *done) {
    OK(COIPipelineRunFunction(pipeline, functions[0], 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, done));
    calls++;
}

static void run_sync(uint16_t count) {
    while (count--) launch(NULL);
}

static void run_queued(uint16_t count) {
    static COIEVENT events[UINT16_MAX];
    for (int index = 0; index < count; index++) launch(&events[index]);
    if (count) OK(COIEventWait(count, events, -1, 1, NULL, NULL));
}

static void run_write(uint16_t count) {
    while (count--) OK(COIBufferWrite(buffer, 0, bytes, size, COI_COPY_UNSPECIFIED, 0, NULL, NULL));
}

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* From memory, since the original emulator can do nothing else. */
static COIPROCESS start(const char *path) {
    static char image[1 << 20];
    COIENGINE engine;
    COIPROCESS process;
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t length = fread(image, 1, sizeof image, file);
    fclose(file);
    OK(COIEngineGetHandle(COI_ISA_MIC, 0, &engine));
    OK(COIProcessCreateFromMemory(engine, "sink", image, length, 0, NULL, 1, NULL, 1, NULL, 0,
                                  getenv("LD_LIBRARY_PATH"), NULL, 0, &process));
    return process;
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    void (*work)(uint16_t) = !strcmp(argv[2], "sync") ? run_sync : !strcmp(argv[2], "queued") ? run_queued : run_write;
    size = strtoull(argv[3], NULL, 10);
    bytes = malloc(size);
    CHECK(bytes);
    memset(bytes, 3, size);

    COIPROCESS process = start(argv[1]);
    OK(COIProcessGetFunctionHandles(process, 2, (const char *[]){"count_call", "tally"}, functions));
    OK(COIPipelineCreate(process, NULL, 0, &pipeline));
    OK(COIBufferCreate(size, COI_BUFFER_NORMAL, 0, NULL, 1, &process, &buffer));
    for (uint16_t count; scanf("%hu", &count) == 1;) {
        long long before = now();
        work(count);
        printf("%lld\n", now() - before);
        fflush(stdout);
    }

    uint64_t tally[2];
    COI_ACCESS_FLAGS access = COI_SINK_READ;
    OK(COIPipelineRunFunction(pipeline, functions[1], 1, &buffer, &access, 0, NULL, NULL, 0, tally, sizeof tally, NULL));
    CHECK(tally[0] == calls && tally[1] == (work == run_write ? 3 * size : 0));
    int8_t value;
    uint32_t signal_number;
    OK(COIBufferDestroy(buffer));
    OK(COIPipelineDestroy(pipeline));
    OK(COIProcessDestroy(process, -1, 0, &value, &signal_number));
    return 0;
}
