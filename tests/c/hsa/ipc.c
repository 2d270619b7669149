/* Allocations that two processes share. */

#include "case.h"

#include <sys/wait.h>

enum { WORDS = 1 << 20 };

static hsa_status_t attach(const hsa_amd_ipc_memory_t *handle, size_t size, void *start) {
    return hsa_amd_ipc_memory_attach(handle, size, 1, &gpu, start);
}

CASE(another_process_reads_and_writes_an_exported_allocation) {
    start();
    const size_t counts[] = {3, WORDS + 3};
    for (int i = 0; i < 2; i++) {
        size_t last = counts[i] - 1, size = 4 * counts[i];
        uint32_t *cells = allocate(device_pool, size), *attached;
        hsa_amd_ipc_memory_t handle, again;
        store(cells + last, 5);
        OK(hsa_amd_ipc_memory_create(cells, size, &handle));
        OK(hsa_amd_ipc_memory_create(cells, size, &again));
        OK(memcmp(&handle, &again, sizeof handle));
        store(cells + 1, 6);
        if (fork() == 0) {
            start();
            OK(attach(&handle, size, &attached));
            CHECK(type_of(attached) == HSA_EXT_POINTER_TYPE_IPC && attached[1] == 6);
            await(launch(queue, "copy.kd", attached, (uintptr_t)(attached + last)), 0);
            OK(hsa_amd_ipc_memory_detach(attached));
            EQUAL(type_of(attached), HSA_EXT_POINTER_TYPE_UNKNOWN);
            exit(0);
        }
        int status;
        CHECK(wait(&status) > 0 && status == 0);
        EQUAL(cells[0], 5);
    }
}

CASE(an_export_loses_no_write_of_a_running_kernel) {
    start();
    enum { GROUPS = 20000 };
    atomic_uint *cells = allocate(device_pool, 4 * WORDS);
    hsa_signal_t done = enqueue(queue, find(kernels, "meet.kd"), cells, 0);
    /* Each group adds one to the first cell. */
    ((hsa_kernel_dispatch_packet_t *)queue->base_address)->grid_size_x = GROUPS;
    ring(queue);
    while (*cells == 0) usleep(10);
    hsa_amd_ipc_memory_t handle;
    OK(hsa_amd_ipc_memory_create(cells, 4 * WORDS, &handle));
    await(done, 0);
    EQUAL(*cells, GROUPS);
}

CASE(only_a_live_allocation_is_shared) {
    start();
    char *memory = allocate(device_pool, 100), *attached;
    hsa_amd_ipc_memory_t handle;
    EQUAL(hsa_amd_ipc_memory_create(memory + 4, 4, &handle), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    OK(hsa_amd_ipc_memory_create(memory, 100, &handle));
    EQUAL(attach(&handle, 2 * PAGE, &attached), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    EQUAL(hsa_amd_ipc_memory_detach(memory), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    OK(hsa_amd_memory_pool_free(memory));
    /* This one takes the same descriptor. */
    OK(hsa_amd_ipc_memory_create(allocate(device_pool, 100), 100, &(hsa_amd_ipc_memory_t){0}));
    EQUAL(attach(&handle, 100, &attached), HSA_STATUS_ERROR_INVALID_ARGUMENT);
}
