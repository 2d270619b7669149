// What a device in another process could get wrong. Some cases end the program on purpose.

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

static int global = 1;

#pragma omp declare target
int counter = 10, arrived;

// Asks the system, which refuses an address that would fault.
static int is_readable(uintptr_t address) {
    int ends[2];
    if (pipe(ends) != 0) abort();
    int written = write(ends[1], (void *)address, 1);
    close(ends[0]);
    close(ends[1]);
    return written == 1;
}
#pragma omp end declare target

static int count_up(void) {
    int value;
#pragma omp target map(from : value)
    value = ++counter;
    return value;
}

static int readable_on(int device, const uintptr_t *addresses, int count) {
    int found = 0;
#pragma omp target device(device) map(to : addresses[0 : count]) map(tofrom : found)
    for (int i = 0; i < count; i++) found += is_readable(addresses[i]);
    return found;
}

// Every kind of memory that one process has is out of the others' reach.
static void apart(void) {
    enum { KINDS = 7 };
    int local = 0;
    void *small = malloc(64), *large = malloc(64 << 20);
    uintptr_t host[KINDS] = {(uintptr_t)&local, (uintptr_t)&global, (uintptr_t)small,
                             (uintptr_t)large,  (uintptr_t)apart,   (uintptr_t)stdout,
                             (uintptr_t)environ};
    uintptr_t own[2][KINDS];
    for (int device = 0; device < 2; device++) {
        uintptr_t *out = own[device];
#pragma omp target device(device) map(from : out[0 : KINDS])
        {
            volatile int here = 0;
            out[0] = (uintptr_t)&here;
            out[1] = (uintptr_t)&counter;
            out[2] = (uintptr_t)malloc(64);
            out[3] = (uintptr_t)malloc(64 << 20);
            out[4] = (uintptr_t)is_readable;
            out[5] = (uintptr_t)getenv("PATH");
            out[6] = (uintptr_t)out;
        }
    }
    for (int device = 0; device < 2; device++) {
        CHECK(readable_on(device, own[device], KINDS - 1) == KINDS - 1);
        CHECK(readable_on(device, own[1 - device], KINDS) == 0);
        CHECK(readable_on(device, host, KINDS) == 0);
        for (int i = 0; i < KINDS; i++) CHECK(is_readable(host[i]) && !is_readable(own[device][i]));
    }
    free(small);
    free(large);
}

static void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void forks(void) {
    CHECK(count_up() == 11);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        CHECK(count_up() == 11);
        pid_t grandchild = fork();
        if (grandchild == 0) exit(count_up() != 11);
        await_success(grandchild);
        exit(count_up() != 12);
    }
    CHECK(count_up() == 12);
    await_success(child);
    CHECK(count_up() == 13);
}

static void reaps_all(void) {
    int children = 0;
    count_up();
    if (fork() == 0) _exit(0);
    while (wait(NULL) > 0) children++;
    CHECK(children == 1 && count_up() == 12);
}

static void killed(void) {
    pid_t host = getpid();
#pragma omp target
    for (kill(host, SIGKILL);;) pause();
}

static void *keep_launching(void *stop) {
    while (!__atomic_load_n((int *)stop, __ATOMIC_RELAXED)) count_up();
    return NULL;
}

// Whatever locks the other thread holds at that moment stay locked in the child.
static void forks_during_launches(void) {
    int stop = 0;
    pthread_t thread;
    count_up();
    fflush(stdout);
    pthread_create(&thread, NULL, keep_launching, &stop);
    for (int round = 0; round < 10; round++) {
        pid_t child = fork();
        if (child == 0) exit(count_up() != 11);
        await_success(child);
    }
    __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
    pthread_join(thread, NULL);
}

enum { THREADS = 40 };

static void *meet(void *shared) {
    int *values = shared, sum = 0;
#pragma omp target map(to : values[0 : 100]) map(tofrom : sum)
    {
        __atomic_fetch_add(&arrived, 1, __ATOMIC_SEQ_CST);
        while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < THREADS) usleep(1000);
        for (int i = 0; i < 100; i++) sum += values[i];
    }
    CHECK(sum == 4950);
    return NULL;
}

