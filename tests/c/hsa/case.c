/* The functions that case.h gives the cases. */

#include "case.h"

#include <fcntl.h>

hsa_agent_t cpu, gpu;
hsa_amd_memory_pool_t host_pool, device_pool;
hsa_executable_t kernels;
hsa_queue_t *queue;
hsa_signal_t queue_error;

void equal(int64_t found, int64_t expected, const char *text, const char *file, int line) {
    if (found == expected) return;
    fprintf(stderr, "%s:%d: %s is %#llx, not %#llx\n", file, line, text, (long long)found,
            (long long)expected);
    exit(1);
}

static hsa_status_t take_first_pool(hsa_amd_memory_pool_t pool, void *first) {
    *(hsa_amd_memory_pool_t *)first = pool;
    return HSA_STATUS_INFO_BREAK;
}

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
    (void)unused;
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    *(type == HSA_DEVICE_TYPE_GPU ? &gpu : &cpu) = agent;
    hsa_amd_memory_pool_t *pool = type == HSA_DEVICE_TYPE_GPU ? &device_pool : &host_pool;
    EQUAL(hsa_amd_agent_iterate_memory_pools(agent, take_first_pool, pool), HSA_STATUS_INFO_BREAK);
    return HSA_STATUS_SUCCESS;
}

void start(void) {
    OK(hsa_init());
    OK(hsa_iterate_agents(note_agent, NULL));
    queue_error = new_signal(0);
    queue = new_queue();
    kernels = load("kernels.hsaco");
    OK(hsa_executable_freeze(kernels, NULL));
}

static void note_error(hsa_status_t status, hsa_queue_t *source, void *signal) {
    CHECK(source && signal == &queue_error);
    hsa_signal_store_screlease(queue_error, status);
}

hsa_queue_t *new_queue(void) {
    hsa_queue_t *made;
    OK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_MULTI, note_error, &queue_error, ~0u, ~0u, &made));
    return made;
}

hsa_signal_t new_signal(hsa_signal_value_t value) {
    hsa_signal_t signal;
    OK(hsa_signal_create(value, 0, NULL, &signal));
    return signal;
}

void *allocate(hsa_amd_memory_pool_t pool, size_t bytes) {
    void *memory;
    OK(hsa_amd_memory_pool_allocate(pool, bytes, 0, &memory));
    return memory;
}

hsa_amd_pointer_type_t type_of(const void *pointer) {
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(pointer, &info, NULL, NULL, NULL));
    return info.type;
}

void await(hsa_signal_t signal, hsa_signal_value_t value) {
    EQUAL(hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, value, UINT64_MAX,
                                    HSA_WAIT_STATE_BLOCKED), value);
}

hsa_executable_t load(const char *path) {
    int file = open(path, O_RDONLY);
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    OK(hsa_code_object_reader_create_from_file(file, &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL,
                                 &executable));
    OK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
    OK(hsa_code_object_reader_destroy(reader));
    close(file);
    return executable;
}

uint64_t find(hsa_executable_t executable, const char *name) {
    hsa_executable_symbol_t symbol;
    uint64_t kernel;
    OK(hsa_executable_get_symbol_by_name(executable, name, &gpu, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
    return kernel;
}

hsa_signal_t enqueue(hsa_queue_t *to, uint64_t kernel, const void *first, uint64_t second) {
    uint64_t *arguments = memset(allocate(host_pool, 256), 0, 256);
    arguments[0] = (uintptr_t)first;
    arguments[1] = second;
    hsa_signal_t done = new_signal(1);
    hsa_kernel_dispatch_packet_t *packet = to->base_address;
    packet += hsa_queue_add_write_index_relaxed(to, 1) % to->size;
    packet->setup = 1;
    packet->workgroup_size_x = packet->workgroup_size_y = packet->workgroup_size_z = 1;
    packet->grid_size_x = packet->grid_size_y = packet->grid_size_z = 1;
    packet->private_segment_size = packet->group_segment_size = 0;
    packet->kernel_object = kernel;
    packet->kernarg_address = arguments;
    packet->completion_signal = done;
    __atomic_store_n(&packet->header, HSA_PACKET_TYPE_KERNEL_DISPATCH, __ATOMIC_RELEASE);
    return done;
}

void ring(hsa_queue_t *to) {
    hsa_signal_store_relaxed(to->doorbell_signal, hsa_queue_load_write_index_relaxed(to) - 1);
}

hsa_signal_t launch(hsa_queue_t *to, const char *name, const void *first, uint64_t second) {
    hsa_signal_t done = enqueue(to, find(kernels, name), first, second);
    ring(to);
    return done;
}

void store(void *cell, uint32_t value) { await(launch(queue, "store.kd", cell, value), 0); }

void check_that_a_store_faults(void *cell) {
    hsa_signal_store_screlease(queue_error, 0);
    launch(new_queue(), "store.kd", cell, 99);
    await(queue_error, HSA_STATUS_ERROR_MEMORY_FAULT);
}
