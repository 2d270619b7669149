// Map clauses and their modifiers, in programs that are all correct.

#include "cases.h"

enum { N = 100 };

static int *counting(int count) {
    int *values = malloc(count * sizeof *values);
    for (int i = 0; i < count; i++) values[i] = i;
    return values;
}

static void directions(void) {
    int in = 1, out = 0, both = 2, scratch = 9, on_host = 1;
#pragma omp target map(to: in) map(from: out, on_host) map(tofrom: both) map(alloc: scratch)
    {
        scratch = in + both;
        out = both = scratch;
        on_host = omp_is_initial_device();
    }
    CHECK(out == 3 && both == 3 && scratch == 9 && !on_host);
}

static void sections(void) {
    int *values = counting(N), grid[4][5] = {{0}};
#pragma omp target map(values[10:5], grid[2:1][0:5])
    for (int i = 0; i < 5; i++) grid[2][i] = values[10 + i]++;
    CHECK(values[9] == 9 && values[14] == 15 && values[15] == 15 && grid[2][4] == 14);
#pragma omp target data map(values[0:N])
    {
        int *inner = values + 50;
#pragma omp target
        inner[-1] = -1;
        CHECK(values[49] == 49 && PRESENT(values + N - 1));
    }
    CHECK(values[49] == -1 && !PRESENT(values));
    free(values);
}

static void counts(void) {
    int value = 1, seen = 0;
#pragma omp target enter data map(to: value)
    value = 2;
#pragma omp target enter data map(always, to: value)
#pragma omp target map(present, tofrom: value) map(from: seen)
    seen = value++;
    // cppcheck-suppress incorrectLogicOperator ; it was the device's copy that changed
    CHECK(seen == 2 && value == 2);
#pragma omp target exit data map(from: value)
    CHECK(value == 2 && PRESENT(&value));
#pragma omp target map(always, from: value)
    value++;
    CHECK(value == 4);
#pragma omp target enter data map(close, alloc: value)
#pragma omp target exit data map(delete: value)
    CHECK(!PRESENT(&value));
#pragma omp target exit data map(release: value)
#pragma omp target update from(value)
}

static void holding(void) {
    int value = 1;
#pragma omp target data map(ompx_hold, tofrom: value)
    {
#pragma omp target exit data map(delete: value)
#pragma omp target map(value)
        value++;
        CHECK(PRESENT(&value) && value == 1);
    }
    CHECK(!PRESENT(&value) && value == 2);
}

static void private_copies(void) {
    _Alignas(64) double table[9] = {1, 2, 3};
    char a = 1, b = 2, c = 3;
    long d = 4, e = 5, f = 6, g = 7;
    double half = 0.5, sum = 0;
#pragma omp target firstprivate(table) map(from: sum)
    {
        table[0] += table[2];
        sum = table[0] + a + b + c + d + e + f + g + half;
    }
    CHECK(sum == 32.5 && table[0] == 1);
}

struct vector {
    char before[64];
    int length, *values;
    char after[64];
};

static void members(void) {
    int *values = counting(N);
    struct vector vector = {.length = N, .values = values};
#pragma omp target map(vector.length, vector.values[0:N])
    vector.values[--vector.length] = -1;
    CHECK(vector.length == N - 1 && vector.values == values && values[N - 1] == -1);
    CHECK(!PRESENT(&vector.length) && !PRESENT(values));
    free(values);
}

// Each side keeps its own value of an attached pointer, whichever way the struct is copied.
static void attachments(void) {
    int *values = counting(N);
    struct vector vector = {.length = 1, .values = values};
#pragma omp target enter data map(to: vector, vector.values[0:N])
    vector.length = 7;
#pragma omp target update to(vector)
#pragma omp target
    vector.values[vector.length++] = -1;
#pragma omp target update from(vector)
    CHECK(vector.length == 8 && vector.values == values);
#pragma omp target exit data map(from: vector.values[0:N])
#pragma omp target exit data map(delete: vector)
    CHECK(values[7] == -1 && !PRESENT(&vector) && !PRESENT(values));
    free(values);
}

static void rows(void) {
    int *table[3] = {counting(4), counting(4), counting(4)}, sum = 0;
#pragma omp target enter data map(to: table)
    for (int row = 0; row < 3; row++) {
#pragma omp target enter data map(to: table[row][0:4])
    }
#pragma omp target map(sum)
    for (int i = 0; i < 12; i++) sum += table[i / 4][i % 4];
    for (int row = 0; row < 3; row++) {
#pragma omp target exit data map(release: table[row][0:4])
        free(table[row]);
    }
#pragma omp target exit data map(delete: table)
    CHECK(sum == 18);
}

struct list {
    int length, *values;
};

#pragma omp declare mapper(struct list it) map(it, it.values[0:it.length])

static void mappers(void) {
    struct list lists[3];
    for (int i = 0; i < 3; i++) lists[i] = (struct list){i + 2, counting(i + 2)};
#pragma omp target map(lists[0:3])
    for (int i = 0; i < 3; i++) lists[i].values[lists[i].length - 1] *= 10;
    for (int i = 0; i < 3; i++) {
        CHECK(lists[i].values[i + 1] == 10 * (i + 1));
        free(lists[i].values);
    }
}

