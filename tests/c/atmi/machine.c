/* Starting and stopping, the machine, modules, memory, and the way to HSA. */

#include "case.h"

#include <atmi_interop_hsa.h>
#include <sys/wait.h>

static const atmi_mem_place_t HOST = ATMI_MEM_PLACE_CPU(0, 0), GPU = ATMI_MEM_PLACE_GPU(0, 0);
static atmi_platform_type_t TYPES[] = {AMDGCN, BRIG};
static const char *FILES[] = {"kernels.hsaco", "kernels.hsaco"};

CASE(the_exported_data_has_its_values) {
    EQUAL(ATMI_NULL_TASK_HANDLE, -1);
    EQUAL(ATMI_DEFAULT_TASKGROUP_HANDLE, 0);
    EQUAL(ATMI_DEFAULT_PLACE.node_id, 0);
    EQUAL(ATMI_DEFAULT_PLACE.type, ATMI_DEVTYPE_GPU);
    EQUAL(ATMI_DEFAULT_PLACE.device_id, 0);
    EQUAL(ATMI_DEFAULT_PLACE.cu_mask, -1);
    CHECK(!atmi_context);
    start();
    CHECK(atmi_context && atmi_context->atmi_id == 0);
}

CASE(handles_do_not_outlive_a_restart) {
    SAYS(atmi_machine_get_info(), NULL, "call atmi_init first");
    FAILS(atmi_init(0), "no device type");
    start();
    ATMI_LPARM(parameters);
    long *log = words(1), digit = 1;
    atmi_kernel_t kernel = appender();
    atmi_taskgroup_handle_t group = new_group(false);
    Task task = append(parameters, log, 1);
    OK(atmi_finalize());
    FAILS(atmi_finalize(), "call atmi_init first");
    start();
    FAILS(atmi_free(log), "not from atmi_malloc");
    appender(), new_group(false);
    OK(atmi_task_wait(append(parameters, words(1), 1)));
    FAILS(atmi_task_wait(task), "not a task of this runtime");
    FAILS(atmi_taskgroup_wait(group), "not a task group");
    REFUSED(atmi_task_launch(parameters, kernel, ARGS(&log, &digit)), "not a kernel");
    OK(atmi_finalize());
}

CASE(gpus_can_be_asked_for_later) {
    OK(atmi_init(ATMI_DEVTYPE_CPU));
    long *log = words(1);
    FAILS(atmi_module_register(FILES, TYPES, 1), "ATMI_DEVTYPE_GPU");
    start();
    ATMI_LPARM_GPU_1D(parameters, 0, 1);
    OK(atmi_task_wait(append(parameters, log, 7)));
    EQUAL(*log, 7);
}

CASE(a_forked_child_is_refused) {
    start();
    if (fork() == 0) {
        FAILS(atmi_taskgroup_wait(0), "before a fork");
        exit(0);
    }
    int status;
    wait(&status);
    EQUAL(status, 0);
    OK(atmi_finalize());
}

CASE(the_machine_lists_each_kind_of_device) {
    setenv("OFFLANE_GPUS", "dgpu,dsp,igpu,dgpu", 1);
    setenv("OFFLANE_GPU_CUS", "12", 1);
    setenv("OFFLANE_GPU_MEMORY", "64M", 1);
    OK(atmi_init(ATMI_DEVTYPE_ALL));
    atmi_machine_t *machine = atmi_machine_get_info();
    unsigned counts[ATMI_DEVTYPE_ALL] = {0, 1, 1, 0, 2, 0, 3, 0, 1};
    EQUAL(memcmp(machine->device_count_by_type, counts, sizeof counts), 0);
    atmi_device_t *gpus = machine->devices_by_type[ATMI_DEVTYPE_GPU];
    EQUAL(gpus[1].type, ATMI_DEVTYPE_iGPU);
    EQUAL(gpus[2].type, ATMI_DEVTYPE_dGPU);
    EQUAL(gpus[2].core_count, 12);
    EQUAL(gpus[2].memories[0].capacity, 64 << 20);
    EQUAL(gpus[2].memories[0].type, ATMI_MEMTYPE_COARSE_GRAINED);
    EQUAL(machine->devices_by_type[ATMI_DEVTYPE_CPU]->memories[0].type, ATMI_MEMTYPE_FINE_GRAINED);
    void *memory;
    for (int type = 0; type < ATMI_DEVTYPE_ALL; type++)
        for (int device = 0; device < (int)counts[type]; device++) {
            int index = machine->devices_by_type[type][device].memory_count;
            FAILS(atmi_malloc(&memory, 8, (atmi_mem_place_t)ATMI_MEM_PLACE(type, device, index)), "names memory");
            while (index--) OK(atmi_malloc(&memory, 8, (atmi_mem_place_t)ATMI_MEM_PLACE(type, device, index)));
        }
    FAILS(atmi_malloc(&memory, 8, (atmi_mem_place_t)ATMI_MEM_PLACE(ATMI_DEVTYPE_iGPU, 1, 0)), "there are 1");
    FAILS(atmi_malloc(&memory, 8, (atmi_mem_place_t)ATMI_MEM_PLACE_CPU(1, 0)), "only node 0");
    FAILS(atmi_malloc(&memory, 65 << 20, GPU), "do not fit");
    CHECK(!memory);
}

