// Programs that go past what the checker can afford, or that leave something behind.

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

enum { LARGE = 20000, BLOCKS = 20000 };

// More steps than the budget has, and then a mistake in other data, which has a budget of its own.
static void past_the_budget(void) {
    int *large = malloc(LARGE * sizeof *large), small[4] = {0}, sum = 0;
#pragma omp target map(alloc: large[0:LARGE], small) map(sum)
    {
        for (int i = 0; i < LARGE - 1; i++) large[i] = 0;
        sum = large[LARGE - 1];
        sum += small[2];
    }
}

// Each launch reads `length` cells, and the last starts before them if `is_wrong`.
static void time_loop(int steps, int length, int is_wrong) {
    double *block = calloc(length + 8, sizeof *block), *cells = block + 8, sum = 0, scratch[2];
#pragma omp target data map(to: cells[0:length]) map(sum)
    for (int step = 1; step <= steps; step++) {
        int first = is_wrong && step == steps ? -1 : 0;
#pragma omp target map(cells[0:length], sum) map(from: scratch)
        for (int i = first; i < length; i++) scratch[0] = sum += cells[i];
    }
    free(block);
}

static void small_loop(void) { time_loop(300, 20, 0); }

static void late_overrun(void) { time_loop(300, 100, 1); }

static void killed_in_kernel(void) {
    static int has_started;
#pragma omp target enter data map(to: has_started)
#pragma omp target map(has_started) nowait
    for (__atomic_store_n(&has_started, 1, __ATOMIC_SEQ_CST);;) usleep(1000);
    while (!has_started) {
#pragma omp target update from(has_started)
    }
    raise(SIGKILL);
}

// The kernel reads before its block, and never ends.
static void *spin(void *has_started) {
    int cells[4] = {0}, *flag = has_started;
#pragma omp target map(cells[1:3], flag[0:1])
    for (__atomic_store_n(flag, cells[*flag] | 1, __ATOMIC_SEQ_CST);;) usleep(1000);
    return NULL;
}

static void exit_in_midst(void) {
    static int has_started;
    pthread_t thread;
#pragma omp target enter data map(to: has_started)
    pthread_create(&thread, NULL, spin, &has_started);
    while (!has_started) {
#pragma omp target update from(has_started)
    }
}

static void never_awaited(void) {
    static int cells[4];
#pragma omp target map(cells[0:3]) nowait
    cells[3 + usleep(100000)] = cells[0];
}

// More blocks than can have guard pages, of which the last is overrun.
static void past_the_guards(void) {
    int(*rows)[4] = calloc(BLOCKS, sizeof *rows), *last = rows[BLOCKS - 1];
    for (int i = 0; i < BLOCKS; i++) {
        int *row = rows[i];
#pragma omp target enter data map(alloc: row[0:3])
    }
#pragma omp target
    for (int i = 0; i < 4; i++) last[i] = i;
}

static void leftovers(void) {
    static int kept[256], released[8];
#pragma omp target enter data map(to: kept, released)
#pragma omp target exit data map(release: released)
    for (int i = 0; i < 3; i++) CHECK(omp_target_alloc(100, 0) != NULL);
}

static void leave(int signal) { _exit(signal); }

// A fault that has nothing to do with a device is still the program's to handle.
static void own_handler(void) {
    int *volatile nowhere = NULL;
    signal(SIGSEGV, leave);
#pragma omp target
    {
    }
    // cppcheck-suppress nullPointer
    *nowhere = 1;
}

// The checker looks before a section for the size that `malloc` keeps there, and here no page is.
static void after_a_hole(void) {
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *page = pages + 4096;
    CHECK(mprotect(pages, 4096, PROT_NONE) == 0);
#pragma omp target map(page[0:4096])
    page[1] = 7;
    CHECK(page[1] == 7);
}

static void faults_blocked(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    after_a_hole();
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void handler_replaced(void) {
    after_a_hole();
    signal(SIGSEGV, leave);
    after_a_hole();
}

// As when `MPI_Init` installs one.
static void handler_first(void) {
    signal(SIGSEGV, leave);
    volatile int *far = omp_target_alloc(sizeof *far, 0);
    *far = 1;
}

// The host reads too early, and aborts before the kernel has ended.
static void abort_after_a_race(void) {
    static volatile int result;
#pragma omp target map(result) nowait
    result = 1 + usleep(100000);
    if (result != 2) abort();
}

static struct {
    _Alignas(64) int mapped;
    volatile int stage;
} shared;

static void *install_later(void *unused) {
    while (shared.stage != 1) continue;
    signal(SIGSEGV, leave);
    signal(SIGSYS, leave);
    shared.stage = 2;
    return unused;
}

// The main thread is watched, and uses the page of the stale data, when the other thread installs handlers.
static void handler_from_another_thread(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, install_later, NULL) == 0);
#pragma omp target data map(shared.mapped)
    {
#pragma omp target map(shared.mapped)
        shared.mapped = 1;
        for (shared.stage = 1; shared.stage != 2;) usleep(1000);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    CHECK(shared.mapped == 1);
}

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(past_the_budget), CASE(past_the_guards), CASE(leftovers), CASE(own_handler),
        CASE(faults_blocked), CASE(handler_replaced), CASE(handler_first), CASE(small_loop),
        CASE(late_overrun), CASE(killed_in_kernel), CASE(exit_in_midst), CASE(never_awaited),
        CASE(abort_after_a_race), CASE(handler_from_another_thread), {0},
    });
}
