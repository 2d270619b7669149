/* ATMI: tasks on CPUs and AMD GPUs. Link with -latmi_runtime.
 *
 * A call that fails returns ATMI_STATUS_ERROR, ATMI_NULL_TASK_HANDLE or a null pointer, and says why
 * on standard error. Any thread may call anything, and so may a CPU task.
 */

#ifndef OFFLANE_ATMI_RUNTIME_H
#define OFFLANE_ATMI_RUNTIME_H

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>

#include "atmi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Starting and stopping ---- */

/* Starts the runtime. Tasks can then run on the CPU, and on GPUs once any call has named those. */
atmi_status_t atmi_init(atmi_devtype_t type);

/* Waits for all tasks that can still run, and frees everything. It fails if a task has failed and no
 * wait has reported a failure. The runtime can be started again. A task cannot call this. */
atmi_status_t atmi_finalize(void);

/* Every device. The answer lasts until `atmi_finalize`. */
atmi_machine_t *atmi_machine_get_info(void);

/* Is given the `hsa_queue_t` and the number of the GPU whenever a kernel with a hidden host-call
 * argument is dispatched, and returns that argument. It must not call ATMI. */
typedef unsigned long (*atmi_task_hostcall_handler_t)(void *queue, uint32_t gpu);

/* Replaces the library's own service until `atmi_finalize`. There can be one handler. */
atmi_status_t atmi_register_task_hostcall_handler(atmi_task_hostcall_handler_t fp);

/* ---- Modules ---- */

/* These load code objects, bundles, or programs with embedded code, on each GPU that they suit or at
 * one place. They stop at the first module that fails. Memory is copied. */
atmi_status_t atmi_module_register(const char **filenames, atmi_platform_type_t *types,
                                   int num_modules);
atmi_status_t atmi_module_register_to_place(const char **filenames, atmi_platform_type_t *types,
                                            int num_modules, atmi_place_t place);
atmi_status_t atmi_module_register_from_memory(void **modules, size_t *module_sizes,
                                               atmi_platform_type_t *types, int num_modules);
atmi_status_t atmi_module_register_from_memory_to_place(void **modules, size_t *module_sizes,
                                                        atmi_platform_type_t *types,
                                                        int num_modules, atmi_place_t place);

/* ---- Kernels ---- */

typedef struct atmi_kernel_s {
    uint64_t handle;
} atmi_kernel_t;

/* A CPU implementation, cast. It takes a pointer to each of up to 64 arguments, and is called for
 * each item of the grid, on several threads at once. It must not throw. */
typedef void (*atmi_generic_fp)(void);

/* Makes a kernel from `num_impls` pairs: ATMI_DEVTYPE_CPU and a function, or ATMI_DEVTYPE_GPU and a
 * name in a loaded module. Their ids count from zero.
 *
 * One with a GPU implementation also gets the next number for `atmid_task_launch`. When there are
 * ATMI_MAX_KERNEL_TYPES of those already, the result is ATMI_STATUS_KERNELCOUNT_OVERFLOW, and only
 * the host can launch the kernel. */
atmi_status_t atmi_kernel_create(atmi_kernel_t *kernel, int num_args, const size_t *arg_sizes,
                                 int num_impls, ...);

/* The same in steps, with ids of the caller's choice. Device code cannot launch such a kernel. */
atmi_status_t atmi_kernel_create_empty(atmi_kernel_t *kernel, int num_args, const size_t *arg_sizes);
atmi_status_t atmi_kernel_add_gpu_impl(atmi_kernel_t kernel, const char *impl, unsigned int id);
atmi_status_t atmi_kernel_add_cpu_impl(atmi_kernel_t kernel, atmi_generic_fp impl, unsigned int id);

/* Ends the handle. The kernel's tasks and templates still run, and device code can still launch it. */
atmi_status_t atmi_kernel_release(atmi_kernel_t kernel);

/* ---- Tasks ---- */

/* `args` has a pointer to each argument, and these are copied. The argument for a `__local` pointer
 * is the number of bytes that it points to. A synchronous launch fails if its task does. */
atmi_task_handle_t atmi_task_launch(atmi_lparm_t *lparm, atmi_kernel_t kernel, void **args);

/* The same in two steps. Neither waits. It is enough to activate the roots of a graph: a task that
 * was created to come after an inactive one is activated by the first wait that may need it. */
atmi_task_handle_t atmi_task_create(atmi_lparm_t *lparm, atmi_kernel_t kernel, void **args);
atmi_task_handle_t atmi_task_activate(atmi_task_handle_t task);

/* Makes a handle that others can wait for before the task's launch is known, and later launches it.
 * A launch that would close a cycle is refused. */
atmi_task_handle_t atmi_task_template_create(atmi_kernel_t kernel);
atmi_task_handle_t atmi_task_template_activate(atmi_task_handle_t task, atmi_lparm_t *lparm,
                                               void **args);

/* Fails if the task has, or was skipped because one that it depends on has. */
atmi_status_t atmi_task_wait(atmi_task_handle_t task);

/* In an ordered group each task follows the one before. `place` is for tasks that leave theirs open. */
#ifdef __cplusplus
atmi_status_t atmi_taskgroup_create(atmi_taskgroup_handle_t *group, bool ordered = false,
                                    atmi_place_t place = ATMI_DEFAULT_PLACE);
#else
atmi_status_t atmi_taskgroup_create(atmi_taskgroup_handle_t *group, bool ordered, atmi_place_t place);
#endif

/* Waits until the group is empty. It fails if a task has since the last wait. */
atmi_status_t atmi_taskgroup_wait(atmi_taskgroup_handle_t group);

/* Ends the handle. The group's tasks still run. */
atmi_status_t atmi_taskgroup_release(atmi_taskgroup_handle_t group);

/* ---- Memory ---- */

/* Every device can use a CPU's memory, and only its owner a GPU's. */
atmi_status_t atmi_malloc(void **ptr, size_t size, atmi_mem_place_t place);
atmi_status_t atmi_free(void *ptr);

/* These copy between any two kinds of memory. They refuse ranges that overlap, and one that runs
 * past the end of what `atmi_malloc` gave. */
atmi_status_t atmi_memcpy(void *dest, const void *src, size_t size);
atmi_task_handle_t atmi_memcpy_async(atmi_cparm_t *cparm, void *dest, const void *src, size_t size);

/* ---- Inside a CPU task ---- */

/* Elsewhere they give the null task and the default group. */
atmi_task_handle_t get_atmi_task_handle(void);
atmi_taskgroup_handle_t get_atmi_taskgroup_handle(void);

/* As in OpenCL, with work-groups of one item. Elsewhere, ids are 0 and sizes are 1. */
unsigned long get_global_id(unsigned int dim);
unsigned long get_global_size(unsigned int dim);
unsigned long get_local_id(unsigned int dim);
unsigned long get_local_size(unsigned int dim);
unsigned long get_group_id(unsigned int dim);
unsigned long get_num_groups(unsigned int dim);

#ifdef __cplusplus
}
#endif

#endif
