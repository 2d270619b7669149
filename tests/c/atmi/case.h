/* What the cases share. Each runs in a process of its own, in the folder of `kernels.hsaco`. */

#pragma once

#define _GNU_SOURCE
#include <atmi_runtime.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CASE(name) void case_##name(void)

#define EQUAL(found, expected) equal((int64_t)(found), (int64_t)(expected), #found, __FILE__, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, ATMI_STATUS_SUCCESS)

/* The call gives `result`, and its line on standard error has `words`. */
#define SAYS(call, result, words) \
    (overhear(), overheard((int64_t)(call), (int64_t)(result), words, #call, __FILE__, __LINE__))
#define FAILS(call, words) SAYS(call, ATMI_STATUS_ERROR, words)
#define REFUSED(launch, words) SAYS(launch, ATMI_NULL_TASK_HANDLE, words)

/* Microseconds that are long enough for something that should not happen to show itself. */
#define MOMENT 50000

#define ARGS(...) ((void *[]){__VA_ARGS__})
#define SIZES(...) (int)(sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t)), ((size_t[]){__VA_ARGS__})
#define ON_CPU(function) ATMI_DEVTYPE_CPU, (atmi_generic_fp)(function)
#define ON_GPU(name) ATMI_DEVTYPE_GPU, (name)

typedef atmi_task_handle_t Task;

void equal(int64_t found, int64_t expected, const char *text, const char *file, int line);
void overhear(void);
void overheard(int64_t found, int64_t expected, const char *words, const char *text, const char *file,
               int line);

/* Starts ATMI, and loads the kernels. */
void start(void);

/* Zeros that every device can use. */
long *words(size_t count);

/* `append(log, digit)` makes `*log` ten times as large and adds the digit. It has the implementations
 * 0 for the GPU and 1 for the CPU. */
atmi_kernel_t appender(void);
void append_on_cpu(long **log, long *digit);

/* Launches that with `parameters`. */
Task append(atmi_lparm_t *parameters, long *log, long digit);

/* A CPU task that runs until `open_gate` is called. */
Task gate(atmi_taskgroup_handle_t group);
void open_gate(void);

atmi_taskgroup_handle_t new_group(bool is_ordered);
