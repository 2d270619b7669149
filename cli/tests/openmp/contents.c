// Kernels that read what is stale or unwritten, or write what nobody gets.

#include "mistakes.h"

struct settings {
    double step;
    int turns;
    float weights[8];
};

int gain = 1;
double coefficients[2000];
#pragma omp declare target(gain, coefficients)

static void missing_from(void) {
    int results[N] = {0};
#pragma omp target map(EITHER(to, tofrom): results)
    for (int i = 0; i < N; i++) results[i] = 3; //! lost-write results: map(tofrom: results)
    RESULT(results[N - 1] == 3);
}

static void deleted_unread(void) {
    int *values = filled(LARGE, 0);
#pragma omp target enter data map(to: values[0:LARGE])
#pragma omp target teams distribute parallel for map(tofrom: values[0:LARGE])
    for (int i = 0; i < LARGE; i++) values[i] = i; //! lost-write values: map(from: values[0:LARGE])
#pragma omp target exit data map(EITHER(release, from): values[0:LARGE])
    RESULT(values[9] == 9);
}

static void left_on_the_device(void) {
    int *values = filled(N, 0);
#pragma omp target enter data map(to: values[0:N])
#pragma omp target map(from: values[0:N])
    values[3] = 3; //! lost-write values: update from(values[0:N])
#pragma omp target update from(values[0:N]) if(fixed)
    RESULT(values[3] == 3);
}

static void time_loop_without_from(void) {
    int *field = filled(N, 0);
#pragma omp target data map(EITHER(to, tofrom): field[0:N])
    for (int turn = 0; turn < 100; turn++) {
#pragma omp target
        for (int i = 0; i < N; i++) field[i] += i + 1; //! lost-write field: map(tofrom: field[0:N])
    }
    RESULT(field[1] == 200);
}

static void member_without_from(void) {
    struct settings state = {0};
#pragma omp target map(EITHER(to, tofrom): state.turns, state.weights)
    state.turns = 2; //! lost-write state.turns: map(tofrom: state.turns)
    RESULT(state.turns == 2);
}

static void missing_update(void) {
    int weights[N] = {0}, sum = 0;
#pragma omp target data map(to: weights)
    {
        for (int i = 0; i < N; i++) weights[i] = 4;
#pragma omp target update to(weights) if(fixed)
#pragma omp target map(sum)
        for (int i = 0; i < N; i++) sum += weights[i]; //! stale weights: update to(weights)
    }
    RESULT(sum == 4 * N);
}

static void one_stale_element(void) {
    int *values = filled(LARGE, 1), sum = 0;
#pragma omp target data map(to: values[0:LARGE])
    {
        values[LARGE / 3] = 2;
#pragma omp target teams distribute parallel for reduction(+: sum) map(EITHER(, always) to: values[0:LARGE])
        for (int i = 0; i < LARGE; i++) sum += values[i]; //! stale values: map(always, to: values[0:LARGE])
    }
    RESULT(sum == LARGE + 1);
}

static void stale_late_in_a_loop(void) {
    int *values = filled(LARGE, 1), got = 0;
#pragma omp target data map(to: values[0:LARGE])
    for (int turn = 0; turn < 100; turn++) {
        if (turn == 80) values[LARGE / 3] = 2;
#pragma omp target update to(values[LARGE / 3]) if(fixed)
#pragma omp target map(from: got)
        got = values[LARGE / 3]; //! stale values: update to(values[0:LARGE])
    }
    RESULT(got == 2);
}

static void update_too_short(void) {
    int *values = filled(N, 1), copy[N], bytes = sizeof copy - fixed;
#pragma omp target data map(to: values[0:N])
    {
        memset(values, 0, N * sizeof *values);
#pragma omp target update to(values[0:EITHER(N - 1, N)])
#pragma omp target map(from: copy)
        {
            memcpy(copy, values, bytes); //! stale values: update to(values[0:N])
            KEEP_FRAME;
        }
    }
}

static void stale_member(void) {
    struct settings state = {.step = 1};
    double got = 0;
#pragma omp target data map(to: state)
    {
        state.step /= 2;
#pragma omp target update to(state.step) if(fixed)
#pragma omp target map(from: got)
        got = state.step * 2; //! stale state: update to(state)
    }
    RESULT(got == 1);
}