CASE(a_module_is_loaded_from_a_file_or_memory_at_a_place) {
    setenv("OFFLANE_GPUS", "3", 1);
    OK(atmi_init(ATMI_DEVTYPE_GPU));
    static char code[1 << 20];
    FILE *file = fopen(FILES[0], "rb");
    CHECK(file);
    size_t size = fread(code, 1, sizeof code, file);
    fclose(file);
    OK(atmi_module_register_to_place(FILES, TYPES, 1, (atmi_place_t)ATMI_PLACE_GPU(0, 1)));
    OK(atmi_module_register_from_memory_to_place(ARGS(code), &size, TYPES, 1, (atmi_place_t)ATMI_PLACE_GPU(0, 2)));
    long *log = words(1);
    ATMI_LPARM_GPU_1D(parameters, 0, 1);
    parameters->synchronous = ATMI_TRUE;
    REFUSED(append(parameters, log, 9), "no implementation for GPU 0");
    int devices[] = {1, 2, -1};
    for (int i = 0; i < 3; i++) {
        parameters->place.device_id = devices[i];
        append(parameters, log, i + 1);
    }
    EQUAL(*log, 123);
    FAILS(atmi_module_register_from_memory(ARGS(code), &size, TYPES, 1), "already defines the variable `factor`");
    OK(atmi_finalize());
    OK(atmi_init(ATMI_DEVTYPE_GPU));
    OK(atmi_module_register_from_memory(ARGS(code), &size, TYPES, 1));
    memset(code, 0, size);
    parameters->place.device_id = 0;
    append(parameters, log = words(1), 4);
    EQUAL(*log, 4);
}

CASE(bad_modules_are_refused) {
    OK(atmi_init(ATMI_DEVTYPE_ALL));
    size_t size = 5;
    FAILS(atmi_module_register((const char *[]){"missing.hsaco"}, TYPES, 1), "missing.hsaco");
    FAILS(atmi_module_register((const char *[]){NULL}, TYPES, 1), "is null");
    FAILS(atmi_module_register(FILES, NULL, 1), "`types` is null");
    FAILS(atmi_module_register(FILES, TYPES, 0), "no module");
    FAILS(atmi_module_register(FILES, TYPES, -1), "-1");
    FAILS(atmi_module_register(FILES, TYPES, 2), "only AMDGCN");
    FAILS(atmi_module_register_to_place(FILES, TYPES, 1, (atmi_place_t)ATMI_PLACE_CPU(0, 0)), "name a GPU");
    FAILS(atmi_module_register_from_memory(ARGS("words"), &size, TYPES, 1), "cannot load");
    FAILS(atmi_module_register_from_memory(ARGS(NULL), &size, TYPES, 1), "module 0");
    OK(atmi_module_register(FILES, TYPES, 1));
}

CASE(copies_are_tasks_and_keep_their_memory) {
    start();
    long in[100], out[100] = {0}, *there, *spare;
    for (int i = 0; i < 100; i++) in[i] = i;
    OK(atmi_malloc((void **)&there, sizeof in, GPU));
    OK(atmi_malloc((void **)&spare, sizeof in, GPU));
    atmi_kernel_t scale;
    OK(atmi_kernel_create(&scale, SIZES(8), 1, ON_GPU("scale")));
    ATMI_CPARM(copy);
    ATMI_LPARM_1D(launch, 100);
    ATMI_PARM_SET_DEPENDENCIES(copy, gate(0));
    ATMI_PARM_SET_DEPENDENCIES(launch, atmi_memcpy_async(copy, there, in, sizeof in));
    ATMI_PARM_SET_DEPENDENCIES(copy, atmi_task_launch(launch, scale, ARGS(&there)));
    copy->group = new_group(true);
    atmi_memcpy_async(copy, spare, there, sizeof in);
    atmi_memcpy_async(copy, out, spare, sizeof in);
    OK(atmi_free(spare));
    open_gate();
    OK(atmi_taskgroup_wait(copy->group));
    for (int i = 0; i < 100; i++) EQUAL(out[i], 3 * i);
    atmi_task_t info = {0};
    copy->synchronous = copy->profilable = ATMI_TRUE;
    copy->task_info = &info;
    atmi_memcpy_async(copy, out, there + 99, 8);
    EQUAL(out[0], 297);
    CHECK(info.state == ATMI_COMPLETED && info.profile.end_time);
}

