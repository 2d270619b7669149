// Kernels and hosts that reach for memory that is not theirs.

#include <assert.h>
#include <fcntl.h>
#include <unistd.h>
#include <pthread.h>

#include "mistakes.h"

struct line {
    int count;
    int *cells;
};

static int table[N];

int *shared_cells;
#pragma omp declare target(shared_cells)

static void never_mapped(void) {
    int *counts = filled(N, 0), *other = filled(N, 1);
#pragma omp target map(other[0:N]) EITHER(, map(counts[0:N]))
    for (int i = 0; i < N; i++) counts[i] += other[i]; //! host-pointer counts: map(tofrom: counts[0:N])
    RESULT(counts[N - 1] == 1);
}

static void second_of_two(void) {
    int *first = filled(N, 0), *second = filled(N, 1), sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum) EITHER(, map(second[0:N]))
    for (int i = 0; i < N; i++) sum += second[i] + !first; //! host-pointer second: map(tofrom: second[0:N])
    RESULT(sum == N);
}

static void shallow_struct(void) {
    struct line row = {N, filled(N, 0)};
#pragma omp target map(row) EITHER(, map(row.cells[0:N]))
    for (int i = 0; i < row.count; i++) row.cells[i] = 2; //! host-pointer row: map(tofrom: row.cells[0:N])
    RESULT(row.cells[N - 1] == 2);
}

static void one_of_many_structs(void) {
    struct line *lines = calloc(3, sizeof *lines);
    for (int i = 0; i < 3; i++) lines[i].cells = filled(N, i);
#pragma omp target enter data map(to: lines[0:3])
    for (int i = 0; i < 2 + fixed; i++) {
#pragma omp target enter data map(to: lines[i].cells[0:N])
    }
    int sum = 0;
#pragma omp target map(sum)
    for (int i = 0; i < 3; i++) {
        const int *cells = lines[i].cells;
        sum += cells[5]; //! host-pointer lines: map(tofrom: lines[2].cells[0:N])
    }
    RESULT(sum == 3);
}

static void through_memcpy(void) {
    int *source = filled(LARGE, 3), *copy = filled(LARGE, 0), bytes = (LARGE - fixed) * sizeof(int);
#pragma omp target map(copy[0:LARGE]) EITHER(, map(source[0:LARGE]))
    {
        memcpy(copy, source, bytes); //! host-pointer source: map(tofrom: source[0:N])
        KEEP_FRAME;
    }
    RESULT(copy[9] == 3);
}

static void host_pointer_as_device_pointer(void) {
    int *work = EITHER(malloc(sizeof *work), omp_target_alloc(sizeof *work, 0));
#pragma omp target is_device_ptr(work)
    *work = 6; //! host-pointer work: omp_target_alloc
    EITHER(free(work), omp_target_free(work, 0));
}

int twice(int value) { return 2 * value; }
#ifdef FIX
#pragma omp declare target to(twice) indirect
#endif

static void host_function(void) {
    int (*volatile chosen)(int) = twice;
    int (*function)(int) = chosen;
    int result = 0;
#pragma omp target map(from: result)
    result = function(4) + 1; //! host-pointer function: to(twice) indirect
    RESULT(result == 9);
}

static void null_global(void) {
    int *cells = filled(N, 1);
    if (fixed) {
        shared_cells = cells;
#pragma omp target enter data map(to: shared_cells[0:N])
    }
    int last = 0;
#pragma omp target map(from: last) defaultmap(none)
    last = shared_cells[N - 1]; //! invalid-access shared_cells: map(tofrom: shared_cells[0:N])
    RESULT(last == 1);
}

static void one_short(void) {
    int count = N - 1 + fixed, sum = 0, *samples = filled(N, 5);
#pragma omp target map(to: samples[0:count]) map(sum)
    for (int i = 0; i < N; i++) sum += samples[i]; //! out-of-bounds samples: map(to: samples[0:64])
    RESULT(sum == 5 * N);
}

static void one_short_of_many(void) {
    int count = LARGE - 1 + fixed, *values = filled(LARGE, 0);
#pragma omp target teams distribute parallel for map(values[0:count])
    for (int i = 0; i < LARGE; i++) values[i] = i; //! out-of-bounds values: values[0:1048576]
    RESULT(values[LARGE - 1] == LARGE - 1);
}

