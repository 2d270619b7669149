/* Reserved addresses, physical memory, and mappings of the one to the other. */

#include "newer.h"

#include <sys/resource.h>

static char *reserve(size_t size, const void *hint) {
    void *start;
    OK(hsa_amd_vmem_address_reserve_align(&start, size, (uintptr_t)hint, 0, 0));
    return start;
}

static physical_t create(size_t size) {
    physical_t physical;
    OK(hsa_amd_vmem_handle_create(device_pool, size, 1, 0, &physical));
    return physical;
}

static void allow(void *start, size_t size, hsa_access_permission_t permissions) {
    OK(hsa_amd_vmem_set_access(start, size, &(access_t){permissions, gpu}, 1));
}

static uint64_t available(void) {
    uint64_t bytes;
    OK(hsa_agent_get_info(gpu, (hsa_agent_info_t)MEMORY_AVAILABLE, &bytes));
    return bytes;
}

static uint32_t load_word(const void *cell) {
    uint32_t *result = allocate(host_pool, 4);
    await(launch(queue, "copy.kd", result, (uintptr_t)cell), 0);
    return *result;
}

CASE(a_mapping_is_reached_as_far_as_its_access_allows) {
    start();
    char *pages = reserve(3 * PAGE, NULL);
    hsa_access_permission_t permissions;
    for (int i = 0; i < 3; i++) OK(hsa_amd_vmem_map(pages + i * PAGE, PAGE, 0, create(PAGE), 0));
    check_that_a_store_faults(pages);

    /* An access and a copy may cross from one mapping to the next. */
    uint32_t word;
    allow(pages, 3 * PAGE, HSA_ACCESS_PERMISSION_RW);
    store(pages + PAGE - 2, 0x11223344);
    OK(hsa_memory_copy(&word, pages + PAGE - 2, 4));
    EQUAL(word, 0x11223344);

    allow(pages + PAGE, PAGE, HSA_ACCESS_PERMISSION_RO);
    OK(hsa_amd_vmem_get_access(pages + PAGE + 8, &permissions, gpu));
    EQUAL(permissions, HSA_ACCESS_PERMISSION_RO);
    EQUAL(load_word(pages + PAGE), 0x1122);
    check_that_a_store_faults(pages + PAGE);

    OK(hsa_amd_vmem_unmap(pages + PAGE, PAGE));
    CHECK((int)type_of(pages) == MAPPED_POINTER && (int)type_of(pages + PAGE) == RESERVED_POINTER);
    check_that_a_store_faults(pages + PAGE);
    store(pages + 2 * PAGE, 1);
    EQUAL(load_word(pages + PAGE - 4), 0x33440000);
}

CASE(physical_memory_keeps_its_contents_until_its_last_handle_and_mapping_go) {
    start();
    uint64_t before = available();
    char *pages = reserve(4 * PAGE, NULL);
    physical_t physical = create(2 * PAGE), retained, imported;
    int descriptor;
    OK(hsa_amd_vmem_map(pages, 2 * PAGE, 0, physical, 0));
    OK(hsa_amd_vmem_handle_release(physical));
    EQUAL(hsa_amd_vmem_handle_release(physical), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    allow(pages, 2 * PAGE, HSA_ACCESS_PERMISSION_RW);
    store(pages + PAGE, 7);

    OK(hsa_amd_vmem_retain_alloc_handle(&retained, pages));
    EQUAL(retained.handle, physical.handle);
    OK(hsa_amd_vmem_unmap(pages, 2 * PAGE));
    OK(hsa_amd_vmem_export_shareable_handle(&descriptor, retained, 0));
    OK(hsa_amd_vmem_import_shareable_handle(descriptor, &imported));
    close(descriptor);
    OK(hsa_amd_vmem_map(pages, PAGE, PAGE, retained, 0));
    OK(hsa_amd_vmem_map(pages + PAGE, 2 * PAGE, 0, imported, 0));
    allow(pages, 3 * PAGE, HSA_ACCESS_PERMISSION_RW);
    EQUAL(load_word(pages), 7);
    store(pages, 8);
    EQUAL(load_word(pages + 2 * PAGE), 8);

    OK(hsa_amd_vmem_handle_release(retained));
    EQUAL(before - available(), 2 * PAGE);
    OK(hsa_amd_vmem_unmap(pages, 3 * PAGE));
    EQUAL(available(), before);
}

CASE(there_may_be_more_physical_memories_than_descriptors) {
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = 64;
    OK(setrlimit(RLIMIT_NOFILE, &limit));
    start();
    for (int i = 0; i < 200; i++) create(PAGE);
    CHECK(dup(0) >= 0);
}

CASE(reservations_are_placed_as_asked_and_misuse_is_refused) {
    start();
    const hsa_status_t invalid = HSA_STATUS_ERROR_INVALID_ARGUMENT;
    void *aligned;
    OK(hsa_amd_vmem_address_reserve_align(&aligned, PAGE, 0, 1 << 26, 0));
    EQUAL((uintptr_t)aligned % (1 << 26), 0);
    OK(hsa_amd_vmem_address_free(aligned, PAGE));
    char *pages = reserve(3 * PAGE, aligned);
    CHECK(pages == aligned && reserve(PAGE, aligned) != aligned);

    physical_t physical = create(2 * PAGE);
    EQUAL(hsa_amd_vmem_handle_create(device_pool, 100, 0, 0, &physical), invalid);
    EQUAL(hsa_amd_vmem_map(pages, 3 * PAGE, 0, physical, 0), invalid);
    EQUAL(hsa_amd_vmem_map(pages + 2 * PAGE, 2 * PAGE, 0, physical, 0), invalid);
    EQUAL(hsa_amd_vmem_map(allocate(device_pool, PAGE), PAGE, 0, physical, 0), invalid);
    OK(hsa_amd_vmem_map(pages, 2 * PAGE, 0, physical, 0));
    EQUAL(hsa_amd_vmem_map(pages + PAGE, PAGE, 0, physical, 0), invalid);
    EQUAL(hsa_amd_vmem_unmap(pages, PAGE), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    EQUAL(hsa_amd_vmem_unmap(pages, 3 * PAGE), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    EQUAL(hsa_amd_vmem_address_free(pages, 3 * PAGE), HSA_STATUS_ERROR_RESOURCE_FREE);
    EQUAL(hsa_amd_vmem_import_shareable_handle(STDERR_FILENO, &physical), HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS);
}
