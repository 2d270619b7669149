/* What the cases share. Each runs in a process of its own, in the folder of the code objects. */

#pragma once

#define _GNU_SOURCE
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CASE(name) void case_##name(void)

#define EQUAL(found, expected) equal((int64_t)(found), (int64_t)(expected), #found, __FILE__, __LINE__)
#define CHECK(condition) EQUAL(!!(condition), 1)
#define OK(call) EQUAL(call, HSA_STATUS_SUCCESS)

/* Microseconds that are long enough for something that should not happen to show itself. */
#define MOMENT 50000

#define PAGE 4096

/* These are set by `start`. */
extern hsa_agent_t cpu, gpu;
extern hsa_amd_memory_pool_t host_pool, device_pool;
extern hsa_executable_t kernels;
extern hsa_queue_t *queue;

/* Gets the status of each queue from `new_queue` that fails. */
extern hsa_signal_t queue_error;

void equal(int64_t found, int64_t expected, const char *text, const char *file, int line);

void start(void);
hsa_queue_t *new_queue(void);
hsa_signal_t new_signal(hsa_signal_value_t value);
void *allocate(hsa_amd_memory_pool_t pool, size_t bytes);
hsa_amd_pointer_type_t type_of(const void *pointer);
void await(hsa_signal_t signal, hsa_signal_value_t value);

/* An executable with the code object in that file, which is not yet frozen. */
hsa_executable_t load(const char *path);

/* Writes the packet of a kernel with one work-item, but rings no doorbell. Returns its signal. */
hsa_signal_t enqueue(hsa_queue_t *to, uint64_t kernel, const void *first, uint64_t second);
void ring(hsa_queue_t *to);
uint64_t find(hsa_executable_t executable, const char *name);

/* Starts a kernel of `kernels`. */
hsa_signal_t launch(hsa_queue_t *to, const char *name, const void *first, uint64_t second);

/* Has a kernel write four bytes, and waits for it. */
void store(void *cell, uint32_t value);
void check_that_a_store_faults(void *cell);
