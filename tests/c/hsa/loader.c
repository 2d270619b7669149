/* Loading code, linking it, and asking about it. */

#include "case.h"

#include <hsa/hsa_ven_amd_loader.h>

/* Adds the symbol to a list of words, with a variable's size. */
static hsa_status_t note_symbol(hsa_executable_t executable, hsa_executable_symbol_t symbol, void *list) {
    (void)executable;
    char name[100] = "";
    hsa_symbol_kind_t kind;
    uint32_t size;
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, name));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind));
    OK(hsa_executable_symbol_get_info(symbol, kind == HSA_SYMBOL_KIND_VARIABLE
                                                  ? HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE
                                                  : HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE,
                                      &size));
    sprintf(strchr(list, '\0'), " %s=%u ", name, size);
    return HSA_STATUS_SUCCESS;
}

CASE(symbols_are_listed_by_either_route) {
    start();
    static char bytes[1 << 20], by_reader[1000], deserialized[1000];
    FILE *file = fopen("kernels.hsaco", "rb");
    CHECK(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    hsa_code_object_t object;
    hsa_executable_t executable;
    OK(hsa_code_object_deserialize(bytes, size, NULL, &object));
    memset(bytes, 0, size);
    OK(hsa_executable_create(HSA_PROFILE_FULL, HSA_EXECUTABLE_STATE_UNFROZEN, "", &executable));
    OK(hsa_executable_load_code_object(executable, gpu, object, ""));
    OK(hsa_code_object_destroy(object));
    OK(hsa_executable_freeze(executable, ""));

    OK(hsa_executable_iterate_symbols(kernels, note_symbol, by_reader));
    OK(hsa_executable_iterate_symbols(executable, note_symbol, deserialized));
    EQUAL(strcmp(by_reader, deserialized), 0);
    CHECK(strstr(by_reader, " bulky.kd=16384 ") && strstr(by_reader, " zeroed=4096 "));
    hsa_executable_symbol_t symbol;
    EQUAL(hsa_executable_get_symbol(executable, NULL, "absent", gpu, 0, &symbol),
          HSA_STATUS_ERROR_INVALID_SYMBOL_NAME);

    uint32_t *out = allocate(host_pool, 4);
    hsa_signal_t done = enqueue(queue, find(executable, "follow.kd"), out, 0);
    ring(queue);
    await(done, 0);
    EQUAL(*out, 35);
}

CASE(the_host_defines_a_variable_that_code_imports) {
    start();
    hsa_executable_t importer = load("importer.hsaco");
    EQUAL(hsa_executable_freeze(importer, NULL), HSA_STATUS_ERROR_VARIABLE_UNDEFINED);
    uint32_t *cells = allocate(host_pool, 8);
    OK(hsa_executable_agent_global_variable_define(importer, gpu, "imported", cells + 1));
    OK(hsa_executable_freeze(importer, NULL));
    cells[1] = 77;
    hsa_signal_t done = enqueue(queue, find(importer, "fetch.kd"), cells, 0);
    ring(queue);
    await(done, 0);
    EQUAL(cells[0], 77);
}

CASE(the_loader_extension_finds_loaded_code) {
    start();
    hsa_ven_amd_loader_1_01_pfn_t table = {0};
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1,
                                            sizeof(hsa_ven_amd_loader_1_00_pfn_t), &table));
    CHECK(!table.hsa_ven_amd_loader_executable_iterate_loaded_code_objects);
    const void *kernel = (const void *)find(kernels, "bulky.kd"), *descriptor;
    hsa_executable_t owner;
    OK(table.hsa_ven_amd_loader_query_executable(kernel, &owner));
    EQUAL(owner.handle, kernels.handle);
    OK(table.hsa_ven_amd_loader_query_host_address(kernel, &descriptor));
    EQUAL(*(const uint32_t *)descriptor, 16384);
    EQUAL(table.hsa_ven_amd_loader_query_executable(&owner, &owner), HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

CASE(unloaded_code_cannot_be_launched) {
    start();
    uint64_t kernel = find(kernels, "store.kd");
    uint32_t *cell = allocate(host_pool, 4);
    await(launch(queue, "store.kd", cell, 1), 0);
    OK(hsa_executable_destroy(kernels));
    enqueue(queue, kernel, cell, 2);
    ring(queue);
    await(queue_error, HSA_STATUS_ERROR_INVALID_CODE_OBJECT);
    EQUAL(*cell, 1);
}