static void stale_behind_a_pointer(void) {
    struct {
        int *cells;
    } row = {filled(N, 1)};
    int got = 0;
#pragma omp target data map(to: row, row.cells[0:N])
    {
        row.cells[7] = 2;
#pragma omp target update to(row.cells[7]) if(fixed)
#pragma omp target map(from: got)
        got = row.cells[7]; //! stale row.cells: update to(row.cells[0:N])
    }
    RESULT(got == 2);
}

static void stale_on_one_device(void) {
    static int value = 1;
    int got = 0;
    for (int device = 0; device < 2; device++) {
#pragma omp target enter data map(to: value) device(device)
    }
    value = 2;
#pragma omp target update to(value) device(fixed)
#pragma omp target map(to: value) map(from: got) device(1)
    got = value; //! stale value: update to(value)
    RESULT(got == 2);
}

static void global_not_updated(void) {
    int got = 0;
    gain = 8;
#pragma omp target update to(gain) if(fixed)
#pragma omp target map(from: got)
    got = gain; //! stale gain: update to(gain)
    RESULT(got == 8);
}

static void global_mapped_in_vain(void) {
    double sum = 0;
    coefficients[1500] = 0.5;
#pragma omp target parallel for reduction(+: sum) map(EITHER(, always) to: coefficients)
    for (int i = 0; i < 2000; i++) sum += coefficients[i]; //! stale coefficients: map(always, to: coefficients)
    RESULT(sum == 0.5);
}

static void alloc_read_as_zeros(void) {
    int sum = 0, *totals = filled(N, 0);
#pragma omp target map(EITHER(alloc, tofrom): totals[0:N]) map(sum)
    for (int i = 0; i < N; i++) sum += totals[i] += 9; //! uninitialised totals: map(tofrom: totals[0:N])
    RESULT(sum == 9 * N);
}

static void from_for_tofrom(void) {
    double *y = calloc(LARGE, sizeof *y);
#pragma omp target teams distribute parallel for map(EITHER(from, tofrom): y[0:LARGE])
    for (int i = 0; i < LARGE; i++) y[i] = 2 * y[i] + i; //! uninitialised y: map(tofrom: y[0:LARGE])
    RESULT(y[5] == 5);
}

static void atomic_on_from(void) {
    int hits = 0;
#pragma omp target parallel for map(EITHER(from, tofrom): hits)
    for (int i = 0; i < N; i++) __atomic_fetch_add(&hits, 1, __ATOMIC_RELAXED); //! uninitialised hits: map(tofrom: hits)
    RESULT(hits == N);
}

static void last_element_unwritten(void) {
    int *values = filled(LARGE, 0), written = LARGE - !fixed, sum = 0;
#pragma omp target data map(alloc: values[0:LARGE])
    {
#pragma omp target teams distribute parallel for
        for (int i = 0; i < written; i++) values[i] = 1;
#pragma omp target map(sum)
        for (int i = 0; i < LARGE; i++) sum += values[i]; //! uninitialised values: map(to: values[0:LARGE])
    }
    RESULT(sum == LARGE);
}

static void allocation_copied_unwritten(void) {
    int *source = omp_target_alloc(LARGE, 0), *copy = filled(LARGE, 1), bytes = LARGE - fixed;
    if (fixed) omp_target_memcpy(source, copy, LARGE, 0, 0, 0, omp_get_initial_device());
#pragma omp target is_device_ptr(source) map(copy[0:LARGE])
    {
        memcpy(copy, source, bytes); //! uninitialised source: omp_target_memcpy
        KEEP_FRAME;
    }
}

static void member_left_out(void) {
    struct settings state = {1, 2, {3}};
    double got = 0;
#pragma omp target map(to: state.step, state.weights) map(EITHER(alloc, to): state.turns) map(from: got)
    got = state.turns * state.step; //! uninitialised state.turns: map(tofrom: state.turns)
    RESULT(got == 2);
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(missing_from), CASE(deleted_unread), CASE(left_on_the_device), CASE(time_loop_without_from),
        CASE(member_without_from), CASE(missing_update), CASE(one_stale_element), CASE(stale_late_in_a_loop),
        CASE(update_too_short), CASE(stale_member), CASE(stale_behind_a_pointer), CASE(stale_on_one_device),
        CASE(global_not_updated), CASE(global_mapped_in_vain), CASE(alloc_read_as_zeros), CASE(from_for_tofrom),
        CASE(atomic_on_from), CASE(last_element_unwritten), CASE(allocation_copied_unwritten),
        CASE(member_left_out), {0},
    });
}
