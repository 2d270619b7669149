/* Dependencies, groups, templates, and failures. */

#include "case.h"

#include <pthread.h>
#include <time.h>

CASE(a_task_waits_for_more_tasks_than_a_packet_holds) {
    start();
    long count = 14, *values = words(count);
    Task before[14], first = gate(0);
    for (int i = 0; i < count; i++) {
        ATMI_LPARM(parameters);
        parameters->kernel_id = i == 6;
        ATMI_PARM_SET_DEPENDENCIES(parameters, first);
        before[i] = append(parameters, values + i, 1 << i);
    }
    atmi_kernel_t sum;
    OK(atmi_kernel_create(&sum, SIZES(8, 8), 1, ON_GPU("sum")));
    ATMI_LPARM(parameters);
    parameters->requires = before;
    parameters->num_required = count;
    Task last = atmi_task_launch(parameters, sum, ARGS(&values, &count));
    open_gate();
    OK(atmi_task_wait(last));
    EQUAL(*values, (1 << 14) - 1);
}

CASE(groups_order_their_tasks_and_each_other) {
    start();
    long *log = words(1);
    ATMI_LPARM(parameters);
    atmi_taskgroup_handle_t first = parameters->group = new_group(true), second = new_group(false);
    gate(first);
    for (int digit = 1; digit < 9; digit++) {
        parameters->kernel_id = digit % 3 == 0;
        append(parameters, log, digit);
    }
    parameters->group = second;
    parameters->required_groups = &first;
    parameters->num_required_groups = 1;
    append(parameters, log, 9);
    OK(atmi_taskgroup_release(first));
    usleep(MOMENT);
    EQUAL(*log, 0);
    open_gate();
    OK(atmi_taskgroup_wait(second));
    EQUAL(*log, 123456789);
    REFUSED(append(parameters, log, 0), "released");
    FAILS(atmi_taskgroup_release(first), "released");
    FAILS(atmi_taskgroup_release(ATMI_DEFAULT_TASKGROUP_HANDLE), "default group");
    FAILS(atmi_taskgroup_create(&first, false, (atmi_place_t)ATMI_PLACE_GPU(0, 1)), "device 1");
}

static unsigned long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ul + time.tv_nsec;
}

CASE(a_created_task_shows_its_states_and_times) {
    start();
    for (int id = 0; id < 2; id++) {
        long *log = words(1), digit = 4;
        atmi_task_t info = {0};
        ATMI_LPARM(parameters);
        ATMI_PARM_SET_DEPENDENCIES(parameters, gate(0));
        parameters->kernel_id = id;
        parameters->task_info = &info;
        parameters->profilable = ATMI_TRUE;
        Task task = atmi_task_create(parameters, appender(), ARGS(&log, &digit));
        EQUAL(info.state, ATMI_UNINITIALIZED);
        unsigned long activated = now();
        EQUAL(atmi_task_activate(task), task);
        REFUSED(atmi_task_activate(task), "active already");
        EQUAL(info.state, ATMI_INITIALIZED);
        unsigned long opened = now();
        open_gate();
        OK(atmi_task_wait(task));
        CHECK(info.state == ATMI_COMPLETED && *log == 4);
        atmi_tprofile_t it = info.profile;
        unsigned long times[] = {activated, it.dispatch_time, opened, it.ready_time, it.start_time, it.end_time, now()};
        for (int i = 1; i < 7; i++) EQUAL(times[i - 1] <= times[i] ? 0 : i, 0);
    }
}

CASE(activating_the_roots_of_a_graph_is_enough) {
    start();
    for (int way = 0; way < 2; way++) {
        long *log = words(1);
        Task tasks[4];
        ATMI_LPARM(parameters);
        for (long i = 0; i < 4; i++) {
            tasks[i] = atmi_task_create(parameters, appender(), ARGS(&log, &(long){i + 1}));
            parameters->requires = tasks + i;
            parameters->num_required = 1;
        }
        OK(atmi_task_wait(atmi_task_activate(tasks[0])));
        usleep(MOMENT);
        EQUAL(*log, 1);
        OK(way ? atmi_taskgroup_wait(0) : atmi_task_wait(tasks[3]));
        EQUAL(*log, 1234);
        EQUAL(atmi_task_activate(tasks[2]), tasks[2]);
        REFUSED(atmi_task_activate(tasks[2]), "active already");
    }
}

static void nothing(void) {}

