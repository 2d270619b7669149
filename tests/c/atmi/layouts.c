/* ATMI 0.7's layouts and numbers on x86-64. This is compiled as both C and C++. */

#include <assert.h>
#include <atmi_interop_hsa.h>
#include <stddef.h>

#define SIZE(type, bytes) static_assert(sizeof(type) == (bytes), #type)
#define AT(type, field, offset) static_assert(offsetof(type, field) == (offset), #field)
#define IS(name, value) static_assert((name) == (value), #name)

SIZE(atmi_lparm_t, 152);
AT(atmi_lparm_t, groupDim, 24);
AT(atmi_lparm_t, group, 48);
AT(atmi_lparm_t, groupable, 56);
AT(atmi_lparm_t, synchronous, 57);
AT(atmi_lparm_t, acquire_scope, 60);
AT(atmi_lparm_t, release_scope, 64);
AT(atmi_lparm_t, num_required, 68);
AT(atmi_lparm_t, ATMI_REQUIRES, 72);
AT(atmi_lparm_t, num_required_groups, 80);
AT(atmi_lparm_t, required_groups, 88);
AT(atmi_lparm_t, profilable, 96);
AT(atmi_lparm_t, atmi_id, 100);
AT(atmi_lparm_t, kernel_id, 104);
AT(atmi_lparm_t, place, 112);
AT(atmi_lparm_t, task_info, 136);
AT(atmi_lparm_t, continuation_task, 144);

SIZE(atmi_cparm_t, 48);
AT(atmi_cparm_t, groupable, 8);
AT(atmi_cparm_t, profilable, 9);
AT(atmi_cparm_t, synchronous, 10);
AT(atmi_cparm_t, num_required, 12);
AT(atmi_cparm_t, ATMI_REQUIRES, 16);
AT(atmi_cparm_t, num_required_groups, 24);
AT(atmi_cparm_t, required_groups, 32);
AT(atmi_cparm_t, task_info, 40);

SIZE(atmi_place_t, 24);
AT(atmi_place_t, type, 4);
AT(atmi_place_t, device_id, 8);
AT(atmi_place_t, cu_mask, 16);
SIZE(atmi_mem_place_t, 16);
AT(atmi_mem_place_t, dev_id, 8);
AT(atmi_mem_place_t, mem_id, 12);
SIZE(atmi_task_t, 40);
SIZE(atmi_tprofile_t, 32);
AT(atmi_tprofile_t, ready_time, 8);
AT(atmi_tprofile_t, start_time, 16);
SIZE(atmi_memory_t, 16);
SIZE(atmi_device_t, 24);
SIZE(atmi_data_t, 32);
SIZE(atmi_machine_t, 184);
AT(atmi_machine_t, devices_by_type, 64);
SIZE(atmi_kernel_t, 8);

IS(ATMI_VRM, 0x700);
IS(ATMI_STATUS_UNKNOWN, 1);
IS(ATMI_STATUS_ERROR, 2);
IS(ATMI_STATUS_KERNELCOUNT_OVERFLOW, 3);
IS(ATMI_DEVTYPE_CPU, 1);
IS(ATMI_DEVTYPE_iGPU, 2);
IS(ATMI_DEVTYPE_dGPU, 4);
IS(ATMI_DEVTYPE_GPU, 6);
IS(ATMI_DEVTYPE_DSP, 8);
IS(AMDGCN, 1);
IS(X86, 2);
IS(ATMI_MEMTYPE_COARSE_GRAINED, 1);
IS(ATMI_FENCE_SCOPE_DEVICE, 1);
IS(ATMI_FENCE_SCOPE_SYSTEM, 2);
IS(ATMI_UNINITIALIZED, -1);
IS(ATMI_COMPLETED, 4);
IS(ATMI_FAILED, 9999);

/* Each kind of macro is good in both languages. */
unsigned long use_macros(int count, atmi_task_handle_t task) {
    atmi_mem_place_t host = ATMI_MEM_PLACE_ANY_CPU(0);
    ATMI_DATA(data, &count, count, host);
    ATMI_LPARM_3D(cube, count, count, 2);
    ATMI_LPARM_GPU_1D(row, task % 2, count);
    ATMI_CPARM(copy);
    ATMI_PARM_SET_DEPENDENCIES(copy, task, task);
    ATMI_PARM_SET_DEPENDENCIES(cube, task);
    return data.size + cube->WORKITEMS3D + row->WORKITEMS + copy->num_required;
}