static void one_byte_short(void) {
    char text[30] = {0};
    int sum = 0;
#pragma omp target map(to: text[0:EITHER(29, 30)]) map(sum)
    for (int i = 0; i < 30; i++) sum += text[i]; //! out-of-bounds text: map(to: text[0:30])
}

static void halo_left_out(void) {
    int *field = filled(N, 1), sum = 0;
#pragma omp target map(to: field[EITHER(1:N - 1, 0:N)]) map(sum)
    for (int i = 1; i < N; i++) sum += field[i - 1]; //! out-of-bounds field: map(to: field[0:64])
    RESULT(sum == N - 1);
}

static void far_past_the_end(void) {
    int *values = filled(LARGE, 1), *next = filled(LARGE, 2), index = LARGE - 1, got = 0;
#pragma omp target map(to: values[0:EITHER(LARGE / 2, LARGE)], next[0:LARGE]) map(from: got)
    got = values[index]; //! out-of-bounds values: map(to: values[0:1048576])
    RESULT(got == 1);
}

static void last_turn_of_a_loop(void) {
    int *values = filled(301, 0);
#pragma omp target data map(values[0:EITHER(300, 301)])
    for (int turn = 0; turn <= 300; turn++) {
#pragma omp target
        values[turn]++; //! out-of-bounds values: map(tofrom: values[0:301])
    }
}

static void through_memset(void) {
    int *values = filled(LARGE, 1), bytes = 9001 * sizeof *values;
#pragma omp target map(values[0:EITHER(9000, 9001)])
    {
        memset(values, 0, bytes); //! out-of-bounds values: map(tofrom: values[0:9001])
        KEEP_FRAME;
    }
    RESULT(values[9000] == 0 && values[9001] == 1);
}

static void allocated_too_little(void) {
    int *buffer = omp_target_alloc(EITHER(N, N * sizeof *buffer), 0);
#pragma omp target is_device_ptr(buffer)
    for (int i = 0; i < N; i++) buffer[i] = i; //! out-of-bounds buffer: counts bytes
}

static void copied_too_much(void) {
    int *buffer = omp_target_alloc(EITHER(N, sizeof table), 0), host = omp_get_initial_device();
    int failure = omp_target_memcpy(buffer, table, sizeof table, 0, 0, 0, host); //! out-of-bounds buffer: counts bytes
    CHECK(fixed ? !failure : failure);
}

static void after_exit_data(void) {
    int sum = 0, *entries = filled(N, 7);
#pragma omp target enter data map(to: entries[0:N])
#pragma omp target exit data map(delete: entries[0:N]) if(!fixed)
#pragma omp target map(sum)
    for (int i = 0; i < N; i++) sum += entries[i]; //! use-after-free entries: map(tofrom: entries[0:N])
    RESULT(sum == 7 * N);
}

static void device_pointer_outlives_its_region(void) {
    int *values = filled(N, 1), *kept = NULL, got = 0;
#pragma omp target enter data map(to: values[0:N]) if(fixed)
#pragma omp target data map(to: values[0:N]) use_device_ptr(values)
    kept = values;
#pragma omp target is_device_ptr(kept) map(from: got)
    got = kept[3]; //! use-after-free values: after its last use
    RESULT(got == 1);
}

static void device_pointer_from_an_earlier_mapping(void) {
    int values[N] = {0}, *kept = NULL;
#pragma omp target enter data map(to: values) if(fixed)
#pragma omp target map(values, kept)
    kept = &values[8];
#pragma omp target map(values) map(to: kept)
    kept[1] = 5; //! dangling-pointer values: target data map(values)
#pragma omp target exit data map(from: values) if(fixed)
    CHECK(values[9] == 5);
}

static void after_free(void) {
    int *scratch = omp_target_alloc(N, 0);
    if (!fixed) omp_target_free(scratch, 0);
    CHECK(omp_target_alloc(N, 0) != NULL);
#pragma omp target is_device_ptr(scratch)
    scratch[1] = 1; //! use-after-free scratch: free it after
}

static void device_pointer_on_host(void) {
    int got = 0, *answer = omp_target_alloc(sizeof *answer, 0);
#pragma omp target is_device_ptr(answer)
    *answer = 10;
    if (fixed) omp_target_memcpy(&got, answer, sizeof got, 0, 0, omp_get_initial_device(), 0);
    else got = *answer; //! device-pointer answer: omp_target_memcpy
    CHECK(got == 10);
}

