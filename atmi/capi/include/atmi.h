/* The types of ATMI 0.7, and macros that fill them in. C, C++ and OpenCL C can all include this. */

#ifndef OFFLANE_ATMI_H
#define OFFLANE_ATMI_H

#define ATMI_VERSION 0
#define ATMI_RELEASE 7
#define ATMI_PATCH 0
#define ATMI_VRM (ATMI_VERSION << 16 | ATMI_RELEASE << 8 | ATMI_PATCH)

typedef char boolean;
#define ATMI_FALSE 0
#define ATMI_TRUE 1

typedef enum atmi_status_t {
    ATMI_STATUS_SUCCESS = 0,
    ATMI_STATUS_UNKNOWN = 1, /* a bug in the library */
    ATMI_STATUS_ERROR = 2,
    ATMI_STATUS_KERNELCOUNT_OVERFLOW = 3
} atmi_status_t;

/* What a module holds. Only AMDGCN and its aliases can be loaded. */
typedef enum {
    BRIG = 0,
    AMDGCN = 1,
    AMDGCN_HIP = AMDGCN,
    AMDGCN_CL = AMDGCN,
    AMDGCN_OMP = AMDGCN,
    X86 = 2
} atmi_platform_type_t;

typedef enum atmi_devtype_s {
    ATMI_DEVTYPE_CPU = 1,
    ATMI_DEVTYPE_iGPU = 2, /* integrated */
    ATMI_DEVTYPE_dGPU = 4, /* discrete */
    ATMI_DEVTYPE_GPU = 6,  /* both, counted together */
    ATMI_DEVTYPE_DSP = 8,
    ATMI_DEVTYPE_ALL = 15
} atmi_devtype_t;

typedef enum atmi_memtype_s {
    ATMI_MEMTYPE_FINE_GRAINED = 0,
    ATMI_MEMTYPE_COARSE_GRAINED = 1,
    ATMI_MEMTYPE_ANY = 2
} atmi_memtype_t;

typedef enum atmi_state_s {
    ATMI_UNINITIALIZED = -1, /* created, and not yet activated */
    ATMI_INITIALIZED = 0,    /* waits for other tasks */
    ATMI_READY = 1,          /* waits for a worker or a queue */
    ATMI_DISPATCHED = 2,
    ATMI_EXECUTED = 3, /* never seen: a task goes straight on to the next */
    ATMI_COMPLETED = 4,
    ATMI_FAILED = 9999 /* also if it was skipped for another's failure */
} atmi_state_t;

typedef enum atmi_task_fence_scope_s {
    ATMI_FENCE_SCOPE_NONE = 0,
    ATMI_FENCE_SCOPE_DEVICE = 1,
    ATMI_FENCE_SCOPE_SYSTEM = 2
} atmi_task_fence_scope_t;

/* No call takes these two. */
typedef enum atmi_scheduler_s { ATMI_SCHED_NONE, ATMI_SCHED_RR } atmi_scheduler_t;
typedef enum atmi_arg_type_s { ATMI_IN, ATMI_OUT, ATMI_IN_OUT } atmi_arg_type_t;

/* ---- The machine ---- */

/* Where a task runs. ATMI_DEVTYPE_ALL, or a device of -1, leaves the choice to the task's group. */
typedef struct atmi_place_s {
    unsigned int node_id; /* always 0 */
    atmi_devtype_t type;
    int device_id;         /* among the devices of that type */
    unsigned long cu_mask; /* a bit for each of a GPU's compute units */
} atmi_place_t;

/* Where memory is. A device of -1 is the first, and a memory of -1 is that for the device's own data. */
typedef struct atmi_mem_place_s {
    unsigned int node_id;
    atmi_devtype_t dev_type;
    int dev_id;
    int mem_id; /* an index into the device's `memories` */
} atmi_mem_place_t;

typedef struct atmi_memory_s {
    unsigned long capacity; /* in bytes */
    atmi_memtype_t type;
} atmi_memory_t;

typedef struct atmi_device_s {
    atmi_devtype_t type;
    unsigned int core_count;
    unsigned int memory_count;
    atmi_memory_t *memories; /* those that it can reach, its own first */
} atmi_device_t;

/* The index is a device type other than ATMI_DEVTYPE_ALL. */
typedef struct atmi_machine_s {
    unsigned int device_count_by_type[ATMI_DEVTYPE_ALL];
    atmi_device_t *devices_by_type[ATMI_DEVTYPE_ALL];
} atmi_machine_t;

