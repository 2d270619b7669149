/* Engines, and the start and end of sinks. */

#include "case.h"

#include <common/COIPerf_common.h>
#include <common/COISysInfo_common.h>
#include <dlfcn.h>
#include <stddef.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

_Static_assert(sizeof(COIEVENT) == 16 && sizeof(COI_CPU_MASK) == 128, "");
_Static_assert(sizeof(COI_ENGINE_INFO) == 5184 && offsetof(COI_ENGINE_INFO, ISA) == 1020, "");
_Static_assert(offsetof(COI_ENGINE_INFO, Load) == 1040, "");
_Static_assert(offsetof(COI_ENGINE_INFO, BoardSKU) == 5176, "");
_Static_assert(sizeof(dim_desc) == 40 && sizeof(arr_desc) == 136, "");

static const char *text(Sink sink, const char *name, const void *misc, size_t length) {
    static char result[200];
    OK(COIPipelineRunFunction(sink.pipeline, find(sink, name), 0, NULL, NULL, 0, NULL, misc, length,
                              result, sizeof result, NULL));
    return result;
}

static const char *argument(Sink sink, int64_t index) { return text(sink, "argument", &index, 8); }
static const char *variable(Sink sink, const char *name) { return text(sink, "variable", name, strlen(name) + 1); }

static Sink start_as(const char *mode, const char *detail) {
    const char *argv[] = {mode, detail};
    COIPROCESS process;
    OK(COIProcessCreateFromFile(engine(0), "sink", 2, argv, 1, NULL, 1, NULL, 0, NULL, &process));
    return attach(process);
}

CASE(engines_are_counted_and_know_their_index) {
    uint32_t count;
    COIENGINE handle;
    COIPROCESS process;
    COI_DEVICE_TYPE type;
    setenv("OFFLOAD_EMUL_NUM", "3", 1);
    OK(COIEngineGetCount(COI_ISA_MIC, &count));
    EQUAL(count, 3);
    OK(COIEngineGetCount(COI_DEVICE_KNF, &count));
    EQUAL(count, 0);
    EQUAL(COIEngineGetCount(COI_DEVICE_MAX, &count), COI_DOES_NOT_EXIST);
    EQUAL(COIEngineGetCount(COI_ISA_MIC, NULL), COI_INVALID_POINTER);
    EQUAL(COIEngineGetHandle(COI_ISA_MIC, 3, &handle), COI_OUT_OF_RANGE);

    OK(COIProcessCreateFromFile(engine(2), "sink", 0, NULL, 0, NULL, 1, NULL, 0, NULL, &process));
    Sink sink = attach(process);
    EQUAL(call(sink, "engine_index", NULL, 0), 100 * COI_DEVICE_KNL + 2);
    OK(COIPipelineGetEngine(sink.pipeline, &handle));
    EQUAL(handle, engine(2));
    OK(COIEngineGetIndex(&type, &count));
    CHECK(type == COI_DEVICE_SOURCE && count == 0);

    setenv("OFFLOAD_EMUL_NUM", "many", 1);
    EQUAL(COIEngineGetCount(COI_ISA_MIC, &count), COI_ERROR);
}

