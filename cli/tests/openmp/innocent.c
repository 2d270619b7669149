// Correct programs that look, from their machine code or their maps, as if they were not.

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

#include "cases.h"

enum { N = 1000, LARGE = 1 << 20 };

struct padded {
    char tag;
    double value;
    short count;
    char unused[20];
};

#pragma omp declare target
int counter, neighbour, *self = &counter;
#pragma omp end declare target

static void host_changes_what_is_not_read(void) {
    int values[N] = {0}, sum = 0;
#pragma omp target data map(to: values)
    {
        for (int i = N / 2; i < N; i++) values[i] = 1;
        neighbour = 5;
#pragma omp target map(sum)
        for (int i = 0; i < N / 2; i++) sum += values[i] + counter + *self;
    }
    CHECK(sum == 0);
}

static void host_changes_every_other(void) {
    struct {
        float device, host;
    } pairs[N] = {0};
    float doubled[N];
#pragma omp target data map(to: pairs)
    {
        for (int i = 0; i < N; i++) pairs[i].host = i;
#pragma omp target map(from: doubled)
        for (int i = 0; i < N; i++) doubled[i] = 2 * pairs[i].device + 1;
    }
    CHECK(doubled[N - 1] == 1);
}

static void kernel_overwrites_the_change(void) {
    int values[N] = {0}, sum = 0;
#pragma omp target data map(tofrom: values)
    {
        memset(values, 1, sizeof values);
#pragma omp target parallel for
        for (int i = 0; i < N; i++) values[i] = i % 2;
#pragma omp target parallel for reduction(+: sum)
        for (int i = 0; i < N; i++) sum += values[i];
    }
    CHECK(sum == N / 2);
}

static void host_changes_and_changes_back(void) {
    int value = 1, got = 0;
#pragma omp target data map(to: value)
    {
        value = 2;
#pragma omp target map(to: value) map(from: got)
        got = 0;
        value = 1;
#pragma omp target map(to: value) map(from: got)
        got = value;
    }
    CHECK(got == 1);
}

static void host_keeps_its_own_use(void) {
    int *values = calloc(LARGE / 16, sizeof *values), got = 0;
#pragma omp target data map(to: values[0:LARGE / 16])
    for (int turn = 1; turn < 20; turn++) {
        for (int i = 1; i < LARGE / 16; i++) values[i] = turn;
#pragma omp target map(from: got)
        got = values[0];
    }
    CHECK(got == 0);
}

static void host_memory_goes_first(void) {
    int *values = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), got = 1;
#pragma omp target enter data map(to: values[0:N])
    CHECK(mprotect(values, LARGE, PROT_NONE) == 0);
#pragma omp target map(from: got)
    got = values[0];
#pragma omp target exit data map(delete: values[0:N])
    CHECK(got == 0);
}

static void scratch_shared_by_threads(void) {
    uint32_t *scratch = malloc(LARGE * sizeof *scratch), mixed = 0;
#pragma omp target data map(alloc: scratch[0:LARGE])
    {
#pragma omp target parallel for num_threads(4) schedule(static, 1)
        for (uint32_t i = 0; i < LARGE; i++) scratch[i] = i * 2654435761u;
#pragma omp target parallel for num_threads(4) reduction(^: mixed)
        for (uint32_t i = 0; i < LARGE; i++) mixed ^= scratch[i] ^ i * 2654435761u;
    }
    CHECK(mixed == 0);
}

static void every_fourth_byte(void) {
    unsigned char *pixels = malloc(LARGE);
    int sum = 0;
#pragma omp target data map(alloc: pixels[0:LARGE])
    {
#pragma omp target
        for (int i = 0; i < LARGE / 4; i++) pixels[4 * i] = i;
#pragma omp target map(sum)
        for (int i = 0; i < LARGE / 4; i++) sum += pixels[4 * i];
    }
    CHECK(sum == LARGE / 8 * 255);
}

static void padding_is_copied(void) {
    struct padded items[50], copies[50];
#pragma omp target data map(alloc: items)
    {
#pragma omp target
        for (int i = 0; i < 50; i++) items[i].tag = items[i].value = items[i].count = i;
#pragma omp target map(from: copies)
        for (int i = 0; i < 50; i++) copies[49 - i] = items[i];
#pragma omp target map(from: copies)
        memcpy(copies, items, sizeof items);
    }
    CHECK(copies[7].tag == 7 && copies[49].count == 49);
}

static void bit_fields(void) {
    struct {
        unsigned low : 3, high : 9;
        bool flag : 1;
    } fields[N];
#pragma omp target map(from: fields)
    for (int i = 0; i < N; i++) {
        fields[i].low = i;
        fields[i].flag = true;
    }
    CHECK(fields[5].low == 5 && fields[N - 1].flag);
}