/* For the program's own use. */
typedef struct atmi_data_s {
    void *ptr;
    unsigned int size;
    atmi_mem_place_t place;
} atmi_data_t;

#define ATMI_PLACE(node, kind, device, mask) {(node), (kind), (device), (mask)}
#define ATMI_PLACE_CPU_MASK(node, cpu, mask) ATMI_PLACE(node, ATMI_DEVTYPE_CPU, cpu, mask)
#define ATMI_PLACE_GPU_MASK(node, gpu, mask) ATMI_PLACE(node, ATMI_DEVTYPE_GPU, gpu, mask)
#define ATMI_PLACE_CPU(node, cpu) ATMI_PLACE_CPU_MASK(node, cpu, ~0ul)
#define ATMI_PLACE_GPU(node, gpu) ATMI_PLACE_GPU_MASK(node, gpu, ~0ul)
#define ATMI_PLACE_ANY_CPU(node) ATMI_PLACE_CPU(node, -1)
#define ATMI_PLACE_ANY_GPU(node) ATMI_PLACE_GPU(node, -1)
#define ATMI_PLACE_ANY(node) ATMI_PLACE(node, ATMI_DEVTYPE_ALL, -1, ~0ul)

#define ATMI_MEM_PLACE_NODE(node, kind, device, memory) {(node), (kind), (device), (memory)}
#define ATMI_MEM_PLACE(kind, device, memory) ATMI_MEM_PLACE_NODE(0, kind, device, memory)
#define ATMI_MEM_PLACE_CPU_MEM(node, cpu, memory) ATMI_MEM_PLACE_NODE(node, ATMI_DEVTYPE_CPU, cpu, memory)
#define ATMI_MEM_PLACE_GPU_MEM(node, gpu, memory) ATMI_MEM_PLACE_NODE(node, ATMI_DEVTYPE_GPU, gpu, memory)
#define ATMI_MEM_PLACE_CPU(node, cpu) ATMI_MEM_PLACE_CPU_MEM(node, cpu, -1)
#define ATMI_MEM_PLACE_GPU(node, gpu) ATMI_MEM_PLACE_GPU_MEM(node, gpu, -1)
#define ATMI_MEM_PLACE_ANY_CPU(node) ATMI_MEM_PLACE_CPU(node, -1)
#define ATMI_MEM_PLACE_ANY_GPU(node) ATMI_MEM_PLACE_GPU(node, -1)
#define ATMI_MEM_PLACE_ANY(node) ATMI_MEM_PLACE_NODE(node, ATMI_DEVTYPE_ALL, -1, -1)

#define ATMI_DATA(name, pointer, count, where) atmi_data_t name = {(pointer), (unsigned int)(count), where};

/* ---- Tasks ---- */

typedef unsigned long atmi_task_handle_t;
typedef unsigned long atmi_taskgroup_handle_t;

#ifndef __OPENCL_C_VERSION__
extern atmi_task_handle_t ATMI_NULL_TASK_HANDLE;              /* all ones */
extern atmi_taskgroup_handle_t ATMI_DEFAULT_TASKGROUP_HANDLE; /* zero; it is unordered */
extern atmi_place_t ATMI_DEFAULT_PLACE;                       /* all of GPU 0 */

typedef struct atmi_context_s {
    int atmi_id; /* always zero */
} atmi_context_t;

extern atmi_context_t *atmi_context; /* null until the first atmi_init */
#endif

/* In nanoseconds on CLOCK_MONOTONIC. A stage that has not been reached is zero. */
typedef struct atmi_tprofile_s {
    unsigned long dispatch_time; /* launched or activated */
    unsigned long ready_time;
    unsigned long start_time;
    unsigned long end_time;
} atmi_tprofile_t;

/* The library writes to this until the task has ended. */
typedef struct atmi_task_s {
    atmi_state_t state;
    atmi_tprofile_t profile;
} atmi_task_t;

/* `requires` is a keyword from C++20 on, where the field is called `required`. */
#if defined(__cpp_concepts)
#define ATMI_REQUIRES required
#else
#define ATMI_REQUIRES requires
#endif

