/* Starting, stopping, forking and being refused. */

#include "newer.h"

#include <hsa/hsa_ext_finalize.h>
#include <sys/wait.h>

static void check_that_kernels_run(void) {
    uint32_t *cell = allocate(host_pool, 4);
    await(launch(queue, "store.kd", cell, 9), 0);
    EQUAL(*cell, 9);
}

/* Returns once the kernel is running. It ends when the count is two. */
static hsa_signal_t start_spinning(atomic_uint *count) {
    *count = 0;
    hsa_signal_t done = launch(queue, "meet.kd", count, 2);
    while (*count == 0) usleep(100);
    return done;
}

CASE(starts_are_counted_and_handles_end_with_the_last) {
    hsa_signal_t signal;
    EQUAL(hsa_signal_create(0, 0, NULL, &signal), HSA_STATUS_ERROR_NOT_INITIALIZED);
    for (int round = 0; round < 3; round++) {
        hsa_executable_t stale = kernels;
        start();
        EQUAL(hsa_executable_destroy(stale), HSA_STATUS_ERROR_INVALID_EXECUTABLE);
        OK(hsa_init());
        OK(hsa_shut_down());
        check_that_kernels_run();
        start_spinning(allocate(host_pool, 4));
        OK(hsa_shut_down());
        EQUAL(hsa_shut_down(), HSA_STATUS_ERROR_NOT_INITIALIZED);
    }
}

CASE(a_forked_child_starts_its_own_runtime) {
    start();
    atomic_uint *count = allocate(host_pool, 4);
    hsa_signal_t running = start_spinning(count);
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        EQUAL(hsa_queue_destroy(queue), HSA_STATUS_ERROR_NOT_INITIALIZED);
        await(running, 0); /* nothing here could ever complete it */
        start();
        check_that_kernels_run();
        OK(hsa_shut_down());
        exit(0);
    }
    int status;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
    EQUAL(hsa_signal_load_scacquire(running), 1);
    ++*count;
    await(running, 0);
}

CASE(the_process_may_exit_while_a_kernel_runs) {
    start();
    EQUAL(hsa_signal_load_scacquire(start_spinning(allocate(host_pool, 4))), 1);
}

static atomic_int handled;

static bool handle_slowly(hsa_signal_value_t value, void *unused) {
    (void)value, (void)unused;
    usleep(MOMENT);
    handled++;
    return false;
}

static void launch_with_a_handler(void) {
    hsa_signal_t done = enqueue(queue, find(kernels, "store.kd"), allocate(device_pool, 4), 1);
    OK(hsa_amd_signal_async_handler(done, HSA_SIGNAL_CONDITION_EQ, 0, handle_slowly, NULL));
    ring(queue);
    await(done, 0);
}

/* Stands for HIP's destructors, which wait for the GPU and then free what handlers use. */
static void tear_down(void) {
    if (handled != 1) _exit(1);
    launch_with_a_handler();
    if (handled != 2) _exit(2);
}

CASE(handlers_that_are_due_run_before_the_exit_goes_on) {
    atexit(tear_down);
    start();
    launch_with_a_handler();
}

static hsa_status_t append_name(hsa_isa_t isa, void *names) {
    return hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, strchr(strcat(names, " "), 0));
}

CASE(a_gpu_lists_its_own_instruction_set_and_then_its_generic_one) {
    start();
    char names[256] = "";
    OK(hsa_agent_iterate_isas(gpu, append_name, names));
    OK(strcmp(names, " amdgcn-amd-amdhsa--gfx906:sramecc+:xnack- amdgcn-amd-amdhsa--gfx9-generic:xnack-"));
}

