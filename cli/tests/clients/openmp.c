/* OpenMP's constructs in target regions. It prints what they computed, and where. */

#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

enum { COUNT = 1000, BINS = 4 };

static long numbers[COUNT];

#pragma omp declare target
int factor = 1;
__attribute__((noinline)) static long scaled(long number) { return factor * number; }
#pragma omp end declare target

static void reductions(void) {
    long squares = 0;
    double largest = 0;
#pragma omp target teams distribute parallel for num_teams(3) map(to : numbers) reduction(+ : squares) reduction(max : largest)
    for (int i = 0; i < COUNT; i++) {
        squares += numbers[i] * numbers[i];
        largest = fmax(largest, sqrt(numbers[i] * 10.0));
    }
    printf("squares %ld, largest %g\n", squares, largest);
}

/* The second region starts after the first, and the host sees neither until it asks. */
static void resident_data(void) {
    factor = 3;
#pragma omp target update to(factor)
#pragma omp target enter data map(to : numbers)
#pragma omp target teams distribute parallel for nowait depend(out : numbers)
    for (int i = 0; i < COUNT; i++) numbers[i] = scaled(numbers[i]);
#pragma omp target parallel for nowait depend(inout : numbers)
    for (int i = 0; i < COUNT; i++) numbers[i] += 1;
#pragma omp taskwait
    long before = numbers[COUNT - 1];
#pragma omp target exit data map(from : numbers)
    printf("before %ld, after %ld\n", before, numbers[COUNT - 1]);
}

/* One thread of each team runs alone, and then wakes the others. */
static void nested_parallelism(void) {
    int bins[BINS] = {0};
#pragma omp target teams distribute num_teams(2) map(bins)
    for (int row = 0; row < 10; row++) {
        int first = row * row;
#pragma omp parallel for
        for (int i = 0; i < 10; i++) {
#pragma omp atomic
            bins[(first + i) % BINS] += 1;
        }
    }
    printf("bins %d %d %d %d\n", bins[0], bins[1], bins[2], bins[3]);
}

/* GCC assumes the rate of the GPU's clock, and LLVM asks for it. */
static void clocks(void) {
    double first, second, before = omp_get_wtime();
#pragma omp target map(from : first)
    first = omp_get_wtime();
    double least = -omp_get_wtime();
    usleep(10000);
    least += omp_get_wtime();
#pragma omp target map(from : second)
    second = omp_get_wtime();
    double most = omp_get_wtime() - before;
    printf("the clocks %s\n", least <= second - first && second - first <= most ? "agree" : "differ");
}

int main(void) {
    int on_host = 1;
    for (int i = 0; i < COUNT; i++) numbers[i] = i + 1;
    reductions();
    resident_data();
    nested_parallelism();
    clocks();
    fflush(stdout);
#pragma omp target map(from : on_host)
    {
        on_host = omp_is_initial_device();
#ifndef __clang__ /* Debian's clang has no C library for the GPU. */
        printf("the device prints %d and %.1f\n", factor, factor / 2.0);
#endif
    }
    printf("on the %s\n", on_host ? "host" : "GPU");
    return 0;
}