/* How to launch a kernel. It is read during the call, and may then be changed or used again. */
typedef struct atmi_lparm_s {
    unsigned long gridDim[3];  /* work-items */
    unsigned long groupDim[3]; /* work-items in a GPU's work-group */
    atmi_taskgroup_handle_t group;
    boolean groupable;   /* ignored: every task can be waited for by itself */
    boolean synchronous; /* the launch waits for the task */
    atmi_task_fence_scope_t acquire_scope;
    atmi_task_fence_scope_t release_scope;
    int num_required; /* tasks to wait for */
    atmi_task_handle_t *ATMI_REQUIRES;
    int num_required_groups; /* groups to wait for, with the tasks that they have so far */
    atmi_taskgroup_handle_t *required_groups;
    boolean profilable; /* `task_info` gets the times too */
    int atmi_id;        /* ignored */
    int kernel_id;      /* the implementation, or -1 for the first that suits the place */
    atmi_place_t place;
    atmi_task_t *task_info;               /* may be null */
    atmi_task_handle_t continuation_task; /* ignored */
} atmi_lparm_t;

/* The same for a copy. */
typedef struct atmi_cparm_s {
    atmi_taskgroup_handle_t group;
    boolean groupable;
    boolean profilable;
    boolean synchronous;
    int num_required;
    atmi_task_handle_t *ATMI_REQUIRES;
    int num_required_groups;
    atmi_taskgroup_handle_t *required_groups;
    atmi_task_t *task_info;
} atmi_cparm_t;

#define WORKITEMS gridDim[0]
#define WORKITEMS2D gridDim[1]
#define WORKITEMS3D gridDim[2]

/* Each of these declares `name` as a pointer to parameters, which have no dependencies, are in the
 * default group, and do not wait. */
#define ATMI_CPARM(name)                                \
    atmi_cparm_t _##name = {0, 0, 0, 0, 0, 0, 0, 0, 0}; \
    atmi_cparm_t *name = &_##name;

#define ATMI_LPARM_SHAPED(name, x, y, z, group_x, group_y, group_z, where)                          \
    atmi_lparm_t _##name = {{(unsigned long)(x), (unsigned long)(y), (unsigned long)(z)},           \
                            {group_x, group_y, group_z}, 0, 0, 0, ATMI_FENCE_SCOPE_SYSTEM,          \
                            ATMI_FENCE_SCOPE_SYSTEM, 0, 0, 0, 0, 0, ATMI_VRM, -1, where, 0, ~0ul};  \
    atmi_lparm_t *name = &_##name;

#define ATMI_LPARM(name) ATMI_LPARM_SHAPED(name, 1, 1, 1, 1, 1, 1, ATMI_PLACE_ANY(0))
#define ATMI_LPARM_1D(name, x) ATMI_LPARM_SHAPED(name, x, 1, 1, 64, 1, 1, ATMI_PLACE_ANY(0))
#define ATMI_LPARM_2D(name, x, y) ATMI_LPARM_SHAPED(name, x, y, 1, 64, 8, 1, ATMI_PLACE_ANY(0))
#define ATMI_LPARM_3D(name, x, y, z) ATMI_LPARM_SHAPED(name, x, y, z, 8, 8, 8, ATMI_PLACE_ANY(0))
#define ATMI_LPARM_GPU_1D(name, gpu, x) ATMI_LPARM_SHAPED(name, x, 1, 1, 64, 1, 1, ATMI_PLACE_GPU(0, (int)(gpu)))
#define ATMI_LPARM_CPU_1D(name, cpu, x) ATMI_LPARM_SHAPED(name, x, 1, 1, 1, 1, 1, ATMI_PLACE_CPU(0, (int)(cpu)))
#define ATMI_LPARM_CPU(name, cpu) ATMI_LPARM_CPU_1D(name, cpu, 1)

/* Has either kind of parameters wait for the listed tasks, which it keeps in a local array. */
#define ATMI_PARM_SET_NAMED_DEPENDENCIES(parameters, array, ...) \
    atmi_task_handle_t array[] = {__VA_ARGS__};                  \
    (parameters)->ATMI_REQUIRES = array;                         \
    (parameters)->num_required = sizeof array / sizeof *array;

#define ATMI_PARM_SET_DEPENDENCIES(parameters, ...) \
    ATMI_PARM_SET_NAMED_DEPENDENCIES(parameters, ATMI_NAME_FOR(__LINE__), __VA_ARGS__)
#define ATMI_NAME_FOR(line) ATMI_PASTE(atmi_required_, line)
#define ATMI_PASTE(first, second) first##second

#endif