CASE(what_hip_7_asks_for_is_answered) {
    start();
    uint64_t most, limit, counters[4], converted;
    OK(hsa_agent_get_info(gpu, (hsa_agent_info_t)SCRATCH_LIMIT_MAX, &most));
    EQUAL(hsa_amd_agent_set_async_scratch_limit(gpu, most + 1), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    OK(hsa_amd_agent_set_async_scratch_limit(gpu, most / 2));
    OK(hsa_agent_get_info(gpu, (hsa_agent_info_t)SCRATCH_LIMIT_CURRENT, &limit));
    CHECK(limit > 0 && limit == most / 2);

    OK(hsa_agent_get_info(gpu, (hsa_agent_info_t)CLOCK_COUNTERS, counters));
    OK(hsa_amd_profiling_convert_tick_to_system_domain(gpu, counters[0], &converted));
    CHECK(counters[2] - converted < counters[3] / 1000000);

    uint32_t engines = 1;
    void *memory;
    OK(hsa_amd_memory_get_preferred_copy_engine(gpu, cpu, &engines));
    EQUAL(engines, 0);
    OK(hsa_amd_memory_pool_allocate(host_pool, 4, UNCACHED_FLAG, &memory));
}

CASE(an_unsupported_function_fails_and_says_so_once) {
    start();
    for (int round = 0; round < 3; round++) {
        EQUAL(hsa_amd_image_create(gpu, NULL, NULL, NULL, HSA_ACCESS_PERMISSION_RO, NULL), HSA_STATUS_ERROR);
        EQUAL(hsa_amd_interop_unmap_buffer(NULL), HSA_STATUS_ERROR);
        EQUAL(hsa_ext_program_destroy((hsa_ext_program_t){1}), HSA_STATUS_ERROR);
    }
}

CASE(null_and_confused_arguments_are_refused) {
    start();
    const hsa_status_t invalid = HSA_STATUS_ERROR_INVALID_ARGUMENT;
    uint64_t value;
    void *memory;
    hsa_queue_t *made;
    EQUAL(hsa_iterate_agents(NULL, NULL), invalid);
    EQUAL(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, NULL), invalid);
    EQUAL(hsa_agent_get_info(gpu, 9999, &value), invalid);
    EQUAL(hsa_agent_get_info((hsa_agent_t){host_pool.handle}, HSA_AGENT_INFO_NODE, &value),
          HSA_STATUS_ERROR_INVALID_AGENT);
    EQUAL(hsa_amd_memory_pool_allocate(device_pool, 0, 0, &memory), invalid);
    EQUAL(hsa_amd_memory_pool_allocate(host_pool, SIZE_MAX, 0, &memory),
          HSA_STATUS_ERROR_INVALID_ALLOCATION);
    EQUAL(hsa_memory_allocate((hsa_region_t){gpu.handle}, 8, &memory), HSA_STATUS_ERROR_INVALID_REGION);
    EQUAL(hsa_memory_copy(NULL, &value, 8), invalid);
    EQUAL(hsa_queue_create(gpu, 100, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &made), invalid);
    EQUAL(hsa_queue_create(cpu, 64, HSA_QUEUE_TYPE_MULTI, NULL, NULL, 0, 0, &made),
          HSA_STATUS_ERROR_INVALID_QUEUE_CREATION);
    EQUAL(hsa_amd_memory_lock(&value, 8, &gpu, 0, &memory), invalid);
    EQUAL(hsa_amd_agents_allow_access(1, &gpu, &(uint32_t){0}, allocate(host_pool, 4)), invalid);
    EQUAL(hsa_amd_queue_cu_set_mask(NULL, 0, NULL), HSA_STATUS_ERROR_INVALID_QUEUE);
    EQUAL(hsa_signal_destroy(queue->doorbell_signal), invalid);
    OK(hsa_queue_destroy(queue));
    EQUAL(hsa_queue_destroy(queue), HSA_STATUS_ERROR_INVALID_QUEUE);
    OK(hsa_signal_destroy(queue_error));
    EQUAL(hsa_signal_destroy(queue_error), HSA_STATUS_ERROR_INVALID_SIGNAL);
    EQUAL(hsa_executable_freeze(kernels, NULL), HSA_STATUS_ERROR_FROZEN_EXECUTABLE);

    const char *text;
    OK(hsa_status_string(HSA_STATUS_ERROR_INVALID_QUEUE, &text));
    CHECK(strstr(text, "HSA_STATUS_ERROR_INVALID_QUEUE:") == text);
    EQUAL(hsa_status_string(9999, &text), invalid);
}

static atomic_int has_entered;

/* The signal is destroyed by the shut-down, which then waits for this. */
static void restart(void *signal) {
    has_entered = 1;
    hsa_signal_wait_scacquire(*(hsa_signal_t *)signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX,
                              HSA_WAIT_STATE_BLOCKED);
    EQUAL(hsa_shut_down(), HSA_STATUS_ERROR_NOT_INITIALIZED);
    EQUAL(hsa_init(), HSA_STATUS_ERROR_INVALID_RUNTIME_STATE);
}

CASE(a_callback_cannot_block_a_shut_down) {
    start();
    static hsa_signal_t never;
    never = new_signal(1);
    OK(hsa_amd_async_function(restart, &never));
    while (!has_entered) usleep(100);
    OK(hsa_shut_down());
    start();
    check_that_kernels_run();
}