CASE(an_engine_describes_this_machine) {
    COI_ENGINE_INFO info;
    cpu_set_t cpus;
    struct sysinfo system;
    char name[65], expected[65];
    memset(&info, 0xff, sizeof info);
    EQUAL(COIEngineGetInfo(engine(0), sizeof info - 1, &info), COI_SIZE_MISMATCH);
    OK(COIEngineGetInfo(engine(0), sizeof info, &info));
    CHECK(sched_getaffinity(0, sizeof cpus, &cpus) == 0 && sysinfo(&system) == 0);
    CHECK(wcsncmp(info.DriverVersion, L"Offlane ", 8) == 0 && info.DriverVersion[254] == 0);
    EQUAL(info.ISA, COI_DEVICE_KNL);
    EQUAL(info.NumCores, COISysGetCoreCount());
    EQUAL(info.MiscFlags, COI_ENG_ECC_UNKNOWN);
    EQUAL(info.NumThreads, CPU_COUNT(&cpus));
    CHECK(info.CoreMaxFrequency > 100 && info.Load[0] <= 100 && info.Load[1023] <= 100);
    CHECK(0 < info.PhysicalMemoryFree && info.PhysicalMemoryFree <= info.PhysicalMemory);
    CHECK(info.PhysicalMemory <= system.totalram * system.mem_unit);
    CHECK(info.SwapMemoryFree <= info.SwapMemory && info.VendorId == 0 && info.BoardSKU == 0);
    OK(COIEngineGetHostname(engine(0), name));
    CHECK(gethostname(expected, sizeof expected) == 0 && strcmp(name, expected) == 0);

    EQUAL(COISysGetHardwareThreadCount(), info.NumThreads);
    CHECK(COISysGetCoreIndex() < info.NumCores && COISysGetL2CacheIndex() < COISysGetL2CacheCount());
    CHECK(COISysGetAPICID() < 256);
    uint64_t before = COIPerfGetCycleCounter();
    usleep(1000);
    CHECK(COIPerfGetCycleCounter() - before >= COIPerfGetCycleFrequency() / 1000);
    CHECK(!strcmp(COIResultGetName(COI_INCORRECT_FORMAT), "COI_INCORRECT_FORMAT"));
    CHECK(!strcmp(COIResultGetName(COI_NUM_RESULTS), "COI_UNKNOWN_RESULT"));
}

CASE(a_sink_gets_its_arguments_and_environment) {
    const char *argv[] = {"one", "two words"}, *extra[] = {"EXTRA=a=b", "OVERRIDDEN=new", NULL};
    uint64_t length;
    void *image = read_file("sink", &length);
    setenv("INHERITED", "yes", 1);
    setenv("OVERRIDDEN", "old", 1);
    for (int inherit = 0; inherit < 2; inherit++) {
        COIPROCESS process;
        int8_t value;
        uint32_t signal_number;
        OK(COIProcessCreateFromMemory(engine(0), "some/name", image, length, 2, argv, inherit, extra,
                                      1, NULL, 0, NULL, NULL, 0, &process));
        Sink sink = attach(process);
        CHECK(!strcmp(argument(sink, 0), "name"));
        CHECK(!strcmp(argument(sink, 2), "two words"));
        CHECK(!strcmp(variable(sink, "EXTRA"), "a=b"));
        CHECK(!strcmp(variable(sink, "OVERRIDDEN"), "new"));
        CHECK(!strcmp(variable(sink, "INHERITED"), inherit ? "yes" : "unset"));
        CHECK(call(sink, "pid", NULL, 0) != getpid());
        OK(COIProcessDestroy(process, -1, 0, &value, &signal_number));
        CHECK(value == 7 && signal_number == 0);
    }
    free(image);
}

CASE(bad_programs_are_refused) {
    COIPROCESS process;
    uint64_t length;
    char *image = read_file("sink", &length);
#define FROM(image, length, argc) \
    COIProcessCreateFromMemory(engine(0), "x", image, length, argc, NULL, 1, NULL, 1, NULL, 0, NULL, NULL, 0, &process)
    EQUAL(create("absent", NULL, &process), COI_DOES_NOT_EXIST);
    EQUAL(create("libraries", NULL, &process), COI_INVALID_FILE);
    EQUAL(create(NULL, NULL, &process), COI_INVALID_POINTER);
    EQUAL(create("sink", NULL, NULL), COI_INVALID_POINTER);
    EQUAL(FROM(NULL, length, 0), COI_INVALID_POINTER);
    EQUAL(FROM(image, 0, 0), COI_OUT_OF_RANGE);
    EQUAL(FROM(image, length, -1), COI_OUT_OF_RANGE);
    EQUAL(FROM(image, length, 1), COI_ARGUMENT_MISMATCH);
    EQUAL(FROM(image, length / 2, 0), COI_INVALID_FILE);
    EQUAL(FROM("text", 4, 0), COI_INVALID_FILE);
    image[18] = (char)181; /* the machine: Knights Corner */
    EQUAL(FROM(image, length, 0), COI_BINARY_AND_HARDWARE_MISMATCH);
    free(image);
}