static void strings(void) {
    char word[] = "seventeen letters", line[100];
    int length = 0;
#pragma omp target map(to: word) map(from: line, length)
    {
        strcpy(line, word);
        strcat(line, strchr(word, ' '));
        length = strlen(line) + strspn(word, "sevnt") + (strcmp(line, word) > 0);
        length += snprintf(line + 40, 60, "%s", word);
    }
    CHECK(length == 25 + 9 + 1 + 17);
}

static void guarded_by_a_condition(void) {
    int *values = malloc(N * sizeof *values), *order = malloc(N * sizeof *order), sum = 0;
    for (int i = 0; i < N; i++) order[i] = i % 3 ? -1 : N - 1 - i;
#pragma omp target map(alloc: values[0:N]) map(to: order[0:N]) map(sum)
    {
        for (int i = 0; i < N; i++)
            if (order[i] >= 0) values[i] = 1;
#pragma omp simd reduction(+: sum)
        for (int i = 0; i < N; i++)
            if (order[i] >= 0) sum += values[i] + values[order[i]];
    }
    CHECK(sum == 2 * 334);
}

static void atomic_store_and_count(void) {
    int flag, count = 0;
#pragma omp target parallel num_threads(4) map(from: flag) map(count)
    {
#pragma omp atomic write seq_cst
        flag = 1;
#pragma omp for
        for (int i = 0; i < 20000; i++) {
#pragma omp atomic
            count++;
        }
    }
    CHECK(flag == 1 && count == 20000);
}

static void alignment_is_kept(void) {
    _Alignas(64) float values[21] = {1};
    float copy[5] = {1, 2, 3, 4, 5};
    bool is_aligned = false;
#pragma omp target map(values[1:20]) firstprivate(copy) map(from: is_aligned)
    {
#pragma omp simd aligned(values: 64)
        for (int i = 16; i < 21; i++) values[i] = copy[i - 16];
        is_aligned = (uintptr_t)values % 64 == 0;
    }
    CHECK(is_aligned && values[20] == 5);
}

static void result_feeds_the_next_kernel(void) {
    double *now = calloc(N, sizeof *now), *next = calloc(N, sizeof *next);
    now[0] = 1;
#pragma omp target data map(now[0:N]) map(to: next[0:N])
    for (int turn = 0; turn < 40; turn++) {
#pragma omp target
        for (int i = 1; i < N - 1; i++) next[i] = (now[i - 1] + now[i + 1]) / 2;
#pragma omp target
        for (int i = 1; i < N - 1; i++) now[i] = next[i];
    }
    CHECK(now[1] > 0.8);
}

static void read_through_a_stored_pointer(void) {
    int values[N] = {0}, **place = omp_target_alloc(sizeof *place, 0), sum = 0;
#pragma omp target data map(to: values)
    for (int turn = 0; turn < 50; turn++) {
#pragma omp target is_device_ptr(place)
        (*place = values)[0] = turn;
#pragma omp target is_device_ptr(place) map(sum)
        sum += **place;
    }
    CHECK(sum == 49 * 25);
}

static void data_looks_like_a_heap(void) {
    long *pool = malloc(N * sizeof *pool), *part = pool + 100, sum = 0;
    for (int i = 0; i < N; i++) pool[i] = 33;
#pragma omp target map(to: part[0:500]) map(sum)
    for (int i = 0; i < 500; i++) sum += part[i];
    CHECK(sum == 500 * 33);
}

// Each waits for the other, so neither may be held back.
static void kernels_side_by_side(void) {
    int flags[2] = {0};
#pragma omp target data map(flags)
#pragma omp parallel for num_threads(2)
    for (int me = 0; me < 2; me++) {
#pragma omp target
        {
            __atomic_store_n(&flags[me], 1, __ATOMIC_SEQ_CST);
            while (!__atomic_load_n(&flags[1 - me], __ATOMIC_SEQ_CST)) continue;
        }
    }
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(host_changes_what_is_not_read), CASE(host_changes_every_other), CASE(kernel_overwrites_the_change),
        CASE(host_changes_and_changes_back), CASE(host_keeps_its_own_use), CASE(host_memory_goes_first),
        CASE(scratch_shared_by_threads), CASE(every_fourth_byte), CASE(padding_is_copied), CASE(bit_fields),
        CASE(strings), CASE(guarded_by_a_condition), CASE(atomic_store_and_count), CASE(alignment_is_kept),
        CASE(result_feeds_the_next_kernel), CASE(read_through_a_stored_pointer), CASE(data_looks_like_a_heap),
        CASE(kernels_side_by_side), {0},
    });
}
