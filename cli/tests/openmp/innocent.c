// Correct programs that look, from their machine code or their maps, as if they were not.

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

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

// The device's copy of `mapped` is newer than the host's, and the other members share its page.
struct page {
    _Alignas(1024) int mapped[16];
    char text[16];
    int ends[2], turns;
};

static void leave_stale(struct page *page) {
    int *mapped = page->mapped;
#pragma omp target enter data map(to: mapped[0:16])
#pragma omp target
    for (int i = 0; i < 16; i++) mapped[i]++;
}

static void fetch(struct page *page) {
    int *mapped = page->mapped;
#pragma omp target exit data map(from: mapped[0:16])
    CHECK(mapped[15] == 1);
}

static void system_calls_beside_stale_data(void) {
    struct page page = {.text = "beside"};
    leave_stale(&page);
    CHECK(pipe(page.ends) == 0 && write(page.ends[1], page.text, 6) == 6);
    CHECK(snprintf(page.text, sizeof page.text, "%.1f", 1.5) == 3 && write(page.ends[1], page.text, 4) == 4);
    CHECK(read(page.ends[0], page.mapped, 4) == 4 && memcmp(page.mapped, "besi", 4) == 0);
    CHECK(readv(page.ends[0], &(struct iovec){page.text, 16}, 1) == 6 && strcmp(page.text, "de1.5") == 0);
    fetch(&page);
}

static void allocations_beside_stale_data(void) {
    struct page *page = memset(aligned_alloc(1024, sizeof *page), 0, sizeof *page);
    leave_stale(page);
    for (int size = 8; size < LARGE; size *= 2) {
        char *volatile block = realloc(calloc(size, 1), 2 * size);
        CHECK(block[size - 1] == 0);
        free(block);
    }
    fetch(page);
}

static void *echo(void *shared) {
    struct page *page = shared;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (read(page->ends[0], page->text, 1) == 1) page->turns++;
    return NULL;
}

// The thread is in the midst of `read` when the page comes to be watched.
static void thread_beside_stale_data(void) {
    static struct page page;
    pthread_t thread;
    CHECK(pipe(page.ends) == 0);
    CHECK(pthread_create(&thread, NULL, echo, &page) == 0);
    leave_stale(&page);
    CHECK(write(page.ends[1], "abc", 3) == 3 && close(page.ends[1]) == 0);
    CHECK(pthread_join(thread, NULL) == 0 && page.turns == 3 && page.text[0] == 'c');
    fetch(&page);
}

static void *offload(void *unused) {
    struct page page = {0};
    leave_stale(&page);
    for (int i = 0; i < 100; i++) page.turns += getpid() > 0;
    fetch(&page);
    return unused;
}