CASE(calls_queue_until_the_sink_starts_them) {
    char flag[40];
    int64_t initialised = 0;
    COIEVENT done;
    snprintf(flag, sizeof flag, "flag-%d", getpid());
    Sink sink = start_as("late", flag);
    OK(COIPipelineRunFunction(sink.pipeline, find(sink, "is_initialised"), 0, NULL, NULL, 0, NULL,
                              NULL, 0, &initialised, 8, &done));
    EQUAL(await(done, MOMENT), COI_TIME_OUT_REACHED);
    EQUAL(symlink(".", flag), 0);
    OK(await(done, -1));
    unlink(flag);
    EQUAL(initialised, 1);
}

CASE(destroy_polls_times_out_and_forces) {
    int8_t value;
    uint32_t signal_number;
    Sink sink = start_as("linger", "");
    EQUAL(COIProcessDestroy(sink.process, -1, 1, NULL, NULL), COI_ARGUMENT_MISMATCH);
    EQUAL(COIProcessDestroy(sink.process, -2, 0, NULL, NULL), COI_OUT_OF_RANGE);
    EQUAL(COIProcessDestroy(sink.process, 0, 0, NULL, NULL), COI_TIME_OUT_REACHED);
    usleep(1000 * MOMENT);
    EQUAL(call(sink, "twice", NULL, 4), 8);
    EQUAL(COIProcessDestroy(sink.process, MOMENT, 0, NULL, NULL), COI_TIME_OUT_REACHED);
    OK(COIProcessDestroy(sink.process, 0, 1, &value, &signal_number));
    CHECK(value == -1 && signal_number == SIGKILL);

    sink = start();
    COIEVENT finished = queue(sink, "nothing", NULL, 0, 0, NULL);
    OK(await(finished, -1));
    COIEVENT stuck = queue(sink, "hang", NULL, 0, 0, NULL);
    OK(COIProcessDestroy(sink.process, MOMENT, 1, NULL, NULL));
    OK(await(finished, 0));
    EQUAL(await(stuck, -1), COI_PROCESS_DIED);
}