struct probe {
    long in, spare, out;
};

#pragma omp declare mapper(struct probe it) map(to: it.in) map(from: it.out)

static void partial_mappers(void) {
    struct probe bank[6];
    for (int i = 0; i < 6; i++) bank[i] = (struct probe){i, 0, 0};
#pragma omp target map(tofrom: bank)
    for (int i = 0; i < 6; i++) bank[i].out = 2 * bank[i].in;
    for (int i = 0; i < 6; i++) CHECK(bank[i].out == 2 * i && !PRESENT(&bank[i]));
}

static void strides(void) {
    char grid[2][5];
    memset(grid, '.', sizeof grid);
#pragma omp target data map(to: grid)
    {
#pragma omp target
        for (int i = 0; i < 10; i++) grid[i / 5][i % 5] = 'x';
#pragma omp target update from(grid[0:2][1:2:2])
    }
    CHECK(memcmp(grid, ".x.x..x.x.", sizeof grid) == 0);
}

static void device_pointers(void) {
    int *values = counting(N), *there = NULL, array[2] = {1, 2};
#pragma omp target data map(values[0:N], array)
    {
#pragma omp target data use_device_ptr(values) use_device_addr(array)
        {
            there = values;
#pragma omp target is_device_ptr(values) has_device_addr(array)
            array[0] = values[5]++;
        }
        CHECK(there != values && there == omp_get_mapped_ptr(values, omp_get_default_device()));
    }
    CHECK(values[5] == 6 && array[0] == 5);
    free(values);
}

#pragma omp declare target
int mode[2] = {3, 4};
int *shared_values;
#pragma omp end declare target

int linked[N];
#pragma omp declare target link(linked)

#pragma omp declare target
static int last_linked(void) { return linked[N - 1]++; }
#pragma omp end declare target

static void globals(void) {
    int seen = 0;
    mode[1] = linked[N - 1] = 6;
    shared_values = counting(N);
#pragma omp target update to(mode[1:1])
#pragma omp target map(from: seen) map(linked) map(to: shared_values[0:N])
    mode[0] = seen = mode[0] + mode[1] + last_linked() + shared_values[20];
#pragma omp target exit data map(delete: mode)
    CHECK(seen == 35 && linked[N - 1] == 7 && mode[0] == 3 && PRESENT(mode) && !PRESENT(linked));
#pragma omp target update from(mode)
    CHECK(mode[0] == 35);
    free(shared_values);
}

// A global is always present, so only an update copies it.
static void stale_global(void) {
    int seen = 0;
    mode[1] = 8;
#pragma omp target enter data map(to: mode)
#pragma omp target map(from: seen)
    seen = mode[1];
    CHECK(seen != 8);
}

int square(int value) { return value * value; }
#pragma omp declare target to(square) indirect

static void indirect_calls(void) {
    int (*volatile chosen)(int) = square;
    int (*function)(int) = chosen;
    int result = 0;
#pragma omp target map(from: result)
    result = function(7);
    CHECK(result == 49);
}

struct range {
    long low, unused, high;
    int cells[8];
};

static int *far_pointer;

// A kernel has one value for a pointer, whatever is mapped behind it.
static void one_pointer(void) {
    struct range range = {5, 0, 7};
    struct {
        struct range *range;
        int *cells;
    } storage = {&range, range.cells}, *job = &storage;
#pragma omp target map(storage) map(job->range->low, job->range->high, job->range->cells[6:2])
    {
        job->range->low += 1;
        job->range->high += 2;
        job->range->cells[7] = 3;
    }
    CHECK(range.low == 6 && range.high == 9 && range.cells[7] == 3);

    int values[5000] = {1, [4999] = 2}, *near = far_pointer = values;
#pragma omp target map(to: near[4998:2]) map(near[0:2])
    near[0] += near[4999];
#pragma omp target map(far_pointer[0:2], far_pointer[4998:2])
    far_pointer[4999] += far_pointer[0];
#pragma omp target map(storage.cells[0:1], storage.cells[7:1])
    storage.cells[0] = storage.cells[7]++;
    CHECK(values[0] == 3 && values[4999] == 5 && range.cells[0] == 3 && range.cells[7] == 4);

    // Each is still a mapping of its own, and what lies between them is none.
#pragma omp target enter data map(to: near[0:2], near[4998:2])
    CHECK(!PRESENT(near + 2));
#pragma omp target
    near[1] = near[4998] = 8;
#pragma omp target exit data map(from: near[0:2])
    CHECK(values[1] == 8 && values[4998] == 0 && !PRESENT(near) && PRESENT(near + 4998));
#pragma omp target exit data map(from: near[4998:2])
    CHECK(values[4998] == 8 && !PRESENT(near + 4998));
}

int main(int count, char **arguments) {
    const struct named_case cases[] = {
        CASE(directions), CASE(sections),        CASE(counts),         CASE(holding),
        CASE(members),    CASE(private_copies),  CASE(attachments),    CASE(rows),
        CASE(mappers),    CASE(partial_mappers), CASE(strides),        CASE(device_pointers),
        CASE(globals), CASE(one_pointer),    CASE(stale_global),    CASE(indirect_calls), {NULL, NULL},
    };
    return run(arguments, cases);
}
