// The soak's OpenMP program. For each line "SALT CELLS REGIONS", several threads run that many target
// regions on cells of their own. It answers with the device's pid and a sum of all cells.

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { THREADS = 3 };

static unsigned long salt, count, regions;

// libomp dies if a killed process with this pid has left its registration blank. This runs before it starts.
static void clear_registration(void) {
    char path[64];
    snprintf(path, sizeof path, "/dev/shm/__KMP_REGISTERED_LIB_%d_%u", getpid(), getuid());
    unlink(path);
}
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = clear_registration;

static void run_regions(unsigned long *cells, unsigned long from, unsigned long to) {
    const unsigned long length = count;
    for (unsigned long region = from; region < to; region++) {
        unsigned long own_salt = salt ^ region;
#pragma omp target map(tofrom : cells[0 : length])
        for (unsigned long i = 0; i < length; i++) cells[i] = cells[i] * 31 + own_salt;
    }
}

// Half of the regions copy the cells in and out, and half find them present.
static void *work(void *argument) {
    unsigned long *cells = argument;
    run_regions(cells, 0, regions / 2);
#pragma omp target data map(tofrom : cells[0 : count])
    run_regions(cells, regions / 2, regions);
    return NULL;
}

static void check(int error) {
    if (error) fprintf(stderr, "%s; see ulimit\n", strerror(error)), exit(2);
}

int main(void) {
    // If the soak is interrupted, nobody would continue a device that it has stopped.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (scanf("%lu %lu %lu", &salt, &count, &regions) == 3) {
        int pid = 0, crashes = count == 0;
#pragma omp target map(from : pid)
        pid = crashes ? *(volatile int *)16 : getpid();

        unsigned long *cells = malloc(THREADS * count * sizeof *cells), sum = 0;
        if (!cells) return perror("malloc"), 2;
        for (unsigned long i = 0; i < THREADS * count; i++) cells[i] = i;
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++) check(pthread_create(&threads[i], NULL, work, cells + i * count));
        for (int i = 0; i < THREADS; i++) check(pthread_join(threads[i], NULL));
        for (unsigned long i = 0; i < THREADS * count; i++) sum = sum * 31 + cells[i];
        free(cells);
        printf("%d %lu\n", pid, sum);
        fflush(stdout);
    }
}