CASE(only_the_latest_tasks_that_a_wait_started_can_still_be_activated) {
    enum { LIMIT = 1 << 16, ROUNDS = 3 };
    start();
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, 0, NULL, 1, ATMI_DEVTYPE_CPU, (atmi_generic_fp)nothing));
    Task first[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        ATMI_LPARM_CPU(parameters, 0);
        Task root = atmi_task_create(parameters, kernel, NULL);
        parameters->requires = &root;
        parameters->num_required = 1;
        first[round] = atmi_task_create(parameters, kernel, NULL);
        for (int i = 1; i < LIMIT; i++)
            atmi_task_create(parameters, kernel, NULL);
        atmi_task_activate(root);
        OK(atmi_task_wait(first[round]));
    }
    EQUAL(atmi_task_activate(first[ROUNDS - 1]), first[ROUNDS - 1]);
    REFUSED(atmi_task_activate(first[0]), "active already");
}

static atmi_kernel_t splitter, joiner;

static void join(long **parts, long **result) {
    **result = (*parts)[0] + (*parts)[1];
    free(*parts);
}

/* Fills the template `done` with what puts Fibonacci's number `n` in `result`. */
static void split(Task *done, int *n, long **result) {
    long *parts = calloc(2, sizeof *parts);
    ATMI_LPARM(parameters);
    Task halves[2];
    for (int i = 0; i < 2 && *n > 1; i++) {
        halves[i] = atmi_task_template_create(joiner);
        atmi_task_launch(parameters, splitter, ARGS(&halves[i], &(int){*n - 1 - i}, &(long *){parts + i}));
    }
    if (*n == 1) *parts = 1;
    parameters->requires = halves;
    parameters->num_required = *n > 1 ? 2 : 0;
    EQUAL(atmi_task_template_activate(*done, parameters, ARGS(&parts, result)), *done);
}

CASE(tasks_launch_tasks_and_fill_templates) {
    OK(atmi_init(ATMI_DEVTYPE_CPU));
    OK(atmi_kernel_create(&splitter, SIZES(8, 4, 8), 1, ON_CPU(split)));
    OK(atmi_kernel_create(&joiner, SIZES(8, 8), 1, ON_CPU(join)));
    long result = 0;
    Task done = atmi_task_template_create(joiner);
    ATMI_LPARM(parameters);
    atmi_task_launch(parameters, splitter, ARGS(&done, &(int){16}, &(long *){&result}));
    OK(atmi_task_wait(done));
    EQUAL(result, 987);
}

CASE(a_cycle_and_a_forgotten_template_are_errors) {
    start();
    long *log = words(1), digit = 1;
    Task template = atmi_task_template_create(appender());
    ATMI_LPARM(parameters);
    ATMI_PARM_SET_DEPENDENCIES(parameters, template);
    Task after = append(parameters, log, 2);
    ATMI_PARM_SET_DEPENDENCIES(parameters, after);
    REFUSED(atmi_task_template_activate(template, parameters, ARGS(&log, &digit)), "cycle");
    REFUSED(atmi_task_activate(template), "template");
    parameters->num_required = 0;
    EQUAL(atmi_task_template_activate(template, parameters, ARGS(&log, &digit)), template);
    REFUSED(atmi_task_template_activate(template, parameters, ARGS(&log, &digit)), "already");
    OK(atmi_task_wait(after));
    EQUAL(*log, 12);
    FAILS(atmi_task_wait(atmi_task_template_create(appender())), "never activated");
}

static void introspect(unsigned long **out) {
    (*out)[2 * get_global_id(0)] = get_atmi_task_handle();
    (*out)[2 * get_global_id(0) + 1] = get_atmi_taskgroup_handle();
    usleep(1000);
}

static void finalize(void) {
    FAILS(atmi_finalize(), "from outside");
}

CASE(a_task_knows_its_handles_and_cannot_finalize) {
    OK(atmi_init(ATMI_DEVTYPE_CPU));
    long *out = words(40);
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, SIZES(8), 2, ON_CPU(introspect), ON_CPU(finalize)));
    ATMI_LPARM_CPU_1D(parameters, 0, 20);
    parameters->synchronous = ATMI_TRUE;
    for (int round = 0; round < 2; round++, parameters->group = new_group(false)) {
        Task task = atmi_task_launch(parameters, kernel, ARGS(&out));
        for (int i = 0; i < 40; i++) EQUAL(out[i], i % 2 ? parameters->group : task);
    }
    EQUAL(get_atmi_task_handle(), ATMI_NULL_TASK_HANDLE);
    parameters->kernel_id = parameters->WORKITEMS = 1;
    OK(atmi_task_wait(atmi_task_launch(parameters, kernel, ARGS(&out))));
}

