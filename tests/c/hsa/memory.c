/* Regions, locks, copies, fills, and what is known of a pointer. */

#include "case.h"

#include <stddef.h>

/* Sets a bit for the flags of each global region that can be allocated, and bit 0 for the LDS. */
static hsa_status_t note_region(hsa_region_t region, void *seen) {
    hsa_region_segment_t segment;
    uint32_t flags = 0;
    void *memory;
    OK(hsa_region_get_info(region, HSA_REGION_INFO_SEGMENT, &segment));
    if (segment != HSA_REGION_SEGMENT_GROUP) {
        OK(hsa_region_get_info(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags));
        OK(hsa_memory_allocate(region, 4, &memory));
        await(launch(queue, "store.kd", memory, 1), 0);
        OK(hsa_memory_free(memory));
    }
    *(uint32_t *)seen |= 1 << flags;
    return HSA_STATUS_SUCCESS;
}

CASE(regions_are_what_gcc_looks_for) {
    start();
    uint32_t seen = 0, fine = HSA_REGION_GLOBAL_FLAG_FINE_GRAINED;
    OK(hsa_agent_iterate_regions(gpu, note_region, &seen));
    EQUAL(seen, 1 | 1 << fine | 1 << (fine | HSA_REGION_GLOBAL_FLAG_KERNARG) |
                    1 << HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED);
}

CASE(pointer_info_finds_the_allocation_and_honours_the_size) {
    start();
    char *memory = allocate(device_pool, 1000);
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    hsa_agent_t *agents;
    uint32_t count;
    OK(hsa_amd_agents_allow_access(1, &cpu, NULL, memory));
    OK(hsa_amd_pointer_info_set_userdata(memory, &count));
    OK(hsa_amd_pointer_info(memory + 999, &info, malloc, &count, &agents));
    CHECK(info.type == HSA_EXT_POINTER_TYPE_HSA && info.agentBaseAddress == memory);
    CHECK(info.sizeInBytes == 1000 && info.agentOwner.handle == gpu.handle && info.userData == &count);
    CHECK(count == 2 && agents[0].handle == cpu.handle && agents[1].handle == gpu.handle);
    free(agents);

    info = (hsa_amd_pointer_info_t){.size = offsetof(hsa_amd_pointer_info_t, userData)};
    OK(hsa_amd_pointer_info(memory, &info, NULL, NULL, NULL));
    CHECK(info.sizeInBytes == 1000 && !info.userData);

    EQUAL(type_of(memory + 1000), HSA_EXT_POINTER_TYPE_UNKNOWN);
    OK(hsa_amd_memory_pool_free(memory));
    EQUAL(type_of(memory), HSA_EXT_POINTER_TYPE_UNKNOWN);
}

CASE(registering_memory_is_only_a_hint) {
    start();
    static char host[64];
    void *locked;
    OK(hsa_memory_deregister(host, sizeof host));
    EQUAL(hsa_memory_register(host, 0), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    OK(hsa_memory_register(host, sizeof host));
    EQUAL(type_of(host), HSA_EXT_POINTER_TYPE_UNKNOWN);
    OK(hsa_amd_memory_lock(host, sizeof host, NULL, 0, &locked));
    OK(hsa_memory_deregister(host, sizeof host));
    EQUAL(type_of(host), HSA_EXT_POINTER_TYPE_LOCKED);
}

CASE(an_integrated_gpu_finds_locked_memory_at_the_hosts_address) {
    setenv("OFFLANE_GPUS", "igpu", 1);
    start();
    static char host[64];
    void *locked;
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_memory_lock(host, sizeof host, NULL, 0, &locked));
    OK(hsa_amd_pointer_info(host, &info, NULL, NULL, NULL));
    CHECK(locked == host && info.agentBaseAddress == host);
    OK(hsa_amd_memory_unlock(host));
}

CASE(a_block_that_has_just_been_freed_is_still_copied) {
    start();
    uint32_t *cell = allocate(device_pool, 4), in = 5, out = 0;
    OK(hsa_amd_memory_pool_free(cell));
    OK(hsa_memory_copy(cell, &in, 4));
    OK(hsa_memory_copy(&out, cell, 4));
    EQUAL(out, 5);
    EQUAL(hsa_amd_memory_pool_free(cell), HSA_STATUS_ERROR_INVALID_ALLOCATION);
}