static void threads_with_stale_data(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) CHECK(pthread_create(&threads[i], NULL, offload, NULL) == 0);
    for (int i = 0; i < 3; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static void child_beside_stale_data(void) {
    struct page page = {0};
    leave_stale(&page);
    if (fork() == 0) _exit(page.mapped[0] + 7);
    CHECK(wait(&page.turns) > 0 && WEXITSTATUS(page.turns) == 7);
    fetch(&page);
}

static void host_writes_its_own_copy_first(void) {
    static int scratch[N];
    volatile int *own = scratch;
#pragma omp target data map(alloc: scratch)
    for (int turn = 0; turn < 3; turn++) {
#pragma omp target
        for (int i = 0; i < N; i++) scratch[i] = 1;
        own[0] = 0;
        CHECK(own[0] == 0);
#pragma omp parallel for num_threads(2)
        for (int i = 0; i < N; i++) own[i] = 2;
        CHECK(own[N - 1] == 2);
    }
}

// The first device leaves the values as they were, while the second still has other ones.
static void host_reads_each_devices_copy_in_turn(void) {
    int *field = calloc(N, sizeof *field);
    for (int device = 0; device < 2; device++) {
#pragma omp target enter data map(to: field[0:N]) device(device)
#pragma omp target device(device)
        for (int i = 0; i < N; i++) field[i] += device;
    }
    for (int device = 0; device < 2; device++) {
#pragma omp target exit data map(from: field[0:N]) device(device)
        CHECK(field[7] == device);
    }
    free(field);
}

static void host_reads_the_last_turn_meanwhile(void) {
    int *field = calloc(N, sizeof *field);
#pragma omp target data map(field[0:N])
    for (int turn = 0; turn < 3; turn++) {
#pragma omp target nowait
        for (int i = 0; i < N; i++) field[i]++;
        usleep(2000);
        CHECK(field[7] == turn);
#pragma omp taskwait
#pragma omp target update from(field[0:N])
    }
}

// No clause names the arrays, so each is mapped `tofrom`.
static void tasks_share_an_input(void) {
    static int input[N] = {1}, halves[N], count;
    for (int half = 0; half < 2; half++) {
#pragma omp target map(count) nowait
        for (int i = half * N / 2; i < (half + 1) * N / 2; i++) {
            halves[i] = input[0];
#pragma omp atomic
            count++;
        }
        CHECK(*(volatile int *)input == 1);
    }
#pragma omp taskwait
    CHECK(halves[0] == 1 && halves[N - 1] == 1 && count == N);
}

static void every_kind_of_wait(void) {
    volatile int value = 0, other = 0;
#pragma omp taskgroup
#pragma omp task shared(value)
#pragma omp target map(value) nowait
    value++;
    CHECK(value == 1);
#pragma omp target map(value) depend(out: value) nowait
    value++;
#pragma omp target depend(in: value) depend(out: other) nowait
    {
    }
#pragma omp target map(value) depend(in: other) nowait
    value++;
#pragma omp task depend(out: other) shared(value)
    value++;
#pragma omp target map(value) depend(inout: other) nowait
    value++;
#pragma omp target map(value) depend(in: other)
    value++;
    CHECK(value == 6);
#pragma omp parallel num_threads(2)
    {
#pragma omp single
#pragma omp target map(value) nowait
        value++;
        CHECK(value == 7);
#pragma omp barrier
#pragma omp masked
#pragma omp target map(value) nowait
        value++;
    }
    CHECK(value == 8);
}

static struct page signalled;
static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, signal); }

static void note_signal(int signal) { signalled.turns = write(signalled.ends[1], signalled.text, 1); }

static void handlers_beside_stale_data(void) {
    volatile int *closed = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_handler = recover}, before;
    CHECK(sigaction(SIGSEGV, &action, &before) == 0 && pipe(signalled.ends) == 0);
    bool has_faulted = sigsetjmp(recovery, 1) != 0;
    if (!has_faulted) {
        leave_stale(&signalled);
        *closed = signalled.turns;
    }
    CHECK(has_faulted);
    action.sa_handler = note_signal;
    sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
#pragma omp target
    {
    }
    CHECK(raise(SIGUSR1) == 0 && signalled.turns == 1 && sigaction(SIGSEGV, &before, NULL) == 0);
    fetch(&signalled);
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(host_changes_what_is_not_read), CASE(host_changes_every_other), CASE(kernel_overwrites_the_change),
        CASE(host_changes_and_changes_back), CASE(host_keeps_its_own_use), CASE(host_memory_goes_first),
        CASE(scratch_shared_by_threads), CASE(every_fourth_byte), CASE(padding_is_copied), CASE(bit_fields),
        CASE(strings), CASE(guarded_by_a_condition), CASE(atomic_store_and_count), CASE(alignment_is_kept),
        CASE(result_feeds_the_next_kernel), CASE(read_through_a_stored_pointer), CASE(data_looks_like_a_heap),
        CASE(kernels_side_by_side), CASE(system_calls_beside_stale_data), CASE(allocations_beside_stale_data),
        CASE(thread_beside_stale_data), CASE(threads_with_stale_data), CASE(child_beside_stale_data),
        CASE(host_writes_its_own_copy_first), CASE(host_reads_the_last_turn_meanwhile), CASE(tasks_share_an_input),
        CASE(every_kind_of_wait), CASE(handlers_beside_stale_data), CASE(host_reads_each_devices_copy_in_turn),
        {0},
    });
}