static void count_down(long **log, long *digit) {
    usleep(1000);
    append_on_cpu(log, digit);
    ATMI_LPARM(parameters);
    if (--*digit) atmi_task_launch(parameters, splitter, ARGS(log, digit));
}

CASE(finalize_waits_for_what_can_run) {
    start();
    long log = 0, *pointer = &log, digit = 9;
    OK(atmi_kernel_create(&splitter, SIZES(8, 8), 1, ON_CPU(count_down)));
    ATMI_LPARM(parameters);
    atmi_task_create(parameters, splitter, ARGS(&pointer, &digit));
    atmi_task_launch(parameters, splitter, ARGS(&pointer, &digit));
    OK(atmi_finalize());
    EQUAL(log, 987654321);
}

CASE(a_fault_fails_its_task_and_those_after_it) {
    start();
    long *log = words(2);
    atmi_task_t info = {0};
    ATMI_LPARM(parameters);
    ATMI_PARM_SET_DEPENDENCIES(parameters, gate(0));
    Task wild = append(parameters, (long *)0x4000, 1), apart = append(parameters, log, 2);
    ATMI_PARM_SET_DEPENDENCIES(parameters, wild);
    parameters->task_info = &info;
    Task after = append(parameters, log + 1, 3);
    open_gate();
    FAILS(atmi_task_wait(wild), "kernel `append`: memory fault at 0x4000");
    FAILS(atmi_task_wait(after), "skipped");
    EQUAL(info.state, ATMI_FAILED);
    OK(atmi_task_wait(apart));
    FAILS(atmi_taskgroup_wait(0), "0x4000");
    OK(atmi_taskgroup_wait(0));
    ATMI_LPARM(again);
    again->synchronous = ATMI_TRUE;
    REFUSED(append(again, NULL, 1), "memory fault");
    append(again, log, 4);
    CHECK(log[0] == 24 && log[1] == 0);
    OK(atmi_finalize());
}

CASE(finalize_tells_of_a_fault_that_nobody_waited_for) {
    start();
    ATMI_LPARM(parameters);
    append(parameters, (long *)0x4000, 1);
    FAILS(atmi_finalize(), "0x4000");
    start();
    FAILS(atmi_task_wait(append(parameters, (long *)0x5000, 1)), "0x5000");
    append(parameters, (long *)0x6000, 1);
    FAILS(atmi_finalize(), "0x6000");
    start();
    OK(atmi_finalize());
}

static long late_log;

static void check_late_log(void) {
    if (late_log != 12) _exit(1);
}

static void append_slowly(long **log, long *digit) {
    usleep(MOMENT);
    append_on_cpu(log, digit);
}

CASE(an_exit_without_finalize_finishes_the_tasks) {
    atexit(check_late_log);
    start();
    long *log = &late_log, digits[] = {1, 2};
    atmi_kernel_t kernel;
    OK(atmi_kernel_create(&kernel, SIZES(8, 8), 1, ON_CPU(append_slowly)));
    ATMI_LPARM_CPU(parameters, 0);
    Task root = atmi_task_create(parameters, kernel, ARGS(&log, &digits[0]));
    ATMI_PARM_SET_DEPENDENCIES(parameters, root);
    atmi_task_create(parameters, kernel, ARGS(&log, &digits[1]));
    EQUAL(atmi_task_activate(root), root);
}

static void *append_in_order(void *unused) {
    ATMI_LPARM(parameters);
    parameters->group = new_group(true);
    for (int round = 0; round < 20; round++) {
        long *log = words(1);
        for (int digit = 1; digit < 10; digit++) {
            parameters->kernel_id = digit % 4 == 0;
            append(parameters, log, digit);
        }
        OK(atmi_taskgroup_wait(parameters->group));
        EQUAL(*log, 123456789);
        OK(atmi_free(log));
    }
    return unused;
}

CASE(threads_share_a_few_signals) {
    setenv("ATMI_MAX_HSA_SIGNALS", "3", 1);
    start();
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, append_in_order, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    OK(atmi_finalize());
}
