/* Managed memory, as HIP 7 allocates it and as earlier versions do. */

#include "newer.h"

#include <sys/mman.h>

static void set(void *start, size_t size, uint64_t attribute, uint64_t value) {
    OK(hsa_amd_svm_attributes_set(start, size, &(hsa_amd_svm_attribute_pair_t){attribute, value}, 1));
}

static uint64_t get(void *start, size_t size, uint64_t attribute) {
    hsa_amd_svm_attribute_pair_t pair = {attribute, gpu.handle};
    OK(hsa_amd_svm_attributes_get(start, size, &pair, 1));
    return attribute == HSA_AMD_SVM_ATTRIB_ACCESS_QUERY ? pair.attribute : pair.value;
}

static char *map(void *address, size_t size) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    char *pages = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

CASE(managed_pages_of_ours_are_reached_until_they_are_freed) {
    start();
    uint32_t *cells;
    OK(hsa_amd_vmem_address_reserve_align((void **)&cells, 100, 0, PAGE, NO_REGISTER));
    set(cells, 100, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle);
    store(cells + 3, 5);
    EQUAL(cells[3], 5);
    OK(hsa_amd_vmem_address_free(cells, 100));
    check_that_a_store_faults(cells);
}

CASE(a_gpus_memory_cannot_be_managed_nor_unmapped_memory_locked) {
    start();
    hsa_amd_svm_attribute_pair_t pair = {HSA_AMD_SVM_ATTRIB_READ_MOSTLY, 1};
    void *block = allocate(device_pool, PAGE), *locked;
    EQUAL(hsa_amd_svm_attributes_set(block, PAGE, &pair, 1), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    EQUAL(hsa_amd_svm_attributes_get(block, PAGE, &pair, 1), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    char *pages = map(NULL, 3 * PAGE);
    EQUAL(munmap(pages + PAGE, PAGE), 0);
    EQUAL(hsa_amd_memory_lock(pages, 3 * PAGE, NULL, 0, &locked), HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

CASE(managed_pages_of_the_clients_are_reached_while_they_are_mapped) {
    start();
    char *pages = map(NULL, 4 * PAGE);
    set(pages, 3 * PAGE, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle);
    check_that_a_store_faults(pages + 3 * PAGE);

    /* Advice on a part may look like a new allocation, and must take nothing away. */
    set(pages + PAGE, 100, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle);
    set(pages + 3 * PAGE + 8, 1, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE, gpu.handle);
    for (int i = 1; i < 4; i++) {
        store(pages + i * PAGE - 2, 0x01000000);
        EQUAL(pages[i * PAGE + 1], 1);
    }
    OK(mprotect(pages + PAGE, PAGE, PROT_READ));
    check_that_a_store_faults(pages + PAGE);
    /* Between the others, the hole is too small for any mapping of the runtime's. */
    OK(munmap(pages + PAGE, PAGE));
    check_that_a_store_faults(pages + PAGE);
}

CASE(advice_is_remembered_by_the_page_until_the_pages_are_new) {
    start();
    char *pages = map(NULL, 2 * PAGE);
    EQUAL(get(pages, PAGE, HSA_AMD_SVM_ATTRIB_ACCESS_QUERY), HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS);
    set(pages, 2 * PAGE, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle);
    set(pages + 9, 1, HSA_AMD_SVM_ATTRIB_READ_MOSTLY, 1);
    set(pages, PAGE, HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG, HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED);
    set(pages, 2 * PAGE, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle);
    EQUAL(get(pages, PAGE, HSA_AMD_SVM_ATTRIB_ACCESS_QUERY), HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE);
    EQUAL(get(pages, PAGE, HSA_AMD_SVM_ATTRIB_READ_MOSTLY), 1);
    EQUAL(get(pages, PAGE + 1, HSA_AMD_SVM_ATTRIB_READ_MOSTLY), 0);
    EQUAL(get(pages, PAGE + 1, HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG), HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE);

    hsa_signal_t gate = new_signal(1), done = new_signal(1);
    OK(hsa_amd_svm_prefetch_async(pages, PAGE, gpu, 1, &gate, done));
    EQUAL(hsa_signal_load_scacquire(done), 1);
    hsa_signal_store_screlease(gate, 0);
    await(done, 0);
    EQUAL(get(pages, PAGE, HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION), gpu.handle);

    set(map(pages, 2 * PAGE), 2 * PAGE, HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE, gpu.handle);
    EQUAL(get(pages, PAGE, HSA_AMD_SVM_ATTRIB_READ_MOSTLY), 0);
}
