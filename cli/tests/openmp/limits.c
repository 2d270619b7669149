// Programs that go past what the checker can afford, or that leave something behind.

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

enum { LARGE = 1 << 18, BLOCKS = 20000 };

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

int main(int count, char **arguments) {
    return run(arguments, (struct named_case[]){
        CASE(past_the_budget), CASE(past_the_guards), CASE(leftovers), CASE(own_handler),
        CASE(faults_blocked), CASE(handler_replaced), CASE(handler_first), {0},
    });
}