static void *write_on_host(void *unused) {
    int *values = filled(N, 1);
#pragma omp target data map(values[0:N]) EITHER(use_device_ptr(values), )
    values[2] = 5; //! device-pointer values: update from(values[0:N])
    return unused;
}

static void device_pointer_on_a_host_thread(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, write_on_host, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void other_device(void) {
    int *buffer = omp_target_alloc(N, 0);
#pragma omp target device(EITHER(1, 0)) is_device_ptr(buffer)
    buffer[0] = 1; //! device-pointer buffer: device(0)
}

static void device_pointer_in_a_map(void) {
    int *buffer = omp_target_alloc(N * sizeof *buffer, 0);
#pragma omp target EITHER(map(buffer[0:N]), is_device_ptr(buffer)) //! device-pointer buffer: is_device_ptr(buffer)
    buffer[0] = 1;
}

static void larger_than_a_local(void) {
    int local[N] = {0}, count = N + !fixed;
#pragma omp target map(local[0:count]) //! oversized-section local: map(tofrom: local[0:64])
    local[0] = 1;
}

static void larger_than_a_global(void) {
    int *pointer = table, count = N - 4 * fixed;
#pragma omp target enter data map(to: pointer[4:count]) //! oversized-section pointer: map(to: pointer[4:60])
}

static void bytes_for_elements(void) {
    int *values = filled(N, 0), *after = filled(8 * N, 0), count = fixed ? N : N * sizeof(int);
#pragma omp target map(values[0:count], after[0:1]) //! oversized-section values: in elements
    values[0] = after[0];
}

static void larger_than_its_pages(void) {
    int *values = filled(LARGE, 0), count = fixed ? LARGE : 2 * LARGE;
#pragma omp target map(to: values[0:count]) //! oversized-section values: in elements
    (void)values[0];
}

static void failed_assertion(void) {
    int count = fixed;
#pragma omp target
    assert(count > 0); //! crash
}

static void trap_in_a_team(void) {
    int *values = filled(N, fixed);
#pragma omp target teams distribute parallel for num_teams(4) map(values[0:N])
    for (int i = 0; i < N; i++) {
        if (i == N - 1 && !values[i]) __builtin_trap(); //! crash
    }
}

static void aborted(void) {
    int count = fixed;
#pragma omp target
    if (!count) abort(); //! crash
}

static void through_a_system_call(void) {
    char *bytes = (char *)filled(N, 0);
    int length = 21 - fixed;
#pragma omp target map(bytes[0:20])
    {
        if (read(open("/dev/zero", O_RDONLY), bytes, length) < 0) bytes[0] = 1; //! out-of-bounds bytes
    }
}

static void far_through_a_system_call(void) {
    char *bytes = (char *)filled(N, 0);
    int first = fixed ? 0 : 9000;
#pragma omp target map(bytes[0:20])
    {
        if (read(open("/dev/zero", O_RDONLY), bytes + first, 1) < 0) bytes[0] = 1; //! out-of-bounds bytes
    }
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(never_mapped), CASE(second_of_two), CASE(shallow_struct), CASE(one_of_many_structs),
        CASE(through_memcpy), CASE(host_pointer_as_device_pointer), CASE(host_function), CASE(null_global),
        CASE(one_short), CASE(one_short_of_many), CASE(one_byte_short), CASE(halo_left_out),
        CASE(far_past_the_end), CASE(last_turn_of_a_loop), CASE(through_memset), CASE(allocated_too_little),
        CASE(copied_too_much), CASE(after_exit_data), CASE(device_pointer_outlives_its_region),
        CASE(device_pointer_from_an_earlier_mapping), CASE(after_free),
        CASE(device_pointer_on_host), CASE(device_pointer_on_a_host_thread),
        CASE(other_device), CASE(device_pointer_in_a_map), CASE(larger_than_a_local),
        CASE(larger_than_a_global), CASE(bytes_for_elements), CASE(larger_than_its_pages),
        CASE(failed_assertion),
        CASE(trap_in_a_team), CASE(aborted), CASE(through_a_system_call),
        CASE(far_through_a_system_call), {0},
    });
}
