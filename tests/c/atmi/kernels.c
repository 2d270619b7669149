/* Implementations, arguments and grids. */

#include "case.h"

static void mark(long **log, long *digit) {
    **log = **log * 10 + *digit + 5;
}

CASE(an_implementation_is_chosen_by_id_place_or_group) {
    start();
    long *log = words(1), digit = 1;
    atmi_kernel_t kernel;
    /* All but the first pair go on the stack. */
    OK(atmi_kernel_create(&kernel, SIZES(8, 8), 4, ON_CPU(mark), ON_GPU("sum"), ON_CPU(append_on_cpu), ON_GPU("append")));
    ATMI_LPARM(parameters);
    parameters->synchronous = ATMI_TRUE;
    for (int id = 0; id < 4; id++) {
        parameters->kernel_id = id;
        atmi_task_launch(parameters, kernel, ARGS(&log, &digit));
    }
    EQUAL(*log, 611);
    parameters->kernel_id = -1;
    atmi_task_launch(parameters, kernel, ARGS(&log, &digit));
    EQUAL(*log, 611); /* the default group prefers the GPU, whose sum of one changes nothing */
    OK(atmi_taskgroup_create(&parameters->group, false, (atmi_place_t)ATMI_PLACE_CPU(0, 0)));
    atmi_task_launch(parameters, kernel, ARGS(&log, &digit));
    EQUAL(*log, 6116);
    parameters->place = (atmi_place_t)ATMI_PLACE_ANY_GPU(0);
    atmi_task_launch(parameters, kernel, ARGS(&log, &digit));
    EQUAL(*log, 6116);
    parameters->kernel_id = 2;
    REFUSED(atmi_task_launch(parameters, kernel, ARGS(&log, &digit)), "no implementation 2 for GPU 0");
}

CASE(bad_kernels_are_refused) {
    start();
    atmi_kernel_t kernel;
    FAILS(atmi_kernel_create(&kernel, SIZES(8), 1, ON_GPU("append")), "takes 2 arguments");
    FAILS(atmi_kernel_release(kernel), "not a kernel");
    FAILS(atmi_kernel_create(&kernel, SIZES(8, 4), 1, ON_GPU("append")), "argument 1 (`digit`)");
    FAILS(atmi_kernel_create(&kernel, SIZES(8, 8), 1, ON_GPU("apend")), "\"append\"");
    FAILS(atmi_kernel_create(&kernel, 0, NULL, 1, ATMI_DEVTYPE_DSP, "append"), "ATMI_DEVTYPE_DSP");
    FAILS(atmi_kernel_create(&kernel, 0, NULL, 1, ON_CPU(NULL)), "`impl` is null");
    FAILS(atmi_kernel_create(&kernel, 0, NULL, -1), "-1 implementations");
    FAILS(atmi_kernel_create(&kernel, 65, (size_t[65]){0}, 1, ON_CPU(mark)), "up to 64");
    FAILS(atmi_kernel_create_empty(NULL, 0, NULL), "`kernel` is null");
    FAILS(atmi_kernel_create_empty(&kernel, 1, NULL), "`arg_sizes` is null");
    FAILS(atmi_kernel_create_empty(&kernel, SIZES(-1)), "argument 0 has");
    kernel = appender();
    FAILS(atmi_kernel_add_gpu_impl(kernel, "sum", 1), "already has an implementation 1");
    OK(atmi_kernel_release(kernel));
    FAILS(atmi_kernel_add_cpu_impl(kernel, (atmi_generic_fp)mark, 2), "released");
}

CASE(bad_launches_are_refused) {
    start();
    long *log = words(1);
#define WITH(change, words) { ATMI_LPARM_GPU_1D(it, 0, 1); change; REFUSED(append(it, log, 1), words); }
    WITH(it = NULL, "`lparm` is null")
    WITH(it->place.device_id = 1, "device 1 of the type ATMI_DEVTYPE_GPU")
    WITH(it->place.type = 99, "type 99")
    WITH(it->place.cu_mask = 0, "mask")
    WITH(it->group = 12345, "not a task group")
    WITH(it->gridDim[1] = 1ul << 32, "32 bits")
    WITH(it->groupDim[0] = 0, "work-group")
    WITH(it->groupDim[0] = 512, "1 to 256")
    WITH(it->release_scope = 3, "no fence scope")
    WITH(it->num_required = 1, "`requires` is null")
    WITH(it->num_required_groups = -1, "-1 items")
    WITH(ATMI_PARM_SET_DEPENDENCIES(it, 12345), "not a task")
    WITH(ATMI_PARM_SET_DEPENDENCIES(it, ATMI_NULL_TASK_HANDLE), "requires[0]")
    ATMI_LPARM(parameters);
    REFUSED(atmi_task_launch(parameters, appender(), NULL), "`args` is null");
    REFUSED(atmi_task_launch(parameters, appender(), ARGS(&log, NULL)), "args[1] is null");
    FAILS(atmi_task_wait(ATMI_NULL_TASK_HANDLE), "failed launch");
    OK(atmi_taskgroup_wait(0));
    EQUAL(*log, 0);
}