CASE(null_stale_and_confused_handles_are_refused) {
    Sink live = start(), dead = start();
    COIFUNCTION stale_function = find(dead, "nothing"), function = find(live, "nothing");
    COIBUFFER stale_buffer = words(dead), buffer = words(live), made;
    COIMAPINSTANCE stale_mapping, mapping;
    void *data;
    OK(COIBufferMap(stale_buffer, 0, 0, COI_MAP_READ_ONLY, 0, NULL, NULL, &stale_mapping, &data));
    OK(COIBufferUnmap(stale_mapping, 0, NULL, NULL));
    OK(COIProcessDestroy(dead.process, -1, 0, NULL, NULL));
    OK(COIBufferDestroy(stale_buffer));

    COI_ENGINE_INFO info;
    COI_CPU_MASK mask;
    COI_ACCESS_FLAGS access = COI_SINK_READ;
    COIPIPELINE pipeline;
    COIPROCESS process;
    COIENGINE handle;
    COILIBRARY library;
    uint64_t word = 0;
    const char *name = "nothing";
    arr_desc array = {(intptr_t)&word, 1, {{8, 0, 0, 0, 1}}};
    void *bad[] = {NULL, &word, dead.process, dead.pipeline, stale_function, stale_buffer, stale_mapping};
#define REFUSED(call) EQUAL(call, COI_INVALID_HANDLE)
    for (size_t index = 0; index < sizeof bad / sizeof *bad; index++) {
        void *it = bad[index];
        COIPROCESS one_process = it;
        COIBUFFER one_buffer = it;
        REFUSED(COIEngineGetInfo(it, sizeof info, &info));
        REFUSED(COIEngineGetHostname(it, (char *)&info));
        REFUSED(COIProcessCreateFromFile(it, "sink", 0, NULL, 1, NULL, 1, NULL, 0, NULL, &process));
        REFUSED(COIProcessDestroy(it, -1, 0, NULL, NULL));
        REFUSED(COIProcessGetFunctionHandles(it, 1, &name, &function));
        REFUSED(COIProcessLoadLibraryFromFile(it, "sink", NULL, NULL, 0, &library));
        REFUSED(COIProcessLoadLibraryFromMemory(it, &word, 8, NULL, NULL, NULL, 0, 0, &library));
        REFUSED(COIProcessUnloadLibrary(live.process, it));
        REFUSED(COIProcessSetCacheSize(it, 0, 0, 0, 0, 0, NULL, NULL));
        REFUSED(COIRegisterNotificationCallback(it, NULL, NULL));
        REFUSED(COIUnregisterNotificationCallback(it, NULL));
        REFUSED(COIPipelineCreate(it, NULL, 0, &pipeline));
        REFUSED(COIPipelineDestroy(it));
        REFUSED(COIPipelineGetEngine(it, &handle));
        REFUSED(COIPipelineSetCPUMask(it, 0, 0, &mask));
        REFUSED(COIPipelineRunFunction(it, function, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL));
        REFUSED(COIPipelineRunFunction(live.pipeline, it, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL));
        REFUSED(COIPipelineRunFunction(live.pipeline, function, 1, &one_buffer, &access, 0, NULL, NULL, 0, NULL, 0, NULL));
        REFUSED(COIBufferCreate(8, COI_BUFFER_NORMAL, 0, NULL, 1, &one_process, &made));
        REFUSED(COIBufferCreateFromMemory(8, COI_BUFFER_NORMAL, 0, &word, 1, &one_process, &made));
        REFUSED(COIBufferCreateSubBuffer(it, 8, 0, &made));
        REFUSED(COIBufferDestroy(it));
        REFUSED(COIBufferGetSinkAddress(it, &word));
        REFUSED(COIBufferAddRefcnt(it, buffer, 1));
        REFUSED(COIBufferReleaseRefcnt(live.process, it, 1));
        REFUSED(COIBufferMap(it, 0, 0, COI_MAP_READ_ONLY, 0, NULL, NULL, &mapping, &data));
        REFUSED(COIBufferUnmap(it, 0, NULL, NULL));
        REFUSED(COIBufferRead(it, 0, &word, 8, 0, 0, NULL, NULL));
        REFUSED(COIBufferWrite(it, 0, &word, 8, 0, 0, NULL, NULL));
        REFUSED(COIBufferCopy(it, buffer, 0, 0, 8, 0, 0, NULL, NULL));
        REFUSED(COIBufferCopy(buffer, it, 0, 0, 8, 0, 0, NULL, NULL));
        REFUSED(COIBufferReadMultiD(it, 0, &array, &array, 0, 0, NULL, NULL));
        REFUSED(COIBufferWriteMultiD(it, NULL, 0, &array, &array, 0, 0, NULL, NULL));
        REFUSED(COIBufferSetState(it, live.process, COI_BUFFER_VALID, COI_BUFFER_MOVE, 0, NULL, NULL));
        REFUSED(COIBufferSetState(buffer, it, COI_BUFFER_VALID, COI_BUFFER_MOVE, 0, NULL, NULL));
    }
    /* Also when it is what this thread called last. */
    Sink recent = attach(live.process);
    OK(try_call(recent, NULL));
    OK(COIPipelineDestroy(recent.pipeline));
    REFUSED(COIPipelineRunFunction(recent.pipeline, function, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, COI_EVENT_ASYNC));
    REFUSED(COIBufferDestroy((COIBUFFER)live.pipeline));
    REFUSED(COIPipelineRunFunction(start().pipeline, function, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, NULL));
    OK(try_call(live, buffer));
}

