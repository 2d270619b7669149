#include "case.h"

#include <sys/mman.h>

void equal(int64_t found, int64_t expected, const char *text, const char *file, int line) {
    if (found == expected) return;
    fprintf(stderr, "%s:%d: %s is %" PRId64 ", not %" PRId64 "\n", file, line, text, found, expected);
    exit(1);
}

static int recording, original;

void overhear(void) {
    original = dup(2);
    dup2(recording = memfd_create("stderr", 0), 2);
}

void overheard(int64_t found, int64_t expected, const char *words, const char *text, const char *file,
               int line) {
    char said[2000] = "";
    dup2(original, 2);
    CHECK(pread(recording, said, sizeof said - 1, 0) >= 0);
    close(original);
    close(recording);
    fputs(said, stderr);
    equal(found, expected, text, file, line);
    equal(!!strstr(said, words), 1, words, file, line);
}

void start(void) {
    OK(atmi_init(ATMI_DEVTYPE_ALL));
    OK(atmi_module_register((const char *[]){"kernels.hsaco"}, (atmi_platform_type_t[]){AMDGCN}, 1));
}

long *words(size_t count) {
    void *memory;
    OK(atmi_malloc(&memory, count * sizeof(long), (atmi_mem_place_t)ATMI_MEM_PLACE_CPU(0, 0)));
    return memset(memory, 0, count * sizeof(long));
}

void append_on_cpu(long **log, long *digit) {
    **log = **log * 10 + *digit;
}

atmi_kernel_t appender(void) {
    atmi_kernel_t kernel;
    OK(atmi_kernel_create_empty(&kernel, SIZES(8, 8)));
    OK(atmi_kernel_add_gpu_impl(kernel, "append", 0));
    OK(atmi_kernel_add_cpu_impl(kernel, (atmi_generic_fp)append_on_cpu, 1));
    return kernel;
}

Task append(atmi_lparm_t *parameters, long *log, long digit) {
    atmi_kernel_t kernel = appender();
    Task task = atmi_task_launch(parameters, kernel, ARGS(&log, &digit));
    OK(atmi_kernel_release(kernel));
    return task;
}

static atomic_bool is_open;

static void wait_at_gate(void) {
    while (!atomic_exchange(&is_open, false)) usleep(1000);
}

Task gate(atmi_taskgroup_handle_t group) {
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, 0, NULL, 1, ON_CPU(wait_at_gate)));
    ATMI_LPARM_CPU(parameters, 0);
    parameters->group = group;
    return atmi_task_launch(parameters, kernel, NULL);
}

void open_gate(void) {
    is_open = true;
}

atmi_taskgroup_handle_t new_group(bool is_ordered) {
    atmi_taskgroup_handle_t group;
    OK(atmi_taskgroup_create(&group, is_ordered, ATMI_DEFAULT_PLACE));
    return group;
}
