/* Kernels that launch tasks, from `enqueue.cl`. */

#include "case.h"

static atmi_kernel_t halve, record, scatter;

static void finish_halving(const char *is_first, long **values, const unsigned *half_count) {
    EQUAL(*is_first, 0);
    for (unsigned i = 1; i < 2 * *half_count; i++) **values += (*values)[i];
}

static void record_negated(long **out, const long *value) {
    **out = -*value;
}

static void load(void) {
    start();
    OK(atmi_module_register((const char *[]){"enqueue.hsaco"}, (atmi_platform_type_t[]){AMDGCN}, 1));
    /* Neither of these two takes a number. */
    OK(atmi_kernel_create(&record, SIZES(8, 8), 1, ON_CPU(record_negated)));
    appender();
    OK(atmi_kernel_create(&halve, SIZES(1, 8, 4), 2, ON_GPU("halve"), ON_CPU(finish_halving)));
    OK(atmi_kernel_create(&record, SIZES(8, 8), 2, ON_GPU("record"), ON_CPU(record_negated)));
}

static Task launch_scatter(long *out, long items, long type, long size) {
    ATMI_LPARM_1D(parameters, items);
    return atmi_task_launch(parameters, scatter, ARGS(&out, &type, &size));
}

CASE(a_task_ends_with_all_that_descend_from_it) {
    load();
    long *values = words(1024);
    for (int i = 0; i < 1024; i++) values[i] = i;
    ATMI_LPARM_1D(parameters, 512);
    ATMI_LPARM(after);
    ATMI_PARM_SET_DEPENDENCIES(after, atmi_task_launch(parameters, halve, ARGS(&(char){1}, &values, &(int){512})));
    OK(atmi_task_wait(append(after, values, 7)));
    EQUAL(*values, 1023 * 512 * 10 + 7);
}

CASE(every_item_launches_a_task_of_its_own) {
    setenv("ATMI_MAX_HSA_SIGNALS", "2", 1);
    load();
    OK(atmi_kernel_create(&scatter, SIZES(8, 8, 8), 1, ON_GPU("scatter")));
    OK(atmi_kernel_release(record));
    long *out = words(3 * 300);
    for (int i = 0; i < 3; i++) launch_scatter(out + 300 * i, 300, 1, 16);
    OK(atmi_taskgroup_wait(0));
    for (int i = 0; i < 3 * 300; i++) EQUAL(out[i], (i % 300 + 1) * (i % 2 ? -1 : 1));
}

CASE(bad_requests_and_failed_children_fail_the_task) {
    setenv("ATMI_MAX_KERNEL_TYPES", "2", 1);
    load();
    SAYS(atmi_kernel_create(&scatter, SIZES(8, 8, 8), 1, ON_GPU("scatter")),
         ATMI_STATUS_KERNELCOUNT_OVERFLOW, "ATMI_MAX_KERNEL_TYPES");
    long *out = words(2);
    FAILS(atmi_task_wait(launch_scatter(out, 2, 2, 16)), "no kernel type 2");
    FAILS(atmi_task_wait(launch_scatter(out, 2, 1l << 32 | 1, 16)), "no kernel type");
    FAILS(atmi_task_wait(launch_scatter(out, 2, 1, 12)), "argument 1 of kernel `record` ends at byte 16");
    FAILS(atmi_task_wait(launch_scatter(out, 2, 1, -1)), "launch fewer tasks");
    FAILS(atmi_task_wait(launch_scatter((long *)0x4000, 1, 1, 16)), "kernel `record`: memory fault at 0x4000");
    CHECK(out[0] == 0 && out[1] == 0);
    OK(atmi_task_wait(launch_scatter(out, 2, 1, 16)));
    CHECK(out[0] == 1 && out[1] == -2);
}