#define EIGHT(item, n) item(n##0) item(n##1) item(n##2) item(n##3) item(n##4) item(n##5) item(n##6) item(n##7)
#define ALL_BUT_ONE(item) \
    item(01) item(02) item(03) item(04) item(05) item(06) item(07) EIGHT(item, 01) EIGHT(item, 02) \
    EIGHT(item, 03) EIGHT(item, 04) EIGHT(item, 05) EIGHT(item, 06) EIGHT(item, 07)
#define PARAMETER(n) , const short *p##n
#define COUNT_IF_RIGHT(n) **right += *p##n == 100 + n;

static void count_right(long **right ALL_BUT_ONE(PARAMETER)) {
    ALL_BUT_ONE(COUNT_IF_RIGHT)
}

CASE(a_cpu_task_takes_sixty_four_arguments) {
    OK(atmi_init(ATMI_DEVTYPE_CPU));
    long count = 0, *right = &count;
    short values[64];
    size_t sizes[64] = {sizeof right};
    void *arguments[64] = {&right};
    for (int i = 1; i < 64; i++) values[i] = 100 + i, sizes[i] = 2, arguments[i] = &values[i];
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, 64, sizes, 1, ON_CPU(count_right)));
    ATMI_LPARM(parameters);
    Task task = atmi_task_create(parameters, kernel, arguments);
    memset(values, 0, sizeof values);
    OK(atmi_task_wait(atmi_task_activate(task)));
    EQUAL(count, 63);
}

static void locate(long **out) {
    long digits = 0;
    for (int i = 0; i < 3; i++) digits = digits * 1000 + get_global_id(i);
    for (int i = 0; i < 3; i++) digits = digits * 1000 + get_local_size(i);
    /* Each item has its own arguments to change. */
    *out += get_group_id(0) + get_local_id(0) + get_global_size(0) * (get_global_id(1) + get_num_groups(1) * get_global_id(2));
    **out = digits;
}

static void check_grid(atmi_lparm_t *parameters, atmi_kernel_t kernel, long group_digits) {
    const unsigned long *grid = parameters->gridDim;
    long *out = words(grid[0] * grid[1] * grid[2] + 1);
    OK(atmi_task_wait(atmi_task_launch(parameters, kernel, ARGS(&out))));
    for (unsigned long z = 0; z < grid[2]; z++)
        for (unsigned long y = 0; y < grid[1]; y++)
            for (unsigned long x = 0; x < grid[0]; x++)
                EQUAL(*out++, (x * 1000000 + y * 1000 + z) * 1000000000 + group_digits);
    EQUAL(*out, 0);
}

CASE(grids_have_the_macros_shapes_on_both_kinds_of_device) {
    start();
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, SIZES(8), 2, ON_GPU("locate"), ON_CPU(locate)));
    ATMI_LPARM_3D(cube, 8, 16, 24);
    ATMI_LPARM_2D(square, 128, 16);
    ATMI_LPARM_2D(row, 64, 1);
    ATMI_LPARM_1D(nothing, 0);
    check_grid(cube, kernel, 8008008);
    check_grid(square, kernel, 64008001);
    check_grid(row, kernel, 64001001);
    check_grid(nothing, kernel, 0);
    cube->kernel_id = 1;
    check_grid(cube, kernel, 1001001);
    CHECK(get_global_id(0) == 0 && get_global_size(0) == 1 && get_global_size(3) == 1);
}

CASE(a_local_pointer_is_given_as_its_size) {
    start();
    long *values = words(64);
    for (int i = 0; i < 64; i++) values[i] = i;
    char offset = 100;
    size_t bytes = 64 * sizeof(long);
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, SIZES(1, sizeof bytes, 8), 1, ON_GPU("reverse")));
    ATMI_LPARM_1D(parameters, 64);
    OK(atmi_task_wait(atmi_task_launch(parameters, kernel, ARGS(&offset, &bytes, &values))));
    for (int i = 0; i < 64; i++) EQUAL(values[i], 163 - i);
    /* LDS may be sized for the declared 256 items. */
    ATMI_LPARM_2D(square, 64, 8);
    REFUSED(atmi_task_launch(square, kernel, ARGS(&offset, &bytes, &values)), "1 to 256");
}
