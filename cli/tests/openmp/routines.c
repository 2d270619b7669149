// The `omp_target_*` routines, several devices, tasks and threads, in programs that are all correct.

#include "cases.h"

enum { N = 100 };

static void memory(void) {
    int host = omp_get_initial_device(), values[N], back[N] = {0};
    for (int i = 0; i < N; i++) values[i] = i;
    int *first = omp_target_alloc(sizeof values, 0), *second = omp_target_alloc(sizeof values, 1);
    CHECK(first && second && !omp_target_alloc(0, 0));
    CHECK(omp_target_memcpy(first, values, sizeof values, 0, 0, 0, host) == 0);
    CHECK(omp_target_memset(second, 0, sizeof values, 1) == second);
    CHECK(omp_target_memcpy(second, first, 2 * sizeof(int), sizeof(int), 7 * sizeof(int), 1, 0) == 0);
#pragma omp target device(1) is_device_ptr(second)
    second[0] = second[1] + second[2];
    CHECK(omp_target_memcpy(back, second, sizeof back, 0, 0, host, 1) == 0);
    CHECK(back[0] == 15 && back[2] == 8 && back[3] == 0);
    omp_target_free(first, 0);
    omp_target_free(second, 1);
    omp_target_free(NULL, 0);
}

static void rectangles(void) {
    int host = omp_get_initial_device(), grid[3][4], corner[2][2];
    size_t volume[] = {2, 2}, origin[] = {0, 0}, inside[] = {1, 2}, whole[] = {3, 4};
    for (int i = 0; i < 12; i++) grid[i / 4][i % 4] = i;
    CHECK(omp_target_memcpy_rect(NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, host) >= 3);
    void *there = omp_target_alloc(sizeof corner, 0);
    CHECK(!omp_target_memcpy_rect(there, grid, sizeof(int), 2, volume, origin, inside, volume, whole,
                                  0, host));
    CHECK(!omp_target_memcpy_async(corner, there, sizeof corner, 0, 0, host, 0, 0, NULL));
#pragma omp taskwait
    CHECK(corner[0][0] == 6 && corner[0][1] == 7 && corner[1][0] == 10 && corner[1][1] == 11);
    omp_target_free(there, 0);
}

static void associations(void) {
    int values[N] = {5}, *there = omp_target_alloc(sizeof values + 8, 0);
    CHECK(omp_target_associate_ptr(values, there, sizeof values, 8, 0) == 0);
    CHECK(omp_get_mapped_ptr(values + 1, 0) == there + 3);
#pragma omp target device(0) map(always, tofrom: values)
    values[0]++;
    CHECK(values[0] == 6 && omp_target_is_present(values, 0));
    CHECK(omp_target_disassociate_ptr(values, 0) == 0 && !omp_target_is_present(values, 0));
    omp_target_free(there, 0);
}

#pragma omp declare target
int visits;
#pragma omp end declare target

static void devices(void) {
    int count = omp_get_num_devices(), value = 0;
    CHECK(count >= 2 && omp_get_initial_device() == count);
    for (int turn = 0; turn < 3; turn++) {
#pragma omp target device(turn % 2) map(from: value)
        value = ++visits;
        CHECK(value == turn / 2 + 1 && visits == 0);
    }
#pragma omp target data device(1) map(alloc: value)
    CHECK(omp_target_is_present(&value, 1) && !omp_target_is_present(&value, 0));
#pragma omp target device(count) map(from: value)
    value = omp_is_initial_device();
    CHECK(value == 1);
}

static void surroundings(void) {
    int number = -1, level = -1;
#pragma omp parallel num_threads(2)
#pragma omp single
#pragma omp target device(1) map(from: number, level)
    {
        number = omp_get_device_num();
        level = omp_get_level();
    }
    CHECK(number == 1 && level == 0);
}

static void dependences(void) {
    int values[N], sum = 0;
#pragma omp target enter data map(alloc: values) nowait depend(out: values)
#pragma omp target nowait depend(inout: values)
    for (int i = 0; i < N; i++) values[i] = i;
    for (int step = 0; step < 10; step++) {
#pragma omp target nowait depend(inout: values)
        for (int i = 0; i < N; i++) values[i] += step;
    }
#pragma omp target exit data map(from: values) nowait depend(inout: values)
#pragma omp task depend(in: values) shared(values, sum)
    for (int i = 0; i < N; i++) sum += values[i];
#pragma omp taskwait
    CHECK(sum == 4950 + 45 * N);
}

static void threads(void) {
    int good = 0, shared[N];
    for (int i = 0; i < N; i++) shared[i] = i + 1;
#pragma omp parallel for num_threads(4) reduction(+: good)
    for (int job = 0; job < 200; job++) {
        long sum = 0;
#pragma omp target teams distribute parallel for reduction(+: sum) map(to: shared)
        for (int i = 0; i < N; i++) sum += shared[i];
        good += sum == 5050;
    }
    CHECK(good == 200 && !PRESENT(shared));
}

static void printing(void) {
    for (int line = 0; line < 2; line++) {
        printf("host %d, ", line);
#pragma omp target
        printf("device %d, ", line);
    }
}

static void default_device(void) {
    int number = -1;
#pragma omp target map(from: number)
    number = omp_is_initial_device() ? -1 : omp_get_device_num();
    printf("%d: ", number);
}

int main(int count, char **arguments) {
    const struct named_case cases[] = {
        CASE(memory),       CASE(rectangles),  CASE(associations), CASE(devices),
        CASE(surroundings), CASE(dependences), CASE(threads),      CASE(printing),
        CASE(default_device), {NULL, NULL},
    };
    return run(arguments, cases);
}