CASE(locked_memory_is_reached_until_it_is_unlocked) {
    start();
    static uint32_t cells[32];
    uint32_t *locked;
    OK(hsa_amd_memory_lock(cells, 64, &gpu, 1, (void **)&locked));
    await(launch(queue, "store.kd", locked + 15, 1), 0);
    EQUAL(cells[15], 1);
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    OK(hsa_amd_pointer_info(cells + 3, &info, NULL, NULL, NULL));
    CHECK(info.type == HSA_EXT_POINTER_TYPE_LOCKED && info.hostBaseAddress == cells);
    CHECK(info.agentBaseAddress == locked && locked != cells);
    OK(hsa_memory_copy(locked, locked + 15, sizeof *cells));
    EQUAL(cells[0], 1);
    check_that_a_store_faults(locked + 16);
    OK(hsa_amd_memory_unlock(cells));
    check_that_a_store_faults(locked);
    CHECK(cells[0] == 1 && cells[16] == 0);
}

CASE(fills_and_copies_are_exact_and_timed) {
    start();
    enum { WORDS = 100000 };
    static uint32_t back[WORDS + 1];
    uint32_t *words = allocate(device_pool, sizeof back);
    uint64_t before, after;
    OK(hsa_memory_copy(words, back, sizeof back));
    OK(hsa_amd_memory_fill(words + 1, 0x01020304, WORDS - 2));
    back[WORDS] = 7;
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_profiling_async_copy_enable(true));
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &before));
    OK(hsa_amd_memory_async_copy(back, cpu, words, gpu, 4 * WORDS, 0, NULL, done));
    await(done, 0);
    OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &after));
    for (int i = 0; i < WORDS; i++) EQUAL(back[i], i == 0 || i == WORDS - 1 ? 0 : 0x01020304);
    EQUAL(back[WORDS], 7);
    hsa_amd_profiling_async_copy_time_t time;
    OK(hsa_amd_profiling_get_async_copy_time(done, &time));
    CHECK(before <= time.start && time.start < time.end && time.end <= after);
}

CASE(a_box_is_copied_between_pitches) {
    start();
    uint8_t(*from)[5][8] = allocate(host_pool, 4 * 5 * 8), (*to)[4][12] = allocate(host_pool, 3 * 4 * 12);
    for (int i = 0; i < 4 * 5 * 8; i++) from[i / 40][i / 8 % 5][i % 8] = i + 1;
    memset(to, 0, 3 * 4 * 12);
    hsa_signal_t done = new_signal(1);
    OK(hsa_amd_memory_async_copy_rect(&(hsa_pitched_ptr_t){to, 12, 48}, &(hsa_dim3_t){4, 0, 1},
                                      &(hsa_pitched_ptr_t){from, 8, 40}, &(hsa_dim3_t){0, 2, 2},
                                      &(hsa_dim3_t){4, 3, 2}, gpu, hsaHostToDevice, 0, NULL, done));
    await(done, 0);
    for (int i = 0; i < 3 * 4 * 12; i++) {
        int z = i / 48, y = i / 12 % 4, x = i % 12;
        EQUAL(to[z][y][x], z >= 1 && y < 3 && x / 4 == 1 ? from[z + 1][y + 2][x - 4] : 0);
    }
}

CASE(copies_and_frees_outside_an_allocation_are_refused) {
    start();
    static char host[4096];
    char *memory = allocate(device_pool, sizeof host);
    EQUAL(hsa_memory_copy(memory + 1, host, sizeof host), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    EQUAL(hsa_amd_memory_pool_free(memory + 8), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    EQUAL(hsa_amd_memory_fill(memory + 4, 1, sizeof host / 4), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    OK(hsa_amd_memory_pool_free(memory));
    EQUAL(hsa_amd_memory_fill(memory, 1, 1), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    uint32_t word = 0;
    void *locked;
    EQUAL(hsa_amd_memory_fill(&word, 1, 1), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    OK(hsa_amd_memory_lock(&word, sizeof word, NULL, 0, &locked));
    OK(hsa_amd_memory_fill(&word, 2, 1));
    EQUAL(word, 2);
}