CASE(bad_copies_and_frees_are_refused) {
    start();
    long own[4], *four = words(4);
    ATMI_CPARM(copy);
    FAILS(atmi_memcpy(four + 1, own, 32), "32 bytes at offset 8 of an allocation of 32");
    REFUSED(atmi_memcpy_async(copy, own, four + 3, 9), "`src` is 9 bytes");
    FAILS(atmi_memcpy(own, own + 1, 9), "overlap");
    FAILS(atmi_memcpy(NULL, own, 1), "`dest`");
    FAILS(atmi_memcpy(own, four, -1), "cannot be");
    REFUSED(atmi_memcpy_async(NULL, own, four, 8), "`cparm` is null");
    FAILS(atmi_malloc(NULL, 8, HOST), "`ptr` is null");
    OK(atmi_memcpy(NULL, NULL, 0));
    FAILS(atmi_free(four + 1), "not from atmi_malloc");
    OK(atmi_free(four));
    FAILS(atmi_free(four), "freed already");
    OK(atmi_free(NULL));
}

CASE(variables_and_segment_sizes_are_found) {
    start();
    void *factor;
    unsigned size;
    long *value = words(1), seven = 7;
    OK(atmi_interop_hsa_get_symbol_info(GPU, "factor", &factor, &size));
    EQUAL(size, 8);
    OK(atmi_memcpy(value, factor, size));
    OK(atmi_memcpy(factor, &seven, size));
    atmi_kernel_t scale;
    OK(atmi_kernel_create(&scale, SIZES(8), 1, ON_GPU("scale")));
    ATMI_LPARM(parameters);
    OK(atmi_task_wait(atmi_task_launch(parameters, scale, ARGS(&value))));
    EQUAL(*value, 21);
    FAILS(atmi_interop_hsa_get_symbol_info(GPU, "fact", &factor, &size), "no variable `fact`");
    FAILS(atmi_interop_hsa_get_symbol_info(HOST, "factor", &factor, &size), "name a GPU");
#define ASK(name, what) atmi_interop_hsa_get_kernel_info(GPU, name, HSA_EXECUTABLE_SYMBOL_INFO_##what, &size)
    OK(ASK("reverse", KERNEL_GROUP_SEGMENT_SIZE));
    EQUAL(size, 128);
    OK(ASK("append", KERNEL_KERNARG_SEGMENT_SIZE));
    EQUAL(size, 16);
    OK(ASK("append", KERNEL_PRIVATE_SEGMENT_SIZE));
    EQUAL(size, 0);
    FAILS(ASK("append", NAME), "attribute");
    FAILS(ASK("nothing", KERNEL_GROUP_SEGMENT_SIZE), "no kernel `nothing`");
}

/* This one runs with Offlane's libhsa-runtime64. */
CASE(agents_and_pools_work_with_the_programs_own_hsa) {
    setenv("OFFLANE_HSA", "auto", 1);
    OK(atmi_init(ATMI_DEVTYPE_ALL));
    hsa_agent_t agent;
    hsa_amd_memory_pool_t pool;
    char name[64];
    size_t size;
    OK(atmi_interop_hsa_get_agent(ATMI_DEFAULT_PLACE, &agent));
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name));
    EQUAL(strcmp(name, "gfx906"), 0);
    OK(atmi_interop_hsa_get_memory_pool(GPU, &pool));
    OK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, &size));
    EQUAL(size, atmi_machine_get_info()->devices_by_type[ATMI_DEVTYPE_GPU]->memories[0].capacity);
    OK(atmi_finalize());
    setenv("OFFLANE_HSA", "emulated", 1);
    OK(atmi_init(ATMI_DEVTYPE_ALL));
    SAYS(atmi_interop_hsa_get_agent(ATMI_DEFAULT_PLACE, &agent), ATMI_STATUS_SUCCESS, "offlane run --gpu");
}

static unsigned long buffer_for(void *queue, uint32_t gpu) {
    return ((hsa_queue_t *)queue)->size * 10 + gpu;
}

CASE(a_handler_gives_the_host_call_buffer) {
    setenv("OFFLANE_GPUS", "2", 1);
    setenv("ATMI_MAX_HSA_QUEUE_SIZE", "128", 1);
    OK(atmi_register_task_hostcall_handler(buffer_for));
    FAILS(atmi_register_task_hostcall_handler(buffer_for), "already");
    start();
    long *out = words(1);
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, SIZES(8), 1, ON_GPU("show_host_call_buffer")));
    ATMI_LPARM_GPU_1D(parameters, 1, 1);
    OK(atmi_task_wait(atmi_task_launch(parameters, kernel, ARGS(&out))));
    EQUAL(*out, 1281);
}