CASE(a_forked_child_is_refused_and_leaves_the_sink_alone) {
    Sink sink = start();
    COIBUFFER buffer = words(sink);
    COIFUNCTION function = find(sink, "nothing");
    int64_t word = 1;
    int status;
    OK(try_call(sink, NULL));
    pid_t child = fork();
    if (child == 0) {
        REFUSED(COIPipelineRunFunction(sink.pipeline, function, 0, NULL, NULL, 0, NULL, NULL, 0, NULL, 0, COI_EVENT_ASYNC));
        REFUSED(COIBufferWrite(buffer, 0, &word, 8, 0, 0, NULL, NULL));
        REFUSED(COIProcessDestroy(sink.process, 0, 1, NULL, NULL));
        exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    EQUAL(call(sink, "first", buffer, 0), 0);
}

static long shared_kibibytes(void) {
    char line[200];
    long found = -1;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status)) sscanf(line, "RssShmem: %ld", &found);
    fclose(status);
    return found;
}

CASE(buffer_space_and_cache_size_fault_the_pool_in) {
    enum { MIB = 1 << 20, GROW = COI_CACHE_MODE_ONDEMAND_SYNC | COI_CACHE_ACTION_GROW_NOW };
    enum { FREE = COI_CACHE_MODE_NOCHANGE | COI_CACHE_ACTION_FREE_UNUSED };
    COIPROCESS process;
    COIEVENT go = user_event(), done;
    OK(COIProcessCreateFromFile(engine(0), "sink", 0, NULL, 1, NULL, 1, NULL, 8 * MIB, NULL, &process));
    CHECK(shared_kibibytes() >= 8 << 10);
    OK(COIProcessSetCacheSize(process, 0, FREE, 0, FREE, 0, NULL, NULL));
    OK(COIProcessSetCacheSize(process, 8 * MIB, GROW, 8 * MIB, GROW, 1, &go, &done));
    CHECK(shared_kibibytes() < 4 << 10);
    OK(COIEventSignalUserEvent(go));
    OK(await(done, -1));
    CHECK(shared_kibibytes() >= 16 << 10);
    EQUAL(COIProcessSetCacheSize(process, 0, GROW | FREE, 0, 0, 0, NULL, NULL), COI_NOT_SUPPORTED);
    EQUAL(COIProcessSetCacheSize(process, 1ull << 39, GROW, 0, 0, 0, NULL, NULL), COI_RESOURCE_EXHAUSTED);
}

/* Runs in the place of glibc's, to count the threads that the library starts. */
static _Atomic int threads_started;
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *), void *data) {
    threads_started++;
    return ((__typeof__(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, body, data);
}

CASE(dma_channels_share_a_large_copy) {
    enum { SIZE = 9 << 20 };
    static char from[SIZE], to[SIZE];
    EQUAL(COIProcessConfigureDMA(5, COI_DMA_MODE_ROUND_ROBIN), COI_NOT_SUPPORTED);
    EQUAL(COIProcessConfigureDMA(2, COI_DMA_MODE_SINGLE), COI_ARGUMENT_MISMATCH);
    for (int index = 0; index < SIZE; index++) from[index] = (char)(index % 127);
    setenv("OFFLOAD_DMA_CHANNEL_COUNT", "3", 1);
    /* Each way of choosing wins over the ones before it. */
    const int expected[] = {3, 4, 1, 3};
    for (int turn = 0; turn < 4; turn++) {
        int channels = expected[turn];
        COIBUFFER buffer;
        if (turn == 1) setenv("COI_DMA_CHANNEL_COUNT", "4", 1);
        if (turn > 1) OK(COIProcessConfigureDMA(channels, channels > 1 ? COI_DMA_MODE_ROUND_ROBIN : COI_DMA_MODE_SINGLE));
        Sink sink = start();
        OK(COIBufferCreate(SIZE, COI_BUFFER_NORMAL, 0, from, 1, &sink.process, &buffer));
        memset(to, 0, SIZE);
        threads_started = 0;
        OK(COIBufferRead(buffer, 0, to, SIZE, COI_COPY_USE_DMA, 0, NULL, NULL));
        EQUAL(threads_started, channels - 1);
        CHECK(!memcmp(from, to, SIZE));
    }
}