// No kernel ends before all have started, and the thread that started the device ends early.
static void kernels_meet(void) {
    int values[100];
    pthread_t threads[THREADS];
    for (int i = 0; i < 100; i++) values[i] = i;
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, meet, values);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(!PRESENT(values) && count_up() > 10);
}

static void bound_host(void) {
    cpu_set_t before, one;
    sched_getaffinity(0, sizeof before, &before);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    int processors;
#pragma omp target map(from : processors)
    processors = omp_get_num_procs();
    CHECK(processors == CPU_COUNT(&before));
}

static void *spin_on_device(void *unused) {
#pragma omp target
    for (arrived = 1;;) usleep(1000);
    return unused;
}

static void exit_during_kernel(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, spin_on_device, NULL);
    while (!arrived) {
#pragma omp target update from(arrived)
    }
    exit(7);
}

static void exit_in_kernel(void) {
    printf("host, ");
#pragma omp target
    {
        printf("device");
        exit(3);
    }
}

static void abort_in_kernel(void) {
#pragma omp target
    abort();
}

static void launch_last(void) { printf("at exit %d\n", count_up()); }

static void launch_at_exit(void) { atexit(launch_last); }

static void past_the_host_object(void) {
    char *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(page + 4096, 4096, PROT_NONE);
#pragma omp target enter data map(to : page[0 : 5000])
}

static void null_section(void) {
    int *nothing = NULL;
#pragma omp target enter data map(to : nothing[0 : 4])
}

static void negative_length(void) {
    int cells[4], length = -global;
#pragma omp target enter data map(to : cells[0 : length])
}

static void huge_section(void) {
    char *vast = malloc(1);
#pragma omp target enter data map(alloc : vast[0 : 1L << 41])
    free(vast);
}

static void extended_section(void) {
    int cells[8] = {0};
#pragma omp target data map(to : cells[0 : 4])
#pragma omp target map(tofrom : cells[0 : 8])
    cells[0] = 1;
}

static void mapped_apart(void) {
    int cells[8] = {0};
#pragma omp target data map(to : cells[0 : 2])
#pragma omp target map(cells[0 : 2], cells[6 : 2])
    cells[6] = cells[0];
}

static void oversized_update(void) {
    int cells[8] = {0};
#pragma omp target data map(to : cells[0 : 4])
    {
#pragma omp target update from(cells[0 : 8])
    }
}

static void absent(void) {
    int missing = 0;
#pragma omp target map(present, to : missing)
    missing++;
}

static void no_such_device(void) {
#pragma omp target device(9)
    puts("ran");
}

static void double_free(void) {
    void *block = omp_target_alloc(8, 0);
    omp_target_free(block, 0);
    omp_target_free(block, 0);
    puts("not reached");
}

static void swapped_devices(void) {
    int value = 0, *block = omp_target_alloc(sizeof value, 0);
    CHECK(omp_target_memcpy(&value, &global, sizeof value, 0, 0, 0, omp_get_initial_device()) != 0);
    CHECK(omp_target_alloc(SIZE_MAX, 0) == NULL);
    omp_target_free(block, 0);
}

int main(int count, char **arguments) {
    const struct named_case cases[] = {CASE(apart),
                                       CASE(forks),
                                       CASE(reaps_all),
                                       CASE(killed),
                                       CASE(forks_during_launches),
                                       CASE(kernels_meet),
                                       CASE(bound_host),
                                       CASE(exit_during_kernel),
                                       CASE(exit_in_kernel),
                                       CASE(abort_in_kernel),
                                       CASE(launch_at_exit),
                                       CASE(past_the_host_object),
                                       CASE(null_section),
                                       CASE(negative_length),
                                       CASE(huge_section),
                                       CASE(extended_section),
                                       CASE(mapped_apart),
                                       CASE(oversized_update),
                                       CASE(absent),
                                       CASE(no_such_device),
                                       CASE(double_free),
                                       CASE(swapped_devices),
                                       {0}};
    return run(arguments, cases);
}
